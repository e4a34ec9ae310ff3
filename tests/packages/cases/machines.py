"""Fatigue, power grids, controllers and measurement errors."""

import numpy as np


def pylife_damage():
    """pylife: fatigue damage by the Wöhler curve and load."""
    import pandas as pd
    import pylife.strength.fatigue
    import pylife.stress.collective  # noqa: F401

    def damage(p):
        curve = pd.Series({"k_1": p[0], "ND": p[1], "SD": p[2], "TN": p[3]})
        loads = pd.DataFrame(
            {"range": p[4] * np.array([500.0, 700, 900]), "mean": 0.0, "cycles": [1e5, 1e4, 1e3]}
        )
        design = curve.woehler.miner_haibach().transform_to_failure_probability(0.1)
        return design.to_pandas().fatigue.damage(loads.load_collective).sum()

    return damage, [7.0, 2e6, 300.0, 4.0, 1.05]


def pylife_notch():
    """pylife: Neuber's notch stress by the material's constants."""
    from pylife.materiallaws import RambergOsgood
    from pylife.materiallaws.notch_approximation_law import ExtendedNeuber

    def work(p):
        stress = ExtendedNeuber(*p).stress(np.array([300.0, 450.0, 600.0]), rtol=1e-12, tol=1e-12)
        return stress @ RambergOsgood(*p[:3]).strain(stress)

    return work, [206e3, 1184.0, 0.187, 3.5]


def pylife_equivalent_stress():
    """pylife: Tresca and signed von Mises stresses by the tensors."""
    import pandas as pd
    import pylife.stress.equistress  # noqa: F401

    def equivalent(tensors):
        mesh = pd.DataFrame(tensors, columns=["S11", "S22", "S33", "S12", "S13", "S23"])
        return mesh.equistress.tresca().max() + mesh.equistress.signed_mises_abs_max_principal().mean()

    return equivalent, np.random.default_rng(0).normal(0, 100, (5, 6))


def pypower_losses():
    """PYPOWER: an AC power flow's losses by the loads."""
    from pypower.api import case9, ppoption, runpf

    def losses(loads):
        case = case9()
        case["bus"][[4, 6, 8], 2] = loads
        result, _ = runpf(case, ppoption(VERBOSE=0, OUT_ALL=0, PF_TOL=1e-12))
        return np.sum(result["branch"][:, 13] + result["branch"][:, 15])

    return losses, [90.0, 100.0, 125.0]


def pypower_line_flows():
    """PYPOWER: a DC power flow's loading by the reactances."""
    from pypower.api import case9, ppoption, rundcpf

    def loading(reactances):
        case = case9()
        case["branch"][:, 3] = reactances
        result, _ = rundcpf(case, ppoption(VERBOSE=0, OUT_ALL=0))
        return np.sum((result["branch"][:, 13] / result["branch"][:, 5]) ** 2)

    return loading, case9()["branch"][:, 3]


def pypower_dispatch():
    """PYPOWER: an optimal dispatch's cost by the loads."""
    from pypower.api import case9, ppoption, rundcopf

    def cost(loads):
        case = case9()
        case["bus"][[4, 6, 8], 2] = loads
        return rundcopf(case, ppoption(VERBOSE=0, OUT_ALL=0))["f"]

    return cost, [90.0, 100.0, 125.0]


def uncertainties_propagation():
    """uncertainties: a propagated error by values and their errors."""
    from uncertainties import ufloat, umath

    def error(p):
        a, b = ufloat(p[0], p[1]), ufloat(p[2], p[3])
        y = umath.sin(a * b) / umath.sqrt(a) + b**a
        return y.nominal_value + y.std_dev

    return error, [1.3, 0.1, 0.7, 0.05]


def uncertainties_arrays():
    """uncertainties: a weighted mean's error by correlated measurements."""
    import uncertainties
    from uncertainties import unumpy

    def error(p):
        values = np.array(uncertainties.correlated_values(p[0], p[1:] @ p[1:].T))
        y = unumpy.exp(values) * unumpy.uarray(p[0], [0.1, 0.2])
        return unumpy.std_devs(y).sum() + y.mean().s

    return error, [[1.0, 0.4], [0.3, 0.1], [0.05, 0.2]]


def uncertainties_inverse():
    """uncertainties: errors of an inverse matrix by its entries."""
    from uncertainties import unumpy

    def error(a):
        return unumpy.std_devs(unumpy.ulinalg.inv(unumpy.uarray(a, 0.05 * abs(a)))).sum()

    return error, [[2.0, 0.4], [0.3, 1.1]]


def skfuzzy_controller():
    """scikit-fuzzy: a fuzzy controller's output by its inputs."""
    from skfuzzy import control

    quality, service = (control.Antecedent(np.arange(11.0), name) for name in ("quality", "service"))
    tip = control.Consequent(np.arange(26.0), "tip")
    for variable in (quality, service, tip):
        variable.automf(3)
    rules = [control.Rule(quality[k] | service[k], tip[k]) for k in ("poor", "average", "good")]
    simulation = control.ControlSystemSimulation(control.ControlSystem(rules))

    def output(p):
        simulation.input["quality"], simulation.input["service"] = p
        simulation.compute()
        return simulation.output["tip"]

    return output, [6.3, 9.1]


def skfuzzy_clusters():
    """scikit-fuzzy: c-means' partition coefficient by the data."""
    import skfuzzy

    data = np.random.default_rng(0).normal(size=(2, 16)) + 3 * (np.arange(16) % 2)
    return (lambda data: skfuzzy.cmeans(data, 2, 2, error=1e-12, maxiter=20, seed=0)[-1]), data


def skfuzzy_centroid():
    """scikit-fuzzy: a centroid and a bisector by the memberships' shapes."""
    import skfuzzy

    x = np.arange(0, 5.05, 0.25)

    def crisp(p):
        membership = np.fmax(skfuzzy.trapmf(x, p[:4]), 0.6 * skfuzzy.gbellmf(x, *p[4:]))
        return skfuzzy.defuzz(x, membership, "centroid") + skfuzzy.defuzz(x, membership, "bisector")

    return crisp, [1.9, 2.6, 3.1, 4.4, 0.7, 2.0, 1.1]


def fatpack_damage():
    """fatpack: Miner's sum by the detail category and loads."""
    import fatpack

    return (lambda p: fatpack.TriLinearEnduranceCurve(p[0]).find_miner_sum(p[1:]) * 1e6), [
        90.0,
        30,
        55,
        80,
        140,
    ]


def fatpack_rainflow():
    """fatpack: rainflow ranges with Goodman's correction by the history."""
    import fatpack

    def damage(history):
        ranges, means = fatpack.find_rainflow_ranges(history, return_means=True)
        return np.sum(fatpack.find_goodman_equivalent_stress(ranges, means, 20.0) ** 3)

    return damage, np.random.default_rng(0).normal(size=40)


def fatpack_racetrack():
    """fatpack: a racetrack filter's reversals by the history."""
    import fatpack

    def travel(history):
        return np.sum(np.diff(fatpack.find_reversals_racetrack_filtered(history, 0.8)[0]) ** 2)

    return travel, np.random.default_rng(0).normal(size=40)
