"""A run of f for its pattern, in which the outcomes of some tests are forced."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any, TypeAlias

import numpy as np

from adjoint.dynamic.python_calls import NUMERICAL
from adjoint.dynamic.ties.hearing import place
from adjoint.frontend.callees import Callee, Kwargs, is_ours
from adjoint.matrices.dependence import Dependence
from adjoint.matrices.linear import Linearisation
from adjoint.ops.registry import Constant, Rule, has, record_of, rule_for
from adjoint.ops.traits import Trait
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import NUMBERS

Forced: TypeAlias = dict[Hashable, tuple[bool, int]]
"""By a test's place: its outcome, and for how many visits. After those it is free again, so that a loop can end."""


def _has_integers(x: object) -> bool:
    if isinstance(x, (tuple, list)):
        return any(map(_has_integers, x))
    return x.dtype.kind in "iu" if isinstance(x, (np.ndarray, np.generic)) else type(x) is int


def _is_boolean(x: object) -> bool:
    return type(x) in (bool, np.bool_) or (type(x) is np.ndarray and x.dtype == bool)


class Steered(Dependence):
    """Notes the program's tests of differentiated values, and forces some."""

    def __init__(self, at: Linearisation, forced: Forced) -> None:
        super().__init__(at)
        self.forced, self.spells_out_tests = forced, True
        self.visits: Counter[Hashable] = Counter()
        self.lacking: dict[tuple[Hashable, bool], None] = {}
        """The outcomes that some visit of a test, or some element of a mask, did not have."""
        self.decides = False
        """Whether anything discrete has been computed from a differentiated value: a test, an index or a count.

        Inside a `try`, whether an operation raises is one too.
        """
        self.rounded: dict[int, object] = {}
        """The numbers that follow from a differentiated value by a rounding or a count. A test of one is forced too."""
        self.has_failed_call = False
        """Whether an operation has raised, rather than the program's own `raise` or `assert`."""

    def apply(self, f: Any, /, *args: object, **kwargs: object) -> Any:
        try:
            result = super().apply(f, *args, **kwargs)
        except Exception:
            self.has_failed_call |= not isinstance(f, (FunctionType, MethodType))
            raise
        self.decides |= bool(self.catching) and self.store.is_active(result)
        if self.store.is_active(result) or f is getattr or has(f, Trait.METADATA):
            return result
        follows = not self.rounded.keys().isdisjoint(map(id, args))
        if follows and self.is_test(f, result) and not self.store.reaches(*args):
            return self.steered(result)
        if not follows and (_has_integers(result) or type(rule_for(f)) is Constant):
            follows = self.store.reaches(getattr(f, "__self__", None), args, kwargs)
        self.decides |= follows
        if follows and isinstance(result, NUMBERS) and not _is_boolean(result):
            self.rounded[id(result)] = result
        return result

    def by_rule(self, rule: Rule, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
        result = super().by_rule(rule, f, args, kwargs)
        return self.steered(result) if self.is_test(f, result) and self.store.reaches(*args) else result

    def is_test(self, f: Callee, result: object) -> bool:
        return _is_boolean(result) and record_of(f).tie is not None and self.is_in_program

    def steered(self, result: Any) -> Any:
        self.visits[site := place()] += 1
        for outcome in (False, True):
            if np.any(result != outcome):
                self.lacking[site, outcome] = None
        outcome, visits = self.forced.get(site, (False, 0))
        if self.visits[site] > visits:
            return result
        return np.full_like(result, outcome) if isinstance(result, np.ndarray) else type(result)(outcome)

    @property
    def is_in_program(self) -> bool:
        """The tests in a rule or a numerical library choose how to compute, and not what."""
        f = self.callees[-1][0] if self.callees else None
        return (
            f is not None
            and not is_ours(f.__code__)
            and defining_module(f).partition(".")[0] not in NUMERICAL
        )
