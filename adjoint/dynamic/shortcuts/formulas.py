"""What is worked out once from a rule's formula, such as a copy for Python's floats, which are quick and never warn."""

from __future__ import annotations

import dis
import functools
import math
import types

import numpy as np

from adjoint.frontend.callees import is_ours
from adjoint.frontend.scopes import VARARGS
from adjoint.ops.registry import Formula, is_literal, record_of
from adjoint.runtime.modules import defining_module
from adjoint.runtime.quiet import unwarned

ON_REALS: dict[str, object] = {
    "iscomplexobj": complex.__instancecheck__,
    "real": float,
    "floor": math.floor,
    "sign": lambda x: math.copysign(1.0, x) if x and x == x else x,
    "conj": float,
    "pi": math.pi,
}
"""What stands for these members of NumPy. For a ufunc, its record says."""


class NeedsNumPy(Exception):
    pass


@functools.cache
def on_floats(formula: Formula) -> Formula:
    """It raises where the formula would give an infinity or a NaN, or gives that."""
    formula = at_first_order(formula)
    try:
        return _with_math(formula)
    except NeedsNumPy:
        return functools.partial(_with_numpy, formula)


def _with_numpy(formula: Formula, *values: float) -> object:
    return unwarned(formula, *map(np.float64, values))


def _is_number(value: object) -> bool:
    return isinstance(value, (float, int))


def at_first_order(formula: Formula) -> Formula:
    """Nothing differentiates a shortcut's formula, so to that every number is as good as a literal."""
    if formula is is_literal:
        return _is_number
    if type(formula) is not types.FunctionType or not defining_module(formula).startswith("adjoint.ops"):
        return formula
    scope = formula.__globals__
    named = {
        name: scope[name] for name in formula.__code__.co_names if scope.get(name, formula) is not formula
    }
    changed = {name: new for name, old in named.items() if (new := at_first_order(old)) is not old}
    if not changed:
        return formula
    copy = types.FunctionType(
        formula.__code__, scope | changed, None, formula.__defaults__, formula.__closure__
    )
    copy.__kwdefaults__ = formula.__kwdefaults__
    return copy


def _with_math(formula: object, callers: tuple[object, ...] = ()) -> Formula:
    """The same code, among globals in which `np` holds the functions of `math`."""
    if type(formula) is not types.FunctionType or not is_ours(code := formula.__code__):
        raise NeedsNumPy
    if formula in callers or code.co_freevars or any(type(x) is types.CodeType for x in code.co_consts):
        raise NeedsNumPy
    scope: dict[str, object] = {}
    numpy, instructions = types.ModuleType("numpy"), [*dis.get_instructions(code)]
    for instruction, following in zip(instructions, instructions[1:]):
        if instruction.opname == "UNARY_INVERT":  # of a bool, it is not a negation
            raise NeedsNumPy
        if instruction.opname == "LOAD_GLOBAL" and (name := instruction.argval) in formula.__globals__:
            value = formula.__globals__[name]
            if value is np:
                setattr(numpy, member := str(following.argval), _member(member))
                value = numpy
            elif value is not math and type(value) not in (int, float):
                value = _with_math(value, (*callers, formula))
            scope[name] = value
    copy = types.FunctionType(code.replace(), scope, None, formula.__defaults__)
    copy.__kwdefaults__ = formula.__kwdefaults__
    return copy


def _member(name: str) -> object:
    if (found := ON_REALS.get(name) or record_of(getattr(np, name, None)).scalar) is None:
        raise NeedsNumPy
    return found


@functools.lru_cache(maxsize=4096)
def reads(formula: Formula, position: int) -> bool:
    """Whether a formula mentions one of its positional parameters."""
    code = getattr(formula, "__code__", None)
    if code is None or position >= code.co_argcount:
        return code is None or bool(code.co_flags & VARARGS)
    name = code.co_varnames[position]
    mentions = (i.argval for i in dis.get_instructions(code) if "FAST" in i.opname)
    return name in code.co_cellvars or any(name in (m if isinstance(m, tuple) else [m]) for m in mentions)


def spelled_out(formula: Formula, names: list[str]) -> str | None:
    """The text of a formula that is only a number or one of its parameters, which have these names."""
    code = getattr(formula, "__code__", None)
    if code is None or code.co_argcount != len(names):
        return None
    steps = [i for i in dis.get_instructions(code) if i.opname not in ("RESUME", "RETURN_VALUE")]
    if len(steps) != 1:
        return None
    if "LOAD_FAST" in steps[0].opname:
        return names[code.co_varnames.index(steps[0].argval)]
    return repr(float(steps[0].argval)) if type(steps[0].argval) is int else None
