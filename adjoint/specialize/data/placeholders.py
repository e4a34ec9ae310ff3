"""Arrays of None, which stand where a value will go. They are rearranged while compiling, and never made."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import TypeGuard

import numpy as np

from adjoint.ir.nodes import Const, Pack, is_static, static_value
from adjoint.ops.registry import Composite, rule_for
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Callee, Partial, Value, is_none, lift, table
from adjoint.specialize.data.operands import as_atom, static_key
from adjoint.specialize.data.queries import members_of
from adjoint.specialize.prelude.stand_ins import Placeholder

QUESTIONS = (getattr, len, operator.getitem)
METHODS = {name: getattr(np.ndarray, name) for name in "copy flatten ravel reshape squeeze transpose".split()}


def is_placeholder(x: Value) -> TypeGuard[Box]:
    return isinstance(x, Box) and x.cls is Placeholder


def holds_none(x: Value) -> bool:
    state = x.state if isinstance(x, Box) and x.cls is list else x
    return is_none(state) or (isinstance(state, Pack) and bool(state.items) and holds_none(state.items[0]))


def call_on_none(
    s: Specialiser, f: Callee, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    """A call that makes a placeholder, or only reads one."""
    if not args or "out" in kwargs:
        return None
    if is_placeholder(first := args[0]):
        if f is getattr and len(args) == 2 and (name := static_key(s, args[1])) in METHODS:
            return Partial(Const(METHODS[name]), [first], {})
        rule = rule_for(f)
        if f not in (*QUESTIONS, *METHODS.values()) and (
            rule is None or (isinstance(rule, Composite) and rule.writes)
        ):
            return None
        args = [members_of(s, first)["array"], *args[1:]]
    elif not ((f is np.array and holds_none(first)) or (f is np.full and holds_none(args[-1]))):
        return None
    atoms, keywords = [as_atom(s, x) for x in args], {key: as_atom(s, x) for key, x in kwargs.items()}
    if not all(map(is_static, [*atoms, *keywords.values()])):
        return None
    try:
        found = f(*map(static_value, atoms), **{key: static_value(x) for key, x in keywords.items()})
    except Exception:
        return None
    if isinstance(found, np.ndarray) and found.dtype == object:
        return Box(table({"array": Const(found)}), Placeholder)
    parts = found if isinstance(found, tuple) else [found]
    return lift(found) if all(x is None or isinstance(x, (int, np.dtype)) for x in parts) else None
