"""Turns statements of the IR into those of a kernel.

A write happens in place, as it does in NumPy. Any other array gets memory that belongs to its statement and
is used again in each pass, so an array that a loop carries is copied to memory that belongs to the loop.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.backends.kernel.library import algebra, indexing, ranges, sorting, special  # noqa: F401 (they fill the table)
from adjoint.backends.kernel.library.table import DTYPES, LOWERINGS, Call, dtype_of, is_mixed_integer, static
from adjoint.backends.kernel.loop_ir.builder import Builder, dims_of, literal
from adjoint.backends.kernel.loop_ir.names import BOOL, INT
from adjoint.backends.kernel.loop_ir.nodes import Array, Memory, Unsupported
from adjoint.backends.kernel.lowering.expansion import definition_of, expand
from adjoint.backends.kernel.lowering.list_stacks import ListGroup, Stack
from adjoint.backends.kernel.lowering.raising import check_as_python_does
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Effect, Op, Pack, Var, build
from adjoint.ir.polynomials import Poly, poly
from adjoint.ir.types import PYTHON_NUMBERS, Number, Seq, Shape
from adjoint.runtime import arrays, language

SIGNS = {ops.set_item: 0, ops.add_item: 1, ops.add_at: 1, ops.sub_item: -1}
TRIAL = object()
DEEPEST_EXPANSION = 4
"""A definition may call its own function, for a simpler case or for the very same one."""
signature = functools.cache(inspect.signature)


class RestartLowering(Exception):
    """The plan has changed, so lowering must start over."""


@dataclass
class Facts:
    """What the analyses know of the code around a kernel."""

    families: dict[Var, ListGroup]
    visible: set[Var]
    """The variables that may be in memory whose changes f's caller can see."""
    written: set[Var]
    """Those that the user writes to, at once or later."""
    moves: set[Var]
    escaping: set[Var] = field(default_factory=set)
    """Those whose memory general code may go on to write to, so that a copy is not as good as an alias."""
    primal: set[Var] = field(default_factory=set)
    """Those that f itself computes, whose precision must be f's."""
    has_twin: bool = True
    """Whether a kernel that gives up is run again as NumPy."""


@dataclass
class Plan:
    """What earlier attempts have found out."""

    resized: set[Var] = field(default_factory=set)
    """The carried arrays whose shapes change."""
    overwritten: set[Var] = field(default_factory=set)
    """The arguments that are written to."""
    expanded: dict[Op, Block | None] = field(default_factory=dict)
    """The calls that have been inlined. Each attempt must meet the same variables in them."""


def constant(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(constant, value))
    if type(value) is slice:
        return slice(*map(constant, (value.start, value.stop, value.step)))
    if type(value) is int and abs(value) >= 2**63:
        raise Unsupported("an integer does not fit in 64 bits")
    if isinstance(value, (bool, int, float, complex, np.number, np.bool_)):
        if np.dtype(type(value)) not in DTYPES:
            raise Unsupported(f"it has numbers of type {type(value).__name__}")
        return literal(value, np.dtype(type(value)))
    return value


def is_sequence(value: Any) -> bool:
    return isinstance(value, (tuple, list))


def range_of(bounds: tuple[Poly, ...]) -> tuple[Poly, ...]:
    """The start, stop and step of `range(*bounds)`."""
    return (poly(0), *bounds, poly(1)) if len(bounds) == 1 else (*bounds, poly(1))[:3]


def name_of(function: Any) -> str:
    return getattr(function, "__name__", None) or getattr(function, "name", "a call")


class Operations:
    def __init__(self, facts: Facts, plan: Plan, guesses: bool) -> None:
        self.b, self.facts, self.plan = Builder(guesses), facts, plan
        self.values: dict[Var, Any] = {}
        self.arguments: dict[Memory, Var] = {}
        self.leaving: set[ListGroup] = set()
        """The lists that cross the kernel's boundary."""
        self.is_trying = False
        self.expansions = 0
        """How many definitions the present statement is inside."""
        special.define_special_functions()

    def argument(self, var: Var) -> Any:
        raise NotImplementedError

    def block(self, block: Block) -> list[Any]:
        raise NotImplementedError

    def value(self, atom: Atom) -> Any:
        if isinstance(atom, Const):
            return constant(atom.value)
        if isinstance(atom, Pack):
            if atom.cls not in (tuple, list, slice):
                raise Unsupported(f"it makes a {atom.cls.__name__}")
            return build(atom.cls, [*map(self.value, atom.items)])
        if atom not in self.values:
            with self.b.inside(self.b.top):
                self.values[atom] = self.argument(atom)
        return self.values[atom]

    def bind(self, var: Var, value: Any) -> None:
        """Gives a value the form that its type promises."""
        b, typ = self.b, var.type
        if isinstance(typ, Number):
            if isinstance(value, (tuple, list, Stack)) or typ.rank not in (None, len(dims_of(value))):
                raise Unsupported("the rank of an array is not known")
            if not dims_of(value):
                value = b.cast(b.load(value), dtype_of(typ))
            elif value.dtype not in typ.dtypes:
                raise Unsupported("the type of an array's elements is not known")
            for n, known in zip(dims_of(value), typ.shape or ()):
                if known == 1 and b.guesses:
                    b.same(n, poly(1), "check_guess")
            name: Any = (
                value.pointer
                if isinstance(value, Array)
                else value.name
                if isinstance(value, Poly)
                else value
            )
            if getattr(name, "hint", "") is None:
                name.hint = var.name
        elif isinstance(typ, Seq) and not isinstance(value, Stack):
            items, value = value, self.new_list(var)
            if not isinstance(items, (list, tuple, Array)):
                raise Unsupported("it makes a list in a way that is not compiled")
            with self.each(items) as each:
                for item in each:
                    value.push(b, item)
        self.values[var] = value

    @contextmanager
    def each(self, items: Any) -> Iterator[Any]:
        if not isinstance(items, Array):
            yield items
            return
        with self.b.loop(poly(0), items.dims[0]) as i:
            yield [
                Array(items.pointer, items.offset + i * items.strides[0], items.dims[1:], items.strides[1:])
            ]

    def new_list(self, var: Var, is_private: bool = True) -> Stack:
        family = self.facts.families[var]
        stack = Stack(self.b, family, is_private and family not in self.leaving).open(self.b)
        stack.elements.hint = var.name
        return stack

    def settled(self, target: Any) -> Array:
        if not dims_of(target):
            raise Unsupported("it writes to an array of no dimensions")
        return self.b.settled(target)

    def writable(self, target: Any) -> Array:
        target = self.settled(target)
        found = {self.arguments[memory] for memory in target.pointer.memories if memory in self.arguments}
        if not found <= self.plan.overwritten:
            self.plan.overwritten |= found
            raise RestartLowering
        return target

    def operation(self, op: Op) -> None:
        b, scope, floor = self.b, self.b.scope, self.b.floor
        try:
            self.by_lowering(op)
        except Unsupported as reason:
            b.scope, b.floor = scope, floor
            # Outside loops, NumPy's own code is as fast, and need not be compiled. A check would split a kernel.
            is_worth_it = b.is_in_loop or not op.results
            if not (is_worth_it and definition_of(op)) or self.expansions > DEEPEST_EXPANSION:
                raise
            self.expansions += 1
            try:
                self.by_definition(op)
            except Unsupported:
                raise reason from None  # it names what the user wrote
            finally:
                self.expansions -= 1

    def by_definition(self, op: Op) -> None:
        if op not in self.plan.expanded:
            self.plan.expanded[op] = expand(op)
        if (block := self.plan.expanded[op]) is None:
            raise Unsupported
        (result,) = self.block(block)

        def own(x: Any) -> Any:
            """A definition may give a view where the function gives a new array."""
            if is_sequence(x):
                return type(x)(map(own, x))
            return self.b.copy(x) if isinstance(x, Array) and op.effect is not Effect.VIEW else x

        for var, value in zip(op.results, own([result] if len(op.results) == 1 else result), strict=True):
            self.bind(var, value)

    def by_lowering(self, op: Op) -> None:
        fn, call = op.fn, Call(self.b, op)
        if fn in (ops.enter, ops.leave, np.errstate, language.Trial) and self.b.scope.depth:
            if traps_errors(op) or any(
                self.value(arg) not in (None, TRIAL) for arg in op.args if fn is ops.enter
            ):
                raise Unsupported("it has a `with`")
            self.is_trying = fn is ops.enter and self.value(op.args[0]) is TRIAL
            self.values.update(dict.fromkeys(op.results, TRIAL if fn is language.Trial else None))
            return
        if fn is getattr and self.values.get(op.args[0]) is TRIAL:  # type: ignore[arg-type]
            # Whatever would raise makes the kernel give up, so no handler is ever chosen.
            self.values[op.results[0]] = poly(-1) if op.args[1].value == "handler" else None  # type: ignore[union-attr]
            return
        if self.is_trying and any(PYTHON_NUMBERS & getattr(var.type, "scalars", set()) for var in op.results):
            raise Unsupported("it catches the errors of Python's own arithmetic")
        if fn is len and getattr(span := op.args[0], "cls", None) is range:
            bounds = call.shape([*map(self.value, span.items)])  # type: ignore[union-attr]
            return self.bind(op.results[0], indexing.count_of(self.b, *range_of(bounds)))
        is_own = fn in (
            language.is_in,
            ops.bind,
            ops.keep,
            ops.project,
            operator.getitem,
            list,
            arrays.add_lists,
        )
        if not (is_own or op.effect.name == "WRITE" or fn in LOWERINGS):
            name = op.args[1].value if fn is getattr and isinstance(op.args[1], Const) else name_of(fn)
            raise Unsupported(f"`{name}` has no native form")
        args, kwargs = [*map(self.value, op.args)], {key: self.value(x) for key, x in op.kwargs.items()}
        if args and isinstance(args[0], Stack) and (result := self.on_list(call, *args)) is not None:
            results = list(result)
        elif fn in (ops.bind, ops.keep, list):
            results = args[:1]
        elif fn is ops.project:
            results = list(args[0]) if isinstance(args[0], (tuple, list)) else []
        elif fn is language.is_in or (fn in (operator.eq, operator.ne) and all(map(is_sequence, args))):
            results = [self.compare(call, *args)]
        elif fn is operator.getitem:
            results = [self.subscript(call, *args)]
        elif fn in SIGNS:
            indexing.write(call, self.writable(args[0]), args[1], args[2], SIGNS[fn])
            results = args[:1]
        elif fn in ops.IN_PLACE and ops.IN_PLACE[fn] in LOWERINGS:
            results = [self.in_place(call, *args)]
        else:
            lowering = LOWERINGS.get(fn)
            try:
                signature(lowering).bind(call, *args, **kwargs)  # type: ignore[arg-type]
            except TypeError:
                raise Unsupported(f"`{name_of(fn)}` is not compiled with these arguments") from None
            results = [lowering(call, *args, **kwargs)]  # type: ignore[misc]
            check_as_python_does(self.b, op, args, results[0], self.facts.has_twin)
            results = results[0] if len(op.results) > 1 else results
        if len(results) < len(op.results):
            raise Unsupported(f"`{name_of(fn)}` has no native form")
        for var, value in zip(op.results, results):
            self.bind(var, value)
            if is_mixed_integer(var.type) and not (is_own or fn in (ops.pop, min, max)):
                self.check_narrow(var)

    def check_narrow(self, var: Var) -> None:
        """Whether a result wraps around depends on a type that the kernel does not keep."""
        limits = np.iinfo(var.type.common_dtype)  # type: ignore[union-attr]
        value = self.values[var]
        self.b.ensure(self.b.let(BOOL, f"({limits.min} <= {{}}) & ({{}} <= {limits.max})", value, value))

    def subscript(self, call: Call, whole: Any, index: Any) -> Any:
        if isinstance(whole, (tuple, list)):
            if isinstance(index, slice):
                return whole[slice(*static((index.start, index.stop, index.step)))]
            if (k := call.integer(index).constant) is not None and -len(whole) <= k < len(whole):
                return whole[k]
        return indexing.read(call, call.array(whole), index)

    def compare(self, call: Call, left: Any, right: Any) -> Any:
        """Equality of two shapes, or an integer's membership of one."""
        b, is_member = self.b, call.op.fn is language.is_in
        if not is_sequence(right):
            raise Unsupported("it looks for an item in something that is not a tuple")
        result = literal(not is_member and type(left) is type(right) and len(left) == len(right), BOOL)
        for m, n in zip([left] * len(right) if is_member else left, right):
            template = f"{{}} {'|' if is_member else '&'} ({{}} == {{}})"
            result = b.let(BOOL, template, result, call.integer(m), call.integer(n))
        return b.let(BOOL, "not {}", result) if call.op.fn is operator.ne else result

    def in_place(self, call: Call, target: Any, operand: Any) -> Any:
        op, b = call.op, self.b
        if isinstance(target, Stack):
            raise Unsupported("it extends a list")
        if not dims_of(target) and op.args[0] in self.facts.visible:
            raise Unsupported("it writes to an array of no dimensions")
        plain = Op(op.results, ops.IN_PLACE[op.fn], op.args)
        if dims_of(target):
            dtype = np.result_type(target.dtype, (operand := call.number(operand)).dtype)
            if dtype.kind != target.dtype.kind or (op.fn is operator.itruediv and dtype.kind not in "fc"):
                raise Unsupported("an operation in place changes the type of an array")
        result = LOWERINGS[plain.fn](Call(b, plain), target, operand)
        if not dims_of(target):
            return result
        b.assign(self.writable(target), result)
        return target

    def on_list(self, call: Call, stack: Stack, *args: Any) -> tuple[Any, ...] | None:
        b, fn, results = self.b, call.op.fn, call.op.results
        if fn is ops.append:
            stack.push(b, call.shape(args[0]) if stack.is_shape else call.number(args[0]))
            return (stack,)
        if fn is ops.pop:
            item, typ = stack.pop(b), results[1].type
            for n, known in zip(item, typ.dims or ()) if isinstance(typ, Shape) else ():
                if known == 1 and b.guesses:
                    b.same(n, poly(1), "check_guess")
            return stack, item
        if fn in (list, arrays.snapshot, arrays.own, arrays.zeros_for, arrays.add_lists):
            copy = self.new_list(results[0], is_private=False)
            copy.fill(b, stack, with_zeros=fn is arrays.zeros_for)
            if fn is arrays.add_lists:
                if not isinstance(args[0], Stack):
                    raise Unsupported("it adds lists of different kinds")
                target, more = (part.contents(b, part.elements) for part in (copy, args[0]))
                b.assign(target, more, adds=True)
            return (copy,)
        if fn is operator.getitem and isinstance(args[0], slice):
            return (indexing.read(call, stack.view(b), args[0]),)
        if fn is operator.getitem:
            return (b.copy(stack.item(b, call.integer(args[0]))),)
        if fn is ops.set_item:
            stack.replace(b, call.integer(args[0]), call.number(args[1]))
            return (stack,)
        if fn in SIGNS:
            if stack.dtype == INT:
                raise Unsupported("it adds to a list of integers")
            indexing.write(call, stack.item(b, call.integer(args[0])), (), args[1], SIGNS[fn])
            return (stack,)
        return None


def traps_errors(op: Op) -> bool:
    actions = [getattr(arg, "value", None) for arg in op.kwargs.values()]
    return op.fn is np.errstate and any(action not in ("ignore", "warn") for action in actions)
