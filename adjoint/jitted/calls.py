"""Follows a call of a jitted function, and the calls that it makes, as Numba has compiled them."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import random
import weakref
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from adjoint.frontend.callees import is_jitted
from adjoint.frontend.jitted import CONSUMER, LEAVES, OPERATORS, Dialect, Widening, dialect_of, in_dialect
from adjoint.ir.types import Number, is_number_type, is_single
from adjoint.jitted import arithmetic, fused, unified
from adjoint.jitted.route import Function, Route, V
from adjoint.ops.user_rules import registered
from adjoint.runtime import special
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import OPAQUE_LIBRARIES

if TYPE_CHECKING:
    from numba.core.dispatcher import Dispatcher
    from numba.core.types import Type
    from numba.core.typing.templates import AbstractTemplate

QUIET = {
    getattr(math, name): getattr(np, name.replace("a", "arc", 1) if name[0] == "a" else name)
    for name in "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh asin acos acosh atanh fmod".split()
} | {math.pow: np.power}
"""In Numba these give NaN or infinity, as NumPy's do, and keep single precision."""
WITHOUT_POLES: dict[Any, Any] = {math.gamma: special.quiet_gamma, math.lgamma: special.quiet_lgamma}
KEEP_PRECISION = (*WITHOUT_POLES, math.tanh, math.atan, math.asinh, math.erf, math.erfc, math.fabs)

_bodies: weakref.WeakKeyDictionary[Any, dict[Dialect, FunctionType]] = weakref.WeakKeyDictionary()


class NoMatch(TypeError):
    """The arguments fit none of the declared signatures."""


def type_of(x: object) -> Type:
    import numba

    return numba.typeof(x)


def sequence_type(cls: type, items: list[Any]) -> Any:
    """That of a tuple, a named tuple or a list, from those of its items."""
    from numba import types

    if cls is list:
        return types.List(items[0], reflected=True)
    return types.BaseTuple.from_types(items, None if cls is tuple else cls)


def numpy_type(declared: Type) -> type | None:
    """That of one of Numba's scalar types."""
    from numba import types

    return np.dtype(str(declared)).type if isinstance(declared, (types.Number, types.Boolean)) else None


def converted(route: Route[V], x: V, declared: Type) -> V:
    """As a value of one of Numba's types. Only scalars change."""
    if (items := route.items(x)) is not None and len(getattr(declared, "types", ())) == len(items):
        return route.tuple_of([converted(route, *pair) for pair in zip(items, declared.types)])
    cls = numpy_type(getattr(declared, "type", declared))  # an optional one holds its type
    return x if cls is None or route.type_of(x) is None else cast(route, cls, x)


def cast(route: Route[V], cls: type, x: V) -> V:
    typ: Any = route.type_of(x)
    if typ.dtypes == {np.dtype(cls)} and not arithmetic.is_unsigned(route, x):
        return x
    if issubclass(cls, np.integer):  # NumPy wraps around only from its own types
        x = route.call(np.int64, arithmetic.as_word(route, x) if typ.category in "bi" else x)
    return route.call(int if cls is np.int64 else float if cls is np.float64 else cls, x)


def boxed(route: Route[V], x: V) -> V:
    """Numba hands Python its own numbers."""
    if (items := route.items(x)) is not None:
        return route.tuple_of([boxed(route, item) for item in items])
    if (typ := route.type_of(x)) is None or typ.array is not False:
        return x
    cls = {"b": bool, "i": int, "f": float, "c": complex}[typ.category]
    return x if typ.scalars == {cls} else route.call(cls, x)


def body_of(
    f: FunctionType,
    options: dict[str, Any],
    declared: Mapping[str, Type] | None = None,
    widenings: frozenset[Widening] = frozenset(),
) -> FunctionType:
    """Parallel loops always follow NumPy's error model."""
    model = "numpy" if options.get("parallel") else options.get("error_model", "python")
    types = ((name, numpy_type(typ)) for name, typ in (declared or {}).items())
    dialect, known = (
        Dialect(model, tuple((name, cls) for name, cls in types if cls), widenings),
        _bodies.setdefault(f, {}),
    )
    return known.get(dialect) or known.setdefault(dialect, in_dialect(f, dialect))


def from_python(route: Route[V], f: Dispatcher, args: Sequence[V], kwargs: dict[str, V]) -> V:
    if f.targetoptions.get("forceobj"):
        return route.call(f.py_func, *args, **kwargs)
    return boxed(route, _call_jitted(route, f, args, kwargs))


def _call_jitted(route: Route[V], f: Dispatcher, args: Sequence[V], kwargs: dict[str, V]) -> V:
    """A declared signature converts the arguments and the result."""
    body = body_of(f.py_func, f.targetoptions, f.locals)
    may_widen = unified.makes_singles(f) or any(map(route.has_singles, [*args, *kwargs.values()]))
    if f._can_compile and not may_widen:
        return route.call(body, *args, **kwargs)
    try:
        given = inspect.signature(body).bind(*args, **kwargs)
    except TypeError as error:
        raise NoMatch(str(error)) from None
    parameters = inspect.signature(body).parameters.values()
    missing = [p for p in parameters if p.name not in given.arguments and p.default is not p.empty]
    given.arguments.update({p.name: route.constant(p.default) for p in missing})
    if f._can_compile:
        from numba.core.errors import NumbaError

        try:
            widenings, returned = unified.widenings(f, tuple(map(route.numba_type, given.args)))
        except (NumbaError, TypeError, ValueError):  # such as an inner function, which has no type out here
            return route.call(body, *args, **kwargs)
        body = body_of(f.py_func, f.targetoptions, f.locals, widenings)
        return converted(route, route.call(body, *given.args), returned)
    signatures = f.nopython_signatures
    if len(signatures) != 1:
        types = tuple(map(route.numba_type, given.args))
        signatures = [f.typingctx.resolve_overload(f.py_func, signatures, types, {})]
    if signatures[0] is None or not all(map(fits, map(route.type_of, given.args), signatures[0].args)):
        raise NoMatch(f"No matching definition for the argument types of {body.__name__}")
    if may_widen or any("32" in str(declared) for declared in signatures[0].args):
        body = body_of(f.py_func, f.targetoptions, f.locals, unified.widenings(f, signatures[0].args)[0])
    result = route.call(body, *map(functools.partial(converted, route), given.args, signatures[0].args))
    return converted(route, result, signatures[0].return_type)


def result_type(f: Dispatcher, types: list[Any]) -> Any:
    """It compiles f, as a call would."""
    if f._can_compile:
        f.compile(tuple(types))
    return f.typingctx.resolve_overload(f.py_func, f.nopython_signatures, tuple(types), {}).return_type


def fits(typ: Number | None, declared: Type) -> bool:
    if typ is None or typ.array is None:
        return True
    if not hasattr(declared, "ndim"):
        return not typ.array or numpy_type(declared) is None
    return bool(typ.array) and typ.rank in (None, declared.ndim) and numpy_type(declared.dtype) in typ.scalars


def is_compiled_otherwise(f: object) -> bool:
    """Whether it is one of Numba's types, or a Python function that only an overload can stand for."""
    if type(f) is FunctionType:
        return defining_module(f).partition(".")[0] not in OPAQUE_LIBRARIES and dialect_of(f.__code__) is None
    return defining_module(type(f)).startswith("numba.core.types")


def own_keywords(kwargs: dict[str, V]) -> dict[str, V]:
    """Without those that the front end adds."""
    return {name: x for name, x in kwargs.items() if name not in (CONSUMER, LEAVES)}


def from_jitted(route: Route[V], error_model: str, f: Function, args: Sequence[V], kwargs: dict[str, V]) -> V:
    consumer, leaves, kwargs = kwargs.get(CONSUMER), kwargs.get(LEAVES), own_keywords(kwargs)
    if not (fused.fuses(f) and any(getattr(route.type_of(x), "array", None) for x in args)):
        return _resolve(route, error_model, f, args, kwargs)
    is_inner = consumer is not None and fused.fuses(route.known(consumer))
    operands = fused.operands_for(route, f, args, is_inner)
    result = _resolve(route, error_model, f, operands, kwargs)
    if is_inner or (leaves is None and operands is args):
        return result
    return fused.finished(route, result, args if leaves is None else route.items(leaves) or ())


def _resolve(route: Route[V], error_model: str, f: Function, args: Sequence[V], kwargs: dict[str, V]) -> V:
    if any(f is op for op in OPERATORS):
        return arithmetic.operate(route, error_model, f, *args)
    if registered(f) is not None:
        return route.call(f, *args, **kwargs)
    if is_jitted(f):
        return _call_jitted(route, f, args, kwargs)
    if type(f) is FunctionType and is_compiled_otherwise(f):
        return route.call(body_of(*_implementation(route, f, args, kwargs)), *args, **kwargs)
    return _call_library(route, error_model, f, args, kwargs)


def _call_library(
    route: Route[V], error_model: str, f: Function, args: Sequence[V], kwargs: dict[str, V]
) -> V:
    arg_types: Any = [*map(route.type_of, args)]
    are_scalars = bool(args) and not kwargs and all(typ and typ.array is False for typ in arg_types)
    if _is_draw(f):
        return _draw(route, f, args, kwargs)
    if is_compiled_otherwise(f):
        f = numpy_type(f) or f
    if f is np.argsort and len(args) == 1 and not kwargs:  # its order for ties is its own
        return route.unfollowed(_compiled(f, 1, ()), f, *args)
    if args and all(arg_types) and not kwargs:
        if f is sum and arg_types[0].array and len(args) == 1:  # its total starts as an int64
            wide = np.result_type(np.int64, *arg_types[0].dtypes)
            return route.call(f, route.call(np.asarray, args[0], route.constant(wide.type)))
        if f is np.where and len(args) == 3:
            return route.call(f, args[0], *arithmetic.for_ufunc(route, args[1:], arg_types[1:]))
        if type(f) is np.ufunc and len(args) == f.nin <= 2:
            return _call_ufunc(route, f, args, arg_types)
    if not are_scalars:
        return route.call(f, *args, **kwargs)
    if isinstance(f, type) and issubclass(f, np.generic) and is_number_type(f) and len(args) == 1:
        return cast(route, f, *args)
    if f is range:  # it truncates floats
        args = [route.call(int, x) if typ.category == "f" else x for x, typ in zip(args, arg_types)]
    if f is round and len(args) == 2 and arg_types[0].category == "f":
        return route.call(np.round, *args)
    if f is pow and len(args) == 2:
        return arithmetic.operate(route, error_model, operator.pow, *args)
    if any(f is other for other in (min, max, *QUIET)) and not all(map(is_single, arg_types)):
        args = [arithmetic.widened(route, x, typ) for x, typ in zip(args, arg_types)]
    if any(f is other for other in QUIET) and len(args) == QUIET[f].nin:
        floats = (x if typ.category == "f" else route.call(float, x) for x, typ in zip(args, arg_types))
        return route.as_libm(QUIET[f], *floats)
    if any(f is other for other in KEEP_PRECISION) and len(args) == 1:
        result = route.call(
            WITHOUT_POLES.get(f, f), route.call(float, *args) if f in WITHOUT_POLES else args[0]
        )
        return route.call(np.float32, result) if is_single(arg_types[0]) else result
    return route.call(f, *args)


def _call_ufunc(route: Route[V], f: np.ufunc, args: Sequence[V], arg_types: list[Number]) -> V:
    args = arithmetic.for_ufunc(route, args, arg_types)
    if all(typ.category in "bi" for typ in arg_types):
        if f is np.power:
            return route.call(arithmetic.integer_powers, *args)
        if f.types[0][0] == "e" and all(map(arithmetic.fits_single, arg_types)):  # Numba has no float16
            args = [route.call(np.float32, x) for x in args]
    return route.call(f, *args)


def overloads_of(f: FunctionType) -> list[Any]:
    """The templates that `numba.extending.overload` has made for a Python function."""
    from numba.core.registry import cpu_target

    cpu_target.typing_context.refresh()
    found = cpu_target.typing_context._get_global_type(f)
    return [template for template in getattr(found, "templates", ()) if hasattr(template, "_overload_func")]


def is_own_body(template: type[AbstractTemplate]) -> bool:
    return bool(template._overload_func.__qualname__.startswith("register_jitable."))


def _implementation(
    route: Route[V], f: FunctionType, args: Sequence[V], kwargs: dict[str, V]
) -> tuple[Any, Any]:
    """What jitted code runs in place of a Python function, and the options that it is compiled with."""
    for template in overloads_of(f):
        if is_own_body(template):
            return f, template._jit_options
        types = {name: route.numba_type(x) for name, x in kwargs.items()}
        if type(found := template._overload_func(*map(route.numba_type, args), **types)) is FunctionType:
            return found, template._jit_options
    route.refuse(
        f"jitted code calls `{f.__name__}`, for which Numba has no implementation in Python",
        "put it under `numba.njit`, or give it a rule with `adjoint.custom_vjp`.",
    )


# Random numbers. Jitted code has a generator of its own.


def _is_draw(f: object) -> bool:
    owner = getattr(f, "__self__", None)
    return f is np.random.seed or owner is random.seed.__self__ or owner is np.random.rand.__self__  # type: ignore[attr-defined]


@functools.cache
def _compiled(f: Function, count: int, keywords: tuple[str, ...]) -> Any:
    import numba

    names = [f"a{k}" for k in range(count)]
    passed = [*names, *(f"{key}={key}" for key in keywords)]
    return numba.njit(eval(f"lambda {', '.join([*names, *keywords])}: f({', '.join(passed)})", {"f": f}))


Drawn = float | np.ndarray


def _shifted(draw: Drawn, loc: float, scale: float) -> Any:
    return loc + scale * draw


def _between(draw: Drawn, low: float, high: float) -> Any:
    return low + (high - low) * draw


def _scaled(draw: Drawn, scale: float) -> Any:
    return scale * draw


REPARAMETRISED: dict[str, tuple[Function, tuple[float, ...]]] = {
    "normal": (_shifted, (0.0, 1.0)),
    "gauss": (_shifted, (0.0, 1.0)),
    "normalvariate": (_shifted, (0.0, 1.0)),
    "uniform": (_between, (0.0, 1.0)),
    "exponential": (_scaled, (1.0,)),
}
"""How a draw follows from its parameters, and from the draw with these standard ones."""


def _draw(route: Route[V], f: Function, args: Sequence[V], kwargs: dict[str, V]) -> V:
    if not route.varies(*args, *kwargs.values()):
        return route.draw(_compiled(f, len(args), tuple(kwargs)), f, args, kwargs)
    formula, standard = REPARAMETRISED.get(f.__name__, (None, ()))
    if formula is None or len(args) < len(standard):
        route.refuse(
            f"a jitted function draws by `{f.__name__}` from differentiated values",
            "draw standard numbers, and scale and shift those.",
        )
    draw = _draw(route, f, [*map(route.constant, standard), *args[len(standard) :]], kwargs)
    return route.call(formula, draw, *args[: len(standard)])
