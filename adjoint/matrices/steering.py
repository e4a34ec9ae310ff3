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

Forced: TypeAlias = dict[Hashable, tuple[bool, int]]
"""By a test's place: its outcome, and for how many visits. After those it is free again, so that a loop can end."""


def _has_integers(x: object) -> bool:
    if isinstance(x, (tuple, list)):
        return any(map(_has_integers, x))
    return x.dtype.kind in "iu" if isinstance(x, (np.ndarray, np.generic)) else type(x) is int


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
        self.has_failed_call = False
        """Whether an operation has raised, rather than the program's own `raise` or `assert`."""

    def apply(self, f: Any, /, *args: object, **kwargs: object) -> Any:
        try:
            result = super().apply(f, *args, **kwargs)
        except Exception:
            self.has_failed_call |= not isinstance(f, (FunctionType, MethodType))
            raise
        self.decides |= bool(self.catching) and self.store.is_active(result)
        if not self.decides and not self.store.is_active(result) and f is not getattr:
            is_discrete = _has_integers(result) or type(rule_for(f)) is Constant
            if is_discrete and not has(f, Trait.METADATA):
                self.decides = self.store.reaches(getattr(f, "__self__", None), args, kwargs)
        return result

    def by_rule(self, rule: Rule, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
        result = super().by_rule(rule, f, args, kwargs)
        is_test = type(result) in (bool, np.bool_) or (type(result) is np.ndarray and result.dtype == bool)
        if not (is_test and record_of(f).tie and self.is_in_program and self.store.reaches(*args)):
            return result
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
