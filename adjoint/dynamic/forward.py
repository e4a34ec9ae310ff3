"""Forward mode for calls that are resolved at run time: each stores the tangents of its results."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.driver.compiled import Version
from adjoint.driver.settings import Settings
from adjoint.dynamic import operands, resolution, rule_calls
from adjoint.dynamic.calls import Calls
from adjoint.errors import Refusal
from adjoint.frontend.callees import Callee, Kwargs, Request
from adjoint.ops.registry import Primitive
from adjoint.runtime import arrays, trees
from adjoint.runtime.products import times


class Forward(Calls):
    request = Request("jvp", ())
    apply = resolution.apply
    resolve = resolution.resolve
    by_rule = rule_calls.by_rule

    def __init__(self, settings: Settings, outer: Calls | None) -> None:
        super().__init__(settings, outer)
        self.directions = [self.store.derivatives]
        self.unknown: Refusal | None = None
        """Explains a NaN in the final tangent: an unknown tangent is NaN, and spoils what depends on it."""

    def follow(self, count: int) -> None:
        """Sets the number of directions, before anything has run."""
        self.directions += [{} for _ in range(count - 1)]
        self.request = Request("jvp", (), batched=count > 1)

    def each_direction(self) -> Iterator[int]:
        """Gives the store the tangents of each direction in turn, so that f runs once for them all."""
        for k, tangents in enumerate(self.directions):
            self.store.derivatives = tangents
            yield k

    def tangent(self, x: object) -> Any:
        """For a number or a nested list of them. An array's is its live shadow."""
        if isinstance(x, (list, tuple)):
            return [self.tangent(item) for item in x]
        if not self.store.is_active(x):
            return arrays.zeros_for(
                x if isinstance(x, (np.ndarray, np.generic, float, complex)) else np.asarray(x)
            )
        if isinstance(x, np.ndarray):
            return self.store.shadow(x)
        t = self.store.derivatives[id(x)]
        return np.float64(t) if type(t) is float else t

    def put(self, x: Any, t: Any) -> None:
        self.store.set_active(x)
        if np.iscomplexobj(t) and not np.iscomplexobj(x):
            t = self.run(np.real, t)
        if isinstance(x, np.ndarray):
            self.run(operator.setitem, self.store.shadow(x), ..., t)
            return
        if isinstance(t, np.ndarray):
            t = self.run(operator.getitem, t, ())
        wanted = np.result_type(x).type
        self.store.derivatives[id(x)] = t if type(t) is wanted else self.run(wanted, t)

    def primitive(self, rule: Primitive, function: Callee, args: list[Any], kwargs: Kwargs) -> Any:
        run = self.run
        ans = run(function, *args, **kwargs)
        results = operands.new_results(self, ans, args)
        if not results:
            return ans
        several = results[0] is not ans
        values = [ans if several else operands.as_number(self, ans), *operands.operands(self, rule, args)]
        with np.errstate(all="ignore"), self.hearing:
            for _ in self.each_direction():
                total = None
                for k, x in enumerate(args[: len(rule.formulas)]):
                    if not self.store.reaches(x):
                        continue
                    t = self.tangent(x) if rule.sequence else operands.as_number(self, self.tangent(x))
                    if rule.linear:
                        share = run(function, t, *args[1:], **kwargs)
                    elif k in rule.products:
                        share = run(rule.products[k], t, *values, **kwargs)
                    elif rule.partials:
                        share = run(times, t, run(rule.partials[k], *values, **kwargs))
                    else:
                        share = run(rule.jvps[k], t, *values, **kwargs)
                    total = (
                        share
                        if total is None
                        else run(arrays.add_lists if several else operator.add, total, share)
                    )
                for result, t in zip(ans, total) if several else [(ans, total)]:  # type: ignore[arg-type]
                    if trees.is_inexact(result):
                        self.put(result, t)
        return ans

    def gathered(self, result: object, array: np.ndarray, index: object) -> None:
        for _ in self.each_direction():
            self.put(result, self.run(operator.getitem, self.store.shadow(array), index))

    def assigned(self, array: np.ndarray, index: object, value: object) -> None:
        is_active = self.store.reaches(value)
        self.store.set_active(array)
        for _ in self.each_direction():
            t = operands.as_number(self, self.tangent(value)) if is_active else 0
            if np.iscomplexobj(t) and not np.iscomplexobj(array):
                t = self.run(np.real, t)
            self.run(operator.setitem, self.store.shadow(array), index, t)

    def underivable(self, results: list[Any], refusal: Refusal) -> None:
        self.unknown = self.unknown or (refusal if results else None)
        for _ in self.each_direction():
            for result in results:
                self.put(result, np.nan)

    def moves(self, x: object) -> bool:
        if self.sees_every_call or not self.store.is_active(x):  # it may hold other things than tangents
            return False
        return any([np.any(self.tangent(x)) for _ in self.each_direction()])

    def run_version(
        self,
        version: Version,
        arguments: Sequence[object],
        inputs: Sequence[object],
        written: Sequence[np.ndarray],
    ) -> Any:
        seeds = [[arrays.conform(self.tangent(x), x) for x in inputs] for _ in self.each_direction()]
        is_batch = self.request.batched
        stacks = [len(seeds), *map(_stacked, zip(*seeds))] if is_batch else seeds[0]
        result, tangents = version.primal(*arguments, *stacks)
        if written:  # a tangent may be a view of a shadow that is about to change
            tangents = trees.map_leaves(arrays.snapshot, tangents)
        outputs = self.outputs_of(version, result, written)
        for k in self.each_direction():
            for output, t in zip(outputs, tangents):
                for x, part in zip(output, t) if isinstance(output, list) else [(output, t)]:
                    if trees.is_inexact(x):
                        self.put(x, part[k] if is_batch else part)
        return result


def _stacked(tangents: Sequence[object]) -> Any:
    """A list stays a list, of batches."""
    return [*map(np.array, zip(*tangents))] if isinstance(tangents[0], list) else np.array(tangents)
