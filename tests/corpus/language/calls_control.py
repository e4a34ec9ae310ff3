"""Functions, control flow, and the order and number of effects."""

import contextlib
import dataclasses
import functools
import logging

import numba
import numpy as np
from case import Case
from tqdm import tqdm

EVENTS = []
STATE = np.ones(3)


def note(label, v):
    EVENTS.append(label)
    return v


def subscripts_are_evaluated_once(x):
    y = x * x
    note("a", y)[note("i", 1)] *= note("v", x[0])
    note("b", y)[note("j", 2)] = note("w", x[1])
    d = {note("k", "key"): note("u", y[1])}
    return dict(p=note("p", d["key"]), **note("q", {"r": 1}))["p"] * y[2]


def dead_results_keep_their_effects(x):
    unused = note("dead", x) * 2
    for i in range(3):
        same = note("invariant", 2.0) * x
    [note("comprehension", v) for v in x]
    any(note("any", v) > 0 for v in x)
    assert note("assert", x[0]) > 0, note("message", "never")
    return same @ x + 0 * note("zero", x[0])


def unused_operation_still_raises(x):
    try:
        x[10]
        return x.sum()
    except IndexError:
        pass
    try:
        unused = x + np.ones(4)
        return x.prod()
    except ValueError:
        pass
    try:
        unused = float(x[0]) / 0
        return x[1]
    except ZeroDivisionError:
        return x @ x


def advance():
    STATE[:] = STATE * 1.5 + 1


def constant_helper_changes_a_global_array(x):
    total = x[:3]
    for _ in range(3):
        total = total * STATE
        advance()
    return total @ total


def defaults_bind_early(x):
    fs = [lambda t, v=v * v, *, k=x[0]: t * v * k for v in x]
    x = x * 3
    return sum(i * f(x[i]) for i, f in enumerate(fs))


def function_attribute_holds_state(x):
    def step(v):
        step.total = step.total * v + 1

    step.total = x[0]
    for v in x:
        step(v)
    return step.total


@functools.singledispatch
def size(v):
    return v * v


@size.register
def _(v: list):
    return sum(map(size, v)) ** 1.5


def single_dispatch(x):
    return size([x[0], [x[1], x[2]]])


def inner_generator(x):
    got = yield x[0] ** 2
    try:
        yield got * x[1]
    except KeyError as error:
        yield error.args[0] * x[2]
    finally:
        EVENTS.append("closed")
    return got * x[3]


def outer_generator(x):
    result = yield from inner_generator(x)
    yield result**2


def send_throw_and_yield_from(x):
    g = outer_generator(x)
    a = next(g)
    b = g.send(a * x[4])
    c = g.throw(KeyError(b))
    return c + next(g)


def abandoned_generator_is_closed_at_once(x):
    def values():
        try:
            yield from x**2
        finally:
            EVENTS.append("closed")

    for v in values():
        break
    EVENTS.append("after")
    return v


class Converged(Exception):
    def __init__(self, value):
        super().__init__("done")
        self.value = value**2


def exception_carries_the_result(x):
    try:
        for v in np.cumprod(x):
            if v != x[0]:
                raise Converged(v)
    except Converged as done:
        return done.value
    else:
        return 0.0


def finally_overrides_return_and_continue(x):
    total = 1.0
    for i, v in enumerate(x):
        try:
            if i % 2:
                continue
            if i == 4:
                return total
            total += v
        finally:
            total *= v
            if i == 4:
                break
    return total * total


class Scaled:
    def __init__(self, y, k):
        self.y, self.k = y, k

    def __enter__(self):
        self.y *= self.k
        return self.y[1:]

    def __exit__(self, kind, error, trace):
        self.y += self.k**2
        return kind is ZeroDivisionError


def exit_swallows_and_writes(x):
    y = x.copy()
    with contextlib.ExitStack() as stack, Scaled(y, x[0]) as tail:
        stack.callback(np.multiply, y, x, out=y)
        tail **= 2
        1 / 0
        tail[:] = 0
    return y @ y


@dataclasses.dataclass
class Circle:
    r: float


def match_classes_mappings_and_stars(x):
    total = 0.0
    for item in (Circle(x[0]), {"w": x[1], "h": x[2]}, [x[3], x[4], x[5]], float(x[0]), x[1]):
        match item:
            case Circle(r) if r > 100:
                total -= r
            case Circle(r=r):
                total += r**3
            case {"w": w, **rest}:
                total += w * rest["h"]
            case [first, *others]:
                total *= first * others[-1]
            case float(v):
                total *= v
    return total


def type_tests_see_plain_values(x):
    s, t = x[0] * 2, float(x[1])
    checks = [type(x) is np.ndarray, isinstance(s, np.floating), type(t) is float, np.isscalar(s), hasattr(t, "shape")]
    checks += [x[:2].base is x, np.asarray(x) is x, callable(x), np.shares_memory(x, x[1:])]
    return sum(2**i * c for i, c in enumerate(checks)) * s * t


def logging_and_progress_bars(x):
    import sys  # not a global, or the runner would count lazy imports as effects

    log = logging.Logger("run")
    log.addHandler(logging.StreamHandler(sys.stdout))
    total = 0.0
    bar = tqdm(x**2, disable=True)
    for v in bar:
        total += v * total + v
        bar.set_postfix(total=total)
        log.warning("total %.3f of %s", total, x)
        print(f"{total=:.2f}", "%g" % v, "{!r}".format(v), [v], sep="|")
    sys.stdout.write(np.array2string(x, precision=2))
    return total


def names_deleted_and_unbound(x):
    y = x**2
    v = y[0]
    z = [v for v in y[1:]]
    del y
    try:
        return y.sum()
    except NameError:
        return v * z[0]


def local_class_closes_over_an_active_value(x):
    from math import exp as e

    class Local:
        k = x[0] ** 2

        def __call__(self, v):
            return e(self.k * v) * x[1]

    return Local()(x[2])


def deep_recursion(x, n=600):
    return x[0] if n == 0 else np.sin(deep_recursion(x, n - 1)) + 0.01 * x[n % 6]


@numba.njit(parallel=True)
def scale_rows(y, x):
    total = 0.0
    for i in numba.prange(len(y)):
        y[i] *= x[i]
        total += y[i] ** 2
    return total


def jitted_helper_writes_its_argument(x):
    y = np.ones(6)
    return scale_rows(y, x) + scale_rows(y, x) * y[0]


def numpy_calls_back(x):
    rows = np.apply_along_axis(lambda r: note("row", r) * x[0], 1, x.reshape(2, 3))
    grid = np.fromfunction(lambda i, j: x[1] ** (i + j), (2, 3))
    return np.sum(rows * grid)


def sort_key_runs_once_per_item(x):
    order = sorted(x**2, key=lambda v: note("key", -v))
    top = max(x, key=functools.cmp_to_key(lambda a, b: note("cmp", a - b)))
    return order[1] * top


def random_draws_with_active_parameters(x):
    rng = np.random.default_rng(1)
    return rng.normal(x[0], x[1]) * rng.uniform(x[2], 3 + x[3]) + rng.choice(x) ** 2 + rng.permutation(x)[0]


def vector(r):
    EVENTS.clear()
    STATE[:] = 1.0
    return (r.uniform(0.5, 1.5, 6),)


CASES = [
    Case(f, vector)
    for f in (
        subscripts_are_evaluated_once,
        dead_results_keep_their_effects,
        unused_operation_still_raises,
        constant_helper_changes_a_global_array,
        defaults_bind_early,
        function_attribute_holds_state,
        single_dispatch,
        send_throw_and_yield_from,
        abandoned_generator_is_closed_at_once,
        exception_carries_the_result,
        exit_swallows_and_writes,
        match_classes_mappings_and_stars,
        type_tests_see_plain_values,
        logging_and_progress_bars,
        names_deleted_and_unbound,
        deep_recursion,
        jitted_helper_writes_its_argument,
        sort_key_runs_once_per_item,
    )
] + [Case(f, vector, expect="either") for f in (finally_overrides_return_and_continue, local_class_closes_over_an_active_value, numpy_calls_back, random_draws_with_active_parameters)]
