"""`grad`, `value_and_grad`, `vjp` and `jvp`, as the contract describes them."""

import functools
import gc
import inspect
import pickle
import threading
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint
from adjoint import grad, jvp, value_and_grad, vjp

pytestmark = pytest.mark.usefixtures("analyses")


def line(x, slope, offset=1.0, *, power=2):
    """A line, raised to a power."""
    return (slope * x + offset) ** power


def test_arguments_are_chosen_by_position_or_name():
    assert grad(line)(2.0, 3.0) == 42.0
    assert grad(line, 1)(2.0, 3.0) == 28.0
    assert grad(line, (1, 0))(2.0, 3.0) == (28.0, 42.0)
    assert grad(line, [0])(2.0, 3.0) == (42.0,)
    assert grad(line, -1)(2.0, 3.0) == 28.0
    assert grad(line, wrt="slope")(2.0, slope=3.0) == 28.0
    assert grad(line, wrt=["offset", "x"])(slope=3.0, x=2.0) == (14.0, 42.0)
    assert grad(line, wrt="power")(2.0, 3.0) == pytest.approx(49 * np.log(7))


def test_decorators_keep_the_name_signature_and_docstring():
    @grad
    def bare(x):
        return x**3

    @value_and_grad(wrt="y")
    def with_options(x, y):
        return x * y * y

    assert (bare(2.0), with_options(2.0, 3.0)) == (12.0, (18.0, 12.0))
    df = grad(line)
    assert (df.__name__, df.__doc__, inspect.signature(df)) == ("line", line.__doc__, inspect.signature(line))


def test_aux():
    def f(x):
        return np.sum(x * x), {"double": 2 * x, "label": "ok"}

    x = np.array([1.0, 2.0])
    g, aux = grad(f, has_aux=True)(x)
    assert (g.tolist(), aux["double"].tolist(), aux["label"]) == ([2, 4], [2, 4], "ok")
    (value, aux), g = value_and_grad(f, has_aux=True)(x)
    assert (value, g.tolist(), aux["label"]) == (5, [2, 4], "ok")
    value, pullback, aux = vjp(f, x, has_aux=True)
    assert (value, pullback(2.0)[0].tolist(), aux["label"]) == (5, [4, 8], "ok")


def test_integers_are_taken_as_floats():
    assert grad(lambda x: x * x)(3) == 6.0
    assert grad(lambda x: x[0] * x[1])([1, 2]) == [2.0, 1.0]
    g = grad(lambda x: np.sum(x**2) / 4)(np.arange(3))
    assert (g.dtype, g.tolist()) == (np.float64, [0, 0.5, 1])


class Pair(NamedTuple):
    a: float
    b: np.ndarray


@dataclass(frozen=True, slots=True)
class Settings:
    rate: float
    steps: int
    name: str


def test_a_gradient_looks_like_its_argument():
    def f(p):
        return (
            p["pair"].a * np.sum(p["pair"].b) + p["rest"][0].rate * p["rest"][0].steps + p["rest"][1].k ** 2
        )

    p = {
        "pair": Pair(2.0, np.ones(2, np.float32)),
        "rest": [Settings(0.5, 3, "x"), SimpleNamespace(k=np.float32(3), unused=np.ones(2))],
    }
    g = grad(f)(p)
    assert type(g["pair"]) is Pair and g["pair"].a == 2.0
    assert (g["pair"].b.dtype, g["pair"].b.tolist()) == (np.float32, [2, 2])
    assert g["rest"][0] == Settings(3.0, None, None)
    assert (type(g["rest"][1].k), g["rest"][1].k, g["rest"][1].unused.tolist()) == (np.float32, 6, [0, 0])


def test_gradients_share_no_memory():
    x = np.ones(3)
    gx, gy = grad(lambda x, y: np.sum(x + y), (0, 1))(x, x)
    gx += 1
    assert (gx.tolist(), gy.tolist(), x.tolist()) == ([2] * 3, [1] * 3, [1] * 3)


START = np.array([1.0, 2.0])


def test_an_argument_that_is_also_a_global_gets_a_partial_derivative():
    assert grad(lambda x: np.sum(x * START))(START).tolist() == [1, 2]


def test_complex_gradients_descend():
    z = np.array([1 + 2j])
    assert grad(lambda z: np.sum(np.abs(z) ** 2))(z) == pytest.approx(2 * z)
    assert vjp(lambda z: 1j * z, z)[1](np.array([1 + 0j]))[0] == pytest.approx([-1j])


def test_a_pullback_survives_changes_to_inputs_and_results():
    def f(x, scale):
        y = np.exp(x * scale)
        for _ in range(2):
            y = y * y
        return {"y": y, "first": x[0]}

    x, scale = np.array([0.1, 0.2]), np.array([1.0, 2.0])
    want = 4 * scale * np.exp(4 * x * scale) + [5, 0]
    value, pullback = vjp(f, x, scale, argnums=0)
    for _ in range(2):
        (got,) = pullback({"y": np.ones(2), "first": 5.0})
        assert_allclose(got, want)
        x[:], scale[:], value["y"][:], got[:] = 9, 9, 9, 9


def test_jvp_follows_structures_and_holds_none_fixed():
    def f(p, scale):
        return [p["a"] * scale, (p["b"] ** 2, "text")]

    value, tangent = jvp(f, ({"a": 2.0, "b": np.ones(2)}, 3.0), ({"a": 1.0, "b": np.array([1.0, 2.0])}, None))
    assert (value[0], tangent[0], tangent[1][0].tolist(), tangent[1][1]) == (6.0, 3.0, [2, 4], None)


def test_operators_nest_without_confusing_perturbations():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1.0
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6.0
    assert grad(lambda x: jvp(lambda y: x * y**3, (x,), (1.0,))[1])(2.0) == 36.0
    assert grad(lambda x: vjp(lambda y: y**3, x)[1](x)[0])(2.0) == 36.0
    assert jvp(grad(grad(lambda x: x**4)), (2.0,), (1.0,)) == (48.0, 48.0)


class Model:
    def __init__(self, k):
        self.k = k

    def __call__(self, x):
        return self.k * x * x

    def cubed(self, x):
        return self.k * x**3

    @grad(wrt="x")
    def slope(self, x):
        return self.k * x * x


def test_methods_callable_objects_partials_and_ufuncs():
    model = Model(2.0)
    derivatives = grad(model), grad(model.cubed), model.slope, grad(functools.partial(line, slope=1.0))
    assert [df(3.0) for df in derivatives] == [12, 54, 12, 8]
    model.k = 1.0
    assert [df(3.0) for df in derivatives] == [6, 27, 6, 8]
    assert grad(Model.cubed)(model, 3.0).k == 27
    assert grad(np.sin)(0.0) == 1


def test_what_changes_between_calls_is_followed(module_from):
    program = module_from("""
        GAIN = 2.0
        def helper(x, power=2): return x**power
        def f(x): return GAIN * abs(helper(x))
    """)
    df = grad(program.f)
    assert df(3.0) == 12
    program.GAIN = np.float32(1)
    assert df(3.0) == 6
    program.helper.__defaults__ = (3,)
    assert df(3.0) == 27
    program.helper = np.sin
    assert df(3.0) == pytest.approx(np.cos(3))
    program.abs = np.negative
    assert df(3.0) == pytest.approx(-np.cos(3))


def test_closures_over_one_code_object_keep_their_own_cells():
    def scaled(k):
        return lambda x: k * x

    assert [grad(scaled(k))(1.0) for k in (2.0, 3.0, 4, np.float32(5))] == [2, 3, 4, 5]


def test_exceptions_of_f_come_through_unchanged():
    def f(x, k):
        if k == 0:
            raise KeyError("mine")
        return x[k] / (k - 1)

    with pytest.raises(KeyError, match="mine"):
        grad(f)([1.0, 2.0], 0)
    with pytest.raises(ZeroDivisionError):
        grad(f)([1.0, 2.0], 1)
    with pytest.raises(IndexError):
        grad(f)(np.ones(2), 5)
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'k'"):
        grad(f)(np.ones(2))


def test_a_partial_derivative_does_not_raise_where_f_does_not():
    import math

    assert grad(lambda x: math.sqrt(x))(0.0) == np.inf
    assert grad(lambda x: x**0.5)(0.0) == np.inf


def test_nothing_survives_a_call():
    def f(x, seen):
        y = np.exp(x)
        return np.sum(y * y)

    df, x = grad(f), np.ones(3)
    df(np.ones(3), None)
    gc.disable()
    try:
        alive = weakref.ref(x)
        df(x, None)
        del x
        assert alive() is None
    finally:
        gc.enable()


@grad
def cubed(x):
    return x**3


def test_a_derivative_pickles_through_public_names_only():
    df = value_and_grad(line, wrt="slope")
    assert df(2.0, 3.0) == (49, 28)
    stored = pickle.dumps(df)
    assert b"adjoint." not in stored and pickle.loads(stored)(2.0, 3.0) == (49, 28)
    assert pickle.loads(pickle.dumps(cubed)) is cubed


def test_threads_share_a_derivative():
    df, results = grad(lambda p: p["a"] ** 2 * sum(p["b"])), {}
    shared = {"a": 3.0, "b": [1.0, 1.0]}
    threads = [threading.Thread(target=lambda k=k: results.update({k: df(shared)})) for k in range(8)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert list(results.values()) == [{"a": 12.0, "b": [9.0, 9.0]}] * 8


def test_source_shows_the_latest_version_or_one_for_any_shapes(analyses):
    df = grad(line, wrt="slope")
    for text in (adjoint.source(df), adjoint.source(df, 1.0, 2.0)):
        assert "def line_primal(" in text and ("def line_pullback(" in text) == analyses
    df(2.0, 3.0)
    assert adjoint.source(df) == adjoint.source(df, 1.0, 2.0)


def test_a_list_serves_as_the_seed_for_an_array(analyses):
    x = np.array([1.0, 2.0])
    assert adjoint.jvp(lambda x, s: s * np.sum(x**2), (x, 1.0), ([1, 0], 0.0))[1] == 2
    assert adjoint.vjp(lambda x: x**2, x)[1]([1, 0])[0].tolist() == [2, 0]
