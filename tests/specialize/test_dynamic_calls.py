import math

import numpy as np
import pytest
from scipy import integrate, optimize, sparse
from scipy.sparse.linalg import spsolve
from speculative import remarks, settled, unfollowable

import adjoint
from adjoint.errors import SlowLoopWarning

P = [0.6, 0.35]
sine, pair = unfollowable(np.sin), unfollowable(lambda x: (x * x, None, "done", (2 * x, 3)))
identity, call = unfollowable(lambda x: x), unfollowable(lambda f, *args: f(*args))


class Cell:
    def __init__(self, value):
        self.value = value

    def grow(self, by):
        self.value = self.value * by

    def total(self):
        return np.sum(self.value)


def in_a_loop_and_a_branch(p):
    x = p
    for k in range(5):
        x = sine(x * p) if k % 2 else x + p[0] * sine(x[1])
    return x @ x


def tuples(p):
    a, nothing, text, (b, count) = pair(p)
    return np.sum(a * b) * count if nothing is None and text == "done" else 0.0


def root_of_a_closure(p):
    total = 0.0
    for k in range(1, 3):
        root, _ = optimize.brentq(lambda x: x**3 + p[0] * x - k * p[1], 0, 5, xtol=1e-14, full_output=True)  # noqa: B023
        total += root**2
    return total


def integral_with_arguments(p):
    return 2 * integrate.quad(lambda t, a, b: math.exp(-a * t) * b, 0, p[1], (p[0], p[1]), full_output=1)[0]


def objects_between_calls(p):
    matrix = sparse.diags([p[0] * np.ones(2), 2 + np.ones(3) * p[1]], [1, 0]).tocsc()
    u = np.ones(3)
    for _ in range(3):
        u = spsolve(matrix + matrix.T, np.sin(u))
        u += p[0]
    return u.sum()


def object_that_is_changed(p):
    cell = call(Cell, p * 2)
    cell.grow(p[0])
    cell.grow(p[1])
    return cell.total() if cell else 0.0


def containers(p):
    steps = [p[0] * k for k in range(100)]
    table = {"cell": Cell(p), "steps": steps, "again": (steps, p[1])}
    y = call(
        lambda t: t["cell"].total() * t["steps"][7] * t["again"][1] * (t["steps"] is t["again"][0]), table
    )
    steps.append(y)
    return sum(steps)


def method_of_a_local_object(p):
    cell = Cell(p)
    cell.grow(call(cell.total))
    return call(cell.total)


def complex_numbers(p):
    return abs(np.sum(sine(p * (1 + 2j)) * sine(p[0] * 1j)) + 1) ** 2


def state_that_is_overwritten(p):
    u = p * 1
    for _ in range(3):
        u += sine(u) * u
    return u @ p


@pytest.mark.parametrize(
    "f",
    [
        in_a_loop_and_a_branch,
        tuples,
        root_of_a_closure,
        integral_with_arguments,
        objects_between_calls,
        object_that_is_changed,
        containers,
        method_of_a_local_object,
        complex_numbers,
        state_that_is_overwritten,
    ],
)
def test_the_statements_around_a_dynamic_call_stay_compiled(f):
    df = settled(f, P, calls=3)
    assert df.latest.reason is None and remarks(df, "dynamic")


STATE = Cell(2.0)
BUFFER = np.ones(2)


def writes_to_its_argument(p):
    u = p * 2
    call(lambda a: a.__imul__(p), u)
    return u @ u


def writes_the_same_numbers(p):
    u = p * 2
    call(lambda a: a.__imul__(p / np.array(P)), u)
    return u @ u


def changes_a_local_object(p):
    cell = Cell(p)
    call(cell.grow, p[0])
    return cell.total()


def returns_its_argument(p):
    u = p * 2
    alias = identity(u)
    u *= p
    return alias @ p


def result_is_written_to(p):
    u = p * 2
    identity(u)[0] = p[1]
    return u @ p


def keeps_an_array(p):
    u = p * 2
    cell = call(Cell, u)
    u *= p
    return cell.total()


def keeps_a_list(p):
    items = [p[0]]
    cell = call(Cell, items)
    items.append(p[1] ** 2)
    return cell.total()


def changes_what_is_read(p):
    call(setattr, STATE, "value", 2.0)
    before = STATE.value
    call(STATE.grow, 3.0)
    return p[0] * before + p[1] * STATE.value


def reads_what_is_stored(p):
    STATE.value = p[0] * p[1]
    return call(lambda: STATE.value**2) + p[0]


def reads_what_is_written(p):
    BUFFER[:] = p * p
    return call(lambda: BUFFER @ BUFFER) + p[0]


def writes_to_a_global(p):
    call(BUFFER.fill, 1.0)
    y = BUFFER @ p
    call(BUFFER.fill, 3.0)
    return y * (BUFFER @ p)


def passes_a_value_through_a_global(p):
    call(lambda x: setattr(STATE, "value", x * x), p[0])
    return call(lambda: STATE.value) * p[1]


def changes_a_result_later(p):
    cell = call(Cell, p * 2)
    held = cell.value
    call(lambda c: c.value.__imul__(3.0), cell)
    return held @ p


CELLS = [Cell(1.0) for _ in range(100)]


def changes_an_object_in_a_long_list(p):
    call(lambda: setattr(CELLS[3], "value", 1.0))
    total = sum(cell.value for cell in CELLS) * p[0]
    call(lambda: CELLS[3].grow(50.0))
    return total + sum(cell.value for cell in CELLS) * p[1]


def counts_in_a_callback(p):
    count = 0

    def residual(x):
        nonlocal count
        count += 1
        return x - p[0]

    return optimize.brentq(residual, 0, 1) * (count > 0) + p[1]


def gives_a_function_an_attribute(p):
    def first(): ...

    def second(): ...

    first.weight = 3
    call(setattr, second, "weight", 5)
    return p[0] * call(getattr, first, "weight", 1) + p[1] * call(getattr, second, "weight", 1)


def changes_a_variable(p):
    total = p[0]

    def add():
        nonlocal total
        total = total * p[1]

    call(add)
    return total


@pytest.mark.parametrize(
    "f",
    [
        writes_to_its_argument,
        writes_the_same_numbers,
        changes_a_local_object,
        returns_its_argument,
        result_is_written_to,
        keeps_an_array,
        keeps_a_list,
        changes_what_is_read,
        reads_what_is_stored,
        reads_what_is_written,
        writes_to_a_global,
        passes_a_value_through_a_global,
        changes_a_result_later,
        changes_a_variable,
        counts_in_a_callback,
        changes_an_object_in_a_long_list,
        gives_a_function_an_attribute,
    ],
)
def test_what_is_shared_with_a_dynamic_call_is_never_missed(f):
    settled(f, P)


def test_a_result_that_comes_back_as_a_constant_has_no_derivative():
    df = adjoint.grad(lambda x: x * sine(adjoint.stop_gradient(sine(x))))
    assert [df(0.5) for _ in range(3)] == pytest.approx([math.sin(math.sin(0.5))] * 3)
    assert remarks(df, "dynamic")


def test_a_result_may_change_its_type():
    either = unfollowable(lambda x: x * x if x < 1 else np.full(2, x))
    df = adjoint.grad(lambda x: 3 * np.sum(either(x)))
    assert [df(x) for x in (0.5, 0.5, 2.0, 2.0, 0.5)] == [3, 3, 6, 6, 3]


def test_its_effects_happen_once_although_a_side_exit_follows(capsys):
    log, rng, copy = [], np.random.default_rng(0), np.random.default_rng(0)

    @unfollowable
    def step(x):
        log.append(rng.normal())
        if x > 5:
            print("large")
        return x * x

    df = adjoint.grad(lambda x: step(x) * (sine(x) if x > 1 else 1.0))
    points = 0.5, 0.5, 0.5, 2.0, 2.0, 6.0, 6.0, 6.0
    for x in points:
        assert df(x) == pytest.approx(2 * x * math.sin(x) + x * x * math.cos(x) if x > 1 else 2 * x)
    assert log == copy.normal(size=len(points)).tolist() and capsys.readouterr().out == "large\n" * 3


def test_an_argument_beside_it_is_written_once_although_a_side_exit_follows():
    def f(x, u):
        u *= x * len(bytes(2))
        return sine(u[0]) if x > 1 else u[0]

    df = adjoint.grad(f)
    for k, x in enumerate([0.5, 0.5, 2.0, 2.0]):
        assert df(x, u := np.ones(1)) == pytest.approx(2 * math.cos(2 * x) if x > 1 else 2)
        assert u == [2 * x] and (k != 1 or remarks(df, "dynamic"))


def test_its_exception_is_the_functions_own():
    root = unfollowable(math.sqrt)
    df = adjoint.grad(lambda x: 2 * root(x))
    assert [df(4.0), df(4.0)] == [0.5, 0.5]
    with pytest.raises(ValueError, match="domain|nonnegative"):
        df(-1.0)
    assert df(4.0) == 0.5 and remarks(df, "dynamic")


def test_a_tie_inside_it_is_settled():
    guarded = unfollowable(lambda x: 0.0 if x == 0 else math.expm1(x))
    df = adjoint.grad(lambda x: 3 * guarded(x))
    assert [df(1.0), df(1.0), df(0.0), df(1.0)] == pytest.approx([3 * math.e, 3 * math.e, 3, 3 * math.e])
    assert remarks(df, "dynamic")


def test_the_loops_beside_it_are_native():
    pytest.importorskip("numba")

    def f(p):
        x = first = sine(p[0])
        for k in range(500):
            x = math.sin(x + k) * p[1]
        return x * first

    df, want = adjoint.grad(f, backend="numba"), adjoint.grad(f)(np.array(P))
    with pytest.warns(SlowLoopWarning):
        df(np.array(P))
    np.testing.assert_allclose(df(np.array(P)), want)
    assert remarks(df, "dynamic") and remarks(df, "native")
    assert adjoint.explain(df, np.array(P)).bytes


def test_explain_names_it_with_its_reason():
    text = str(adjoint.explain(adjoint.grad(root_of_a_closure), np.array(P)))
    assert "dynamic: `brentq`" in text
