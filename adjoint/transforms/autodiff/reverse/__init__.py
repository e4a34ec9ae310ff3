"""Reverse mode. Begin with `pullback`, which runs a region backwards, and `saving`, which gives it the primal's values.

Three subclasses each save less than the one before: `logs` unwrites arrays, `recomputing` runs a function again, and
`checkpoints` a loop. `splitting` cuts the result into a primal and a pullback.
"""
