"""Surrogate and reduced models, games and stochastic paths."""

import numpy as np


def _samples():
    x = np.random.default_rng(0).uniform(size=(12, 2))
    return x, np.sin(4 * x[:, 0]) + x[:, 1] ** 2


def smt_kriging():
    """smt: a kriging model's lower bound by the point."""
    from smt.surrogate_models import KRG

    model = KRG(theta0=[1e-2], print_global=False, n_start=1, nugget=1e-6)
    model.set_training_values(*_samples())
    model.train()

    def bound(x):
        return (model.predict_values(x[None]) - 2 * np.sqrt(model.predict_variances(x[None]))).item()

    return bound, [0.3, 0.6]


def smt_wing():
    """smt: a light aircraft's wing weight by its design."""
    from smt.problems import WingWeight

    wing = WingWeight()
    return (lambda x: wing(x[None])[0, 0]), wing.xlimits @ [0.4, 0.6]


def _snapshots(p):
    x, t = np.linspace(-5, 5, 16)[:, None], np.linspace(0, 4, 20)
    waves = np.cos(p[0] * t + x) / np.cosh(x + 1) + np.exp(-p[1] * t) * np.tanh(x) * np.sin(p[2] * t - 2 * x)
    return waves + np.random.default_rng(0).normal(0, 0.01, waves.shape)


def pydmd_reconstruction():
    """PyDMD: a reconstruction's error by the snapshots."""
    from pydmd import DMD

    def error(snapshots):
        return np.linalg.norm(DMD(svd_rank=4).fit(snapshots).reconstructed_data.real - snapshots)

    return error, _snapshots([2.3, 0.2, 3.8])


def pydmd_delays():
    """PyDMD: a higher-order decomposition's spectrum by the waves."""
    from pydmd import HODMD

    def spectrum(p):
        model = HODMD(svd_rank=4, svd_rank_extra=-1, exact=True, opt=True, d=4).fit(_snapshots(p)[7:8])
        return np.sum(model.frequency**2 + model.growth_rate) + abs(model.amplitudes).sum()

    return spectrum, [2.3, 0.2, 3.8]


def pydmd_optimised():
    """PyDMD: an optimised decomposition's forecast by the waves."""
    from pydmd import BOPDMD

    def forecast(p):
        model = BOPDMD(svd_rank=4, num_trials=0)
        model.fit(_snapshots(p), np.linspace(0, 4, 20))
        return np.sum(model.forecast(np.array([4.5, 5.0])).real ** 2)

    return forecast, [2.3, 0.2, 3.8]


def _wells():
    x, y = np.random.default_rng(0).uniform(0, 5, (2, 14))
    return x, y, np.sin(x) + 0.3 * y


def pykrige_ordinary():
    """PyKrige: a kriged map by its variogram and anisotropy."""
    from pykrige.ok import OrdinaryKriging

    def estimate(p):
        variogram = {"sill": p[0], "range": p[1], "nugget": p[2]}
        model = OrdinaryKriging(
            *_wells(), "spherical", variogram, anisotropy_scaling=p[3], anisotropy_angle=p[4]
        )
        z, variance = model.execute("grid", np.arange(0.0, 5), np.arange(0.0, 4))
        return z.mean() + variance.mean()

    return estimate, [1.2, 3.0, 0.1, 1.5, 30.0]


def pykrige_universal():
    """PyKrige: universal kriging with a fitted variogram by the data."""
    from pykrige.uk import UniversalKriging

    x, y, z = _wells()

    def estimate(z):
        model = UniversalKriging(x, y, z, variogram_model="linear", drift_terms=["regional_linear"])
        return model.execute("points", [1.0, 2.5], [2.0, 3.0])[0].sum()

    return estimate, z


def pykrige_window():
    """PyKrige: variance in a moving window by the wells' places."""
    from pykrige.ok import OrdinaryKriging

    x, y, z = _wells()

    def variance(places):
        model = OrdinaryKriging(*places, z, "exponential", [1.2, 3.0, 0.1])
        return model.execute("points", [1.0, 2.5], [2.0, 3.0], backend="loop", n_closest_points=5)[1].sum()

    return variance, [x, y]


def _spiral(p):
    t = np.linspace(0, 5, 60)
    return t, np.exp(-p[0] * t)[:, None] * np.c_[np.cos(p[1] * t), np.sin(p[1] * t)]


def pysindy_coefficients():
    """pysindy: identified coefficients by the measured trajectory."""
    import pysindy

    t, x = _spiral([0.3, 2.0])
    return (lambda x: np.sum(pysindy.SINDy().fit(x, t=t).coefficients() ** 2)), x + 1e-3


def pysindy_simulation():
    """pysindy: an identified model's simulation by its start."""
    import pysindy

    t, x = _spiral([0.3, 2.0])
    model = pysindy.SINDy().fit(x, t=t)
    return (lambda start: np.sum(model.simulate(start, t[:5])[-1] ** 2)), [1.0, 0.5]


def pysindy_smoothing():
    """pysindy: smoothed derivatives against Fourier features, by the trajectory."""
    import pysindy

    t, x = _spiral([0.3, 2.0])

    def correlation(x):
        features = (pysindy.PolynomialLibrary(2) + pysindy.FourierLibrary()).fit_transform(x)
        return np.sum(np.asarray(features.T @ pysindy.SmoothedFiniteDifference()(x, t)) ** 2)

    return correlation, x


def nashpy_equilibrium():
    """nashpy: a mixed equilibrium's payoff by the game."""
    import nashpy

    def payoff(tables):
        game = nashpy.Game(*tables)
        return game[next(game.support_enumeration())][0]

    return payoff, [[[3.0, -1.0], [-2.0, 1.5]], [[-2.0, 1.0], [1.2, -1.0]]]


def nashpy_replicator():
    """nashpy: replicator dynamics by the payoffs."""
    import nashpy

    def share(table):
        return nashpy.Game(table).replicator_dynamics(
            y0=np.array([0.8, 0.2]), timepoints=np.linspace(0, 1, 5)
        )[-1, 0]

    return share, [[3.0, 2.0], [4.0, 2.5]]


def nashpy_pivoting():
    """nashpy: a Lemke-Howson equilibrium by the game."""
    import nashpy

    def mix(tables):
        rows, columns = nashpy.Game(*tables).lemke_howson(initial_dropped_label=0)
        return rows[0] * columns[0]

    return mix, [[[3.0, -1.0], [-2.0, 1.5]], [[-2.0, 1.0], [1.2, -1.0]]]


def sdeint_predators():
    """sdeint: a stochastic predator-prey path by its rates."""
    import sdeint

    def prey(p):
        def drift(y, t):
            return np.array([p[0] * y[0] - y[0] * y[1], y[0] * y[1] - p[1] * y[1]])

        times, rng = np.linspace(0, 1, 21), np.random.default_rng(0)
        return sdeint.itoint(drift, lambda y, t: np.diag(p[2] * y), np.array([1.0, 0.5]), times, rng)[-1, 0]

    return prey, [1.1, 0.7, 0.2]


def sdeint_scalar():
    """sdeint: a Stratonovich path by its start and noise."""
    import sdeint

    def end(p):
        times, rng = np.linspace(0, 1, 21), np.random.default_rng(0)
        path = sdeint.stratHeun(
            lambda y, t: -y * (1 - y**2), lambda y, t: p[1] * (1 - y**2), p[0], times, generator=rng
        )
        return path[-1, 0]

    return end, [0.3, 0.6]


def sdeint_implicit():
    """sdeint: an implicit scheme's path by its damping."""
    import sdeint

    def end(p):
        a, times = np.array([[-p[0], -2.0], [2.0, -p[1]]]), np.linspace(0, 0.5, 6)
        noise, rng = 0.3 * np.eye(2), np.random.default_rng(0)
        return sdeint.stratKP2iS(
            lambda y, t: a @ y, lambda y, t: noise, np.ones(2), times, generator=rng, rtol=1e-10
        )[-1, 0]

    return end, [0.5, 1.0]
