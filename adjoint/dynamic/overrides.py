"""NumPy's protocols for other classes of array, `__array_ufunc__` and `__array_function__`, with each step followed."""

from __future__ import annotations

import inspect
import operator
import sys
import types
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from adjoint.dynamic import object_arrays, stand_ins
from adjoint.dynamic.calls import Calls, describe
from adjoint.dynamic.foreign import foreign_among, is_foreign, replaced
from adjoint.dynamic.plain_calls import opaque
from adjoint.dynamic.python_calls import python_function
from adjoint.dynamic.store import function_of
from adjoint.dynamic.subclasses import as_array, on_plain_arrays, wrap, wrapper_among
from adjoint.frontend.callees import ABSENT, Callee, Kwargs, class_attribute, python_method
from adjoint.frontend.data_model import MIRRORED
from adjoint.ops import effects, options
from adjoint.ops.registry import Composite, rule_for
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.subclasses import plain

DISPATCHER = type(np.sum)
UFUNCS: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "divmod": np.divmod, "pow": np.power, "matmul": np.matmul, "lshift": np.left_shift,
    "rshift": np.right_shift, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
    "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip
"""By the name of the operator."""
SCALAR_PRIORITY = -1e6
NO_VALUE = inspect.signature(np.sum).parameters["keepdims"].default
"""What NumPy's own code passes for an argument that was left out."""


def is_ufunc(f: object) -> bool:
    """Or a method of one."""
    return type(f) is np.ufunc or (type(f) is types.BuiltinMethodType and type(f.__self__) is np.ufunc)


def is_overridable(f: object) -> bool:
    return type(f) is DISPATCHER or is_ufunc(f)


def _undispatched(f: object) -> Any:
    return vars(f)["__wrapped__"] if type(f) is DISPATCHER else f


def is_pythonic(f: object) -> bool:
    """Whether its definition only iterates and calls the operators, and so serves for any class."""
    library = defining_module(f).partition(".")[0]
    return library in sys.stdlib_module_names or library == "adjoint" or f is np.fromiter


def call(calls: Calls, f: Any, args: Sequence[Any], kwargs: Kwargs) -> Any:
    """Of a library's function, with an array of another class among its arguments."""
    if is_ufunc(f):
        return call_ufunc(calls, f, args, kwargs)
    if type(f) is DISPATCHER:
        return call_function(calls, f, args, kwargs)
    if getattr(f, "__objclass__", None) is np.ndarray:
        return calls.apply(f.__get__(args[0]), *args[1:], **kwargs)
    library = defining_module(f).partition(".")[0]
    if library in ("_operator", "builtins") and (name := f.__name__.rstrip("_")) in UFUNCS and not kwargs:
        if len(args) == UFUNCS[name].nin:
            return operate(calls, name, *args)
    if isinstance(rule := rule_for(f), Composite) and is_pythonic(f):
        return calls.apply(rule.definition, *args, **kwargs)
    return implementation(calls, f, args, kwargs)


def call_function(calls: Calls, f: Any, args: Sequence[Any], kwargs: Kwargs) -> Any:
    """An array with NumPy's own `__array_function__` has its turn too, and answers if all the others are arrays."""
    bidders, classes = stand_ins.overriding(f, args, kwargs)
    usual = [cls for cls in classes if cls.__array_function__ is np.ndarray.__array_function__]  # type: ignore[attr-defined]
    has_default = not bidders
    if usual and all(issubclass(cls, np.ndarray) for cls in classes):
        earlier = (*classes[: classes.index(usual[0])], usual[0])
        bidders, has_default = [x for x in bidders if isinstance(x, earlier)], True
    offer = f, classes, tuple(args), kwargs
    result = first_answer(calls, f, bidders, "__array_function__", offer, {}, has_default)
    return implementation(calls, f, args, kwargs) if result is NotImplemented else result


def implementation(calls: Calls, f: Any, args: Sequence[object], kwargs: Kwargs) -> Any:
    """f's rule serves unless f needs the code of an argument's class. Its own source is then followed."""
    body = _undispatched(f)
    function, bound = (body.__func__, [body.__self__]) if type(body) is types.MethodType else (body, [])

    def source(*args: object, **kwargs: object) -> Any:
        return python_function(calls, cast(types.FunctionType, function), [*bound, *args], kwargs)

    has_source = type(function) is types.FunctionType
    args, kwargs = options.out_by_keyword(
        f, args, {name: x for name, x in kwargs.items() if x is not NO_VALUE}
    )
    while args and args[-1] is NO_VALUE:
        args = args[:-1]
    if (rule := rule_for(f)) is None and has_source:
        return source(*args, **kwargs)
    is_random = "random" in defining_module(type(getattr(f, "__self__", None))) or f.__name__ == "rvs"
    if rule is not None and not (getattr(rule, "writes", False) or is_random):
        return on_plain_arrays(calls, f, args, kwargs, body, source if has_source else None)
    if has_source:
        return source(*args, **kwargs)
    args, kwargs = (replaced(lambda x: as_array(calls, x), values) for values in (args, kwargs))
    return calls.apply(f, *args, **kwargs)


def first_answer(
    calls: Calls,
    f: Callee,
    bidders: Iterable[object],
    hook: str,
    args: Sequence[object],
    kwargs: Kwargs,
    may_decline: bool = False,
) -> Any:
    """Each class is asked once, from left to right, but a subclass before its base."""
    order: list[object] = []
    for x in bidders:
        if all(type(x) is not type(other) for other in order):
            order.insert(
                next((k for k, other in enumerate(order) if isinstance(x, type(other))), len(order)), x
            )
    methods = [class_attribute(type(x), hook) for x in order]
    for x, method in zip(order, methods) if None not in methods else ():
        if (result := calls.apply(method, x, *args, **kwargs)) is not NotImplemented:
            return result
    if may_decline:
        return NotImplemented
    names = ", ".join(repr(type(x).__name__) for x in order)
    raise TypeError(f"no implementation found for {describe(f)} on types that implement {hook}: {names}")


# Ufuncs


def ufunc_bidders(inputs: Sequence[object], kwargs: dict[str, Any]) -> list[object]:
    operands = [*inputs, *kwargs.get("out", ()), kwargs.get("where")]
    defaults = ABSENT, np.ndarray.__array_ufunc__
    return [x for x in operands if class_attribute(type(x), "__array_ufunc__") not in defaults]


def normalised(
    f: Any, args: Sequence[object], kwargs: dict[str, Any]
) -> tuple[Sequence[object], dict[str, Any]]:
    """As `__array_ufunc__` gets them: only the inputs by position, and any `out` as a tuple."""
    if type(f) is np.ufunc:
        inputs, named = args[: f.nin], kwargs | ({"out": tuple(args[f.nin :])} if args[f.nin :] else {})
    elif names := options.LEADING_PARAMETERS.get(f.__name__, "").split():
        named = dict(zip(names, args)) | kwargs
        inputs = [named.pop(name) for name in names[: names.index("axis")]]
    else:
        inputs, named = args, dict(kwargs)
    if named.get("initial") is NO_VALUE:
        del named["initial"]
    out = named.pop("out", None)
    out = out if type(out) is tuple else (out,)
    return inputs, named | ({"out": out} if any(x is not None and x is not ... for x in out) else {})


def without_idle_options(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Of a ufunc on plain arrays. NumPy's own code spells out options that change nothing, and that no rule takes."""
    defaults = {"dtype": None, "where": True, "keepdims": False}
    kept = {name: x for name, x in kwargs.items() if name != "subok" and x is not defaults.get(name, ABSENT)}
    if isinstance(dtype := kept.get("dtype"), type) and issubclass(dtype, np.dtype):
        kept["dtype"] = dtype()  # type: ignore[call-overload]
    if kept.get("casting") in ("unsafe", "same_kind", "safe"):
        outs = [x for x in trees.leaves(kept.get("out")) if isinstance(x, np.ndarray)]
        fits = all(x.dtype == np.float64 if kept["casting"] == "safe" else x.dtype.kind == "f" for x in outs)
        if fits and not any(map(np.iscomplexobj, args)):
            del kept["casting"]
    return kept


def call_ufunc(calls: Calls, f: Any, args: Sequence[object], kwargs: Kwargs) -> Any:
    ufunc, method = (f, "__call__") if type(f) is np.ufunc else (f.__self__, f.__name__)
    inputs, named = normalised(f, args, kwargs)
    if bidders := ufunc_bidders(inputs, named):
        return first_answer(calls, ufunc, bidders, "__array_ufunc__", (ufunc, method, *inputs), named)
    taken = named | ({"out": named["out"][0]} if len(named.get("out", ())) == 1 else {})
    if method == "outer" and python_method(type(wrapper_among(inputs)), "__array_wrap__"):
        a, b = (calls.apply(np.asanyarray, x) for x in inputs)
        return calls.apply(ufunc, calls.apply(np.ndarray.reshape, a, a.shape + (1,) * b.ndim), b, **kwargs)
    if method not in ("__call__", "at"):
        return on_plain_arrays(calls, f, inputs, taken)
    operands = [
        as_array(calls, x)
        if is_foreign(type(x))
        else x
        if foreign_among([x]) is None
        else calls.apply(np.asarray, x)
        for x in inputs
    ]
    f = np.clip if ufunc.__name__ == "clip" else f  # which calls this one for a subclass, and has the rule
    result = calls.apply(f, *operands, **replaced(lambda x: as_array(calls, x), taken))
    if method == "at":
        return result
    wrapper = wrapper_among(inputs) if named.get("subok", True) else None
    outs, context = named.get("out", (None,) * ufunc.nout), (*inputs, *named.get("out", ()))

    def wrapped(k: int, part: Any) -> Any:
        if outs[k] is not None:
            is_own = foreign_among([outs[k]]) is not None
            return wrap(calls, outs[k], outs[k], (ufunc, context, k), False) if is_own else outs[k]
        is_scalar = not np.ndim(part) and kwargs.get("out") is not ...
        return part if wrapper is None else wrap(calls, wrapper, part, (ufunc, context, k), is_scalar)

    return wrapped(0, result) if ufunc.nout == 1 else tuple(wrapped(*pair) for pair in enumerate(result))


# Arrays of objects


def is_made_of_parts(f: Any, args: Sequence[object]) -> bool:
    """Whether NumPy's function, which has no rule, works on the items of objects or on the fields of records."""
    if is_ufunc(f):
        return function_of(getattr(f, "__self__", f)) is not None or any(map(object_arrays.has_objects, args))
    # That one's code reads the records as bytes, to make a view, which needs no following.
    is_for_records = (
        defining_module(f).endswith("recfunctions") and f.__name__ != "structured_to_unstructured"
    )
    return type(f) is DISPATCHER and (is_for_records or any(map(object_arrays.has_objects, args)))


def on_objects(calls: Calls, f: Any, args: Sequence[Any], kwargs: Kwargs) -> Any:
    """No rule serves for those, so NumPy's own code is followed down to its ufuncs."""
    if defining_module(f) in ("_operator", "builtins") and (name := f.__name__.rstrip("_")) in UFUNCS:
        f = UFUNCS[name]
    if is_ufunc(f):
        return object_arrays.by_items(calls, f, *normalised(f, args, kwargs))
    body = _undispatched(f)
    if type(body) is types.FunctionType and f is not np.broadcast_to:  # which makes its view with `nditer`
        return python_function(calls, body, args, kwargs)
    return object_arrays.by_compiled_code(calls, f, args, kwargs)


# Operators


def defers(array: object, other: object, in_place: bool) -> bool:
    """Whether an operator of NumPy's leaves the work to the other operand."""
    if type(other) is type(array) or type(other) is np.ndarray or isinstance(other, np.generic):
        return False
    if (hook := class_attribute(type(other), "__array_ufunc__")) is not ABSENT:
        return hook is None and not in_place
    return getattr(array, "__array_priority__", 0) < getattr(other, "__array_priority__", SCALAR_PRIORITY)


def array_operator(calls: Calls, name: str, array: object, *others: object) -> Any:
    """The method of NumPy's arrays and scalars with this name, such as "radd"."""
    if name in UFUNCS or name[0] == "i":
        if others and defers(array, others[0], name not in UFUNCS):
            return NotImplemented
        if name in ("eq", "ne") and isinstance(others[0], (str, bytes)):
            return calls.run(getattr(operator, name), plain(array), others[0])
        ufunc, out = (UFUNCS[name], ()) if name in UFUNCS else (UFUNCS[name[1:]], (array,))
        return calls.apply(ufunc, array, *others[:1], *out)
    return calls.apply(UFUNCS[name[1:]], others[0], array)


def is_operator(name: str) -> bool:
    return name in UFUNCS or (name[:1] in ("r", "i") and name[1:] in UFUNCS)


def special_method(calls: Calls, name: str, x: object, *others: object) -> Any:
    method = class_attribute(type(x), f"__{name}__")
    if (
        method is ABSENT
        or isinstance(x, (float, complex, int, *effects.CONTAINERS))
        and not hasattr(x, "dtype")
    ):
        return NotImplemented
    if isinstance(x, np.generic) or method is class_attribute(np.ndarray, f"__{name}__"):
        return array_operator(calls, name, x, *others)
    if type(method) is types.WrapperDescriptorType:
        return NotImplemented if method.__objclass__ is object else opaque(calls, method, (x, *others), {})
    if type(method) is types.FunctionType:
        return calls.apply(method, x, *others)
    return calls.apply(calls.apply(getattr, x, f"__{name}__"), *others)


def operate(calls: Calls, name: str, a: object, *others: object) -> Any:
    """Python's protocol for an operator, such as "add" or "iadd"."""
    attempts: list[Any] = [] if name in UFUNCS else [(name, a, *others)]
    name = name if name in UFUNCS else name[1:]
    attempts.append((name, a, *others))
    for b in others:
        mirrored, left, right = MIRRORED.get(name, f"r{name}"), type(a), type(b)
        is_own = class_attribute(right, f"__{mirrored}__") is not class_attribute(left, f"__{mirrored}__")
        is_first = left is not right and issubclass(right, left) and (is_own or name in MIRRORED)
        if left is not right or name in MIRRORED:
            attempts.insert(len(attempts) - is_first, (mirrored, b, a))
    for attempt in attempts:
        if (result := special_method(calls, *attempt)) is not NotImplemented:
            return result
    if name in ("eq", "ne"):
        return (a is others[0]) is (name == "eq")
    kinds = " and ".join(repr(type(x).__name__) for x in (a, *others))
    raise TypeError(f"unsupported operand type(s) for {name}: {kinds}")
