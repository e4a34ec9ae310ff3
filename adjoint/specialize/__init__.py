"""Runs a function on types instead of values, and writes down the numerical work that is left.

It is one state, `core/state.py`, and functions over it. Whatever cannot be followed calls `give_up`, and the call then
takes the general route. Begin with `entry.specialise`, then `core/values.py` and `interpreter/statements.py`.
Imports run down this list:

- `entry`, `formulas`: the two ways in, for the whole of one call and for a rule's formula
- `guessing/`: stands in for arguments of which no example is given
- `attempts`: starts again, when a container turns out to need another form
- `evaluator`: ties the state to the functions through which it recurses
- `loop_entry`: one outlined loop of general code
- `derivatives/`: `grad` and the other operators, `vmap` and users' rules, where the function calls them
- `library/`: a handler for each built-in or library function that needs more than a rule
- `interpreter/`: statements, `try`, inlining, printing and random draws, and the resolving of calls
- `data/`: subscripts, attributes, iteration, lists, and changes to what exists before the call
- `prelude/`: parts of Python that are written in C, as Python to inline
- `core/`: the state, values, branches and loops, and the guard
"""
