"""Magnets, light and scattering."""

import numpy as np


def magpylib_cuboid():
    """magpylib: a magnet's field by its size, place and tilt."""
    import magpylib

    sensor = magpylib.Sensor(position=np.linspace((-0.02, 0.003, 0.02), (0.02, 0.004, 0.02), 15))

    def strength(x):
        magnet = magpylib.magnet.Cuboid(polarization=(0.1, 0, x[0]), dimension=x[1:4], position=(x[4], 0, 0))
        magnet.rotate_from_angax(x[5], "y")
        return 1e3 * np.sum(magnet.getB(sensor)[:, 2])

    return strength, [1.2, 0.01, 0.012, 0.008, 0.002, 20.0]


def magpylib_helmholtz():
    """magpylib: uniformity of two coils by diameter and spacing."""
    import magpylib

    points = np.random.default_rng(0).uniform(-0.1, 0.1, (20, 3))

    def spread(x):
        coils = magpylib.Collection()
        for side in (-0.5, 0.5):
            coils.add(magpylib.current.Circle(current=x[0], diameter=x[1], position=(0, 0, side * x[2])))
        return 1e6 * np.std(coils.getB(points)[:, 2])

    return spread, [100.0, 1.0, 0.4]


def magpylib_cylinder():
    """magpylib: a cylinder's field by its shape and polarisation."""
    import magpylib

    points = np.random.default_rng(0).uniform(0.01, 0.03, (12, 3))

    def strength(x):
        magnet = magpylib.magnet.Cylinder(polarization=x[:3], dimension=x[3:])
        return np.sum(np.linalg.norm(magpylib.getH(magnet, points), axis=1))

    return strength, [0.2, 0.1, 1.0, 0.012, 0.009]


def hcipy_strehl():
    """hcipy: Strehl ratio by Zernike aberrations."""
    import hcipy

    pupil = hcipy.make_pupil_grid(32)
    aperture = hcipy.make_circular_aperture(1)(pupil)
    propagator = hcipy.FraunhoferPropagator(pupil, hcipy.make_focal_grid(2, 8))
    modes = hcipy.make_zernike_basis(6, 1, pupil, starting_mode=4)
    perfect = propagator(hcipy.Wavefront(aperture)).power

    def strehl(x):
        wavefront = hcipy.Wavefront(aperture * np.exp(1j * modes.linear_combination(x)))
        return hcipy.get_strehl_from_focal(propagator(wavefront).power, perfect)

    return strehl, [0.3, -0.1, 0.2, 0.1, -0.15, 0.05]


def hcipy_dark_hole():
    """hcipy: light behind a coronagraph by mirror actuators."""
    import hcipy

    pupil = hcipy.make_pupil_grid(32, 1.1)
    aperture = hcipy.make_circular_aperture(1)(pupil)
    focal = hcipy.make_focal_grid(2, 6)
    propagator = hcipy.FraunhoferPropagator(pupil, focal)
    mirror = hcipy.DeformableMirror(hcipy.make_gaussian_influence_functions(pupil, 4, 0.25))
    coronagraph = hcipy.PerfectCoronagraph(aperture, 2)

    def leak(x):
        mirror.actuators = x
        image = propagator(coronagraph(mirror(hcipy.Wavefront(aperture)))).intensity
        return np.log10(image[focal.x > 1].mean())

    return leak, 0.02 * np.random.default_rng(0).normal(size=16)


def hcipy_fresnel():
    """hcipy: near-field intensity by beam waist and distance."""
    import hcipy

    grid = hcipy.make_pupil_grid(32, 4e-3)
    radius = grid.as_("polar").r

    def central(x):
        beam = hcipy.Wavefront(hcipy.Field(np.exp(-((radius / x[0]) ** 2)), grid), 1e-6)
        return hcipy.FresnelPropagator(grid, x[1])(beam).power[radius < 5e-4].sum() * 1e6

    return central, [7e-4, 0.3]


def refnx_film():
    """refnx: a film's reflectivity by thickness, density and roughness."""
    from refnx.reflect import SLD, ReflectModel, use_reflect_backend

    q = np.linspace(0.01, 0.25, 40)

    def total(x):
        structure = SLD(2.07)(0, 0) | SLD(3.47)(15, 3) | SLD(x[0])(x[1], x[2]) | SLD(6.36)(0, 3)
        with use_reflect_backend("python"):
            return np.sum(np.log(ReflectModel(structure, bkg=3e-6, dq=5.0)(q)))

    return total, [1.0, 210.0, 4.0]


def refnx_likelihood():
    """refnx: an objective's log-likelihood by its varying parameters."""
    from refnx.analysis import Objective, Transform
    from refnx.dataset import Data1D
    from refnx.reflect import SLD, ReflectModel, use_reflect_backend

    q = np.linspace(0.01, 0.25, 40)
    film = SLD(2.0)(200, 4)
    model = ReflectModel(SLD(0)(0, 0) | film | SLD(4.5)(0, 3), bkg=1e-7, dq=0)
    measured = model(q)
    for parameter in (model.scale, film.thick, film.sld.real, film.rough):
        parameter.setp(vary=True, bounds=(0, 500))
    objective = Objective(model, Data1D((q, measured, 0.05 * measured)), transform=Transform("logY"))

    def posterior(x):
        with use_reflect_backend("python"):
            return objective.logpost(x)

    return posterior, 1.03 * np.array(objective.varying_parameters())


def refnx_spline_profile():
    """refnx: a free-form density profile by its knots."""
    from refnx.reflect import SLD, Spline

    depth = np.linspace(-10, 120, 50)

    def moment(x):
        structure = (
            SLD(0)(0, 0)
            | Spline(x[0], x[1:4], [0.2, 0.3, 0.3], microslab_max_thickness=7)
            | SLD(6.36)(0, x[4])
        )
        return np.sum(structure.sld_profile(depth)[1] ** 2)

    return moment, [100.0, 1.0, 2.5, 4.0, 3.0]


def miepython_efficiency():
    """miepython: extinction of a sphere by index and diameter."""
    import miepython

    wavelengths = np.linspace(400.0, 800.0, 5)

    def extinction(x):
        total, _, _, asymmetry = miepython.efficiencies(x[0] - 1j * x[1], x[2], wavelengths)
        return np.sum(total * (1 - asymmetry))

    return extinction, [1.5, 0.02, 600.0]


def miepython_phase_function():
    """miepython: angular scattering by index and size."""
    import miepython

    cosines = np.linspace(-0.95, 0.95, 10)

    def total(x):
        return np.sum(np.log(miepython.i_unpolarized(complex(x[0], -x[1]), x[2], cosines)))

    return total, [1.33, 0.01, 3.2]


def lightpipes_focus():
    """LightPipes: focused intensity by focal length and distance."""
    import LightPipes as lp

    def central(x):
        field = lp.GaussAperture(lp.Begin(10 * lp.mm, 1 * lp.um, 32), x[0] * lp.mm)
        field = lp.Forvard(lp.Lens(field, x[1] * lp.m), x[2] * lp.m)
        return lp.Intensity(field)[16, 16]

    return central, [1.5, 4.0, 1.2]


def lightpipes_aberration():
    """LightPipes: a diffracted beam's width by Zernike aberrations."""
    import LightPipes as lp

    def width(x):
        field = lp.CircAperture(lp.Begin(10 * lp.mm, 1 * lp.um, 32), 3 * lp.mm)
        field = lp.Zernike(field, 2, 2, 3 * lp.mm, x[0] * lp.um, units="opd")
        return lp.D4sigma(lp.Fresnel(field, x[1] * lp.m))[0] / lp.mm

    return width, [0.1, 1.5]


def _haldane(mass, hopping, phase):
    from pythtb import tb_model

    model = tb_model(2, 2, [[1.0, 0.0], [0.5, 0.75**0.5]], [[1 / 3, 1 / 3], [2 / 3, 2 / 3]])
    model.set_onsite([-mass, mass])
    for cell in ([0, 0], [-1, 0], [0, -1]):
        model.set_hop(-1.0, 0, 1, cell)
    for cell in ([1, 0], [-1, 1], [0, -1]):
        model.set_hop(hopping * np.exp(1j * phase), 0, 0, cell)
        model.set_hop(hopping * np.exp(-1j * phase), 1, 1, cell)
    return model


def pythtb_bands():
    """pythtb: band energies of Haldane's model by its parameters."""
    points = np.random.default_rng(0).random((8, 2))

    def filled(x):
        return np.sum(_haldane(*x).solve_all(points)[0])

    return filled, [0.2, 0.15, 1.2]


def pythtb_berry_phase():
    """pythtb: a band's Berry phase by the model's parameters."""
    from pythtb import wf_array

    def phase(x):
        states = wf_array(_haldane(*x), [3, 7])
        states.solve_on_grid([0.1, 0.0])
        return states.berry_phase([0], 1)[0]

    return phase, [0.2, 0.15, 1.2]


def periodictable_neutrons():
    """periodictable: a mixture's neutron scattering by fraction and density."""
    import periodictable

    def contrast(x):
        mixture = periodictable.mix_by_volume("H2O@1", x[0], "D2O@1.11", 1 - x[0])
        real, _, incoherent = periodictable.neutron_sld(mixture, density=x[1], wavelength=x[2])
        return real + incoherent

    return contrast, [0.3, 1.07, 4.75]


def periodictable_mirror():
    """periodictable: X-ray reflectivity by density, energy and roughness."""
    from periodictable import xsf

    angles = np.linspace(0.1, 1.0, 10)

    def total(x):
        return np.sum(
            np.log(xsf.mirror_reflectivity("SiO2", density=x[0], energy=x[1], angle=angles, roughness=x[2]))
        )

    return total, [2.2, 8.1, 3.0]
