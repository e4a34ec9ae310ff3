"""Runs scalar loops on Python's floats, whose arithmetic takes a third of the time of NumPy's.

A value is *loose* if it should be one of NumPy's scalars but may now be Python's. Addition, multiplication
and comparison give the same numbers either way. Division and powers get spellings that do not raise, and
anything else is given NumPy's scalar again.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from adjoint.analysis import inference
from adjoint.analysis.activity import joins, reachable
from adjoint.analysis.aliasing import has_memory
from adjoint.analysis.inference import is_doubles
from adjoint.analysis.raising import (
    POWERS,
    is_either,
    raises_on_some_paths,
    tells_bools_apart,
)
from adjoint.backends.python.tuning.float_lists import private_lists
from adjoint.backends.python.tuning.libm import use_math, use_math_hypot
from adjoint.ir import ops
from adjoint.ir.builder import is_ordinary
from adjoint.ir.calls import is_call
from adjoint.ir.nodes import (
    TRUE,
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    free_variables,
    is_static,
    is_tape,
    map_atom,
    map_operands,
    operands_of,
    pack,
    static_value,
    substitute,
    variables,
    walk,
)
from adjoint.ir.ops import DIVISIONS
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import PYTHON_NUMBERS, Number, Other, Seq
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.optimize.number_origins import Origins
from adjoint.runtime import floats, products
from adjoint.runtime.modules import defining_module

WRITES = (ops.set_item, ops.add_item, ops.sub_item)
WIDE = {np.dtype(float), np.dtype(int), np.dtype(bool)}
FEWEST_PASSES = 8
STEPS_PER_CONVERSION = 2
"""To convert a number takes about as long as Python's floats save in so many operations."""


def use_python_floats(functions: list[Function], is_callee: bool) -> bool:
    """Says whether any loop has changed. Other code goes on computing with a callee's results."""
    stmts = [stmt for function in functions for stmt in walk(function.body)]
    if any(getattr(stmt, "fn", None) is np.errstate or tells_bools_apart(stmt) for stmt in stmts):
        return False
    loose: set[Var] = set()
    for function in functions:
        _convert_formula(function, loose) if function.is_formula else _convert_loops(function.body, loose)
    if not loose:
        return False
    lists = private_lists(functions)
    _spread(loose, [stmt for function in functions for stmt in walk(function.body)], lists)
    if any(getattr(stmt, "is_libm", False) for stmt in stmts):
        for function in functions:
            use_math(function.body)
    if functions[-1].is_pullback:
        use_math_hypot(functions[-1].body)
    _keep_pythons_errors(functions[0], loose, lists, is_callee and not functions[0].is_formula)
    for function in functions:
        _tighten(function.body, loose, lists)
        out, body = function.body.outs[0], function.body
        if function is not functions[-1]:  # what is saved stays loose
            assert isinstance(out, Pack)
            body.outs = [pack(_tightened(out.items[0], loose, body.stmts), *out.items[1:])]
        elif not function.is_formula:
            body.outs = [_tightened(out, loose, body.stmts)]
    return True


def _is_double(atom: Atom) -> bool:
    typ = atom.type
    return isinstance(typ, Number) and typ.array is False and typ.scalars - {float} == {np.float64}


def _is_access(op: Op) -> bool:
    """Whether it reads or writes one element of an array of float64."""
    if not ((op.fn is operator.getitem or op.fn in WRITES) and is_doubles(op.args[0])):
        return False
    parts = inference.parts_of(op.args[1])
    if len(parts) != len(shape_of(op.args[0]) or ()) or not all(map(inference.is_integer, parts)):
        return False
    return all(
        isinstance(x.type, Number) and x.type.dtypes <= WIDE and not has_memory(x) for x in op.args[2:]
    )


def _is_scalar(loop: Loop) -> bool:
    """Whether it makes no array, and uses those of float64 only an element at a time. A callee is given NumPy's."""
    if loop.over is not None and not isinstance(loop.over, Pack):
        return False
    for stmt in walk(Block([loop])):
        if is_call(stmt):
            return False
        if not isinstance(stmt, Op):
            if any(is_doubles(a) != is_doubles(b) for a, b in joins(stmt)):
                return False
            continue
        arrays = [
            x
            for x in variables([*operands_of(stmt), *stmt.results])
            if isinstance(x.type, Number) and has_memory(x)
        ]
        if not (_is_access(stmt) or stmt.fn in (len, np.shape)):
            if any(is_doubles(x) or (x in stmt.results and stmt.effect is not Effect.WRITE) for x in arrays):
                return False
    return True


def _convert_loops(block: Block, loose: set[Var]) -> None:
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        if isinstance(stmt, Loop) and _is_scalar(stmt):
            stmts += [stmt] if _is_short(stmt) else _convert(stmt, loose, True)
            continue
        count = len(loose)
        for inner in blocks_of(stmt):
            _convert_loops(inner, loose)
        if isinstance(stmt, Loop) and len(loose) == count and _is_mostly_scalar(stmt):
            stmts += _convert(stmt, loose, False)
        else:
            stmts.append(stmt)
    block.stmts = stmts


def _convert_formula(function: Function, loose: set[Var]) -> None:
    converted: dict[Var, Atom] = {var: Var(var.type, var.name) for var in function.params if _is_double(var)}
    substitute(function.body, converted)
    _loosen(function.body, loose, False)
    for var, new in converted.items():
        assert isinstance(new, Var)
        function.body.stmts.insert(0, Op([new], float, [var], generated=True))
        loose.add(new)


def _is_mostly_scalar(loop: Loop) -> bool:
    """Whether its arithmetic on scalars repays converting those that go into arrays, or come out of them."""
    stmts = list(walk(Block([loop])))
    if any(map(is_call, stmts)) or _is_short(loop):
        return False
    steps = conversions = 0
    for op in stmts:
        if not isinstance(op, Op) or op.fn is ops.bind or (op.args and is_tape(op.args[0])):
            continue
        doubles = sum(map(_is_double, variables(operands_of(op))))
        if doubles and _stays_loose(op):
            steps += _is_double(op.results[0])
        else:
            conversions += sum(map(_is_double, op.results)) + (0 if _takes_either(op) else doubles)
    return steps > STEPS_PER_CONVERSION * conversions + FEWEST_PASSES


def _is_short(loop: Loop) -> bool:
    return is_static(loop.over) and len(static_value(loop.over)) < FEWEST_PASSES


def _convert(loop: Loop, loose: set[Var], has_views: bool) -> list[Stmt]:
    """With `has_views`, its arrays are replaced by views whose elements are Python's floats."""
    before: list[Stmt] = []
    after: list[Stmt] = []
    converted: dict[Var, Atom] = {}
    for var in free_variables(Block([loop])):
        if (has_views and is_doubles(var)) or _is_double(var):
            new = converted[var] = Var(var.type, var.name)
            fn = floats.as_floats if is_doubles(var) else float
            before.append(Op([new], fn, [var], {}, Effect.VIEW, loop.where, True))
            loose.update([] if is_doubles(var) else [new])
    substitute(Block([loop]), converted)
    for k, result in enumerate(loop.results):
        if has_views and is_doubles(result):
            view = loop.results[k] = Var(result.type, result.name)
            after.append(Op([result], floats.as_array, [view], {}, Effect.VIEW, None, True))
    _loosen(Block([loop]), loose, has_views)
    return [*before, loop, *after]


def _loosen(block: Block, loose: set[Var], has_views: bool) -> None:
    """One of NumPy's scalars would slow down all that is computed from it, so a ufunc's or a list's is converted."""
    stmts: list[Stmt] = []
    for op in block.stmts:
        stmts.append(op)
        for inner in blocks_of(op):
            _loosen(inner, loose, has_views)
        if not isinstance(op, Op):
            continue
        is_element = op.fn is operator.getitem and _is_access(op)
        if is_element and has_views:
            loose.update(op.results)
        elif (is_element or _gives_numpy(op)) and _is_double(result := op.results[-1]):
            op.results[-1] = Var(result.type)
            stmts.append(Op([result], float, [op.results[-1]], where=op.where, generated=True))
            loose.add(result)
    block.stmts = stmts


def _gives_numpy(op: Op) -> bool:
    if op.fn in (operator.getitem, ops.pop) and isinstance(op.args[0].type, Seq) and not is_tape(op.args[0]):
        # Where a user's list may hold Python's floats too, dividing by one of those must still raise.
        return op.generated or getattr(op.results[-1].type, "scalars", None) == {np.float64}
    if op.fn in (getattr, operator.getitem) and isinstance(op.args[0].type, Other):
        return getattr(op.results[-1].type, "scalars", None) == {np.float64}
    return type(op.fn) is np.ufunc and len(op.results) == 1


def _is_wide(op: Op) -> bool:
    """Whether no narrower or complex number is there to tell a Python float from NumPy's."""
    arg_types: Any = [arg.type for arg in op.args]
    if op.kwargs or not all(isinstance(typ, Number) and typ.dtypes <= WIDE for typ in arg_types):
        return False
    return op.fn is ops.bind or any(
        typ.dtypes == {np.dtype(float)} or np.float64 in typ.scalars for typ in arg_types
    )


def _stays_loose(op: Op) -> bool:
    if op.fn in (operator.and_, operator.or_):
        return all(
            isinstance(x.type, Number) and x.type.array is False and x.type.category == "b" for x in op.args
        )
    is_whole_power = (
        op.fn in (operator.pow, products.power) and type(getattr(op.args[1], "value", None)) is int
    )
    return (op.fn is ops.bind or has(op.fn, Trait.SAME_ON_FLOATS) or is_whole_power) and _is_wide(op)


def _spread(loose: set[Var], stmts: list[Stmt], lists: set[Var]) -> None:
    edges: dict[Atom, list[Var]] = {}
    for stmt in stmts:
        pairs = list(joins(stmt))
        if isinstance(stmt, Op) and stmt.fn in (ops.append, ops.pop) and is_tape(stmt.args[0]):
            pairs = [(arg, result) for arg in stmt.args for result in stmt.results]
        elif isinstance(stmt, Op) and stmt.args and stmt.args[0] in lists:
            results = [var for var in stmt.results if var in lists or _is_double(var)]
            pairs = [(arg, result) for arg in stmt.args for result in results]
        elif (
            isinstance(stmt, Op)
            and stmt.args
            and _stays_loose(stmt)
            and not getattr(stmt.results[0].type, "array", False)
        ):
            pairs = [(arg, stmt.results[0]) for arg in stmt.args]
        for source, target in pairs:
            edges.setdefault(source, []).append(target)
    loose |= reachable(loose, edges)  # type: ignore[arg-type]


def _keep_pythons_errors(primal: Function, loose: set[Var], lists: set[Var], is_callee: bool) -> None:
    """A total that nothing was added to is still Python's, and dividing it by zero still raises."""
    body = primal.body
    body.stmts.append(end := Op([], ops.bind, body.outs))
    origins = Origins(body)

    def restore(stmt: Op, var: Var) -> Atom:
        if not is_either(var) or var.is_derivative:
            return var
        args = [var, origins.is_numpys(var, stmt)]
        origins.insert(Op([exact := Var(var.type)], floats.as_it_was, args, generated=True), stmt)
        return exact

    for op in [stmt for stmt in origins.blocks if isinstance(stmt, Op)]:
        if raises_on_some_paths(op) and (flag := origins.has_numpys(op)) is not TRUE:
            check = Op([], op.fn, [*op.args], {}, Effect.OPAQUE, op.where)
            origins.insert(If([], flag, Block(), arm := Block([check]), op.where), op)
            origins.survey(arm)
            check.args = [x if x in loose or isinstance(x, Const) else restore(check, x) for x in op.args]  # type: ignore[arg-type]
        elif op is end and is_callee:
            (out,) = body.outs
            value, *saved = out.items if isinstance(out, Pack) and out.cls is tuple else [out]
            value = map_atom(value, functools.partial(restore, op))
            body.outs = [pack(value, *saved) if isinstance(out, Pack) and out.cls is tuple else value]
        elif is_call(op):
            map_operands(op, functools.partial(restore, op))
        elif any(isinstance(x.type, Seq) and not is_tape(x) and x not in lists for x in op.results):
            if not any(x.is_derivative for x in op.results):
                map_operands(op, functools.partial(restore, op))
    body.stmts.remove(end)


def _tighten(block: Block, loose: set[Var], lists: set[Var]) -> None:
    stmts: list[Stmt] = []
    for stmt in block.stmts:
        for inner in blocks_of(stmt):
            _tighten(inner, loose, lists)
        is_check = not stmt.results and getattr(stmt, "fn", None) in (*DIVISIONS, *POWERS)
        if isinstance(stmt, Op) and not is_check and not loose.isdisjoint(variables(operands_of(stmt))):
            if _stays_loose(stmt):
                _respell(stmt, loose)
            elif not (_takes_either(stmt) or (stmt.args and stmt.args[0] in lists)):
                map_operands(stmt, lambda var: _tightened(var, loose, stmts))
        stmts.append(stmt)
    block.stmts = stmts


def _takes_either(op: Op) -> bool:
    if (
        has(op.fn, Trait.TAKES_EITHER)
        or defining_module(op.fn) == "math"
        or (op.fn is ops.append and is_tape(op.args[0]))
    ):
        return True
    if op.fn is np.array and isinstance(op.args[0], Pack) and is_doubles(op.results[0]):
        return all(getattr(x.type, "dtypes", {None}) <= WIDE for x in variables(op.args[:1]))
    if op.fn in WRITES:
        return is_doubles(op.args[0]) and not any(
            getattr(x.type, "category", "") == "b" for x in variables(op.args[1:2])
        )
    return (type(op.fn) is np.ufunc or op.fn in ops.IN_PLACE and is_doubles(op.args[0])) and _is_wide(op)


def _respell(op: Op, loose: set[Var]) -> None:
    arg_types: Any = [arg.type for arg in op.args]
    if any(
        typ.array or (arg not in loose and typ.scalars.isdisjoint(PYTHON_NUMBERS))
        for arg, typ in zip(op.args, arg_types)
    ):
        return
    if op.fn is operator.truediv and not is_ordinary(op.args[1]):
        op.fn = products.divide
    elif op.fn is operator.pow:
        op.fn, op.args = (
            (operator.mul, op.args[:1] * 2) if static_value(op.args[1]) == 2 else (products.power, op.args)
        )


def _tightened(atom: Atom, loose: set[Var], stmts: list[Stmt]) -> Atom:
    def tighten(var: Var) -> Atom:
        typ = var.type
        if var not in loose or not isinstance(typ, Number) or typ.scalars <= PYTHON_NUMBERS:
            return var
        fn = np.float64 if _is_double(var) else floats.as_numpy
        stmts.append(Op([tight := Var(typ)], fn, [var], generated=True))
        return tight

    return map_atom(atom, tighten)
