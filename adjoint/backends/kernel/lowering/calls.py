"""Lowers one call: by the library's table, or as a subscript, a write or an operation on a list."""

from __future__ import annotations

import functools
import inspect
import operator

import numpy as np

from adjoint.backends.kernel.library import algebra, indexing, ranges, sorting  # noqa: F401 (they fill the table)
from adjoint.backends.kernel.library.dtypes import is_mixed_integer
from adjoint.backends.kernel.library.indices import count_of
from adjoint.backends.kernel.library.list_stacks import Stack
from adjoint.backends.kernel.library.table import LOWERINGS, Call, static
from adjoint.backends.kernel.loop_ir.nodes import Array, Dims, Numeric, Scalar, dims_of, literal
from adjoint.backends.kernel.loop_ir.operations import BOOL, INT, Opcode, X, Y, Z
from adjoint.backends.kernel.lowering.raising import check_as_python_does
from adjoint.backends.kernel.lowering.state import State
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir import ops
from adjoint.ir.nodes import Const, Effect, Op, Pack, Var
from adjoint.ir.polynomials import poly
from adjoint.ir.types import PYTHON_NUMBERS, Number, Shape
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.runtime import arrays, language

SIGNS = {ops.set_item: 0, ops.add_item: 1, ops.add_at: 1, ops.sub_item: -1}
TRIAL = object()
OWN = (language.is_in, ops.bind, ops.keep, ops.project, operator.getitem, list, arrays.add_lists)
"""What is lowered here, besides the writes."""
signature = functools.cache(inspect.signature)


def range_of(bounds: Dims) -> Dims:
    """The start, stop and step of `range(*bounds)`."""
    return (poly(0), *bounds, poly(1)) if len(bounds) == 1 else (*bounds, poly(1))[:3]


def name_of(function: object) -> str:
    return getattr(function, "__name__", None) or getattr(function, "name", "a call")


def lower_call(s: State, op: Op) -> None:
    fn, call = op.fn, Call(s.b, op)
    if fn in (ops.enter, ops.leave, np.errstate, language.Trial) and s.b.scope.depth:
        if traps_errors(op) or any(s.value(arg) not in (None, TRIAL) for arg in op.args if fn is ops.enter):
            raise Unsupported("it has a `with`")
        s.is_trying = fn is ops.enter and s.value(op.args[0]) is TRIAL
        s.values.update(dict.fromkeys(op.results, TRIAL if fn is language.Trial else None))
        return
    if fn is getattr and isinstance(owner := op.args[0], Var) and s.values.get(owner) is TRIAL:
        # Whatever would raise makes the kernel give up, so no handler is ever chosen.
        s.values[op.results[0]] = poly(-1) if s.value(op.args[1]) == "handler" else None
        return
    if s.is_trying and any(PYTHON_NUMBERS & getattr(var.type, "scalars", set()) for var in op.results):
        raise Unsupported("it catches the errors of Python's own arithmetic")
    if fn is len and isinstance(span := op.args[0], Pack) and span.cls is range:
        bounds = call.shape([*map(s.value, span.items)])
        return s.bind(op.results[0], count_of(s.b, *range_of(bounds)))
    if not (fn in OWN or op.effect is Effect.WRITE or fn in LOWERINGS):
        name = op.args[1].value if fn is getattr and isinstance(op.args[1], Const) else name_of(fn)
        if op.where and op.where.span and name not in op.where.text:  # a helper, which the user never wrote
            name = op.where.text[slice(*op.where.span)]
        raise Unsupported(f"`{name}` has no native form")
    args, kwargs = [*map(s.value, op.args)], {key: s.value(x) for key, x in op.kwargs.items()}
    if args and isinstance(args[0], Stack) and (result := on_list(s, call, args[0], *args[1:])) is not None:
        results = list(result)
    elif fn in (ops.bind, ops.keep, list):
        results = args[:1]
    elif fn is ops.project:
        results = list(args[0]) if isinstance(args[0], (tuple, list)) else []
    elif fn is language.is_in or (
        fn in (operator.eq, operator.ne) and all(isinstance(x, (tuple, list)) for x in args)
    ):
        results = [compare(call, *args)]
    elif fn is operator.getitem:
        results = [subscript(call, *args)]
    elif fn in SIGNS:
        indexing.write(call, s.writable(args[0]), args[1], args[2], SIGNS[fn])
        results = args[:1]
    elif fn in ops.IN_PLACE and ops.IN_PLACE[fn] in LOWERINGS:
        results = [in_place(s, call, *args)]
    else:
        if op.effect is Effect.VIEW and not has(fn, Trait.ALWAYS_VIEW):
            if op.results[0] in s.facts.written and op.results[0] in s.facts.visible:
                raise Unsupported(
                    f"whether `{name_of(fn)}` gives a view to write to depends on the caller's layout"
                )
        try:
            signature(LOWERINGS[fn]).bind(call, *args, **kwargs)
        except (KeyError, TypeError):
            raise Unsupported(f"`{name_of(fn)}` is not compiled with these arguments") from None
        found = LOWERINGS[fn](call, *args, **kwargs)
        check_as_python_does(s.b, op, args, found, s.facts.has_fallback)
        results = found if len(op.results) > 1 else [found]
    if len(results) < len(op.results):
        raise Unsupported(f"`{name_of(fn)}` has no native form")
    for var, value in zip(op.results, results):
        s.bind(var, value)
        if (
            isinstance(var.type, Number)
            and is_mixed_integer(var.type)
            and not (fn in OWN or fn in (ops.pop, min, max))
        ):
            # Whether a result wraps around depends on a type that the kernel does not keep.
            limits = np.iinfo(var.type.common_dtype)
            s.b.ensure(Opcode.LESS_EQUAL(limits.min, X) & (X <= limits.max), s.scalar(var))


def subscript(call: Call, whole: object, index: object) -> object:
    if isinstance(whole, (tuple, list)):
        if isinstance(index, slice):
            return whole[slice(*static((index.start, index.stop, index.step)))]
        if (k := call.integer(index).constant) is not None and -len(whole) <= k < len(whole):
            return whole[k]
    return indexing.read(call, call.array(whole), index)


def compare(call: Call, left: object, right: object) -> Scalar:
    """Equality of two shapes, or an integer's membership of one."""
    b, is_member = call.b, call.op.fn is language.is_in
    if not isinstance(right, (tuple, list)):
        raise Unsupported("it looks for an item in something that is not a tuple")
    items = left if isinstance(left, (tuple, list)) and not is_member else [left] * len(right)
    result = literal(not is_member and type(left) is type(right) and len(items) == len(right), BOOL)
    for m, n in zip(items, right):
        result = b.let(
            BOOL, X | Y.eq(Z) if is_member else X & Y.eq(Z), result, call.integer(m), call.integer(n)
        )
    return b.let(BOOL, Opcode.NOT, result) if call.op.fn is operator.ne else result


def in_place(s: State, call: Call, target: object, operand: object) -> Numeric:
    op, b = call.op, s.b
    if isinstance(target, Stack):
        raise Unsupported("it extends a list")
    if not dims_of(target) and op.args[0] in s.facts.visible:
        raise Unsupported("it writes to an array of no dimensions")
    plain = Op(op.results, ops.IN_PLACE[op.fn], op.args)
    if isinstance(target, Array) and target.dims:
        dtype = np.result_type(target.dtype, (operand := call.number(operand)).dtype)
        if dtype.kind != target.dtype.kind or (op.fn is operator.itruediv and dtype.kind not in "fc"):
            raise Unsupported("an operation in place changes the type of an array")
    result = LOWERINGS[plain.fn](Call(b, plain), target, operand)
    if not dims_of(target):
        return result
    b.assign(s.writable(target), result)
    return call.number(target)


def on_list(s: State, call: Call, stack: Stack, *args: object) -> tuple[object, ...] | None:
    b, fn, results = s.b, call.op.fn, call.op.results
    if fn is ops.append:
        stack.push(b, call.shape(args[0]) if stack.is_shape else call.number(args[0]))
        return (stack,)
    if fn is ops.pop:
        item, typ = stack.pop(b), results[1].type
        if isinstance(typ, Shape) and isinstance(item, tuple):
            s.guess_ones(item, typ.dims or ())
        return stack, item
    if fn in (list, arrays.snapshot, arrays.own, arrays.zeros_for, arrays.add_lists):
        copy = s.new_list(results[0], is_private=False)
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
