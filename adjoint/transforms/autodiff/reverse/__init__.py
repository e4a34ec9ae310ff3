"""Reverse mode. Begin with `pullback`, which runs a region backwards, and `saving`, which gives it the primal's values.

Two subclasses save less: `undo_log` undoes writes instead of saving reads, and `checkpoints` runs calls
again. `segments` checkpoints a loop once it has been differentiated, and `bounding` chooses the loops that need it.
`splitting` cuts the result into a primal and a pullback.
"""
