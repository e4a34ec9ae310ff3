"""The examples, each run as a user would run it or through its `main`."""

import os
import subprocess
import sys
from pathlib import Path

import greeks
import hmc
import likelihood
import numpy as np
import ode_fit
import pharmacokinetics
import pytest
import transformer
import wave_inversion

ROOT = Path(__file__).parents[2]


def test_likelihood():
    table = likelihood.main()
    assert (abs(table.estimate - table.truth) < 2 * table["standard error"]).all()
    assert table["standard error"].between(0.03, 0.08).all()


def test_ode_fit(tmp_path):
    np.testing.assert_allclose(ode_fit.main(tmp_path / "fit.png"), ode_fit.TRUTH, 0.06)
    assert (tmp_path / "fit.png").stat().st_size


def test_pharmacokinetics(tmp_path, monkeypatch):
    monkeypatch.delenv("ADJOINT_STRICT", raising=False)  # its checks would take ten times as long
    if not os.environ.get("ADJOINT_ALL_TESTS"):
        monkeypatch.setattr(pharmacokinetics, "DOSES", pharmacokinetics.DOSES[:1])
        monkeypatch.setattr(pharmacokinetics, "HOURS", pharmacokinetics.HOURS[:12])
    estimates, errors = pharmacokinetics.main(tmp_path / "fit.png")
    assert (abs(estimates - [*pharmacokinetics.TRUTH.values()]) < 3 * errors)[:5].all()
    assert errors[1] < 0.1 and (tmp_path / "fit.png").stat().st_size


def test_greeks():
    exact, simulated, asian = greeks.main(20_000).values()
    assert exact[1]["spot"] == pytest.approx(0.50242, 1e-4)
    assert simulated[1] == pytest.approx(exact[1], 0.04)
    assert 0 < asian[1]["volatility"] < exact[1]["volatility"]


def test_transformer():
    assert transformer.main(60) > 0.95


def test_wave_inversion(tmp_path):
    speed = wave_inversion.main(tmp_path / "speeds.png", iterations=30)
    assert abs(speed.argmin() - wave_inversion.TRUTH.argmin()) <= 2 and speed.min() < 0.67


def test_hmc(tmp_path):
    samples, acceptance = hmc.main(tmp_path / "posterior.png")
    assert acceptance > 0.8 and (samples.std(0) < 0.15).all()
    assert (abs(samples.mean(0) - list(hmc.TRUTH.values())) < 3 * samples.std(0)).all()


def test_dask_fit():
    """As a script, so that the derivative reaches the workers by value."""
    done = subprocess.run(
        [sys.executable, ROOT / "examples/dask_fit.py"], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    restart, on_cluster, alone, _ = done.stdout.splitlines()
    assert restart == "restarting a worker: OK"
    assert on_cluster.partition("[")[2] == alone.partition("[")[2]
    np.testing.assert_allclose(np.array(alone.partition("[")[2][:-1].split(), float), [1, -2, 0.5], 0.06)
