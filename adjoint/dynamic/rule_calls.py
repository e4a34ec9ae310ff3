"""Calls of functions that have a rule: checks their operands, and notes their ties."""

from __future__ import annotations

import contextlib
import inspect
import operator
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.dynamic import object_arrays, overrides, record_arrays
from adjoint.dynamic.calls import Calls, describe
from adjoint.dynamic.fence import has_callback
from adjoint.dynamic.foreign import for_table, foreign_among, is_overridden
from adjoint.dynamic.object_arrays import has_objects, is_object
from adjoint.dynamic.plain_calls import opaque, plainly
from adjoint.dynamic.python_calls import python_function
from adjoint.dynamic.ties.replay import changing
from adjoint.dynamic.workspaces import overwriting
from adjoint.errors import a_kind_of
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.frontend.scopes import bind_arguments
from adjoint.ops import options
from adjoint.ops.effects import GENERATORS
from adjoint.ops.flags import without_flags
from adjoint.ops.registry import Composite, Constant, Primitive, Rule, has, record_of, site_of
from adjoint.ops.ties import Role, held, shaken
from adjoint.ops.traits import Trait
from adjoint.runtime import ties, trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import NUMBERS

PLAIN = frozenset({float, int, np.float64})


def by_rule(calls: Calls, rule: Rule, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
    if kwargs or (len(args) > 1 and type(args[-1]) is bool):
        operands, keywords, may_overwrite = without_flags(f, rule, args, kwargs, lambda x: x)
        if not may_overwrite:
            args, kwargs = operands, keywords
        elif calls.store.reaches(args, kwargs):
            return overwriting(calls, by_rule(calls, rule, f, operands, keywords), f, args, kwargs)
    site = record_of(f).tie
    if site is None or calls.hearing.in_formula:
        return follow_rule(calls, rule, f, args, kwargs)
    active = [*map(calls.store.may_reach if f is bool else calls.store.reaches, args[site.operands])]
    is_nan_test = site.kind is ties.Tie.EQUAL and len(args) == 2 and args[0] is args[1]
    if not any(active) or is_nan_test or options.has_options(f, *options.out_by_keyword(f, args, kwargs)):
        return follow_rule(calls, rule, f, args, kwargs)
    if (foreign := foreign_among((*args, *kwargs.values()))) is not None and for_table(foreign) is None:
        return overrides.call(calls, f, args, kwargs)  # the tie is heard among the plain numbers
    if any(map(is_object if type(f) is np.ufunc else has_objects, args)):  # the tie is heard among the items
        is_test = isinstance(rule, Constant) and is_numpys(f)
        return (
            overrides.on_objects(calls, f, args, kwargs)
            if is_test
            else follow_rule(calls, rule, f, args, kwargs)
        )
    taken = list(args)
    if site.role is Role.SINGULARITY and (probe := ties.PROBE.get()) is not None and probe.is_exact:
        if np.any(where := calls.run(site.locate, None, *args, **kwargs)):
            taken[site.operands] = [calls.apply(held, args[site.operands][0], where)]
    elif site.kind is ties.Tie.REPEATED and (probe := ties.PROBE.get()) is not None and probe.turns:
        taken[0] = calls.apply(shaken, args[0])
    try:
        ans = follow_rule(calls, rule, f, taken, kwargs)
    except ties.AT_A_POINT:
        calls.hearing.found(True)
        raise
    if site_of(f, trees.is_inexact(ans)):
        calls.hearing.hear(site, f, ans, args, kwargs, active[:2])
    return ans


def follow_rule(calls: Calls, rule: Rule, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
    reaches = calls.store.reaches
    if not kwargs and type(rule) is Primitive and len(args) == len(rule.partials):
        if PLAIN.issuperset(map(type, args)) and all(rule.partials):  # the commonest case needs no checks
            is_active = not calls.store.active.keys().isdisjoint(map(id, args))
            return calls.primitive(rule, f, list(args), kwargs) if is_active else calls.run(f, *args)
    args, kwargs = options.out_by_keyword(f, args, kwargs)
    has_options = options.has_options(f, args, kwargs)
    if has_options or getattr(rule, "writes", False):
        changing(*(x for x in (*args[:1], kwargs.get("out")) if isinstance(x, (np.ndarray, *GENERATORS))))
    is_constant = isinstance(rule, Constant) and not has_options and not may_be_overridden(f, args)
    if is_constant or not reaches(*args, *kwargs.values()):
        may_change = has_callback(args, kwargs) or (bool(args) and isinstance(args[0], GENERATORS))
        return plainly(calls, f, args, kwargs) if may_change else calls.run(f, *args, **kwargs)
    if (foreign := foreign_among((*args, *kwargs.values()))) is not None:
        if (tables := for_table(foreign)) is not None:
            return tables.apply_rule(calls, rule, f, args, kwargs)
        return overrides.call(calls, f, args, kwargs)
    if (found := with_parts(calls, rule, f, args, kwargs)) is not NotImplemented:
        return found
    if kwargs and overrides.is_ufunc(f):
        kwargs = overrides.without_idle_options(args, kwargs)
    if has_options:
        return python_function(calls, options.call_with_options, (f, *args), kwargs)  # type: ignore[arg-type]
    if isinstance(rule, Composite):
        return composite(calls, rule.definition, f, args, kwargs)
    assert isinstance(rule, Primitive)
    args = [calls.apply(operator.getitem, x, slice(None)) if type(x) is np.flatiter else x for x in args]
    args, kwargs = rule.by_position(args, kwargs)
    if not rule.accepts(args, kwargs):
        refuse_arguments(calls, f, rule.signature, args, kwargs)
    for k, arg in enumerate([*args, *kwargs.values()]):
        is_operand = k < min(len(args), len(rule.formulas)) and rule.formulas[k] is not None
        if is_operand:
            check_operand(calls, f, arg)
        elif reaches(arg):
            name = [*range(1, len(args) + 1), *kwargs][k]
            return opaque(calls, f, args, kwargs, f"has no derivative for its argument {name!r}")
    return calls.primitive(rule, f, args, kwargs)


def is_numpys(f: Callee) -> bool:
    """Or an operator, which NumPy's arrays take to a ufunc."""
    library = defining_module(getattr(f, "__objclass__", f)).partition(".")[0]
    return overrides.is_ufunc(f) or library in ("numpy", "_operator") or f is abs


def with_parts(calls: Calls, rule: Rule, f: Callee, args: Sequence[Any], kwargs: Kwargs) -> Any:
    """A function that takes or makes an array of records or of objects. Else `NotImplemented`."""
    if not args:
        return NotImplemented
    if f is np.array or f is np.asarray or f is np.asanyarray:
        wanted: Any = args[1] if len(args) > 1 else kwargs.get("dtype")
        dtype = None if wanted is None else np.dtype(wanted)
        kind = "" if dtype is None else dtype.kind
        if kind == "V" or (kind != "O" and record_arrays.among(args[0])):
            return record_arrays.move(calls, f, args, kwargs)
        is_objects = kind == "O" or is_object(args[0])
        return object_arrays.convert(calls, f, args, kwargs, dtype) if is_objects else NotImplemented
    if isinstance(rule, Primitive):
        operands = [x for x, formula in zip(args, rule.formulas) if formula is not None]
        if (rule.linear or f is np.where) and record_arrays.among(operands):
            return record_arrays.move(calls, f, args, kwargs)
        is_objects = is_object(operands)
    else:
        is_objects = not getattr(rule, "writes", False) and any(map(has_objects, args))
        is_objects |= overrides.is_ufunc(f) and any(
            map(is_object, args[:1] if type(f) is not np.ufunc else args)
        )
    if f is np.sort and record_arrays.has_fields(args[0]):
        return record_arrays.in_order(calls, *args, **kwargs)
    return overrides.on_objects(calls, f, args, kwargs) if is_objects and is_numpys(f) else NotImplemented


def may_be_overridden(f: Callee, args: Sequence[object]) -> bool:
    """A constant function of another class's array, such as `zeros_like`, may compute that array's attributes."""
    is_open = overrides.is_overridable(f) and bool(args) and is_overridden(args[0], args[-1])
    return is_open and not (has(f, Trait.METADATA) and hasattr(type(args[0]), "shape"))


def composite(calls: Calls, definition: Callee, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
    if type(definition) is types.FunctionType:
        try:
            bind_arguments(
                definition.__code__, definition.__defaults__, definition.__kwdefaults__, args, kwargs
            )
        except TypeError:
            refuse_arguments(calls, f, inspect.signature(definition), args, kwargs)
    return calls.apply(definition, *args, **kwargs)


def refuse_arguments(
    calls: Calls, f: Callee, signature: inspect.Signature, args: Sequence[object], kwargs: Kwargs
) -> None:
    if type(f) is type(np.sum):  # a call that NumPy itself would reject is the user's own error
        with contextlib.suppress(ValueError):
            inspect.signature(f).bind(*args, **kwargs)
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in signature.parameters.values()])
    calls.refuse(f"the rule for {describe(f)} does not take these arguments", f"call it as {bare}.")


def check_operand(calls: Calls, f: Callee, x: object) -> None:
    if isinstance(x, (list, tuple)):
        for item in x:
            check_operand(calls, f, item)
    elif isinstance(x, (np.ndarray, np.void)):
        if x.dtype.kind not in "biufc":
            way_out = record_arrays.BY_FIELD if x.dtype.names else object_arrays.AS_FLOATS
            calls.refuse(f"a differentiated value meets an array of dtype {x.dtype}", way_out)
    elif isinstance(x, str) and calls.store.is_active(x):
        calls.refuse(
            "a number is read back from text, which has lost its derivative", "keep the number itself."
        )
    elif not isinstance(x, NUMBERS) and x is not None and calls.store.reaches(x):
        calls.refuse(f"{describe(f)} is given {a_kind_of(x)} that holds differentiated values")
