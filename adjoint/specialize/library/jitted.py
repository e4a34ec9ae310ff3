"""Inlines functions that are under `numba.njit`, with Numba's meaning."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from adjoint.analysis.inference import is_integer, parts_of
from adjoint.ir.guards import Apply, Constant, Same
from adjoint.ir.nodes import Block, Const, Effect, Op, Pack, Var, pack, walk
from adjoint.ir.types import Number, Seq, Shape, is_single
from adjoint.jitted import calls, frozen, unified
from adjoint.jitted.route import UNKNOWN, WORD
from adjoint.runtime import language
from adjoint.specialize.core.opening import opened
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Array, Box, Callee, External, Method, Value, View, lift
from adjoint.specialize.data.operands import are_fixed, as_atom
from adjoint.specialize.data.queries import items_of, number_type
from adjoint.specialize.interpreter.calls import JITTED, handles
from adjoint.specialize.interpreter.effects import draw_random

COUNT_BITS = 31
"""The bits of a length or of a loop's counter. Memory and time keep those small."""
DEEPEST_BOUND = 8


@dataclass
class CompileTimeRoute:
    s: Specialiser

    def call(self, f: Callee, /, *args: Value, **kwargs: Value) -> Value:
        return self.s.call(Const(f), list(args), kwargs)

    def as_libm(self, f: np.ufunc, /, *args: Value) -> Value:
        result = self.call(f, *args)
        if isinstance(result, Var) and (op := self.s.defs.get(result)) is not None and op.fn is f:
            op.is_libm = True
        return result

    def draw(self, compiled: Callee, f: Callee, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
        stand_in = getattr(np.random.RandomState(0), f.__name__, None)
        if stand_in is None or f.__name__ == "shuffle":
            self.s.give_up(f"jitted code draws by `{f.__name__}`")
        return draw_random(self.s, Const(compiled), stand_in, [], list(args), kwargs)

    def unfollowed(self, compiled: Callee, f: Callee, x: Value) -> Value:
        s = self.s
        if s.externals.is_standalone:
            s.give_up(f'`{f.__name__}` orders ties in Numba\'s own way: pass it `kind="mergesort"`')
        if (typ := self.type_of(x)) is None:
            s.give_up(f"`{f.__name__}` is given something other than an array")
        return s.wrap(s.emit(compiled, [as_atom(s, x)], Number(frozenset({np.int64}), typ.shape, True)))

    def constant(self, value: object) -> Value:
        return lift(value)

    def known(self, x: Value) -> Any:
        return x.value if isinstance(x, Const) else UNKNOWN

    def type_of(self, x: Value) -> Number | None:
        return number_type(self.s, x)

    def items(self, x: Value) -> Sequence[Value] | None:
        is_tuple = type(x.value) is tuple if isinstance(x, External) else getattr(x, "cls", None) is tuple
        return items_of(self.s, x) if is_tuple else None

    def tuple_of(self, items: Sequence[Value]) -> Value:
        return pack(*items)

    def numba_type(self, x: Value) -> Any:
        if isinstance(x, Const) and self.type_of(x) is None:
            return calls.type_of(x.value)
        x = opened(self.s, x)
        state = x.state if isinstance(x, Box) and x.cls is list else x
        if isinstance(state, Pack) and (issubclass(state.cls, tuple) or (state.cls is list and state.items)):
            types = [*map(self.numba_type, state.items)]
            if state.cls is not list or len(set(types)) == 1:
                return calls.sequence_type(state.cls, types)
        if isinstance(state, Var) and isinstance(state.type, Seq):
            return calls.sequence_type(list, [self.type_of_number(state.type.item)])
        return self.type_of_number(self.type_of(x))

    def type_of_number(self, typ: Number | None) -> Any:
        if typ is None or typ.array is None or typ.rank is None:
            self.s.give_up("Numba chooses by a type that is known only at run time")
        dtype = np.result_type(*typ.dtypes)
        return calls.type_of(np.empty((0,) * typ.rank, dtype) if typ.array else dtype.type(0))

    def has_singles(self, x: Value) -> bool:
        """What comes from outside is guarded once it is read."""
        if isinstance(x, (External, Const)):
            return unified.has_singles(x.value)
        state = x.state if isinstance(x, Box) and x.cls is list else x
        if isinstance(state, Pack):
            return any(map(self.has_singles, state.items))
        if isinstance(state, Var) and isinstance(state.type, Seq):
            return is_single(state.type.item)
        return is_single(self.type_of(x))

    def bits(self, x: Value, depth: int = 0) -> int:
        s = self.s
        if isinstance(x, Const):
            return int(x.value).bit_length() if isinstance(x.value, (int, np.integer)) else WORD
        if not isinstance(x, Var) or depth > DEEPEST_BOUND or getattr(x.type, "scalars", None) != {int}:
            return WORD
        if x in s.counters:
            return COUNT_BITS
        if (op := s.defs.get(x)) is None:
            return self.bits_on_entry(x)
        if op.fn in (len, np.size) or (op.fn is operator.getitem and isinstance(op.args[0].type, Shape)):
            return COUNT_BITS
        found = [self.bits(arg, depth + 1) for arg in op.args]
        if op.fn in (operator.add, operator.sub, operator.mul):
            return min(sum(found) if op.fn is operator.mul else max(found) + 1, WORD)
        if op.fn in (operator.neg, operator.floordiv, operator.rshift, operator.mod):
            return found[-1 if op.fn is operator.mod else 0]
        return WORD

    def bits_on_entry(self, x: Var) -> int:
        """The guard checks the size of an integer from outside."""
        for leaf in self.s.externals.leaves:
            if leaf.var is x and type(leaf.value) is int:
                limits = [n for n in (COUNT_BITS, WORD) if leaf.value.bit_length() <= n]
                for n in limits[:1] or [WORD]:
                    self.s.compiled_in[Apply(operator.lt, Apply(abs, leaf.source), 2**n)] = bool(limits)
                if limits[:1] == [WORD]:
                    self.s.compiled_in[Apply(operator.lt, Apply(abs, leaf.source), 2**COUNT_BITS)] = False
                return limits[0] if limits else WORD + 1
        return WORD

    def varies(self, *values: Value) -> bool:
        return not are_fixed(self.s, list(values))

    def may_overlap(self, a: Value, b: Value) -> bool:
        """Rows and columns of one array are the same or apart."""

        def root(x: Value) -> Value:
            return root(x.base) if isinstance(x, View) else x

        def is_line(x: Value) -> bool:
            return isinstance(x, View) and x.function is None and any(map(is_integer, parts_of(x.args[0])))

        return a is not b and root(a) is root(b) and not (is_line(a) and is_line(b))

    def refuse(self, cause: str, way_out: str) -> NoReturn:
        self.s.give_up(cause)


@handles(JITTED)
def call_from_python(s: Specialiser, f: Callee, /, *args: Value, **kwargs: Value) -> Value:
    """Inside a loop it is inlined even if nothing is differentiated, so that the loop can be compiled."""
    restore, start = s.restorer(), len(s.stmts)
    may_run = (
        s.iteration_began < 0 and not kwargs and not s.externals.is_standalone and are_fixed(s, list(args))
    )
    before = [as_atom(s, x) for x in args] if may_run else []
    had_loop, result = s.externals.has_jitted_loop, _inline(s, f, args, kwargs)
    operations = (op for op in walk(Block(s.stmts[start:])) if isinstance(op, Op))
    if may_run and all(op.effect is not Effect.OPAQUE for op in operations):
        are_unwritten = all(number_type(s, x) and as_atom(s, x) is atom for x, atom in zip(args, before))
        if are_unwritten:
            if (typ := _result_type(s, f, args, result)) is not None:
                compiled_in = s.compiled_in
                restore()
                s.compiled_in, s.externals.has_jitted_loop = compiled_in, had_loop
                return s.wrap(s.emit(f, before, typ))
    return result


def _result_type(s: Specialiser, f: Callee, args: Sequence[Value], inlined: Value) -> Number | None:
    """That of a number or a new array, if Numba's own type for it agrees."""
    typ = number_type(s, inlined)
    if typ is None or typ.maybe_active or len(typ.scalars) > 1 or typ.array is None:
        return None
    if typ.array and getattr(s.defs.get(as_atom(s, inlined)), "effect", Effect.VIEW) is Effect.VIEW:
        return None
    if any(len(given.scalars) > 1 or given.array is None for x in args if (given := number_type(s, x))):
        return None
    if any(inlined is x for x in args) or isinstance(inlined, Const):
        return None
    try:
        found = calls.result_type(f, [*map(CompileTimeRoute(s).numba_type, args)])
    except Exception:  # the general translation makes the call, which raises it again
        s.give_up(f"Numba cannot compile `{f.__name__}`")
    shape = typ.shape and (None,) * len(typ.shape)
    return Number(typ.scalars, shape, typ.array) if calls.fits(typ, found) else None


def _inline(s: Specialiser, f: Callee, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    verdict, externals = frozen.verdict_on(f), s.externals
    data = [read for read in verdict.reads if read.is_data]
    if data or verdict.stale:
        about = f"what `{f.__name__}` reads from outside"
        s.guard.require(Same(Apply(frozen.is_stale, Constant(f)), bool(verdict.stale), about))
    if verdict.stale:
        s.give_up(verdict.stale[0])
    try:
        result = calls.from_python(CompileTimeRoute(s), f, args, kwargs)
    except calls.NoMatch as error:
        s.give_up(str(error))
    assigned = {name for owner in s.changed for name in owner.slots}
    leaves = [leaf for leaf in externals.leaves if any(leaf.value is read.value for read in data)]
    is_written = any(isinstance(leaf.box, Array) and leaf.box.state is not leaf.var for leaf in leaves)
    is_assigned = any(
        (read.name if isinstance(read.holder, dict) else "cell_contents") in assigned for read in data
    )
    if is_written or is_assigned or any(leaf.is_active for leaf in leaves):
        s.give_up("something changes that Numba compiles in as a constant")
    return result


@handles(language.as_compiled)
def call_inside(s: Specialiser, _: object, model: Const, f: Value, /, *args: Value, **kwargs: Value) -> Value:
    s.externals.has_jitted_loop |= s.iteration_began >= 0
    if isinstance(f, Method) and f.name == "argsort":
        args, f = (f.owner, *args), Const(np.argsort)
    if isinstance(f, External) and calls.is_compiled_otherwise(f.value):
        s.guard.require(Same(f.source, f.value))
    elif not isinstance(f, Const):
        return s.call(f, list(args), calls.own_keywords(kwargs))
    try:
        return calls.from_jitted(CompileTimeRoute(s), model.value, f.value, args, kwargs)
    except calls.NoMatch as error:
        s.give_up(str(error))
