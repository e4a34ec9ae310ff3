"""Reverse mode for calls that are resolved at run time: each puts its pullback on the tape."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from adjoint.driver.compiled import Version
from adjoint.driver.settings import Settings
from adjoint.dynamic import operands, resolution, rule_calls, tape
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.saving import Saving
from adjoint.dynamic.shortcuts.formulas import reads
from adjoint.dynamic.shortcuts.scalars import DOUBLES
from adjoint.errors import Refusal
from adjoint.frontend.callees import Callee, Kwargs, Request
from adjoint.ops.registry import Primitive
from adjoint.runtime import arrays, ties, trees
from adjoint.runtime.nesting import levels
from adjoint.runtime.products import times

MADE_OUTSIDE = "this pullback was made outside the differentiated function"


class Reverse(Calls):
    request = Request("vjp", ())
    apply = resolution.apply
    resolve = resolution.resolve
    by_rule = rule_calls.by_rule

    def __init__(self, settings: Settings, outer: Calls | None) -> None:
        super().__init__(settings, outer)
        self.is_reverse = True
        self.pending: tape.Tape = []
        """The tape. Whoever makes a call may take its entries off the end, and `pull` them later."""
        self.saving = Saving(self.store)
        self.first_callee = len(self.callees)
        self.after_pull: list[tape.Pullback] = []
        """These put back what pullbacks have changed for the sake of earlier ones."""
        self.entry: list[Any] | None = None
        """The differentiated arguments, unless compiled code holds them."""
        self.is_last = False
        """Whether the pullback that is running will not run again."""

    def record(self, pullback: Callee, *args: object) -> None:
        self.pending.append(
            partial(tape.pull_at, tape.here(self.callees, self.first_callee), pullback, *args)
        )

    def pull(self, entries: tape.Tape) -> None:
        """Runs these backwards, and leaves the list empty."""
        try:
            if self.outer is None and not self.sees_every_call:
                return tape.sweep(self.store, entries)
            while entries:
                entry = entries.pop()
                self._pull_step(*entry) if type(entry) is tuple else entry()
        finally:
            while self.after_pull:
                self.after_pull.pop()()

    def _pull_step(self, result: int, i: int, p: Any, j: int, q: Any) -> None:
        """For a tape that was made before anything watched, or differentiated, its pullback."""
        active = self.active
        if not result:
            self._pull_write(p, q, active.get(i))
        elif not i and not j:
            self._pull_gather(active[result], p, q)
        elif (d := self.take(active[result])) is not None:
            for operand, factor in ((i, p), (j, q)) if i else p:
                if operand:
                    with self.hearing:
                        share = self.run(times, d, np.float64(factor))
                    if type(operand) is tuple:
                        self._scatter(share, *operand)
                    else:
                        self.add(active[operand], share)

    # Cotangents. The store holds them unconjugated, so that `z.real` and `z.imag` are plain views.

    def add(self, target: object, d: object) -> None:
        """`target` may be an outline. `d` has its shape."""
        run, store = self.run, self.store
        if self.outer is None and not self.sees_every_call and self._add_doubles(target, d):
            return
        if type(target) is tuple:
            for k, item in enumerate(target):
                if store.reaches(item):
                    self.add(item, run(operator.getitem, d, k))
            return
        if d is None or not store.is_active(target):
            return
        if isinstance(d, (list, tuple)):
            d = run(np.array, d)
        if arrays.is_complex(d):
            d = run(np.conj if arrays.is_complex(target) else np.real, d)
        if not isinstance(target, np.ndarray):
            if isinstance(d, np.ndarray):
                d = run(operator.getitem, d, ())
            if self.outer is None and isinstance(target, float):  # a sum with a single would be a single
                d = float(d)  # type: ignore[arg-type]
            before = store.derivatives.get(id(target))
            store.derivatives[id(target)] = d if before is None else run(operator.add, before, d)
        elif arrays.overlaps_itself(target):
            run(np.add.at, *store.slots(target), d)
        else:
            run(operator.iadd, store.shadow(target), d)

    def _add_doubles(self, target: object, d: Any) -> bool:
        """Does `add` for a double, or for a flat list of numbers; or says that it has not."""
        if type(target) in DOUBLES and type(d) in DOUBLES:
            pairs: Iterable[tuple[object, float]] = [(target, float(d))]
        elif type(target) is tuple and type(d) is np.ndarray and d.dtype == float and d.ndim == 1:
            if not trees.REALS.issuperset(map(type, target)):
                return False
            pairs = zip(target, d.tolist(), strict=True)
        else:
            return False
        cotangents = self.store.derivatives
        for x, share in pairs:
            if (i := id(x)) in self.active:
                cotangents[i] = share + cotangents[i] if i in cotangents else share
        return True

    def add_array(self, target: np.ndarray, d: np.ndarray, is_spare: bool) -> None:
        """`add`, for real arrays where nothing watches. If nobody else needs `d`, it may become the shadow."""
        store = self.store
        if (shadow := store.derivatives.get(id(target))) is None and id(target) in store.active:
            if d.strides == target.strides:
                return store.adopt(target, d if is_spare else d.copy("K"))
        if type(shadow) is not np.ndarray:
            if arrays.overlaps_itself(target):
                return self.add(target, d)
            shadow = store.shadow(target)
        shadow += d

    def take(self, x: object) -> Any:
        """The cotangent that has gathered on `x`, which is left with none. None if it has none."""
        return self.conjugate(self._take_stored(x))

    def _take_stored(self, x: object) -> Any:
        run, store = self.run, self.store
        if not isinstance(x, np.ndarray):
            d = store.derivatives.pop(id(x), None)
            return d if d is None else operands.as_number(self, d)
        if not store.has_shadow(x):
            return None
        if arrays.overlaps_itself(x):
            flat, slots = store.slots(x)
            d = run(np.where, arrays.last_writes(flat.shape, slots), run(operator.getitem, flat, slots), 0)
            run(operator.setitem, flat, slots, 0)
            return d
        shadow = store.shadow(x)
        if store.root(x) is x:
            del store.derivatives[id(x)]
            return shadow
        d = run(np.copy, shadow)
        run(operator.setitem, shadow, ..., 0)
        return d

    def take_made(self, x: object) -> Any:
        """`take`, by the operation that made `x`, before which nothing can have known of it."""
        d = self.take(x)
        if self.is_last and getattr(x, "base", None) is None:
            self.store.active.pop(id(x), None)
        return d

    def take_dense(self, x: object) -> Any:
        d = self.take(x)
        return arrays.zeros_for(x) if d is None else d

    # Resolved calls

    def primitive(self, rule: Primitive, function: Callee, args: list[Any], kwargs: Kwargs) -> Any:
        return self.recorded(rule, self.run(function, *args, **kwargs), args, kwargs)

    def recorded(self, rule: Primitive, ans: Any, args: list[Any], kwargs: Kwargs) -> Any:
        results = operands.new_results(self, ans, args)
        if not results:
            return ans
        targets = {
            k: operands.outline(x) for k, x in enumerate(args[: len(rule.formulas)]) if self.store.reaches(x)
        }
        values = [
            operands.as_number(self, ans) if results[0] is ans else ans,
            *operands.operands(self, rule, args),
        ]
        for k, value in enumerate(values):
            if isinstance(value, (np.ndarray, list, tuple)) and not (rule.linear and k < 2):
                if any(reads(rule.formulas[i], k + (not rule.partials)) for i in targets):
                    if self.outer is None and isinstance(value, np.ndarray):
                        self.saving.keep(values, k)
                    else:
                        values[k] = operands.snapshot(self, value)
        kwargs = {name: operands.snapshot(self, value) for name, value in kwargs.items()}
        for result in results:
            self.store.set_active(result)
        self.record(self.pull_primitive, rule, operands.outline(ans), targets, values, kwargs)
        return ans

    def pull_primitive(
        self,
        rule: Primitive,
        ans: object,
        targets: dict[int, object],
        values: Sequence[Any],
        kwargs: Kwargs,
    ) -> None:
        run = self.run
        if type(ans) is tuple:
            taken = [self.take(x) if trees.is_inexact(x) else None for x in ans]
            if all(part is None for part in taken):
                return
            if not rule.marks_unused:
                taken = [arrays.zeros_for(x) if part is None else part for x, part in zip(ans, taken)]
            d: Any = tuple(taken)
        elif (d := self.take_made(ans)) is None:
            return
        for k, target in targets.items():
            with self.hearing:
                if k in rule.products:
                    share = run(rule.products[k], d, *values, **kwargs)
                elif rule.partials:
                    factor = run(rule.partials[k], *values, **kwargs)
                    share = d if type(factor) is int and factor == 1 else run(times, d, factor)
                else:
                    share = run(rule.vjps[k], d, *values, **kwargs)
            if rule.broadcasts and getattr(share, "shape", ()) != (shape := values[k + 1].shape):
                share = run(arrays.unbroadcast, share, shape)
            self.add(target, share)

    def gathered(self, result: object, array: np.ndarray, index: object) -> None:
        self.store.set_active(result)
        self.record(self._pull_gather, result, array, operands.snapshot(self, index))

    def _pull_gather(self, result: object, array: np.ndarray, index: Any) -> None:
        if (d := self._take_stored(result)) is not None:
            self._scatter(d, array, index)

    def _scatter(self, d: object, array: np.ndarray, index: Any) -> None:
        if arrays.overlaps_itself(array):
            flat, slots = self.store.slots(array)
            self.run(arrays.add_at, flat, slots[index], d)
        else:
            self.run(arrays.add_at, self.store.shadow(array), index, d)

    def assigned(self, array: np.ndarray, index: object, value: object) -> None:
        source = operands.outline(value) if self.store.reaches(value) else None
        self.store.set_active(array)
        self.record(self._pull_write, array, operands.snapshot(self, index), source)

    def _pull_write(self, array: np.ndarray, index: object, source: Any) -> None:
        if not self.store.has_shadow(array):
            return
        run, shadow = self.run, self.store.shadow(array)
        d = None if source is None else operands.snapshot(self, run(operator.getitem, shadow, index))
        run(operator.setitem, shadow, index, 0)
        if d is not None:
            if not arrays.is_basic(index):
                d = run(np.where, arrays.last_writes(array.shape, index), d, 0)
            if np.shape(d) != np.shape(source):
                d = run(arrays.unbroadcast, d, np.shape(source))
            self.add(source, self.conjugate(d))

    def underivable(self, results: list[Any], refusal: Refusal) -> None:
        def pullback() -> None:
            taken = [d for d in map(self.take, results) if d is not None]
            # A zero that has a derivative, as at an exact fit, would bring them into the second derivative.
            if any(map(np.any, taken)) or any(level.moves(d) for level in levels(self.outer) for d in taken):
                raise refusal

        for result in results:
            self.store.set_active(result)
        self.record(pullback)

    def moves(self, x: object) -> bool:
        if not self.store.is_active(x):
            return False
        before, self.store.derivatives = self.store.derivatives, {}
        try:
            self.add(x, ties.direction(np.ones_like(x), 0))
            self.pull(self.pending.copy())
            if self.entry is None:
                return any(np.any(d[0] if type(d) is tuple else d) for d in self.store.derivatives.values())
            # Some is left in the constant parts of active arrays, and counts for nothing.
            taken = map(self.take, filter(trees.is_inexact, trees.leaves(self.entry)))
            return any(d is not None and np.any(d) for d in taken)
        finally:
            self.store.derivatives = before

    def run_version(
        self,
        version: Version,
        arguments: Sequence[object],
        inputs: Sequence[object],
        written: Sequence[np.ndarray],
    ) -> Any:
        result, saved = version.primal(*arguments)
        outputs = [*map(operands.outline, self.outputs_of(version, result, written))]
        for output in filter(trees.is_inexact, trees.leaves(outputs)):
            self.store.set_active(output)
        self.record(self._pull_version, version, [saved], [*map(operands.outline, inputs)], outputs)
        return result

    def _pull_version(
        self, version: Version, saved: list[object], inputs: Sequence[object], outputs: Sequence[object]
    ) -> None:
        taken = [[*map(self.take, x)] if type(x) is tuple else self.take(x) for x in outputs]
        if any(d is not None for d in trees.leaves(taken)):
            if self.outer is not None and self.outer.store.reaches(taken):
                self.outer.refuse(MADE_OUTSIDE, "call `vjp` inside it.")
            seeds = [arrays.conform(d, x) for d, x in zip(taken, outputs)]
            del taken
            for target, d in zip(
                inputs,
                version.pullback(saved.pop(), *seeds) if self.is_last else version.pull(saved[0], seeds),
            ):
                self.add(target, d)
