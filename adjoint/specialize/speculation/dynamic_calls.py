"""Makes a call that cannot be followed one operation, so that the statements around it stay compiled."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Iterator

import numpy as np

from adjoint.errors import NotStatic
from adjoint.frontend import callees
from adjoint.frontend.jitted import dialect_of
from adjoint.ir import ops
from adjoint.ir.dynamic_calls import DynamicCall
from adjoint.ir.nodes import Atom, Const, Effect, Op, Pack, Var, is_name
from adjoint.ir.result_forms import Exactly, Form, Items
from adjoint.ir.types import BOOL, Number, Other, Type, with_activity
from adjoint.ops import effects
from adjoint.runtime import trees
from adjoint.runtime.exits import general_route
from adjoint.runtime.modules import defining_module
from adjoint.specialize.core.speculation import ORDER, NeedsConstant, Speculation
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    Box,
    Closure,
    External,
    Method,
    Opaque,
    Partial,
    Value,
    View,
    is_none,
    is_pack,
)
from adjoint.specialize.speculation.exports import Exports, combined

IS_OPAQUE = "it works on an object that a dynamic call has returned"
STORES = (setattr, operator.setitem)
CHANGES = (*STORES, delattr, operator.delitem, *ops.IN_PLACE)
IDENTIFYING = (operator.is_, operator.is_not, id, np.shares_memory, np.may_share_memory)
WRITING_KEYWORDS = ("out", "overwrite", "inplace")


def follow_call(
    s: Specialiser, op: Op, args: list[Value], kwargs: dict[str, Value], follow: Callable[[], Value]
) -> Value:
    """`args[0]` is the callee."""
    speculation = s.speculation
    if speculation is None or speculation.order is None:
        return follow()
    is_hidden = looks_inside_opaque(args, kwargs)
    if s.in_rule or not speculation.may_call or s.trials or (form := speculation.profile.form(op)) is None:
        return s.give_up(IS_OPAQUE) if is_hidden else follow()
    restore, start = s.restorer(), s.now()
    try:
        return s.give_up(IS_OPAQUE) if is_hidden else follow()
    except NotStatic as failure:
        has_changed = any(box is not speculation.order for box in s.changed_since(start))
        if has_changed or s.budget.is_overrun or s.budget.steps > s.budget.arm_limit:
            raise
        if (s.unrollable and isinstance(failure, NeedsConstant)) or could_tell_copies(args, kwargs):
            raise
        restore()
        try:
            return dynamic_call(s, speculation, id(op), form, args, kwargs, failure)
        except NotStatic:
            raise failure from None


def truth_of_opaque(s: Specialiser, x: Value) -> Value:
    speculation = s.speculation
    if speculation is None or not is_pack(x, Opaque):
        return x
    if s.in_rule or not speculation.may_call or s.trials:
        s.give_up(IS_OPAQUE)
    return dynamic_call(s, speculation, 0, BOOL, [Const(bool), x], {}, NotStatic(IS_OPAQUE, s.where))


def looks_inside_opaque(args: list[Value], kwargs: dict[str, Value]) -> bool:
    """Otherwise such an object is only passed on, stored, or found not to be None."""
    f = args[0]
    if not any(is_pack(x, Opaque) for x in (*args, *kwargs.values())):
        return False
    if isinstance(f, (Closure, Partial)):
        return False
    if isinstance(f, Method):
        return f.name != "append"
    if not isinstance(f, (Const, External)):
        return True
    if any(f.value is function for function in (operator.is_, operator.is_not)):
        return not any(map(is_none, args))
    if any(f.value is function for function in STORES):
        return any(is_pack(x, Opaque) for x in args[:3])
    is_class = isinstance(f.value, type) and trees.is_record_class(f.value)
    return not (is_class or type(f.value) in (types.FunctionType, types.MethodType))


def could_tell_copies(args: list[Value], kwargs: dict[str, Value]) -> bool:
    """A dynamic call gets copies of what compiled code holds. It must not change those, or ask which they are."""
    f = args[0]
    if isinstance(f, Const) and any(f.value is function for function in IDENTIFYING):
        return any(isinstance(x, (Box, View)) for x in args[1:])
    if isinstance(f, Method):
        return f.name in (*effects.CHANGING_METHODS, "fill", "put", "partition")
    if isinstance(f, Const) and any(f.value is function for function in CHANGES):
        return isinstance(args[1], (Box, View, Closure, Partial))
    if isinstance(f, Const) and effects.is_sink(f.value):
        return True
    return any(key.startswith(WRITING_KEYWORDS) for key in kwargs)


def dynamic_call(
    s: Specialiser,
    speculation: Speculation,
    statement: int,
    form: Form,
    args: list[Value],
    kwargs: dict[str, Value],
    reason: NotStatic,
) -> Value:
    if any(dialect_of(lowered.code) is not None for lowered, _ in s.inlining):
        s.give_up("Numba's arithmetic is not Python's")
    exports, keys, count = Exports(s), list(kwargs), len(args)
    build = combined(
        lambda parts: (parts[0], parts[1:count], dict(zip(keys, parts[count:]))),
        map(exports.value, [*args, *kwargs.values()]),
    )
    retains = statement in speculation.profile.retaining
    hand_over(s, speculation, exports, retains)
    is_active = any(atom.type.maybe_active for atom in exports.operands)
    result_types = [*types_in(form, is_active)]
    is_open = exports.has_code or not all(is_stable(x) for x in (args[0], *exports.from_outside))
    site = DynamicCall(
        f"{name_of(args)}_line_{s.where.line if s.where else 0}",
        statement,
        NotStatic(reason.reason, reason.where),
        build,
        exports.passing,
        form,
        [isinstance(typ, Number) and typ.maybe_active for typ in result_types],
        is_open,
        exports.has_objects,
        retains,
    )
    parts = iter(emit(s, speculation, site, exports.operands, result_types))
    return value_in(s, form, parts)


def hand_over(s: Specialiser, speculation: Speculation, exports: Exports, retains: bool) -> None:
    """A container that the callee keeps must stay as it is, and must not be copied for a second callee."""
    if not speculation.retained.isdisjoint(exports.boxes):
        s.give_up("a container goes to two calls that cannot be followed")
    if retains:
        if any(box.serial < s.iteration_began for box in exports.boxes):
            s.give_up("a container goes to two calls that cannot be followed")
        for box in exports.boxes:
            box.frozen = True
        speculation.retained.update(exports.boxes)


def emit(
    s: Specialiser,
    speculation: Speculation,
    site: DynamicCall,
    operands: list[Atom],
    result_types: list[Type],
) -> list[Var]:
    if speculation.route is None:
        speculation.route = s.externals.on_entry(Var(Other(), "route"), general_route, effect=Effect.OPAQUE)
    if not site.has_order:
        return s.emit_several(site, [speculation.route, *operands], {}, result_types, Effect.OPAQUE)
    assert speculation.order is not None
    operands = [speculation.route, s.flag(speculation.order), *operands]
    order, *results = s.emit_several(site, operands, {}, [ORDER, *result_types], Effect.OPAQUE)
    s.put(speculation.order, order)
    return results


def types_in(form: Form, is_active: bool) -> Iterator[Type]:
    if isinstance(form, Items):
        for item in form.forms:
            yield from types_in(item, is_active)
    elif isinstance(form, Number):
        yield with_activity(form, form.maybe_active or is_active)
    elif not isinstance(form, Exactly):
        yield Other(Opaque, True)


def value_in(s: Specialiser, form: Form, parts: Iterator[Var]) -> Value:
    if isinstance(form, Exactly):
        return Const(form.value)
    if isinstance(form, Items):
        return Pack(tuple, tuple([value_in(s, item, parts) for item in form.forms]))
    var = next(parts)
    if not isinstance(form, Number):
        return Pack(Opaque, (var,))
    return s.wrap(var)


def is_stable(x: Value) -> bool:
    """Whether it is Python's, NumPy's or SciPy's own, and so leads to none of the user's variables."""
    if isinstance(x, Method):
        return True
    if not isinstance(x, (Const, External)) or isinstance(x.value, (list, tuple, dict, types.MethodType)):
        return False
    if isinstance(x.value, types.ModuleType):
        return False
    module = defining_module(x.value if callable(x.value) and hasattr(x.value, "__name__") else type(x.value))
    return module.partition(".")[0] in (
        "numpy",
        "scipy",
        "math",
        "cmath",
        "builtins",
        "_operator",
        "operator",
    )


def name_of(args: list[Value]) -> str:
    f = args[0]
    while isinstance(f, Partial):
        f = f.function
    if isinstance(f, Const) and f.value is getattr and isinstance(args[2], Const) and is_name(args[2].value):
        return str(args[2].value)
    if isinstance(f, (Const, External)):
        return callees.stem_of(f.value)
    return f.code.co_name if isinstance(f, Closure) else f.name if isinstance(f, Method) else "call"
