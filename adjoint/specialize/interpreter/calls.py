"""Resolves each call at compile time: to an operation, to a definition to inline, or not at all."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from adjoint.analysis import examples, inference
from adjoint.frontend import callees
from adjoint.frontend.callees import Derived
from adjoint.frontend.data_model import Creation, creation_of
from adjoint.frontend.outlined_loops import OutlinedLoop
from adjoint.frontend.scopes import bind_arguments
from adjoint.ir import ops
from adjoint.ir.guards import Equal, Same, attribute
from adjoint.ir.nodes import Const, Effect, Pack, Var, is_static
from adjoint.ops import catalogue, effects, flags, options, type_rules
from adjoint.ops.hooks import specialiser_hook
from adjoint.ops.registry import METHODS, Composite, Constant, Primitive, Rule, has, record_of, rule_for
from adjoint.ops.traits import Trait
from adjoint.ops.user_rules import Custom, registered
from adjoint.runtime import trees
from adjoint.runtime.modules import defining_module
from adjoint.specialize import prelude
from adjoint.specialize.core.choices import decide
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import (
    Array,
    Box,
    Callee,
    Choice,
    Closure,
    External,
    Method,
    Partial,
    Value,
    View,
    is_none,
)
from adjoint.specialize.data import look_ups, placeholders
from adjoint.specialize.data.attributes import get_attribute
from adjoint.specialize.data.containers import fill, new_object
from adjoint.specialize.data.operands import (
    are_fixed,
    as_atom,
    as_numeric,
    call_prelude,
    fail,
    fold_constants,
)
from adjoint.specialize.data.queries import (
    STABLE_LIBRARIES,
    class_member,
    class_of,
    entries_of,
    is_scalar,
    is_stand_in,
    items_of,
    named_method,
    number_type,
)
from adjoint.specialize.interpreter.effects import (
    bound_method,
    call_sink,
    draw_random,
    format_text,
    make_exception,
    progress_bar,
)
from adjoint.specialize.interpreter.inlining import closure_of, inline_closure

Handler = Callable[..., Value]
H = TypeVar("H", bound=Handler)
HANDLERS: dict[Hashable, Handler] = {}
"""By the identity of a function, or by a container's class and a method's name: `handler(s, f, *args)`."""
JITTED = object()
"""The key for the handler of all functions under `numba.njit`."""
ARRAY_LIKE = (list, tuple, range, prelude.stand_ins.StandIn)
PURE_MODULES = ("numpy.polynomial.", "scipy.special.", "scipy.signal.", "scipy.integrate._quadrature")
FOLDED_RESULTS = (bool, int, float, complex, str, np.generic, np.dtype, np.finfo, np.iinfo)


def handles(*functions: object) -> Callable[[H], H]:
    def decorate(handler: H) -> H:
        HANDLERS.update((f if isinstance(f, tuple) else id(f), handler) for f in functions)
        return handler

    return decorate


def call(s: Specialiser, function: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
    if isinstance(function, (Const, External)) and not s.in_rule and s.levels:
        if (custom := registered(function.value)) is not None:
            if isinstance(function, External):
                s.guard.require(Equal(function.source, function.value))
            return HANDLERS[id(Custom)](s, s.externals.root(custom), args, kwargs)
    return call_plainly(s, function, args, kwargs)


def call_plainly(s: Specialiser, function: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """Without any rule that the user has registered for this very function."""
    if isinstance(function, Closure):
        return inline_closure(s, function, args, kwargs)
    if isinstance(function, Partial):
        return s.call(function.function, [*function.args, *args], function.kwargs | kwargs)
    if isinstance(function, Method):
        return call_method(s, function.owner, function.name, args, kwargs)
    if isinstance(function, Const):
        return call_known(s, function.value, args, kwargs)
    if isinstance(function, External):
        value, part = function.value, functools.partial(s.externals.part, function, is_attribute=True)
        if type(value) is types.FunctionType:
            return call_python(s, function, args, kwargs)
        if type(value) is types.MethodType:
            return s.call(part("__func__"), [part("__self__"), *args], kwargs)
        if type(value) is functools.partial:
            keywords = entries_of(s, part("keywords")) or {}
            return s.call(part("func"), [*(items_of(s, part("args")) or ()), *args], keywords | kwargs)
        if type(value) is look_ups.CACHED:
            return look_ups.call_cached(s, function, args, kwargs)
        if isinstance(value, Custom):
            return HANDLERS[id(Custom)](s, function, args, kwargs)
        if type(value) is OutlinedLoop:
            return HANDLERS[id(OutlinedLoop)](s, value, args)
        if isinstance(value, Derived):
            s.guard.require(Equal(attribute(function.source, "options"), value.options))
            return value.inline(s, part("function"), args, kwargs)
    method = named_method(s, function, "__call__")
    return s.call(method, args, kwargs) if method else s.give_up("a callee is known only at run time")


def call_python(s: Specialiser, f: Const | External, args: list[Value], kwargs: dict[str, Value]) -> Value:
    code = f.value.__code__
    if callees.is_library(code) and defining_module(f.value).partition(".")[0] in STABLE_LIBRARIES:
        if isinstance(f, External):
            s.guard.require(Same(f.source, f.value))
            return call_known(s, f.value, args, kwargs)
        return call_library(s, f.value, args, kwargs)
    if isinstance(f, External) and (id(f.value) in HANDLERS or effects.is_sink(f.value)):
        s.guard.require(Same(f.source, f.value))
        return call_known(s, f.value, args, kwargs)
    return inline_closure(s, closure_of(s, f), args, kwargs)


def call_library(s: Specialiser, f: Callee, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """Code with no rule, from a part of NumPy or SciPy that only computes."""
    if (
        "." in f.__qualname__
        and args
        and not kwargs
        and (hook := specialiser_hook(defining_module(f), "method"))
    ):
        return hook(s, f.__name__, *args)
    if (hook := specialiser_hook(defining_module(f), "function")) and (result := hook(s, f, args, kwargs)):
        return result
    if defining_module(f).startswith(PURE_MODULES) and "out" not in kwargs and "roots" not in f.__name__[1:]:
        if are_fixed(s, [*args, *kwargs.values()]) and not options.may_overwrite(f, kwargs):
            if (result := emit_call(s, f, args, kwargs)) is not None:
                return result
    if (adapted := catalogue.adapted_in(f)) is not None:
        s.give_up(f"`{f.__qualname__}` of {adapted} is followed only at run time")
    found: list[Value] = []
    if is_one_liner(f) and s.attempt(
        lambda: found.append(inline_closure(s, closure_of(s, Const(f)), args, kwargs))
    ):
        return found[0]
    s.give_up(f"`{f.__name__}` is library code with no rule")


def is_one_liner(f: Callee) -> bool:
    """Such as `issparse` and `typing.cast`. Longer library code is mostly checks, which are slow to compile."""
    return len({line for _, _, line in f.__code__.co_lines()} - {None, f.__code__.co_firstlineno}) <= 1


def call_known(s: Specialiser, f: Callee, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """`f` is the callable itself, not a value that stands for it."""
    if found := look_ups.look_up(s, f, args, kwargs) or placeholders.call_on_none(s, f, args, kwargs):
        return found
    if (handler := HANDLERS.get(id(f))) is not None:
        return run_handler(s, handler, f, args, kwargs)
    if (rule := rule_for(f)) is not None and not (is_random(f) and are_fixed(s, [*args, *kwargs.values()])):
        return by_rule(s, rule, f, args, kwargs)
    if is_random(f):
        return draw_random(s, Const(f), getattr(np.random.RandomState(0), f.__name__), [], args, kwargs)
    if getattr(f, "__objclass__", None) in (list, dict, tuple, str, np.ndarray) and args:
        return call_method(s, args[0], f.__name__, args[1:], kwargs)
    if effects.is_formatter(f):
        return format_text(s, f, args, kwargs)
    if callees.is_parallel_range(f):
        return call_known(s, range, args, kwargs)
    if effects.is_progress_bar(f):
        return progress_bar(s, f, args, kwargs)
    if getattr(f, "__name__", None) == "trange" and effects.is_sink(f):
        return progress_bar(s, f.__globals__["tqdm"], [call_known(s, range, args, {})], kwargs)
    if effects.is_sink(f):
        return call_sink(s, f, args, kwargs)
    if f is np.fft.fftfreq or f is np.fft.rfftfreq:
        return by_rule(s, Constant(), f, args, kwargs)
    if callees.is_jitted(f):
        return HANDLERS[id(JITTED)](s, f, *args, **kwargs)
    if type(f) is types.FunctionType:
        return call_python(s, Const(f), args, kwargs)
    if type(f) is types.MethodType:
        return call_known(s, f.__func__, [Const(f.__self__), *args], kwargs)
    if type(f) is types.BuiltinMethodType and f in prelude.DEFINITIONS:  # a method of a class
        return call_prelude(s, prelude.DEFINITIONS[f], *args, **kwargs)
    if isinstance(f, type):
        return construct_instance(s, f, args, kwargs)
    if effects.is_pure(f) and not options.has_options(f, args, kwargs):
        return by_rule(s, Constant(), f, args, kwargs)  # differentiating it, if need be, gives up
    s.give_up(f"`{getattr(f, '__name__', type(f).__name__)}` has no rule")


def run_handler(
    s: Specialiser, handler: Handler, f: Callee | str, args: list[Value], kwargs: dict[str, Value]
) -> Value:
    try:
        bind_arguments(handler.__code__, handler.__defaults__, handler.__kwdefaults__, (s, f, *args), kwargs)
    except TypeError:
        s.give_up("a built-in function is called with unusual arguments")
    return handler(s, f, *args, **kwargs)


def call_method(
    s: Specialiser, owner: Value, name: str, args: list[Value], kwargs: dict[str, Value]
) -> Value:
    if isinstance(owner, Choice):
        return decide(s, owner, lambda x: s.call(get_attribute(s, x, name), args, kwargs))
    cls = class_of(s, owner)
    if number_type(s, owner) is not None and name in METHODS:
        return call_known(s, METHODS[name], [owner, *args], kwargs)
    if isinstance(owner, External) and look_ups.has_readable(owner, name):
        return look_ups.call_reading_method(s, owner, name, args, kwargs)
    if (handler := HANDLERS.get((tuple if isinstance(owner, Pack) else cls, name))) is not None:
        return run_handler(s, handler, name, [owner, *args], kwargs)
    if cls is str and hasattr(str, name):
        return format_text(s, getattr(str, name), [owner, *args], kwargs)
    if cls in examples.GENERATORS and hasattr(cls, name):
        if (rule := rule_for(getattr(cls, name))) and not are_fixed(s, [*args, *kwargs.values()]):
            return by_rule(s, rule, getattr(cls, name), [owner, *args], kwargs)
        source = owner.var() if isinstance(owner, External) else as_atom(s, owner)
        return draw_random(s, bound_method(s, source, name), getattr(cls, name), [source], args, kwargs)
    if isinstance(owner, Const) and hasattr(owner.value, name):
        if look_ups.is_pure_function(getattr(cls, name, None)):
            return call_known(s, getattr(cls, name), [owner, *args], kwargs)
        if effects.is_sink(getattr(owner.value, name)):
            return call_sink(s, ops.call, [bound_method(s, owner, name), *args], kwargs)
    if cls in (int, float, bytes) and all(map(is_static, [owner, *args])) and not kwargs:
        return fold_constants(s, getattr(cls, name), [owner, *args], {})
    s.give_up(f"the method `{name}` has no rule")


def overridden(s: Specialiser, f: Callee, args: list[Value]) -> Value | None:
    """What a stand-in among the arguments makes of the call, if it decides that itself."""
    method = next((found for x in args if is_stand_in(x) and (found := named_method(s, x, "override"))), None)
    return method and s.call(method, [Const(f), *args], {})


def by_rule(s: Specialiser, rule: Rule, f: Callee, args: list[Value], kwargs: dict[str, Value]) -> Value:
    if not kwargs and (result := overridden(s, f, args)):
        return result
    if s.expands_parts and isinstance(rule, Primitive) and rule.inline:
        return call_python(s, Const(f), args, kwargs)
    if defining_module(f) in ("math", "cmath") and args and any(map(is_none, args)) and not kwargs:
        raise_for_none(s, f, args)
    args, kwargs = options.out_by_keyword(f, args, kwargs)
    given, kwargs, may_overwrite = flags.without_flags(
        f, rule, args, kwargs, lambda x: x.value if isinstance(x, Const) else x
    )
    args = list(given)
    if may_overwrite or options.may_overwrite(f, kwargs):
        s.give_up("a library function may overwrite its arguments")
    if options.has_options(f, args, kwargs):
        return call_known(s, options.call_with_options, [Const(f), *args], kwargs)
    if isinstance(rule, Composite):
        if not rule.writes and are_fixed(s, [*args, *kwargs.values()]):
            if (result := emit_call(s, f, args, kwargs)) is not None:
                return result
        return call_known(s, rule.definition, args, kwargs)
    if isinstance(rule, Primitive):
        args, kwargs = rule.by_position(args, kwargs)
        takes_arrays = not has(f, Trait.TAKES_LISTS) and not are_fixed(s, args[: len(rule.formulas)])
        for k, x in enumerate(args[: len(rule.formulas)] if takes_arrays else ()):
            if not rule.sequence and issubclass(class_of(s, x) or object, ARRAY_LIKE):
                args[k] = s.wrap(as_numeric(s, x))
            elif rule.sequence and (items := items_of(s, x)) is not None:
                args[k] = Pack(list, tuple(s.wrap(as_numeric(s, item)) for item in items))
    result = emit_call(s, f, args, kwargs)
    if result is None:
        s.give_up(f"the result of `{getattr(f, '__name__', f)}` has no predictable rank and dtype")
    return result


def raise_for_none(s: Specialiser, f: Callee, args: list[Value]) -> None:
    """The arm in which an optional number is None."""
    if all(
        is_none(x) or getattr(number_type(s, x), "dtypes", None) == {np.dtype(float)} and is_scalar(s, x)
        for x in args
    ):
        try:
            f(*(None if is_none(x) else 0.5 for x in args))
        except TypeError as error:
            fail(s, TypeError, Const(str(error)))


def emit_call(s: Specialiser, f: Callee, args: list[Value], kwargs: dict[str, Value]) -> Value | None:
    """A pure call as one operation, or as a constant. None if the type of its result cannot be told."""
    atoms, keywords = [as_atom(s, x) for x in args], {key: as_atom(s, x) for key, x in kwargs.items()}
    if all(map(is_static, [*atoms, *keywords.values()])) and record_of(f).type is not type_rules.filled:
        outcome = inference.infer(f, atoms, keywords)
        if outcome is None or not any(
            getattr(k, "array", False) for k in getattr(outcome.type, "items", [outcome.type])
        ):
            folded: list[Value] = []
            if s.attempt(lambda: folded.append(fold_constants(s, f, atoms, keywords))):
                if is_plain(folded[0]):
                    return folded[0]
    result = s.try_apply(f, atoms, keywords)
    if isinstance(result, Var) and args and isinstance(args[0], (Array, View)) and not s.generated:
        op = s.defs.get(result)
        if op and op.fn is f and op.effect is Effect.VIEW and examples.returns_operand(f, atoms, keywords):
            op.generated = True  # so that it is dropped
            return args[0]
    if has(f, Trait.ALWAYS_VIEW) and not kwargs and isinstance(args[0], (Array, View)):
        if isinstance(result, Var) and isinstance(base := atoms[0], Var) and result is not base:
            return View(args[0], f, atoms[1:], result, base)
    return result and s.wrap(result)


def construct_instance(s: Specialiser, cls: type, args: list[Value], kwargs: dict[str, Value]) -> Value:
    if (creation := creation_of(cls)) is Creation.NAMED_TUPLE:
        try:
            fields = cls(*args, **kwargs)
        except TypeError as error:
            s.give_up(str(error))
        given = {id(x) for x in (*args, *kwargs.values())}
        return Pack(cls, tuple(x if id(x) in given else constant_default(s, x) for x in fields))
    if creation is Creation.EXCEPTION and not s.trials:
        return make_exception(s, cls, args, kwargs)
    if cls is types.SimpleNamespace and not args:
        return new_object(s, cls, lambda x: fill(s, x, kwargs))
    if creation is Creation.NEW and trees.is_record_class(cls):
        instance = s.call(Const(class_member(s, cls, "__new__").value.__func__), [Const(cls), *args], kwargs)
        made = class_of(s, instance) or s.give_up("a type is known only at run time")
        if issubclass(made, cls) and class_member(s, made, "__init__").value is not object.__init__:
            s.call(class_member(s, made, "__init__"), [instance, *args], kwargs)
        return instance
    if not issubclass(cls, prelude.stand_ins.StandIn) and (
        not trees.is_record_class(cls) or creation is not Creation.OBJECT
    ):
        s.give_up(f"`{cls.__name__}` is constructed by code of its own")
    if hasattr(cls, "__del__") or getattr(cls, "__abstractmethods__", None):
        s.give_up(f"`{cls.__name__}` has a finaliser, or is abstract")
    return new_object(s, cls, lambda x: s.call(class_member(s, cls, "__init__"), [x, *args], kwargs))


def constant_default(s: Specialiser, value: object) -> Value:
    if not is_plain(Const(value)):
        s.give_up("a default is mutable")
    return Const(value)


def is_plain(x: Value) -> bool:
    """Whether a constant can be written into the code."""
    x = x.state if isinstance(x, Box) else x
    if isinstance(x, Pack):
        return all(map(is_plain, x.items))
    return isinstance(x, Const) and (x.value is None or isinstance(x.value, FOLDED_RESULTS))


def is_random(f: Callee) -> bool:
    return f is np.random.seed or type(getattr(f, "__self__", None)) is np.random.RandomState
