"""How a Jacobian is put together. Begin with `assembly`. `linear` applies a derivative to many vectors, which
`layout` maps to nested values and `sparsity` makes fewer.

`dependence` finds a pattern, by running f on `sets`, and asking `reach` what each primitive does with them. `found`
keeps one from call to call, and `branches` adds those of other paths, by `steering` f along them.
"""
