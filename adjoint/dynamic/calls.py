"""Decides, when a call is reached, how its derivative is followed."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import itertools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.driver.settings import Settings
from adjoint.dynamic.files import Files
from adjoint.dynamic.foreign import for_table, foreign_among
from adjoint.dynamic.iteration import Iteration
from adjoint.dynamic.managers import Managed
from adjoint.dynamic.mode import NOT_SPECIALISED, WRITE_IT_OUT
from adjoint.dynamic.reachable_state import GENERATORS
from adjoint.dynamic.ties.replay import REPLAY, changing
from adjoint.errors import a_kind_of
from adjoint.frontend import callees, records
from adjoint.frontend.callees import python_method
from adjoint.frontend.lower import lower
from adjoint.frontend.scopes import GENERATOR, bind_arguments
from adjoint.frontend.source import NoSource
from adjoint.ops import effects, hooks, options
from adjoint.ops.registry import (
    METHODS,
    Action,
    Composite,
    Constant,
    Mover,
    Primitive,
    Rule,
    record_of,
    rule_for,
    site_of,
)
from adjoint.ops.ties import Role, held, shaken
from adjoint.ops.user_rules import REGISTERED, Unruled, registered
from adjoint.runtime import copying, ties, trees
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import NUMBERS

Handler = Callable[..., Any]
HANDLERS: dict[int, Handler] = {}
"""By the identity of a function: `handler(calls, function, *args, **kwargs)`."""
INSTANCE_HANDLERS: dict[type, Handler] = {}
"""The same, by the class of a callable."""

JITTED = object()
"""Its handler is that of every function under `numba.njit`."""
PLAIN = frozenset({float, int, np.float64})
BOUND_IN_C = (types.BuiltinMethodType, types.MethodWrapperType)
UNBOUND_IN_C = (types.MethodDescriptorType, types.WrapperDescriptorType)


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        HANDLERS.update((id(function), handler) for function in functions)
        return handler

    return decorate


def handles_instances(*classes: type) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        INSTANCE_HANDLERS.update(dict.fromkeys(classes, handler))
        return handler

    return decorate


def describe(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(
        function, "__name__", type(function).__qualname__
    )
    return f"`{name.rpartition('.')[2] if 'pybind11' in name else name}`"


class Calls(Iteration):
    """Takes each call down to rules, specialised callees and the general translation."""

    outer: Calls | None

    def __init__(self, settings: Settings, outer: Calls | None) -> None:
        super().__init__(settings, outer)
        self.files = Files(self.store)
        self.memos: dict[Any, Any] = {}

    def apply(self, f: Any, /, *args: Any, **kwargs: Any) -> Any:
        if REGISTERED:
            f = f.function if type(f) is Unruled else registered(f) or f
        if (handler := HANDLERS.get(id(f))) is not None:
            return handler(self, f, *args, **kwargs)
        if (rule := (record := record_of(f)).rule) is not None:
            return self.by_rule(rule, f, args, kwargs)
        if isinstance(mover := record.effect, Mover):
            if f is delattr or f is operator.delitem:
                changing(args[0])
            return self.move(mover, f, args, kwargs)
        cls = type(f)
        if cls in BOUND_IN_C and not isinstance(f.__self__, (types.ModuleType, type(None))):
            return self.builtin_method(f, f.__self__, args, kwargs)
        if cls in UNBOUND_IN_C and args:
            return self.builtin_method(f.__get__(args[0]), args[0], args[1:], kwargs)
        if record.effect is Action.FORMATS:
            return self.format(f, args, kwargs)
        if callees.is_parallel_range(f):
            return range(*args)
        if effects.is_sink(f):
            return self.sink(f, args, kwargs)
        if cls is types.FunctionType:
            return self.python_function(f, args, kwargs)
        if cls is types.MethodType:
            return self.apply(f.__func__, f.__self__, *args, **kwargs)
        if cls is functools.partial:
            return self.apply(f.func, *f.args, *args, **(f.keywords | kwargs))
        for kind, handler in INSTANCE_HANDLERS.items():
            if issubclass(cls, kind):
                return handler(self, f, *args, **kwargs)
        if callees.is_jitted(f):
            return HANDLERS[id(JITTED)](self, f, *args, **kwargs)
        if (method := python_method(cls, "__call__")) is not None:
            return self.apply(method, f, *args, **kwargs)
        return self.opaque(f, args, kwargs)

    def python_function(self, f: types.FunctionType, args: Any, kwargs: dict[str, Any]) -> Any:
        """The user's own code may find active values in globals, so it is always translated."""
        if (
            callees.is_library(f.__code__)
            and not self.store.reaches(f, args, kwargs)
            and not starts_generator(f, args)
        ):
            self.files.check_reading(f, args, kwargs)
            return self.plainly(f, args, kwargs)
        self.callees.append((f, args))
        try:
            return self.follow_source(f, args, kwargs)
        finally:
            self.callees.pop()

    def plainly(self, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A call that no derivative follows, and that may do anything."""
        replay = REPLAY.get() if self.outer is None else None
        return self.run(f, *args, **kwargs) if replay is None else replay.call(f, args, kwargs)

    def follow_source(self, f: types.FunctionType, args: Any, kwargs: dict[str, Any]) -> Any:
        if (adapter := hooks.adapter_for(defining_module(f))) is not None:
            if (result := adapter.adapt(self, f, args, kwargs)) is not hooks.DECLINED:
                return result
        if records.is_generated(f) and "_tuple_new" in f.__globals__:
            return f(*args, **kwargs)  # a named tuple's `__new__` only gathers its arguments
        if args:
            f = records.with_source(f, type(args[0]))
        try:
            result = self.run_specialised(f, args, kwargs)
            if result is not NOT_SPECIALISED:
                return result
            lower(f.__code__, f.__globals__)
        except NoSource as reason:
            if not self.store.reaches(f, args, kwargs):
                return self.run(f, *args, **kwargs)
            self.refuse(f"{describe(f)} cannot be differentiated: {reason}", reason.way_out)
        values = bind_arguments(f.__code__, f.__defaults__, f.__kwdefaults__, args, kwargs)
        return self.run_general(f, [*values, *(f.__closure__ or ())])

    def by_rule(self, rule: Rule, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        site = record_of(f).tie
        if site is None or self.hearing.in_formula:
            return self.follow_rule(rule, f, args, kwargs)
        active = [*map(self.store.reaches, args[site.operands])]
        is_nan_test = site.kind is ties.Tie.EQUAL and len(args) == 2 and args[0] is args[1]
        if not any(active) or is_nan_test or options.has_options(f, *options.out_by_keyword(f, args, kwargs)):
            return self.follow_rule(rule, f, args, kwargs)
        taken = list(args)
        if site.role is Role.SINGULARITY and (probe := ties.PROBE.get()) is not None and probe.is_exact:
            if np.any(where := self.run(site.locate, None, *args, **kwargs)):
                taken[site.operands] = [self.apply(held, args[site.operands][0], where)]
        elif site.kind is ties.Tie.REPEATED and (probe := ties.PROBE.get()) is not None and probe.turns:
            taken[0] = self.apply(shaken, args[0])
        try:
            ans = self.follow_rule(rule, f, taken, kwargs)
        except ties.AT_A_POINT:
            self.hearing.found(True)
            raise
        if site_of(f, trees.is_inexact(ans)):
            self.hearing.hear(site, f, ans, args, kwargs, active[:2])
        return ans

    def truth(self, x: Any) -> Any:
        """What generated code tests in place of `x`, in `if x`, `while x` and `not x`."""
        return self.apply(bool, x) if trees.is_inexact(x) else x

    def follow_rule(self, rule: Rule, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        reaches = self.store.reaches
        if not kwargs and type(rule) is Primitive and len(args) == len(rule.partials):
            if PLAIN.issuperset(map(type, args)) and all(rule.partials):  # the commonest case needs no checks
                is_active = not self.store.marked.keys().isdisjoint(map(id, args))
                return self.primitive(rule, f, list(args), kwargs) if is_active else self.run(f, *args)
        args, kwargs = options.out_by_keyword(f, args, kwargs)
        has_options = options.has_options(f, args, kwargs)
        if has_options or getattr(rule, "writes", False):
            changing(*(x for x in (*args[:1], kwargs.get("out")) if isinstance(x, (np.ndarray, *GENERATORS))))
        if (isinstance(rule, Constant) and not has_options) or not reaches(*args, *kwargs.values()):
            return self.run(f, *args, **kwargs)
        if (foreign := foreign_among((*args, *kwargs.values()))) is not None:
            return self.with_foreign(foreign, rule, f, args, kwargs)
        if has_options:
            return self.python_function(options.call_with_options, (f, *args), kwargs)  # type: ignore[arg-type]
        if isinstance(rule, Composite):
            return self.composite(rule.definition, f, args, kwargs)
        assert isinstance(rule, Primitive)
        args = [self.apply(operator.getitem, x, slice(None)) if type(x) is np.flatiter else x for x in args]
        args, kwargs = rule.by_position(args, kwargs)
        if not rule.accepts(args, kwargs):
            self.refuse_arguments(f, rule.signature, args, kwargs)
        for k, arg in enumerate([*args, *kwargs.values()]):
            is_operand = k < min(len(args), len(rule.formulas)) and rule.formulas[k] is not None
            if is_operand:
                self.check_operand(f, arg)
            elif reaches(arg):
                name = [*range(1, len(args) + 1), *kwargs][k]
                return self.opaque(f, args, kwargs, f"has no derivative for its argument {name!r}")
        return self.primitive(rule, f, args, kwargs)

    def with_foreign(self, foreign: Any, rule: Rule, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if (tables := for_table(foreign)) is not None:
            return tables.apply_rule(self, rule, f, args, kwargs)
        if f in (np.asarray, np.array, np.ravel) and args and type(args[0]) is np.matrix:
            return self.apply(f, np.asarray(args[0]), *args[1:], **kwargs)  # sparse matrices make these
        cause = f"a differentiated value meets {a_kind_of(foreign)}"
        self.refuse(cause, "keep the numbers in plain float arrays.")

    def composite(self, definition: Any, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if type(definition) is types.FunctionType:
            try:
                bind_arguments(
                    definition.__code__, definition.__defaults__, definition.__kwdefaults__, args, kwargs
                )
            except TypeError:
                self.refuse_arguments(f, inspect.signature(definition), args, kwargs)
        return self.apply(definition, *args, **kwargs)

    def refuse_arguments(
        self, f: Any, signature: inspect.Signature, args: Any, kwargs: dict[str, Any]
    ) -> None:
        if type(f) is type(np.sum):  # a call that NumPy itself would reject is the user's own error
            with contextlib.suppress(ValueError):
                inspect.signature(f).bind(*args, **kwargs)
        bare = inspect.Signature([p.replace(annotation=p.empty) for p in signature.parameters.values()])
        self.refuse(f"the rule for {describe(f)} does not take these arguments", f"call it as {bare}.")

    def check_operand(self, f: Any, x: Any) -> None:
        if isinstance(x, (list, tuple)):
            for item in x:
                self.check_operand(f, item)
        elif isinstance(x, np.ndarray):
            if type(x) not in (np.ndarray, np.memmap) or x.dtype.kind not in "biufc":
                what = f"an array of dtype {x.dtype}" if type(x) is np.ndarray else a_kind_of(x)
                self.refuse(f"a differentiated value meets {what}", "keep the numbers in plain float arrays.")
        elif isinstance(x, str) and self.store.is_active(x):
            self.refuse(
                "a number is read back from text, which has lost its derivative", "keep the number itself."
            )
        elif not isinstance(x, NUMBERS) and x is not None and self.store.reaches(x):
            self.refuse(f"{describe(f)} is given {a_kind_of(x)} that holds differentiated values")

    def builtin_method(self, f: Any, owner: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = f.__name__
        if name in ("__setattr__", "__getattribute__") and not isinstance(owner, type):
            return self.apply(getattr(object, name), owner, *args)
        if name == "__reduce_ex__" and copying.has_hooks(type(owner), copying.GATHERING):
            return self.apply(copying.reduced, owner)
        if (
            name == "__getitem__"
            and isinstance(owner, dict)
            and args
            and not dict.__contains__(owner, args[0])
        ):
            if (missing := python_method(type(owner), "__missing__")) is not None:
                return self.apply(missing, owner, *args)
        if isinstance(owner, NUMBERS):
            if name in ("fill", "sort", "put", "partition"):
                changing(owner)
            if not self.store.reaches(owner, args, kwargs):
                return self.run(f, *args, **kwargs)
            if name in METHODS:
                return self.composite(METHODS[name], f, (owner, *args), kwargs)
            if name.startswith("__") and hasattr(operator, name):
                return self.apply(getattr(operator, name.strip("_"), getattr(operator, name)), owner, *args)
        elif isinstance(owner, (str, bytes)):
            return self.format(f, [list(self.iterate(args[0]))] if name == "join" else args, kwargs, owner)
        elif owner is itertools.chain:
            return f(map(self.iterable, self.iterable(args[0])))
        elif effects.is_file_write(f):
            self.files.note_writing(owner, args)
            return self.plainly(f, args, kwargs)
        elif (rule := rule_for(unbound := callees.class_attribute(type(owner), name))) is not None:
            return self.by_rule(rule, unbound, (owner, *args), kwargs)
        elif effects.is_container_method(owner, name):
            if name in effects.CHANGING_METHODS:
                changing(owner)
            if name in effects.LOOK_UPS and args and not isinstance(owner, type):
                self.look_up(owner, args[0])
            iterates = (0,) if name in effects.ITERATING_METHODS else ()
            return self.move(Mover(iterates, keyed=name == "sort"), f, args, kwargs)
        return self.opaque(f, args, kwargs)

    def manage(self, manager: Any) -> Managed:
        return Managed(self.apply, self.catches, manager)

    def format(self, f: Any, args: Any, kwargs: dict[str, Any], owner: Any = None) -> Any:
        with self.displaying([*args, *kwargs.values()]):
            result = self.run(f, *args, **kwargs)
        if self.store.reaches(owner, args, kwargs):
            self.mark_text(result)
        return result

    def mark_text(self, result: Any) -> None:
        for text in result if isinstance(result, (list, tuple)) else [result]:
            if isinstance(text, (str, bytes)) and text:
                self.store.mark(text)

    def sink(self, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if effects.is_progress_bar(f) and args:
            length = {"total": len(args[0])} if isinstance(args[0], np.ndarray) else {}
            return f(self.iterable(args[0]), *args[1:], **(length | kwargs))
        if f is print:
            self.files.note_writing(kwargs.get("file") or sys.stdout, args)
        with self.displaying(args):
            result = self.plainly(f, args, kwargs)
        if isinstance(result, str) and self.store.reaches(args):
            self.mark_text(result)
        return result

    def opaque(self, f: Any, args: Any, kwargs: dict[str, Any], lack: str = "has no derivative rule") -> Any:
        if not callable(f):
            return f(*args, **kwargs)  # raises Python's own error
        self.files.check_reading(f, args, kwargs)
        if not self.store.reaches(f, args, kwargs):
            return self.plainly(f, args, kwargs)
        cause = f"{describe(f)} is given a differentiated value, and {lack}"
        if not effects.is_pure(f) or options.has_options(f, *options.out_by_keyword(f, args, kwargs)):
            self.refuse(cause)
        result = self.run(f, *args, **kwargs)
        inputs = [self.store.root(x) for x in trees.leaves(list(args)) if isinstance(x, np.ndarray)]
        outputs = list(trees.leaves(result))
        if not all(isinstance(x, NUMBERS) and np.result_type(x).kind in "biufc" for x in outputs):
            self.refuse(cause)
        fresh = [
            x
            for x in filter(trees.is_inexact, outputs)
            if not (isinstance(x, np.ndarray) and any(self.store.root(x) is root for root in inputs))
        ]
        self.underivable(fresh, self.refusal(cause, WRITE_IT_OUT))
        return result


def starts_generator(f: types.FunctionType, args: Any) -> bool:
    """Whether library code, such as `contextmanager`, may start a generator that meets active values later."""
    held = [*args, *(referent for cell in f.__closure__ or () for referent in gc.get_referents(cell))]
    codes = (x.__code__ for x in held if type(x) is types.FunctionType)
    return any(code.co_flags & GENERATOR and not callees.is_library(code) for code in codes)
