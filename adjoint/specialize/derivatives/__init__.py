"""Emits the operations that delimit derivatives, batches and users' rules, for `transforms` to expand.

Begin with `begin_end`.
"""
