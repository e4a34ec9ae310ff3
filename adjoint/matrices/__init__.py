"""How a Jacobian is put together. Begin with `assembly`. `linear` applies a derivative to many vectors, which
`layout` maps to nested values and `sparsity` makes fewer.
"""
