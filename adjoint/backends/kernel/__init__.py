"""Turns loops and chains of array operations into kernels, for any target.

`partitioning` chooses the statements. `lowering` writes them in the `loop_ir`, with each function's lowering from
the `library`, and the `passes` improve that. The result is a `Program`, which a back end renders.
"""
