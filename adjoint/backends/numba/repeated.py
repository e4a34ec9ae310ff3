"""Makes a whole function one kernel, for a caller that runs it many times and changes only its last arguments.

The others are read and converted once. So a call costs a fraction of a microsecond, where a launch takes several.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjoint.analysis.typed_builder import TypedBuilder
from adjoint.backends.kernel.loop_ir.interface import Fixed, Parameter
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.backends.numba.backend import compiled
from adjoint.backends.numba.intrinsics.memory import SLOTS
from adjoint.backends.numba.launching import FAILURES, MOST_VARIANTS, Fault, Native, outcome, passed_as
from adjoint.backends.numba.nopython import FIRST_WORKSPACE, take_counts, whole_source
from adjoint.ir.nodes import Atom, Block, Const, Function, Op, Stmt, Var, free_variables
from adjoint.ir.types import Number


def _is_read(stmt: Stmt, known: set[Atom]) -> bool:
    """Whether it takes something out of a closure, an object or a container."""
    return (
        isinstance(stmt, Op)
        and stmt.fn in (getattr, operator.getitem)
        and not isinstance(stmt.args[0].type, Number)
        and all(isinstance(x, Const) or x in known for x in stmt.args)
    )


class Repeated:
    """The function writes to `output`, and says whether that is good. At a tie it is not. May raise `Unsupported`."""

    errors = (*FAILURES, MemoryError)
    """A call raises one of these where NumPy may raise, or if it has too little memory."""

    def __init__(self, function: Function, output: Var, changing: int) -> None:
        body, builder, self.params = function.body, TypedBuilder(), function.params[:-changing]
        for count in take_counts(body):
            with builder.block(body):
                body.outs[0] = builder.apply(operator.and_, body.outs[0], builder.apply(operator.not_, count))
        del body.outs[1:]
        self.reads: list[Any] = []
        stmts, known = list[Stmt](), set[Atom](self.params)
        for stmt in body.stmts:
            (self.reads if (is_read := _is_read(stmt, known)) else stmts).append(stmt)
            known.update(stmt.results * is_read)
        self.inputs = [x for x in free_variables(Block(stmts, body.outs)) if x in known]
        self.source = whole_source(function, stmts, [*self.inputs, *function.params[-changing:]], {output})
        self.takes = self.source.lower(guesses=False)[0].takes
        if any((x.use != "read") != (var is output) for var, x in zip(self.inputs, self.takes)):
            raise Unsupported("it must write to its output, and to nothing else")
        self.variants: dict[Fixed, Native | Exception] = {}
        self.dispatchers: list[Any] = []
        """They own the machine code."""
        self.room, self.sizes = FIRST_WORKSPACE, np.zeros(SLOTS, np.int64)

    def bind(self, *given: object) -> Callable[..., bool] | None:
        """A function of the changing arguments. It does not check their types, so its caller must."""
        values: dict[Atom, Any] = dict(zip(self.params, given))
        for op in self.reads:
            values[op.results[0]] = op.fn(*[x.value if type(x) is Const else values[x] for x in op.args])
        args = [values[x] for x in self.inputs]
        fixed = tuple(  # a kernel broadcasts only what it knows to have length 1
            (k, axis, 1)
            for k, x in enumerate(args)
            if type(x) is np.ndarray and 1 in x.shape
            for axis, n in enumerate(x.shape)
            if n == 1
        )
        if fixed not in self.variants and len(self.variants) < MOST_VARIANTS:
            self.variants[fixed] = outcome(lambda: self._compiled(fixed))
        if not callable(native := self.variants.get(fixed)):
            return None
        try:
            passed = [part for x, taken in zip(args, self.takes) for part in _passed(x, taken)]
        except (*FAILURES, Fault):
            return None
        self.room = max(self.room, 4 * int(self.sizes[0]))  # that is what the last call has lacked
        self.sizes = self.sizes.copy()
        return functools.partial(native, np.empty(self.room, np.uint8), self.sizes, *passed)

    def _compiled(self, fixed: Fixed) -> Native:
        try:
            program, _ = self.source.lower(fixed, guesses=False)
        except Unsupported as reason:
            raise ValueError(str(reason)) from None
        self.dispatchers.append(compiled(program, "repeated", is_interruptible=False))
        (result,) = self.dispatchers[-1].overloads.values()
        return result.entry_point


def _passed(x: object, taken: Parameter) -> Sequence[object]:
    return [x] if taken.use == "write" else passed_as(x, taken)
