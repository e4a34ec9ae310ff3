"""Orbits and the positions of stars."""

import numpy as np


def pyastronomy_kepler_ellipse():
    """PyAstronomy: a Kepler orbit by its elements."""
    from PyAstronomy import pyasl

    times = np.linspace(0.1, 30.0, 200)

    def misfit(x):
        orbit = pyasl.KeplerEllipse(x[0], x[1], e=x[2], Omega=x[3], i=x[4], w=x[5])
        return np.sum((orbit.xyzPos(times)[:, :2] - 0.3) ** 2)

    return misfit, [1.3, 7.0, 0.4, 70.0, 35.0, 110.0]


def pyastronomy_rotational_broadening():
    """PyAstronomy: a broadened line by its shape and rotation."""
    from PyAstronomy import pyasl

    wavelength = np.linspace(4990.0, 5010.0, 10000)

    def misfit(x):
        flux = 1 - x[0] * np.exp(-0.5 * ((wavelength - 5000) / x[1]) ** 2)
        return np.sum((pyasl.fastRotBroad(wavelength, flux, x[2], x[3]) - 0.95) ** 2)

    return misfit, [0.6, 0.05, 0.45, 17.1]


def skyfield_comet():
    """skyfield: a comet's positions by its elements."""
    from skyfield.keplerlib import eccentric_anomaly, ele_to_vec, true_anomaly_closed

    def misfit(x):
        p, e, inclination, node, perihelion, motion = x
        total = 0.0
        for day in np.linspace(1.0, 400.0, 100):
            anomaly = true_anomaly_closed(e, eccentric_anomaly(e, motion * day))
            position, _ = ele_to_vec(p, e, inclination, node, perihelion, anomaly, 2.959122e-4)
            total += np.sum((position - 0.5) ** 2)
        return total

    return misfit, [2.04, 0.64, 0.12, 0.87, 0.22, 0.0027]


def skyfield_nutation():
    """skyfield: nutation by date."""
    from skyfield.nutationlib import iau2000a

    days = np.linspace(0.0, 365.0, 100)

    def power(x):
        longitude, obliquity = iau2000a(2451545.0 + x[0] + x[1] * days)
        return np.mean(longitude**2 + obliquity**2) * 1e-14

    return power, [8000.0, 1.01]


def sgp4_orbit_fit():
    """sgp4: the Python propagator by orbital elements."""
    from sgp4.model import WGS72, Satrec

    def misfit(x):
        satellite = Satrec()
        satellite.sgp4init(WGS72, "i", 25544, 25545.69, x[0], 0.0, 0.0, x[1], x[2], x[3], x[4], x[5], x[6])
        total = 0.0
        for minutes in np.linspace(0.0, 300.0, 150):
            _, r, _ = satellite.sgp4_tsince(minutes)
            total += (r[0] - 1000) ** 2 + (r[1] + 2000) ** 2 + r[2] ** 2
        return total * 1e-9

    return misfit, [3.9e-5, 0.0074, 0.31, 0.9013, 1.2, 0.0676, 3.68]
