"""Pure look-ups in what exists before the call: in sets, mappings, caches, patterns and signatures.

The guard repeats the look-up, so its result exists before the call too, and is loaded like a global. That costs no
more than it costs f, however large the container is, and a loop pays for it only once.
"""

from __future__ import annotations

import collections
import enum
import functools
import operator
import os
import re
import sys
import types
from collections.abc import Hashable, Mapping, MappingView, Sequence
from typing import Any

from adjoint.analysis.batches import has_effect
from adjoint.analysis.inference import COMPARISONS
from adjoint.frontend.callees import class_attribute
from adjoint.ir.guards import Activity, Apply, Constant, Equal, Holds, Same, Source, attribute, list_of
from adjoint.ir.nodes import Atom, Const, Effect, Pack, Var
from adjoint.ir.types import Type
from adjoint.runtime import language
from adjoint.runtime.modules import defining_module
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import LONGEST_UNROLLED
from adjoint.specialize.core.values import Callee, External, Value, lift
from adjoint.specialize.data.operands import fail, static_key

CACHED = type(functools.cache(len))
SMALLEST_CACHE = 16
"""A smaller one may drop a result between the guard and its use, and so run the function again."""
MAPPINGS = (collections.ChainMap, types.MappingProxyType, type(os.environ))
IMMUTABLE = (frozenset, re.Pattern, re.Match, type(sys.version_info), type(sys.float_info))
IMMUTABLE_NAMES = {"inspect.Signature", "inspect.Parameter", "dataclasses.Field"}
READING_METHODS = set(
    """
    get keys values items index count __contains__ issubset issuperset isdisjoint
    match fullmatch search sub split findall group groups start end span joinpath
    """.split()
)
PATH_PARTS = {"name", "stem", "suffix", "parent", "parts"}
OPERATIONS: dict[Callee, str] = {
    operator.getitem: "__getitem__",
    language.is_in: "__contains__",
    len: "__len__",
    tuple: "__iter__",
    str: "__str__",
    **{op: f"__{op.__name__}__" for op in (*COMPARISONS, operator.truediv)},
}
"""Those that only read their operands, each with the method that a subclass could override."""
PURE_FUNCTIONS = {
    "inspect": "signature",
    "dataclasses": "fields",
    "functools": "dispatch",
    "logging": "isEnabledFor getEffectiveLevel",
    "re": "compile match fullmatch search sub split findall escape",
    "os": "getenv",
    os.path.__name__: "join basename dirname splitext",
    "pathlib": "Path PurePath",
    "scipy.constants._codata": "value unit",
}


def is_path(x: object) -> bool:
    return defining_module(type(x)).partition(".")[0] == "pathlib"


def is_immutable(x: object) -> bool:
    cls = type(x)
    return cls in IMMUTABLE or is_path(x) or f"{defining_module(cls)}.{cls.__name__}" in IMMUTABLE_NAMES


def is_consulted(x: Value, method: str) -> bool:
    """Whether this method of x is left to the guard. Short lists and plain dicts are opened instead."""
    if not isinstance(x, External) or x.opened is not None or x.added is not None or x.is_differentiated:
        return False
    value, cls = x.value, type(x.value)
    if cls in (list, tuple, dict):
        return len(value) > LONGEST_UNROLLED and method in ("__contains__", "index", "count", "keys")
    if is_immutable(value) or cls in MAPPINGS:
        return True
    is_view = (
        isinstance(value, MappingView) and defining_module(cls).partition(".")[0] in sys.stdlib_module_names
    )
    code = getattr(class_attribute(cls, method), "__code__", None)
    return is_view or (isinstance(value, (dict, set)) and code is None)


def has_readable(x: Value, name: str) -> bool:
    """Whether an attribute is a method that only reads, or data that cannot change."""
    if not isinstance(x, External) or not is_consulted(x, name) or not hasattr(type(x.value), name):
        return False
    if is_path(x.value):  # its other attributes ask the file system
        return name in PATH_PARTS | READING_METHODS
    return name in READING_METHODS or (is_immutable(x.value) and not callable(getattr(x.value, name)))


def is_pure_function(f: object) -> bool:
    module = defining_module(f).removesuffix("._local")
    return str(getattr(f, "__name__", None)) in PURE_FUNCTIONS.get(module, "").split()


def look_up(s: Specialiser, f: Callee, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value | None:
    """The result of a call, if the guard can have it."""
    if s.guard_scope is None or s.externals.is_standalone:
        return None
    if len(args) == 1 and isinstance(f, enum.EnumType):
        return _computed(s, f, args, kwargs, True)
    if f in (operator.getitem, tuple, len) and args and _is_enum(args[0]):
        return _computed(s, f, args, kwargs, True)
    if isinstance(f, (type, types.FunctionType)) and is_pure_function(f):
        return _computed(s, f, args, kwargs, True)
    method = (
        OPERATIONS.get(f) if isinstance(f, (type, types.FunctionType, types.BuiltinFunctionType)) else None
    )
    if method is None or kwargs or not any(is_consulted(x, method) for x in args):
        return None
    owner = args[-1] if f is language.is_in else args[0]
    if f in (str, operator.truediv) and not (isinstance(owner, External) and is_path(owner.value)):
        return None
    if f in COMPARISONS and not all(is_immutable(x.value) for x in args if isinstance(x, External)):
        return None  # it could hide a tie
    if f in (operator.getitem, language.is_in) and not is_consulted(owner, method):
        return None
    if f is operator.getitem and isinstance(owner, External) and isinstance(owner.value, Mapping):
        if (is_there := look_up(s, language.is_in, [args[1], owner], {})) is None:
            return None
        if not static_key(s, is_there):
            if hasattr(owner.value, "__missing__") or type(owner.value) is types.MappingProxyType:
                return None  # it may add the key
            fail(s, KeyError, _as_constant(static_key(s, args[1])))
    return _computed(s, f, args, {}, all(is_immutable(x.value) for x in args if isinstance(x, External)))


def call_reading_method(
    s: Specialiser, x: External, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    found = None
    if not s.externals.is_standalone:
        found = _computed(s, getattr(type(x.value), name), [x, *args], kwargs, is_immutable(x.value))
    return found or s.give_up(f"`{name}` looks up something that is known only at run time")


def call_cached(s: Specialiser, f: External, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """Under `functools.cache`. A miss runs the function before f starts.

    So f must have done nothing yet that could tell, or else have filled the cache in an earlier run.
    """
    externals, found = s.externals, None
    is_early = not (s.facts or s.changed or s.prints) and all(x.contents is x.var for x in externals.leaves)
    is_early = is_early and not any(map(has_effect, s.defs.values()))
    has_run = s.speculation is not None and s.speculation.profile.runs and s.speculation.may_call
    fewest = SMALLEST_CACHE if args or kwargs else 1
    if (
        (is_early or (has_run and is_filled(f.value, fewest)))
        and _room(f.value) >= fewest
        and not externals.is_standalone
        and not any(isinstance(x, External) for x in (*args, *kwargs.values()))
    ):
        s.guard.require(Equal(f.source, f.value))
        if not is_early:
            s.guard.require(Same(Apply(is_filled, f.source, Constant(fewest)), True, "what a cache holds"))
        if externals.is_active is not None:
            is_active = externals.is_active([f.value.__wrapped__])
            s.guard.require(Holds(Activity(Apply(list_of, attribute(f.source, "__wrapped__"))), is_active))
            if is_active:
                s.give_up("a cached function reads differentiated values")
        found = _computed(s, f.value, args, kwargs, False)
    return found or s.give_up("a cached function is given, or may read, what is known only at run time")


def _room(cached: Any) -> int:
    most = cached.cache_info().maxsize
    return sys.maxsize if most is None else int(most)


def is_filled(cached: Any, fewest: int) -> bool:
    """Whether it seems neither to have been cleared nor to have dropped an entry."""
    count = cached.cache_info().currsize
    return bool(count and (fewest == 1 or count < _room(cached)))


def _is_enum(x: Value) -> bool:
    return isinstance(x, Const) and isinstance(x.value, enum.EnumType)


def _as_constant(value: object) -> Atom:
    return Pack(type(value), tuple(map(_as_constant, value))) if isinstance(value, tuple) else Const(value)


def _computed(
    s: Specialiser, f: Callee, args: Sequence[Value], kwargs: Mapping[str, Value], by_value: bool
) -> Value | None:
    """`by_value` compiles an integer or a float into the code."""
    externals, fixed = s.externals, list[object]()

    def fix(x: Value) -> object:
        return x if isinstance(x, External) and type(x.value) is not tuple else static_key(s, x)

    if not s.attempt(lambda: fixed.extend(map(fix, [*args, *kwargs.values()]))):
        return None
    outside = [x for x in fixed if isinstance(x, External)]
    if any(isinstance(x, External) for x in fixed[len(args) :]) or any(x in s.changed for x in outside):
        return None
    if any(callable(x.value) for x in outside) and defining_module(f) != "inspect":
        return None  # such as the replacement of `re.sub`, which could do anything
    if externals.is_active is not None and any(isinstance(x, (int, float, tuple)) for x in fixed):
        if not all(is_immutable(x.value) or isinstance(x.value, Mapping) for x in outside):
            return None  # a number may tie with a differentiated item
    key = f, *kwargs, *map(_identity, fixed)
    if key not in externals.computed:
        operands = fixed[: len(args)]
        f = functools.partial(f, **dict(zip(kwargs, fixed[len(args) :]))) if kwargs else f
        try:
            value = f(*(x.value if isinstance(x, External) else x for x in operands))
        except Exception:
            return None
        sources: list[Source] = [x.source if isinstance(x, External) else Constant(x) for x in operands]
        source = s.guard.compute(f, *sources)
        for x in outside:
            x.is_measured = True
        externals.consulted += outside

        def fetch(typ: Type) -> Var:
            atoms = [x.var() if isinstance(x, External) else _as_constant(x) for x in operands]
            return externals.on_entry(Var(typ), f, *atoms, effect=Effect.VIEW)

        if type(value) is list and by_value:  # a new one, which f may change
            if len(value) > LONGEST_UNROLLED or not all(type(item) is str for item in value):
                return None
            s.guard.require(Equal(source, value))
            return lift(value)
        externals.computed[key] = externals.load(value, source, fetch, by_value)
    return externals.computed[key]


def _identity(x: object) -> Hashable:
    """Tells 1 from 1.0, and 0.0 from -0.0."""
    if isinstance(x, tuple):
        return type(x), *map(_identity, x)
    return repr(x) if type(x) in (int, float, complex, str) else Identity(x)


class Identity:
    """Compares by identity, and keeps its object alive."""

    def __init__(self, x: object) -> None:
        self.x = x

    def __hash__(self) -> int:
        return id(self.x)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.x is self.x
