"""How each operation of a kernel is spelt for Numba."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple, TypeAlias

import numba
import numpy as np

from adjoint.backends.kernel.loop_ir.operations import Opcode
from adjoint.backends.numba.intrinsics import (
    checks,
    memory,
    products,
    routines,
    signals,
    stacks,
    tasks,
    vectors,
)

GLOBALS: dict[str, object] = {
    **{
        name: x
        for module in (checks, memory, products, routines, signals, stacks, tasks, vectors)
        for name, x in vars(module).items()
        if isinstance(x, numba.core.extending._Intrinsic)
    },
    **{"np": np, "math": math},
}
"""All that a kernel's text may refer to, apart from Python's builtins."""


class Level(enum.IntEnum):
    """Python's precedence, from the loosest."""

    ANY, NOT, COMPARISON, OR, XOR, AND, SHIFT, SUM, PRODUCT, SIGN, POWER, ATOM = range(12)


class Code(NamedTuple):
    """An expression, with the level of its outermost operator."""

    text: str
    level: Level = Level.ATOM

    def at(self, level: int) -> str:
        """The text, in brackets if it binds less tightly than that."""
        return self.text if self.level >= level else f"({self.text})"


class Infix(NamedTuple):
    symbol: str
    level: Level

    def join(self, left: Code, right: Code) -> Code:
        groups_left = self.level not in (Level.COMPARISON, Level.POWER)
        first, second = (
            left.at(self.level + (not groups_left)),
            right.at(self.level + (self.level != Level.POWER)),
        )
        return Code(f"{first} {self.symbol} {second}", self.level)


class Prefix(NamedTuple):
    symbol: str
    level: Level


class Suffix(NamedTuple):
    text: str


class Function(NamedTuple):
    """One of `GLOBALS`, a member of one, or a builtin."""

    name: str
    module: str | None = None
    complex_name: str | None = None
    """That of NumPy's function, for a complex operand. Numba compiles those of `math` sooner."""
    before: tuple[Implied, ...] = ()
    after: tuple[Implied, ...] = ()


class Implied(enum.Enum):
    """An argument that is not among the statement's operands."""

    WORKSPACE = "the block from which scratch memory and stacks are cut"
    DTYPE = "the type of the result's elements"
    TAG = "the number of the result's alias class"


class Conversion(NamedTuple):
    """A call of the result's type."""


Spelling: TypeAlias = Infix | Prefix | Suffix | Function | Conversion
SPELLINGS: dict[Opcode, Spelling] = {
    Opcode.COPY: Prefix("", Level.ANY),
    Opcode.CAST: Conversion(),
    Opcode.SELECT: Function("choose"),
    Opcode.NEGATE: Prefix("-", Level.SIGN),
    Opcode.ABS: Function("abs"),
    Opcode.SIGN: Function("sign", "np"),
    Opcode.ADD: Infix("+", Level.SUM),
    Opcode.SUBTRACT: Infix("-", Level.SUM),
    Opcode.MULTIPLY: Infix("*", Level.PRODUCT),
    Opcode.DIVIDE: Infix("/", Level.PRODUCT),
    Opcode.POWER: Infix("**", Level.POWER),
    Opcode.EXACT_PRODUCT: Function("exact_product"),
    Opcode.SERIAL_PRODUCT: Function("serial_product"),
    Opcode.SERIAL_QUOTIENT: Function("serial_quotient"),
    Opcode.INT_DIVIDE: Infix("//", Level.PRODUCT),
    Opcode.INT_REMAINDER: Infix("%", Level.PRODUCT),
    Opcode.SHIFT_RIGHT: Infix(">>", Level.SHIFT),
    Opcode.MAX: Function("max"),
    Opcode.MIN: Function("min"),
    Opcode.CHECKED_SUM: Function("checked_sum"),
    Opcode.CHECKED_PRODUCT: Function("checked_product"),
    Opcode.CHECKED_INDEX: Function("checked_index"),
    Opcode.LESS: Infix("<", Level.COMPARISON),
    Opcode.LESS_EQUAL: Infix("<=", Level.COMPARISON),
    Opcode.GREATER: Infix(">", Level.COMPARISON),
    Opcode.GREATER_EQUAL: Infix(">=", Level.COMPARISON),
    Opcode.EQUAL: Infix("==", Level.COMPARISON),
    Opcode.NOT_EQUAL: Infix("!=", Level.COMPARISON),
    Opcode.ISNAN: Function("isnan", "np"),
    Opcode.ISINF: Function("isinf", "np"),
    Opcode.ISFINITE: Function("isfinite", "np"),
    Opcode.NOT: Prefix("not ", Level.NOT),
    Opcode.AND: Infix("&", Level.AND),
    Opcode.OR: Infix("|", Level.OR),
    Opcode.XOR: Infix("^", Level.XOR),
    Opcode.COMPLEX: Function("complex"),
    Opcode.REAL: Suffix(".real"),
    Opcode.IMAG: Suffix(".imag"),
    Opcode.CONJUGATE: Suffix(".conjugate()"),
    Opcode.SQRT: Function("sqrt", "math", "sqrt"),
    Opcode.EXP: Function("exp", "math", "exp"),
    Opcode.LOG: Function("log", "math", "log"),
    Opcode.LOG10: Function("log10", "math", "log10"),
    Opcode.SIN: Function("sin", "math", "sin"),
    Opcode.COS: Function("cos", "math", "cos"),
    Opcode.ASIN: Function("asin", "math", "arcsin"),
    Opcode.ACOS: Function("acos", "math", "arccos"),
    Opcode.ATAN: Function("atan", "math", "arctan"),
    Opcode.SINH: Function("sinh", "math", "sinh"),
    Opcode.COSH: Function("cosh", "math", "cosh"),
    Opcode.ASINH: Function("asinh", "math", "arcsinh"),
    Opcode.ACOSH: Function("acosh", "math", "arccosh"),
    Opcode.ATANH: Function("atanh", "math", "arctanh"),
    Opcode.TAN: Function("tan", "math"),
    Opcode.TANH: Function("tanh", "math"),
    Opcode.EXPM1: Function("expm1", "math"),
    Opcode.LOG1P: Function("log1p", "math"),
    Opcode.ERF: Function("erf", "math"),
    Opcode.ERFC: Function("erfc", "math"),
    Opcode.GAMMA: Function("gamma", "math"),
    Opcode.LGAMMA: Function("lgamma", "math"),
    Opcode.RADIANS: Function("radians", "math"),
    Opcode.DEGREES: Function("degrees", "math"),
    Opcode.ATAN2: Function("atan2", "math"),
    Opcode.COPYSIGN: Function("copysign", "math"),
    Opcode.EXP2: Function("exp2", "np"),
    Opcode.LOG2: Function("log2", "np"),
    Opcode.CBRT: Function("cbrt", "np"),
    Opcode.FLOOR: Function("floor", "np"),
    Opcode.CEIL: Function("ceil", "np"),
    Opcode.TRUNC: Function("trunc", "np"),
    Opcode.RINT: Function("rint", "np"),
    Opcode.HYPOT: Function("hypot", "np"),
    Opcode.LOGADDEXP: Function("logaddexp", "np"),
    Opcode.LOGADDEXP2: Function("logaddexp2", "np"),
    Opcode.FMAX: Function("fmax", "np"),
    Opcode.FMIN: Function("fmin", "np"),
    Opcode.FMOD: Function("fmod", "np"),
    Opcode.FLOOR_DIVIDE: Function("floor_divide", "np"),
    Opcode.REMAINDER: Function("remainder", "np"),
    **{x: Function(x.name.lower()) for x in Opcode if x.name.startswith("VECTOR_")},
    Opcode.RUNNING_SUM: Function("running_sum"),
    Opcode.RUNNING_MAX: Function("running_max"),
    Opcode.RUNNING_MIN: Function("running_min"),
    Opcode.CHECK_INDEX: Function("check_index"),
    Opcode.CHECK_SHAPE: Function("check_shape"),
    Opcode.CHECK_VALUE: Function("check_value"),
    Opcode.CHECK_STEP: Function("check_step"),
    Opcode.CHECK_SIZE: Function("check_size"),
    Opcode.CHECK_EVEN: Function("check_even"),
    Opcode.CHECK_SMALL: Function("check_small"),
    Opcode.CHECK_TIES: Function("check_ties"),
    Opcode.CHECK_KNOTS: Function("check_knots"),
    Opcode.CHECK_GUESS: Function("check_guess"),
    Opcode.CHECK_FIXED: Function("check_fixed"),
    Opcode.CHECK_ANGLE: Function("doubt"),
    Opcode.CHECK_DIVISOR: Function("can_divide"),
    Opcode.CHECK_DOMAIN: Function("in_range"),
    Opcode.CHECK_PRECISION: Function("keeps_precision"),
    Opcode.CHECK_RANGE: Function("stays_in_range"),
    Opcode.LENGTH: Function("length_of"),
    Opcode.ADDRESS: Function("address", after=(Implied.TAG,)),
    Opcode.ADVANCE: Function("advance"),
    Opcode.PREFETCH: Function("prefetch"),
    Opcode.NEW_STACK: Function("new_stack", before=(Implied.WORKSPACE, Implied.DTYPE, Implied.TAG)),
    Opcode.NEW_TAPE: Function("new_tape", before=(Implied.WORKSPACE, Implied.DTYPE, Implied.TAG)),
    Opcode.STACK_OVER: Function("stack_over", before=(Implied.WORKSPACE,), after=(Implied.TAG,)),
    Opcode.HEIGHT: Function("height"),
    Opcode.BOTTOM: Function("bottom"),
    Opcode.PUSH: Function("push"),
    Opcode.POP: Function("pop"),
    Opcode.EXTEND: Function("extend"),
    Opcode.RETRACT: Function("retract"),
    Opcode.CLEAR: Function("clear"),
    Opcode.NEW_SEGMENT: Function("new_segment", before=(Implied.WORKSPACE, Implied.DTYPE, Implied.TAG)),
    Opcode.ORIGIN: Function("origin_of"),
    Opcode.STACK_AT: Function("stack_at", after=(Implied.DTYPE, Implied.TAG)),
    Opcode.MARK: Function("mark_of", before=(Implied.WORKSPACE,)),
    Opcode.RELEASE: Function("release_to", before=(Implied.WORKSPACE,)),
    Opcode.GEMM: Function("gemm"),
    Opcode.ELIMINATE: Function("eliminate"),
    Opcode.FACTORISE: Function("factorise"),
    Opcode.SEARCH: Function("search"),
    Opcode.SORT_ROWS: Function("sort_rows"),
}
