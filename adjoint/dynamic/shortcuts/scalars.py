"""Writes the shortcut of a function of real numbers, from its record.

It computes the partial derivatives at once. Reverse mode tapes them, and forward mode multiplies its tangents by them.
A tie, an exception or a partial that is not finite sends the call to `calls.resolve`, which deals with those.
"""

from __future__ import annotations

import functools
import operator
import textwrap
from collections.abc import Iterator, Sequence
from types import FunctionType

import numpy as np

from adjoint.dynamic.shortcuts.elementwise import Accumulation, Comparison, Elementwise, Update
from adjoint.dynamic.shortcuts.formulas import on_floats, spelled_out
from adjoint.dynamic.shortcuts.table import SHORTCUTS
from adjoint.dynamic.shortcuts.whole_arrays import WholeArrays, takes_whole_arrays
from adjoint.dynamic.ties.hearing import place
from adjoint.errors import PACKAGE_FOLDER
from adjoint.frontend.callees import Callee
from adjoint.ir.ops import IN_PLACE
from adjoint.ops.registry import RECORDS, Constant, Primitive, Record, record_of
from adjoint.runtime.quiet import unwarned

SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@",
    "and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
OPERATORS = {id(getattr(operator, name)): f"{{0}} {symbol} {{1}}" for name, symbol in SYMBOLS.items()}
OPERATORS |= {id(operator.neg): "-{0}", id(operator.pos): "+{0}", id(operator.invert): "~{0}"}
ON_NUMBERS = {*OPERATORS, *map(id, (*IN_PLACE, abs, float, round))}
"""These have handlers, which leave plain numbers to the rule."""
FAILURES = (ArithmeticError, ValueError, TypeError)
DOUBLES = frozenset({float, np.float64})


def scalar_shortcut(f: Callee, count: int) -> Callee | None:
    """For a function whose rule is all that bears on a call with this many real numbers."""
    plain = IN_PLACE.get(f, f) if id(f) in ON_NUMBERS else f
    record = record_of(plain)
    if not 0 < count < 3 or record.rule is None or id(plain) not in RECORDS:
        return None
    if id(plain) in OPERATORS and count != OPERATORS[id(plain)].count("{"):
        return None
    writer = Writer(f, plain, record, count)
    made = SHORTCUTS[count][id(f)] = defined(writer.text(), writer.scope)
    made.__name__ = made.__qualname__ = getattr(f, "__name__", "shortcut")
    return made


def defined(text: str, scope: dict[str, object]) -> FunctionType:
    """The function `shortcut`, which tracebacks take for our own code."""
    names: dict[str, object] = {}
    exec(compile(text, f"{PACKAGE_FOLDER}<shortcut>", "exec", dont_inherit=True), scope, names)
    made = names["shortcut"]
    assert isinstance(made, FunctionType)
    return made


def indented(lines: Iterator[str] | Sequence[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")


class Writer:
    """The operands are `a` and `b`, their identities `i` and `j`, and the partials by them `p` and `q`."""

    def __init__(self, f: Callee, plain: Callee, record: Record, count: int) -> None:
        self.rule, self.site, self.names = record.rule, record.tie, ["a", "b"][:count]
        self.args = ", ".join(self.names)
        self.value = OPERATORS.get(id(plain), "f({0}, {1})" if count == 2 else "f({0})").format(*self.names)
        self.is_arithmetic = id(plain) in OPERATORS and plain is not operator.pos
        self.scope: dict[str, object] = {"f": f, "place": place, "FAILURES": FAILURES, "DOUBLES": DOUBLES}
        self.bind(
            again=unwarned, on_arrays=self.on_arrays(f, plain)
        )  # a first attempt has given NumPy's warnings

    def bind(self, **values: object) -> None:
        self.scope.update(values)

    def on_arrays(self, f: Callee, plain: Callee) -> Callee | None:
        rule, count = self.rule, len(self.names)
        if isinstance(rule, Constant) and self.site and count == 2 and id(f) in OPERATORS:
            return Comparison(f, self.site).call if self.site.operands == slice(None) else None
        if isinstance(rule, Primitive) and f is plain and takes_whole_arrays(f, rule, self.site, count):
            return WholeArrays(f, rule, count).call
        if not isinstance(rule, Primitive) or not self.has_partials(rule, range(count)):
            return None
        shortcut = Elementwise(f, rule, self.site, count)
        if f is plain:
            return shortcut.call if type(f) is np.ufunc or self.is_arithmetic or f is abs else None
        kept, added = (partial.constant for partial in shortcut.partials)
        return Accumulation(f, added).call if kept == 1 and added else Update(f, plain).call

    def text(self) -> str:
        cases = [
            "active = calls.active",
            "if (i := id(a)) in active:",
            *(["    if (j := id(b)) in active:", indented([self.case(0, 1)])] if self.names[1:] else []),
            self.case(0),
            *(["if (j := id(b)) in active:", self.case(1)] if self.names[1:] else []),
            f"return {self.value}",
        ]
        are_real = " and ".join(f"type({name}) in reals" for name in self.names)
        body = ["reals = calls.reals", f"if {are_real}:", indented(cases)]
        body.append(f"return on_arrays(calls, {self.args})" if self.scope["on_arrays"] else self.otherwise)
        return f"def shortcut(calls, {self.args}):\n{indented(body)}"

    @functools.cached_property
    def otherwise(self) -> str:
        return f"return calls.resolve(f, {self.args})"

    def case(self, *active: int) -> str:
        rule, site = self.rule, self.site
        if isinstance(rule, Constant) and site is None:
            return indented([f"return {self.value}"])
        if isinstance(rule, Constant) and site and site.is_ordering and len(self.names) == 2:
            heard = f"place(), ans, float(a), float(b), {0 in active}, {1 in active}"
            return indented([*self.attempt([f"calls.hearing.hear_order({heard})", "return ans"])])
        if site is not None and site.steers:
            return indented([self.otherwise])
        if isinstance(rule, Constant):
            return indented([*self.attempt(self.unless_tied(["return ans"]))])
        if isinstance(rule, Primitive) and self.has_partials(rule, active):
            return indented(self.differentiated(rule, active))
        if isinstance(rule, Primitive) and rule.linear and self.scope["f"] in DOUBLES and active == (0,):
            step = ["if ans is a: return ans", "if type(ans) in DOUBLES:", indented(self.step({0: "1.0"}))]
            return indented([*self.attempt(step)])
        return indented([self.otherwise])

    def has_partials(self, rule: Primitive, active: Sequence[int]) -> bool:
        takes_them = len(self.names) <= len(rule.partials) and rule.accepts(self.names, {})
        return takes_them and all(rule.partials[k] for k in active)

    def attempt(self, lines: Sequence[str]) -> Iterator[str]:
        """Computes `ans`, and runs lines that return unless the call must be resolved."""
        yield from ("try:", f"    ans = {self.value}", "except FAILURES:", "    pass", "else:")
        rest = ["try:", indented(lines), "except FAILURES:", "    pass"]
        yield indented([*rest, f"return again(calls.resolve, f, {self.args})"])
        yield self.otherwise

    @property
    def floats(self) -> str:
        return ", ".join(f"float({name})" for name in ["ans", *self.names])

    def unless_tied(self, lines: Sequence[str], values: str = "") -> list[str]:
        if self.site is None:
            return [*lines]
        self.bind(locate=on_floats(self.site.locate))
        return [f"if not locate({values or self.floats}):", indented(lines)]

    def differentiated(self, rule: Primitive, active: Sequence[int]) -> list[str]:
        formulas = {k: formula for k in active if (formula := rule.partials[k])}
        texts = {k: spelled_out(formula, ["ans", *self.names]) for k, formula in formulas.items()}
        if self.is_arithmetic and self.site is None and not rule.products and all(texts.values()):
            again = f"return again(calls.resolve, f, {self.args})"
            return [f"ans = {self.value}", *self.step({k: str(text) for k, text in texts.items()}), again]
        values = ", ".join(["r", "x", "y"][: 1 + len(self.names)])
        lines, tests = [], []
        for k, formula in formulas.items():
            self.bind(**{f"partial_{k}": on_floats(formula)})
            lines.append(f"{'pq'[k]} = float(partial_{k}({values}))")
            # A rule multiplies by one factor at a time where the partial alone may overflow or underflow.
            p = "pq"[k]
            if k in rule.products:
                self.bind(**{f"product_{k}": on_floats(rule.products[k])})
                tests.append(
                    f"(1e-290 < abs({p}) < 1e290 or {p} == 0 == (r and product_{k}(1e300, {values})))"
                )
            else:
                tests.append(f"{p} - {p} == 0")
        lines += [f"if {' and '.join(tests)}:", indented(self.step({k: "pq"[k] for k in active}))]
        is_new = " and ".join(["type(ans) in DOUBLES", *(f"ans is not {name}" for name in self.names)])
        followed = [f"{values} = {self.floats}", *self.unless_tied(lines, values)]
        same = ["if ans is a:", "    return ans"] if self.site is None else []
        return [*self.attempt([*same, f"if {is_new}:", indented(followed)])]

    def step(self, partials: dict[int, str]) -> list[str]:
        """Returns, unless a tangent is NaN, which may be zero times infinity."""
        pairs = [("ij"[k], partial) for k, partial in partials.items()]
        entry = ", ".join(part for pair in [*pairs, ("0", "0")][:2] for part in pair)
        factors = {
            key: "" if p == "1.0" else f" * float({p})" if p.isidentifier() else f" * {p}" for key, p in pairs
        }
        tangent = " + ".join(f"float(tangents[{key}]){factor}" for key, factor in factors.items())
        return [
            "k = id(ans)",
            "if calls.is_reverse:",
            "    active[k] = ans",
            f"    calls.pending.append((k, {entry}))",
            "    return ans",
            "for tangents in calls.directions:",
            f"    t = {tangent}",
            "    if t != t:",
            "        for tangents in calls.directions:",
            "            tangents.pop(k, None)",
            "        break",
            "    tangents[k] = t",
            "else:",
            "    active[k] = ans",
            "    return ans",
        ]
