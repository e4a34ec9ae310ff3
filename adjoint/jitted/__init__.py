"""What a function under `numba.njit` computes, where that is not what its source would as Python.

route        what the specialiser and the general translation each provide, so that the rest is written once
calls        a call of a jitted function, and the calls inside it
arithmetic   Numba's operators
fused        expressions of integer arrays
unified      variables that Numba widens where paths meet
frozen       whether the globals that it was compiled with are those of today
"""
