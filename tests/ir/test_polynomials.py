"""Integer polynomials against the arithmetic that they stand for."""

import itertools
import operator
import random

import numpy as np
import pytest

from adjoint.ir import types
from adjoint.ir.guard_text import term_text
from adjoint.ir.guards import Constant, Given, present_value
from adjoint.ir.polynomials import ZERO, Symbol, call, evaluate, is_nonnegative, poly, solve, substitute
from adjoint.ir.types import broadcast_dim, shortened

RING = [operator.add, operator.sub, operator.mul]


def guard_text(integer):
    return term_text(integer, lambda constant: getattr(constant.value, "__name__", constant.value))


def expression(rng, values, depth, functions=(*RING, min, max, operator.floordiv)):
    """A polynomial in the symbols of `values`, and what Python makes of the same steps."""
    if not depth:
        leaf = rng.choice([*values, rng.randint(-3, 3)])
        return poly(leaf), values.get(leaf, leaf)
    (a, x), (b, y) = (expression(rng, values, rng.randrange(depth), functions) for _ in "ab")
    fn = rng.choice(functions if y else RING)
    is_multiplied_out = fn in RING[:2] or (fn is operator.mul and rng.random() < 0.9)
    return fn(a, b) if is_multiplied_out else call(fn, a, b), fn(x, y)


def test_values_texts_and_substitutions_agree_with_python():
    rng = random.Random(0)
    for _ in range(400):
        values = {Given(Constant(name), value := rng.randint(-5, 5)): value for name in "abc"}
        integer, expected = expression(rng, values, 4)
        assert present_value(integer) == expected
        assert substitute(integer, lambda given: poly(given.value)) == expected
        assert substitute(integer, poly) == integer
        assert eval(guard_text(integer), {given.term.value: given.value for given in values}) == expected


def test_a_proof_of_a_sign_holds_at_every_point():
    rng, proved = random.Random(1), 0
    for _ in range(500):
        points = [{}]
        for _ in range(3):
            earlier = {symbol: 0 for symbol in points[0]}
            low, high = (expression(rng, earlier, 1, RING[:2])[0] for _ in "ab")
            symbol = Symbol(rng.choice([low, low, None]), rng.choice([high, high, None]))
            points = [
                {**point, symbol: k}
                for point in points
                for k in range(
                    evaluate(symbol.low or poly(-3), point.get),
                    evaluate(symbol.high or poly(3), point.get) + 1,
                )
            ] or [{}]
        integer = expression(rng, dict.fromkeys(points[0], 0), 3, (*RING, max))[0]
        if integer.names and is_nonnegative(integer):
            proved += 1
            assert all(evaluate(integer, point.get) >= 0 for point in points)
    assert proved > 40


def test_equal_polynomials_are_one_key():
    a, b = poly(Symbol()), poly(Symbol())
    assert len({(a + b) * (a - b), a * a - b * b}) == 1
    assert call(max, a + b - 1, ZERO) == call(max, b - 1 + a, ZERO) != call(min, a + b - 1, ZERO)
    assert call(max, a - 1, b).leaves == {a.name, b.name}
    assert (a * b * 6 + a * 2).over(a * 2) == b * 3 + 1 and (a + 1).over(a) is None
    assert solve(a * 2 - b + 1) == (b.name, a * 2 + 1) and solve(a - b * 2) is None


def test_substitution_is_simultaneous_and_may_fail():
    a, b = Symbol(), Symbol()
    integer = call(max, poly(a) - poly(b), ZERO) * poly(a)
    assert substitute(integer, {a: poly(b), b: poly(a)}.get) == call(max, poly(b) - poly(a), ZERO) * poly(b)
    assert substitute(integer, {a: poly(b)}.get) is None


def test_a_guard_leaves_a_division_by_zero_to_the_function():
    integer = call(operator.floordiv, poly(Given(Constant("n"), 6)), poly(Given(Constant("k"), 0)))
    pytest.raises(ZeroDivisionError, present_value, integer)
    for n, k in itertools.product([-7, 7], [-2, 0, 2]):
        assert eval(guard_text(integer), {"n": n, "k": k}) == n // (k or 1)


def test_lengths_of_slices_and_broadcasts_agree_with_numpy():
    a, b = Given(Constant("a"), 0), Given(Constant("b"), 0)
    both = broadcast_dim(a, b)
    assert broadcast_dim(b, a) is both is broadcast_dim(both, a) is shortened(both, 0)
    assert shortened(shortened(both, 1), 2) is shortened(both, 3) is not shortened(both, 2)
    length = poly(shortened(broadcast_dim(shortened(a, 1), b), 1))
    for a.value, b.value in [(0, 0), (1, 1), (2, 0), (2, 5), (6, 1), (6, 5)]:
        expected = len((np.ones(a.value)[1:] + np.ones(b.value))[:-1])
        assert (
            present_value(length)
            == eval(guard_text(length), vars(types), {"a": a.value, "b": b.value})
            == expected
        )
