"""The yield of photovoltaic systems."""

import numpy as np


def pvlib_annual_yield():
    """pvlib: annual yield by tilt and azimuth."""
    import pandas as pd
    import pvlib

    times = pd.date_range("2021-01-01", periods=8760, freq="h", tz="Etc/GMT+7")
    site = pvlib.location.Location(35.0, -106.0, altitude=1600)
    sun = site.get_solarposition(times)
    sky = site.get_clearsky(times, model="simplified_solis", solar_position=sun)
    extra = pvlib.irradiance.get_extra_radiation(times)

    def energy(x):
        plane = pvlib.irradiance.get_total_irradiance(
            x[0],
            x[1],
            sun["apparent_zenith"],
            sun["azimuth"],
            sky["dni"],
            sky["ghi"],
            sky["dhi"],
            dni_extra=extra,
            model="haydavies",
        )
        cell = pvlib.temperature.faiman(plane["poa_global"], 20.0, 2.0)
        return pvlib.pvsystem.pvwatts_dc(plane["poa_global"], cell, 5000.0, x[2]).sum()

    return energy, [25.0, 170.0, -0.004]


def pvlib_single_diode():
    """pvlib: single-diode current by module parameters."""
    from pvlib import pvsystem

    rng = np.random.default_rng(0)
    irradiance, temperature = rng.uniform(100, 1000, 4380), rng.uniform(10, 60, 4380)

    def energy(x):
        diode = pvsystem.calcparams_desoto(irradiance, temperature, 0.0045, *x)
        return np.sum(42.0 * pvsystem.i_from_v(42.0, *diode))

    return energy, [2.64, 5.11, 8.2e-10, 381.7, 1.065]
