"""How long a kernel's loops take, in units of about a tenth of a nanosecond. No result's validity depends on this."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from adjoint.backends.kernel.loop_ir.nodes import (
    Assign,
    For,
    Let,
    Load,
    Name,
    Program,
    Require,
    Role,
    Scalar,
    Statement,
    Store,
)
from adjoint.backends.kernel.loop_ir.operations import Formula, Literal, Opcode, Operand, Term
from adjoint.backends.kernel.loop_ir.traversal import bodies, defines, reads, walk
from adjoint.ir.polynomials import ZERO, Poly, evaluate, poly

LEAST_SHARED = 200_000
"""The work of a loop below which handing it to threads that are awake costs more than it saves."""
LEAST_KERNEL = 2_000_000
"""That of a whole kernel, below which waking them does."""
UNKNOWN, SHORT = 100, 16
"""Stand for an integer that depends on the data, and for a count that differs from one iteration to the next."""

_ON_INTEGERS: dict[Opcode, Callable[..., int]] = {
    **dict.fromkeys([Opcode.COPY, Opcode.HEIGHT], int),
    **dict.fromkeys([Opcode.ADD, Opcode.CHECKED_SUM], operator.add),
    **dict.fromkeys([Opcode.MULTIPLY, Opcode.CHECKED_PRODUCT], operator.mul),
    **{Opcode.INT_DIVIDE: operator.floordiv, Opcode.INT_REMAINDER: operator.mod, Opcode.NEGATE: operator.neg},
    **{Opcode.MAX: max, Opcode.MIN: min, Opcode.LESS: operator.lt, Opcode.GREATER: operator.gt},
    Opcode.CHECKED_INDEX: operator.mod,
    Opcode.SELECT: lambda cond, a, b: a if cond else b,
}
CALLS = """EXP LOG LOG10 SIN COS ASIN ACOS ATAN SINH COSH ASINH ACOSH ATANH TAN TANH EXP2 EXPM1 LOG2 LOG1P CBRT
    ERF ERFC GAMMA LGAMMA ATAN2 HYPOT LOGADDEXP LOGADDEXP2 FMOD FLOOR_DIVIDE REMAINDER POWER SEARCH""".split()
CALL, ROUTINE, SLOW_STEP, LOOP, SCALAR = 80, 1000, 4, 10, 3
"""A call of the C library; a routine on arrays; a division, beside a sum; starting a loop; and not being vectorised."""


class Sizes:
    """The value of each integer of a kernel, or a guess at it, given those of its arguments."""

    def __init__(self, program: Program, given: Mapping[Name, int]) -> None:
        self.known, self.makers = dict(given), _makers(program)

    def __call__(self, value: Poly) -> int:
        return evaluate(value, self._value_of)

    def _value_of(self, name: Name) -> int:
        if name not in self.known:
            self.known[name] = UNKNOWN
            if isinstance(maker := self.makers.get(name), For):
                self.known[name] = self(maker.start + maker.stop) // 2
            elif maker is not None and (found := self._term(maker.formula, maker.args)) is not None:
                self.known[name] = found
        return self.known[name]

    def _term(self, term: Term | Scalar, args: Sequence[Scalar]) -> int | None:
        if isinstance(term, Operand):
            return self._term(args[term.position], args)
        if isinstance(term, Formula):
            parts = [self._term(x, args) for x in term.terms]
            try:
                return None if None in parts else int(_ON_INTEGERS[term.opcode](*parts))
            except (KeyError, ZeroDivisionError):
                return None
        if isinstance(term, Literal):
            return term.value if isinstance(term.value, int) else None
        return self(term) if isinstance(term, Poly) else self.known.get(term)  # type: ignore[arg-type]


def _makers(program: Program) -> dict[Name, Let | For]:
    return {name: s for s in walk(program.body) if isinstance(s, (Let, For)) for name in defines(s)}


def deciding_names(program: Program) -> set[Name]:
    """The variables from which the bounds of its loops follow."""
    makers, found = _makers(program), set[Name]()
    pending = [name for loop in walk(program.body) if isinstance(loop, For) for name in reads(loop)]
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += reads(makers[name]) if name in makers else ()
    return found


def defined_in(loop: For) -> set[Name]:
    return {name for stmt in walk([loop]) for name in defines(stmt)}


def _part(value: Poly, share: int) -> Poly:
    """It is rounded up."""
    return Poly({term: -(-factor // share) for term, factor in value.terms.items()})


def tally(loop: For, weight: Callable[[Statement, For], Poly | int]) -> Poly:
    """About the sum of `weight(statement, innermost loop)` over all that a loop runs, from what is known before it."""
    local = defined_in(loop)
    popped = {s.result for s in walk(loop.body) if isinstance(s, Let) and s.formula.opcode is Opcode.POP}

    def repeated(nest: list[For]) -> Poly:
        if (known := nest[-1].work) != 0:  # it has been cut into chunks or blocks
            return known if local.isdisjoint(known.names) else poly(ROUTINE)
        count, share = nest[-1].stop - nest[-1].start, 1
        for outer in reversed(nest[:-1]):
            slope, rest = count.split(outer.index)
            share *= 1 if slope == 0 else 2  # a triangle is half of its square
            count = slope * (outer.start if min(slope.terms.values(), default=0) < 0 else outer.stop) + rest
        if nest[-1].role is Role.WHILE or (
            nest[-1].role is Role.COUNTED and not popped.isdisjoint(count.names)
        ):
            count = poly(UNKNOWN)
        return (count if local.isdisjoint(count.names) else poly(SHORT)) * _part(
            once(nest[-1].body, nest), share
        )

    def once(stmts: list[Statement], nest: list[For]) -> Poly:
        total = ZERO
        for stmt in stmts:
            own = poly(weight(stmt, nest[-1]))
            total += own if local.isdisjoint(own.names) else ROUTINE
            if isinstance(stmt, For):
                total += repeated([*nest, stmt])
            else:
                total += _part(sum((once(arm, nest) for arm in bodies(stmt)), ZERO), 2)
        return total

    return repeated([loop])


def work_of(loop: For) -> Poly:
    vectorised = {
        s for s in walk([loop]) if isinstance(s, For) and s.role is Role.AXIS and not any(map(bodies, s.body))
    }
    return tally(loop, lambda stmt, inner: cost_of(stmt, 1 if inner in vectorised else SCALAR))


def elements_of(loop: For) -> Poly:
    """The iterations of its first innermost loop."""
    first = next(
        s for s in walk([loop]) if isinstance(s, For) and not any(type(x) is For for x in walk(s.body))
    )
    return tally(loop, lambda stmt, _: int(stmt in first.body[:1]))


class Gain(NamedTuple):
    """What is compared with `LEAST_SHARED`: the work over the divisor, or the floor if that is more."""

    work: Poly
    divisor: int = 1
    floor: Poly = ZERO

    @classmethod
    def of(cls, loop: For, work: Poly, is_nested: bool) -> Gain:
        """A time loop's passes over an array must all start to use threads at about the same length.

        Otherwise the array moves between the caches of the cores at each step, which costs more than threads save.
        """
        return cls(work, 4, elements_of(loop) * 5) if is_nested else cls(work)

    def at(self, sizes: Sizes) -> int:
        return max(sizes(self.work) // self.divisor, sizes(self.floor))


def product_size(gemm: Let) -> Poly:
    m, k, n = (x for x in gemm.args[-3:] if isinstance(x, Poly))
    return m * k * n


def cost_of(stmt: Statement, scale: int) -> Poly | int:
    if isinstance(stmt, (Assign, Require)):
        return 0
    if isinstance(stmt, (Load, Store)):
        return max(scale, 2)
    if not isinstance(stmt, Let):
        return LOOP
    opcode = stmt.formula.opcode
    if opcode.name in CALLS:
        return CALL
    if opcode is Opcode.GEMM:
        return product_size(stmt) + ROUTINE
    if stmt.traits.reads and stmt.traits.writes:
        return ROUTINE
    if opcode.name.startswith("VECTOR_"):
        return scale * 3 * SLOW_STEP
    return scale * (SLOW_STEP if opcode in (Opcode.DIVIDE, Opcode.SQRT) else opcode is not Opcode.COPY)
