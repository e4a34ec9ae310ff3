"""Runs a function on types instead of values, and writes down the numerical work that is left.

Begin with `entry.specialise`, then `core/values.py` and `interpreter/statements.py`. Imports run down this list:

- `guessing/`: stands in for arguments of which no example is given
- `entry`, `nests`: the whole of one call, or one loop nest of general code
- `derivatives/`: `grad` and its kin, `vmap` and users' rules, where the function calls them
- `library/`: a handler for each built-in or library function that needs more than a rule
- `interpreter/`: statements, `try`, inlining, printing and random draws, and the resolving of calls
- `data/`: subscripts, attributes, iteration, lists, and changes to what exists before the call
- `prelude/`: parts of Python that are written in C, as Python to inline
- `core/`: values, the writing of operations, branches and loops, and the guard

The `Specialiser` is one object, built as a stack of classes from `core/builder` up to `interpreter/calls`.
Whatever cannot be followed calls `give_up`, and the call then gets the general translation.
"""
