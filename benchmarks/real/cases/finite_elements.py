"""Frames, plates and heat conduction."""

import numpy as np


def _grid(columns, rows):
    """The nodes of a rectangle, column by column, and the corners of its cells."""
    nodes = np.array([(i, j) for i in range(columns + 1) for j in range(rows + 1)], float)
    first = np.array([i * (rows + 1) + j for i in range(columns) for j in range(rows)])
    return nodes, first[:, None] + [0, rows + 1, rows + 2, 1]


def calfem_frame():
    """calfem-python: a frame's compliance by beam depths."""
    import calfem.core as cfc

    nodes, cells = _grid(3, 6)
    members = sorted({tuple(sorted(cell[pair])) for cell in cells for pair in ([0, 3], [1, 2], [2, 3])})
    dofs = np.arange(1, 3 * len(nodes) + 1).reshape(-1, 3)
    edof, ends = dofs[members].reshape(-1, 6), 3.0 * nodes[members]
    fixed = dofs[nodes[:, 1] == 0].ravel()
    load = np.zeros((dofs.size, 1))
    load[3:21:3] = 1e4

    def compliance(x):
        stiffness = np.zeros((dofs.size, dofs.size))
        for topology, end, depth in zip(edof, ends, x):
            element = cfc.beam2e(end[:, 0], end[:, 1], [30e9, 0.3 * depth, 0.3 * depth**3 / 12])
            cfc.assem(topology, stiffness, element)
        displacement, _ = cfc.solveq(stiffness, load, fixed)
        return (load.T @ displacement)[0, 0]

    return compliance, np.linspace(0.3, 0.5, len(members))


def anastruct_beam():
    """anastruct: a beam's deflection by stiffness."""
    from anastruct import SystemElements

    def deflection(x):
        beam = SystemElements()
        for i, stiffness in enumerate(x):
            beam.add_element([[i, 0], [i + 1, 0]], EI=stiffness)
        beam.add_support_fixed(1)
        beam.add_support_roll(11)
        beam.point_load(6, Fy=-10.0)
        return np.sum(beam.solve() ** 2)

    return deflection, np.linspace(4000.0, 6000.0, 10)


def skfem_conduction():
    """scikit-fem: heat conduction by each element's conductivity."""
    import skfem
    from skfem.helpers import dot, grad
    from skfem.models.poisson import unit_load

    basis = skfem.Basis(skfem.MeshTri().refined(4), skfem.ElementTriP1())
    load, boundary = unit_load.assemble(basis), basis.get_dofs()

    def compliance(x):
        @skfem.BilinearForm
        def conduction(u, v, w):
            return x[:, None] * dot(grad(u), grad(v))

        return load @ skfem.solve(*skfem.condense(conduction.assemble(basis), load, D=boundary))

    return compliance, np.linspace(1.0, 2.0, basis.nelems)
