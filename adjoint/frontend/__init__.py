"""Finds a function's source, and lowers it to IR that means the same whatever its arguments are.

Begin with `lower`. It gets the syntax tree from `source` (which looks where `texts` says), and hands it to
`statements`, `expressions` and `patterns`. `outlined_loops` finds the loops in the result. `callees` and
`records` answer questions about callables and classes for the later stages.
"""
