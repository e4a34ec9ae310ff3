"""What adjoint knows about library functions: one record for each. docs/rules.md says how to add one.

Begin with `registry`, which has the record and its forms, and then `numpy/transcendental`.

    numpy/, scipy/, python   the records, one file for each family of functions
    helpers                  those of what derivatives themselves call, for higher orders
    references               those of functions that need no derivative rule
    traits                   what a record may promise
    type_rules, batching,    the parts that several families share
    ties, expansions
    options                  `out=`, `where=` and the like, once for all functions
    effects                  what a call does besides computing
    user_rules               the rules that users give
    catalogue                the list behind `adjoint rules` and docs/functions.md
"""
