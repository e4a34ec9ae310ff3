"""Interatomic potentials and molecular dynamics."""

import numpy as np


def _copper():
    from ase.cluster import Octahedron

    cluster = Octahedron("Cu", 4, cutoff=1)
    cluster.rattle(0.05, seed=0)
    return cluster.positions


def ase_lennard_jones_fit():
    """ase: energy and forces by Lennard-Jones parameters."""
    from ase import Atoms
    from ase.calculators.lj import LennardJones

    positions = _copper()

    def misfit(x):
        atoms = Atoms("Cu38", positions=positions, calculator=LennardJones(sigma=x[0], epsilon=x[1], rc=6.0))
        return (atoms.get_potential_energy() + 60) ** 2 + np.sum(atoms.get_forces() ** 2)

    return misfit, [2.3, 0.4]


def ase_verlet():
    """ase: molecular dynamics by initial positions."""
    from ase import Atoms, units
    from ase.calculators.harmonic import SpringCalculator
    from ase.md.verlet import VelocityVerlet

    sites = _copper()

    def kinetic_energy(x):
        atoms = Atoms("Cu38", positions=sites + x, calculator=SpringCalculator(sites, 3.0))
        VelocityVerlet(atoms, timestep=2 * units.fs).run(30)
        return atoms.get_kinetic_energy()

    return kinetic_energy, np.random.default_rng(0).normal(0, 0.1, sites.shape)


def ase_force_field():
    """ase: a force field's energy by positions."""
    from ase import Atoms
    from ase.calculators.ff import ForceField
    from ase.utils.ff import Angle, Bond

    bonds = [Bond(i, i + 1, k=20.0, b0=1.53) for i in range(29)]
    angles = [Angle(i, i + 1, i + 2, k=5.0, a0=1.95) for i in range(28)]
    chain = np.array([(1.26 * i, 0.88 * (i % 2), 0.0) for i in range(30)])

    def energy(x):
        field = ForceField(bonds=bonds, angles=angles)
        return Atoms("C30", positions=x, cell=[80.0] * 3, calculator=field).get_potential_energy()

    return energy, chain + np.random.default_rng(0).normal(0, 0.05, chain.shape)
