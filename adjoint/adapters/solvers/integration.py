"""scipy.integrate: `quad` and `quad_vec` are in `quadrature`, and the ODE solvers are in `odes`."""

from __future__ import annotations

from typing import Any

from scipy import integrate

from adjoint.adapters.common import named, refuse_series
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers import compiled_odes, compiled_quadrature, odes, quadrature
from adjoint.dynamic.calls import Calls
from adjoint.ops.hooks import DECLINED
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Value

ADAPTIVE = set(
    """cubature tanhsinh nsum romberg quadrature ode complex_ode OdeSolver RungeKutta RK23 RK45 DOP853 Radau BDF
    LSODA""".split()
)
"""They refine until the value is good enough, which says nothing of its derivative."""
HANDLERS: dict[str, Function] = {
    "quad": quadrature.quad,
    "quad_vec": quadrature.quad_vec,
    "solve_ivp": odes.solve_ivp,
    "odeint": odes.odeint,
}


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    if (name := f.__qualname__.partition(".")[0]) in ADAPTIVE:
        name = type(args[0]).__name__ if "." in f.__qualname__ and args else name
        calls.refuse(f"`{name}` has no derivative rule", "use `quad`, `solve_ivp` or a fixed rule.")
    if f.__name__ not in HANDLERS:
        return DECLINED
    refuse_series(calls, f.__name__, args, kwargs)
    return HANDLERS[f.__name__](calls, f, **named(f, args, kwargs))


def function(s: Specialiser, f: Function, args: list[Value], kwargs: dict[str, Value]) -> Value | None:
    return (compiled_quadrature if f is integrate.quad else compiled_odes).function(s, f, args, kwargs)
