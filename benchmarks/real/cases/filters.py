"""State estimation and time series."""

import numpy as np


def _track(steps):
    return 0.3 * np.arange(steps) + np.random.default_rng(0).normal(size=steps)


def filterpy_kalman():
    """filterpy: a Kalman filter by its noises."""
    from filterpy.common import Q_discrete_white_noise
    from filterpy.kalman import KalmanFilter

    readings = _track(300)

    def deviance(x):
        kf = KalmanFilter(dim_x=2, dim_z=1)
        kf.F = np.array([[1.0, 1.0], [0.0, 1.0]])
        kf.H = np.array([[1.0, 0.0]])
        kf.P *= 10.0
        kf.R *= x[0]
        kf.Q = Q_discrete_white_noise(dim=2, dt=1.0, var=x[1])
        total = 0.0
        for z in readings:
            kf.predict()
            kf.update(z)
            total += np.log(kf.S[0, 0]) + kf.y[0, 0] ** 2 / kf.S[0, 0]
        return total

    return deviance, [1.5, 0.02]


def filterpy_unscented():
    """filterpy: an unscented filter by its noises."""
    from filterpy.kalman import MerweScaledSigmaPoints, UnscentedKalmanFilter

    ranges = np.hypot(_track(100) + 5, 10.0)

    def move(state, dt):
        return np.array([state[0] + dt * state[1], state[1]])

    def measure(state):
        return np.array([np.hypot(state[0], 10.0)])

    def misfit(x):
        points = MerweScaledSigmaPoints(2, alpha=0.3, beta=2.0, kappa=1.0)
        ukf = UnscentedKalmanFilter(dim_x=2, dim_z=1, dt=1.0, fx=move, hx=measure, points=points)
        ukf.x = np.array([5.0, 0.2])
        ukf.R = np.diag(x[:1])
        ukf.Q = np.diag(x[1:])
        total = 0.0
        for z in ranges:
            ukf.predict()
            ukf.update(z)
            total += ukf.y[0] ** 2
        return total

    return misfit, [0.8, 0.02, 0.005]


def filterpy_fixed_gain():
    """filterpy: a g-h-k filter by its gains."""
    from filterpy.gh import GHKFilter

    readings = _track(1000)

    def misfit(x):
        tracker = GHKFilter(x=0.0, dx=0.0, ddx=0.0, dt=1.0, g=x[0], h=x[1], k=x[2])
        total = 0.0
        for z in readings:
            tracker.update(z)
            total += tracker.y**2
        return total

    return misfit, [0.5, 0.15, 0.01]


def simdkalman_likelihood():
    """simdkalman: likelihood by noise variances."""
    from simdkalman import KalmanFilter

    series = np.random.default_rng(0).normal(size=(50, 100)).cumsum(axis=1)

    def likelihood(x):
        kf = KalmanFilter(
            state_transition=np.array([[1.0, 1.0], [0.0, 1.0]]),
            process_noise=np.diag(x[:2]),
            observation_model=np.array([[1.0, 0.0]]),
            observation_noise=x[2],
        )
        return kf.compute(series, 0, smoothed=False, log_likelihood=True).log_likelihood.sum()

    return likelihood, [0.5, 0.01, 0.7]


def ahrs_complementary():
    """AHRS: attitude by gyroscope bias and gain."""
    from ahrs.filters import Complementary

    rng = np.random.default_rng(0)
    rates = rng.normal(0, 0.05, (1000, 3))
    accelerations = rng.normal([0.3, 0.5, 9.8], 0.1, (1000, 3))

    def misfit(x):
        return np.sum(Complementary(gyr=rates - x[:3], acc=accelerations, gain=x[3]).W ** 2)

    return misfit, [0.01, -0.02, 0.005, 0.95]


def statsmodels_hodrick_prescott():
    """statsmodels: the Hodrick-Prescott filter by smoothing."""
    from statsmodels.tsa.filters.hp_filter import hpfilter

    series = _track(1000)

    def roughness(x):
        cycle, trend = hpfilter(series, lamb=x[0])
        return np.sum(cycle**2) + 1e4 * np.sum(np.diff(trend, 2) ** 2)

    return roughness, [1600.0]


def statsmodels_negative_binomial():
    """statsmodels: negative binomial likelihood by coefficients."""
    from statsmodels.discrete.discrete_model import NegativeBinomial

    rng = np.random.default_rng(0)
    model = NegativeBinomial(rng.negative_binomial(3, 0.5, 5000), rng.normal(size=(5000, 8)))
    return model.loglike, np.append(rng.normal(0, 0.2, 8), 0.4)
