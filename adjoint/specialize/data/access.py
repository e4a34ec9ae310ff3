"""Subscripts, attributes and in-place operators, on each sort of value."""

from __future__ import annotations

import enum
import functools
import operator
import random
import types
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.examples import GENERATORS
from adjoint.frontend import records
from adjoint.frontend.callees import ABSENT, class_attribute, python_method
from adjoint.ir import ops
from adjoint.ir.kinds import INT, Number, Other, Shape, with_varied
from adjoint.ir.nodes import NONE, Atom, Const, Effect, Pack, Var, is_name, is_static, pack, static_value
from adjoint.rules.registry import ATTRIBUTES, METHODS, rule_for
from adjoint.runtime import language, trees
from adjoint.runtime.sparse import PADDED, STORAGE
from adjoint.specialize import prelude
from adjoint.specialize.core.columns import is_split
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.core.pins import Pins
from adjoint.specialize.core.tables import as_columns
from adjoint.specialize.core.values import (
    Array,
    Box,
    External,
    Method,
    Nullable,
    Partial,
    Super,
    Unreachable,
    Value,
    View,
    christen,
    entries,
    lift,
    table,
)

LONGEST_UNROLLED = 64
STABLE_LIBRARIES = trees.OPAQUE_LIBRARIES
ACCUMULATIONS = {operator.add: ops.add_item, operator.sub: ops.sub_item}


def same_atom(a: Atom, b: Atom) -> bool:
    if isinstance(a, Pack) and isinstance(b, Pack):
        return a.cls is b.cls and len(a.items) == len(b.items) and all(map(same_atom, a.items, b.items))
    if isinstance(a, Const) and isinstance(b, Const):
        return type(a.value) is type(b.value) and a.value == b.value
    return a is b


class Data(Pins):
    def __init__(self, externals: Externals | None) -> None:
        super().__init__(externals)
        self.unrollable = 0
        """How many of the open loops will be tried again, unrolled, if this attempt fails."""
        self.in_rule = False
        """Whether the statement at hand is one of ours rather than the user's."""

    @property
    def externals(self) -> Externals:
        return self._externals or self.give_up("a rule reads something that may change")

    def call(self, function: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        raise NotImplementedError

    def defined(self, definition: Any, *args: Value, **kwargs: Value) -> Value:
        """Inlines a function of the prelude."""
        return self.call(Const(definition), list(args), kwargs)

    def class_of(self, x: Value) -> type | None:
        if isinstance(x, Pack) and x.cls is Nullable:
            self.give_up("this may be None")
        if isinstance(x, (Array, View)):
            return np.ndarray if self.contents(x).kind.array else None  # type: ignore[union-attr]
        if isinstance(x, (Const, External)):
            return type(x.value)
        if isinstance(x, (Pack, Box)):
            return x.cls
        if isinstance(x, Var):
            kind = x.kind
            if isinstance(kind, Number):
                return next(iter(kind.types)) if len(kind.types) == 1 else None
            return tuple if isinstance(kind, Shape) else getattr(kind, "cls", None)
        return None

    def number_kind(self, x: Value) -> Number | None:
        kind = (
            self.contents(x).kind
            if isinstance(x, (Array, View))
            else x.kind
            if isinstance(x, (Var, Const))
            else None
        )
        return kind if isinstance(kind, Number) else None

    def opened(self, x: Value) -> Value:
        """A sequence from outside, or a shape, as a `Pack` or a list box. Anything else, as it is."""
        if isinstance(x, Var) and isinstance(x.kind, Shape) and x.kind.dims is not None:
            return pack(*(self.length(x, k) for k in range(len(x.kind.dims))))
        if isinstance(x, Box) and x.is_absorbed:
            self.note_rows("shared")
        if not isinstance(x, External):
            return x
        cls = type(x.value)
        if cls in (range, slice):
            return Pack(
                cls,
                tuple(self.externals.part(x, n, True, pin=n == "step") for n in ("start", "stop", "step")),
            )
        if not (cls in (list, tuple, dict) or records.is_named_tuple(cls)):
            return x
        if "opened" not in x.parts:
            x.parts["opened"] = self.externals.as_numbers(x) or self._open(x, cls)
        return x.parts["opened"]

    def _open(self, x: External, cls: type) -> Value:
        externals = self.externals
        if len(x.value) > LONGEST_UNROLLED and not x.parts.get("differentiated"):
            return as_columns(externals, x) or self.give_up(
                f"a long {cls.__name__} from outside holds more than plain numbers"
            )
        if cls is dict:
            if not all(type(key) in (str, int, tuple) for key in x.value):
                self.give_up("a dict has keys other than strings and integers")
            externals.require(f"list({x.name}) == {externals.constant(list(x.value))}")
            return Box(table({key: externals.part(x, key, False) for key in x.value}), dict, frozen=True)
        externals.require(f"len({x.name}) == {len(x.value)}")
        hints = getattr(cls, "_fields", None) or [None] * len(x.value)
        items = Pack(cls, tuple(externals.part(x, k, False, hint) for k, hint in enumerate(hints)))
        return Box(items, list, frozen=True) if cls is list else items

    def items(self, x: Value) -> tuple[Value, ...] | None:
        """The items of a tuple or list whose length is known."""
        x = self.opened(x)
        x = x.state if isinstance(x, Box) and x.cls is list else x
        return x.items if isinstance(x, Pack) and issubclass(x.cls, (tuple, list)) else None

    def mapping(self, x: Value) -> dict[Any, Value] | None:
        x = self.opened(x)
        return entries(self.state_of(x)) if isinstance(x, Box) and x.cls is dict else None

    def state_of(self, box: Box) -> Any:
        if is_split(box.state):
            self.give_up("a list of unknown length holds something other than numbers")
        if not isinstance(self.opened(box).state, (Pack, Var)):
            self.give_up("a container holds different things on different paths")
        return box.state

    def atom(self, x: Value) -> Atom:
        """A number, or numbers in tuples and lists, as an operand."""
        if isinstance(x, (Var, Const)):
            return x
        if isinstance(x, (Array, View)):
            return self.contents(x)
        x = self.opened(x)
        if isinstance(x, Box) and (method := self.named_method(x, "as_operand")) and is_stand_in(x):
            return self.atom(self.call(method, [], {}))
        if isinstance(x, Box) and x.cls in (list, dict):
            x = self.state_of(x)
        if isinstance(x, Pack) and self.class_of(x):
            return Pack(x.cls, tuple(map(self.atom, x.items)))
        if isinstance(x, Var):
            return x
        self.give_up("an object goes where numbers are needed")

    def key(self, x: Value) -> Any:
        x = self.opened(x)
        if isinstance(x, Var) and 0 <= abs(self.example_of(x, {}) or 0) <= LONGEST_UNROLLED:
            x = self.pinned(x) or x
        if not is_static(x):
            self.give_up("a key is known only at run time")
        return static_value(x)

    def as_seq(self, x: Value) -> Var:
        atom = self.atom(x)
        return self.new_list(list(atom.items)) if isinstance(atom, Pack) else atom  # type: ignore[return-value]

    def named_method(self, x: Value, name: str) -> Value | None:
        """A method of the user's own class."""
        cls = self.class_of(x)
        if cls is None or python_method(cls, name) is None:
            return None
        return Partial(self.class_member(cls, name), [x], {})

    def class_member(self, cls: type, name: str, after: type | None = None) -> Value:
        found = class_attribute(cls, name, after)
        if self._externals is not None and cls.__module__.partition(".")[0] not in STABLE_LIBRARIES:
            constant = self.externals.constant
            lookup = f"{constant(class_attribute)}({constant(cls)}, {constant(name)}, {constant(after)})"
            self.externals.require(f"{lookup} is {constant(found)}")
        return Const(records.with_source(found, cls))

    # Subscripts

    def index(self, x: Value) -> Atom:
        if isinstance(x, Box) and x.cls is prelude.Tuple:
            self.give_up("an index is a tuple whose length is known only at run time")
        atom = self.atom(x)
        if isinstance(atom, Pack) and atom.cls is tuple:
            return Pack(tuple, tuple(map(self.index, atom.items)))
        return self.apply(np.arange, *atom.items) if isinstance(atom, Pack) and atom.cls is range else atom

    def get_item(self, x: Value, index: Value) -> Value:
        if self.number_kind(x) is not None:
            where = self.index(index)
            if isinstance(x, View) and x.function is None and inference.is_integer(where):
                if all(map(inference.is_integer, outer := inference.parts_of(x.args[0]))):
                    self.defs[x.var].derived = True  # `a[i][j]` is `a[i, j]`, and raises as that does
                    return self.get_item(x.base, pack(*outer, where))
            base = self.atom(x)
            var = self.subscript(base, where)
            is_view = isinstance(x, (Array, View)) and var.kind.array and inference.is_basic(where)  # type: ignore[union-attr]
            return View(x, None, [where], var, base) if is_view else self.wrap(var)  # type: ignore[arg-type]
        if isinstance(index, Var) and inference.is_integer(index) and self.class_of(x) is dict:
            if self.example_of(index, {}) is None and not self.unrollable:
                return self.defined(prelude.looked_up, x, index)
        if isinstance(x, External) and type(x.value) is dict and "opened" not in x.parts:
            return self.externals.part(x, self.key(index), False)
        if isinstance(x, Var) and isinstance(x.kind, Shape) and not isinstance(index, Pack):
            if isinstance(index, Const) and -len(x.kind.dims or ()) <= index.value < len(x.kind.dims or ()):
                return self.length(x, index.value)
            return self.emit(operator.getitem, [x, self.atom(index)], INT)
        if isinstance(x, Var) and x.kind == Shape(None):
            return self.emit(operator.getitem, [x, self.atom(index)], x.kind)
        if (method := self.named_method(x, "__getitem__")) is not None:
            return self.call(method, [index], {})
        if (found := self.mapping(x)) is not None:
            return found[key] if (key := self.key(index)) in found else self.fail(KeyError, lift(key))
        if isinstance(x, Const) and isinstance(x.value, str) and is_static(index):
            return self.fold(operator.getitem, [x, index], {})
        if isinstance(x, Pack) and x.cls is range and isinstance(index, (Var, Const)):
            is_known = is_static(x) and is_static(index)
            return (
                self.fold(operator.getitem, [x, index], {})
                if is_known
                else self.emit(operator.getitem, [x, index], INT)
            )
        items, cls = self.items(x), self.class_of(x)
        if items is not None and is_static(index):
            try:
                picked = items[static_value(index)]
            except (IndexError, TypeError):
                self.give_up("an index is out of range")
            if isinstance(index, Const):
                return picked
            return Box(Pack(list, picked), list) if cls is list else Pack(tuple, picked)
        self.give_up("this is subscripted by code that is known only at run time")

    def fail(self, cls: type[Exception], message: Atom) -> NoReturn:
        """The path ends in an exception of Python's own."""
        error = self.emit(cls, [message], Other(cls), Effect.OPAQUE)
        self.emit_several(ops.raise_, [error], {}, [], Effect.OPAQUE)
        raise Unreachable

    def fold(self, function: Any, args: list[Value], kwargs: dict[str, Value]) -> Value:
        try:
            with np.errstate(all="raise"):
                return lift(
                    function(*map(static_value, args), **{k: static_value(v) for k, v in kwargs.items()})
                )
        except Exception:
            self.give_up("an operation on constants fails")

    def set_item(self, x: Value, index: Value, value: Value) -> None:
        if isinstance(x, (Array, View)):
            where = self.index(index)
            if (
                isinstance(value, View)
                and value.base is x
                and value.function is None
                and same_atom(value.args[0], where)
            ):
                return  # the second half of `x[index] += ...`
            self.assign(x, where, self.numeric(value))
        elif (method := self.named_method(x, "__setitem__")) is not None:
            self.call(method, [index, value], {})
        elif isinstance(x, Box) and x.cls is dict:
            found, key = entries(self.state_of(x)), self.key(index)
            self.put(x, table(found | {key: value}), resizes=key not in found)
        elif isinstance(x, Box) and x.cls is list:
            items = list(self.items(x) or ())
            try:
                items[static_value(index)] = value
            except (IndexError, TypeError):
                self.give_up("an index is out of range")
            self.put(x, Pack(list, tuple(items)), resizes=False)
        else:
            self.give_up("a container that came from outside is changed")

    def numeric(self, x: Value) -> Atom:
        """Lists and tuples become arrays, as NumPy would make them."""
        atom = self.atom(x)
        return (
            atom
            if isinstance(atom.kind, Number) or is_static(atom) and not isinstance(atom, Pack)
            else self.apply(np.array, atom)
        )

    def assign(self, x: Array | View, index: Atom, value: Atom) -> None:
        if isinstance(x, View):
            return self.assign_through(x, index, value)
        kind = x.state.kind
        if not isinstance(value.kind, Number) or inference.subscript(kind, index) is None:
            self.give_up("the kind of this assignment is unknown")
        if len({dtype.kind in "fc" for dtype in kind.dtypes}) > 1:
            self.give_up("an array that is written to may hold integers or floats")
        fn, value = self.as_accumulation(x.state, index, value) or (ops.set_item, value)
        return self.put(x, self.write(fn, x.state, index, value))

    def as_accumulation(self, array: Any, index: Atom, value: Atom) -> tuple[Any, Atom] | None:
        """The write and its operand, if `value` is `array[index] + something`, which can be added in place."""
        op = self.defs.get(value)
        if op is None or op.fn not in ACCUMULATIONS or not inference.is_basic(index):
            return None
        read = self.defs.get(op.args[0])
        if not (
            read and read.fn is operator.getitem and read.args[0] is array and same_atom(read.args[1], index)
        ):
            return None
        old, added = op.args[0].kind, op.args[1].kind
        if not (isinstance(old, Number) and isinstance(added, Number)) or old.category not in "fc":
            return None
        if added.category == "c" != old.category or (old.rank is not None and (added.rank or 0) > old.rank):
            return None
        op.derived = read.derived = True
        return ACCUMULATIONS[op.fn], op.args[1]

    def assign_through(self, x: View, index: Atom, value: Atom) -> None:
        """A write to a view is one to its base."""
        if x.function is None and is_whole(index):
            return self.assign(x.base, x.args[0], value)
        if (composed := self.composed(x, index)) is not None:
            return self.assign(x.base, composed, value)
        back = x.args
        if x.function is np.transpose and back and not same_atom(back[0], NONE):
            back = [lift(tuple(np.argsort(np.mod(axes := self.key(back[0]), len(axes))).tolist()))]
        whole = Array(self.apply(np.copy, self.contents(x)))
        self.assign(whole, index, value)
        if x.function is None:
            return self.assign(x.base, x.args[0], whole.state)
        return self.assign(x.base, Const(...), self.apply(x.function, whole.state, *back))

    def composed(self, x: View, index: Atom) -> Atom | None:
        """The index into a view's base that means the same as `index` into the view."""
        inner, rank = list(inference.parts_of(index)), x.var.kind.rank  # type: ignore[union-attr]
        if rank is None or not all(map(is_axis, inner)) or len(inner) > rank:
            return None
        if x.function is not None:
            is_element = len(inner) == rank and all(map(inference.is_integer, inner))
            return pack(*inner[::-1]) if x.function is np.transpose and not x.args and is_element else None
        outer, parts, used = inference.parts_of(x.args[0]), [], 0
        if not all(map(is_axis, outer)):
            return None
        for axis, part in enumerate(outer):
            if isinstance(part, Pack) and used < len(inner):
                own, used = inner[used], used + 1
                if is_whole(part) or is_whole(own):
                    part = own if is_whole(part) else part
                elif inference.is_integer(own) and same_atom(part.items[2], NONE):
                    length, count = self.length_along(x.base, axis), self.length_along(x, used - 1)
                    part = self.defined(prelude.position_in_slice, own, part.items[0], length, count)
                else:
                    return None
            parts.append(part)
        parts += inner[used:]
        return pack(*parts) if len(parts) > 1 else parts[0]

    def length_along(self, x: Array | View, axis: int) -> Value:
        array = self.contents(x)
        return self.get_item(self.shape(array), Const(axis)) if axis else self.length(array)

    def update(self, fn: Any, x: Array | View, other: Value) -> Value:
        """`x += other` and its kin."""
        old, value = self.contents(x), self.numeric(other)
        kind, plain = old.kind, inference.infer(ops.IN_PLACE[fn], [old, value], {})
        assert isinstance(kind, Number)
        if plain is None or not isinstance(plain.kind, Number) or fn is operator.imatmul:
            self.give_up("the kind of this update is unknown")
        if kind.array and plain.kind.category != kind.category:
            self.give_up("this update changes the type of an array's elements")
        if isinstance(x, View):
            self.assign(x, Const(...), self.apply(ops.IN_PLACE[fn], old, value))
            return x
        after = (
            kind
            if kind.array
            else replace(
                plain.kind,
                types=plain.kind.types | (kind.types - {int, float}),
                array=plain.kind.array or None,
            )
        )
        new = self.emit(fn, [old, value], with_varied(after, kind.varied or value.kind.varied), Effect.WRITE)
        new.name = old.name
        if not kind.array:  # it may be a scalar, and then other names keep the old value
            return Array(new)
        self.put(x, new)
        return x

    # Attributes

    def get_attribute(self, x: Value, name: str) -> Value:
        if isinstance(x, Const) and isinstance(x.value, (types.ModuleType, type, np.ufunc, np.dtype)):
            return self.static_attribute(x.value, name)
        if self.number_kind(x) is not None:
            if name == "flat" and self.class_of(x) is np.ndarray:
                return Box(table({"array": x}), prelude.Flat)
            if name in ATTRIBUTES:
                return self.call(Const(ATTRIBUTES[name]), [x], {})
            return Method(x, name) if name in METHODS else self.method(x, name)
        if isinstance(x, Super):
            cls = self.class_of(x.instance)
            if cls is None or x.after not in cls.__mro__:
                self.give_up("`super` is used outside an ordinary method")
            return self.bound(self.class_member(cls, name, x.after).value, x.instance, cls)
        cls = self.class_of(x) or self.give_up(f"the attribute {name!r} is known only at run time")
        if isinstance(x, Pack) and name in getattr(cls, "_fields", ()):
            return x.items[cls._fields.index(name)]  # type: ignore[attr-defined]
        if isinstance(x, External) and name in getattr(cls, "_fields", ()):
            return self.externals.part(x, cls._fields.index(name), False, name)  # type: ignore[attr-defined]
        if isinstance(x, Pack) and cls in (slice, range) and name in ("start", "stop", "step"):
            return x.items[("start", "stop", "step").index(name)]
        if isinstance(x, Var) and cls is np.dtype and name in ("kind", "itemsize"):
            return self.emit(getattr, [x, Const(name)], Other(str) if name == "kind" else INT)
        if isinstance(x, Const) and rule_for(getattr(x.value, name, None)) is not None:
            return Const(getattr(x.value, name))
        if isinstance(x, Pack) and name == "_replace" and records.is_named_tuple(cls):
            return Method(x, name)
        if isinstance(x, Const) and isinstance(x.value, np.finfo | np.iinfo):
            return Const(getattr(x.value, name))
        if isinstance(x, Const) and isinstance(x.value, enum.Enum):
            is_standard = name in ("name", "value") and class_attribute(cls, name) is vars(enum.Enum)[name]
            if is_standard or (name in vars(x.value) and class_attribute(cls, name) is ABSENT):
                return self.externals.part(self.externals.root(x.value), name, True)
        if cls in (list, dict, tuple, str, random.Random, *GENERATORS) or isinstance(x, Const):
            return self.method(x, name)
        if python_method(cls, "__getattribute__") or not (
            trees.is_record_class(cls) or isinstance(x, (Pack, External)) or is_stand_in(x)
        ):
            self.give_up(f"the attribute {name!r} is known only at run time")
        found = class_attribute(cls, name)
        if isinstance(x, External) and type(found) is types.FunctionType and rule_for(getattr(x.value, name)):
            return self.externals.part(x, name, True)
        if not isinstance(found, property) and (own := self.own_attribute(x, name, found)) is not None:
            return own
        if isinstance(found, functools.cached_property) and isinstance(x, Box):
            self.set_attribute(x, name, value := self.call(Const(found.func), [x], {}), plainly=True)
            return value
        if found is ABSENT or isinstance(found, types.MemberDescriptorType):
            self.give_up(f"the attribute {name!r} is missing")
        if not hasattr(type(found), "__get__"):
            return self.static_attribute(cls, name)
        return self.bound(self.class_member(cls, name).value, x, cls)

    def method(self, x: Value, name: str) -> Method:
        if not callable(getattr(self.class_of(x), name, None)):
            self.give_up(f"the attribute {name!r} is known only at run time")
        return Method(x, name)

    def attribute_names(self, x: External) -> list[str]:
        """Those of an object from outside, and any that the function has given it."""
        names, constant = list(trees.attributes(x.value)), self.externals.constant
        self.externals.require(f"list({constant(trees.attributes)}({x.name})) == {constant(names)}")
        return list(dict.fromkeys([*names, *x.slots]))

    def own_attribute(self, x: Value, name: str, found: Any) -> Value | None:
        if isinstance(x, Box):
            return entries(self.state_of(x)).get(name)
        if not isinstance(x, External):
            return None
        if name in STORAGE and type(x.value).__module__.startswith("scipy.sparse"):
            self.externals.require(f"hasattr({x.name}, {PADDED!r}) is {hasattr(x.value, PADDED)}")
            if hasattr(x.value, PADDED):
                self.give_up("a sparse matrix stores zeros that SciPy would have dropped")
        if name in x.slots:
            return self.externals.part(x, name, True)
        pin = type(x.value).__module__.startswith("numpy.")  # the settings of `np.r_` and its kin
        if isinstance(found, types.MemberDescriptorType):
            return self.externals.part(x, name, True, pin=pin)
        if hasattr(x.value, "__dict__") and not hasattr(type(found), "__set__"):
            present = name in vars(x.value)
            self.externals.require(f"({self.externals.constant(name)} in vars({x.name})) is {present}")
            return self.externals.part(x, name, True, pin=pin) if present else None
        return None

    def bound(self, found: Any, x: Value, cls: type) -> Value:
        if isinstance(found, property):
            return self.call(Const(found.fget), [x], {})
        if isinstance(found, (staticmethod, classmethod)):
            return Partial(Const(found.__func__), [Const(cls)] if isinstance(found, classmethod) else [], {})
        if type(found) is types.FunctionType or found is object.__init__:
            return Partial(Const(found), [x], {})
        self.give_up("an attribute is a descriptor")

    def static_attribute(self, owner: Any, name: str) -> Value:
        home = (
            owner.__name__ if isinstance(owner, types.ModuleType) else getattr(owner, "__module__", "numpy")
        )
        value = getattr(owner, name, ABSENT)
        if home.partition(".")[0] in STABLE_LIBRARIES and value is not ABSENT:
            if callable(value) or isinstance(value, (types.ModuleType, float, int, str, type(None))):
                if self._externals is not None and not self.in_rule and type(value) is not types.MethodType:
                    self.externals.pin(owner, name, value)
                return Const(value)
        return self.externals.part(self.externals.root(owner), name, True)

    def set_attribute(self, x: Value, name: str, value: Value, plainly: bool = False) -> None:
        if not isinstance(x, Box) or x.cls in (None, list, dict):
            self.give_up("an object that came from outside is changed")
        assert x.cls is not None
        found = class_attribute(x.cls, name)
        if not plainly and python_method(x.cls, "__setattr__"):
            self.call(self.named_method(x, "__setattr__"), [Const(name), value], {})
        elif isinstance(found, property) and found.fset is not None:
            self.call(Const(self.class_member(x.cls, name).value.fset), [x, value], {})
        elif hasattr(type(found), "__set__") != isinstance(found, types.MemberDescriptorType) or (
            found is ABSENT and not x.cls.__dictoffset__
        ):
            self.give_up("an attribute is a descriptor")
        else:
            christen(value, name if is_name(name) else None)
            self.put(x, table(entries(self.state_of(x)) | {name: value}))

    def materialise(self, x: Value, seen: set[Box]) -> Atom:
        """A value that leaves the compiled code, as a real object."""
        if isinstance(x, External):
            return x.var()
        if is_stand_in(x):
            self.give_up("a container of the standard library is returned")
        if isinstance(x, Pack) and self.class_of(x):
            return Pack(x.cls, tuple(self.materialise(item, seen) for item in x.items))
        if isinstance(x, Box) and x.cls is not None:
            if x in seen or (x.frozen and isinstance(x.state, Pack)):
                self.give_up("a container is returned under two names")
            seen.add(x)
            state = self.materialise(self.state_of(x), seen)
            if x.cls in (list, dict):
                return state
            return self.emit(
                language.assemble, [Const(x.cls), state], Other(x.cls), Effect.VIEW, derived=True
            )
        return self.atom(x)


def is_stand_in(x: Value) -> bool:
    return isinstance(x, Box) and x.cls is not None and issubclass(x.cls, prelude.StandIn)


def is_axis(part: Atom) -> bool:
    """Whether a part of an index is an integer or a slice."""
    return inference.is_integer(part) or (isinstance(part, Pack) and part.cls is slice)


def is_whole(index: Atom) -> bool:
    whole = Pack(slice, (NONE, NONE, NONE))
    return all(same_atom(part, whole) or same_atom(part, Const(...)) for part in inference.parts_of(index))
