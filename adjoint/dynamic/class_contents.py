"""The data that a class leads to. A library's class has hundreds of methods, and few of them hold any."""

from __future__ import annotations

import itertools
import operator
import types
from collections.abc import Iterable
from gc import get_referents
from typing import Any

import numpy as np

from adjoint.frontend.callees import is_library
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import is_record_class

MOST_CLASSES = 256
FEW = 8
"""Containers up to this size are opened here: each generated method may hold a few, of options."""
INERT = {
    *(type(None), bool, int, types.GetSetDescriptorType, types.MemberDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType),
}
HEAP_TYPE = 1 << 9
DEFAULTS = operator.attrgetter("__defaults__")
KEYWORD_DEFAULTS = operator.attrgetter("__kwdefaults__")


class Contents:
    """A class's attributes, with what each function of a library holds in place of that function."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.functions: list[types.FunctionType] = []
        self.cells: list[types.CellType] = []
        self.options: list[dict[object, object]] = []
        self.scalars: set[int] = set()
        """The identities of the floats and texts."""
        self.data: list[object] = []
        self._seen: dict[int, object] = {}
        self._add(vars(cls).values())
        homes = {defining_module(x).partition(".")[0]: defining_module(x) for x in (*self.functions, cls)}
        self.modules = [*homes.values()]
        """One of each package whose globals this code may read."""
        self._parts = self._assignable() if self.functions else []

    def _add(self, members: Iterable[Any]) -> None:
        work = list(members)
        for x in work:
            cls = type(x)
            if cls in INERT or id(x) in self._seen or (cls is type and not x.__flags__ & HEAP_TYPE):
                continue
            self._seen[id(x)] = x
            if cls is float or cls is str:
                self.scalars.add(id(x))
            elif cls is tuple and len(x) <= FEW:
                work += x
            elif cls is dict and len(x) <= FEW:
                self.options.append(x)
                work += *x, *x.values()
            elif cls is property:
                work += x.fget, x.fset, x.fdel
            elif cls is classmethod or cls is staticmethod:
                work.append(x.__func__)
            elif cls is types.FunctionType and is_library(x.__code__):
                self.functions.append(x)
                self.cells += x.__closure__ or ()
                work += *get_referents(*x.__closure__ or ()), *(x.__defaults__ or ()), x.__kwdefaults__
            else:
                self.data.append(x)

    def _assignable(self) -> list[object]:
        defaults = *map(DEFAULTS, self.functions), *map(KEYWORD_DEFAULTS, self.functions)
        options = itertools.chain(*self.options, *map(dict.values, self.options))
        return [*vars(self.cls).values(), *defaults, *get_referents(*self.cells), *options]

    def is_current(self) -> bool:
        parts = self._assignable()
        return len(parts) == len(self._parts) and all(map(operator.is_, parts, self._parts))


_known: dict[int, Contents] = {}


def contents_of(cls: type) -> Contents | None:
    """None for a class that can hold no active value."""
    if (known := _known.get(id(cls))) is not None and known.is_current():
        return known
    if not (is_record_class(cls) or (issubclass(cls, np.ndarray) and cls.__flags__ & HEAP_TYPE)):
        return None
    if (found := Contents(cls)).functions:
        if len(_known) >= MOST_CLASSES:
            _known.clear()
        _known[id(cls)] = found
    return found
