"""Runs a region once for a whole batch: each value that differs across it gains a first axis.

`stacks` keeps those values and carries them through branches and loops, and `operations` maps each operation.
"""
