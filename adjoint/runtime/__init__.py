"""The helpers that generated code calls. They import only NumPy, the standard library and `errors`.

Begin with `arrays` and `products`, which nearly every derivative uses, and `trees`, for nested arguments.
`ops/helpers` gives them rules of their own. `adjoint export` copies their source into its modules.
"""
