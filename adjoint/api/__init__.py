"""The public operators: thin, and the only part that knows the whole pipeline.

Begin with `public`, which says where each name is defined, and then `gradients` and its base, `derivative`.
`matrices/` is what Jacobians are made with, and `reports/` what `check_grads`, `explain` and `source` are.

A pickle of a function that uses a public name holds that name's module, so those modules cannot move.
"""
