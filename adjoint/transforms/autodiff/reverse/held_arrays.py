"""What a callee saves may be an operand or a result of the call, which its caller may then overwrite.

Each of those goes through a `keep` in the caller, as any other saved array does.
"""

from __future__ import annotations

from dataclasses import replace

from adjoint.analysis.aliasing import Aliasing, has_memory, stored_in_list
from adjoint.ir import ops
from adjoint.ir.calls import calls_in
from adjoint.ir.nodes import (
    Block,
    Effect,
    Function,
    Loop,
    Op,
    Var,
    blocks_of,
    is_tape,
    pack_items,
    variables,
    walk,
)
from adjoint.transforms.autodiff.callees import Derived


def keep_held_arrays(caller: Function, derived: list[Derived]) -> None:
    functions = [caller, *(each.function for each in derived)]
    calls = [(function, op) for function in functions for op in calls_in(function.body)]
    done: set[tuple[Function, int]] = set()
    while held := [
        (each.function, k) for each in derived for k in _held(each) if (each.function, k) not in done
    ]:
        done.update(held)
        for callee, k in held:
            for function, op in calls:
                if op.fn is callee:
                    _keep(function, op, k)


def _held(derived: Derived) -> list[int]:
    """Positions among the parameters and then the results."""
    function = derived.function
    operations = [op for op in walk(function.body) if isinstance(op, Op)]
    saved = set(variables(op.args[0] for op in operations if op.fn is ops.keep))
    if saved:  # what goes into a list cannot be followed
        saved.update(x for op in operations for x in stored_in_list(op) if not is_tape(op.results[0]))
    shared = Aliasing(function, set(), set()).sharing(saved)
    params = function.params[: len(derived.original.params)]
    results = pack_items(pack_items(function.body.outs[0])[0])
    return [k for k, x in enumerate([*params, *results]) if x in shared]


def _keep(function: Function, call: Op, k: int) -> None:
    if k >= len(call.args):
        kept = call.results[k := k - len(call.args)]
        source = call.results[k] = replace(kept)
    elif isinstance(operand := call.args[k], Var) and has_memory(operand):
        source, kept = operand, replace(operand)
        call.args[k] = kept
    else:
        return
    block, position = _definition(function.body, source) or (function.body, 0)
    block.stmts.insert(position, Op([kept], ops.keep, [source], {}, Effect.VIEW, None, True))


def _definition(block: Block, var: Var) -> tuple[Block, int] | None:
    """The first place at which it is in scope. A copy there serves every call in the loops that follow."""
    for k, stmt in enumerate(block.stmts):
        if var in stmt.results:
            return block, k + 1
        if isinstance(stmt, Loop) and var in stmt.params:
            return stmt.body, 0
        for inner in blocks_of(stmt):
            if found := _definition(inner, var):
                return found
    return None
