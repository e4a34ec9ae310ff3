"""What adjoint knows about library functions. docs/rules.md says how to add a rule.

Begin with `registry`, which has the forms that a rule can take, and then `numpy/transcendental`.

    numpy/, scipy/, python   the derivative rules, one file per family of functions
    helpers                  the rules of what derivatives themselves call, for higher orders
    options                  `out=`, `where=` and the like, once for all functions
    effects                  functions that need no rule, by what they do with their arguments
    batching                 how a function acts on a whole batch
    custom                   the rules that users give
    catalogue                the list behind `adjoint rules` and docs/functions.md
"""
