"""The differentiated arguments of a call under the general translation."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.dynamic import lazy_keys
from adjoint.dynamic.calls import Calls
from adjoint.errors import Position, Refusal
from adjoint.frontend.callees import Kwargs, Target
from adjoint.runtime import trees
from adjoint.runtime.subclasses import in_class_of, is_subclassed, plain


class Inputs:
    """The differentiated arguments, as independent variables.

    Every leaf gets an identity of its own, in copies of the containers. What f does to those copies is
    done to the caller's containers afterwards.
    """

    def __init__(self, calls: Calls, where: Position) -> None:
        self.calls, self.where = calls, where
        self.copies: list[tuple[Any, Any, dict[Any, Any], dict[Any, Any]]] = []
        self.originals: dict[int, Any] = {}

    def admit(self, x: object) -> Any:
        return trees.map_leaves(self._leaf, x, self._copied, run=None)

    def admit_targets(
        self, args: Sequence[object], kwargs: Kwargs, targets: Sequence[Target]
    ) -> tuple[list[Any], dict[str, Any], list[Any]]:
        """The arguments to call f with, and the chosen ones as they are on entry."""
        args, kwargs, entry = list(args), dict(kwargs), []
        for target in targets:
            holder: Any = kwargs if isinstance(target, str) else args
            holder[target] = self.admit(holder[target])
            entry.append(trees.map_leaves(plain, holder[target]))
        return args, kwargs, entry

    def _leaf(self, x: Any) -> Any:
        if not (trees.is_inexact(x) or trees.is_records(x)):
            return x
        if trees.is_records(x) and x.dtype.hasobject:
            floats = filter(trees.is_inexact, trees.leaves(x))
            if not all(np.may_share_memory(item, np.asarray(x)) or not np.size(item) for item in floats):
                cause = "differentiated records keep floats in a field of objects"
                raise Refusal(cause, "give that field a dtype of floats.", [self.where])
        if isinstance(x, np.void):
            new = self.calls.store.admit(np.asarray(x))[()]
        elif not isinstance(x, np.ndarray):
            new = self._distinct(x)
            self.calls.store.set_active(new)
        else:
            new = in_class_of(x, self.calls.store.admit(plain(x)))
            if is_subclassed(x) and hasattr(x, "__dict__"):  # f may change its attributes
                object.__setattr__(new, "__dict__", vars(x))
        self.originals[id(new)] = x
        return new

    def _distinct(self, x: Any) -> Any:
        if type(x) in (float, complex) or isinstance(x, np.generic):
            return self.calls.distinct(x)
        base = float if isinstance(x, float) else complex
        new = self.calls.run(base.__new__, type(x), self.calls.run(base.__pos__, x))
        trees.set_attributes(new, trees.attributes(x))
        return new

    def _copied(self, original: object, copy: object) -> None:
        self.originals[id(copy)] = original
        lazy_keys.watch(self.calls, copy)
        self.copies.append((original, copy, trees.children(original) or {}, trees.children(copy) or {}))

    def write_back(self) -> None:
        def changed(x: object, before: dict[Any, Any]) -> bool:
            now = trees.children(x) or {}
            return list(now) != list(before) or any(map(operator.is_not, now.values(), before.values()))

        for original, copy, original_items, copy_items in self.copies:
            if changed(original, original_items):
                cause = "a container that is being differentiated was changed through a second name"
                raise Refusal(cause, "reach it only through the argument, or pass a copy.", [self.where])
            if changed(copy, copy_items):
                items = trees.children(copy) or {}
                trees.refill(original, {key: self.originals.get(id(x), x) for key, x in items.items()})
                if sum(other is original for other, *_ in self.copies) > 1:
                    cause = "a container that appears twice among the differentiated arguments is changed"
                    raise Refusal(cause, "pass a copy for one of them.", [self.where])
