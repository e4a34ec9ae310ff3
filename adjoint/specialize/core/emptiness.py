"""Lists that may be empty. NumPy makes a vector of floats of `[]`, whatever the list would have held."""

from __future__ import annotations

from typing import Any, NamedTuple

from adjoint.analysis import inference
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, If, Loop, Pack, Var, is_static, static_value
from adjoint.ir.types import Number, Seq, join_numbers, with_activity, with_sizes
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.peeling import Peeling


class Either(NamedTuple):
    """The two types that an array may have, as the list that it comes from has items or none."""

    filled: Number
    empty: Number


class Emptiness(Peeling):
    def __init__(self, externals: Externals | None) -> None:
        super().__init__(externals)
        self.either: dict[Atom, Either] = {}

    def try_apply(self, fn: Any, args: list[Atom], kwargs: dict[str, Atom]) -> Atom | None:
        result = super().try_apply(fn, args, kwargs)
        if self.generated or not (isinstance(result, Var) and isinstance(result.type, Number)):
            return result

        def type_with(k: int, stand_in: Atom) -> Number | None:
            outcome = inference.infer(fn, [*args[:k], stand_in, *args[k + 1 :]], kwargs)
            return outcome.type if outcome and isinstance(outcome.type, Number) else None

        for k, x in enumerate(args):
            if isinstance(x.type, Seq) and (empty := type_with(k, Pack(list, ()))):
                if _differ(result.type, empty) and not self.has_items(x):
                    self.settle_for(result, result.type, empty)
            elif x in self.either and (filled := type_with(k, Var(self.either[x].filled))):
                self.settle_for(result, filled, type_with(k, Var(self.either[x].empty)))
        return result

    def subscript(self, x: Atom, index: Atom) -> Var:
        result = super().subscript(x, index)
        if x in self.either and (filled := inference.subscript(self.either[x].filled, index)):
            empty = self.either[x].empty
            is_out_of_range = empty.shape == (0,) and inference.is_integer(index)
            self.settle_for(result, filled, None if is_out_of_range else inference.subscript(empty, index))
        return result

    def settle_for(self, result: Var, filled: Number, empty: Number | None) -> None:
        """`empty` is None for an operation that would raise. So `pairs[:, 0]` has its usual type again."""
        if empty is not None and _differ(filled, empty):
            self.either[result] = Either(filled, empty)
        typ = filled if empty is None else join_numbers(filled, empty)
        result.type = with_sizes(with_activity(typ, result.type.maybe_active))

    def has_items(self, x: Atom, filled: frozenset[Atom] = frozenset()) -> bool:
        """Whether a list is proved not to be empty, given that those which are `filled` are not."""
        if x in filled or (self._externals is not None and x in self._externals.sizes):
            return True  # the guard takes a list of numbers only if it has some
        if (op := self.defs.get(x)) is not None:
            if op.fn is ops.bind and isinstance(op.args[0], Pack):
                return bool(op.args[0].items)
            return op.fn is ops.append or (
                op.fn in (ops.set_item, list) and self.has_items(op.args[0], filled)
            )
        if (region := self.regions.get(x)) is None:
            return False
        k = region.results.index(x)  # type: ignore[arg-type]
        if isinstance(region, If):
            return all(self.has_items(arm.outs[k], filled) for arm in (region.then, region.orelse))
        if self.has_items(region.inits[k], filled):
            return self.has_items(region.body.outs[k], filled | {region.params[k]})
        return self.has_items(region.body.outs[k], filled) and self.is_entered(region)

    def is_entered(self, loop: Loop) -> bool:
        """Whether a loop makes a pass. If that follows from what exists before the call, the guard checks it."""
        if not isinstance(loop.over, Pack):
            return False
        if is_static(loop.over):
            return bool(static_value(loop.over))
        bounds: list[Any] = [self.example_of(bound, {}) for bound in loop.over.items]
        if None in bounds or not bounds[-1] and len(bounds) == 3 or not (text := self.for_guard(loop.over)):
            return False
        is_entered = bool(range(*bounds))
        self.externals.require(text if is_entered else f"not {text}")
        return is_entered


def _differ(a: Number, b: Number) -> bool:
    return (a.rank, a.category) != (b.rank, b.category)
