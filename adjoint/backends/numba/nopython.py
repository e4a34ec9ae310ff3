"""Makes a whole derivative one kernel, which the user's own Numba functions can call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.errors import TypingError
from numba.extending import overload

from adjoint.analysis.aliasing import Aliasing
from adjoint.backends.kernel.library.list_groups import group_lists
from adjoint.backends.kernel.lowering.plan import Facts
from adjoint.backends.kernel.source import Source
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.backends.numba import handover
from adjoint.backends.numba.backend import compiled
from adjoint.backends.numba.intrinsics.memory import SLOTS
from adjoint.errors import NotStatic, Position
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Function,
    If,
    Op,
    Stmt,
    Var,
    free_variables,
    remove_statements,
    variables,
)
from adjoint.ir.types import Number, is_inexact
from adjoint.specialize.core.externals import Assumed
from adjoint.transforms.ties.counting import count_ties
from adjoint.transforms.ties.watching import has_notes

FIRST_WORKSPACE = 2**16
CALLER = """
def call({params}):
    sizes, room = np.zeros({slots}, np.int64), {room}
    while True:
        memory, sizes[0] = np.empty(room, np.uint8), 0
        {passing}
        try:
            returned = kernel(memory, sizes, {args})
            {finish}
        except Exception:
            room = 4 * sizes[0]
        if room == 0:  # it did not lack memory. Numba cannot raise what it has caught, so it fails again
            {passing}
            kernel(memory, sizes, {args})
"""


class Whole(NamedTuple):
    """The IR of a call of a derivative."""

    function: Function
    writable: set[Var]
    derivative: Callable[..., object]
    """The value of its first parameter."""
    is_watched: bool
    """Whether it may meet a tie, or make a NaN."""
    where: Position


def as_numba_function(name: str, specialise: Callable[[list[object]], Whole]) -> Dispatcher:
    def stub(*args: object) -> object:
        raise NotImplementedError

    @overload(stub, strict=False, prefer_literal=False)
    def implement(*args: types.Type) -> Callable[..., object]:
        try:
            return _caller(specialise([*map(_assumed, args)]), len(args))
        except (NotStatic, Unsupported) as reason:
            where = f"\n{reason.where}" if reason.where else ""
            message = (
                f"{name} can be called from a Numba function only if all of it compiles, but {reason}{where}"
            )
            raise TypingError(message) from None

    return numba.njit(nogil=True)(lambda *args: stub(*args))


def _assumed(typ: types.Type) -> object:
    typ = types.unliteral(typ)
    if isinstance(typ, types.BaseAnonymousTuple):
        return tuple(map(_assumed, typ))
    if isinstance(typ, types.NoneType):
        return None
    element = typ.dtype if isinstance(typ, types.Array) else typ
    if not isinstance(element, (types.Number, types.Boolean)):
        raise Unsupported(f"it is given a {typ}, rather than numbers, arrays or tuples of them")
    cls = np.dtype(str(element)).type
    if isinstance(typ, types.Array):
        return Assumed(Number(frozenset({cls}), (None,) * typ.ndim, True))
    return Assumed(Number(frozenset({{np.int64: int, np.float64: float}.get(cls, cls)})))


def take_counts(body: Block) -> list[Atom]:
    """Makes the counts of ties further results, in place of the notes."""
    count_ties(body)
    notes = [stmt for stmt in body.stmts if isinstance(stmt, If) and has_notes(Block([stmt]))]
    remove_statements(body, {*notes}.__contains__)
    body.outs += (counts := [note.cond for note in notes])
    return counts


def whole_source(function: Function, stmts: list[Stmt], inputs: list[Var], writable: set[Var]) -> Source:
    """`stmts` are those of the function that are left once its inputs have been read."""
    aliasing = Aliasing(function, set(), writable)
    visible = aliasing.sharing(writable & aliasing.written)
    facts = Facts(group_lists([function]), visible, aliasing.written, aliasing.moves, has_fallback=False)
    results = list(dict.fromkeys(variables(function.body.outs)))
    return Source("whole", stmts, inputs, results, facts, parallel=False)


def _read(fn: Callable[[object, object], object], holder: Callable[[], object], key: object) -> object:
    return fn(holder(), key)


def _with_handover(attempt: Dispatcher, key: str) -> Callable[..., object]:
    def call(*args: object) -> object:
        result, has_doubts = attempt(*args)
        return handover.settled(key, result, args) if has_doubts else result

    return call


def _caller(whole: Whole, count: int) -> Callable[..., object]:
    """What the derivative reads from globals and closures is frozen, as Numba does for any function."""
    function, writable, subject = whole[:3]
    counts = take_counts(function.body)
    reads: dict[Atom, Callable[[], object]] = {}
    constants: list[handover.Frozen] = []
    params, stmts = function.params[len(function.params) - count :], []
    frozen: dict[Atom, object] = dict.fromkeys(function.params[: len(function.params) - count], subject)
    texts: dict[Atom, str] = {param: f"a{k}" for k, param in enumerate(params)}
    for stmt in function.body.stmts:
        if not (
            isinstance(stmt, Op)
            and stmt.fn in (getattr, operator.getitem)
            and isinstance(key := stmt.args[1], Const)
            and not isinstance((owner := stmt.args[0]).type, Number)
        ):
            stmts.append(stmt)
        elif owner in texts and type(key.value) is int:
            texts[stmt.results[0]] = f"{texts[owner]}[{key.value}]"
        elif owner in frozen or isinstance(owner, Const):
            holder = reads.get(owner) or functools.partial(frozen.get, owner, getattr(owner, "value", None))
            reads[stmt.results[0]] = read = functools.partial(_read, stmt.fn, holder, key.value)
            frozen[stmt.results[0]] = read()
            constants += [handover.Frozen.of(read)] if isinstance(stmt.results[0].type, Number) else []
        else:
            stmts.append(stmt)

    inputs = free_variables(Block(stmts, function.body.outs))
    source = whole_source(function, stmts, inputs, writable)
    results, (program, _) = source.results, source.lower(guesses=False)
    takes, forms = program.takes, [result.form for result in program.gives]
    if not {*forms, *(param.form for param in takes)} <= {"array", "number", "value", "argument"}:
        raise Unsupported("it takes or returns a list")
    # Its caller below would take Ctrl-C for a failure, and run it again.
    namespace: dict[str, Any] = {"np": np, "kernel": compiled(program, "whole", is_interruptible=False)}
    passing, finish = [], []
    for k, (var, param) in enumerate(zip(inputs, takes)):
        if var in frozen:
            if param.use == "write":
                raise Unsupported("it writes to a global array")
            texts[var], namespace[f"c{k}"] = f"c{k}", frozen[var]
        if param.use == "write":
            passing.append(f"p{k} = {texts[var]}.copy()")
            finish.append(f"{texts[var]}[...] = p{k}")
        else:
            passing.append(f"p{k} = " + (f"np.ascontiguousarray({texts[var]})" if param.rank else texts[var]))
    values = iter(
        ["returned"] if forms.count("value") == 1 else [f"returned[{k}]" for k in range(len(forms))]
    )
    found = {
        var: next(values) if x.form == "value" else f"p{x.position}" for var, x in zip(results, program.gives)
    }

    def spelt(atom: Atom) -> str:
        if isinstance(atom, Var):
            return found[atom]
        if isinstance(atom, Const):
            namespace[name := f"c{len(namespace) + len(inputs)}"] = atom.value
            return name
        if atom.cls is not tuple:
            raise Unsupported(f"it returns a {atom.cls.__name__}")
        return f"({''.join(f'{spelt(item)}, ' for item in atom.items)})"

    result = spelt(function.body.outs[0])
    if whole.is_watched:  # at a tie the arguments are left as they were, for the ordinary derivative
        doubts = [f"{spelt(x)} != 0" for x in counts]
        for var in (var for var in results if is_inexact(var.type)):  # Numba 0.60 sums only arrays
            total = f"np.sum({found[var]})" if getattr(var.type, "rank", 0) else found[var]
            doubts.append(f"not np.isfinite({total})")
        finish = [f"if {' or '.join(doubts) or False}: return {result}, True", *finish]
    text = CALLER.format(
        params="*args",
        slots=SLOTS,
        room=FIRST_WORKSPACE,
        passing="; ".join([f"a{k} = args[{k}]" for k in range(count)] + passing) or "pass",
        args=", ".join(f"p{k}" for k in range(len(inputs))),
        finish=f"\n{' ' * 12}".join([*finish, f"return {result}{', False' * whole.is_watched}"]),
    )
    exec(text, namespace)
    if not whole.is_watched:
        return namespace["call"]
    name = handover.register(handover.Ordinary(subject, constants, whole.where))
    return _with_handover(numba.njit(namespace["call"]), name)
