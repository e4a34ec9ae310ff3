"""Library functions, written in terms of those that have lowerings. `expansion` inlines them in kernels.

A definition need only take the usual case. It calls `decline` for arguments whose types it does not take, which
keeps the loop in Python. It raises for values that it does not take, and the library then has its say.
"""
