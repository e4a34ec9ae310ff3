"""Weather, climate and thermal comfort."""

import numpy as np


def _sounding():
    pressure = np.linspace(985.0, 160.0, 24)
    height = 44330 * (1 - (pressure / 1013.25) ** 0.19)
    temperature = np.maximum(31 - 7.1e-3 * height, -58 + 1e-4 * height) + 0.4 * np.sin(height / 700)
    return pressure, height, temperature, temperature - 7 - 1.6e-3 * height


def metpy_cape():
    """MetPy: CAPE by a sounding's temperatures."""
    import metpy.calc as mpcalc
    from metpy.units import units

    pressure, _, temperature, dewpoint = _sounding()
    p, td = pressure * units.hPa, dewpoint * units.degC

    def cape(x):
        t = units.Quantity(x, "degC")
        parcel = mpcalc.parcel_profile(p, t[0], td[0]).to("degC")
        return mpcalc.cape_cin(p, t, td, parcel)[0].m

    return cape, temperature


def metpy_helicity():
    """MetPy: storm-relative helicity by wind speeds."""
    import metpy.calc as mpcalc
    from metpy.units import units

    pressure, height, _, _ = _sounding()
    p, z = pressure * units.hPa, height * units.m
    direction = (160 + 110 * np.tanh(height / 3000)) * units.deg

    def helicity(x):
        u, v = mpcalc.wind_components(x * units.knots, direction)
        right, _, _ = mpcalc.bunkers_storm_motion(p, u, v, z)
        total = mpcalc.storm_relative_helicity(
            z, u, v, depth=3 * units.km, storm_u=right[0], storm_v=right[1]
        )[2]
        return total.m_as("m^2/s^2")

    return helicity, 12 + 50 * np.tanh(height / 6000)


def metpy_vorticity_advection():
    """MetPy: vorticity advection on an xarray grid by heights."""
    import metpy.calc as mpcalc
    import xarray as xr

    lat, lon = np.linspace(30, 55, 9), np.linspace(-120, -80, 11)
    coords = {"lat": ("lat", lat, {"units": "degrees_north"}), "lon": ("lon", lon, {"units": "degrees_east"})}

    def forcing(x):
        height = xr.DataArray(x, coords=coords, dims=("lat", "lon"), attrs={"units": "m"})
        u, v = mpcalc.geostrophic_wind(mpcalc.smooth_n_point(height, 9))
        advection = mpcalc.advection(mpcalc.absolute_vorticity(u, v), u, v)
        return float((advection.metpy.dequantify() ** 2).mean()) * 1e18

    return forcing, 5800 - 15 * (lat[:, None] - 30) + 90 * np.sin(lon / 6) * np.cos(lat[:, None] / 9)


def climlab_energy_balance():
    """climlab: polar temperature by diffusivity and radiation."""
    import climlab

    def polar(x):
        model = climlab.EBM(num_lat=18, D=x[0], A=x[1], B=x[2], a0=x[3])
        model.integrate_days(60, verbose=False)
        return float(model.Ts[-1, 0] + climlab.global_mean(model.Ts))

    return polar, [0.555, 210.0, 2.0, 0.3]


def climlab_radiative_convective():
    """climlab: a convecting column's surface temperature by absorptivity."""
    import climlab

    def surface(x):
        column = climlab.RadiativeConvectiveModel(
            num_lev=12, abs_coeff=x[0], albedo_sfc=x[1], adj_lapse_rate=x[2]
        )
        for _ in range(10):
            column.step_forward()
        return float(column.Ts[0])

    return surface, [1.229e-4, 0.299, 6.5]


def climlab_insolation():
    """climlab: summer insolation by orbital parameters."""
    from climlab.solar.insolation import daily_insolation

    lat, days = np.linspace(50, 80, 7), np.linspace(150, 240, 10)

    def summer(x):
        orbit = {"ecc": x[0], "long_peri": x[1], "obliquity": x[2]}
        return float(np.mean(daily_insolation(lat, days, orbit)))

    return summer, [0.017236, 281.37, 23.446]


def pythermalcomfort_mean_vote():
    """pythermalcomfort: share of dissatisfied people by room conditions."""
    from pythermalcomfort.models import pmv_ppd_iso
    from pythermalcomfort.utilities import v_relative

    def dissatisfied(x):
        speed = v_relative(v=x[2], met=1.4)
        result = pmv_ppd_iso(
            tdb=x[0] + np.arange(3), tr=x[1], vr=speed, rh=x[3], met=1.4, clo=x[4], round_output=False
        )
        return np.mean(result.ppd)

    return dissatisfied, [24.0, 25.0, 0.15, 50.0, 0.55]


def pythermalcomfort_utci():
    """pythermalcomfort: the universal thermal climate index by weather."""
    from pythermalcomfort.models import utci

    def index(x):
        return np.sum(utci(tdb=[x[0], x[0] + 4], tr=x[1], v=x[2], rh=x[3], round_output=False).utci)

    return index, [27.0, 35.0, 1.5, 55.0]


def pythermalcomfort_two_nodes():
    """pythermalcomfort: standard effective temperature by room conditions."""
    from pythermalcomfort.models import set_tmp

    def effective(x):
        return float(set_tmp(tdb=x[0], tr=x[1], v=x[2], rh=x[3], met=1.2, clo=x[4], round_output=False).set)

    return effective, [28.0, 27.0, 0.3, 50.0, 0.5]


def fair_transient_response():
    """fair: transient climate response by energy balance parameters."""
    from fair.energy_balance_model import EnergyBalanceModel

    def response(x):
        model = EnergyBalanceModel(
            ocean_heat_capacity=x[:3], ocean_heat_transfer=x[3:6], deep_ocean_efficacy=x[6]
        )
        model.emergent_parameters()
        return model.tcr

    return response, [5.0, 20.0, 100.0, 1.1, 1.6, 0.9, 1.2]
