"""`with` statements.

Compiled code has no path for an exception through `__exit__`. So a manager of the user's class needs speculative code,
in which an exception is a side exit. A generator's own `try` decides that for it.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np

from adjoint.ir import ops
from adjoint.ir.nodes import FALSE, NONE, TRUE, Var, With
from adjoint.ir.types import Other
from adjoint.specialize import prelude
from adjoint.specialize.core.frames import Frame, yields
from adjoint.specialize.core.regions import catching
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Generator, Value
from adjoint.specialize.data.operands import value_of
from adjoint.specialize.data.queries import members_of, named_method
from adjoint.specialize.speculation.branches import may_exit_on_error

PLAIN_MANAGERS = (Other(np.errstate), Other(warnings.catch_warnings))
OWN_CODE = "a context manager runs code of its own"


def run_with(s: Specialiser, frame: Frame, stmt: With) -> None:
    manager = value_of(s, frame, stmt.manager)

    def run_body(entered: Value) -> None:
        frame.values[stmt.entered] = entered
        s.statements(frame, stmt.body)

    if isinstance(manager, Var) and manager.type in PLAIN_MANAGERS:
        s.do(ops.enter, manager)
        try:
            run_body(NONE)
        finally:
            s.do(ops.leave)
    elif yields(stmt):
        s.give_up(OWN_CODE)
    elif isinstance(manager, Box) and manager.cls is prelude.objects.GeneratorManager:
        around_yield(s, members_of(s, manager)["generator"], run_body)
    else:
        between_methods(s, manager, run_body)


def around_yield(s: Specialiser, generator: Value, run_body: Callable[[Value], None]) -> None:
    has_yielded = Box(FALSE)

    def visit(entered: Value) -> None:
        if has_yielded.state is not FALSE:
            s.give_up("a context manager may yield twice")
        s.put(has_yielded, TRUE)
        run_body(entered)

    s.each(generator if isinstance(generator, Generator) else s.give_up(OWN_CODE), visit)
    if has_yielded.state is not TRUE:
        s.give_up("a context manager may not yield")


def between_methods(s: Specialiser, manager: Value, run_body: Callable[[Value], None]) -> None:
    enter, leave = (named_method(s, manager, name) for name in ("__enter__", "__exit__"))
    if enter is None or leave is None:
        s.give_up(OWN_CODE)
    s.may_gain_by_speculating = True
    if s.speculation is None or not may_exit_on_error(s, s.speculation):
        s.give_up(OWN_CODE)
    s.speculation.exits_on_error = True
    where = s.where
    with catching(s):
        run_body(s.call(enter, [], {}))
    s.where = where
    s.call(leave, [NONE, NONE, NONE], {})
