"""Stars, galaxies and cosmology."""

import numpy as np


def astropy_periodogram():
    """astropy: Lomb-Scargle power by the measured magnitudes."""
    from astropy.timeseries import LombScargle

    rng = np.random.default_rng(0)
    times = np.sort(100 * rng.random(60))

    def peak(x):
        _, power = LombScargle(times, x, 0.1).autopower(minimum_frequency=0.1, maximum_frequency=1.9)
        return power.max()

    return peak, np.sin(2 * np.pi * times) + 0.1 * rng.normal(size=60)


def galpy_rotation_curve():
    """galpy: a rotation curve by bulge, disc and halo."""
    from galpy.potential import HernquistPotential, MiyamotoNagaiPotential, NFWPotential, vcirc

    radii = np.linspace(0.2, 3.0, 20)

    def misfit(x):
        disc = MiyamotoNagaiPotential(a=x[0], b=x[1], normalize=x[2])
        galaxy = disc + NFWPotential(a=x[3], normalize=0.35) + HernquistPotential(a=x[4], normalize=0.05)
        return np.sum((vcirc(galaxy, radii) - 1) ** 2)

    return misfit, [0.5, 0.0375, 0.6, 4.5, 0.075]


def galpy_orbit():
    """galpy: an orbit's end by its initial conditions."""
    from galpy.orbit import Orbit
    from galpy.potential import MiyamotoNagaiPotential

    disc = MiyamotoNagaiPotential(a=0.5, b=0.3, normalize=1.0)
    times = np.linspace(0, 3, 31)

    def position(x):
        orbit = Orbit(list(x))
        orbit.integrate(times, disc, method="odeint")
        return orbit.R(times[-1]) + orbit.z(times[-1])

    return position, [1.0, 0.1, 1.1, 0.05, 0.1, 0.3]


def galpy_actions():
    """galpy: radial action in a halo by position and velocity."""
    from galpy.actionAngle import actionAngleSpherical
    from galpy.potential import LogarithmicHaloPotential

    actions = actionAngleSpherical(pot=LogarithmicHaloPotential(normalize=1.0))

    def radial(x):
        return actions(x[0], x[1], x[2], x[3], x[4])[0][0]

    return radial, [1.0, 0.2, 1.1, 0.1, 0.15]


def colossus_mass_definition():
    """colossus: M500c by virial mass, concentration and redshift."""
    from colossus.cosmology import cosmology
    from colossus.halo import mass_defs

    cosmology.setCosmology("planck18", persistence="")

    def converted(x):
        mass, _, concentration = mass_defs.changeMassDefinition(10 ** x[0], x[1], x[2], "vir", "500c")
        return np.log10(mass) + concentration

    return converted, [12.3, 8.0, 0.4]


def extinction_reddening():
    """dust_extinction: a reddened spectrum by R(V) and A(V)."""
    from astropy import units as u
    from dust_extinction.parameter_averages import F99

    wavelengths = np.geomspace(0.12, 3.0, 20) * u.micron

    def flux(x):
        return np.sum(F99(Rv=x[0]).extinguish(wavelengths, Av=x[1]))

    return flux, [3.1, 0.7]


def extinction_bump():
    """dust_extinction: an ultraviolet curve by its shape parameters."""
    from astropy import units as u
    from dust_extinction.shapes import FM90

    wavenumbers = np.linspace(3.3, 8.6, 20) / u.micron

    def total(x):
        return np.sum(FM90(C1=x[0], C2=x[1], C3=x[2], C4=x[3], xo=x[4], gamma=x[5])(wavenumbers) ** 2)

    return total, [0.1, 0.7, 3.2, 0.4, 4.59, 0.95]


def _transfer(solver):
    def speed(x):
        departure, arrival = solver(
            398600.0, np.array([5000.0, 10000.0, 2100.0]), x[:3], x[3], rtol=1e-12, atol=1e-12
        )
        return np.linalg.norm(departure) + np.linalg.norm(arrival)

    return speed, [-14600.0, 2500.0, 7000.0, 3600.0]


def lamberthub_izzo():
    """lamberthub: transfer speeds by target and time, after Izzo."""
    from lamberthub import izzo2015

    return _transfer(izzo2015)


def lamberthub_gooding():
    """lamberthub: transfer speeds by target and time, after Gooding."""
    from lamberthub import gooding1990

    return _transfer(gooding1990)


def colossus_lensing():
    """colossus: a halo's lensing signal by mass and concentration."""
    from colossus.cosmology import cosmology
    from colossus.halo import profile_nfw

    cosmology.setCosmology("planck18", persistence="")
    radii = np.geomspace(50.0, 3000.0, 12)

    def signal(x):
        halo = profile_nfw.NFWProfile(M=10 ** x[0], c=x[1], z=x[2], mdef="vir")
        return np.sum(np.log(halo.deltaSigma(radii)))

    return signal, [14.5, 5.0, 0.3]
