"""Specialises calls of scipy.optimize's solvers, which would otherwise be analysed afresh each time.

One operation runs SciPy and checks its root. The equation is then inlined at that root, and Newton steps whose values
are taken out carry the derivative, as in `isolation`.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from adjoint.adapters.common import signature_of
from adjoint.adapters.protocols import Args, Function, Kwargs
from adjoint.adapters.solvers import equations, plain_roots, roots
from adjoint.adapters.solvers.fitting import FITS
from adjoint.adapters.solvers.slopes import Tangents, slope
from adjoint.ir.nodes import NONE, TRUE, Const, is_static, pack, static_value
from adjoint.ir.polynomials import Symbol
from adjoint.ir.types import INT, Number, with_activity
from adjoint.runtime.quiet import quietly
from adjoint.specialize.core.known_values import example_of
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Box, Value, is_none, table
from adjoint.specialize.data.operands import as_atom, call_prelude, static_key
from adjoint.specialize.data.queries import class_of, entries_of, number_type
from adjoint.specialize.derivatives.inlined_rules import stopped
from adjoint.specialize.prelude.stand_ins import StandIn
from adjoint.specialize.speculation.exports import Exports
from adjoint.specialize.speculation.unseen import call_unseen, inline_whole

Given = dict[str, Value]
DOUBLE, ONE = Number(frozenset({np.float64})), np.float64(1)
MINIMISERS = ("minimize", "minimize_scalar", *FITS)
SECOND = {"leastsq": 4, "curve_fit": 1}
"""Where the full output has what these return beside their solution."""
HELPERS = ("jac", "hess", "fprime", "fprime2", "Dfun")
"""The options that may be functions of the unknowns."""
GENERAL = ("callback", "hessp", "constraints", "full_output", "verbose", "nan_policy", "workers")
"""The options that only the general translation takes."""


class Result(StandIn):
    """Those parts of SciPy's result that have a derivative, and its success."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def without_derivative(value: np.ndarray, source: np.ndarray) -> np.ndarray:
    """It has no rule, so a derivative that needs its result is left to the general translation."""
    return value


def is_doubles(typ: object) -> bool:
    return isinstance(typ, Number) and typ.scalars <= {float, np.float64} and typ.array == bool(typ.rank)


def corrected(x: Any, inverse: Any, residual: Any, constant: Any) -> Any:
    return x - (inverse @ (residual - constant) if np.ndim(x) else inverse * (residual - constant))


class Problem(NamedTuple):
    """A function of `equations`, and its arguments after the unknowns."""

    function: Function
    args: list[Value]

    def within(self, outer: Function, *first: Value) -> Problem:
        return Problem(outer, [*first, Const(self.function), *self.args])

    def at(self, s: Specialiser, x: Value) -> Value:
        return inline_whole(s, Const(self.function), [x, *self.args])


class Solver:
    """Runs SciPy. It returns the solution, the root as well as it is known, the inverse, and any second result."""

    def __init__(self, f: Function, equation: Function, is_scalar: bool) -> None:
        self.f, self.name, self.is_scalar = f, f.__name__, is_scalar
        self.equation, self.tangents = equation, cast("Tangents | None", None)
        self.options = {"full_output": True} if "full_output" in signature_of(f).parameters else {}

    def __call__(self, given: Kwargs, *args: object) -> tuple[Any, ...] | None:
        name, result = self.name, self.f(**given, **self.options)
        x, has_converged = roots.outcome(name, result)
        if not has_converged:
            return None
        if self.is_scalar:
            x = x[()] if type(x) is np.ndarray else x
            if not (isinstance(x, float) and math.isfinite(x := np.float64(x))):
                return None
        elif not (x.dtype == np.float64 and x.ndim == 1 and 0 < len(x) <= plain_roots.MOST_UNKNOWNS):
            return None
        callback = self.f if name in roots.LINEAR else next(iter(given.values()))
        self.tangents = self.tangents or Tangents(self.equation, callback, not self.is_scalar)
        if (compiled := self.tangents.compiled(x, args)) is None:
            return None
        try:
            found = self.root(*compiled, x, given, args)
        except (ArithmeticError, ValueError):  # the Jacobian is singular, or the equation's domain ends here
            return None
        if found is None:
            return None
        second = [result[SECOND[name]]] if name in SECOND else []
        return x, *found, *second

    def root(
        self, push: Function, is_smooth: bool, x: Any, given: Kwargs, args: Args
    ) -> tuple[Any, Any] | None:
        bounds = (0, np.inf) if self.name == "nnls" else given.get("bounds")
        accuracy = roots.tolerance_of(given), roots.scale_of(self.name, x, given)
        if self.is_scalar:
            return plain_roots.scalar_root(lambda x: push(x, *args, ONE), is_smooth, x, *accuracy, bounds)
        limits = None if bounds is None else roots.limits_of(self.name, bounds, len(x))
        seeds = len(x), plain_roots.constants(len(x))[0]
        return quietly(
            plain_roots.vector_root, lambda x: push(x, *args, *seeds), is_smooth, x, *accuracy, limits
        )


def function(s: Specialiser, f: Function, args: list[Value], kwargs: Given) -> Value | None:
    name = f.__name__
    if name not in roots.SOLVERS and name not in MINIMISERS:
        return None
    given = _by_name(s, f, args, kwargs)
    if name in MINIMISERS and s.speculation is not None and s.speculation.may_call:
        s.give_up(f"`{name}` needs a nested derivative, which cannot stand beside a dynamic call")
    is_scalar, extra = _has_one_unknown(s, name, given), _extra_arguments(s, name, given)
    inner = _problem(s, name, given, extra)
    objective = inner.within(equations.total)
    if name in FITS:
        objective = inner.within(equations.cost, *_loss(given))
    if name in MINIMISERS:
        equation = objective.within(slope)
    else:
        equation = inner if is_scalar else inner.within(equations.flat)

    n = _count(s, name, given)
    point, matrix = (
        DOUBLE if is_scalar else replace(DOUBLE, shape=shape, array=True) for shape in ((n,), (n, n))
    )
    second = {"leastsq": [INT], "curve_fit": [matrix]}.get(name, [])
    solver, operands = Solver(f, equation.function, is_scalar), [Box(table(given), dict), *equation.args]
    x, root, inverse, *more = call_unseen(s, name, solver, operands, [point, point, matrix, *second])
    _check_helpers(s, name, given, root, extra)
    for _ in range(len(s.levels) or 1):
        residual = equation.at(s, root)
        if (typ := number_type(s, residual)) is None or typ.rank != point.rank or typ.category != "f":
            s.give_up(f"the equation of `{name}` has another form than its unknowns")
        constant = stopped(s, residual)
        x, root = (call_prelude(s, corrected, each, inverse, residual, constant) for each in (x, root))

    if name == "curve_fit":
        covariance = with_activity(matrix, as_atom(s, x).type.maybe_active)
        return pack(x, s.wrap(s.emit(without_derivative, [as_atom(s, more[0]), as_atom(s, x)], covariance)))
    if name == "leastsq":
        return pack(x, *more)
    parts: Given = {"x": x, "success": TRUE}
    if name == "nnls":
        return pack(x, call_prelude(s, np.linalg.norm, inner.at(s, x)))
    if name in FITS:
        values = inner.at(s, x)
        parts |= {"fun": values, "cost": call_prelude(s, equations.cost_of, values, *_loss(given))}
    elif name in MINIMISERS:
        parts["fun"] = objective.at(s, x)
    elif name == "root_scalar":
        parts = {"root": x, "converged": TRUE}
    elif name != "root":
        return x
    return Box(table(parts), Result)


def _by_name(s: Specialiser, f: Function, args: list[Value], kwargs: Given) -> Given:
    try:
        given = signature_of(f).bind(*args, **kwargs).arguments
    except TypeError as error:
        s.give_up(str(error))
    given |= given.pop("kwargs", {}) if f.__name__ == "curve_fit" else {}
    settings = entries_of(s, given["options"]) if not is_none(given.get("options", NONE)) else {}
    if settings is None or any(map(settings.get, ("disp", "iprint", "verbose", "line_search"))):
        s.give_up(f"`{f.__name__}` may print")
    for key in given.keys() & GENERAL:
        if static_key(s, as_atom(s, given.pop(key))):
            s.give_up(f"`{f.__name__}` with `{key}` is followed only at run time")
    for key in given.keys() & {"method", "loss"}:
        static_key(s, given[key])
        if callable(getattr(given[key], "value", None)):
            s.give_up(f"`{f.__name__}` is given a function as its `{key}`")
    (bounds := Exports(s)).value(given.get("bounds", NONE))
    if any(atom.type.maybe_active for atom in bounds.operands) or _may_hide_activity(s, bounds):
        s.give_up(f"the bounds of `{f.__name__}` may be differentiated")
    return given


def _may_hide_activity(s: Specialiser, exports: Exports) -> bool:
    """To general code, any object from outside may hold active values."""
    return s.externals.is_active is not None and bool(exports.from_outside)


def _has_one_unknown(s: Specialiser, name: str, given: Given) -> bool:
    if name in (*roots.ON_SCALARS, "root_scalar", "minimize_scalar") and name != "newton":
        return True
    rank = getattr(number_type(s, start := given.get("x0", NONE)), "rank", None)
    most = plain_roots.MOST_UNKNOWNS // (3 if name == "newton" else 1)  # its Jacobian is mostly diagonal
    if rank == 1 and (example_of(s, s.length(as_atom(s, start))) or 0) > most:
        s.give_up(f"`{name}` has so many unknowns that its Jacobian may be sparse")
    if name in ("newton", "fixed_point") and rank not in (0, 1):
        s.give_up(f"`{name}` is given neither a number nor a vector")
    return rank == 0 and name in ("newton", "fixed_point")


def _count(s: Specialiser, name: str, given: Given) -> int | Symbol:
    """That of the unknowns. `curve_fit` passes each as an argument, so it must be known."""
    if name != "curve_fit":
        return Symbol()
    if not is_none(start := given.get("p0", NONE)):
        return static_key(s, call_prelude(s, len, start))
    code = getattr(given["f"], "code", None) or getattr(getattr(given["f"], "value", None), "__code__", None)
    return code.co_argcount - 1 if code else s.give_up("`curve_fit` counts the parameters of its model")


def _extra_arguments(s: Specialiser, name: str, given: Given) -> Value:
    extra = given.get("args", pack())
    is_unpacked = name in ("newton", "fixed_point", "least_squares")
    cls = class_of(s, extra) or (None if number_type(s, extra) else s.give_up("`args` has no one type"))
    return extra if is_unpacked or (cls and issubclass(cls, tuple)) else pack(extra)


def _is_flag(s: Specialiser, x: Value) -> bool:
    """An option such as `jac=True` or `jac="2-point"`, rather than a function."""
    return is_static(x) and not callable(static_value(x))


def _loss(given: Given) -> tuple[Value, Value]:
    return given.get("loss", Const("linear")), given.get("f_scale", Const(1.0))


def _problem(s: Specialiser, name: str, given: Given, extra: Value) -> Problem:
    callback = next(iter(given.values()))
    if name == "curve_fit":
        return Problem(equations.misfit, [callback, given["xdata"], given["ydata"], given.get("sigma", NONE)])
    if name in roots.LINEAR:
        return Problem(equations.linear, [callback, given["b"]])
    if name in FITS:
        keywords = given.get("kwargs", NONE)
        keywords = Box(table({}), dict) if is_none(keywords) else keywords
        return Problem(equations.residuals, [callback, extra, keywords])
    flags = {key: static_value(x) for key, x in given.items() if key in HELPERS and _is_flag(s, x)}
    return Problem(roots.equation_of(name, flags), [callback, extra])


def _check_helpers(s: Specialiser, name: str, given: Given, x: Value, extra: Value) -> None:
    """The solver calls these too, so they must have no effect either."""
    for key in HELPERS:
        if key in given and not _is_flag(s, given[key]):
            restore = s.restorer()
            _problem(s, name, given | {next(iter(given)): given[key]}, extra).at(s, x)
            restore()
