"""A package that keeps a current model, or settings, and is then called with constants."""

import importlib
import sys

import pytest
from scipy.integrate import quad

import adjoint
from adjoint.dynamic import package_state

SOURCE = """
import numpy as np

current, rate, settings, table = None, 1.0, {"physics": {"rate": 1.0}}, np.ones(2)


class Model:
    scale = 1.0

    def __init__(self, rate):
        self.rate = rate

    def __call__(self, t):
        return density(t)


def choose(rate):
    global current
    current = Model(rate)


def density(t):
    return t * current.rate * rate * settings["physics"]["rate"] * table[0] * Model.scale


def _cell():
    rate = 1.0

    def write(x):
        nonlocal rate
        rate = x

    return write, lambda: rate


enclose, enclosed = _cell()
models = [None] * 3000 + [Model(1.0)]
nested = [[[[[[[[{"rate": 1.0}]]]]]]]]


def total(t):
    t = t * models[-1].rate * enclosed() * nested[0][0][0][0][0][0][0][0]["rate"]
    return density(t) + 1
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "universe.py").write_text(SOURCE)
    (folder / "survey.py").write_text("import universe\n\ndef total(t):\n    return universe.total(t)\n")
    monkeypatch.syspath_prepend(folder)
    module = importlib.import_module("universe")
    module.choose(1.0)
    yield module
    del sys.modules["universe"]
    sys.modules.pop("survey", None)


WRITES = {
    "its own global": lambda p, x: p.choose(x),
    "a global": lambda p, x: setattr(p, "rate", x),
    "an object": lambda p, x: setattr(p.current, "rate", x),
    "a class": lambda p, x: setattr(p.Model, "scale", x),
    "a dict": lambda p, x: p.settings["physics"].update(rate=x),
    "a closure": lambda p, x: p.enclose(x),
    "far down": lambda p, x: p.nested[0][0][0][0][0][0][0][0].update(rate=x),
    "an array": lambda p, x: p.table.fill(x),
}


@pytest.mark.parametrize("name", WRITES)
def test_what_was_written_is_followed(package, name, analyses):
    def f(x):
        WRITES[name](package, x * x)
        return package.total(2.0)

    slope = adjoint.grad(f)
    assert [slope(x) for x in (1.5, 2.0, 2.5)] == [6, 8, 10]


@pytest.mark.parametrize("callback", ["density", "current"])
def test_a_solver_finds_it_through_a_callback(package, callback):
    def f(x):
        package.choose(x * x)
        area = quad(getattr(package, callback), 0, 2)[0]
        package.choose(7.0)
        return area

    slope = adjoint.grad(f)
    assert [slope(x) for x in (1.5, 2.0, 2.5)] == pytest.approx([6, 8, 10])


def test_a_model_that_is_replaced_between_calls(package, analyses):
    def f(x):
        package.current.rate = x * x
        return package.total(2.0)

    slope = adjoint.grad(f)
    for x in (1.5, 2.0, 2.5):
        package.choose(1.0)
        assert slope(x) == 4 * x


@pytest.mark.parametrize("name", WRITES)
def test_another_package_reads_it(package, name, analyses):
    survey = importlib.import_module("survey")

    def f(x):
        WRITES[name](package, x * x)
        return survey.total(2.0)

    slope = adjoint.grad(f)
    assert [slope(x) for x in (1.5, 2.0, 2.5)] == [6, 8, 10]


def test_a_model_that_becomes_current_between_calls(package, analyses):
    model = package.Model(1.0)

    def f(x):
        model.rate = x * x
        return package.total(2.0) + x

    slope = adjoint.grad(f)
    assert [slope(1.5), slope(1.5)] == [1, 1]
    package.current = model
    assert slope(1.5) == 7


def test_a_package_that_changes_between_calls_is_seldom_surveyed_afresh(package, monkeypatch):
    def f(x, model):
        model.rate = x * x
        return package.total(2.0)

    monkeypatch.setenv("ADJOINT_ANALYSES", "0")
    slope, states = adjoint.grad(f), []
    for k in range(2 * package_state.MOST_UPDATES):
        package.current = package.settings[k] = package.Model(1.0)
        assert slope(1.5, package.current) == 6
        states.append(package_state._states["universe"])
    assert 2 <= len({*states}) <= 4


def test_a_model_in_a_long_table_that_an_importer_reads(package, analyses):
    survey, model = importlib.import_module("survey"), package.Model(1.0)

    def f(x):
        model.rate = x * x
        return survey.total(2.0) + x

    slope = adjoint.grad(f)
    assert [slope(1.5), slope(1.5)] == [1, 1]
    package.models[-1] = model
    assert slope(1.5) == 7
