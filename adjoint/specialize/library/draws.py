"""Draws from the `random` module, whose arguments depend on nothing that is differentiated."""

from __future__ import annotations

import random

from adjoint.ir import ops
from adjoint.ir.nodes import NONE, Const, Effect, Var
from adjoint.ir.types import FLOAT, INT, Other
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Callee, External, Value
from adjoint.specialize.data.operands import are_fixed, as_atom
from adjoint.specialize.data.queries import number_type
from adjoint.specialize.interpreter.calls import handles
from adjoint.specialize.interpreter.effects import bound_method

FLOATS = "random uniform gauss normalvariate lognormvariate expovariate gammavariate betavariate"
RESULTS = dict.fromkeys(FLOATS.split(), [FLOAT]) | {"randint": [INT], "randrange": [INT], "seed": []}


@handles(*((random.Random, name) for name in RESULTS))
def draw(s: Specialiser, name: str, owner: Value, *args: Value, **kwargs: Value) -> Value:
    given = [*args, *kwargs.values()]
    types = [number_type(s, x) for x in given]
    if not all(
        typ and typ.array is False and typ.scalars <= {int, float} and not typ.maybe_active for typ in types
    ):
        s.give_up(f"`{name}` is given something other than constant Python numbers")
    source = owner.var() if isinstance(owner, External) else as_atom(s, owner)
    atoms = [bound_method(s, source, name), *(as_atom(s, x) for x in args)]
    results = s.emit_several(
        ops.call, atoms, {key: as_atom(s, x) for key, x in kwargs.items()}, RESULTS[name], Effect.OPAQUE
    )
    return results[0] if results else NONE


@handles(*(getattr(random, name) for name in RESULTS))
def draw_from_the_module(s: Specialiser, f: Callee, *args: Value, **kwargs: Value) -> Value:
    return draw(s, f.__name__, Const(random), *args, **kwargs)


@handles(random.Random)
def make_generator(s: Specialiser, f: type, seed: Value = NONE) -> Var:
    if not are_fixed(s, [seed]):
        s.give_up("a seed depends on a differentiated value")
    return s.emit(f, [as_atom(s, seed)], Other(f), Effect.OPAQUE)
