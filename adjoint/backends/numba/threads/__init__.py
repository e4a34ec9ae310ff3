"""Runs the chunks of a kernel's parallel loops on threads of our own.

Numba's threading layers are either unsafe after `fork`, or unsafe to call from two threads. `forms` compiles a
kernel with threads once its arguments are large, `pool` keeps the workers, `dispatch` is the machine code that
hands them chunks, and `cores` says how many there are to be.
"""
