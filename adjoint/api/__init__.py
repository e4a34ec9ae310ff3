"""The public operators: their options, the objects that they return, and nothing else.

Begin with `public`, which says where each name is defined, and then `gradients` and its base, `derivative`.
`matrices/` assembles Jacobians, and `diagnostics/` does the work of `check_grads`, `explain` and `source`.

A pickle of a function that uses a public name holds that name's module, so those modules cannot move.
"""
