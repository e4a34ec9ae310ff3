"""Arrays with units and labels."""

import numpy as np


def astropy_virial_mass():
    """astropy: a cluster's mass, in units, by its stars' speeds."""
    from astropy import constants, units

    def mass(x):
        speeds = x * units.km / units.s
        return np.log10((4 * np.var(speeds) * 29 * units.pc / constants.G).to_value(units.M_sun))

    return mass, np.random.default_rng(0).normal(206.0, 4.3, 50)


def pint_pendulum():
    """Pint: a pendulum's period, in mixed units, by its length."""
    import pint

    units = pint.UnitRegistry()

    def period(x):
        length = x[0] * units.inch + x[1] * units.cm
        return (2 * np.pi * np.sqrt(length / units.standard_gravity)).to("ms").magnitude

    return period, [30.0, 4.0]


def xarray_area_mean():
    """xarray: weighted means and anomalies by the field."""
    import xarray as xr

    latitudes = np.linspace(-75.0, 75.0, 6)

    def spread(x):
        field = xr.DataArray(x, dims=("time", "lat"), coords={"lat": latitudes})
        anomaly = (field - field.mean("time")).sel(lat=slice(-50, 80))
        return float((anomaly**2).weighted(np.cos(np.deg2rad(anomaly.lat))).mean())

    return spread, np.random.default_rng(0).normal(280.0, 5.0, (8, 6))
