import math

import numpy as np
import pytest
from speculative import remarks, settled, unfollowable

import adjoint
from adjoint.specialize.speculation import branches

cube = unfollowable(lambda x: x**3)


def cubed_past_one(p):
    total = 0.0
    for k in range(10):
        x = p[0] * k + p[1]
        total += cube(x) if x > 1 else math.sin(x)
    return total


def slopes(p):
    k = np.arange(10)
    x = p[0] * k + p[1]
    d = np.where(x > 1, 3 * x**2, np.cos(x))
    return [d @ k, d.sum()]


def test_an_arm_that_cannot_be_followed_is_left_out_before_any_call():
    text = adjoint.source(adjoint.grad(cubed_past_one), np.array([0.01, 0.2]))
    assert "raise SideExit" in text and "general translation" not in text


def test_it_is_compiled_once_it_has_been_reached():
    df = settled(cubed_past_one, [0.01, 0.2], calls=1)
    assert len(remarks(df, "left out")) == 1
    for _ in range(3):
        np.testing.assert_allclose(df(p := np.array([0.15, 0.2]))[1], slopes(p))
    assert df.latest.reason is None and len(remarks(df, "dynamic")) == 1


@pytest.mark.parametrize("operator", [adjoint.jacfwd, adjoint.jacrev])
def test_a_jacobian_takes_a_side_exit(operator):
    df = operator(lambda p: cubed_past_one(p))
    for p in np.array([[0.01, 0.2], [0.15, 0.2], [0.15, 0.2], [0.01, 0.2]]):
        np.testing.assert_allclose(df(p), slopes(p))


def test_second_derivatives_and_batches_take_a_side_exit():
    def f(x):
        return cube(x) if x > 1 else math.sin(x)

    product, hessian, mapped = (
        adjoint.hvp(f),
        adjoint.hessian(f),
        adjoint.vmap(lambda y, x: y * f(x), (0, None)),
    )
    for x, want in [(0.5, -math.sin(0.5)), (2.0, 12.0), (2.0, 12.0), (0.5, -math.sin(0.5))]:
        np.testing.assert_allclose([product(x, 1.0), hessian(x)], want)
        np.testing.assert_allclose(mapped(np.ones(2), x), f(x))


def test_a_side_exit_leaves_the_effects_of_one_call():
    class Model:
        calls = 0

    def f(x, work, model, log, rng):
        work += 1.0
        model.calls = model.calls + 1
        log.append(len(work))
        noise = rng.normal() + np.random.normal()
        return noise * (cube(x) if x > 1 else x)

    def outcome(function):
        np.random.seed(0)
        state = np.zeros(2), Model(), [], np.random.default_rng(0)
        state[1].calls = 0
        values = [function(x, *state) for x in (0.5, 2.0, 2.0, 0.5)]
        return values, state[0].tolist(), state[1].calls, state[2], state[3].normal(), np.random.normal()

    df = adjoint.value_and_grad(f)
    assert outcome(lambda *args: df(*args)[0]) == outcome(f)


def test_output_is_never_repeated(capsys):
    def f(x):
        print("step")
        return cube(x) if x > 1 else x

    df = adjoint.grad(f)
    assert [df(x) for x in (0.5, 0.5, 2.0, 2.0)] == [1, 1, 12, 12]
    assert capsys.readouterr().out == "step\n" * 4


def test_a_tie_beside_an_arm_that_was_left_out_is_noted():
    def f(x):
        return cube(x) + x if x != 0 else 0.0

    assert adjoint.grad(f)(0.0) == pytest.approx(1)


def test_handlers_that_have_not_run_are_left_out():
    def f(x, work):
        try:
            work[0] += 1
            work[1] = math.sqrt(x)
        except ValueError:
            work[1] = x * x
        return 2 * work[1]

    df, work = adjoint.grad(f), np.zeros(2)
    assert df(4.0, work) == 0.5 and df.latest.exits_on_error
    assert [df(x, work) for x in (-3.0, -3.0, 4.0)] == [-12, -12, 0.5]
    assert work[0] == 4


def test_an_exception_from_an_arm_that_was_left_out_is_the_functions_own():
    def f(x):
        if x > 1:
            raise OverflowError(cube(x))
        return x * x

    df = adjoint.grad(f)
    assert df(0.5) == 1
    version = df.latest
    with pytest.raises(OverflowError, match="8.0") as caught:
        df(2.0)
    assert caught.value.__context__ is None
    assert df(0.5) == 1 and df.latest is version


def test_a_loop_of_general_code_takes_a_side_exit():
    def f(p):
        print(end="")
        return cubed_past_one(p)

    df = adjoint.grad(f)
    for p in np.array([[0.01, 0.2]] * 3 + [[0.15, 0.2]] * 2):
        np.testing.assert_allclose(df(p), slopes(p))


REGIONS = """
def region(x):
{}    return y


def sweep(x, count):
    return sum(region(x) for _ in range(count))
""".format("".join(f"    {'el' * bool(k)}if x < {k + 1}:\n        y = {k} * x + x**2\n" for k in range(40)))


@pytest.fixture
def regions(module_from, monkeypatch):
    monkeypatch.setattr(branches, "MOST_NESTED_OPERATIONS", 50)
    monkeypatch.setattr(branches, "SMALL_ARM", 5)
    return module_from(REGIONS)


def test_compiling_follows_the_code_that_runs(regions):
    df = adjoint.grad(regions.sweep)
    assert [df(2.5, 2), df(2.5, 2)] == [14, 14]
    assert df.latest.reason is None and df.latest.text.count("** 2") == 1
    assert [df(7.5, 2), df(7.5, 2), df(2.5, 2)] == [44, 44, 14]
    assert df.latest.reason is None and df.latest.text.count("** 2") <= 8


def test_a_long_loop_does_not_wait_for_a_profile(regions):
    assert "SideExit" not in (text := adjoint.source(adjoint.grad(regions.sweep), 2.5, 10_000))
    assert "general translation" not in text


def test_a_fault_of_the_compiler_is_warned_of_once(monkeypatch):
    monkeypatch.setenv("ADJOINT_STRICT", "0")
    monkeypatch.setattr("adjoint.driver.steps.roles_of", lambda *args: [][0])
    df = adjoint.grad(lambda x: x * x)
    with pytest.warns(RuntimeWarning, match="a fault of its own.*IndexError") as caught:
        assert [df(3.0), df(3.0), df(np.float32(3))] == [6, 6, 6]
    assert len(caught) == 1
