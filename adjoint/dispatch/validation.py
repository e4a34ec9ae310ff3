"""Tells from a library's source whether a test that has found equal values can change a result."""

from __future__ import annotations

import ast
import itertools
import linecache
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from adjoint.errors import Position
from adjoint.general import is_numerical

STEPS = ("_rankdata", "hamming", "jaccard", "kendalltau", "linregress", "mode", "tiecorrect")
"""What these test for is a step or a singularity of their result, and no shortcut."""


class Lines(NamedTuple):
    validating: set[int]
    """Their tests decide only whether to raise or to warn."""
    unanimous: dict[int, bool]
    """Their tests change only if every element is found equal, as `np.all(x == 0)` does; or, if true, every
    element along some axis."""


def matters(chain: list[Position], found: np.ndarray) -> bool:
    """The test is on the last of these lines, and may be in a helper that an earlier one calls to validate."""
    inside = list(itertools.takewhile(lambda where: is_numerical(where.file), reversed(chain)))
    if any(where.line in _lines(where.file).validating for where in inside):
        return False
    if chain[-1].function in STEPS:
        return False
    has_axis = _lines(chain[-1].file).unanimous.get(chain[-1].line)
    if has_axis is None or found.all():
        return True
    return has_axis and any(found.all(axis).any() for axis in range(found.ndim))


@lru_cache(maxsize=64)
def _lines(file: str) -> Lines:
    found = Lines(set(), {})
    for function in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(function, ast.FunctionDef):
            nodes = list(ast.walk(function))
            found.validating.update(*map(_extent, _validations(nodes)))
            found.unanimous.update(_unanimous(nodes))
    return found


def _extent(node: Any) -> range:
    return range(node.lineno, node.end_lineno + 1)


def _validations(nodes: list[ast.AST]) -> list[ast.expr]:
    """The conditions of a function's checks, and the values of the variables that only those read."""
    tests = [n.test for n in nodes if isinstance(n, ast.Assert) or (isinstance(n, ast.If) and _is_check(n))]
    inside = {part for test in tests for part in ast.walk(test)}
    reads = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
    private = {n.id for n in reads if n in inside} - {n.id for n in reads if n not in inside}
    assignments = [n for n in nodes if isinstance(n, ast.Assign)]
    return tests + [n.value for n in assignments if all(getattr(t, "id", "") in private for t in n.targets)]


def _is_check(branch: ast.If) -> bool:
    if any(arm and _raises(arm) for arm in (branch.body, branch.orelse)):
        return True
    return not branch.orelse and all(map(_only_warns, branch.body))


def _raises(arm: list[ast.stmt]) -> bool:
    leaves = any(isinstance(n, (ast.Return, ast.Break, ast.Continue)) for stmt in arm for n in ast.walk(stmt))
    if isinstance(last := arm[-1], ast.If):
        return not leaves and bool(last.orelse) and _raises(last.body) and _raises(last.orelse)
    return not leaves and isinstance(last, ast.Raise)


def _only_warns(stmt: ast.stmt) -> bool:
    if isinstance(stmt, ast.Assign):
        return getattr(stmt.targets[0], "id", "") in ("msg", "message")
    return isinstance(stmt, ast.Expr) and _callee(stmt.value) == "warn"


def _callee(node: Any) -> str:
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _unanimous(nodes: list[ast.AST]) -> dict[int, bool]:
    wanted = {"all": (ast.Eq, ast.Lt, ast.LtE), "any": (ast.NotEq, ast.Gt, ast.GtE)}
    reduced: dict[ast.AST, bool] = {}
    for call in nodes:
        if isinstance(call, ast.Call) and _callee(call) in wanted and len(call.args) < 2:
            operand = call.args[0] if call.args else getattr(call.func, "value", None)
            if isinstance(operand, ast.Compare) and isinstance(operand.ops[0], wanted[_callee(call)]):
                reduced[operand] = bool(call.keywords)
    others = {line for n in nodes if isinstance(n, ast.Compare) and n not in reduced for line in _extent(n)}
    return {line: has_axis for n, has_axis in reduced.items() for line in _extent(n) if line not in others}
