"""Potential fields, seismic waves, soils and spatial statistics."""

import numpy as np


def _stations():
    rng = np.random.default_rng(0)
    return rng.uniform(-2e3, 2e3, 30), rng.uniform(-2e3, 2e3, 30), rng.uniform(40, 90, 30)


def harmonica_prism():
    """harmonica: gravity misfit by a prism's bounds and density."""
    import harmonica as hm

    stations = _stations()
    observed = hm.prism_gravity(stations, [-500, 600, -400, 700, -900, -200], 400.0, field="g_z")

    def misfit(x):
        return np.sum((hm.prism_gravity(stations, x[:6], x[6], field="g_z") - observed) ** 2)

    return misfit, [-450.0, 520.0, -480.0, 610.0, -1000.0, -260.0, 350.0]


def harmonica_equivalent_sources():
    """harmonica: upward-continued gravity by source depth and damping."""
    import harmonica as hm

    stations = east, north, up = _stations()
    data = 5e6 / (east**2 + north**2 + (up + 900) ** 2)

    def continued(x):
        sources = hm.EquivalentSources(depth=x[0], damping=x[1]).fit(stations, data)
        return np.sum(sources.predict((east, north, up + 500)) ** 2)

    return continued, [800.0, 0.1]


def harmonica_reduction_to_pole():
    """harmonica: a grid reduced to the pole by field direction."""
    import harmonica as hm
    import xarray as xr

    axis = np.linspace(-3e3, 3e3, 16)
    values = 100 * (axis - 0.6 * axis[:, None]) / 1e3 * np.exp(-(axis**2 + axis[:, None] ** 2) / 2e6)
    grid = xr.DataArray(values, coords={"northing": axis, "easting": axis}, dims=("northing", "easting"))

    def negative_part(x):
        reduced = hm.reduction_to_pole(grid, inclination=x[0], declination=x[1])
        smooth = hm.upward_continuation(reduced, x[2])
        return float((smooth.where(smooth < 0, 0) ** 2).sum())

    return negative_part, [-52.0, 7.0, 300.0]


def empymod_marine():
    """empymod: marine electromagnetic amplitudes by layer resistivities."""
    import empymod

    offsets = np.linspace(1000, 8000, 4)

    def amplitude(x):
        field = empymod.dipole(
            src=[0, 0, 250],
            rec=[offsets, 0 * offsets, 300],
            depth=[0, 300, 1000, 1050],
            res=np.r_[2e14, x],
            freqtime=0.5,
            verb=0,
        )
        return np.sum(np.log10(field.amp()))

    return amplitude, [0.3, 1.0, 50.0, 1.2]


def empymod_half_space():
    """empymod: a half-space's field by resistivity and anisotropy."""
    import empymod

    offsets = np.linspace(500, 3000, 6)

    def phase(x):
        field = empymod.analytical(
            [0, 0, x[2]],
            [offsets, 0.3 * offsets, 200],
            res=x[0],
            freqtime=np.array([0.3, 1.0]),
            solution="dhs",
            aniso=x[1],
            verb=0,
        )
        return float(np.sum(field.pha()))

    return phase, [3.0, 1.5, 150.0]


def _wells():
    rng = np.random.default_rng(1)
    position = rng.uniform(0, 10, (2, 12))
    return position, np.sin(position[0] / 2) + 0.2 * position[1]


def gstools_likelihood():
    """gstools: a Matern field's likelihood by covariance parameters."""
    import gstools as gs
    from scipy.spatial.distance import cdist

    position, values = _wells()

    def likelihood(x):
        model = gs.Matern(dim=2, var=x[0], len_scale=[x[1], x[2]], angles=x[3], nugget=x[4], nu=1.5)
        points = model.isometrize(position).T
        covariance = model.cov_nugget(cdist(points, points))
        return values @ np.linalg.solve(covariance, values) + np.linalg.slogdet(covariance)[1]

    return likelihood, [1.3, 4.0, 2.5, 0.4, 0.05]


def gstools_variogram_fit():
    """gstools: a fitted correlation length by the empirical variogram."""
    import gstools as gs

    lags = np.linspace(1, 30, 12)

    def length(x):
        model = gs.Gaussian(dim=2)
        model.fit_variogram(lags, x, nugget=False, curve_fit_kwargs=dict(xtol=1e-15, ftol=1e-15, gtol=1e-15))
        return model.len_scale

    return length, 2 * (1 - np.exp(-((lags / 9) ** 1.7))) + 0.02 * np.sin(lags)


def bruges_angle_gather():
    """bruges: a synthetic angle gather by velocities and frequency."""
    import bruges

    layer = np.repeat([0, 1, 0], 12)
    vs, rho = np.array([1100.0, 1450.0])[layer], np.array([2350.0, 2150.0])[layer]

    def energy(x):
        series = bruges.reflection.reflectivity(x[layer], vs, rho, theta=np.arange(0, 40, 10))
        wavelet, _ = bruges.filters.ricker(0.04, 0.002, x[2])
        return np.sum(bruges.filters.convolve(series.real, wavelet) ** 2)

    return energy, [2400.0, 2750.0, 35.0]


def bruges_backus_average():
    """bruges: Thomsen's anisotropy by a velocity log."""
    import bruges

    depth = np.arange(60.0)
    vs, rho = 1400 + 200 * np.sin(depth / 2), 2300 + 90 * np.cos(depth / 3)

    def anisotropy(x):
        _, epsilon, _ = bruges.rockphysics.thomsen_parameters(x, vs, rho, lb=10, dz=1.0)
        return np.mean(epsilon)

    return anisotropy, 2900 + 350 * np.sin(depth / 2.2)


def bruges_fluid_substitution():
    """bruges: P velocity after fluid substitution by reservoir conditions."""
    from bruges import rockphysics

    def velocity(x):
        temperature, pressure, salinity, porosity, saturation = x
        density = 1e3 * rockphysics.rho_brine(temperature, pressure, salinity)
        modulus = density * rockphysics.v_brine(temperature, pressure, salinity) ** 2
        return rockphysics.smith_fluidsub(
            3000.0, 1600.0, 2250.0, porosity, density, 250.0, 1.0, saturation, modulus, 2e8, 18e9, 37e9, 0.15
        ).Vp

    return velocity, [70.0, 25e6, 0.035, 0.22, 0.4]


def pedon_conductivity():
    """pedon: unsaturated conductivity by van Genuchten's parameters."""
    import pedon

    heads = np.logspace(0, 4, 9)

    def conductivity(x):
        soil = pedon.Genuchten(k_s=x[0], theta_r=x[1], theta_s=x[2], alpha=x[3], n=x[4])
        return np.sum(np.log(soil.k(heads)) * soil.theta(heads)) + soil.h(0.25)

    return conductivity, [25.0, 0.078, 0.43, 0.036, 1.56]


def pedon_pedotransfer():
    """pedon: available water by a soil's texture."""
    import pedon

    def available(x):
        sample = pedon.SoilSample(sand_p=100 - x[0] - x[1], silt_p=x[0], clay_p=x[1], rho=x[2], om_p=x[3])
        wet, dry = sample.wosten(topsoil=True).theta(np.array([100.0, 16000.0]))
        return wet - dry

    return available, [35.0, 20.0, 1.4, 2.5]


def pedon_retention_fit():
    """pedon: a fitted pore size index by measured water contents."""
    import pedon

    heads = np.logspace(0, 4, 9)
    loam = pedon.Genuchten(k_s=25.0, theta_r=0.078, theta_s=0.43, alpha=0.036, n=1.56)

    def index(x):
        sample = pedon.SoilSample(h=heads, theta=x, k=loam.k(heads))
        return sample.fit(pedon.Genuchten, xtol=1e-14, ftol=1e-14, gtol=1e-14).n

    return index, loam.theta(heads) * (1 + 0.02 * np.sin(np.arange(9)))


def ppigrf_declination():
    """ppigrf: magnetic declination by position."""
    from datetime import datetime

    import ppigrf

    def declination(x):
        field = ppigrf.igrf(x[0], x[1], x[2], datetime(2021, 3, 28), max_degree=6)
        return ppigrf.get_inclination_declination(*field)[1].item()

    return declination, [5.32, 60.39, 100.0]


def boule_normal_gravity():
    """boule: normal gravity by an ellipsoid's shape and spin."""
    import boule

    latitude = np.linspace(-80, 70, 6)

    def gravity(x):
        body = boule.Ellipsoid(
            name="body",
            semimajor_axis=6378137.0 * x[0],
            flattening=x[1],
            geocentric_grav_const=3.986e14,
            angular_velocity=x[2],
        )
        return np.ptp(body.normal_gravity((None, latitude, x[3])))

    return gravity, [1.0, 1 / 298.257, 7.292115e-5, 1200.0]


def _survey():
    rng = np.random.default_rng(2)
    east, north = rng.uniform(0, 10, (2, 30))
    return (east, north), np.sin(east / 2) * np.cos(north / 3) + 0.1 * east


def verde_gridding():
    """verde: a grid from block means, trend and spline by the data."""
    import verde

    stations, data = _survey()

    def roughness(x):
        steps = [
            ("blocks", verde.BlockReduce(np.mean, spacing=2.0)),
            ("trend", verde.Trend(degree=1)),
            ("spline", verde.Spline(damping=1e-3)),
        ]
        grid = verde.Chain(steps).fit(stations, x).grid(shape=(5, 5), data_names="height")
        return float(grid.height.var())

    return roughness, data


def verde_validation():
    """verde: a spline's score on held-out data by damping."""
    import verde

    train, test = verde.train_test_split(*_survey(), random_state=0, test_size=0.3)

    def score(x):
        return verde.Spline(damping=x[0]).fit(*train).score(*test)

    return score, [0.01]


def verde_cubic():
    """verde: cubic interpolation of scattered points by their values."""
    import verde

    stations, data = _survey()
    profile = np.linspace(3, 7, 5), np.linspace(4, 6, 5)

    def height(x):
        return np.sum(verde.Cubic().fit(stations, x).predict(profile) ** 2)

    return height, data
