"""The operations of a kernel, and formulas made of them.

Passes ask an operation for its traits, and a renderer gives it a spelling. The arithmetic is IEEE's: nothing
fails unless its traits say so.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

INT, BOOL, FLOAT = np.dtype(np.int64), np.dtype(bool), np.dtype(np.float64)


@dataclass(frozen=True, eq=False)  # or the enumeration would take operations with equal traits for one
class Traits:
    arity: int
    may_fail: bool = False
    """It may abandon the kernel, so it is kept even if its result is not used."""
    guards: bool = False
    """Later accesses to memory may rely on it to be within bounds, so none is moved before it."""
    is_reduction: bool = False
    """It adds its second operand to its first, a running total, and the terms may come in any order."""
    is_real: bool = False
    """Its result is not complex, even if an operand is."""
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    """The positions of the pointers through which it does so."""

    @property
    def is_pure(self) -> bool:
        return not (self.may_fail or self.reads or self.writes)


class Opcode(enum.Enum):
    """Calling one makes a formula."""

    COPY = Traits(1)
    CAST = Traits(1)
    """To the dtype of its statement's result."""
    SELECT = Traits(3)

    # Arithmetic
    NEGATE = Traits(1)
    ABS = Traits(1, is_real=True)
    SIGN = Traits(1)
    ADD = Traits(2)
    SUBTRACT = Traits(2)
    MULTIPLY = Traits(2)
    DIVIDE = Traits(2)
    POWER = Traits(2)
    EXACT_PRODUCT = Traits(2)
    """Zero times anything is zero."""
    SERIAL_PRODUCT = Traits(2)
    """The same, for a loop that will not be vectorised. It looks at its operands only if it gets NaN."""
    SERIAL_QUOTIENT = Traits(4)
    """`(x, y, 1 / y, whether 0 / y is always 0)` multiplies, and divides only if the product is not finite."""

    # Integers. Division rounds down, as Python's does.
    INT_DIVIDE = Traits(2)
    INT_REMAINDER = Traits(2)
    SHIFT_RIGHT = Traits(2)
    MAX = Traits(2)
    MIN = Traits(2)
    CHECKED_SUM = Traits(2, may_fail=True)
    CHECKED_PRODUCT = Traits(2, may_fail=True)
    CHECKED_INDEX = Traits(2, may_fail=True)
    """Of an index and a length. It counts a negative index from the end."""

    # Comparisons and logic
    LESS = Traits(2, is_real=True)
    LESS_EQUAL = Traits(2, is_real=True)
    GREATER = Traits(2, is_real=True)
    GREATER_EQUAL = Traits(2, is_real=True)
    EQUAL = Traits(2, is_real=True)
    NOT_EQUAL = Traits(2, is_real=True)
    ISNAN = Traits(1, is_real=True)
    ISINF = Traits(1, is_real=True)
    ISFINITE = Traits(1, is_real=True)
    NOT = Traits(1)
    AND = Traits(2)
    OR = Traits(2)
    XOR = Traits(2)

    # Complex numbers
    COMPLEX = Traits(2)
    REAL = Traits(1, is_real=True)
    IMAG = Traits(1, is_real=True)
    CONJUGATE = Traits(1)

    # Functions of real or complex floats
    SQRT = Traits(1)
    EXP = Traits(1)
    LOG = Traits(1)
    LOG10 = Traits(1)
    SIN = Traits(1)
    COS = Traits(1)
    ASIN = Traits(1)
    ACOS = Traits(1)
    ATAN = Traits(1)
    SINH = Traits(1)
    COSH = Traits(1)
    ASINH = Traits(1)
    ACOSH = Traits(1)
    ATANH = Traits(1)

    # Functions of real floats. Each means what its namesake in NumPy or `math` does.
    TAN = Traits(1)
    TANH = Traits(1)
    EXP2 = Traits(1)
    EXPM1 = Traits(1)
    LOG2 = Traits(1)
    LOG1P = Traits(1)
    CBRT = Traits(1)
    ERF = Traits(1)
    ERFC = Traits(1)
    GAMMA = Traits(1)
    LGAMMA = Traits(1)
    RADIANS = Traits(1)
    DEGREES = Traits(1)
    FLOOR = Traits(1)
    CEIL = Traits(1)
    TRUNC = Traits(1)
    RINT = Traits(1)
    ATAN2 = Traits(2)
    HYPOT = Traits(2)
    COPYSIGN = Traits(2)
    LOGADDEXP = Traits(2)
    LOGADDEXP2 = Traits(2)
    FMAX = Traits(2)
    FMIN = Traits(2)
    FMOD = Traits(2)
    FLOOR_DIVIDE = Traits(2)
    REMAINDER = Traits(2)

    # Forms without calls or branches, so that a loop over them can be vectorised. Angles must be moderate.
    VECTOR_EXP = Traits(1)
    VECTOR_LOG = Traits(1)
    VECTOR_TANH = Traits(1)
    VECTOR_SIN = Traits(1)
    VECTOR_COS = Traits(1)
    VECTOR_SECH_SQUARED = Traits(1)
    VECTOR_EXPM1 = Traits(1)
    VECTOR_LOG1P = Traits(1)
    VECTOR_ASIN = Traits(1)
    VECTOR_ACOS = Traits(1)
    VECTOR_ATAN = Traits(1)
    VECTOR_SINH = Traits(1)
    VECTOR_COSH = Traits(1)
    VECTOR_ASINH = Traits(1)
    VECTOR_ATANH = Traits(1)
    VECTOR_POWER = Traits(2)
    VECTOR_HYPOT = Traits(2)
    VECTOR_ATAN2 = Traits(2)
    VECTOR_LOGADDEXP = Traits(2)
    RUNNING_SUM = Traits(2, is_reduction=True)
    RUNNING_MAX = Traits(2)
    RUNNING_MIN = Traits(2)

    # Checks. Each abandons the kernel unless its operand is true, and they differ in the reason that they give.
    CHECK_INDEX = Traits(1, may_fail=True, guards=True)
    CHECK_SHAPE = Traits(1, may_fail=True, guards=True)
    CHECK_VALUE = Traits(1, may_fail=True, guards=True)
    CHECK_STEP = Traits(1, may_fail=True, guards=True)
    CHECK_SIZE = Traits(1, may_fail=True, guards=True)
    CHECK_EVEN = Traits(1, may_fail=True, guards=True)
    CHECK_SMALL = Traits(1, may_fail=True, guards=True)
    CHECK_TIES = Traits(1, may_fail=True, guards=True)
    CHECK_KNOTS = Traits(1, may_fail=True, guards=True)
    CHECK_GUESS = Traits(1, may_fail=True, guards=True)
    CHECK_FIXED = Traits(1, may_fail=True, guards=True)
    CHECK_ANGLE = Traits(1, may_fail=True)
    CHECK_DIVISOR = Traits(1, may_fail=True)
    CHECK_DOMAIN = Traits(1, may_fail=True)
    CHECK_PRECISION = Traits(1, may_fail=True)
    CHECK_RANGE = Traits(1, may_fail=True)

    # Arguments and pointers
    LENGTH = Traits(2)
    """Of an array or a shape that the kernel is given, and an axis."""
    ADDRESS = Traits(1)
    ADVANCE = Traits(2)
    PREFETCH = Traits(3, reads=(0,))
    """`(pointer, index, count)` asks for elements to be brought into the cache. They need not exist."""

    # Stacks. BOTTOM gives a pointer to all the elements, and EXTEND and RETRACT to those added or removed.
    NEW_STACK = Traits(0)
    NEW_TAPE = Traits(0)
    """A stack into which nothing points across a push, so that it may give up its old memory as it grows."""
    STACK_OVER = Traits(1)
    """It starts with the elements of an array that the kernel is given."""
    HEIGHT = Traits(1, reads=(0,))
    BOTTOM = Traits(1, reads=(0,))
    PUSH = Traits(2, may_fail=True, writes=(0,))
    POP = Traits(1, writes=(0,))
    EXTEND = Traits(2, may_fail=True, writes=(0,))
    RETRACT = Traits(2, writes=(0,))
    CLEAR = Traits(1, writes=(0,))

    # The stacks and the scratch memory of a parallel loop's chunks
    NEW_SEGMENT = Traits(0)
    """A stack that, unlike a new one, never has the memory that this statement gave the last time."""
    ORIGIN = Traits(1, reads=(0,))
    """The address of a stack's first element, as an integer."""
    STACK_AT = Traits(2)
    """Of an origin and a height. It never moves, so there must be room for what is pushed."""
    MARK = Traits(0)
    RELEASE = Traits(1, writes=(0,))
    """Frees all the scratch memory and segments that have been taken since a mark."""

    # Routines on packed arrays
    GEMM = Traits(8, reads=(0, 2), writes=(4,))
    """`(a, a is transposed, b, b is transposed, c, m, k, n)` sets c to the product of a and b."""
    ELIMINATE = Traits(4, reads=(0, 1), writes=(0, 1))
    """`(a, x, n, columns)` solves in place. It gives the sign of the permutation, or 0 if a is singular."""
    FACTORISE = Traits(2, reads=(0,), writes=(0,))
    """`(a, n)` overwrites a with its Cholesky factor, and says whether it has one."""
    SEARCH = Traits(4, reads=(0,))
    """`(table, length, value, is on the right)` is `np.searchsorted`."""
    SORT_ROWS = Traits(5, reads=(0, 1, 2), writes=(1, 2))
    """`(keys, order, spare, size, n)` finds the stable order of each n keys, and says whether two are tied."""

    def __init__(self, traits: Traits) -> None:
        self.traits = traits

    def __call__(self, *terms: Term | float) -> Formula:
        """A Python number stands for a literal of 64 bits."""
        return Formula(
            self, tuple(x if isinstance(x, Term) else Literal(x, np.dtype(type(x))) for x in terms)
        )


class Term:
    """A part of a formula. Python's operators make formulas of terms, except that `==` is `eq`."""

    def is_complex(self, dtypes: Sequence[np.dtype]) -> bool:
        """Given the dtypes of the statement's operands."""
        raise NotImplementedError

    def __add__(self, other: Term | float) -> Formula:
        return Opcode.ADD(self, other)

    def __sub__(self, other: Term | float) -> Formula:
        return Opcode.SUBTRACT(self, other)

    def __mul__(self, other: Term | float) -> Formula:
        return Opcode.MULTIPLY(self, other)

    def __rmul__(self, other: float) -> Formula:
        return Opcode.MULTIPLY(other, self)

    def __truediv__(self, other: Term | float) -> Formula:
        return Opcode.DIVIDE(self, other)

    def __floordiv__(self, other: Term | int) -> Formula:
        return Opcode.INT_DIVIDE(self, other)

    def __mod__(self, other: Term | int) -> Formula:
        return Opcode.INT_REMAINDER(self, other)

    def __pow__(self, other: Term) -> Formula:
        return Opcode.POWER(self, other)

    def __neg__(self) -> Formula:
        return Opcode.NEGATE(self)

    def __abs__(self) -> Formula:
        return Opcode.ABS(self)

    def __invert__(self) -> Formula:
        return Opcode.NOT(self)

    def __and__(self, other: Term) -> Formula:
        return Opcode.AND(self, other)

    def __or__(self, other: Term) -> Formula:
        return Opcode.OR(self, other)

    def __lt__(self, other: Term | float) -> Formula:
        return Opcode.LESS(self, other)

    def __le__(self, other: Term | float) -> Formula:
        return Opcode.LESS_EQUAL(self, other)

    def __gt__(self, other: Term | float) -> Formula:
        return Opcode.GREATER(self, other)

    def __ge__(self, other: Term | float) -> Formula:
        return Opcode.GREATER_EQUAL(self, other)

    def eq(self, other: Term | float) -> Formula:
        return Opcode.EQUAL(self, other)

    def ne(self, other: Term | float) -> Formula:
        return Opcode.NOT_EQUAL(self, other)


@dataclass(frozen=True)
class Literal(Term):
    value: complex
    dtype: np.dtype

    def is_complex(self, dtypes: Sequence[np.dtype]) -> bool:
        return self.dtype.kind == "c"


@dataclass(frozen=True)
class Operand(Term):
    """Stands for the operand at this position of the statement that holds the formula."""

    position: int

    def is_complex(self, dtypes: Sequence[np.dtype]) -> bool:
        return dtypes[self.position].kind == "c"


X, Y, Z, W = map(Operand, range(4))


@dataclass(frozen=True)
class Formula(Term):
    """A tree of operations. All but the root are pure, so its traits are those of its root."""

    opcode: Opcode
    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        assert len(self.terms) == self.opcode.traits.arity, self
        inner = [x.opcode for x in self.terms if isinstance(x, Formula)]
        assert all(opcode.traits.is_pure and opcode is not Opcode.CAST for opcode in inner), self

    @functools.cached_property
    def positions(self) -> tuple[int, ...]:
        """Those of its operands, once for each use."""
        found: tuple[int, ...] = ()
        for x in self.terms:
            found += (
                x.positions if isinstance(x, Formula) else (x.position,) if isinstance(x, Operand) else ()
            )
        return found

    def is_complex(self, dtypes: Sequence[np.dtype]) -> bool:
        if self.opcode is Opcode.COMPLEX:
            return True
        return not self.opcode.traits.is_real and any(x.is_complex(dtypes) for x in self.terms)


_PLAIN = {opcode: opcode(*map(Operand, range(opcode.traits.arity))) for opcode in Opcode}


def formula_of(operation: Formula | Opcode) -> Formula:
    """An opcode by itself applies to all of a statement's operands, in order."""
    return operation if isinstance(operation, Formula) else _PLAIN[operation]


EXACT_QUOTIENT = Opcode.SELECT(X.eq(0), Z, X / Y)
"""Zero over anything is zero, which is its third operand."""
