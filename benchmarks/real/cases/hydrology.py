"""Runoff, groundwater and evaporation."""

import numpy as np


def _rain(days):
    rng = np.random.default_rng(0)
    return rng.exponential(6.0, days) * (rng.random(days) < 0.4)


def spotpy_hymod():
    """spotpy: HYMOD runoff by its parameters."""
    from spotpy.examples.hymod_python.hymod import hymod

    rain = _rain(1095).tolist()
    evaporation = (2 + 1.5 * np.sin(np.arange(1095) / 58.1)).tolist()
    observed = np.array(hymod(rain, evaporation, 300.0, 0.4, 0.6, 0.03, 0.45))

    def misfit(x):
        return np.sqrt(np.mean((np.array(hymod(rain, evaporation, *x)) - observed) ** 2))

    return misfit, [412.33, 0.1725, 0.8127, 0.0404, 0.5592]


def pastas_groundwater():
    """pastas: groundwater head by response parameters."""
    import pandas as pd
    import pastas
    from scipy.signal import fftconvolve

    days = pd.date_range("2010-01-01", periods=3650)
    rain = pd.Series(_rain(3650) / 1000, days)
    response = pastas.DoubleExponential()

    def misfit(x):
        head = pd.Series(fftconvolve(rain, response.block(x))[:3650], days)
        return ((head - 1.0) ** 2).mean()

    return misfit, [500.0, 0.4, 20.0, 190.0]


def pastas_recharge():
    """pastas: recharge by soil parameters."""
    from pastas.recharge import FlexModel

    rain, evaporation = _rain(3650), 2 + 1.5 * np.sin(np.arange(3650) / 58.1)
    model = FlexModel()

    def misfit(x):
        return np.mean((model.simulate(rain, evaporation, None, x) - 0.8) ** 2)

    return misfit, [250.0, 0.25, 100.0, 2.1, 1.05, 2.0]
