"""Stands in for example arguments: guesses from how a function uses each parameter.

The code that comes of it holds for float64 numbers and arrays of any shape. It is only ever shown.
"""

from __future__ import annotations

import inspect
import operator
from collections import defaultdict
from typing import Any

import numpy as np

from adjoint.frontend.callees import underlying
from adjoint.frontend.lower import lower
from adjoint.ir import ops
from adjoint.ir.kinds import FLOAT, INT, Number
from adjoint.ir.nodes import Atom, Const, Op, walk
from adjoint.runtime import language
from adjoint.specialize.externals import Assumed

ARRAY = Assumed(Number(frozenset({np.float64}), None, True))
NUMBER = Assumed(Number(frozenset({np.float64}), None, None))
ANNOTATIONS = {"float": Assumed(FLOAT), "int": Assumed(INT), "ndarray": ARRAY, "NDArray": ARRAY}
DESCRIPTIONS = {
    ARRAY: "a float array",
    NUMBER: "a float or float array",
    Assumed(INT): "an int",
    Assumed(FLOAT): "a float",
}


def _uses(function: Any) -> dict[str, list[tuple[Any, list[Atom], bool]]]:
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
    parameter: inspect.Parameter, uses: list[tuple[Any, list[Atom], bool]], is_differentiated: bool
) -> Any:
    annotation = str(getattr(parameter.annotation, "__name__", parameter.annotation))
    annotated = ANNOTATIONS.get(annotation.partition("[")[0].rpartition(".")[2])
    if annotated is not None and not (is_differentiated and annotated.kind == INT):
        return annotated
    default = parameter.default
    if default is not parameter.empty and not isinstance(default, float) and not is_differentiated:
        return Assumed(INT) if type(default) is int else default
    keys = {}
    for callee, rest, is_first in uses:
        key = getattr(rest[0], "value", None) if rest else None
        if callee is language.unpack and is_first and len(rest) == 1:
            return (NUMBER,) * key  # type: ignore[operator]
        if callee is operator.getitem and is_first and isinstance(key, str):
            keys[key] = NUMBER
        elif not is_differentiated and (callee == "range" or (callee is operator.getitem and not is_first)):
            return Assumed(INT)
    is_array = any(
        first and callee in (operator.getitem, operator.setitem, getattr, iter, "len")
        for callee, _, first in uses
    )
    return keys or (ARRAY if is_array else NUMBER)


def _describe(guess: Any) -> str:
    if isinstance(guess, Assumed):
        return DESCRIPTIONS[guess]
    if isinstance(guess, (tuple, dict)) and NUMBER in (guess.values() if isinstance(guess, dict) else guess):
        return f"a {type(guess).__name__} of floats or float arrays"
    return "its default"


def assume_arguments(f: Any, chosen: tuple[int | str, ...]) -> tuple[list[Any], dict[str, Any], list[str]]:
    """Stand-ins for the positional and keyword arguments, and notes that say what they assume."""
    uses = _uses(underlying(f))
    args, kwargs, by_description = [], {}, defaultdict(list)
    for k, (name, parameter) in enumerate(inspect.signature(f).parameters.items()):
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            guess = _guess(parameter, uses[name], k in chosen or name in chosen)
            by_description[_describe(guess)].append(name)
            if parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[name] = guess
            else:
                args.append(guess)
    notes = [f"  {', '.join(names)}: {description}" for description, names in by_description.items()]
    return args, kwargs, ["No example was given, so this holds for any shapes. It assumes", *notes]
