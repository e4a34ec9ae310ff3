"""Thin films, diffraction and colour."""

import numpy as np


def tmm_coating():
    """tmm: reflectance by layer thicknesses."""
    import tmm

    indices = [1.0, 1.38, 2.1, 1.63, 2.3 + 0.01j, 1.52]

    def reflectance(x):
        thicknesses = [np.inf, *x, np.inf]
        return sum(tmm.coh_tmm("s", indices, thicknesses, 0.2, nm)["R"] for nm in np.linspace(400, 700, 50))

    return reflectance, [95.0, 120.0, 70.0, 15.0]


def prysm_phase_retrieval():
    """prysm: a focused image by Zernike coefficients."""
    from prysm import zernike
    from prysm.coordinates import make_rho_phi_grid
    from prysm.propagation import focus

    rho, phi = make_rho_phi_grid(128)
    terms = [
        zernike.defocus,
        zernike.primary_astigmatism_00,
        zernike.primary_coma_x,
        zernike.primary_spherical,
    ]
    modes, aperture = np.array([term(rho, phi) for term in terms]), rho <= 1
    target = focus(aperture + 0j, Q=2)

    def misfit(x):
        pupil = aperture * np.exp(2j * np.pi * np.tensordot(x, modes, 1))
        return np.sum((focus(pupil, Q=2) - target) ** 2) / np.sum(target**2)

    return misfit, [0.1, -0.05, 0.08, 0.03]


def colour_correction_matrix():
    """colour-science: CIE 2000 difference by a correction matrix."""
    import colour

    rgb = np.random.default_rng(0).uniform(0.15, 0.85, (2000, 3))
    target = colour.XYZ_to_Lab(colour.sRGB_to_XYZ(rgb**1.1))

    def difference(x):
        lab = colour.XYZ_to_Lab(colour.sRGB_to_XYZ(rgb @ x))
        return np.mean(colour.delta_E(lab, target, method="CIE 2000"))

    return difference, 0.9 * np.eye(3) + 0.02


def colorspacious_colour_map():
    """colorspacious: a colour map's evenness by its colours."""
    from colorspacious import cspace_convert

    def unevenness(x):
        uniform = cspace_convert(x, "sRGB1", "CAM02-UCS")
        return np.var(np.linalg.norm(np.diff(uniform, axis=0), axis=1))

    return unevenness, np.linspace([0.27, 0.1, 0.33], [0.95, 0.9, 0.15], 256)
