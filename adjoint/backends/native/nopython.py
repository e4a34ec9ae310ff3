"""Makes a whole derivative one kernel, which the user's own Numba functions can call."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload

from adjoint.analysis.aliasing import Aliasing
from adjoint.backends.native import jit
from adjoint.backends.native.backend import variant_of
from adjoint.backends.native.boundary import Source
from adjoint.backends.native.code import Unsupported
from adjoint.backends.native.helpers.memory import SLOTS
from adjoint.backends.native.lists import find_families
from adjoint.backends.native.lowering import Facts
from adjoint.errors import NotStatic
from adjoint.ir.kinds import Number, with_sizes
from adjoint.ir.nodes import Atom, Block, Const, Function, Op, Var, free_variables, variables
from adjoint.specialize.core.externals import Assumed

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


def as_numba_function(name: str, specialise: Callable[[list[Any]], tuple[Function, set[Var], Any]]) -> Any:
    """`specialise` gives the IR for some arguments, its writable inputs, and the value of its first parameter."""

    def stub(*args: Any) -> Any:
        raise NotImplementedError

    @overload(stub, strict=False, prefer_literal=False)
    def implement(*args: Any) -> Any:
        try:
            return _caller(*specialise([*map(_assumed, args)]), len(args))
        except (NotStatic, Unsupported) as reason:
            where = f"\n{reason.where}" if reason.where else ""
            message = (
                f"{name} can be called from a Numba function only if all of it compiles, but {reason}{where}"
            )
            raise TypingError(message) from None

    return numba.njit(nogil=True)(lambda *args: stub(*args))


def _assumed(kind: Any) -> Any:
    kind = types.unliteral(kind)
    if isinstance(kind, types.BaseAnonymousTuple):
        return tuple(map(_assumed, kind))
    if isinstance(kind, types.NoneType):
        return None
    element = kind.dtype if isinstance(kind, types.Array) else kind
    if not isinstance(element, (types.Number, types.Boolean)):
        raise Unsupported(f"it is given a {kind}, rather than numbers, arrays or tuples of them")
    cls = np.dtype(str(element)).type
    if isinstance(kind, types.Array):
        return Assumed(with_sizes(Number(frozenset({cls}), (None,) * kind.ndim, True)))
    return Assumed(with_sizes(Number(frozenset({{np.int64: int, np.float64: float}.get(cls, cls)}))))


def _caller(function: Function, writable: set[Var], subject: Any, count: int) -> Any:
    """What the derivative reads from globals and closures is frozen, as Numba does for any function."""
    params, stmts = function.params[len(function.params) - count :], []
    frozen: dict[Atom, Any] = dict.fromkeys(function.params[: len(function.params) - count], subject)
    texts: dict[Atom, str] = {param: f"a{k}" for k, param in enumerate(params)}
    for stmt in function.body.stmts:
        is_read = (
            isinstance(stmt, Op)
            and stmt.fn in (getattr, operator.getitem)
            and isinstance(stmt.args[1], Const)
        )
        owner, key = stmt.args if is_read else (None, None)  # type: ignore[union-attr]
        if not is_read or isinstance(owner.kind, Number):  # type: ignore[union-attr]
            stmts.append(stmt)
        elif owner in texts and type(key.value) is int:  # type: ignore[union-attr]
            texts[stmt.results[0]] = f"{texts[owner]}[{key.value}]"  # type: ignore[union-attr, index]
        elif owner in frozen or isinstance(owner, Const):
            frozen[stmt.results[0]] = stmt.fn(frozen[owner] if owner in frozen else owner.value, key.value)  # type: ignore[union-attr, index]
        else:
            stmts.append(stmt)

    aliasing = Aliasing(function, set(), writable)
    visible = aliasing.sharing(writable & aliasing.written)
    facts = Facts(find_families([function]), visible, aliasing.written, aliasing.moves, has_twin=False)
    results = list(dict.fromkeys(variables(function.body.outs)))
    inputs = free_variables(Block(stmts, function.body.outs))
    source = Source("whole", stmts, inputs, results, facts, parallel=False)
    source.listing(guesses=False)  # it raises `Unsupported`, with the line
    native, takes, gives = variant_of(source, (), False)
    if any(not text.startswith(("array", "number", "value", "argument")) for text in takes + gives):
        raise Unsupported("it takes or returns a list")
    namespace = {"np": np, "kernel": jit.compiled(native, takes)}
    passing, finish = [], []
    for k, (var, text) in enumerate(zip(inputs, takes)):
        if var in frozen:
            if text.endswith("write"):
                raise Unsupported("it writes to a global array")
            texts[var], namespace[f"c{k}"] = f"c{k}", frozen[var]
        form = (
            "{}.copy()" if text.endswith("write") else "np.ascontiguousarray({})" if text[0] == "a" else "{}"
        )
        passing.append(f"p{k} = {form.format(texts[var])}")
        finish += [f"{texts[var]}[...] = p{k}"] if text.endswith("write") else []
    values = iter(
        ["returned"] if gives.count("value") == 1 else [f"returned[{k}]" for k in range(len(gives))]
    )
    found = {
        var: next(values) if text == "value" else f"p{text.split()[1]}" for var, text in zip(results, gives)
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

    text = CALLER.format(
        params="*args",
        slots=SLOTS,
        room=FIRST_WORKSPACE,
        passing="; ".join([f"a{k} = args[{k}]" for k in range(count)] + passing) or "pass",
        args=", ".join(f"p{k}" for k in range(len(inputs))),
        finish="; ".join([*finish, f"return {spelt(function.body.outs[0])}"]),
    )
    exec(text, namespace)
    return namespace["call"]
