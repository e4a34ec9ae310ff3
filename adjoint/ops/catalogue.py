"""Lists the rules under the names by which users know the functions."""

from __future__ import annotations

import contextlib
import importlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.ops import registry
from adjoint.ops.registry import Composite, Constant
from adjoint.runtime.modules import defining_module

MODULES = """
    numpy numpy.linalg numpy.fft numpy.random numpy.lib.stride_tricks numpy.polynomial.polynomial
    numpy.polynomial.chebyshev numpy.polynomial.legendre numpy.polynomial.hermite numpy.polynomial.hermite_e
    numpy.polynomial.laguerre math cmath statistics scipy.fft scipy.fftpack scipy.linalg scipy.special scipy.stats
    scipy.signal scipy.ndimage scipy.optimize scipy.spatial.distance
""".split()
ADAPTED = {
    "scipy.integrate": "dblquad nquad odeint quad quad_vec solve_bvp solve_ivp tplquad",
    "scipy.optimize": """bisect brenth brentq curve_fit fixed_point fsolve least_squares leastsq lsq_linear
        minimize minimize_scalar newton nnls ridder root root_scalar toms748 basinhopping brent differential_evolution
        dual_annealing fmin fmin_bfgs fmin_cg fmin_l_bfgs_b fmin_ncg fmin_powell fminbound golden shgo""",
    "scipy.optimize.elementwise": "bracket_minimum bracket_root find_minimum find_root",
    "scipy.interpolate": """BSpline CubicHermiteSpline CubicSpline PPoly PchipInterpolator interp1d
        make_interp_spline RectBivariateSpline RegularGridInterpolator interpn InterpolatedUnivariateSpline
        LSQUnivariateSpline UnivariateSpline splev splint splprep splrep sproot
        CloughTocher2DInterpolator LinearNDInterpolator NearestNDInterpolator RBFInterpolator griddata""",
    "scipy.sparse": """block_array block_diag bmat bsr_array coo_array csc_array csr_array dia_array diags
        diags_array dok_array find hstack kron kronsum lil_array spdiags tril triu vstack""",
    "scipy.sparse.linalg": """bicg bicgstab cg cgs eigs eigsh expm_multiply factorized gcrotmk gmres lgmres lsmr lsqr
        minres norm qmr splu spsolve spsolve_triangular tfqmr""",
}
"""These have no entry in the table of rules: the adapters follow them when they are called."""


def adapted_in(f: Any) -> str | None:
    """The library, if a call of this function or method is followed at run time."""
    module, (name, *method) = f"{f.__module__}.", f.__qualname__.split(".")
    for library, names in ADAPTED.items():
        has_methods = library in ("scipy.sparse", "scipy.interpolate")
        if module.startswith(f"{library}.") and (name in names.split() or (method and has_methods)):
            return library
    return "pandas" if module.startswith("pandas.") else None


def _members(prefix: str, owner: object) -> Iterator[tuple[str, Any]]:
    """Not what a module merely imports, nor `freeze`, which even a distribution with no rules has."""
    for name in getattr(owner, "__all__", None) or dir(owner):
        if not name.startswith("_") and name != "freeze":
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # deprecated names warn as they are read
                value = getattr(owner, name, None)
            yield f"{prefix}.{name}", value


def _has_methods(value: object) -> bool:
    is_distribution = defining_module(type(value)).startswith("scipy.stats") and not isinstance(value, type)
    return (
        is_distribution
        or isinstance(value, np.ufunc)
        or value in (np.random.Generator, np.random.RandomState)
    )


def catalogue() -> dict[str, str]:
    """Each dotted name, and how its function is differentiated. SciPy's are there if it is installed."""
    for module in MODULES:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    registry.load_families()
    found = {f"numpy.ndarray.{name}": "method" for name in registry.METHODS if hasattr(np.ndarray, name)}
    found.update((f"numpy.ndarray.{name}", "attribute") for name in registry.ATTRIBUTES)
    for module in filter(sys.modules.get, MODULES):
        for name, value in _members(module, sys.modules[module]):
            members = list(_members(name, value)) if callable(value) and _has_methods(value) else []
            for dotted, function in [(name, value), *members]:
                rule = registry.rule_for(function) or registry.rule_for(getattr(function, "__func__", None))
                if rule is not None:
                    kind = "constant" if isinstance(rule, Constant) else "primitive"
                    found[dotted] = "composite" if isinstance(rule, Composite) else kind
    for module, names in ADAPTED.items() if "scipy" in sys.modules else ():
        found.update((f"{module}.{name}", "adapted") for name in names.split())
    return dict(sorted(found.items()))


def reference_page() -> str:
    """docs/functions.md."""
    by_owner: dict[str, list[str]] = {}
    for dotted, kind in catalogue().items():
        owner, _, name = dotted.rpartition(".")
        if isinstance(getattr(np, owner.removeprefix("numpy."), None), np.ufunc):
            owner, name = "numpy", dotted.removeprefix("numpy.")
        by_owner.setdefault(owner, []).append(f"*{name}*" if kind == "constant" else name)
    rows = "".join(f"| `{owner}` | {', '.join(names)} |\n" for owner, names in sorted(by_owner.items()))
    return (
        "# Functions with a rule\n\n"
        "`make docs` writes this page from the table of rules, which `adjoint rules` also lists. A function in\n"
        "*italics* is piecewise constant or gives no float, so it takes differentiated values freely.\n"
        "[Guarantees and limits](supported.md) says which arguments are refused. Other functions work too\n"
        "if they are written in Python, in terms of these.\n\n"
        f"| Where | Names |\n| --- | --- |\n{rows}"
    )
