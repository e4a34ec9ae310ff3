"""The derivatives of callees, and how they are called. Each is taken once, by all that may be active.

In reverse mode a primal returns what it saves as one more result, which its caller saves like any other value.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, field

from adjoint.analysis.aliasing import has_memory
from adjoint.ir import ops
from adjoint.ir.calls import callees_of, calls_in, returned_by
from adjoint.ir.nodes import Atom, Block, Effect, Function, Op, Stmt, Var, pack, pack_items, walk
from adjoint.ir.types import Number, Seq, Type, forget_sizes, is_inexact


@dataclass(eq=False)
class Derived:
    """One callee's derivative. Until `split`, a primal's body goes on with that of its pullback."""

    original: Function
    inputs: list[int]
    outputs: list[int]
    """The positions of the parameters and of the results that have derivatives."""
    result_types: list[Type]
    function: Function
    """The primal, or the one function of forward mode."""
    pullback: Function
    accumulated: list[int] = field(default_factory=list)
    """The inputs whose cotangents so far the pullback takes, and adds to in place."""
    seeds: list[Var] = field(default_factory=list)
    """The derivatives that it takes."""
    boundary: Op = field(default_factory=lambda: Op([], ops.boundary, [], effect=Effect.OPAQUE))


class CalleeDerivatives:
    def __init__(self) -> None:
        self.asked: list[Derived] = []
        """Each is differentiated after its first caller, which may be itself."""

    def of(self, call: Op, is_forward: bool) -> Derived:
        original: Function = call.fn
        derived = next((derived for derived in self.asked if derived.original is original), None)
        if derived is None:
            inputs, outputs = (
                [k for k, x in enumerate(found) if may_have_derivative(x)]
                for found in (original.params, call.results)
            )
            function = Function(f"{original.name}_jvp" if is_forward else original.name, [], Block())
            pullback = Function(f"{original.name}_pullback", [], Block([], [pack()]))
            types = [forget_sizes(x.type) for x in call.results]
            self.asked.append(derived := Derived(original, inputs, outputs, types, function, pullback))
            if not is_forward:
                indexed = _indexed_parameters(original)
                derived.accumulated = [k for k in inputs if original.params[k] in indexed]
        return derived


def may_have_derivative(x: Atom) -> bool:
    return x.type.maybe_active and is_inexact(x.type)


def derivatives_passed(blocks: list[Block], derived: list[Derived]) -> list[tuple[Atom, Var]]:
    """Each derivative that goes into a call or comes out of one, and the variable that receives it."""
    pairs: list[tuple[Atom, Var]] = []
    for op in (op for block in blocks for op in calls_in(block)):
        for each in derived:
            is_forward = each.boundary not in each.function.body.stmts if op.fn is each.function else False
            if is_forward or op.fn is each.pullback:
                returned = returned_by(each.function)
                returned = returned[len(each.result_types) :] if is_forward else [*pack_items(returned[1])]
                pairs += [*zip(op.args[::-1], each.seeds[::-1]), *zip(returned[::-1], op.results[::-1])]
    return pairs


def _indexed_parameters(function: Function) -> set[Var]:
    """A fresh cotangent for one of these would cost its whole length, at each call that reads one element."""
    functions = [function, *callees_of([function.body])]
    operations = [op for f in functions for op in walk(f.body) if isinstance(op, Op)]
    found: set[Atom] = {op.args[0] for op in operations if op.fn is operator.getitem}
    pairs = [pair for f in functions for op in calls_in(f.body) for pair in zip(op.fn.params, op.args)]
    while more := {x for param, x in pairs if param in found} - found:
        found |= more
    return {param for param in function.params if param in found and _is_buffer(param.type)}


def _is_buffer(typ: Type) -> bool:
    return isinstance(typ, Seq) or (isinstance(typ, Number) and bool(typ.shape) and len(typ.scalars) == 1)


def handed_over(stmts: list[Stmt], x: Atom) -> Atom:
    """`x` in memory that nothing else reads, so that a callee or a caller may write to it."""
    if not (isinstance(x, Var) and has_memory(x)):
        return x
    stmts.append(Op([own := Var(x.type, x.name)], ops.hand_over, [x], {}, Effect.WRITE, None, True))
    return own
