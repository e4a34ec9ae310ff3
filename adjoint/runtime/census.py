"""Numbers the objects that exist before a call, so that compiled code can keep their attributes in lists."""

from __future__ import annotations

import itertools
import types
from collections.abc import Sequence
from typing import Any

from adjoint.runtime import keys, tables, trees

Attribute = tuple[type, str]


class Census:
    """The objects in these roots, and all that they lead to by the attributes that are `links`."""

    def __init__(self, links: Sequence[Attribute], *roots: Any) -> None:
        self.members: dict[type, list[Any]] = {}
        self.indices: dict[int, int] = {}
        self.enrol(roots, 0)
        followed = dict.fromkeys(links, 0)
        while due := [link for link in links if followed[link] < len(self.members.get(link[0], ()))]:
            for cls, name in due:
                new = self.members[cls][followed[cls, name] :]
                followed[cls, name] += len(new)
                self.enrol(own_values(cls, new, name), 0)

    def enrol(self, items: Sequence[Any], depth: int) -> None:
        classes, indices = dict.fromkeys(map(type, items)), self.indices
        for cls in classes:
            is_container = cls in (list, dict) or issubclass(cls, tuple)
            if not (depth <= tables.DEEPEST + 1 if is_container else tables.is_object_class(cls)):
                continue
            alike: Sequence[Any] = (
                items if len(classes) == 1 else [item for item in items if type(item) is cls]
            )
            if is_container:
                self.enrol(tables.joined([x.values() for x in alike] if cls is dict else alike), depth + 1)
                continue
            members, new = self.members.setdefault(cls, []), dict(zip(map(id, alike), alike))
            for known in indices.keys() & new.keys():
                del new[known]
            indices.update(zip(new, itertools.count(len(members))))
            members += new.values()


def own_values(cls: type, members: list[Any], name: str) -> list[Any]:
    """What each object itself holds under a name, found without running any of the user's code."""
    found = [vars(base)[name] for base in cls.__mro__ if name in vars(base)][:1]
    is_slot = bool(found) and isinstance(found[0], types.MemberDescriptorType)
    if not hasattr(cls, "__getattr__") and (is_slot or not found):
        return list(map(getattr, members, itertools.repeat(name), itertools.repeat(tables.Absent)))
    if is_slot:
        return [trees.attributes(x).get(name, tables.Absent) for x in members]
    return (
        [vars(x).get(name, tables.Absent) for x in members]
        if cls.__dictoffset__
        else [tables.Absent] * len(members)
    )


def attribute_of_each(census: Census, cls: type, name: str) -> list[Any]:
    return own_values(cls, census.members.get(cls, []), name)


def forms_in(census: Census, attributes: Sequence[Attribute]) -> list[Any]:
    return [tables.form_of(attribute_of_each(census, *attribute)) for attribute in attributes]


def index_of(census: Census, x: Any) -> int:
    return census.indices[id(x)]


def member_at(census: Census, cls: type, index: int) -> Any:
    return census.members[cls][index]


def assign(x: Any, name: str, value: Any) -> None:
    """Any `__setattr__` of the user's has run already."""
    (setattr if type(x) is types.SimpleNamespace else object.__setattr__)(x, name, value)


def positions(census: Census | None, texts: Any, items: list[Any]) -> list[int]:
    """For each item of a mixed list, which one of its kind it is."""
    classes, indices = set(map(type, items)), census.indices if census else {}
    if classes == {str}:
        return keys.codes_of(texts, items)
    if all(map(tables.is_object_class, classes)):
        return list(map(indices.__getitem__, map(id, items)))
    plain, found, count = set(filter(tables.is_plain_class, classes)), [], 0
    for item in items:
        if type(item) in plain:
            found.append(count)
            count += 1
        else:
            found.append(keys.code_of(texts, item) if type(item) is str else indices.get(id(item), 0))
    return found


class Rewriting:
    """Gives the objects the numbers in their lists, even if an exception ends the work on those."""

    def __init__(self, census: Census, attributes: Sequence[Attribute], *columns: list[Any]) -> None:
        self.census, self.attributes, self.columns = census, attributes, columns

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: Any, error: Any, traceback: Any) -> None:
        if error is not None:
            rewrite(self.census, self.attributes, *self.columns)


def rewrite(census: Census, attributes: Sequence[Attribute], *columns: list[Any]) -> None:
    for (cls, name), column in zip(attributes, columns):
        for x, old, new in zip(census.members[cls], attribute_of_each(census, cls, name), column):
            if old != new or (not new and str(float(old)) != str(float(new))):
                assign(x, name, new)
