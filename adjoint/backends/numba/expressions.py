"""Renders a kernel's names, literals and formulas."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from adjoint.backends.kernel.loop_ir.nodes import Let, Memory, Name, Pointer
from adjoint.backends.kernel.loop_ir.operations import (
    BOOL,
    FLOAT,
    INT,
    Formula,
    Literal,
    Opcode,
    Operand,
    Term,
)
from adjoint.backends.numba.spellings import (
    GLOBALS,
    SPELLINGS,
    Code,
    Conversion,
    Function,
    Implied,
    Infix,
    Level,
    Prefix,
    Suffix,
)
from adjoint.ir.polynomials import Poly

Refer: TypeAlias = Callable[[str], str]
"""How the module that holds a kernel spells one of `GLOBALS`."""
WORKSPACE = "work"


def tuple_of(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


class Expressions:
    def __init__(self, refer: Refer) -> None:
        self.refer = functools.cache(refer)
        self.names: dict[Name, str] = {}
        self.counts: Counter[str] = Counter()
        self.tags: dict[Memory, int] = {}
        self.uses_workspace = False

    def fresh(self, hint: str | None) -> str:
        """A stem and a number. A module may number a global in the same way, so no stem is the name of one."""
        stem = hint.rstrip("_0123456789") if hint and hint.isascii() and hint.isidentifier() else ""
        stem = "t" if stem in ("", "t") else f"{stem}__" if stem in GLOBALS or stem == "numba" else f"{stem}_"
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem]}"

    def name(self, name: Name) -> str:
        if name not in self.names:
            self.names[name] = self.fresh(name.hint)
        return self.names[name]

    def call(self, function: str, *args: str) -> str:
        return f"{self.refer(function) if function in GLOBALS else function}({', '.join(args)})"

    def dtype(self, dtype: np.dtype) -> str:
        return f"{self.refer('np')}.{'bool_' if dtype == BOOL else dtype.name}"

    def tag(self, pointer: Pointer) -> str:
        return str(self.tags.setdefault(pointer.memories[0].alias_class, len(self.tags) + 1))

    def workspace(self) -> str:
        self.uses_workspace = True
        return WORKSPACE

    def number(self, value: complex) -> Code:
        if isinstance(value, complex):
            return Code(f"complex({self.number(value.real).text}, {self.number(value.imag).text})")
        if value != value:
            return Code(f"{self.refer('np')}.nan")
        if math.copysign(1, value) < 0:
            return Code(f"-{self.number(-value).text}", Level.SIGN)
        return Code(f"{self.refer('np')}.inf" if value == math.inf else repr(value))

    def literal(self, literal: Literal) -> Code:
        code, is_pythons = self.number(literal.value), literal.dtype in (BOOL, INT, FLOAT, np.complex128)
        return code if is_pythons else Code(f"{self.dtype(literal.dtype)}({code.text})")

    def polynomial(self, value: Poly) -> Code:
        """Written out in full, with what is added before what is subtracted."""
        text, level = "", Level.ATOM
        for term, factor in sorted(value.terms.items(), key=lambda t: (t[1] < 0, not t[0], t[0])):
            factors = [str(abs(factor))] * (abs(factor) != 1 or not term) + [*map(self.name, term)]
            if text:
                level, sign = Level.SUM, " - " if factor < 0 else " + "
            else:
                level = Level.PRODUCT if len(factors) > 1 else Level.SIGN if factor < 0 else Level.ATOM
                sign = "-" * (factor < 0)
            text += sign + " * ".join(factors)
        return Code(text or "0", level)

    def formula(self, term: Term, stmt: Let, operands: Sequence[Code]) -> Code:
        if isinstance(term, Operand):
            return operands[term.position]
        if isinstance(term, Literal):
            return self.literal(term)
        assert isinstance(term, Formula)
        spelling, parts = SPELLINGS[term.opcode], [self.formula(x, stmt, operands) for x in term.terms]
        if term.opcode is Opcode.INT_REMAINDER and all(isinstance(x, Poly) for x in stmt.args):
            spelling = spelling if parts[1].text.isdigit() else Function("wrapped")
        if isinstance(spelling, Infix):
            return spelling.join(*parts)
        if isinstance(spelling, Prefix):
            (part,) = parts
            return (
                Code(spelling.symbol + part.at(spelling.level), spelling.level) if spelling.symbol else part
            )
        if isinstance(spelling, Suffix):
            return Code(parts[0].at(Level.ATOM) + spelling.text)
        args = [part.text for part in parts]
        if isinstance(spelling, Conversion):
            assert stmt.result is not None
            return Code(f"{self.dtype(stmt.result.dtype)}({args[0]})")
        if spelling.complex_name and term.is_complex([arg.dtype for arg in stmt.args]):
            spelling = Function(spelling.complex_name, "np")
        before, after = ([self._implied(x, stmt) for x in side] for side in (spelling.before, spelling.after))
        function = f"{self.refer(spelling.module)}.{spelling.name}" if spelling.module else spelling.name
        return Code(self.call(function, *before, *args, *after))

    def _implied(self, what: Implied, stmt: Let) -> str:
        if what is Implied.WORKSPACE:
            return self.workspace()
        pointer = stmt.result
        assert isinstance(pointer, Pointer)
        return self.dtype(pointer.dtype) if what is Implied.DTYPE else self.tag(pointer)
