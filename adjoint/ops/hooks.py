"""The table of adapters, through which both routes reach a library whose own code cannot be followed.

An adapter lies above both routes, so it is found by name, and imported when its library is first met.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import lru_cache
from types import GetSetDescriptorType, ModuleType
from typing import Any, Literal, NamedTuple

from adjoint.runtime.interrupts import interrupts_held
from adjoint.runtime.modules import defining_module

DECLINED = object()
"""An adapter's answer for a function that is to be differentiated through its source."""


class Adapter(NamedTuple):
    """Its modules, within `adjoint.adapters`."""

    general: str | None
    """Its `adapt(calls, f, args, kwargs)` is asked about each Python function that is given an active value."""
    specialising: str | None = None
    """It may define any of these, for objects that exist before the call:

    - `method(s, name, owner, *args)` specialises the call of a method, or gives up;
    - `function(s, f, args, kwargs)` does so for a function, or returns None;
    - `binary(s, op, a, b)` does so for an operator, or returns None to leave it to Python's rules;
    - `attribute(s, owner, name)` comes before the read of an attribute, to guard it or give up.
    """
    compiled: str | None = None
    """Its `compiled(calls, f, args, kwargs)` is asked likewise about compiled functions and classes. If it defines
    `attribute(calls, owner, name)`, that reads the attributes which compiled code computes."""
    reads_frames: str | None = None
    """The general one again, if the library looks up its caller's variables. It is then asked about every call."""


SEARCHES = Adapter("searches", compiled="searches")
TWINS = Adapter(None, compiled="compiled_twins")
NUMBA_LOOPS = Adapter("numba_loops", compiled="numba_loops")


ADAPTERS = {
    "scipy.sparse.linalg": Adapter("sparse.solves", "sparse.specialising"),
    "scipy.sparse.csgraph._traversal": SEARCHES,
    "scipy.sparse": Adapter("sparse.adapter", "sparse.specialising"),
    "scipy.integrate._bvp": Adapter("solvers.boundary_values"),
    "scipy.integrate": Adapter("solvers.integration", "solvers.integration"),
    "scipy.optimize": Adapter("solvers.optimization", "solvers.compiled_roots"),
    "scipy.differentiate": Adapter("solvers.optimization"),
    "scipy.interpolate": Adapter(
        "interpolation.interpolators", "interpolation.specialising", "interpolation.interpolators"
    ),
    "scipy.spatial._ckdtree": SEARCHES,
    "scipy.spatial._kdtree": SEARCHES,
    "scipy.spatial._qhull": SEARCHES,
    "scipy.signal._peak_finding_utils": SEARCHES,
    "scipy.cluster._vq": SEARCHES,
    "scipy.cluster._hierarchy": SEARCHES,
    "bottleneck.reduce": TWINS,
    "numexpr": Adapter("expressions", reads_frames="expressions"),
    "fortran": Adapter(None, compiled="blas"),  # the class of f2py's functions, which name no module
    **dict.fromkeys(("_hashlib", "_blake2"), Adapter(None, compiled="digests")),
    "_wrappers": TWINS,  # wrapt's extension
    "numba.np.ufunc": NUMBA_LOOPS,
    "numba.stencils": NUMBA_LOOPS,
    "numba": Adapter(None, compiled="numba_loops"),  # its parallel ufuncs hold an object of this module
    "pandas": Adapter("pandas.adapter", "pandas.specialising"),
}
"""By library. The first that holds a module counts."""


@lru_cache(maxsize=1024)
def adapter_for(module: str | None, route: str = "general") -> ModuleType | None:
    adapters = (adapter for library, adapter in ADAPTERS.items() if f"{module}.".startswith(f"{library}."))
    if (name := getattr(next(adapters, None), route, None)) is None:
        return None
    with interrupts_held():
        return importlib.import_module(f"adjoint.adapters.{name}")


def attribute_hook(descriptor: object) -> Callable[..., Any] | None:
    module = defining_module(descriptor.__objclass__) if type(descriptor) is GetSetDescriptorType else None
    return getattr(adapter_for(module, "compiled"), "attribute", None)


def specialiser_hook(
    module: str, name: Literal["method", "function", "binary", "attribute"]
) -> Callable[..., Any] | None:
    return getattr(adapter_for(module, "specialising"), name, None)
