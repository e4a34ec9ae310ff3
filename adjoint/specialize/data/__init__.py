"""What Python does with arrays, containers and objects.

Each file's class extends the one before: `operands`, `subscripts`, `attributes`, `iteration`, `lists`, `outside`.
"""
