"""Writes one shortcut for a whole expression on real numbers, which then makes one step on the tape.

It returns None for any other operands, and wherever anything is out of the ordinary: an exception, a warning, a tie, or
a partial that is zero, or so large or small that the order of its factors matters. The operations then run one by one.
It has no effects until it is sure to succeed.
"""

from __future__ import annotations

import types
from collections.abc import Iterator

import numpy as np

from adjoint.dynamic.shortcuts.formulas import on_floats, spelled_out
from adjoint.dynamic.shortcuts.scalars import DOUBLES, FAILURES, OPERATORS, defined, indented
from adjoint.dynamic.shortcuts.terms import (
    Argument,
    Attribute,
    Call,
    Item,
    Literal,
    Term,
    arithmetic_in,
    leaves_of,
)
from adjoint.frontend.callees import Callee
from adjoint.ops.registry import Primitive, record_of
from adjoint.ops.user_rules import REGISTERED
from adjoint.runtime.quiet import ERROR_STATE, RAISE_ALL
from adjoint.runtime.trees import INTEGERS, REALS

GLOBALS = {
    "PYTHONS": frozenset({float, int}),
    "CONTAINERS": frozenset({list, tuple, dict}),
    "DOUBLES": DOUBLES,
    "INTEGERS": INTEGERS,
    "REALS": REALS,
    "FAILURES": (*FAILURES, LookupError, AttributeError),
    "REGISTERED": REGISTERED,
    "RAISE_ALL": RAISE_ALL,
    "ndarray": np.ndarray,
    "set_errors": ERROR_STATE.set,
    "reset_errors": ERROR_STATE.reset,
}
_UNWRITTEN = defined("def shortcut(*args): return write(*args)", {}).__code__


def expression_shortcut(root: Call, count: int, name: str) -> Callee:
    """It is written when it is first given real numbers, so a line that never is costs nothing."""
    numbers = [x.position for x in leaves_of(root) if isinstance(x, Argument)]

    def write(calls: object, *args: object) -> object:
        if not getattr(calls, "is_direct", False) or any(type(args[k]) not in REALS for k in numbers):
            return None
        made.__code__ = defined(Writer(root, count, scope).text(), scope).__code__
        return made(calls, *args)

    scope: dict[str, object] = {"write": write}
    made = types.FunctionType(_UNWRITTEN, scope, name)
    made.__qualname__ = name
    return made


def _constant(text: str) -> float | None:
    try:
        return float(text.strip("()"))
    except ValueError:
        return None


def _product(a: str, b: str) -> str | None:
    """Its text, if that takes no work at run time."""
    if b == "1.0":
        return a
    x, y = _constant(a), _constant(b)
    return repr(x * y) if x is not None and y is not None and 1e-100 < abs(x * y) < 1e100 else None


class Writer:
    """If a leaf is called `x`, then `i_x` says where its derivative is, or is 0, and `p_x` is the partial by it."""

    def __init__(self, root: Call, count: int, scope: dict[str, object]) -> None:
        self.root, self.count, self.scope = root, count, scope
        self.names: dict[Term, str] = {}
        self.lines: list[str] = []
        self.numbers: set[Term] = set()
        self.shares: dict[str, list[str]] = {}
        self.adjoints = 0
        scope.update(GLOBALS)

    def bound(self, value: object) -> str:
        self.scope[name := f"c{id(value)}"] = value
        return name

    def unless(self, test: str) -> None:
        self.lines.append(f"if not ({test}): return None")

    def text(self) -> str:
        leaves = leaves_of(self.root)
        self.check_types(leaves)
        ans = self.value(self.root)
        self.lines += map(self.activity, leaves)
        self.lines.append(f"if not ({self.any_active(self.root)}): return {ans}")
        if OPERATORS.get(id(self.root.function), "+{0}") == "+{0}":  # it may give its own operand
            self.unless(
                " and ".join([f"type({ans}) in DOUBLES", *(f"{ans} is not {self.value(x)}" for x in leaves)])
            )
        self.lines.append(" = ".join([*(f"p_{self.value(x)}" for x in leaves), "0.0"]))
        self.lines += self.pull(self.root, "1.0")
        self.lines += self.step(ans, leaves)
        start = ["if not calls.is_direct: return None", "active, token = calls.active, None", "try:"]
        end = ["except FAILURES:", "    return None", "finally:", "    if token: reset_errors(token)"]
        parameters = ", ".join(f"x{k}" for k in range(self.count))
        return f"def shortcut(calls, {parameters}):\n{indented([*start, indented(self.lines), *end])}"

    def check_types(self, leaves: list[Term]) -> None:
        """NumPy's arithmetic is made to raise, so that it is the operations one by one that warn."""
        names = [*map(self.value, leaves)]
        own, real = (" and ".join(f"type({x}) in {kinds}" for x in names) for kinds in ("PYTHONS", "REALS"))
        lines = [f"if not ({real}): return None", "token = set_errors(RAISE_ALL)"]
        if any(isinstance(x, Call) and type(x.function) is np.ufunc for x in arithmetic_in(self.root)):
            self.lines += lines
        else:
            self.lines += [f"if not ({own}):", indented(lines)]
        self.numbers.update(leaves)

    # Values. A term that comes twice is computed once.

    def number(self, term: Term) -> str:
        name = self.value(term)
        if not isinstance(term, (Call, Literal)) and term not in self.numbers:
            self.numbers.add(term)
            self.unless(f"type({name}) in REALS")
        return name

    def value(self, term: Term) -> str:
        if isinstance(term, Literal):
            return f"({term.text})"
        if isinstance(term, Argument):
            return f"x{term.position}"
        if term not in self.names:
            name = self.names[term] = f"v{len(self.names)}"
            if isinstance(term, Call):
                self.call(name, term)
            elif isinstance(term, Attribute):
                self.unless(
                    f"calls.plain_reads.get((type({(owner := self.value(term.owner))}), {term.name!r}))"
                )
                self.lines.append(f"{name} = {owner}.{term.name}")
            else:
                self.item(name, term)
        return self.names[term]

    def call(self, name: str, call: Call) -> None:
        f, operands = call.function, [*map(self.number, call.operands)]
        if call.callee is not None:
            self.unless(f"{self.value(call.callee)} is {self.bound(f)} and {id(f)} not in REGISTERED")
        spelling = OPERATORS.get(id(f))
        text = spelling.format(*operands) if spelling else f"{self.bound(f)}({', '.join(operands)})"
        self.lines.append(f"{name} = {text}")
        if spelling is None or "**" in spelling:  # it may be complex, or a single
            self.unless(f"type({name}) in REALS")

    def item(self, name: str, item: Item) -> None:
        owner, parts = self.value(item.owner), item.index if isinstance(item.index, tuple) else [item.index]
        for part in parts:
            if not isinstance(part, Literal):
                self.unless(f"type({self.value(part)}) in INTEGERS")
        self.unless(f"type({owner}) is ndarray or type({owner}) in CONTAINERS")
        index = ", ".join(map(self.value, parts)) + "," * isinstance(item.index, tuple)
        self.lines += [f"n_{name} = {index}", f"{name} = {owner}[n_{name}]"]
        if item not in leaves_of(self.root):
            is_view = f"type({name}) is ndarray and {name}.base is {owner} and id({owner}) in active"
            self.lines.append(f"if {is_view}: calls.store.note_view({name}, {owner}, n_{name})")

    # Derivatives

    def activity(self, leaf: Term) -> str:
        name = self.value(leaf)
        if not isinstance(leaf, Item):
            return f"if (i_{name} := id({name})) not in active: i_{name} = 0"
        owner = self.value(leaf.owner)
        is_active = f"(id({owner}) in active and not calls.store.stale) or calls.store.is_active({owner})"
        return (
            f"if type({owner}) is ndarray and ({is_active}): i_{name} = {owner}, n_{name}\n"
            f"elif (i_{name} := id({name})) not in active: i_{name} = 0"
        )

    def any_active(self, term: Term) -> str:
        return " or ".join(f"i_{self.value(leaf)}" for leaf in leaves_of(term))

    def pull(self, call: Call, d: str) -> Iterator[str]:
        """Some leaf below is active, and `d` is the derivative of the whole by this call."""
        record, names = record_of(call.function), [*map(self.value, (call, *call.operands))]
        rule, values = record.rule, ", ".join(names)
        assert isinstance(rule, Primitive)
        if record.tie is not None:
            yield f"if {self.bound(on_floats(record.tie.locate))}({values}): return None"
        for k, (operand, formula) in enumerate(zip(call.operands, rule.partials)):
            if formula is None or not leaves_of(operand):
                continue
            self.adjoints += 1
            lines, own = [], f"d{self.adjoints}"
            if (factor := spelled_out(formula, names)) is None:
                lines.append(f"{(factor := own)} = float({self.bound(on_floats(formula))}({values}))")
            if k in rule.products:
                lines.append(f"if not 1e-290 < abs({factor}) < 1e290: return None")
            if (
                share := _product(d, factor)
            ) is None:  # it starts from 1.0, so that integers cannot wrap around
                lines += [] if (d, factor) == ("1.0", own) else [f"{own} = {d} * {factor}"]
                share = own
            if isinstance(operand, Call):
                lines += self.pull(operand, share)
            else:
                shares = self.shares.setdefault(self.value(operand), [])
                lines.append(f"p_{self.value(operand)} {'+=' if shares else '='} {share}")
                shares.append(share)
            if leaves_of(operand) == leaves_of(call):
                yield from lines
            else:
                yield from (f"if {self.any_active(operand)}:", indented(lines))

    def step(self, ans: str, leaves: list[Term]) -> Iterator[str]:
        names = [*map(self.value, leaves)]
        for x in names:
            if len(self.shares[x]) > 1 or _constant(self.shares[x][0]) is None:
                yield f"if token: p_{x} = float(p_{x})"
                yield f"if i_{x} and not 1e-200 < p_{x} * p_{x} < 1e200: return None"
        yield from (f"active[k := id({ans})] = {ans}", "if calls.is_reverse:")
        terms = [f"i_{x}, p_{x}" for x in names]
        if len(terms) > 2 or any(isinstance(leaf, Item) for leaf in leaves):
            entry = f"(k, 0, ({''.join(f'({term}), ' for term in terms)}), {len(terms)}, 0)"
            if len(terms) == 3 and not any(
                isinstance(leaf, Item) for leaf in leaves
            ):  # one is often a counter
                for a, b, c in ((0, 1, 2), (0, 2, 1), (1, 2, 0)):
                    entry = f"(k, {terms[a]}, {terms[b]}) if i_{names[a]} and not i_{names[c]} else {entry}"
        elif len(terms) == 2:
            entry = f"(k, {terms[0]}, {terms[1]}) if i_{names[0]} else (k, {terms[1]}, 0, 0)"
        else:
            entry = f"(k, {terms[0]}, 0, 0)"
        yield from (f"    calls.pending.append({entry})", f"    return {ans}")
        yield from ("for tangents in calls.directions:", "    calls.store.derivatives, t = tangents, 0.0")
        for x, leaf in zip(names, leaves):
            tangent = f"float(tangents[i_{x}])"
            if isinstance(leaf, Item):
                tangent = f"({tangent} if type(i_{x}) is int else calls.store.shadow(i_{x}[0]).item(n_{x}))"
            yield f"    if i_{x}: t += {tangent} * p_{x}"
        yield from ("    tangents[k] = t", f"return {ans}")
