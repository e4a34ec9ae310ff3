import pytest


def test_a_network_learns_to_aim():
    pytest.importorskip("torch")
    import torch_aim

    before, after = torch_aim.main()
    assert before > 5 and after < 0.3


def test_nuts_finds_the_rates(monkeypatch):
    monkeypatch.delenv("ADJOINT_STRICT")  # its checks would run at every step of every solve
    pytest.importorskip("pymc")
    import pymc_outbreak

    trace = pymc_outbreak.main(100, chains=1)
    assert trace.sample_stats["diverging"].sum() == 0
    for name, truth in pymc_outbreak.TRUTH.items():
        samples = trace.posterior[name].values
        assert abs(samples.mean() - truth) < 3 * samples.std() < 0.1 * truth
