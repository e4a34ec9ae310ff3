"""Describes how to rebuild a dynamic call's arguments, which exist only at compile time, from plain operands."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from adjoint.analysis.aliasing import has_memory
from adjoint.ir.dynamic_calls import Build, Passing
from adjoint.ir.nodes import Atom, Const, Pack, Var, build
from adjoint.ir.types import Number, Other, Seq
from adjoint.runtime import language
from adjoint.specialize.core.opening import read_state
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    UNBOUND,
    Array,
    Box,
    Closure,
    External,
    Method,
    Opaque,
    Partial,
    Value,
    View,
    is_pack,
)
from adjoint.specialize.data.queries import class_of, is_stand_in, state_of


def _next_operand(operands: Iterator[object], made: dict[int, object]) -> object:
    return next(operands)


class _Constant:
    def __init__(self, value: object) -> None:
        self.value = value

    def __call__(self, operands: Iterator[object], made: dict[int, object]) -> object:
        return self.value


def _kept(key: int, make: Build) -> Build:
    """What is made for a call is watched, since a change to it would be lost. A function may be given an attribute."""
    return lambda operands, made: made.setdefault(key, make(operands, made))


def combined(function: Callable[[list[Any]], object], parts: Iterable[Build]) -> Build:
    """Most parts are constants, which are filled in once."""
    steps = list(parts)
    known = [step.value if isinstance(step, _Constant) else None for step in steps]
    others = [(k, step) for k, step in enumerate(steps) if not isinstance(step, _Constant)]
    if function is tuple and not others:
        return _Constant(tuple(known))

    def make(operands: Iterator[object], made: dict[int, object]) -> object:
        found = known.copy()
        for k, step in others:
            found[k] = next(operands) if step is _next_operand else step(operands, made)
        return function(found)

    return make


class Exports:
    def __init__(self, s: Specialiser) -> None:
        self.s = s
        self.operands: list[Atom] = []
        self.passing: list[Passing] = []
        self.boxes: dict[Box, int] = {}
        self.arrays: dict[int, Array | View] = {}
        self.unfinished: set[Box] = set()
        self.from_outside: list[External | Const] = []
        self.has_code = self.has_objects = False

    def value(self, x: Value) -> Build:
        s = self.s
        if isinstance(x, Const):
            self.from_outside += [x] if callable(x.value) or isinstance(x.value, types.ModuleType) else []
            return _Constant(x.value)
        if is_pack(x, Opaque):
            self.has_objects = True
            return self.operand(x.items[0], Passing.AS_IS)
        if isinstance(x, External):
            if hasattr(type(x.value), "__next__"):
                s.give_up("an iterator from outside could not be put back")
            self.from_outside.append(x)
            return self.operand(x.var(), Passing.AS_IS)
        if isinstance(x, (Array, View)):
            return self.array(x)
        if isinstance(x, Var):
            return self.numbers(x)
        if isinstance(x, Pack) and (cls := class_of(s, x)):
            return combined(
                tuple if cls is tuple else functools.partial(build, cls), map(self.value, x.items)
            )
        if isinstance(x, Box) and not is_stand_in(x):
            return self.container(x)
        if isinstance(x, Method):
            return combined(lambda parts: getattr(*parts), [self.value(x.owner), _Constant(x.name)])
        if isinstance(x, Partial):
            return _kept(id(x), self.partial(x))
        if isinstance(x, Closure):
            return _kept(id(x), self.closure(x))
        s.give_up(
            "an iterator, or a container of the standard library, goes to a call that cannot be followed"
        )

    def operand(self, atom: Atom, passing: Passing) -> Build:
        self.operands.append(atom)
        self.passing.append(passing)
        return _next_operand

    def array(self, x: Array | View) -> Build:
        """One with several names is passed once, so that `is` can tell."""
        if (key := id(x)) in self.arrays:
            return lambda operands, made: made[key]
        self.arrays[key] = x
        take = self.numbers(self.s.contents(x))
        return lambda operands, made: made.setdefault(key, take(operands, made))

    def numbers(self, var: Var) -> Build:
        typ = var.type
        is_plain = not isinstance(typ, Seq) or (typ.item is not None and typ.item.array is False)
        if not is_plain or (isinstance(typ, Other) and typ.maybe_active):
            self.s.give_up("a list of arrays, or a text, goes to a call that cannot be followed")
        if typ.maybe_active:
            return self.operand(var, Passing.ACTIVE)
        is_outside = isinstance(typ, Number) and any(leaf.var is var for leaf in self.s.externals.leaves)
        return self.operand(var, Passing.COPY if has_memory(var) and not is_outside else Passing.AS_IS)

    def container(self, box: Box) -> Build:
        """A list, a dict, an object or a cell. Each is built once, however many names it has."""
        if box in self.unfinished:
            self.s.give_up("a cyclic container goes to a call that cannot be followed")
        if box in self.boxes:
            number = self.boxes[box]
            return lambda operands, made: made[number]
        number = self.boxes[box] = len(self.boxes)
        self.unfinished.add(box)
        make = self.contents(box)
        self.unfinished.remove(box)
        return lambda operands, made: made.setdefault(number, make(operands, made))

    def contents(self, box: Box) -> Build:
        if box.cls is None:
            parts = [] if read_state(self.s, box) is UNBOUND else [self.value(box.state)]
            return combined(lambda found: types.CellType(*found), parts)
        make, cls = self.value(state_of(self.s, box)), box.cls
        self.has_code |= cls not in (list, dict)
        return make if cls in (list, dict) else combined(lambda found: language.assemble(cls, *found), [make])

    def partial(self, x: Partial) -> Build:
        count, keys = len(x.args), list(x.kwargs)
        is_method = isinstance(x.function, Const) and type(x.function.value) is types.FunctionType

        def bind(parts: list[Any]) -> object:
            if is_method and count == 1 and not keys:
                return types.MethodType(*parts)
            return functools.partial(parts[0], *parts[1 : count + 1], **dict(zip(keys, parts[count + 1 :])))

        self.has_code = True
        return combined(bind, map(self.value, [x.function, *x.args, *x.kwargs.values()]))

    def closure(self, f: Closure) -> Build:
        code, module, keys = f.code, language.module_of(f.scope), list(f.keyword_defaults)
        self.has_code = True
        return combined(
            lambda parts: language.make_function(code, module, parts[0], parts[1], dict(zip(keys, parts[2]))),
            [
                combined(tuple, map(self.value, f.cells)),
                combined(tuple, (self.value(f.defaults(k)) for k in range(f.default_count))),
                combined(tuple, (self.value(get()) for get in f.keyword_defaults.values())),
            ],
        )
