"""What a custom rule must return. The specialiser and the general route each supply the view of their values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NoReturn, TypeVar

Tree = TypeVar("Tree")
Leaf = TypeVar("Leaf")


class RuleResults(ABC, Generic[Tree, Leaf]):
    """Reads a rule's derivatives, one for each float of the value that they belong to. None is zero."""

    name: str
    is_hook: bool
    """A hook returns one cotangent, or None to leave it as it is."""

    def pair(self, result: Tree, parts: str) -> Sequence[Tree]:
        items = self.items(result)
        if items is None or len(items) != 2:
            self.reject(f"the rule of {self.name} does not return a pair", f"return `({parts})`.")
        return items

    def tangents_in(self, given: Tree, value: Tree) -> list[Leaf | None]:
        return self._matched(value, given, f"the tangent that the rule of {self.name} returns", False)

    def cotangents_in(self, given: Tree, args: Sequence[Tree], cotangent: Tree) -> list[Leaf | None]:
        """`given` is what the pullback has made of `cotangent`."""
        entries = [cotangent if self.is_none(given) else given] if self.is_hook else self.items(given)
        if entries is None or len(entries) != len(args):
            found = self.describe(given) if entries is None else f"{len(entries)} entries"
            self.reject(
                f"the pullback of {self.name} returns {found}, but the call has {len(args)} argument(s)",
                "return a tuple with one entry per argument, None for zero.",
            )
        what = f"the cotangent that the rule of {self.name} returns for argument"
        pairs = enumerate(zip(args, entries))
        return [d for k, (x, entry) in pairs for d in self._matched(x, entry, f"{what} {k}", True)]

    def _matched(self, like: Tree, given: Tree, what: str, may_broadcast: bool) -> list[Leaf | None]:
        if self.is_none(given):
            return [None] * len(self.floats(like))
        if (items := self.children(like)) is None:
            return [self.fitted(x, given, what, may_broadcast) for x in self.floats(like)]
        others = self.given_children(given)
        if others is None or others.keys() != items.keys():
            found = self.describe(given) + ("" if others is None else f" with the entries {list(others)}")
            way_out = f"return {self.describe(like)} with {list(items)}, or None for zero."
            self.reject(f"{what} is {found}", way_out)
        return [d for k in items for d in self._matched(items[k], others[k], f"{what}[{k!r}]", may_broadcast)]

    @abstractmethod
    def is_none(self, x: Tree) -> bool: ...

    @abstractmethod
    def items(self, x: Tree) -> Sequence[Tree] | None:
        """Of a tuple or a list."""

    @abstractmethod
    def floats(self, like: Tree) -> Sequence[Leaf]: ...

    @abstractmethod
    def children(self, like: Tree) -> Mapping[Any, Tree] | None: ...

    @abstractmethod
    def given_children(self, given: Tree) -> Mapping[Any, Tree] | None:
        """Of what the rule has returned for a container."""

    @abstractmethod
    def fitted(self, like: Leaf, given: Tree, what: str, may_broadcast: bool) -> Leaf:
        """The derivative of one float, in its shape."""

    @abstractmethod
    def describe(self, x: Tree) -> str: ...

    @abstractmethod
    def reject(self, cause: str, way_out: str) -> NoReturn: ...
