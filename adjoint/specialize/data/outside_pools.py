"""Changes the objects that exist before the call and are in pools, and guards what is assumed of them."""

from __future__ import annotations

import operator

from adjoint.ir import ops
from adjoint.ir.guards import Apply, Constant, Equal, Holds
from adjoint.ir.nodes import NONE, Atom, Const, Effect, Op, Stmt, Var, operands_of, pack, variables
from adjoint.ir.types import Other, Seq
from adjoint.runtime import census
from adjoint.specialize.core.choices import decide
from adjoint.specialize.core.plans import Form
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.tables import outside_pool
from adjoint.specialize.core.values import Box, Ref, Value
from adjoint.specialize.data.results import leaving


def _real(s: Specialiser, x: Value) -> Atom:
    if not (isinstance(x, Ref) and x.pool.is_outside):
        return leaving(s, x)
    return s.emit(census.member_at, [s.plan.survey.var, Const(x.pool.cls), x.index], Other(), generated=True)


def _holds_scalars(state: Value) -> bool:
    typ = state.type if isinstance(state, Var) else None
    return (
        isinstance(typ, Seq) and typ.item is not None and typ.item.array is False and typ.item.category != "c"
    )


def change_member(s: Specialiser, ref: Ref, name: str, value: Value, column: Box) -> None:
    """The real object gets the value at once. But a kernel cannot reach it, so numbers then wait for the end."""
    survey = s.plan.survey
    if s.externals.defers or s.externals.is_standalone:
        s.give_up("the objects of a long list from outside are changed")
    survey.changed.add(ref.pool.cls)

    def change(decided: Value) -> Value:
        atom = _real(s, decided)
        if s.externals.is_active is not None and atom.type.maybe_active:
            s.give_up("a differentiated value is stored outside the function")
        if s.peels and _holds_scalars(column.state):
            survey.deferred[ref.pool.cls, name] = None
        else:
            s.do(census.assign, _real(s, ref), Const(name), atom)
        return NONE

    decide(s, value, change)


def rewrite_members(s: Specialiser) -> None:
    """At the end of f, gives the real objects the numbers that have waited."""
    survey = s.plan.survey
    if not survey.deferred:
        return
    first = [survey.columns[attribute] for attribute in survey.deferred]
    last = [outside_pool(s, cls).fields[name].state for cls, name in survey.deferred]
    if not all(map(_holds_scalars, [*first, *last])):
        s.give_up("an attribute of objects from outside holds numbers, and other things too")
    attributes = pack(*(pack(Const(cls), Const(name)) for cls, name in survey.deferred))
    manager = Var(Other(census.Rewriting))
    s.stmts[:0] = [
        Op(
            [manager],
            census.Rewriting,
            [survey.var, attributes, *pack(*first).items],
            {},
            Effect.OPAQUE,
            None,
            True,
        ),
        Op([], ops.enter, [manager], {}, Effect.OPAQUE, None, True),
    ]
    s.do(ops.leave)
    s.do(census.rewrite, survey.var, attributes, *pack(*last).items)


def close_survey(s: Specialiser) -> None:
    """Takes the census, once all that it must count is known."""
    survey, externals = s.plan.survey, s.externals
    if not survey.roots:
        return
    pooled = {pool.cls for pool in s.plan.pools.values() if pool.is_outside}
    for x in externals.objects:
        cls = type(x.value)
        if x not in survey.roots and (cls in survey.changed or (cls in pooled and x in s.changed)):
            s.wish((Form.NUMBERED, cls))
            s.give_up("an object that is changed may also be in a long list from outside")
        if cls is dict and (x in s.changed or (survey.changed and x.is_read)):
            for _, name in survey.forms:
                s.guard.require(Holds(Apply(operator.contains, x.source, Constant(name)), name in x.value))
                if name in x.value:
                    s.give_up("a dict may be the `__dict__` of an object in a long list from outside")
    if not survey.changed.isdisjoint(externals.listed):
        s.give_up("an object that is changed may also be in a differentiated list")
    links, attributes = tuple(survey.links), tuple(survey.forms)
    forms = [*survey.forms.values()]
    if census.forms_in(census.Census(links, *(x.value for x in survey.roots)), attributes) != forms:
        s.give_up("the objects of a class hold unlike things, depending on how they are reached")
    sources = Constant(links), *(x.source for x in survey.roots)
    taken = Apply(census.Census, *sources) if not survey.changed else s.guard.compute(census.Census, *sources)
    found = Apply(census.forms_in, taken, Constant(attributes))
    s.guard.require(Equal(found, forms, "the attributes of the objects in a long list"))
    externals.changed += [] if isinstance(taken, Apply) else [taken]

    roots = [x.var() for x in survey.roots]
    early, late, waiting = list[Stmt](), list[Stmt](), {survey.var}
    for op in externals.prologue:
        is_late = not waiting.isdisjoint(variables(operands_of(op)))
        waiting.update(op.results if is_late else ())
        (late if is_late else early).append(op)
    externals.prologue[:] = early
    pairs = pack(*(pack(Const(cls), Const(name)) for cls, name in links))
    externals.on_entry(survey.var, census.Census, pairs, *roots)
    externals.prologue += late
