"""What the functions that operators return have in common."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from adjoint.analysis.profile import Unprofiled
from adjoint.api import pickling
from adjoint.diagnostics import tracebacks, wrapping
from adjoint.driver import arguments
from adjoint.driver.compiled import Version
from adjoint.driver.njit_callers import numba_function
from adjoint.driver.settings import Settings
from adjoint.driver.side_exits import after_exit
from adjoint.driver.versions import Versions, versions_of
from adjoint.dynamic.calls import NOT_SPECIALISED, Calls, handles, handles_instances
from adjoint.dynamic.debugging import DEBUGGING, UNDER_DEBUG_NANS
from adjoint.dynamic.running import load_general_translation, run_primal
from adjoint.errors import AdjointError
from adjoint.frontend.callees import Args, Derived, Kwargs, Request, name_of
from adjoint.runtime.exits import Outgrown, SideExit
from adjoint.specialize.derivatives import nested
from adjoint.specialize.interpreter import calls
from adjoint.ties.question import Answer, Point, Question
from adjoint.ties.watch import Watch

if TYPE_CHECKING:
    from adjoint.diagnostics.views import View

NOT_ANALYSED = Version(reason=arguments.ANALYSES_OFF)


class Derivative(Derived):
    """`operator(f, **given)`: it has f's name and docstring, binds like a method, and pickles.

    Its whole call is compiled, just as it is inside another function. A subclass that has only f compiled, and
    runs the primal and the pullback itself, overrides `subject`, `request`, `__call__` and `answer`.
    """

    gives_values = False
    """Whether its result is f's own, and no derivative of f."""

    selection: arguments.Selection | None = None
    """Which of f's arguments it differentiates by."""

    def __init__(self, operator: Callable[..., Any], f: Callable[..., Any], given: dict[str, Any]) -> None:
        self.settings = arguments.settings_for(
            f, given["backend"], given.get("parallel"), given.get("memory")
        )
        wrapping.take_name_from(f, self)
        self.operator, self.function, self.given = operator, f, given
        self.latest: Version | None = None
        self._versions: dict[object, Versions] = {}
        self._copies: dict[Settings, Self] = {}

    # How it looks to Python, notebooks and Numba

    def __repr__(self) -> str:
        return f"<{self.operator.__name__} of {name_of(self.function)}>"

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        try:
            return inspect.signature(self.function)
        except (TypeError, ValueError) as error:
            raise AttributeError(str(error)) from None

    @property
    def __wrapped__(self) -> wrapping.Wrapped:
        return wrapping.Wrapped(self.function, lambda: repr(self.view((), {})))

    def _repr_html_(self) -> str | None:
        """With None, a notebook shows the plain `repr`."""
        try:
            return self.view((), {})._repr_html_()
        except AdjointError:
            return None

    def view(self, args: Args, kwargs: Kwargs) -> View:
        """The version for these example arguments; without any, the one that was used last."""
        from adjoint.diagnostics.views import view_of  # most programs never look

        return view_of(self, title_of(self), args, kwargs)

    def __reduce__(self) -> Any:
        return pickling.reduce(self, self.operator.__name__, self.given, sys._getframe().f_back)

    @functools.cached_property
    def _numba_function(self) -> Any:
        return numba_function(self)

    @property
    @tracebacks.in_users_terms
    def _numba_type_(self) -> Any:
        return self._numba_function._numba_type_

    # What a subclass may change

    @property
    def subject(self) -> Callable[..., Any]:
        """The function that is compiled, and that `request` is about."""
        return self

    def request(self, count: int, keywords: tuple[str, ...]) -> Request:
        return Request("call", ())

    def completed(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        """The arguments as the compiled code takes them."""
        return args, kwargs

    def point(self, args: Args, kwargs: Kwargs) -> Point:
        return Point(self.function, args, kwargs, ())

    def innermost(self, args: Args, kwargs: Kwargs) -> Point | None:
        return innermost(self.point(args, kwargs))

    def is_watched(self, version: Version) -> bool:
        return version.is_watched

    def generally(self, outer: Calls | None, args: Args, kwargs: Kwargs) -> Any:
        """A call that is not specialised, perhaps inside another derivative."""
        raise NotImplementedError

    # A call

    @tracebacks.in_users_terms
    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if (version := self.cached(args, kwargs)) is not None and version.reason is None:
            return self.run(version, args, kwargs)
        return self.prepare_and_run(args, kwargs)

    def prepare_and_run(self, args: Args, kwargs: Kwargs) -> Any:
        version, taken, keywords = self.prepare(args, kwargs)
        try:
            return self.run(version, taken, keywords)
        finally:
            arguments.pass_back([*args, *kwargs.values()], [*taken, *keywords.values()])

    def run(self, version: Version, args: Args, kwargs: Kwargs) -> Any:
        self.latest = version
        try:
            return self._run(version, args, kwargs)
        except SideExit as exit:
            version = self.after(version, exit, args, kwargs)
        return self.run(version, args, kwargs)

    def after(self, version: Version, exit: SideExit, args: Args, kwargs: Kwargs) -> Version:
        """The version with which a call starts again."""
        if isinstance(exit, Outgrown):
            return self.prepare(args, kwargs)[0]
        return after_exit(version, exit, not self.gives_values)

    def _run(self, version: Version, args: Args, kwargs: Kwargs) -> Any:
        if not self.is_watched(version):
            return self._result(version, args, kwargs)
        with Watch() as watch:
            watch.before(version, self, args, kwargs)
            result = self._result(version, args, kwargs)
        return self.settled(watch, args, kwargs, Answer(None, result)).derivative

    def _result(self, version: Version, args: Args, kwargs: Kwargs) -> Any:
        if version.reason is not None:
            settings = self.settings.after(version.reason)
            return (self._copy(settings) if settings.is_profiling else self).generally(None, args, kwargs)
        return run_primal(version, self, args, kwargs)

    # Ties

    def answer(self, outer: Calls | None, point: Point) -> Answer:
        """A call in which ties are not looked for."""
        call = point.args, point.kwargs
        try:
            if outer is None:
                return Answer(None, self._result(*self.prepare(*call)))
        except SideExit as exit:
            if isinstance(exit, Outgrown):
                return self.answer(outer, point)
        return Answer(None, self.generally(outer, *call))

    def with_settings(self, settings: Settings) -> Self:
        """A copy for a probe. It has its own versions, so that `source` never shows a probe's."""
        if settings not in self._copies:
            self._copies[settings] = self._copy(settings)
        return self._copies[settings]

    def _copy(self, settings: Settings) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), settings=settings, _versions={}, _copies={})
        return copy

    def settled(self, watch: Watch, args: Args, kwargs: Kwargs, answer: Answer) -> Answer:
        """The answer, once any tie of the run that gave it has been looked into."""
        if not watch.has_doubts(answer.derivative):
            return answer
        load_general_translation()
        from adjoint.ties.settling import settled

        question = Question(
            self.point(args, kwargs),
            self._settings_for_probes(),
            lambda settings, outer, point: self.with_settings(settings).answer(outer, point),
            lambda: self.innermost(args, kwargs),
            self.gives_values,
        )
        return settled(question, watch, answer)

    def _settings_for_probes(self) -> Settings:
        """They run as the call itself has: after a profile has been taken, compiling waits for the next call."""
        latest = self.latest or NOT_ANALYSED
        return replace(
            self.settings, is_profiling=isinstance(latest.reason, Unprofiled), profile=latest.profile
        )

    # Versions

    def cached(self, args: Args, kwargs: Kwargs) -> Version | None:
        """A version that is already compiled, and takes the arguments just as they are."""
        versions = self._versions.get((len(args), *kwargs) if kwargs else len(args))
        if versions is not None and not DEBUGGING.get():
            subject, values = self.subject, (*args, *kwargs.values()) if kwargs else args
            for version in versions.known:
                if version.guard(None, subject, values) is not None:
                    return version
        return None

    def prepare(
        self, args: Args, kwargs: Kwargs, request: Request | None = None
    ) -> tuple[Version, Args, Kwargs]:
        """The version for a call, and the arguments as it takes them. Nothing is run."""
        args, kwargs = self.completed(args, kwargs)
        if not self.settings.analyses or self.settings.is_profiling:
            return NOT_ANALYSED, args, kwargs
        if DEBUGGING.get():
            return Version(reason=UNDER_DEBUG_NANS), args, kwargs
        request = request or self.request(len(args), tuple(kwargs))
        versions = versions_of(self.subject, request, len(args), tuple(kwargs), self.settings)
        self._versions[(len(args), *kwargs) if kwargs else len(args)] = versions
        return versions.find(self.subject, args, kwargs, None, self.settings.profile)[0], args, kwargs


@functools.singledispatch
def title_of(f: object) -> str:
    """Such as "jacobian of grad of f"."""
    return f"{f.operator.__name__} of {title_of(f.function)}" if isinstance(f, Derivative) else name_of(f)


def innermost(point: Point) -> Point | None:
    f = point.function
    if isinstance(f, Derivative) and (inner := f.innermost(*f.completed(point.args, point.kwargs))):
        return inner
    return point if point.targets else None


@handles_instances(Derivative)
def _call_inside_a_derivative(
    outer: Calls, derivative: Derivative, /, *args: object, **kwargs: object
) -> Any:
    result = outer.run_specialised(derivative, args, kwargs)
    return derivative.generally(outer, args, kwargs) if result is NOT_SPECIALISED else result


def operators(*functions: Callable[..., Any]) -> None:
    """Lets these be called inside a function that is being differentiated."""
    for function in functions:
        function.__module__ = "adjoint"  # what a pickle refers to
    handles(*functions)(lambda outer, operator, /, *args, **kwargs: operator(*args, **kwargs))
    calls.handles(*functions)(nested.make)
