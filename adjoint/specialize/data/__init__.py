"""What Python does with arrays, containers and objects.

Begin with `operands`, which says what a value is and turns it into an operand. The rest build on it.
"""
