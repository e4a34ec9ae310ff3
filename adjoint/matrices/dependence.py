"""Finds a Jacobian's pattern: forward mode, with the set of the elements that a number depends on for its tangent."""

from __future__ import annotations

import dataclasses
import functools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from adjoint.driver import arguments
from adjoint.dynamic import operands, session
from adjoint.dynamic.blame import in_users_terms
from adjoint.dynamic.custom_calls import floats_in, separate
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.inputs import Inputs
from adjoint.errors import Refusal
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.matrices.assembly import refuse_complex
from adjoint.matrices.linear import Linearisation
from adjoint.matrices.reach import Call, Reach, flat
from adjoint.matrices.sets import EMPTY, EVERYTHING, FIRST, Integers, Sets
from adjoint.matrices.sparsity import scipy_sparse
from adjoint.ops.registry import Constant, Primitive, rule_for
from adjoint.ops.user_rules import Custom, registered
from adjoint.runtime import arrays, trees
from adjoint.runtime.ties import Abandoned

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Dependence(Forward):
    """A shadow holds labels in place of tangents, so views and aliases share them as they would those."""

    sees_every_call = True

    def __init__(self, at: Linearisation) -> None:
        settings = dataclasses.replace(at.jacobian.settings, analyses=False, is_profiling=False, profile=None)
        super().__init__(settings, None)
        self.keeps_rivals = True
        self.hearing.in_formula += 1  # ties are the business of the run that takes the derivative
        self.sets = Sets(at.inputs.size)
        self.spread = Reach(self.sets)
        self.read: list[int] = []
        """The labels of the values whose tangents a solver or a custom rule has asked for."""
        self.has_put = False
        self.steps, self.most_steps = 0, sys.maxsize

    # Labels

    def cells(self, x: np.ndarray) -> list[np.ndarray]:
        """Its shadow as integers. Real and imaginary parts are apart, since each can be written alone."""
        shadow = self.store.shadow(x)
        parts = [shadow.real, shadow.imag] if x.dtype.kind == "c" else [shadow]
        return [part.view(f"i{part.itemsize}") if part.itemsize <= 8 else part for part in parts]

    def labels(self, x: Any, index: Any = ...) -> Integers:
        if isinstance(x, (list, tuple)):
            if trees.REALS.issuperset(map(type, x)):
                return np.array([self.store.derivatives.get(id(item), EMPTY) for item in x], np.int64)
            return np.array([self.labels(item) for item in x], np.int64)
        if not self.store.is_active(x):
            return np.zeros(np.shape(x), np.int64)
        if not isinstance(x, np.ndarray):
            return np.array(self.store.derivatives[id(x)], np.int64)
        return self.united([np.array(part[index], np.int64) for part in self.cells(x)])

    def label(self, x: Any, labels: Any, index: Any = ...) -> None:
        self.store.set_active(x)
        if not isinstance(x, np.ndarray):
            self.store.derivatives[id(x)] = np.asarray(labels).item()
            return
        for part in self.cells(x):
            fits = part.itemsize >= 8 or np.all(np.abs(labels) <= np.iinfo(part.dtype).max)
            part[index] = labels if fits else EVERYTHING

    def united(self, parts: list[Integers]) -> Integers:
        """Element by element, with broadcasting."""
        if len(parts) == 1:
            return parts[0]
        stack = np.stack(np.broadcast_arrays(*parts))
        return self.spread.over(stack, [0])[0]

    def all_of(self, values: list[Any]) -> int:
        labels = flat([np.zeros(0, np.int64), *map(self.labels, values)])
        return self.spread.over(labels, [0]).item()

    # Resolved calls

    def primitive(self, rule: Primitive, function: Callee, args: list[Any], kwargs: Kwargs) -> Any:
        ans = function(*args, **kwargs)
        if rule.partials and isinstance(ans, float) and trees.REALS.issuperset(map(type, args)):
            known, label = self.store.derivatives, EMPTY
            for x in args:
                label = self.sets.pair(label, known.get(id(x), EMPTY))
            if id(ans) not in map(id, args):
                self.active[id(ans)], known[id(ans)] = ans, label
        elif results := operands.new_results(self, ans, args):
            call = Call(rule, function, operands.operands(self, rule, args), kwargs, ans)
            given = {
                k: [*map(self.labels, x)] if rule.sequence else self.labels(x)
                for k, x in enumerate(args[: len(rule.formulas)])
                if self.store.reaches(x)
            }
            for result in results:
                parts = [self.spread.labels(call, k, labels, result) for k, labels in given.items()]
                self.label(result, self.united(parts) if parts else EMPTY)
        return ans

    def gathered(self, result: object, array: np.ndarray, index: Any) -> None:
        if type(result) is np.float64 and array.dtype == float:
            self.active[id(result)] = result
            self.store.derivatives[id(result)] = int(self.store.shadow(array).view(np.int64)[index])
        else:
            self.label(result, self.labels(array, index))

    def assigned(self, array: np.ndarray, index: Any, value: object) -> None:
        if type(value) in trees.REALS and array.dtype == float:
            self.store.set_active(array)
            self.store.shadow(array).view(np.int64)[index] = self.store.derivatives.get(id(value), EMPTY)
        else:
            self.label(array, self.labels(value) if self.store.reaches(value) else EMPTY, index)

    def underivable(self, results: list[Any], refusal: Refusal) -> None:
        for result in results:
            self.label(result, EVERYTHING)

    # Solvers and custom rules compute tangents out of sight. What they put depends on all that they have read.

    def tangent(self, x: Any) -> Any:
        if isinstance(x, (list, tuple)) or not self.store.is_active(x):
            return super().tangent(x)
        self.read.append(self.all_of([x]))
        return arrays.conform(np.ones(np.shape(x)), x)

    def put(self, x: Any, t: Any) -> None:
        self.label(x, functools.reduce(self.sets.pair, self.read, EMPTY))
        self.has_put = True

    def apply(self, f: Any, /, *args: object, **kwargs: object) -> Any:
        self.steps += 1
        if self.steps > self.most_steps:
            raise Abandoned
        custom = f if isinstance(f, Custom) else registered(f)
        if (
            custom is None and not kwargs and trees.REALS.issuperset(map(type, args))
        ):  # most of a loop's calls
            rule = rule_for(f)
            if self.active.keys().isdisjoint(map(id, args)):
                if type(rule) in (Primitive, Constant):
                    return f(*args)
            elif type(rule) is Primitive and len(args) == len(rule.partials) and all(rule.partials):
                return self.primitive(rule, f, [*args], kwargs)
        if custom is not None and custom.fwd is not None and self.store.reaches(args, kwargs):
            return self.by_pullback(custom, args, kwargs)
        before = len(self.read)
        result = super().apply(f, *args, **kwargs)
        if self.has_put:
            self.read[before:], self.has_put = [], False
        return result

    def by_pullback(self, custom: Custom, args: tuple[object, ...], kwargs: Kwargs) -> Any:
        """Forward mode would transpose the rule, which may be compiled code."""
        sources = floats_in([args, kwargs])
        label, result = self.all_of(sources), separate(self, custom(*args, **kwargs), sources)
        for x in floats_in(result):
            self.label(x, label)
        return result


def pattern_of(at: Linearisation, calls: Dependence | None = None, f: Callee | None = None) -> csr_array:
    """Runs the function once, or `f` in its place."""
    sparse, where = scipy_sparse(), arguments.position_of(at.f)
    refuse_complex(at)
    calls = calls or Dependence(at)
    inputs = Inputs(calls, where)
    args, kwargs, entry = inputs.admit_targets(at.args, at.kwargs, at.targets)
    for x, leaf in zip(floats_in(entry), at.inputs.leaves, strict=True):
        calls.label(x, FIRST + leaf.start + np.arange(leaf.size).reshape(leaf.shape))
    value = session.run_followed(calls, inputs, f or at.f, args, kwargs)
    results = floats_in(value) if at.note_result(value) else [value]
    refuse_complex(at)
    with in_users_terms(where, calls.varies):
        columns, sizes = calls.sets.entries(flat([np.zeros(0, np.int64), *map(calls.labels, results)]))
    structure = columns, np.concatenate([[0], np.cumsum(sizes)])
    if max(len(columns), at.inputs.size) < 2**31:
        structure = tuple(part.astype(np.int32) for part in structure)  # type: ignore[assignment]
    return sparse.csr_array((np.ones(len(columns), bool), *structure), (len(sizes), at.inputs.size))
