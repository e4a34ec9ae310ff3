"""Compiles a callee once for each signature, and calls it. One that cannot be compiled so is inlined.

A recursive callee is compiled in rounds. In the first, a recursive call ends its path, and so the other paths show
what it returns. Each later round assumes what the one before has found, until nothing widens.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from types import CodeType

from adjoint.analysis.batches import has_effect
from adjoint.analysis.summaries import find_sources, returns_own_memory, writes_to_inputs
from adjoint.errors import NotStatic
from adjoint.frontend.scopes import parameter_names
from adjoint.ir import ops
from adjoint.ir.calls import calls_in, returning, with_lengths
from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    Op,
    Var,
    definitions,
    free_variables,
    is_name,
    substitute,
    walk,
)
from adjoint.ir.polynomials import Symbol
from adjoint.ir.types import Dim, Number, Shape, Type, forget_sizes, join, with_sizes
from adjoint.runtime.tables import is_object_class
from adjoint.specialize.core.callees import CompiledCallee, Pattern
from adjoint.specialize.core.known_values import given_integer
from adjoint.specialize.core.plans import Form
from adjoint.specialize.core.regions import hold, incoming_atoms, instantiate
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.templates import generalise
from adjoint.specialize.core.values import CONFLICT, Box, Closure, External, Unreachable, Value
from adjoint.specialize.interpreter import changed_arguments
from adjoint.specialize.interpreter.signatures import (
    MOST_OPERANDS,
    Signature,
    containers_in,
    kind_of,
    map_types,
    outside_state,
    result_template,
)

Run = Callable[[Closure, list[Value]], Value]
"""Inlines a function, given the values of its parameters."""
MOST_ROUNDS, MOST_VERSIONS, MOST_OPEN_VERSIONS = 8, 24, 4
BRACKETS = (ops.begin, ops.begin_batch, ops.enter, *ops.CHECKPOINTS)
"""What lies between two of these is transformed as a whole."""


def call_compiled(s: Specialiser, f: Closure, values: list[Value], run: Run) -> Value | None:
    """None if the function must be inlined."""
    callees, restore = s.callees, s.restorer()
    count, declined = len(callees.finished), set(callees.declined)
    signature = Signature(s)
    try:
        if f.code in callees.changing:
            _copies(lists := Signature(s), f, values)
            changed_arguments.open_lists(s, lists)
        _copies(signature, f, values)
        callee = _find(s, f, values, signature, run)
        return _emit_call(s, callee, signature)
    except NotStatic:
        if s.budget.is_overrun or s.budget.steps > s.budget.arm_limit:
            raise
        restore()
        del callees.finished[count:]
        if _may_change_arguments(s, f.code, signature):
            callees.changing.add(f.code)
            callees.declined &= declined
            return call_compiled(s, f, values, run)
        s.wish(*((Form.NUMBERED, cls) for cls in callees.linked))
        callees.declined.add(f.code)
        return None


def _may_change_arguments(s: Specialiser, code: CodeType, signature: Signature) -> bool:
    """Whether that is worth a try, after a failure."""
    callees = s.callees
    if code not in callees.plan.recursive or code in callees.changing or callees.linked:
        return False
    has_holders = signature.holders or any(box.cls is list and not box.frozen for box in signature.boxes)
    return bool(has_holders) and all(callee.code is not code for callee in callees.open)


def _copies(signature: Signature, f: Closure, values: list[Value]) -> tuple[Closure, list[Value]]:
    names = parameter_names(f.code)
    copies = [*map(signature.visit, values, names)]
    return signature.closure(f), copies


def _find(s: Specialiser, f: Closure, values: list[Value], signature: Signature, run: Run) -> CompiledCallee:
    callees, code, operands = s.callees, f.code, signature.operands
    is_recursive = code in callees.plan.recursive
    kinds = [type(x.type) if is_recursive else kind_of(x.type) for x in operands]
    key = code, id(f.scope), *s.levels, *signature.structure, *kinds, outside_state(s)
    for callee in callees.open:
        if callee.key == key:
            callee.is_reentered = True
            wider = [_widened(s, *pair) for pair in zip(callee.patterns, operands)]
            if wider != callee.patterns:
                callee.patterns, callee.is_stale = wider, True
            if callee.is_stale:  # this round is thrown away
                raise Unreachable
            return callee
    patterns = [_pattern(s, code, k, x) for k, x in enumerate(operands)]
    for callee in reversed(callees.finished):
        if callee.key == key:
            patterns = [_widened(s, *pair) for pair in zip(callee.patterns, operands)]
            if patterns == callee.patterns:
                return callee
            _learn(s, code, callee.patterns, patterns)
            break
    versions = [sum(other.code is code for other in found) for found in (callees.finished, callees.open)]
    if versions[0] >= MOST_VERSIONS or versions[1] >= MOST_OPEN_VERSIONS:
        if is_recursive:
            callees.linked.update(
                _linked_classes(
                    key, (other.key for other in (*callees.finished, *callees.open) if other.code is code)
                )
            )
        s.give_up(f"`{code.co_name}` is called with too many sorts of argument")
    name = code.co_name if is_name(code.co_name) else "function"
    callee = CompiledCallee(Function(name, [], Block()), code, key, patterns, len(s.inlining))
    _compile(s, callee, f, values, run)
    return callee


def _linked_classes(key: tuple[object, ...], others: Iterable[tuple[object, ...]]) -> set[type]:
    """Those of the objects from outside that differ between calls, as the nodes of a tree do. A pool numbers them."""
    keys = [key, *others]
    found = [x for each in keys for x in each if isinstance(x, External) and is_object_class(type(x.value))]
    return {type(x.value) for x in found if not all(x in each for each in keys)}


# Patterns


def _lengths(typ: Type) -> tuple[Dim, ...]:
    """An integer's value comes last."""
    if isinstance(typ, Number):
        return *(typ.shape or ()), typ.size
    return typ.dims or () if isinstance(typ, Shape) else ()


def _pattern(s: Specialiser, code: CodeType, k: int, x: Var | Const) -> Pattern:
    """The most that can be assumed. A count from outside may be needed as a constant, which a parameter never is."""
    plan, typ = s.callees.plan, x.type
    if (code, k, None) not in plan.varying:
        if isinstance(x, Const) or (code not in plan.recursive and given_integer(s, x) is not None):
            return x
    if not isinstance(typ, Number):
        return forget_sizes(typ)
    lengths = [None if (code, k, axis) in plan.varying else n for axis, n in enumerate(_lengths(typ))]
    return replace(typ, shape=typ.shape and tuple(lengths[:-1]), size=lengths[-1])


def _type_of(pattern: Pattern) -> Type:
    return pattern.type if isinstance(pattern, (Var, Const)) else pattern


def _widened(s: Specialiser, pattern: Pattern, x: Var | Const) -> Pattern:
    if isinstance(pattern, Const) and isinstance(x, Const):
        if type(pattern.value) is type(x.value) and repr(pattern.value) == repr(x.value):
            return pattern
    if pattern is x:
        return pattern
    return join(_type_of(pattern), x.type) or s.give_up("an argument has no one type")


def _learn(s: Specialiser, code: CodeType, before: list[Pattern], after: list[Pattern]) -> None:
    varying = s.callees.plan.varying
    count = len(varying)
    for k, (old, new) in enumerate(zip(before, after)):
        if old != new:
            pairs = zip(_lengths(_type_of(old)), _lengths(_type_of(new)))
            varying.update([(code, k, None), *((code, k, j) for j, (m, n) in enumerate(pairs) if m != n)])
    s.callees.plan.has_learnt |= len(varying) > count and code in s.callees.plan.repeated


# The callee


def _compile(s: Specialiser, callee: CompiledCallee, f: Closure, values: list[Value], run: Run) -> None:
    callees = s.callees
    outer = s.facts, s.iteration_began, s.where, s.plan.may_grow
    s.plan.may_grow = False  # what a callee cannot do with its copies, it may well do inlined
    count = len(callees.finished)
    callees.open.append(callee)
    try:
        for _ in range(MOST_ROUNDS):
            s.facts, s.iteration_began, s.where = {}, -2, None
            del callees.finished[count:]
            if _round(s, callee, f, values, run):
                break
        else:
            s.give_up("the types in this recursion do not settle")
    except Unreachable:
        del callees.finished[count:]
        if not any(other.is_guess for other in callees.open[:-1]):
            s.give_up(f"`{f.code.co_name}` never returns")
        raise
    finally:
        callees.open.pop()
        s.facts, s.iteration_began, s.where, s.plan.may_grow = outer
    callee.compiled_in, callee.rows = dict(s.compiled_in), set(s.rows)
    callees.finished.append(callee)
    group = [other for other in callees.finished[count:] if other.captured is None]
    waiting = {
        other.function for other in (*callees.open, *callees.finished[:count]) if other.captured is None
    }
    if not any(op.fn in waiting for other in group for op in calls_in(other.function.body)):
        _close(group)


def _round(s: Specialiser, callee: CompiledCallee, f: Closure, values: list[Value], run: Run) -> bool:
    """Whether all that it has assumed of itself holds."""
    function, patterns, start = callee.function, callee.patterns, s.now()
    function.params, callee.is_stale, callee.is_reentered = [], False, False

    def stand_in(k: int, x: Var | Const) -> Atom:
        if isinstance(pattern := patterns[k], (Var, Const)):
            return pattern
        name = signature.names[k]
        function.params.append(Var(with_sizes(pattern), name if is_name(name) else None))
        return function.params[-1]

    signature = Signature(s, stand_in)
    with s.block():  # a view that is taken again here is not used
        copies = _copies(signature, f, values)
    try:
        with s.region() as body:
            before = changed_arguments.thaw(s, callee, signature) if f.code in s.callees.changing else {}
            held = changed_arguments.with_changes(s, callee, before, hold(s, run(*copies)))
            if any(not box.is_temporary for box in s.changed_since(start)):
                s.give_up(f"`{function.name}` changes something that outlives it")
            boxes: list[Box] = []
            found = result_template(s, held, boxes)
            if len(boxes) > MOST_OPERANDS:
                s.give_up(f"`{function.name}` returns too many containers")
            _check_containers(s, callee, boxes, start.serial)
            if callee.is_stale:
                return False
            if callee.is_reentered:
                forget = partial(forget_sizes, since=callee.since)
                assumed, found = callee.result, map_types(found, forget)
                callee.result = found if assumed is None else generalise(assumed, found, forget, start.serial)
                if callee.result is not assumed:
                    return False
            else:
                callee.result = found
            if _has_conflict(callee.result):
                s.give_up(f"`{function.name}` returns different sorts of value")
            body.outs = returning(list(incoming_atoms(s, callee.result, held)))
    except Unreachable:
        if callee.is_stale:
            return False
        raise
    finally:
        s.undo(start)
    function.body = body
    return _check_body(s, callee)


def _has_conflict(template: object) -> bool:
    parts = getattr(template, "items", None) or [getattr(template, "state", None)]
    return template is CONFLICT or any(part is not None and _has_conflict(part) for part in parts)


def _check_containers(s: Specialiser, callee: CompiledCallee, boxes: list[Box], born: int) -> None:
    """A helper's are made anew for its caller. A recursive function's are frozen, as after any branch."""
    if callee.code not in s.callees.plan.recursive:
        if len(set(boxes)) < len(boxes) or any(box.frozen or box.serial < born for box in boxes):
            s.give_up("a container that is returned may have another name")


def _check_body(s: Specialiser, callee: CompiledCallee) -> bool:
    function, is_recursive = callee.function, callee.code in s.callees.plan.recursive
    refused = (*BRACKETS, *(() if is_recursive else ops.RULE_OPERATIONS))
    for op in walk(function.body):
        if isinstance(op, Op) and (has_effect(op) or op.fn in refused):
            s.give_up(f"`{function.name}` has an effect")
    if writes_to_inputs(function):
        s.give_up(f"`{function.name}` writes to an argument")
    if callee.effect is Effect.VIEW or returns_own_memory(function):
        return True
    # Inlined, a helper shows which memory it returns. General code relies on that being the very same.
    if not is_recursive or callee.changes or s.externals.is_active is not None:
        s.give_up(f"`{function.name}` may return the memory of an argument")
    callee.effect = Effect.VIEW
    return not callee.is_reentered


def _close(group: list[CompiledCallee]) -> None:
    """Gives functions that may call one another a parameter for each variable of their callers' that they read."""
    functions = [callee.function for callee in group]
    own = {f: {*f.params, *definitions(f.body)} for f in functions}
    calls = {f: [op for op in calls_in(f.body) if op.fn in own] for f in functions}
    captured = {f: dict.fromkeys(x for x in free_variables(f.body) if x not in own[f]) for f in functions}
    for f in functions * len(functions):
        captured[f] |= {x: None for op in calls[f] for x in captured[op.fn] if x not in own[f]}
    for callee, f in zip(group, functions):
        for op in calls[f]:
            op.args += captured[op.fn]
        callee.captured = list(captured[f])
        f.params += (params := [replace(x) for x in callee.captured])
        substitute(f.body, dict(zip(callee.captured, params)))
    find_sources(functions)


# The call


def _emit_call(s: Specialiser, callee: CompiledCallee, signature: Signature) -> Value:
    if callee.result is None:
        raise Unreachable
    s.compiled_in |= callee.compiled_in
    for fact in callee.rows:
        s.note_rows(fact)
    pairs = zip(callee.patterns, changed_arguments.handed_over(s, callee, signature))
    args: list[Atom] = [x for pattern, x in pairs if not isinstance(pattern, (Var, Const))]
    lengths: dict[Symbol, Dim] = defaultdict(Symbol)
    for param, x in zip(callee.function.params, args):
        if len(mine := _lengths(param.type)) == len(theirs := _lengths(x.type)):
            lengths.update((m, n) for m, n in zip(mine, theirs) if isinstance(m, Symbol) and n is not None)
    outside = partial(with_lengths, meaning=lambda n: lengths[n] if callee.since < n else n)
    results: list[Var] = []
    value = instantiate(s, map_types(callee.result, outside), results, None)
    op = Op(results, callee.function, [*args, *(callee.captured or ())], {}, callee.effect, s.where)
    s.stmts.append(op)
    s.defs.update(dict.fromkeys(results, op))
    s.defining_block.update(dict.fromkeys(results, s.stmts))
    value = changed_arguments.take_changes(s, callee, signature, value)
    boxes = containers_in(value)
    if callee.code not in s.callees.plan.recursive:
        for box in boxes:
            box.frozen = box.is_absorbed = False
    elif boxes:  # they may be the arguments themselves
        for box in signature.boxes:
            box.frozen |= box.cls is not None
    return value
