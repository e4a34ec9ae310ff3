"""The options of a call that do not change its result, which a rule therefore need not take."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from adjoint.ops.registry import Composite, Primitive, Rule, key_of

V = TypeVar("V")
ANY_VALUE = object()
HINTS = frozenset({"check_finite", "workers"})
"""They only choose how the same result is computed. So does `overwrite_*`, which may also spoil an argument."""
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Plan(NamedTuple):
    renamed: tuple[str, ...]
    """The names of the last positional arguments, which the rule must be given by keyword."""
    spare: dict[str, object]
    """The options to leave out, each with the value that it must have for that."""


_plans: dict[Hashable, Plan] = {}


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def _plan(function: object, rule: Primitive | Composite, count: int, keywords: Sequence[str]) -> Plan:
    own = _parameters(function)
    taken = (
        _parameters(rule.definition) if isinstance(rule, Composite) else [*rule.signature.parameters.values()]
    )
    kinds = {p.kind for p in taken}
    room = count if inspect.Parameter.VAR_POSITIONAL in kinds else sum(p.kind in POSITIONAL for p in taken)
    given = [p for p in own if p.kind in POSITIONAL][:count]
    cut = next((k for k, p in enumerate(given) if k >= room or p.name.startswith("overwrite")), count)
    can_rename = len(given) == count and all(p.kind is p.POSITIONAL_OR_KEYWORD for p in given[cut:])
    renamed = tuple(p.name for p in given[cut:] if can_rename)
    if not set(renamed).isdisjoint(keywords):
        return Plan((), {})
    named = {p.name for p in taken}
    spare: dict[str, object] = {}
    for p in (p for p in own if p.name in (*renamed, *keywords) and p.default is not p.empty):
        if p.name.startswith("overwrite"):
            spare[p.name] = ANY_VALUE
        elif p.name not in named and inspect.Parameter.VAR_KEYWORD not in kinds:
            spare[p.name] = ANY_VALUE if p.name in HINTS else p.default
    return Plan(renamed, spare)


def is_default(value: object, default: object) -> bool:
    """A float may have a derivative, whatever its value."""
    if type(default) in (int, str):
        return type(value) is type(default) and value == default
    return value is default and type(default) is not float


def without_flags(
    function: object, rule: Rule, args: Sequence[V], kwargs: dict[str, V], known: Callable[[V], object]
) -> tuple[Sequence[V], dict[str, V], bool]:
    """The call as the rule takes it, and whether the library was allowed to overwrite an argument.

    `known` gives the value of an argument, where that is certain.
    """
    if not isinstance(rule, (Primitive, Composite)):
        return args, kwargs, False
    if (plan := _plans.get(key := (key_of(function), rule, len(args), *kwargs))) is None:
        plan = _plans[key] = _plan(function, rule, len(args), tuple(kwargs))
    if not plan.renamed and not plan.spare:
        return args, kwargs, False
    cut = len(args) - len(plan.renamed)
    options, may_overwrite = dict(zip(plan.renamed, args[cut:])) | kwargs, False
    for name, wanted in plan.spare.items():
        value = known(options[name])
        if wanted is ANY_VALUE or is_default(value, wanted):
            del options[name]
            may_overwrite |= name.startswith("overwrite") and not (isinstance(value, int) and value == 0)
    return args[:cut], options, may_overwrite
