"""The globals of an exported module: how it spells each value, and what it must import or define to do so."""

from __future__ import annotations

import ast
import builtins
import collections
import functools
import logging
import math
import sys
import types
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from adjoint import errors
from adjoint.backends.python.symbols import ALIASES, USUAL_MODULES, identifier
from adjoint.export import helpers, standalone
from adjoint.export.text import bracketed, tuple_of
from adjoint.frontend.callees import is_installed
from adjoint.frontend.records import is_named_tuple
from adjoint.ir.nodes import is_name
from adjoint.ops.catalogue import MODULES
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import OPAQUE_LIBRARIES

LARGEST_FROZEN = 10_000
"""The most numbers that an array may have, and still be written out."""
CARRIED = (
    "adjoint.runtime.",
    "adjoint.ops.",
    "adjoint.backends.",
    "adjoint.ties.",
    "adjoint.dynamic.package_state",
    "adjoint.dynamic.reachable_state",
    "adjoint.dynamic.ties.replay",
    "adjoint.dynamic.debugging",
    "adjoint.export.settling",
    standalone.__name__,
)
"""The modules whose helpers stand on their own."""
STAND_INS: dict[int, object] = {
    id(errors.current_chain): list,
    id(errors.is_strict): standalone.is_strict,
    id(errors.SlowLoopWarning): RuntimeWarning,
    id(errors.refuse): standalone.refuse,
    id(errors.UsageError): standalone.Unsupported,
}


class Unspellable(Exception):
    """A value exists only in this process."""

    def __init__(self, value: object) -> None:
        name = getattr(value, "__qualname__", None)
        super().__init__(
            f"`{name}`" if isinstance(name, str) else f"an object of type {type(value).__name__}"
        )


class Import(NamedTuple):
    path: tuple[str, ...]
    name: str

    @property
    def text(self) -> str:
        *parent, last = self.path
        statement = f"from {'.'.join(parent)} import {last}" if parent else f"import {last}"
        return statement if self.name == last else f"{statement} as {self.name}"


def is_library(module: types.ModuleType) -> bool:
    """Whether it is Python's own, NumPy's or the like, rather than a user's file of the same name."""
    file = getattr(module, "__file__", None)
    is_known = module.__name__.partition(".")[0] in {*OPAQUE_LIBRARIES, "llvmlite"}
    return is_known and (file is None or is_installed(file) or file.startswith(errors.PACKAGE_FOLDER))


def is_importable(module: object) -> TypeGuard[types.ModuleType]:
    return isinstance(module, types.ModuleType) and sys.modules.get(module.__name__) is module


class Linker:
    def __init__(self, reserved: Iterable[str]) -> None:
        self.reserved = frozenset(reserved)
        """Names that would hide a global from some of the code."""
        self.used = {*self.reserved, *vars(builtins)}
        self.stand_ins = dict(STAND_INS)
        self.has_notes = False
        """Whether anything listens for the ties that a helper notes."""
        self.imports: set[Import] = set()
        self.definitions: list[str] = []
        self.needed: set[str] = set()
        """The user's modules without which it cannot run."""
        self._names: dict[Hashable, str] = {}
        self._mentioned: set[str] = set()
        """The globals in the expression that is being spelt."""

    def unique(self, wanted: str) -> str:
        name, count = (wanted := identifier(wanted)), 0
        while name in self.used:
            name = f"{wanted}_{(count := count + 1)}"
        self.used.add(name)
        return name

    def spell(self, value: object) -> str:
        """An expression for the value. The user's classes and functions are looked up when it is evaluated."""
        value = self.stand_ins.get(id(value), value)
        spelt = self._literal(value) or self._module(value) or self._definition(value) or self._member(value)
        if spelt is None:
            raise Unspellable(value)
        self._mentioned.add(spelt)  # a longer expression is built from names that have come this way
        return spelt

    def call(self, function: object, *args: str) -> str:
        return bracketed(f"{self.spell(function)}(", args, ")")

    def header(self) -> list[str]:
        """The imports: Python's own, then the libraries'."""
        groups: tuple[list[str], list[str]] = [], []
        for x in sorted(self.imports, key=lambda x: (len(x.path) > 1, x.text)):
            groups[x.path[0] not in sys.stdlib_module_names].append(x.text)
        return ["\n".join(group) for group in groups if group]

    # Data

    def _literal(self, value: Any) -> str | None:
        cls = type(value)
        if cls is float and not math.isfinite(value):
            return f"{'-' * (value < 0)}{self.spell(np)}.{'nan' if value != value else 'inf'}"
        if value is None or value is ... or cls in (bool, int, float, str, bytes):
            return "..." if value is ... else repr(value)
        if cls is complex:
            return self.call(cls, self.spell(value.real), self.spell(value.imag))
        if cls in (slice, range):
            return self.call(cls, *map(self.spell, (value.start, value.stop, value.step)))
        if cls is tuple:
            return tuple_of([*map(self.spell, value)])
        if cls is list:
            return bracketed("[", [*map(self.spell, value)], "]")
        if cls is dict:
            return bracketed("{", [f"{self.spell(k)}: {self.spell(x)}" for k, x in value.items()], "}")
        if cls in (set, frozenset):
            return self.call(cls, bracketed("[", sorted(map(self.spell, value)), "]"))
        if isinstance(value, np.dtype) and value.kind in "biufc":
            return self.call(np.dtype, self.dtype(value))
        if isinstance(value, (np.ndarray, np.generic)):
            return self._numbers(value)
        if isinstance(value, logging.Logger) and logging.getLogger(value.name) is value:
            return self.call(logging.getLogger, repr(value.name))
        if cls in (np.finfo, np.iinfo):
            return self.call(cls, self.dtype(value.dtype))
        return None

    def dtype(self, dtype: np.dtype[Any]) -> str:
        return self.spell(dtype.type) if dtype.isnative else repr(dtype.str)

    def _numbers(self, x: np.ndarray | np.generic) -> str | None:
        if x.dtype.kind not in "biufc" or x.dtype.char in "gG" or x.size > LARGEST_FROZEN:
            return None
        if isinstance(x, np.generic):
            return self.call(type(x), self.spell(x.item()))
        if type(x) is not np.ndarray:
            return None
        if not x.size:
            return self.call(np.zeros, repr(x.shape), self.dtype(x.dtype))
        order = ["order='F'"] * (x.flags.f_contiguous and not x.flags.c_contiguous)
        return self.call(np.array, self.spell(x.tolist()), self.dtype(x.dtype), *order)

    # Modules

    def name_for(self, module: types.ModuleType) -> str:
        if id(module) not in self._names:
            self._names[id(module)] = self.unique(
                ALIASES.get(module.__name__, module.__name__.split(".")[-1])
            )
        return self._names[id(module)]

    def _module(self, module: object) -> str | None:
        if not is_importable(module) or helpers.is_ours(module.__name__):
            return None
        dotted = module.__name__
        parent, _, last = dotted.rpartition(".")
        if parent == "numpy" and dotted in USUAL_MODULES:
            return f"{self.spell(np)}.{last}"
        name = self.name_for(module)
        if is_library(module):
            self.imports.add(Import(tuple(dotted.split(".")), name))
        elif dotted not in self.needed:
            self.needed.add(dotted)
            self.definitions.append(f"{name} = {self.call(standalone.LazyModule, repr(dotted))}")
        return name

    def _member(self, value: object) -> str | None:
        """Something that a module or a class holds, under the name that is likeliest to last."""
        name = getattr(value, "__name__", None)
        if is_name(name) and vars(builtins).get(name) is value:  # type: ignore[arg-type]
            return f"{self.spell(builtins)}.{name}" if name in self.reserved else name
        for module, dotted in _locations(value):
            if not helpers.is_ours(module.__name__) and lookup(module, dotted) is value:
                return f"{self.spell(module)}.{dotted}"
        owner = getattr(value, "__objclass__", getattr(value, "__self__", None))
        if is_name(name) and owner is not None and getattr(owner, name, None) == value:  # type: ignore[arg-type]
            return f"{self.spell(owner)}.{name}"
        if isinstance(key := getattr(value, "_name_", None), str) and lookup(type(value), key) is value:
            return f"{self.spell(type(value))}.{key}"  # a member of an enumeration
        return None

    # Our own helpers

    def _definition(self, value: object) -> str | None:
        origin, name = defining_module(value), str(getattr(value, "__name__", ""))
        if not _stands_alone(origin, value) or origin not in sys.modules:
            return None
        module = sys.modules[origin]
        if vars(module).get(name) is value and name in helpers.definitions(module):
            return self._carry(module, name)
        if type(value) is not types.FunctionType or value.__globals__ is not vars(module):
            return None
        if id(value) not in self._names:  # a rule's formula that could not be inlined
            self._names[id(value)] = self.unique("formula" if name == "<lambda>" else name)
            self.definitions.append(
                helpers.source_of_inner(value, self._names[id(value)], self._resolve, self._captured)
            )
        return self._names[id(value)]

    def stand_in(self, cls: object) -> str | None:
        """A library's named tuple that has no public name, such as that of `np.linalg.svd`, is defined anew."""
        if not (
            isinstance(cls, type)
            and is_named_tuple(cls)
            and defining_module(cls).startswith(("numpy.", "scipy."))
        ):
            return None
        if id(cls) not in self._names:
            name = self._names[id(cls)] = self.unique(cls.__name__)
            self.definitions.append(
                f"{name} = {self.call(collections.namedtuple, repr(name), self.spell(vars(cls)['_fields']))}"
            )
        return self._names[id(cls)]

    def _carry(self, module: types.ModuleType, name: str) -> str:
        if not _stands_alone(module.__name__, vars(module)[name]):
            raise Unspellable(vars(module)[name])
        if (module, name) not in self._names:
            self._copy(module, stmt := helpers.definitions(module)[name])
            for registration in helpers.registrations(module, stmt):
                self._copy(module, registration)
        return self._names[module, name]

    def _copy(self, module: types.ModuleType, stmt: ast.stmt) -> None:
        names = {(module, name): self.unique(name.lstrip("_")) for name in helpers.names_bound_by(stmt)}
        self._names.update(names)
        source = helpers.source_of(module, stmt, [*names.values()], self._resolve, self.has_notes)
        self.definitions.append(source)  # after all that it needs

    def _resolve(self, module: types.ModuleType, name: str, local: frozenset[str]) -> str:
        value = vars(module)[name]
        if not hasattr(value, "__name__"):
            origin = helpers.origin_of(module, name)  # such a constant does not say where it is defined
            if not isinstance(value, (int, float, str)) or (origin, name) in self._names:
                module = origin if _stands_alone(origin.__name__, value) else module
        is_own = name in helpers.definitions(module) and id(value) not in self.stand_ins
        return self._visible(lambda: self._carry(module, name) if is_own else self.spell(value), name, local)

    def _captured(self, value: object, name: str, local: frozenset[str]) -> str:
        return self._visible(lambda: self.spell(value), name, local)

    def _visible(self, spell: Callable[[], str], name: str, local: frozenset[str]) -> str:
        """The expression, or another name for it if a local variable would hide a part."""
        outer, self._mentioned = self._mentioned, set()
        spelt = spell()
        mentioned, self._mentioned = self._mentioned | {spelt}, outer
        if mentioned & local:
            if ("alias", spelt) not in self._names:
                self._names["alias", spelt] = self.unique(f"{name}_")
                self.definitions.append(f"{self._names['alias', spelt]} = {spelt}")
            return self._names["alias", spelt]
        return spelt


def _stands_alone(module_name: str, value: object) -> bool:
    is_called_by_a_guard = (
        module_name.startswith(("adjoint.specialize.", "adjoint.ir.types"))
        and type(value) is types.FunctionType
    )
    return module_name.startswith(CARRIED) or is_called_by_a_guard


def lookup(owner: object, dotted: str) -> Any:
    """None if there is no such attribute."""
    if not all(map(is_name, dotted.split("."))):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # deprecated names warn as they are read
        return functools.reduce(lambda x, part: getattr(x, part, None), dotted.split("."), owner)


def _public_modules() -> list[types.ModuleType]:
    return [
        sys.modules[name]
        for name in (*USUAL_MODULES, *MODULES, "contextvars", "types", "warnings", "numba.extending")
        if name in sys.modules
    ]


def is_from_library(value: object, name: str) -> bool:
    """Whether a global is what `from library import name` gives."""
    return value is not None and any(vars(module).get(name) is value for module in _public_modules())


def _locations(value: object) -> Iterator[tuple[types.ModuleType, str]]:
    """Where to look for a value. Public modules come first, since a library's private ones get renamed."""
    public = _public_modules()
    name, qualified = getattr(value, "__name__", None), getattr(value, "__qualname__", None)
    if isinstance(name, str):
        yield from ((module, name) for module in public if vars(module).get(name) is value)
    parts = defining_module(value).split(".")
    enclosing = [sys.modules.get(".".join(parts[: k + 1])) for k in range(len(parts))]
    if isinstance(qualified, str) and enclosing[-1] is not None and not is_library(enclosing[-1]):
        yield enclosing[-1], qualified
    for module in public:
        yield from ((module, key) for key, x in list(vars(module).items()) if x is value and key[0] != "_")
    if isinstance(qualified, str):
        yield from ((module, qualified) for module in enclosing if module is not None)
