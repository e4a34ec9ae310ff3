"""Specialises one call, between the `begin` and `end` of the derivative that is wanted of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.analysis.aliasing import Aliasing, has_memory
from adjoint.analysis.derivative_types import seed_type
from adjoint.errors import Position
from adjoint.frontend.callees import Request
from adjoint.ir import ops
from adjoint.ir.dynamic_calls import dynamic_calls
from adjoint.ir.guards import Argument, Equal, IsWritable, SharesMemory
from adjoint.ir.nodes import (
    NONE,
    Atom,
    Block,
    Const,
    Effect,
    Function,
    Op,
    Pack,
    Remark,
    Var,
    pack,
    uses,
    variables,
    walk,
)
from adjoint.ir.types import INT, Type, is_inexact, with_sizes
from adjoint.specialize import library, loop_entry  # noqa: F401 (library registers handlers)
from adjoint.specialize.attempts import Options, first_success
from adjoint.specialize.core.externals import Externals, Leaf
from adjoint.specialize.core.speculation import ORDER, Exit
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Array, Box, Unreachable, Value
from adjoint.specialize.data.operands import as_atom
from adjoint.specialize.data.outside import check_changes
from adjoint.specialize.data.outside_pools import close_survey, rewrite_members
from adjoint.specialize.data.queries import items_of
from adjoint.specialize.data.results import materialise
from adjoint.specialize.derivatives.begin_end import (
    Inputs,
    batch_type,
    call_with_inputs,
    derivatives_like,
    end_batch,
    end_derivative,
    inside_derivative,
    scalar_result,
)
from adjoint.specialize.derivatives.static_trees import atoms_in, filled, paths_of, spread
from adjoint.specialize.speculation.branches import check_size
from adjoint.specialize.speculation.checks import check_speculation

Path = tuple[Any, ...]


@dataclass
class Call:
    """A call to compile for. The values serve only as examples."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    names: list[str]
    """What to call each argument in the generated code."""
    request: Request


@dataclass
class Program:
    """A function that returns its value and the derivatives, which `end` is yet to be expanded into."""

    function: Function
    end: Op | None = None
    seeds: list[Var] = field(default_factory=list)
    """The tangents or cotangents that it takes, after its other parameters."""
    takes_function: bool = False
    input_paths: list[Path] = field(default_factory=list)
    output_paths: list[Path] = field(default_factory=list)
    writable: set[Var] = field(default_factory=set)
    written: list[Leaf] = field(default_factory=list)
    exchanged: list[int] = field(default_factory=list)
    """Which of those an outlined loop need not output: swapped buffers that it returns anyway, or constants."""
    exposed: set[Var] = field(default_factory=set)
    """Memory that the caller may change before the pullback runs."""
    owners: set[Var] = field(default_factory=set)
    """The lists that stand for the memory of their arrays: to replace an item is to write to it."""
    remarks: list[Remark] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    exits_on_error: bool = False
    output: frozenset[Position | None] = frozenset()
    """The lines that print."""
    tabled: frozenset[type] = frozenset()
    """The classes of the objects from outside that are read all at once on entry, out of the guard's sight."""


def specialise(call: Call, externals: Externals, name: str, options: Options) -> Program:
    """Raises `NotStatic` if it gives up. `externals` gains the guard either way."""
    return first_success(externals, options, lambda s: _specialise(s, call, name, options.assumes_types))


def _specialise(s: Specialiser, call: Call, name: str, assumes_types: bool) -> Program:
    externals = s.externals
    params = [Var(name=hint) for hint in ["function", *call.names]]

    def parameter(k: int, value: object) -> Value:
        def fetch(typ: Type) -> Var:
            params[k].type = typ
            return params[k]

        return externals.load(value, Argument(k), fetch)

    f, *values = (parameter(k, x) for k, x in enumerate([call.function, *call.args, *call.kwargs.values()]))
    args, kwargs = values[: len(call.args)], dict(zip(call.kwargs, values[len(call.args) :]))
    program = Program(Function(name, params, Block(s.stmts)))
    _allow_dynamic_calls(s, call.request)
    try:
        if call.request.mode == "call":
            outs = materialise(s, s.call(f, args, kwargs), set())
            rewrite_members(s)
        elif call.request.targets:
            value, inputs = call_with_inputs(s, f, args, kwargs, call.request, True)
            rewrite_members(s)
            outs = _for_user(s, program, call.request, value, inputs)
        else:
            s.levels += [ops.Level(True, False)] * call.request.twice
            with inside_derivative(s, call.request.mode == "jvp" and not call.request.over_reverse) as level:
                value = s.call(f, args, kwargs)
                rewrite_members(s)
                outs = _for_general_code(s, program, call.request, level, value)
    except Unreachable:
        s.give_up("every path raises")
    close_survey(s)
    program.owners = s.plan.owners
    body = program.function.body = Block(externals.prologue + s.stmts, [outs])
    check_changes(s, program.function)
    check_size(s)
    program.takes_function = params[0] in uses(body)
    program.function.params = params[not program.takes_function :] + program.seeds
    arrays = [leaf for leaf in externals.leaves if isinstance(leaf.box, Array)]
    program.writable = {leaf.var for leaf in arrays}
    program.output = frozenset(op.where for op in s.output.intersection(walk(body) if s.output else ()))
    program.remarks = list(dict.fromkeys(s.remarks))
    if call.request.mode not in ("grad", "call") and not call.request.at_once:
        assert isinstance(outs, Pack)
        program.exposed = {leaf.var for leaf in externals.leaves} | set(variables(outs.items[:1]))
        program.exposed = set(filter(has_memory, program.exposed))
    program.written = _written(program.function, arrays)
    if s.speculation is not None:
        check_speculation(s, s.speculation, program.function, bool(program.written))
        program.tabled = frozenset([*externals.listed, *[np.ndarray] * externals.has_listed_arrays])
        program.exits, program.exits_on_error = s.speculation.exits, s.speculation.exits_on_error
        if call.request.mode == "vjp":
            program.exposed.update(x for op in dynamic_calls(body) for x in op.results if has_memory(x))
    _guard_writes(s, program.written, arrays, assumes_types)
    for term, number in s.compiled_in.items():
        s.guard.require(Equal(term, number))
    return program


def _allow_dynamic_calls(s: Specialiser, request: Request) -> None:
    """They have a first derivative, along one direction."""
    speculation = s.speculation
    if speculation is None:
        return
    speculation.may_call &= bool(request.targets) and not request.batched
    if speculation.may_call:
        speculation.first_order = s.externals.on_entry(Var(ORDER), float, Const(0))
        speculation.order = Box(speculation.first_order)


def _guard_writes(s: Specialiser, written: list[Leaf], arrays: list[Leaf], assumes_types: bool) -> None:
    """An array from outside that is written to must have its memory to itself."""
    for leaf in written:
        s.guard.require(IsWritable(leaf.source))
        for other in arrays:
            if other is not leaf:
                is_shared = not assumes_types and np.shares_memory(leaf.value, other.value)
                s.guard.require(SharesMemory(leaf.source, other.source, is_shared))
                if is_shared:
                    s.give_up("an array that is written to shares its memory with another")


def _written(function: Function, arrays: list[Leaf]) -> list[Leaf]:
    written = Aliasing(function, set(), set()).written
    return [leaf for leaf in arrays if leaf.var in written]


def _seeds(atoms: list[Atom], name: str | None = None) -> list[Var]:
    names = [f"d_{name or getattr(atom, 'name', None) or 'input'}" for atom in atoms]
    return [Var(seed_type(atom.type), hint, is_derivative=True) for atom, hint in zip(atoms, names)]


def _end(
    s: Specialiser, program: Program, level: ops.Level, inputs: list[Atom], outputs: list[Atom]
) -> list[Var]:
    program.seeds = _seeds(inputs) if level.is_forward else _seeds(outputs, "result")
    seeds: list[Atom] = list(program.seeds)
    count, speculation = len(outputs if level.is_forward else inputs), s.speculation
    if speculation and speculation.route and speculation.order and speculation.first_order:
        inputs, outputs = [*inputs, speculation.first_order], [*outputs, s.flag(speculation.order)]
        seeds.append(Const(0.0))
    results = end_derivative(s, level, inputs, outputs, seeds)
    assert isinstance(s.stmts[-1], Op)
    program.end = s.stmts[-1]
    return results[:count]


def _for_user(s: Specialiser, program: Program, request: Request, value: Value, inputs: Inputs) -> Atom:
    result = materialise(s, value, set())
    if request.mode == "jvp":
        program.input_paths = [path for path, _ in paths_of(s, pack(*inputs.arguments))]
        form = spread(s, value)
        tangents = _end(s, program, inputs.level, inputs.variables, atoms_in(s, form))
        tangent = derivatives_like(s, form, tangents)
        return pack(result, materialise(s, _batch(s, program, request, tangent), set()))
    if request.mode == "grad":
        outputs = [scalar_result(s, value, request, True)]
    else:
        if request.has_aux:
            items = items_of(s, value)
            value = items[0] if items and len(items) == 2 else s.give_up("the result is not a pair")
        found = dict(paths_of(s, spread(s, value)))
        program.output_paths, outputs = list(found), list(found.values())
    gradients = inputs.gradients(s, _end(s, program, inputs.level, inputs.variables, outputs))
    gradient = gradients[0] if request.single else pack(*gradients)
    return pack(result, materialise(s, _batch(s, program, request, gradient), set()))


def _batch(s: Specialiser, program: Program, request: Request, derivative: Value) -> Value:
    """If the request is for a batch, gives the seeds and the derivative a first axis."""
    if not request.batched:
        return derivative
    if not program.seeds:
        s.give_up("the result has no floats")
    size, examples = Var(with_sizes(INT), "batch"), program.seeds
    stacks = [Var(with_sizes(batch_type(d.type, size)), d.name, True) for d in examples]
    s.stmts.insert(0, Op(examples, ops.begin_batch, [*stacks], {}, Effect.OPAQUE))
    program.seeds = [size, *stacks]
    outputs = atoms_in(s, derivative)
    return filled(s, derivative, end_batch(s, examples, outputs, size), NONE)


def _for_general_code(
    s: Specialiser, program: Program, request: Request, level: ops.Level, value: Value
) -> Atom:
    """Its inputs are whichever leaves are active. What it leaves in the arrays that it writes to is output."""
    result = materialise(s, value, set())
    leaves = s.externals.leaves
    inputs: list[Atom] = [leaf.var for leaf in leaves if leaf.is_active]
    if not inputs:
        return pack(result, pack())
    found = {path: atom for path, atom in paths_of(s, value) if atom.type.maybe_active}
    program.output_paths = list(found)
    arrays = [leaf for leaf in leaves if isinstance(leaf.box, Array)]
    written = _written(Function("", [], Block(s.stmts)), arrays)
    if s.externals.defers:
        program.exchanged = loop_entry.exchanged(s, written, list(found.values()))
        written = [leaf for k, leaf in enumerate(written) if k not in program.exchanged]
    outputs = [*found.values(), *(leaf.contents for leaf in written if is_inexact(leaf.var.type))]
    if request.twice:
        first = _seeds(inputs if level.is_forward else outputs)
        tangents = end_derivative(s, level, inputs, outputs, [*first])
        moved = [*inputs, *first] if level.is_forward else inputs
        changes = _end(s, program, s.levels[0], moved, [*outputs, *tangents])
        program.seeds, derivatives = first + program.seeds, [*tangents, *changes]
    else:
        derivatives = _end(s, program, level, inputs, outputs)
    found_derivatives = pack(*map(s.wrap, derivatives))
    return pack(result, as_atom(s, _batch(s, program, request, found_derivatives)))
