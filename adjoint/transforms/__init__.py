"""Differentiation, as IR to IR.

For specialised code, begin with `differentiate`. It expands each marked region with `forward`, `reverse/` or `batch/`,
and the two modes inline the rules through `formulas`. `vectorise/` runs before it. `general` is the other route: the
translation of a function about which nothing is known.
"""
