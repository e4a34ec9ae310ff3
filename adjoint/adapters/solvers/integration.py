"""scipy.integrate: `quad` is in `quadrature`, and the ODE solvers are in `odes`."""

from __future__ import annotations

from typing import Any

from adjoint.adapters.common import named, refuse_series
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers import odes
from adjoint.adapters.solvers.quadrature import quad
from adjoint.dynamic.calls import Calls
from adjoint.ops.hooks import DECLINED

ADAPTIVE = set(
    """quad_vec cubature tanhsinh nsum romberg quadrature solve_bvp ode complex_ode OdeSolver RungeKutta RK23
    RK45 DOP853 Radau BDF LSODA""".split()
)
"""They refine until the value is good enough, which says nothing of its derivative."""


def adapt(calls: Calls, f: Function, args: Args, kwargs: Kwargs) -> Any:
    if (name := f.__qualname__.partition(".")[0]) in ADAPTIVE:
        name = type(args[0]).__name__ if "." in f.__qualname__ and args else name
        calls.refuse(f"`{name}` has no derivative rule", "use `quad`, `solve_ivp` or a fixed rule.")
    handlers: dict[str, Any] = {"quad": quad, "solve_ivp": odes.solve_ivp, "odeint": odes.odeint}
    if f.__name__ not in handlers:
        return DECLINED
    refuse_series(calls, f.__name__, args, kwargs)
    return handlers[f.__name__](calls, f, **named(f, args, kwargs))
