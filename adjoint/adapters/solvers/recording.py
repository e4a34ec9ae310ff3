"""Records the decisions that one call of a callback makes.

A callback that compiles is compiled once more, with a note after each. Any other runs in a `RecordingMode`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import operator
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from adjoint import errors
from adjoint.adapters.solvers.callbacks import Call, Callback, Derivative, Direction, Inputs, changed
from adjoint.adapters.solvers.decisions import Decisions
from adjoint.adapters.solvers.piecewise import Operand, Test, may_cancel_pole, tests_of
from adjoint.analysis.batches import has_effect
from adjoint.driver.versions import versions_of
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.reverse import Reverse
from adjoint.frontend.callees import Request, is_users_function
from adjoint.ir import ops
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Var,
    blocks_of,
    definitions,
    pack,
    uses,
    variables,
    walk,
)
from adjoint.ir.types import Number, Seq
from adjoint.runtime import arrays, language, trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.nesting import levels
from adjoint.specialize.entry import Program

NO_DECISIONS = "it decides nothing"
Gradient = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class MadeTest(NamedTuple):
    """One execution of a test that moves."""

    site: Hashable
    outcome: np.ndarray
    operands: list[np.ndarray]
    name: str | None
    """That of its function."""

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [x.shape for x in self.operands]

    @property
    def size(self) -> float:
        return float(np.max(np.abs(self.values()), initial=0))

    def values(self, elements: np.ndarray | None = None, calls: Calls | None = None) -> np.ndarray:
        """The operands end to end; or for an elementwise test, those of some elements."""
        run: Callable[..., np.ndarray] = calls.apply if calls else operator.call
        if elements is None:
            parts = [run(np.ravel, x) for x in self.operands]
        else:
            parts = [
                run(operator.getitem, run(np.broadcast_to, x, elements.shape), elements)
                for x in self.operands
            ]
        return run(np.concatenate, [np.zeros(0), *parts])


def _constant(x: object) -> Any:
    return x if type(x) in (int, float) else None


class Enough(BaseException):
    """Ends a call whose further tests are not wanted."""


class RecordingMode(Forward):
    """For a callback that does not compile."""

    sees_every_call = True

    def __init__(self, callback: Callback, kinks: bool, outer: Calls | None = None) -> None:
        super().__init__(changed(callback.cache.settings, analyses=False), outer)
        self.tests: dict[object, MadeTest] | None = None
        """If they are wanted: by site, and by how many came before there."""
        self.last: object = None
        """The key of the last that is wanted."""
        self.kinks, self.spells_out_tests, self.cancels_poles, self.decisions = (
            kinks,
            True,
            kinks,
            Decisions(),
        )

    def apply(self, f: Any, /, *args: object, **kwargs: object) -> Any:
        if is_users_function(f) and not defining_module(f).startswith("adjoint.runtime"):
            return super().apply(f, *args, **kwargs)  # its own calls are recorded
        has_raised = True
        try:
            result = decided = super().apply(f, *args, **kwargs)
            has_raised = False
        finally:
            if self.catching:
                self.note(f, has_raised, (*args, *kwargs.values()), "raises")
        if f is operator.setitem:
            decided, args = args[0], args[2:]
        elif isinstance(owner := getattr(f, "__self__", None), (float, np.ndarray, np.generic, list)):
            args = (owner, *args)
        self.note(f, decided, (*args, *kwargs.values()))
        return result

    def note(self, f: object, result: object, args: tuple[Any, ...], aspect: str = "") -> None:
        operands = [*map(self.operand, args)]
        self.cancels_poles = self.cancels_poles or may_cancel_pole(f, operands)
        for channel, test in tests_of(None if aspect else f, operands, _is_discrete(result), self.kinks):
            site = aspect, getattr(f, "__name__", None), *errors.current_chain()
            outcome = self.decisions.note(channel, site, test, result, *args)
            if self.tests is not None and channel == "moving" and outcome is not None:
                copies = self.real_copies(args[test.deciding])
                made = MadeTest(site, outcome.copy(), copies, getattr(f, "__name__", None))
                self.tests[key := (site, len(self.decisions.moving[site]))] = made
                if key == self.last:
                    raise Enough

    def real_copies(self, args: tuple[object, ...]) -> list[np.ndarray]:
        if all(isinstance(x, float) for x in args):
            return [self.run(np.array, x) for x in args]
        numbers = [x for x in trees.leaves(args) if trees.is_inexact(x) or _is_integer(x)]
        parts = [self.run(part, x) for x in numbers for part in (np.real, np.imag)[: 1 + np.iscomplexobj(x)]]
        return [self.run(np.array, x, float) for x in parts]

    def operand(self, x: Any) -> Operand:
        if isinstance(x, (list, tuple)):
            return Operand(
                "f" if any(self.operand(item).category in "fc" for item in x) else "-", self.store.reaches(x)
            )
        if not trees.is_inexact(x):
            return Operand("-", False, _constant(x))
        is_active = self.store.is_active(x)
        return Operand("c" if np.iscomplexobj(x) else "f", is_active, None if is_active else _constant(x))


def recorders(calls: Calls) -> list[RecordingMode]:
    """Those of the solvers around this one, whose callbacks have called it."""
    return [level for level in levels(calls) if isinstance(level, RecordingMode)]


def _is_integer(x: object) -> bool:
    return isinstance(x, (int, np.integer)) or (isinstance(x, np.ndarray) and x.dtype.kind in "iu")


def _is_discrete(x: Any) -> bool:
    if type(x) in (tuple, list):  # as `nonzero` gives
        return bool(x) and all(
            type(item) is type(x[0]) and _is_discrete(item) and np.ndim(item) < 2 for item in x
        )
    return isinstance(x, int) or (isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind in "biu")


# Compiled callbacks

_recording = threading.local()


def _note(channel: str, site: int, test: Test, *values: object) -> None:
    _recording.decisions.note(channel, site, test, *values)


def operand_of(atom: Atom) -> Operand:
    typ = atom.type.item if isinstance(atom.type, Seq) else atom.type
    if isinstance(atom, Pack):
        return Operand(
            "f" if any(operand_of(item).category in "fc" for item in atom.items) else "-",
            atom.type.maybe_active,
        )
    if isinstance(atom, Const):  # a literal does not change from call to call
        return Operand("-", False, _constant(atom.value))
    category = typ.category if isinstance(typ, Number) else "f" if typ and typ.maybe_active else "-"
    return Operand(category, bool(typ and typ.maybe_active) and category in "fc")


def _varying(body: Block, inputs: list[Var]) -> set[Var]:
    """What may differ between two calls. All that a branch or a loop makes does, if anything that it reads does."""
    found = set(inputs)
    for part in (Block([stmt]) for stmt in body.stmts):
        operations = (stmt for stmt in walk(part) if isinstance(stmt, Op))
        if not found.isdisjoint(uses(part)) or any(map(has_effect, operations)):
            found.update(definitions(part))
    return found


@dataclasses.dataclass(frozen=True)
class Notes:
    """Puts the notes into a program, before it is compiled."""

    kinks: bool
    inputs: int | None = None
    """How many of the first arguments change from call to call, if nothing else does."""

    def __call__(self, program: Program, _: object) -> None:
        body, params = program.function.body, program.function.params[program.takes_function :]
        varying = None if self.inputs is None else _varying(body, params[: self.inputs])
        operations = [stmt for stmt in walk(body) if isinstance(stmt, Op)]
        if any(op.fn is language.Trial for op in operations):
            raise errors.NotStatic("whether a `try` catches something is known only at run time")
        # In a callback that takes a derivative itself, a kink becomes a jump.
        kinks = self.kinks or any(op.fn is ops.begin for op in operations)
        cancels_poles = kinks or any(may_cancel_pole(op.fn, [*map(operand_of, op.args)]) for op in operations)
        notes: list[Op] = []

        def noted(f: object, result: Atom, args: list[Atom], is_discrete: bool) -> list[Op]:
            start = len(notes)
            for channel, test in tests_of(f, [*map(operand_of, args)], is_discrete, kinks):
                is_steady = varying is not None and varying.isdisjoint(variables(args[test.deciding]))
                if not is_steady and (cancels_poles or channel != "divisors"):
                    head = map(Const, (channel, len(notes), test))
                    notes.append(Op([], _note, [*head, result, *args], effect=Effect.OPAQUE))
            return notes[start:]

        def truth(atom: Atom | None) -> list[Op]:
            return [] if atom is None else noted(np.where, atom, [atom], False)

        def visit(block: Block) -> None:
            stmts: list[Stmt] = []
            for stmt in block.stmts:
                for inner in blocks_of(stmt):
                    visit(inner)
                if isinstance(stmt, Loop):
                    stmt.body.stmts += truth(stmt.stop)
                    if stmt.test:
                        stmt.test.stmts += truth(stmt.test.outs[0])
                stmts += [*(truth(stmt.cond) if isinstance(stmt, If) else ()), stmt]
                if isinstance(stmt, Op) and stmt.results:
                    args = [*stmt.args, *stmt.kwargs.values()][2 if stmt.effect is Effect.WRITE else 0 :]
                    result = stmt.results[0] if len(stmt.results) == 1 else pack(*stmt.results)
                    is_discrete = all(operand_of(x).category in "bi" for x in stmt.results)
                    stmts += noted(stmt.fn, result, args, is_discrete)
            block.stmts = stmts

        visit(body)
        if not notes:
            raise errors.NotStatic(NO_DECISIONS)


class Recorder:
    """Records the decisions of a callback. For one that is a derivative, it records the kinks of the original."""

    def __init__(
        self, callback: Callback, example: Inputs, kinks: bool = False, calls: Calls | None = None
    ) -> None:
        """Given the `calls` that have met the solver, it leaves out what is the same for all inputs, if it may."""
        self.callback, self.kinks = callback, kinks or isinstance(callback.function, Derivative)
        self.version: Any = None
        call, cache = self.original(example), callback.cache
        if cache.settings.analyses and not cache.is_stateful:
            settings = changed(cache.settings, backend="numpy", parallel=False, may_tune_loops=False)
            notes = Notes(self.kinks, None if calls is None or recorders(calls) else len(example))
            versions = versions_of(call.function, Request("call", ()), len(call.args), (), settings, notes)
            version = versions.find(call.function, call.args, {}, cache.activity(call.state, []))[0]
            if version.reason is not None and version.reason.reason == NO_DECISIONS:
                self.decides_nothing, self.has_fixed_tests, self.may_move = True, False, False
                return
            self.version = version if version.reason is None and not version.writes else None
        with np.errstate(all="ignore"):
            first = self.record(example)
        # Code that decides nothing in one call takes the same path in every call.
        self.decides_nothing, self.has_fixed_tests = (
            not (first.moves or first.fixed or first.divisors or first.seams),
            bool(first.fixed),
        )
        self.may_move = first.moves or (self.has_fixed_tests and self.version is not None)
        """Whether to record at every call for a test that moves. In compiled code that costs little."""

    def original(self, inputs: Inputs) -> Call:
        callback = self.callback
        inputs = [x * 1.0 for x in inputs]  # each with an identity of its own
        call = Call(callback.function, (*inputs, *callback.args), callback.state_in(inputs))
        while isinstance(call.function, Derivative):
            call = call.function.original(call)
        return call

    def record(self, inputs: Inputs) -> Decisions:
        if self.version is not None:
            function, args = self.callback.function, (*inputs, *self.callback.args)
            if isinstance(function, Derivative):
                function, args, _ = self.original(inputs)
            before, _recording.decisions = getattr(_recording, "decisions", None), (decisions := Decisions())
            try:
                self.version.primal(function, *args) if self.version.takes_function else self.version.primal(
                    *args
                )
            finally:
                _recording.decisions = before
            return decisions
        call = self.original(inputs)
        _run(mode := RecordingMode(self.callback, self.kinks), self.callback, call, [call.state])
        if not mode.cancels_poles:
            mode.decisions.divisors = []
        return mode.decisions

    def tests(self, inputs: Inputs) -> dict[object, MadeTest]:
        """Those that move, with their operands."""
        return self._tests(self.original(inputs), None)

    def differentiable_tests(self, inputs: Inputs) -> tuple[Reverse, dict[object, MadeTest], Gradient]:
        """The same, under a derivative. The function pulls a cotangent back to the state and the parameters."""
        call = self.original(inputs)
        probe = self.callback.reverse_probe(call.state)

        def gradient(value: np.ndarray, cotangent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            probe.add(value, cotangent)
            probe.pull(probe.pending)
            by_state = (
                np.zeros(0) if call.state is None else arrays.real_entries(probe.take_dense(call.state))
            )
            return by_state, self.callback.gradient_in(probe)

        return probe, self._tests(call, probe), gradient

    def _tests(self, call: Call, outer: Calls | None) -> dict[object, MadeTest]:
        mode = RecordingMode(self.callback, self.kinks, outer)
        mode.tests = {}
        _run(mode, self.callback, call, [call.state])
        return mode.tests


def all_tests(
    callback: Callback, inputs: Inputs, outer: Calls | None, last: object = None
) -> dict[object, MadeTest]:
    """Those that read an input or a parameter, kinks included. Each input must have an identity of its own."""
    mode = RecordingMode(callback, True, outer)
    mode.tests, mode.last = {}, last
    with contextlib.suppress(Enough):
        _run(mode, callback, Call(callback.function, (*inputs, *callback.args), None), inputs)
    return mode.tests


def _run(mode: RecordingMode, callback: Callback, call: Call, active: Inputs) -> None:
    callback.seed(mode, [Direction(callback, np.zeros(callback.size))])
    for x in active:
        if x is not None:
            mode.put(x, 0.0)
    with callback.cache.afresh():
        mode.apply(call.function, *call.args)
