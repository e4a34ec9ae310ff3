"""The operations that the adapters reduce solvers to."""

import numpy as np

from adjoint.ir.types import Number
from adjoint.ops.registry import linear, primitive
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Outcome
from adjoint.runtime.linearised import linearised, pulled, pushed

primitive(
    linearised,
    [lambda d, ans, parameters, value, jacobian: pulled(d, jacobian)],
    [lambda t, ans, parameters, value, jacobian: pushed(t, jacobian)],
    tie=None,
    traits=Trait.PLAIN,
)
linear(pushed, lambda d, ans, tangent, jacobian: pulled(d, jacobian), traits=Trait.PLAIN)
linear(
    pulled,
    lambda d, ans, cotangent, jacobian: pushed(d, jacobian),
    traits=Trait.PLAIN,
    type=lambda *_: Outcome(Number(frozenset({np.float64}), (None,), True), False),
)
