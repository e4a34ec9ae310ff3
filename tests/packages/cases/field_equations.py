"""Partial differential equations."""

import numpy as np


def findiff_poisson():
    """findiff: a boundary value problem by coefficient and source."""
    from findiff import PDE, BoundaryConditions, Diff, Identity

    t = np.linspace(0, 1, 40)
    d_dt = Diff(0, t[1] - t[0])

    def energy(x):
        operator = d_dt**2 - float(x[0]) * d_dt + float(x[1]) * Identity()
        conditions = BoundaryConditions(t.shape)
        conditions[0] = 0
        conditions[-1] = x[2]
        return np.sum(PDE(operator, np.cos(x[3] * t), conditions).solve() ** 2)

    return energy, [1.0, 5.0, 1.2, 2.0]


def findiff_stretched_grid():
    """findiff: a derivative's error by the stretching of its grid."""
    from findiff import Diff

    s = np.linspace(0, 1, 20)

    def error(x):
        grid = x[0] * np.sinh(x[1] * s)
        return np.sum((Diff(0, grid)(np.exp(-(grid**2))) + 2 * grid * np.exp(-(grid**2))) ** 2)

    return error, [0.8, 1.7]


def findiff_schroedinger():
    """findiff: energy levels by the shape of a potential."""
    from findiff import Diff
    from scipy.sparse import diags
    from scipy.sparse.linalg import eigs

    z = np.linspace(-6, 6, 80)

    def levels(x):
        hamiltonian = -0.5 / x[0] * (Diff(0, z[1] - z[0]) ** 2).matrix(z.shape) + diags(
            x[1] * z**2 + x[2] * z**4
        )
        energies, _ = eigs(hamiltonian, k=3, which="SR")
        return np.sum(energies.real)

    return levels, [1.1, 0.5, 0.05]


def pde_diffusion():
    """py-pde: a diffused field by diffusivity and initial width."""
    import pde

    grid = pde.CartesianGrid([[-2, 2]], 24)

    def spread(x):
        state = pde.ScalarField(grid, np.exp(-((grid.axes_coords[0] / x[1]) ** 2)))
        result = pde.DiffusionPDE(diffusivity=x[0]).solve(
            state, t_range=0.05, dt=0.005, tracker=None, backend="numpy"
        )
        return result.fluctuations

    return spread, [0.8, 0.6]


def pde_poisson():
    """py-pde: a Poisson solution by source and boundary value."""
    import pde

    grid = pde.PolarSymGrid(1.0, 16)

    def total(x):
        source = pde.ScalarField(grid, np.exp(-x[0] * grid.axes_coords[0] ** 2))
        solution = pde.solve_poisson_equation(source, bc={"r-": {"derivative": 0}, "r+": {"value": x[1]}})
        return (solution**2).integral

    return total, [2.0, 0.4]


def fipy_transient():
    """FiPy: implicit diffusion by diffusivity and boundary value."""
    import fipy

    mesh = fipy.Grid1D(nx=10, dx=0.1)

    def stored(x):
        phi = fipy.CellVariable(mesh=mesh, value=0.0)
        phi.constrain(x[1], mesh.facesLeft)
        equation = fipy.TransientTerm() == fipy.DiffusionTerm(coeff=x[0])
        for _ in range(2):
            equation.solve(var=phi, dt=0.05, solver=fipy.LinearLUSolver())
        return np.sum(phi.value**2)

    return stored, [0.7, 1.3]


def fipy_convection():
    """FiPy: steady convection and diffusion by velocity and source."""
    import fipy

    mesh = fipy.Grid1D(nx=10, dx=0.1)

    def mean(x):
        phi = fipy.CellVariable(mesh=mesh)
        phi.constrain(0.0, mesh.facesLeft)
        phi.constrain(1.0, mesh.facesRight)
        equation = fipy.DiffusionTerm(1.0) + fipy.ExponentialConvectionTerm((x[0],)) + x[1]
        equation.solve(var=phi, solver=fipy.LinearLUSolver())
        return np.mean(phi.value)

    return mean, [4.0, 0.6]
