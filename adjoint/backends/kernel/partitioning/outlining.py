"""Chooses the runs of statements that become kernels, and leaves a Python driver that calls them."""

from __future__ import annotations

import operator
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from adjoint.analysis.aliasing import Aliasing
from adjoint.analysis.inference import is_basic, is_doubles
from adjoint.backends.kernel.library import algebra
from adjoint.backends.kernel.library.dtypes import dtype_of
from adjoint.backends.kernel.library.list_groups import ListGroup
from adjoint.backends.kernel.loop_ir.nodes import Program
from adjoint.backends.kernel.lowering.calls import traps_errors
from adjoint.backends.kernel.lowering.integers import powers_of_integers
from adjoint.backends.kernel.lowering.plan import Facts, Plan, RestartLowering
from adjoint.backends.kernel.lowering.precision import own_values
from adjoint.backends.kernel.lowering.state import State
from adjoint.backends.kernel.lowering.statements import lower_statement
from adjoint.backends.kernel.source import Source
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Pack,
    Remark,
    Stmt,
    Var,
    blocks_of,
    exits_of,
    free_variables,
    is_static,
    is_tape,
    operands_of,
    pack,
    static_value,
    variables,
    walk,
)
from adjoint.ir.shapes import shape_of
from adjoint.ir.types import PYTHON_NUMBERS, Number, Seq, may_be_rounded
from adjoint.ops.registry import has
from adjoint.ops.traits import Trait
from adjoint.optimize.dead_code import must_stay
from adjoint.runtime import arrays, census, products

FEWEST_STEPS = 4
"""The array operations that a kernel without a loop must have, to be worth compiling."""
FEWEST_HOT_ITERATIONS = 10
MOST_STATEMENTS, MOST_IN_KERNEL = 1500, 4500
"""In one loop, which takes seconds to compile, and in one kernel. Cut from its pullback, a loop takes longer still."""
LONGEST_FUSED = 500
"""With more operations outside loops, as after unrolling, a function has only its loops compiled."""
FUSED = "array operations from here on are fused"
PRODUCTS = (operator.matmul, np.matmul, np.dot, np.ndarray.dot, products.matrix_times, np.einsum)


@dataclass
class Cut:
    """A kernel: its statements as a function for NumPy, and their native form."""

    fallback: Function
    source: Source
    program: Program
    loops: list[Loop]

    @property
    def matrices(self) -> list[int]:
        """If it has no loop, the positions of the arguments that it multiplies by vectors."""
        found = set() if self.loops else {*map(matrix_of, self.source.stmts)}
        for stmt in reversed(self.source.stmts):
            if isinstance(stmt, Op) and stmt.effect is Effect.VIEW and not found.isdisjoint(stmt.results):
                found.update(variables(stmt.args[:1]))
        return [k for k, var in enumerate(self.source.params) if var in found and rank_of(var) > 1]


@dataclass
class Run:
    stmts: list[Stmt] = field(default_factory=list)
    defined: set[Var] = field(default_factory=set)
    has_effects: bool = False


def loops_in(stmts: list[Stmt]) -> list[Loop]:
    return [stmt for stmt in walk(Block(stmts)) if isinstance(stmt, Loop)]


def hot_loops_in(stmt: Stmt) -> list[Loop]:
    """Those that do not visibly have few iterations."""
    return [
        loop
        for loop in loops_in([stmt])
        if not (isinstance(loop.over, Pack) and is_static(loop.over))
        or len(static_value(loop.over)) >= FEWEST_HOT_ITERATIONS
    ]


def duplicate(op: Op) -> Op:
    """The driver's operations are yet to be tuned for NumPy, which must leave a kernel's as they are."""
    return replace(op, results=list(op.results), args=list(op.args), kwargs=dict(op.kwargs))


def rank_of(atom: Atom) -> int:
    return len(shape_of(atom) or ())


def is_for_blas(stmt: Stmt) -> bool:
    """Outside loops, products with matrices stay in NumPy."""
    if isinstance(stmt, If):
        return any(is_for_blas(inner) for block in blocks_of(stmt) for inner in block.stmts)
    if not isinstance(stmt, Op):
        return False
    return stmt.fn in algebra.FUNCTIONS or (
        stmt.fn in PRODUCTS and any(rank_of(arg) > 1 for arg in stmt.args) and not is_slight(stmt)
    )


def is_slight(product: Op) -> bool:
    """Whether it multiplies small matrices, or a stack of them by one of vectors. BLAS would take a call for each."""
    left, right, *_ = [*map(shape_of, product.args), None]
    if not left or not right or product.fn is np.einsum:
        return False
    m, k, n = (1, *left)[-2], left[-1], right[-1] if right[1:] else 1
    if isinstance(m, int) and isinstance(k, int) and isinstance(n, int):
        return m * k * n <= algebra.LARGEST_INLINE
    return min(len(left), len(right)) > 2 and 1 in (m, k, n)


def matrix_of(stmt: Stmt) -> Atom | None:
    """If this multiplies a matrix and a vector, which takes as long as reading the matrix does."""
    if not (isinstance(stmt, Op) and stmt.fn in PRODUCTS and all(map(is_doubles, stmt.args))):
        return None
    return max(stmt.args, key=rank_of) if sorted(map(rank_of, stmt.args)) == [1, 2] else None


def steps_of(op: Op) -> int:
    """One that makes a matrix of vectors counts double, since it is fusion that keeps that out of memory."""
    lengths = [sum(n != 1 for n in shape_of(x) or ()) for x in (*op.results[:1], *op.args)]
    return 2 if len(lengths) > 2 and lengths[0] > max(lengths[1:]) > 0 else 1


class Outliner:
    def __init__(
        self, function: Function, groups: dict[Var, ListGroup], writable: set[Var], parallel: bool | None
    ) -> None:
        self.function, self.parallel = function, parallel
        self.aliasing = aliasing = Aliasing(function, set(), writable)
        visible = aliasing.sharing(writable & aliasing.written)
        self.facts = Facts(groups, visible, aliasing.written, aliasing.moves, primal=own_values(function))
        self.facts.powers = powers_of_integers(function.body)
        self.cuts: list[Cut] = []
        self.remarks: list[Remark] = []
        self.slow: list[Loop] = []
        """The innermost loops that stay in Python."""
        self.reasons: dict[Stmt, Unsupported] = {}
        self.is_long = sum(isinstance(stmt, Op) for stmt in function.body.stmts) > LONGEST_FUSED
        self.rewrites = any(isinstance(op, Op) and op.fn is census.Rewriting for op in function.body.stmts)
        """Whether lists hold the attributes of the caller's objects."""
        self.traps = any(isinstance(op, Op) and traps_errors(op) for op in walk(function.body))

    def survey(self, stmts: list[Stmt]) -> None:
        """Finds which statements have no native form."""
        s = State(self.facts, Plan(), guesses=True, is_survey=True)
        s.leaving = set(self.facts.groups.values())
        for stmt in stmts:
            while stmt not in self.reasons:
                s.b.scope, s.b.outside, s.is_trying = s.b.top, None, False
                try:
                    if self.traps:
                        raise Unsupported("floating-point errors are trapped")
                    if sum(1 for _ in walk(Block([stmt]))) > MOST_STATEMENTS:
                        raise Unsupported("it is too long to compile")
                    lower_statement(s, stmt)
                    break
                except RestartLowering:
                    continue
                except Unsupported as reason:
                    self.reasons[stmt] = reason

    def is_view(self, stmt: Stmt) -> bool:
        """It costs nothing, so the driver and each kernel that needs it makes its own."""
        if not isinstance(stmt, Op) or stmt in self.reasons:
            return False
        if stmt.effect is not Effect.VIEW or stmt.fn is ops.bind:  # an empty tape is as cheap
            return (
                stmt.fn is ops.bind
                and getattr(stmt.results[0].type, "is_tape", False)
                and is_static(stmt.args[0])
            )
        if not isinstance(stmt.args[0].type, Number) or stmt.results[0] in self.aliasing.consumed:
            return False
        is_slicing = stmt.fn is operator.getitem and is_basic(stmt.args[1])
        return (is_slicing or has(stmt.fn, Trait.STRIDED)) and rank_of(stmt.results[0]) > 0

    def is_cheap(self, stmt: Op) -> bool:
        """Computing it again from its one large operand is quicker than storing it and reading it back."""
        if not has(stmt.fn, Trait.CHEAP) or not (rank := rank_of(stmt.results[0])):
            return False
        large = {arg for arg in stmt.args if rank_of(arg) == rank and 1 not in (shape_of(arg) or ())}
        return len(large) <= 1 and self.aliasing.clobbered.isdisjoint([*variables(stmt.args), *stmt.results])

    def group(self, stmts: list[Stmt], only_loops: bool) -> list[Stmt | Run]:
        items: list[Stmt | Run] = []
        run, size, vectors = Run(), 0, Counter(filter(None, map(matrix_of, stmts)))
        for stmt in stmts:
            # A kernel beats BLAS if it need not store the matrix, or reads it once for several products.
            is_fused = (matrix := matrix_of(stmt)) in run.defined or (matrix and vectors[matrix] > 1)
            is_foreign = stmt in self.reasons or (is_for_blas(stmt) and not is_fused)
            is_foreign = is_foreign or (only_loops and not hot_loops_in(stmt))
            is_movable = isinstance(stmt, Op) and stmt.effect in (Effect.PURE, Effect.VIEW) and not only_loops
            if (
                (is_foreign or self.is_view(stmt))
                and is_movable
                and run.defined.isdisjoint(variables(operands_of(stmt)))
                and not (run.has_effects and isinstance(stmt, Op) and must_stay(stmt))  # it may raise
            ):
                items.append(stmt)
                continue
            size += sum(1 for _ in walk(Block([stmt])))
            if is_foreign or size > MOST_IN_KERNEL:
                items += [run, stmt] if is_foreign else [run]
                run, size = Run(), 0
            if not is_foreign:
                run.stmts.append(stmt)
                run.defined.update(stmt.results)
                run.has_effects = run.has_effects or any(map(self.is_effect, walk(Block([stmt]))))
        return [*items, run]

    def is_effect(self, stmt: Stmt) -> bool:
        """Whether the caller may see it after an exception."""
        if not isinstance(stmt, Op) or stmt.effect is not Effect.WRITE or is_tape(target := stmt.args[0]):
            return False
        return target in self.facts.visible or (self.rewrites and isinstance(target.type, Seq))

    def is_worthwhile(self, run: Run) -> bool:
        work = [
            op
            for op in walk(Block(run.stmts))
            if isinstance(op, Op)
            and op.effect is not Effect.VIEW
            and op.fn not in (*ops.MEASURES, arrays.own)
            if any(rank_of(var) for var in (*op.results, *variables(op.args)))
        ]
        return bool(loops_in(run.stmts)) or sum(map(steps_of, work)) >= FEWEST_STEPS

    def visit(self, block: Block, owner: Stmt | None, only_loops: bool) -> None:
        only_loops |= self.is_long
        self.survey([stmt for stmt in block.stmts if not only_loops or loops_in([stmt])])
        items = self.group(block.stmts, only_loops)
        again = {
            s.results[0]: s for s in block.stmts if isinstance(s, Op) and not only_loops and self.is_view(s)
        }
        for run in items:
            if isinstance(run, Run) and self.is_worthwhile(run):
                again.update((s.results[0], s) for s in run.stmts if isinstance(s, Op) and self.is_cheap(s))
        needed, stmts, absorbed = set(variables(exits_of(owner, block))), list[Stmt](), set[Var]()
        while items:
            item = items.pop()
            if isinstance(item, Run):
                placed = self.cut(item, needed, again, absorbed) if self.is_worthwhile(item) else None
                if placed is None:
                    has_parts = len(item.stmts) > 1
                    items += [
                        Run([s], set(s.results)) if has_parts and loops_in([s]) else s for s in item.stmts
                    ]
                    continue
            elif self.is_view(item) and item.results[0] in absorbed and item.results[0] not in needed:
                continue
            else:
                self.stay(item, only_loops)
                placed = [item]
            needed.update(free_variables(Block(placed)))
            stmts[:0] = placed
        block.stmts = stmts

    def stay(self, stmt: Stmt, only_loops: bool) -> None:
        is_innermost = hot_loops_in(stmt) == [stmt]
        for inner in blocks_of(stmt):
            self.visit(inner, stmt, only_loops or isinstance(stmt, Loop))
        if isinstance(stmt, Loop) and (stmt in self.reasons or hot_loops_in(stmt)):
            reason = self.reasons.get(stmt, Unsupported("it is not compiled"))
            is_elsewhere = reason.where and stmt.where and reason.where.line != stmt.where.line
            text = f"{reason} (line {reason.where.line})" if is_elsewhere and reason.where else str(reason)
            self.remarks.append(Remark(stmt.where, "python", text))
            self.slow += [stmt] * is_innermost

    def cut(self, run: Run, needed: set[Var], again: dict[Var, Op], absorbed: set[Var]) -> list[Stmt] | None:
        """The driver's statements in place of a run."""
        views: list[Stmt] = []
        wanted = set(needed)
        for stmt in reversed(run.stmts):
            if self.is_view(stmt) and stmt.results[0] in wanted:
                views.insert(0, stmt)
                wanted.update(variables(operands_of(stmt)))
        results = [var for s in run.stmts if s not in views for var in s.results if var in wanted]
        repeated: dict[Var, Stmt] = {}

        def supply(found: list[Var]) -> None:
            for var in found:
                if var in again and var not in repeated:
                    supply(variables(again[var].args))
                    repeated[var] = duplicate(again[var])

        supply(free_variables(Block(run.stmts)))
        stmts = [
            *repeated.values(),
            *(duplicate(s) if isinstance(s, Op) and s in views else s for s in run.stmts),
        ]
        loops, params = loops_in(stmts), free_variables(Block(stmts))
        where = loops[0].where if loops else next((s.where for s in run.stmts if s.where), None)
        name = f"{self.function.name}_{'loop' if loops else 'part'}" + (f"_{where.line}" if where else "")
        source = Source(f"{name}_native", stmts, params, results, self.facts, self.parallel)
        try:
            program, scalars = source.lower()
        except Unsupported as reason:
            self.reasons.update(dict.fromkeys(run.stmts if len(run.stmts) == 1 else (), reason))
            return None
        absorbed.update(repeated)
        body = Block(stmts, [results[0] if len(results) == 1 else pack(*results)])
        fallback = Function(
            name, params, body, self.function.commented, is_pullback=self.function.is_pullback
        )
        self.cuts.append(Cut(fallback, source, program, loops))
        self.remarks += [Remark(loop.where, "native", "the loop is compiled") for loop in loops]
        if not loops:
            self.remarks.append(Remark(where, "native", FUSED))
        returned, after = list(results), list[Stmt]()
        for var in scalars:  # Numba returns Python's scalars, which raise where NumPy's give infinity
            typ = var.type
            if (
                isinstance(typ, Number)
                and (typ.array or typ.scalars - PYTHON_NUMBERS)
                and not may_be_rounded(typ)
            ):
                dtype = dtype_of(typ).type
                types = typ.scalars | {type(dtype(0).item())}
                either = replace(typ, scalars=types, array=typ.array and None)  # NumPy's form gives the array
                returned[results.index(var)] = plain = Var(either, var.name)
                args: list[Atom] = [plain, Const(dtype)] if typ.array else [plain]
                after.append(Op([var], np.array if typ.array else dtype, args, generated=True))
        return [Op(returned, fallback, list(params), {}, Effect.OPAQUE, where, True), *after, *views]
