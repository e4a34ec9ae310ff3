"""Draws from the `random` module, whose arguments depend on nothing that is differentiated."""

from __future__ import annotations

import random
from typing import Any

from adjoint.ir import ops
from adjoint.ir.nodes import NONE, Const, Effect, Var
from adjoint.ir.types import FLOAT, INT, Other
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import External, Value
from adjoint.specialize.data.operands import are_fixed, as_atom, number_type
from adjoint.specialize.interpreter.calls import handles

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
    source = owner.var() if isinstance(owner, External) else owner
    method = s.emit(getattr, [source, Const(name)], Other(), generated=True)
    results = s.emit_several(ops.call, [method, *args], kwargs, RESULTS[name], Effect.OPAQUE)
    return results[0] if results else NONE


@handles(*(getattr(random, name) for name in RESULTS))
def draw_from_the_module(s: Specialiser, f: Any, *args: Value, **kwargs: Value) -> Value:
    return draw(s, f.__name__, Const(random), *args, **kwargs)


@handles(random.Random)
def make_generator(s: Specialiser, f: Any, seed: Value = NONE) -> Var:
    if not are_fixed(s, [seed]):
        s.give_up("a seed depends on a differentiated value")
    return s.emit(f, [as_atom(s, seed)], Other(f), Effect.OPAQUE)
