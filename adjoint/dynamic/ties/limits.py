"""Runs a whole derivative at x + εv, for a formal ε > 0. The constant term of its result is the limit at x.

A test is decided as it would be there, and 0 / 0 is a quotient of series. No step is taken, so nothing is lost to
cancellation. A function needs no rule of its own: with θ = ε d/dε, θy is its jvp of θx, one order at a time.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adjoint.driver.settings import Settings
from adjoint.dynamic import operands
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.python_calls import python_function
from adjoint.dynamic.rule_calls import follow_rule
from adjoint.dynamic.shortcuts.formulas import reads
from adjoint.errors import Position, current_chain
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.ops.registry import Formula, Primitive, Rule, has, record_of
from adjoint.ops.traits import Trait
from adjoint.runtime import arrays, ties, trees
from adjoint.runtime.products import times
from adjoint.series import laurent
from adjoint.series.laurent import Series

MOST_BYTES, MOST_VALUES = 2**31, 300_000


class TooLarge(BaseException):
    """The series would take more memory or time than they may."""


def is_numbers(x: object) -> bool:
    if isinstance(x, (list, tuple)):
        return all(map(is_numbers, x))
    return isinstance(x, trees.NUMBERS) and np.result_type(x).kind in "biufc"


def on_constant_terms(function: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
    """The constant terms alone may be outside a function's domain, or divide by zero."""
    try:
        return function(*args, **kwargs)
    except (ArithmeticError, ValueError):
        if not all(map(np.isscalar, args)):
            raise
        return np.float64(np.nan)


class Limit(Forward):
    """Each of forward mode's directions holds the coefficients of one power of ε."""

    sees_every_call = True

    def __init__(self, settings: Settings, order: int, side: float) -> None:
        super().__init__(dataclasses.replace(settings, analyses=False), None)
        self.order, self.poles, self.side = order, order if order > 1 else 0, side
        self.follow(self.order + self.poles)
        self.spells_out_tests = True
        self.hearing.in_series = True
        self.depth = order
        """The highest order that is wanted of a function without arithmetic of its own."""
        self.room = MOST_BYTES
        self.moved: list[Position] = []
        """The first test that ε has decided."""
        self.closes_gaps = False
        """Whether eigenvalues that are merely close are made equal."""
        self.distance = 0.0
        """The ε that would move them as far."""

    # Between values and series

    def series(self, x: object) -> Series:
        if isinstance(x, (list, tuple)) and x:
            return Series(np.stack([self.series(item).terms for item in x], 1), self.poles)
        value = np.asarray(x)
        terms = np.zeros(
            (len(self.directions) + 1, *value.shape), np.result_type(x if np.isscalar(x) else value, 0.0)
        )
        terms[self.poles] = value
        for k in self.each_direction() if self.store.is_active(x) else ():
            terms[k + (k >= self.poles)] = self.tangent(x)
        return Series(terms, self.poles)

    def attach(self, x: object, series: Series) -> None:
        self.room -= series.terms.nbytes + MOST_BYTES // MOST_VALUES
        if self.room < 0:
            raise TooLarge
        for k in self.each_direction():
            self.put(x, series.terms[k + (k >= self.poles)])

    def made(self, series: Series, like: ArrayLike) -> Any:
        """A new number or array, of the type of `like`."""
        series = series.spread(np.shape(like))
        value = series.value if np.iscomplexobj(like) else series.value.real
        x = (
            np.array(value, like.dtype)
            if isinstance(like, np.ndarray)
            else np.asarray(like).dtype.type(value)
        )
        self.attach(x, series)
        return x

    def decided(self, outcome: ArrayLike, plain: ArrayLike) -> Any:
        if not self.moved and not np.array_equal(outcome, plain):
            self.moved = current_chain()
        return np.asarray(outcome, np.result_type(plain))[()] if isinstance(plain, trees.NUMBERS) else outcome

    # Calls

    def by_rule(self, rule: Rule, f: Callee, args: Sequence[Any], kwargs: Kwargs) -> Any:
        if f is ties.nudge:
            terms = np.zeros_like(self.series(args[0]).terms)
            terms[self.poles] = np.where(ties.is_negligible(args[0]), -args[0], 0)
            terms[self.poles + 1] = self.side * ties.direction(*args)
            return self.made(Series(terms, self.poles), args[0])
        decide = record_of(f).series.decide
        if decide is not None and self.store.reaches(*args) and all(map(is_numbers, args[:2])):
            with np.errstate(all="ignore"):
                return self.decided(decide(self.series, f, *args, **kwargs), f(*args, **kwargs))
        return follow_rule(self, rule, f, args, kwargs)

    def primitive(self, rule: Primitive, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        series = record_of(function).series
        if (definition := series.definition) is not None:
            if (result := self.apply(definition, *args, **kwargs)) is not NotImplemented:
                return result
            ties.note(ties.Tie.KINK)  # it may have one, and is not listened to
        if rule.inline:  # its body may have a convention at a point, which ε must decide
            return python_function(self, function, args, kwargs)
        with np.errstate(all="ignore"):
            if (expand := series.expand) is not None:
                if (result := expand(self, function, *args, **kwargs)) is not NotImplemented:
                    return result
            if series.taylor is not None:
                return self.decomposed(series.taylor, function, *args, **kwargs)
            if rule.linear or has(function, Trait.FIXED_JACOBIAN):
                return self.linear(rule, function, args, kwargs)
            return self.without_poles(rule, function, args, kwargs)

    def decomposed(
        self, expand: Formula, function: Callee, a: np.ndarray, *args: object, **kwargs: object
    ) -> Any:
        series, ans = self.series(a), function(np.nan_to_num(a), *args, **kwargs)
        poles, taylor = series.terms[: self.poles], series.terms[self.poles :]
        parts = expand(taylor * np.nan if poles.any() else taylor, self.closes_gaps, *args, **kwargs)
        found = [
            self.made(series.like(np.concatenate([np.zeros((self.poles, *c.shape[1:]), c.dtype), c])), c[0])
            for c in parts
        ]
        values, plain = (min(x, key=np.ndim) for x in (found, ans if isinstance(ans, tuple) else [ans]))
        shift = np.abs(values - plain)
        if (is_closed := shift > np.finfo(shift.dtype).eps ** 0.8 * np.abs(plain).max(initial=0)).any():
            self.distance = max(self.distance, shift[is_closed].max() / np.abs(taylor[1]).max())
        return getattr(ans, "_make", tuple)(found) if isinstance(ans, tuple) else found[0]

    def linear(self, rule: Primitive, function: Callee, args: list[Any], kwargs: Kwargs) -> Any:
        ans = super().primitive(rule, function, args, kwargs)
        if not record_of(function).series.is_sum or not operands.new_results(self, ans, args):
            return ans
        sizes = [function(term, *args[1:], **kwargs) for term in np.abs(self.series(args[0]).terms)]
        return self.made(Series(laurent.cleaned(self.series(ans).terms, np.array(sizes)), self.poles), ans)

    def without_poles(self, rule: Primitive, function: Callee, args: list[Any], kwargs: Kwargs) -> Any:
        """A pole can be taken out of an operand that the function scales with, as it does with a right side."""
        for k, x in enumerate(args[: len(rule.formulas)] if self.poles and not rule.partials else ()):
            if self.store.reaches(x) and (lowest := int(np.min(self.series(x).leading()[0], initial=0))) < 0:
                regular = self.made(self.series(x).shifted(-lowest), np.asarray(x))

                def call(x: object, run: Callable[..., Any] = operator.call, k: int = k) -> Any:
                    return run(function, *args[:k], x, *args[k + 1 :], **kwargs)

                generic = ties.direction(np.ones_like(regular), 0)
                ans = call(regular, self.apply)
                scales = trees.is_inexact(ans) and np.allclose(call(2 * generic), 2 * call(generic), atol=0)
                return trees.map_leaves(
                    lambda y, by=lowest if scales else None: self.rescaled(y, by),  # type: ignore[misc]
                    ans,
                )
        return self.integrated(rule, function, args, kwargs)

    def rescaled(self, x: ArrayLike, power: int | None) -> Any:
        if not trees.is_inexact(x):
            return x
        series = self.series(x)
        return self.made(series.like(series.terms * np.nan) if power is None else series.shifted(power), x)

    def integrated(self, rule: Primitive, function: Callee, args: list[Any], kwargs: Kwargs) -> Any:
        ans = on_constant_terms(function, args, kwargs)
        ans = ans if isinstance(ans, tuple) else operands.as_number(self, ans)
        results, given = operands.new_results(self, ans, args), operands.operands(self, rule, args)
        moving = {
            k: self.series(x) for k, x in enumerate(args[: len(rule.formulas)]) if self.store.reaches(x)
        }
        for k, series in moving.items():
            given[k] = given[k] if given[k] is args[k] else self.made(series, given[k])
        # A jvp that calls its own function gets one order fewer from it, so it is given θx / ε.
        lag = 0 if rule.partials else 1
        rates = {
            k: self.made(x.like(times(x.terms, x.powers)).shifted(-lag), given[k]) for k, x in moving.items()
        }
        for result in results:
            self.attach(result, self.truncated(self.series(result), 0))
        reads_ans = any(reads((rule.partials or rule.jvps)[k], not rule.partials) for k in rates)
        depth = self.depth
        try:
            for order in range(1 if reads_ans else max(depth, 1), depth + 1) if results else ():
                self.depth = order - 1
                total = self.rate_of(rule, ans, given, rates, kwargs)
                for result, rate in zip(ans, total) if results[0] is not ans else [(ans, total)]:
                    if trees.is_inexact(result):
                        self.attach(result, self.truncated(self.integral(rate, lag, result), order))
        finally:
            self.depth = depth
        if not (rule.partials and self.poles and results):
            return ans
        series = self.series(ans)
        has_pole = np.any([x.spread(np.shape(ans)).leading()[0] < 0 for x in moving.values()], 0)
        return self.made(series.like(np.where(has_pole, np.nan, series.terms)), ans)

    def rate_of(
        self, rule: Primitive, ans: object, given: list[Any], rates: dict[int, Any], kwargs: Kwargs
    ) -> Any:
        total = None
        for k, rate in rates.items():
            if rule.partials:
                share = self.apply(times, rate, self.apply(rule.partials[k], ans, *given, **kwargs))
            else:
                share = self.apply(rule.jvps[k], rate, ans, *given, **kwargs)
            plus = arrays.add_lists if isinstance(ans, tuple) else operator.add
            total = share if total is None else self.apply(plus, total, share)
        return total

    def integral(self, rate: object, lag: int, result: ArrayLike) -> Series:
        series = self.series(rate).spread(np.shape(result)).shifted(lag)
        is_singular = np.any((series.terms != 0) & (series.powers <= 0), 0)  # as a logarithm at 0 is
        terms = np.where(is_singular, np.nan, series.terms / np.maximum(series.powers, 1))
        return series.like(np.where(series.powers < 0, 0, np.where(series.powers == 0, result, terms)))

    @staticmethod
    def truncated(series: Series, order: int) -> Series:
        return series.like(np.where(series.powers > order, np.nan, series.terms))

    def constant_term(self, x: Any) -> Any:
        """NaN where the orders have not settled it, and infinite at a pole."""
        if not trees.is_inexact(x):
            return x
        series = self.series(x)
        # Rounding may leave a trace of a pole that has cancelled in several steps.
        regular = np.abs(series.terms[self.poles : self.poles + 2])
        noise = np.finfo(regular.dtype).eps ** 0.5 * regular.max(initial=0, where=np.isfinite(regular))
        is_trace = (series.powers < 0) & (np.abs(series.terms) <= noise)
        power, coefficient = series.like(np.where(is_trace, 0, series.terms)).leading()
        return np.where(power < 0, coefficient * np.inf, x).astype(np.result_type(x))[()]
