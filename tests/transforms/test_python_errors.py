"""Python's numbers raise where NumPy's give NaN or infinity, in batches and in tuned loops too."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adjoint import grad, hessian, jvp, source, value_and_grad, vmap

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def outcome(call):
    try:
        return call()
    except (ArithmeticError, ValueError) as error:
        return type(error)


def assert_same(found, wanted):
    if isinstance(wanted, type) or isinstance(found, type):
        assert found is wanted
    else:
        assert_allclose(found, wanted, 1e-12)


def repeated(x):
    for _ in range(12):
        x = x + 1e-3 * math.log(x)
    return x


EXAMPLES = [
    lambda x: math.sqrt(x) + x,
    lambda x: math.exp(x) * x,
    lambda x: math.pow(x, -1.5),
    lambda x: 1 / float(x),
    lambda x: x * (7 // int(x > 0)),
    lambda x: float(x) ** 200,
    lambda x: 1 / max(0.0, x),
    lambda x: 1 / max(x, 0.0),
    lambda x: 1 / x,
    repeated,
]


@pytest.mark.parametrize("f", EXAMPLES, ids=range(len(EXAMPLES)))
def test_a_batch_raises_as_its_examples_do(f):
    batch, slopes, nested = vmap(f), vmap(grad(f)), vmap(vmap(f))
    for odd in (2.0, -1.0, 0.0, 800.0, np.nan, np.inf):
        x = np.array([1.5, odd, 0.5])
        wanted = outcome(lambda x=x: [*map(f, x)])
        assert_same(outcome(lambda x=x: batch(x)), wanted)
        assert_same(outcome(lambda x=x: nested(x[None])[0]), wanted)
        if isinstance(wanted, type):
            pytest.raises(wanted, slopes, x)
    assert not any("vmap loops" in source(df) or "general" in source(df) for df in (batch, nested))


@pytest.mark.parametrize("f", [EXAMPLES[0], EXAMPLES[6], repeated], ids=range(3))
def test_a_native_batch_raises_too(f):
    batch, x = vmap(f, backend="numba"), np.linspace(1, 2, 5000)
    assert_allclose(batch(x), [*map(f, x)])
    x[70] = -1
    pytest.raises(outcome(lambda: f(x[70])), batch, x)
    assert "stays in Python" not in source(batch)


def mean(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total / len(x)


def mean_of_positives(x):
    total, count = 0, 0
    for i in range(len(x)):
        if x[i] > 0:
            total += x[i]
            count += 1
    total /= count
    return total


def shares(x):
    total = 0.0
    for i in range(len(x)):
        weight = 0.0
        for j in range(3):
            if x[i - j] >= 0:
                weight += x[i - j]
        total += x[i] * (1 / weight)
    return total


def inverse_hinges(x):
    total = 0.0
    for i in range(len(x)):
        total += 2 / max(x[i], 0.0) + max(x[i], 0.0) ** 2
    return total


def through_a_list(x):
    sums, total = [], 0.0
    for i in range(len(x)):
        if x[i] >= 0:
            total += x[i]
        sums.append(total)
    result = 0.0
    for i in range(len(sums)):
        result += sums[i] ** -1
    return result


def positive_part(x):
    total = 0.0
    for i in range(len(x)):
        if x[i] >= 0:
            total += x[i]
    return total


def not_specialised(x, depth=2):
    return not_specialised(x, depth - 1) if depth > x.size * 0 else 1 / positive_part(x)


def running(x):
    level, i = 0.0, 0
    while i < len(x):
        level = 0.5 * level + (x[i] if x[i] >= 0 else 0.0)
        i += 1
    return 3 % level + 1 / level


LOOPS = [mean, mean_of_positives, shares, inverse_hinges, through_a_list, not_specialised, running]


@pytest.mark.parametrize("f", LOOPS, ids=lambda f: f.__name__)
def test_a_total_is_pythons_until_an_element_is_added(f):
    df, ramp = value_and_grad(f), np.linspace(1, 2, 4200)
    for size in (0, 20, 4200):
        for x in (ramp[:size], -ramp[:size], 0 * ramp[:size]):
            wanted = outcome(lambda x=x: f(x))
            assert_same(outcome(lambda x=x: df(x)[0]), wanted)
            assert_same(outcome(lambda x=x: jvp(f, (x,), (x,))[0]), wanted)
    if f in (mean, mean_of_positives, shares, inverse_hinges):
        assert "runs as array operations" in source(df)
    assert_allclose(hessian(f)(ramp[:9]).sum(0), jvp(grad(f), (ramp[:9],), (np.ones(9),))[1], atol=1e-12)
