"""The statements of one kernel, and the whole way from those to its program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from adjoint.backends.kernel.loop_ir.interface import Fixed
from adjoint.backends.kernel.loop_ir.nodes import Array, Memory, Name, Program, Scalar
from adjoint.backends.kernel.lowering.arguments import list_uses
from adjoint.backends.kernel.lowering.integers import may_be_huge
from adjoint.backends.kernel.lowering.plan import Facts, Plan, RestartLowering
from adjoint.backends.kernel.lowering.results import changed_lists, give
from adjoint.backends.kernel.lowering.state import State
from adjoint.backends.kernel.lowering.statements import lower_block
from adjoint.backends.kernel.passes.fusion import fuse
from adjoint.backends.kernel.passes.parallel.loops import forced
from adjoint.backends.kernel.passes.quotients import mark_loose_quotients
from adjoint.backends.kernel.passes.simplify import simplify
from adjoint.backends.kernel.passes.steady_tapes import drop_steady_tapes
from adjoint.ir.nodes import Block, Stmt, Var


@dataclass
class Source:
    name: str
    stmts: list[Stmt]
    params: list[Var]
    results: list[Var]
    facts: Facts
    parallel: bool | None

    def lower(self, fixed: Fixed = (), guesses: bool = True) -> tuple[Program, list[Var]]:
        """The program, and the results that it returns as scalars. It may raise `Unsupported`."""
        plan = Plan()
        while True:
            try:
                return self._attempt(State(self.facts, plan, guesses), fixed)
            except RestartLowering:
                continue

    def _attempt(self, s: State, fixed: Fixed) -> tuple[Program, list[Var]]:
        arguments, groups = s.arguments, self.facts.groups
        arguments.fixed = {(self.params[k], axis): n for k, axis, n in fixed}
        arguments.uses = list_uses(self.stmts, groups)
        s.leaving = {groups[var] for var in (*self.params, *self.results) if var in groups}
        for var in sorted(self.params, key=lambda var: getattr(var.type, "shape", None) == ()):
            s.value(var)  # lengths first: an integer that equals one is then known by that name
        s.huge = may_be_huge(Block(self.stmts), self.params)
        lower_block(s, Block(self.stmts))
        returned, gives = changed_lists(s, self.params), []
        for var in self.results:
            result, values = give(s, var, self.params, self.results)
            gives.append(result)
            returned += values
        drop_steady_tapes(s.b.top.stmts, returned)
        own = _holders(s, lambda var: var in self.facts.primal)
        derivatives = _holders(s, lambda var: var.is_derivative) - own
        if not self.facts.uses_derivatives:
            mark_loose_quotients(s.b.top.stmts, derivatives)
        body = simplify(fuse(s.b.top.stmts), returned)
        params = [name for var in self.params for name in arguments.params[var]]
        takes = tuple(arguments.takes[var] for var in self.params)
        scalars = [var for var in self.results if isinstance(s.value(var), Scalar)]
        generated = {x for x in _holders(s, lambda var: True) - own if isinstance(x, Memory)}
        reorderable = frozenset(derivatives | generated)
        program = Program(params, arguments.prologue, body, returned, takes, tuple(gives), reorderable)
        return forced(program) if self.parallel else program, scalars


def _holders(s: State, is_wanted: Callable[[Var], bool]) -> set[Name | Memory]:
    """Where the kernel keeps some of the IR's variables."""
    values = [value for var, value in s.values.items() if is_wanted(var)]
    memories = [memory for x in values if isinstance(x, Array) for memory in x.pointer.memories]
    return {*memories, *(x for x in values if isinstance(x, Name))}
