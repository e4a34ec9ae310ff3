"""The state of one derivative in progress. `resolution` and the handlers are functions over it."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from adjoint import errors
from adjoint.analysis.profile import WORK_WORTH_COMPILING
from adjoint.driver.compiled import Version
from adjoint.driver.settings import Settings
from adjoint.driver.side_exits import after_exit
from adjoint.driver.versions import versions_of
from adjoint.dynamic.compiling import GeneralVersion, general
from adjoint.dynamic.files import Files
from adjoint.dynamic.managers import Managed
from adjoint.dynamic.reachable_state import Globals
from adjoint.dynamic.shortcuts.table import SHORTCUTS
from adjoint.dynamic.speculating import undoing_exits
from adjoint.dynamic.store import CarrierType, Store
from adjoint.dynamic.ties.hearing import Hearing
from adjoint.dynamic.ties.replay import REPLAY, SOURCES, changing
from adjoint.errors import Refusal, a_kind_of
from adjoint.frontend.callees import Args, Callee, Kwargs, Request, python_method
from adjoint.frontend.outlined_loops import OutlinedLoop
from adjoint.ops.registry import Primitive, Rule
from adjoint.ops.user_rules import REGISTERED
from adjoint.runtime import arrays, ties, trees
from adjoint.runtime.exits import Outgrown, SideExit
from adjoint.runtime.modules import defining_module
from adjoint.runtime.nesting import runner
from adjoint.runtime.private_names import refuse_if_lost

NOT_SPECIALISED: Any = object()
FEWEST_VISITS = 3
WRITE_IT_OUT = (
    "write this step with supported NumPy functions, or keep it out of the differentiated function. "
    "If it gives only indices or decisions, as a neighbour search does, pass it `adjoint.stop_gradient(x)`."
)
_VIEWS: list[object] = [{}.keys(), {}.values(), {}.items(), iter([]), iter(()), iter(range(0)), reversed([])]
ITERATED = frozenset({list, tuple, dict, set, range, zip, enumerate, reversed, map, *map(type, _VIEWS)})
"""Iterating over one of these computes nothing, or nothing that is not followed already."""

Answer = TypeVar("Answer")
Handler = Callable[..., Any]
HANDLERS: dict[int, Handler] = {}
"""By the identity of a function: `handler(calls, function, *args, **kwargs)`."""
INSTANCE_HANDLERS: dict[type, Handler] = {}
"""The same, by the class of a callable."""

JITTED = object()
"""Its handler is that of every function under `numba.njit`."""


def handles(*functions: object) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        HANDLERS.update((id(function), handler) for function in functions)
        return handler

    return decorate


def handles_instances(*classes: type) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        INSTANCE_HANDLERS.update(dict.fromkeys(classes, handler))
        return handler

    return decorate


def describe(function: Callee) -> str:
    name = getattr(function, "__qualname__", None) or getattr(
        function, "__name__", type(function).__qualname__
    )
    return f"`{name.rpartition('.')[2] if 'pybind11' in name else name}`"


def _holds_floats(x: object) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "fc" and x.ndim > 0
    return type(x) is np.flatiter or (isinstance(x, np.void) and x.dtype.names is not None)


def _is_indexed(cls: type) -> bool:
    """Whether Python iterates over it by trying 0, 1, 2 and so on."""
    return python_method(cls, "__getitem__") is not None and not hasattr(cls, "__iter__")


def _has_own_truth(cls: type) -> bool:
    return trees.is_record_class(cls) and any(python_method(cls, name) for name in ("__bool__", "__len__"))


def _operators_have_rules() -> bool:
    """Generated code calls the shortcuts for those without asking."""
    return any(
        defining_module(custom.function) in ("_operator", "builtins") for custom in REGISTERED.values()
    )


class Catching:
    """An exception raised in here may be caught, so the work done before it must not be lost."""

    __slots__ = ("calls",)

    def __init__(self, calls: Calls) -> None:
        self.calls = calls

    def __enter__(self) -> None:
        self.count(1)

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        self.count(-1)
        refuse_if_lost(error)

    def count(self, change: int) -> None:
        level: Calls | None = self.calls
        while level is not None:
            level.catching += change
            level = level.outer


class Calls(metaclass=CarrierType):
    """One derivative in progress. Forward and reverse mode say what to do once a call has been resolved."""

    request: Request
    """What to ask of a callee that is specialised."""

    is_reverse = False
    sees_every_call = False
    """Whether a subclass overrides what the shortcuts would pass by."""

    def __init__(self, settings: Settings, outer: Calls | None) -> None:
        if outer is not None and outer.settings.is_profiling:
            settings = dataclasses.replace(settings, is_profiling=True, profile=outer.settings.profile)
        if outer is None and settings.profile is not None:
            settings.profile.pay_for_run()
        self.settings: Settings = settings
        self.outer = outer
        self.store = Store()
        self.active = self.store.active
        self.is_direct = outer is None and not self.sees_every_call and not _operators_have_rules()
        """Whether calls may take shortcuts, which compute out of sight of `run` and `apply`."""
        self.reals = trees.REALS if self.is_direct else frozenset()
        self.plain_reads: dict[tuple[type, str], bool] = {}
        self.plain_writes: dict[tuple[type, str], bool] = {}
        """By class and name, whether an attribute runs no code of the user's."""
        self.answers: dict[tuple[object, ...], Any] = {}
        """What `about_classes` has found."""
        self.initialisers: dict[type, types.FunctionType] = {}
        """Of the classes whose call does nothing else but make a plain object."""
        self.followed: dict[int, GeneralVersion] = {}
        """By the identity of its code, the translation of each function that needs nothing else."""
        self.unsettled: set[int] = set()
        """The same identities, for the functions of libraries whose arguments have proved too large to search."""
        self.written: dict[int, np.ndarray] = {}
        """The active arrays of doubles that have passed the checks for a write."""
        self.run: Callable[..., Any] = runner(outer)
        """Does the actual computing. If this derivative is itself being differentiated, that one sees it all."""
        self.spells_out_tests: bool = outer is not None and outer.spells_out_tests
        """Whether the comparisons inside `max` and the like are applied one by one, for a listener to hear."""
        self.keeps_rivals: bool = outer is not None and outer.keeps_rivals
        """Whether the result of `max` and the like must count as depending on the items that have lost."""
        self.callees: list[list[Any]] = [] if outer is None else outer.callees
        """The functions that are being followed, outermost first, each with its arguments and its caller's frame."""
        self.hearing: Hearing = Hearing() if outer is None else outer.hearing
        self.files = Files(self.store)
        self.memos: dict[Hashable, Any] = {}
        self.lazy_keys: dict[int, tuple[object, dict[str, object]]] = {}
        """The objects that `lazy_keys` watches, each with the attributes as they were last seen."""
        self.catching = 0
        self.failure: Refusal | None = None
        """A refusal to raise at the end, whatever the user's code has caught meanwhile."""

    def refuse(self, cause: str, way_out: str = WRITE_IT_OUT) -> Any:
        self.refuse_with(self.refusal(cause, way_out))

    def refusal(self, cause: str, way_out: str) -> Refusal:
        refusal = Refusal(cause, way_out, errors.current_chain())
        refusal.callees = tuple((f, args) for f, args, *_ in self.callees)
        return refusal

    def refuse_with(self, refusal: Refusal) -> None:
        self.failure = refusal
        raise refusal

    def catches(self) -> Catching:
        return Catching(self)

    def forget_classes(self) -> None:
        """One may be about to change."""
        self.plain_reads.clear()
        self.plain_writes.clear()
        self.answers.clear()
        self.initialisers.clear()

    def about_classes(self, question: Callable[..., Answer], *args: object) -> Answer:
        """Asks once, for as long as no class can have changed."""
        if (key := (question, *args)) not in self.answers:
            self.answers[key] = question(*args)
        return self.answers[key]

    def varies(self, *values: object) -> bool:
        """To this derivative, or to one around it."""
        return self.store.reaches(*values) or (self.outer is not None and self.outer.varies(*values))

    @staticmethod
    def changing(x: object, name: str | None = None) -> None:
        """Generated code is about to assign to a cell, or to a module's global."""
        changing(x if name is None else Globals(vars(x), {name}))

    def conjugate(self, d: object) -> Any:
        return self.run(np.conj, d) if arrays.is_complex(d) else d

    def distinct(self, number: object) -> Any:
        """The same number as a new object, which can have a derivative of its own."""
        return self.run(operator.neg, self.run(operator.neg, number))

    def truth(self, x: object) -> Any:
        """What generated code tests in place of `x`, in `if x`, `while x` and `not x`."""
        if x is True or x is False or type(x) in (np.bool_, int):
            return x
        return (
            self.apply(bool, x) if trees.is_inexact(x) or self.about_classes(_has_own_truth, type(x)) else x
        )

    def manage(self, manager: object) -> Managed:
        return Managed(self.apply, self.catches, manager)

    # Taking an item from an array or an object computes.

    def iterable(self, x: object) -> Any:
        """`x`, or a stand-in if iterating over it would compute."""
        cls = type(x)
        if cls in ITERATED:
            return x
        if isinstance(x, SOURCES):
            return self.iterate(x)
        has_methods = python_method(cls, "__iter__") or python_method(cls, "__next__") or _is_indexed(cls)
        return self.iterate(x) if has_methods or _holds_floats(x) else x

    def iterate(self, x: Any) -> Iterator[Any]:
        cls = type(x)
        if cls is np.flatiter:  # it goes on from where it was left
            return (self.apply(next, x) for _ in iter(lambda: x.index < len(x), False))
        if _holds_floats(x) and (cls is np.ndarray or python_method(cls, "__iter__") is None):
            getitem = SHORTCUTS[2][id(operator.getitem)]
            return (getitem(self, x, k) for k in range(len(x)))
        if (method := python_method(cls, "__iter__")) is not None:
            x = self.apply(method, x)
        elif _is_indexed(cls):
            return self.until(
                IndexError, (functools.partial(operator.getitem, x, k) for k in itertools.count())
            )
        if (method := python_method(type(x), "__next__")) is not None:
            return self.until(StopIteration, itertools.repeat(functools.partial(method, x)))
        return self.remembered(iter(x)) if isinstance(x, SOURCES) else iter(x)

    @staticmethod
    def remembered(iterator: Iterator[Any]) -> Iterator[Any]:
        replay = REPLAY.get()
        return iterator if replay is None else replay.iterator(iterator)

    def until(self, end: type[Exception], steps: Iterator[Any]) -> Iterator[Any]:
        for step in steps:
            try:
                with self.catches():
                    item = self.apply(step)
            except end:
                return
            yield item

    # What the modes provide

    def apply(self, f: object, /, *args: object, **kwargs: object) -> Any:
        """Makes a call, and follows its derivative."""
        raise NotImplementedError

    def resolve(self, f: object, /, *args: object) -> Any:
        """`apply`, for a call that its shortcut has passed on."""
        raise NotImplementedError

    def by_rule(self, rule: Rule, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
        """`apply`, for a function that has a rule."""
        raise NotImplementedError

    def primitive(self, rule: Primitive, function: Callee, args: list[Any], kwargs: Kwargs) -> Any:
        raise NotImplementedError

    def gathered(self, result: object, array: np.ndarray, index: object) -> None:
        """`result = array[index]` has made a copy."""
        raise NotImplementedError

    def assigned(self, array: np.ndarray, index: object, value: object) -> None:
        """`array[index] = value` has happened."""
        raise NotImplementedError

    def underivable(self, results: list[Any], refusal: Refusal) -> None:
        """These have no known derivative. That is an error only if they reach the result."""
        raise NotImplementedError

    def moves(self, x: object) -> bool:
        """Whether its derivative is other than zero."""
        raise NotImplementedError

    def run_general(self, function: types.FunctionType, values: list[Any]) -> Any:
        return general(function, self.settings.takes_profile).primal(self, *values)

    def run_version(
        self,
        version: Version,
        arguments: Sequence[object],
        inputs: Sequence[object],
        written: Sequence[np.ndarray],
    ) -> Any:
        raise NotImplementedError

    # Specialised callees

    @property
    def may_specialise(self) -> bool:
        return self.outer is None and self.settings.analyses

    def is_cold(self, f: Callee) -> bool:
        """While a profile is taken, the whole call is about to be compiled, so a callee must earn its own version."""
        profile = self.settings.profile
        if not (profile and self.settings.is_profiling and isinstance(f, types.FunctionType)):
            return False
        profile.callee_visits[f.__code__] += 1
        return profile.work < WORK_WORTH_COMPILING or profile.callee_visits[f.__code__] < FEWEST_VISITS

    def irreversibly(self) -> None:
        """No call that is open now can be a dynamic call of compiled code, which must be able to start again."""
        if (replay := REPLAY.get()) is not None:
            replay.irreversibly()
        if (profile := self.settings.profile) is not None and self.settings.takes_profile:
            profile.irreversible.update(errors.current_chain())

    def reach(self, block: int) -> None:
        assert self.settings.profile is not None
        self.settings.profile.reached.add(block)

    def observe(self, statement: int, value: object) -> None:
        assert self.settings.profile is not None
        self.settings.profile.observe(statement, value, self.store.is_active)

    def run_specialised(self, f: Callee, args: Sequence[object], kwargs: Kwargs) -> Any:
        """A callee's types are known by now, so it may well compile to static code."""
        if not self.may_specialise or self.is_cold(f):
            return NOT_SPECIALISED
        version, leaves = self.find_version(f, self.request, tuple(args), kwargs)
        if version.reason is not None or (self.catching and version.writes):
            return NOT_SPECIALISED
        inputs, written, _ = leaves
        self.before_version(version, f, (*args, *kwargs.values()))
        if not version.has_derivative:
            return f(*args, **kwargs) if version.is_pure or ties.PROBE.get() is None else NOT_SPECIALISED
        for array in filter(trees.is_inexact, written):
            self.store.before_write(array)
        token = ties.TALLY.set(None) if self.hearing.in_formula else None  # a formula's tests are not f's
        try:
            return self.run_callee(version, f, args, kwargs, inputs, written)
        except Outgrown:
            return self.run_specialised(f, args, kwargs)
        except SideExit as exit:
            after_exit(version, exit, is_profiled=False)
            return NOT_SPECIALISED
        except Exception as error:
            if isinstance(error, ties.AT_A_POINT):
                self.hearing.found(True)
            if written:
                self.lose(error)
            raise
        finally:
            if token is not None:
                ties.TALLY.reset(token)

    def run_callee(
        self,
        version: Version,
        f: Callee | OutlinedLoop,
        args: Sequence[object],
        kwargs: Kwargs,
        inputs: Sequence[object],
        written: Sequence[np.ndarray],
    ) -> Any:
        """Raises `SideExit`, with everything as it was."""
        run = functools.partial(
            self.run_version, version, version.arguments(f, args, kwargs), inputs, written
        )
        return undoing_exits(version, f, (*args, *kwargs.values()), self.is_active, run)

    def find_version(
        self, f: Callable[..., object] | OutlinedLoop, request: Request, args: Args, kwargs: Kwargs
    ) -> tuple[Version, Any]:
        settings, hints = self.settings, self.settings.profile
        if settings.is_profiling and hints and hints.work > WORK_WORTH_COMPILING:  # it has seen enough
            settings, hints = dataclasses.replace(settings, is_profiling=False), hints.so_far
        versions = versions_of(f, request, len(args), tuple(kwargs), settings)
        version, leaves = versions.find(f, args, kwargs, self.is_active, hints)
        if version.reason is not None:
            self.settings = self.settings.after(version.reason)
        return version, leaves

    def before_version(self, version: Version, f: Callee | OutlinedLoop, values: Sequence[object]) -> None:
        changing(*version.objects(self.is_active, f, values))
        if version.prints:
            self.irreversibly()
        if version.is_nested:
            ties.note_nesting()

    def is_active(self, x: object) -> bool:
        return self.store.reaches(x) if type(x) is list else self.store.is_active(x)

    def outputs_of(self, version: Version, result: object, written: Sequence[np.ndarray]) -> list[Any]:
        return [
            *(trees.follow(result, path) for path in version.output_paths),
            *filter(trees.is_inexact, written),
        ]

    def lose(self, error: Exception) -> None:
        """Specialised code has stopped after writing to an array. That is fatal should the program carry on."""
        cause = f"{a_kind_of(error)} is caught after differentiated values were written to an array"
        self.failure = Refusal(cause, "catch it with `try` in an ordinary function.", errors.current_chain())
