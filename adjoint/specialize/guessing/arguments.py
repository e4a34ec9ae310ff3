"""Stands in for example arguments: reads annotations, and guesses from how a function uses each parameter.

The guard says nothing of a stand-in, so whoever runs the code that comes of it must check their types.
"""

from __future__ import annotations

import inspect
import operator
from collections import defaultdict
from typing import Any

import numpy as np

from adjoint.errors import a_kind_of
from adjoint.frontend.callees import underlying
from adjoint.frontend.lower import lower
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Const, Op, walk
from adjoint.ir.types import FLOAT, INT, is_inexact
from adjoint.runtime import language, trees
from adjoint.specialize.core.externals import Assumed
from adjoint.specialize.core.values import Callee
from adjoint.specialize.guessing.annotations import ARRAY, NUMBER, array_of, stand_in


def _uses(function: Callee) -> dict[str, list[tuple[Any, list[Atom], bool]]]:
    """Per variable: each callee that is given it, the other arguments, and whether it comes first."""
    names: dict[Atom, str] = {}
    found = defaultdict(list)
    for op in walk(lower(function.__code__, function.__globals__).body):
        if not isinstance(op, Op):
            continue
        if op.fn in (ops.load, ops.read_global) and isinstance(source := op.args[0], Const):
            names[op.results[0]] = getattr(source.value, "name", source.value)
        elif op.fn is ops.read_cell:
            names[op.results[0]] = names.get(op.args[0], "")
        elif op.fn is ops.call:
            callee = op.args[0].value if isinstance(op.args[0], Const) else names.get(op.args[0])
            for k, arg in enumerate(op.args[1:]):
                if arg in names:
                    found[names[arg]].append((callee, op.args[2:], k == 0))
    return found


def _guess(
    parameter: inspect.Parameter,
    annotated: object,
    uses: list[tuple[Any, list[Atom], bool]],
    is_differentiated: bool,
) -> Any:
    is_index = not is_differentiated and any(f is operator.getitem and not first for f, _, first in uses)
    if isinstance(annotated, Assumed) and annotated == ARRAY and is_index:
        return array_of(np.int64)
    if is_differentiated and isinstance(annotated, Assumed) and not is_inexact(annotated.type):
        return ARRAY if annotated.type.array else Assumed(FLOAT)
    is_switch = parameter.default is None or type(parameter.default) is bool
    if annotated is not None and (is_differentiated or not is_switch):
        return annotated
    default = parameter.default
    if default is not parameter.empty and not isinstance(default, float) and not is_differentiated:
        return Assumed(INT) if type(default) is int else default
    keys = {}
    for callee, rest, is_first in uses:
        key = getattr(rest[0], "value", None) if rest else None
        if callee is language.unpack and is_first and len(rest) == 1 and isinstance(key, int):
            return (NUMBER,) * key
        if callee is operator.getitem and is_first and isinstance(key, str):
            keys[key] = NUMBER
        elif is_index or (callee == "range" and not is_differentiated):
            return Assumed(INT)
    is_array = any(
        first and callee in (operator.getitem, operator.setitem, getattr, iter, "len")
        for callee, _, first in uses
    )
    return keys or (ARRAY if is_array else NUMBER)


def _describe(guess: object) -> str:
    if isinstance(guess, Assumed):
        typ = guess.type
        names = {
            c.__name__.removesuffix("64") if c in (np.float64, np.int64) else c.__name__ for c in typ.scalars
        }
        name = "/".join(sorted(names))
        array = f"{name} array" if typ.rank is None else f"{typ.rank}-dimensional {name} array"
        what = array if typ.array else name if typ.array is False else f"{name} or {array}"
        return f"{'an' if what[0] == 'i' else 'a'} {what}"
    parts = trees.children(guess) or {}
    if type(guess) is list and parts:
        return f"a list of {type(guess[0]).__name__}s"
    described = dict.fromkeys(_describe(part) for part in parts.values())
    if set(described) <= {"its default"}:
        return "its default"
    return f"{a_kind_of(guess)}, each entry {' or '.join(described)}"


def notes_on(guesses: dict[str, Any]) -> list[str]:
    by_description = defaultdict(list)
    for name, guess in guesses.items():
        by_description[_describe(guess)].append(name)
    notes = [f"  {', '.join(names)}: {description}" for description, names in by_description.items()]
    return ["No example was given, so this holds for arrays of any size. It assumes", *notes]


def assume_arguments(f: Callee, chosen: tuple[int | str, ...]) -> tuple[list[Any], dict[str, Any], list[str]]:
    """Stand-ins for the positional and keyword arguments, and notes that say what they assume."""
    function = underlying(f)
    uses, owner = _uses(function), function.__qualname__.rpartition(".")[0]
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    args, kwargs, guesses = [], {}, {}
    for k, (name, parameter) in enumerate(inspect.signature(f).parameters.items()):
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            annotation = (
                owner if name == "self" and parameter.annotation is parameter.empty else parameter.annotation
            )
            annotated = stand_in(annotation, scope)
            guesses[name] = _guess(parameter, annotated, uses[name], k in chosen or name in chosen)
            if parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[name] = guesses[name]
            else:
                args.append(guesses[name])
    return args, kwargs, notes_on(guesses)
