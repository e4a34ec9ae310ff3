from __future__ import annotations
import functools, types
import numpy as np
from adjoint.api import arguments
from adjoint.dispatch import session
from adjoint.dispatch.calls import handles_instances
from adjoint.frontend.callees import Derived, Request
from adjoint.runtime import trees

class Gradient(Derived):
    def __init__(self, f, argnums, wrt, has_aux, backend, with_value):
        self.settings = arguments.settings_for(f, backend)
        functools.update_wrapper(self, f, updated=())
        self.function = f
        self.selection = arguments.Selection(f, argnums, wrt)
        self.has_aux, self.with_value = has_aux, with_value
    def __call__(self, *args, **kwargs):
        return general(None, self, *args, **kwargs)

@handles_instances(Gradient)
def general(outer, self, /, *args, **kwargs):
    f = self.function
    p = session.Pulled(f, args, kwargs, self.selection.targets(len(args), ()), self.settings, outer, arguments.position_of(f))
    arguments.check_real_scalar(f, p.value)
    g = p.pull([p.value], [np.float64(1)])
    g = g[0] if self.selection.single else tuple(g)
    return (p.value, g) if self.with_value else g

def grad(f, argnums=0, *, wrt=None, has_aux=False, backend=None):
    return Gradient(f, argnums, wrt, has_aux, backend, False)
def value_and_grad(f, argnums=0, *, wrt=None, has_aux=False, backend=None):
    return Gradient(f, argnums, wrt, has_aux, backend, True)
def vjp(f, *args, argnums=None, has_aux=False, backend=None):
    p = session.Pulled(f, args, {}, argnums or range(len(args)), arguments.settings_for(f, backend), None, arguments.position_of(f))
    outputs = [x for x in trees.leaves(p.value) if trees.is_inexact(x)]
    return p.value, lambda ct: tuple(p.pull(outputs, arguments.matching_leaves(p.value, ct, "the cotangent")))
def jvp(f, primals, tangents, *, backend=None):
    ts = [None if t is None else arguments.matching_leaves(x, t, "tangent") for x, t in zip(primals, tangents)]
    return session.push_forward(f, primals, ts, arguments.settings_for(f, backend), None, arguments.position_of(f))
