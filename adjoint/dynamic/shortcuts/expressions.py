"""Writes one shortcut for a whole expression on real numbers, which then makes one step on the tape.

It returns None for any other operands, and wherever anything is out of the ordinary: an exception, a warning, a tie, or
a partial that is zero, or so large or small that the order of its factors matters. The operations then run one by one.
"""

from __future__ import annotations

import math
import types
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from adjoint.dynamic.shortcuts.formulas import on_floats, spelled_out
from adjoint.dynamic.shortcuts.scalars import DOUBLES, FAILURES, OPERATORS, defined, indented
from adjoint.frontend.callees import Callee
from adjoint.ops.registry import Primitive, record_of
from adjoint.ops.user_rules import REGISTERED
from adjoint.runtime.quiet import ERROR_STATE, RAISE_ALL
from adjoint.runtime.trees import REALS

PYTHONS = frozenset({float, int})


@dataclass(frozen=True)
class Leaf:
    """An argument of the shortcut."""

    position: int


@dataclass
class Node:
    function: Callee
    operands: list[Node | Leaf | float]
    callee: Leaf | None = None
    """The argument that must be this function, if a variable names it."""


def is_elementwise(f: object, count: int) -> bool:
    """Whether a call with this many operands can be a node."""
    if type(f) not in (types.BuiltinFunctionType, np.ufunc):
        return False
    rule, site = (record := record_of(f)).rule, record.tie
    if not isinstance(rule, Primitive) or (site is not None and site.steers):
        return False
    return 0 < count <= len(rule.partials) and all(rule.partials[:count]) and rule.accepts([0] * count, {})


def expression_shortcut(root: Node, count: int, name: str) -> Callee:
    """It is written when it first meets real numbers, so a line that never does costs nothing."""

    def write(calls: object, *leaves: object) -> object:
        if any(type(x) not in REALS and not callable(x) for x in leaves):
            return None
        made.__code__ = defined(Writer(root, count, scope).text(), scope).__code__
        return made(calls, *leaves)

    scope: dict[str, object] = {"write": write}
    made = types.FunctionType(_UNWRITTEN, scope, name)
    made.__qualname__ = name
    return made


_UNWRITTEN = defined("def shortcut(*args): return write(*args)", {}).__code__


def _nodes(node: Node) -> Iterator[Node]:
    """In the order in which they are evaluated."""
    for operand in node.operands:
        if isinstance(operand, Node):
            yield from _nodes(operand)
    yield node


def _leaves(operand: Node | Leaf | float) -> list[int]:
    nodes = _nodes(operand) if isinstance(operand, Node) else ()
    found = [operand, *(x for node in nodes for x in node.operands)]
    return sorted({x.position for x in found if isinstance(x, Leaf)})


def _any_active(operand: Node | Leaf | float) -> str:
    return " or ".join(f"i{k}" for k in _leaves(operand))


class Writer:
    """Leaf k is `xk`, with the identity `ik` if it is active, and the partial `pk`. Node k has the value `vk`."""

    def __init__(self, root: Node, count: int, scope: dict[str, object]) -> None:
        self.root, self.count, self.scope = root, count, scope
        self.nodes, self.leaves = [*_nodes(root)], _leaves(root)
        self.numbers = {id(node): k for k, node in enumerate(self.nodes)}
        self.shares: dict[int, list[str]] = {k: [] for k in self.leaves}
        scope.update(PYTHONS=PYTHONS, DOUBLES=DOUBLES, FAILURES=FAILURES, REALS=REALS, REGISTERED=REGISTERED)
        scope.update(set_errors=ERROR_STATE.set, reset_errors=ERROR_STATE.reset, RAISE_ALL=RAISE_ALL)

    def bound(self, value: object) -> str:
        self.scope[name := f"c{id(value)}"] = value
        return name

    def name(self, operand: Node | Leaf | float) -> str:
        if isinstance(operand, Node):
            return f"v{self.numbers[id(operand)]}"
        if isinstance(operand, Leaf):
            return f"x{operand.position}"
        return f"({operand!r})" if type(operand) is int or math.isfinite(operand) else self.bound(operand)

    def text(self) -> str:
        ans = self.name(self.root)
        body = [
            *(f"{self.name(node)} = {self.value(node)}" for node in self.nodes),
            "active = calls.active",
            *(f"if (i{k} := id(x{k})) not in active: i{k} = 0" for k in self.leaves),
            f"if not ({_any_active(self.root)}): return {ans}",
            *self.checks(),
            f"{' = '.join(f'p{k}' for k in self.leaves)} = 0.0",
            *self.pull(self.root, "1.0"),
            *self.step(ans),
        ]
        ending = ["except FAILURES:", "    return None", "finally:", "    if token: reset_errors(token)"]
        parameters = ", ".join(f"x{k}" for k in range(self.count))
        return f"def shortcut(calls, {parameters}):\n" + indented(
            [*self.guards(), "try:", indented(body), *ending]
        )

    def guards(self) -> Iterator[str]:
        """NumPy's arithmetic is made to raise, so that it is the operations one by one that give its warnings."""
        for k, f in {node.callee.position: node.function for node in self.nodes if node.callee}.items():
            yield f"if x{k} is not {self.bound(f)} or {id(f)} in REGISTERED: return None"
        own, real = (
            " and ".join(f"type(x{k}) in {kinds}" for k in self.leaves) for kinds in ("PYTHONS", "REALS")
        )
        yield "if not calls.is_direct: return None"
        if not any(type(node.function) is np.ufunc for node in self.nodes):
            yield from (f"if {own}: token = None", f"elif {real}: token = set_errors(RAISE_ALL)")
        else:
            yield f"if {real}: token = set_errors(RAISE_ALL)"
        yield "else: return None"

    def value(self, node: Node) -> str:
        names = [*map(self.name, node.operands)]
        if (spelling := OPERATORS.get(id(node.function))) is not None:
            return spelling.format(*names)
        return f"{self.bound(node.function)}({', '.join(names)})"

    def checks(self) -> Iterator[str]:
        """A power may be complex, and a call may give a single or its own operand."""
        for node in self.nodes:
            if "**" in OPERATORS.get(id(node.function), "**"):
                yield f"if type({self.name(node)}) not in REALS: return None"
        if OPERATORS.get(id(self.root.function), "+{0}") == "+{0}":
            ans = self.name(self.root)
            same = (f"{ans} is x{k}" for k in self.leaves)
            yield f"if {' or '.join([f'type({ans}) not in DOUBLES', *same])}: return None"

    def pull(self, node: Node, d: str) -> Iterator[str]:
        """Some leaf below is active, and `d` is the derivative of the whole by this node."""
        record, names = record_of(node.function), [*map(self.name, (node, *node.operands))]
        rule, values = record.rule, ", ".join(names)
        assert isinstance(rule, Primitive)
        if record.tie is not None:
            yield f"if {self.bound(on_floats(record.tie.locate))}({values}): return None"
        for k, (operand, formula) in enumerate(zip(node.operands, rule.partials)):
            if formula is None or not _leaves(operand):
                continue
            lines, own = [], f"d{self.numbers[id(node)]}_{k}"
            if (factor := spelled_out(formula, names)) is None:
                lines.append(f"{(factor := own)} = {self.bound(on_floats(formula))}({values})")
            if k in rule.products:
                lines.append(f"if not 1e-290 < abs({factor}) < 1e290: return None")
            share = factor if d == "1.0" else d if factor == "1.0" else f"{d} * {factor}"
            if isinstance(operand, Leaf):
                lines.append(f"p{operand.position} += {share}")
                self.shares[operand.position].append(share)
            elif isinstance(operand, Node):
                lines += [f"{own} = {share}"] if "*" in share else []
                lines += self.pull(operand, own if "*" in share else share)
            if _leaves(operand) == _leaves(node):
                yield from lines
            else:
                yield from (f"if {_any_active(operand)}:", indented(lines))

    def step(self, ans: str) -> Iterator[str]:
        for k in self.leaves:
            if self.shares[k] not in (["1.0"], ["-1.0"]):
                yield f"if token: p{k} = float(p{k})"
                yield f"if i{k} and not 1e-200 < p{k} * p{k} < 1e200: return None"
        yield from (f"active[k := id({ans})] = {ans}", "if calls.is_reverse:")
        terms = [f"i{k}, p{k}" for k in self.leaves]
        if len(terms) > 2:
            entry = f"(k, 0, ({', '.join(f'({term})' for term in terms)}), {len(terms)}, 0)"
        elif len(terms) == 2:
            entry = f"(k, {terms[0]}, {terms[1]}) if i{self.leaves[0]} else (k, {terms[1]}, 0, 0)"
        else:
            entry = f"(k, {terms[0]}, 0, 0)"
        yield from (f"    calls.pending.append({entry})", f"    return {ans}")
        yield from ("for tangents in calls.directions:", "    t = 0.0")
        yield from (f"    if i{k}: t += float(tangents[i{k}]) * p{k}" for k in self.leaves)
        yield from ("    tangents[k] = t", f"return {ans}")
