"""A rule receives the user's arguments, so it must read them as the installed library does."""

import importlib
import inspect
from inspect import Parameter

import numpy as np
from ops.table import rules

from adjoint.ops import registry

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
# The rules follow this release. An older one lacks some parameters, and calls `reshape`'s shape `newshape`.
IS_CURRENT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"


def parameters(function):
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None


def definitions():
    """Each library function, with the parameters of each formula or definition that stands for it."""
    for library in registry.FAMILIES:
        importlib.import_module(library)
    registry.load_families()
    for function, rule in rules():
        # Our own helpers are called by position. `pow` shares the formulas, and so the names, of `**`.
        if function is pow or str(getattr(function, "__module__", "")).startswith("adjoint."):
            continue
        if isinstance(rule, registry.Composite):
            yield function, parameters(rule.definition)
        elif isinstance(rule, registry.Primitive):
            for formula in filter(None, rule.partials + rule.vjps + rule.jvps):
                yield function, parameters(formula)[1 if rule.partials else 2 :]
    for name, definition in registry.METHODS.items():
        if (
            hasattr(np.ndarray, name)
            and registry.rule_for(definition) is None
            and inspect.isfunction(definition)
        ):
            yield getattr(np.ndarray, name), parameters(definition)


def same_default(ours, theirs):
    if ours.default is Parameter.empty or theirs.default is Parameter.empty or theirs.default is np._NoValue:
        return True  # a rule may require more, and may spell out what "no value" means
    return ours.default is theirs.default or bool(np.all(ours.default == theirs.default))


def differences(ours, theirs):
    by_name = {p.name: p for p in theirs if p.kind not in VARIADIC}
    by_place = [p for p in theirs if p.kind in POSITIONAL]
    kinds = {p.kind for p in theirs}
    for k, mine in enumerate(ours):
        if mine.kind in VARIADIC:
            continue
        if mine.kind in POSITIONAL and k < len(by_place):
            match = by_place[k]
            is_named = Parameter.POSITIONAL_ONLY not in (match.kind, mine.kind)
            if is_named and match.name != mine.name and match.name != "newshape":
                yield f"argument {k + 1} is `{match.name}`, not `{mine.name}`"
                continue
        elif (match := by_name.get(mine.name)) is None:
            is_absorbed = Parameter.VAR_KEYWORD in kinds or (
                mine.kind in POSITIONAL and Parameter.VAR_POSITIONAL in kinds
            )
            if IS_CURRENT and not is_absorbed:
                yield f"there is no `{mine.name}`"
            continue
        elif mine.kind in POSITIONAL and match.kind in POSITIONAL:
            yield f"`{mine.name}` is not argument {k + 1}"
        if not same_default(mine, match):
            yield f"`{mine.name}` defaults to {match.default!r}, not {mine.default!r}"


def test_rules_take_the_arguments_of_the_library():
    found = {
        f"{getattr(function, '__qualname__', None) or function!s}: {difference}"
        for function, ours in definitions()
        if (theirs := parameters(function)) is not None and ours is not None
        for difference in differences(ours, theirs)
    }
    assert not found, "\n".join(sorted(found))
