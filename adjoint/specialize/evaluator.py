"""The specialiser, put together: its state, and the functions through which it recurses."""

from __future__ import annotations

from adjoint.ir.nodes import Atom, Var
from adjoint.specialize import library  # noqa: F401 (it registers handlers)
from adjoint.specialize.core import emptiness
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Callee
from adjoint.specialize.data import iteration, lists
from adjoint.specialize.interpreter import calls
from adjoint.specialize.interpreter.statements import statements


class Evaluator(Specialiser):
    call = calls.call
    statements = statements
    each = iteration.each
    append = lists.append
    in_columns = lists.in_columns

    def try_apply(self, fn: Callee, args: list[Atom], kwargs: dict[str, Atom]) -> Atom | None:
        result = super().try_apply(fn, args, kwargs)
        if isinstance(result, Var) and not self.generated:
            emptiness.widen_call(self, result, fn, args, kwargs)
        return result

    def subscript(self, x: Atom, index: Atom) -> Var:
        emptiness.widen_subscript(self, result := super().subscript(x, index), x, index)
        return result
