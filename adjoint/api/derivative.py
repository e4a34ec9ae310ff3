"""What the functions that operators return have in common."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, Self

from adjoint.api import nopython, pickling
from adjoint.api.wrapping import Wrapper
from adjoint.diagnostics import tracebacks
from adjoint.driver import arguments
from adjoint.driver.compiler import Settings, Version
from adjoint.driver.versions import Versions, versions_of
from adjoint.dynamic.calls import Calls, handles, handles_instances
from adjoint.dynamic.mode import NOT_SPECIALISED
from adjoint.dynamic.watching import DEBUGGING, UNDER_DEBUG_NANS
from adjoint.frontend.callees import Derived, Request, name_of
from adjoint.specialize.derivatives import nested
from adjoint.specialize.interpreter import calls
from adjoint.ties.question import Answer, Point, Question
from adjoint.ties.settling import settled
from adjoint.ties.watch import Watch

NOT_ANALYSED = Version(reason=arguments.ANALYSES_OFF)


class Derivative(Derived, Wrapper):
    """`operator(f, **given)`: it has f's name and docstring, binds like a method, and pickles."""

    def __init__(self, operator: Callable[..., Any], f: Any, given: dict[str, Any]) -> None:
        self.settings = arguments.settings_for(f, given["backend"], given.get("parallel", False))
        self.take_name_from(f)
        self.operator, self.function, self.given = operator, f, given
        self.latest: Version | None = None
        self._versions: dict[Any, Versions] = {}
        self._twins: dict[Settings, Any] = {}

    def __repr__(self) -> str:
        return f"<{self.operator.__name__} of {name_of(self.function)}>"

    def generated_text(self) -> str:
        from adjoint.api.inspection import source

        return source(self)

    def _repr_html_(self) -> str | None:
        from adjoint.api.inspection import html_of

        return html_of(self)

    def __reduce__(self) -> Any:
        return pickling.reduce(self, sys._getframe().f_back)

    @functools.cached_property
    def _numba_function(self) -> Any:
        return nopython.numba_function(self)

    @property
    def _numba_type_(self) -> Any:
        return self._numba_function._numba_type_

    @property
    def subject(self) -> Any:
        """What `request` is about."""
        return self.function

    def generally(self, outer: Calls | None, args: Any, kwargs: Any) -> Any:
        """A call that is not specialised, perhaps inside another derivative."""
        raise NotImplementedError

    def completed(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments as the compiled code takes them."""
        return args, kwargs

    def twin(self, settings: Settings) -> Self:
        """The same function, for a probe. What it compiles is none of the user's `source`."""
        if settings not in self._twins:
            twin = self._twins[settings] = object.__new__(type(self))
            vars(twin).update(vars(self), settings=settings, _versions={}, _twins={})
        return self._twins[settings]

    def answer(self, outer: Calls | None, point: Point) -> Answer:
        """A call that nothing watches."""
        raise NotImplementedError

    def point(self, args: Any, kwargs: Any) -> Point:
        return Point(self.function, args, kwargs, ())

    def innermost(self, args: Any, kwargs: Any) -> Point | None:
        return innermost(self.point(args, kwargs))

    def settled(self, watch: Watch, args: Any, kwargs: Any, answer: Answer) -> Answer:
        """The answer, once any tie of the run that gave it has been looked into."""
        if not watch.has_doubts(answer.derivative):
            return answer
        question = Question(
            self.point(args, kwargs),
            self.settings,
            lambda settings, outer, point: self.twin(settings).answer(outer, point),
            lambda: self.innermost(args, kwargs),
        )
        return settled(question, watch, answer)

    def cached(self, args: Any, kwargs: Any) -> Version | None:
        """A version that is already compiled, and takes the arguments just as they are."""
        versions = self._versions.get((len(args), *kwargs) if kwargs else len(args))
        if versions is not None and not DEBUGGING.get():
            subject, values = self.subject, (*args, *kwargs.values()) if kwargs else args
            for version in versions.known:
                if version.guard(None, subject, values) is not None:
                    return version
        return None

    def prepare(self, args: Any, kwargs: Any, request: Request | None = None) -> tuple[Version, Any, Any]:
        """The version for a call, and the arguments as it takes them. Nothing is run."""
        args, kwargs = self.completed(args, kwargs)
        if not self.settings.analyses:
            return NOT_ANALYSED, args, kwargs
        if DEBUGGING.get():
            return Version(reason=UNDER_DEBUG_NANS), args, kwargs
        request = request or self.request(len(args), tuple(kwargs))
        versions = versions_of(self.subject, request, len(args), tuple(kwargs), self.settings)
        self._versions[(len(args), *kwargs) if kwargs else len(args)] = versions
        return versions.find(self.subject, args, kwargs)[0], args, kwargs


class Inlined(Derivative):
    """One whose whole call is compiled, just as it is inside another function."""

    @property
    def subject(self) -> Any:
        return self

    def request(self, count: int, keywords: tuple[str, ...]) -> Request:
        return Request("call", ())

    @tracebacks.in_users_terms
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (version := self.cached(args, kwargs)) is not None and version.reason is None:
            return self.run(version, args, kwargs)
        version, taken, keywords = self.prepare(args, kwargs)
        try:
            return self.run(version, taken, keywords)
        finally:
            arguments.pass_back([*args, *kwargs.values()], [*taken, *keywords.values()])

    def run(self, version: Version, args: Any, kwargs: Any) -> Any:
        self.latest = version
        if not self.is_watched(version):
            return self.result(version, args, kwargs)
        with Watch() as watch:
            watch.before(version, self, args, kwargs)
            result = self.result(version, args, kwargs)
        return self.settled(watch, args, kwargs, Answer(None, result)).derivative

    def is_watched(self, version: Version) -> bool:
        return version.is_watched

    def result(self, version: Version, args: Any, kwargs: Any) -> Any:
        if version.reason is not None:
            return self.generally(None, args, kwargs)
        return version.primal(*version.arguments(self, args, kwargs))

    def answer(self, outer: Calls | None, point: Point) -> Answer:
        call = point.args, point.kwargs
        return Answer(
            None, self.result(*self.prepare(*call)) if outer is None else self.generally(outer, *call)
        )


class Partials(Derivative):
    """A derivative by the arguments that `argnums` or `wrt` chooses."""

    def __init__(self, operator: Callable[..., Any], f: Any, given: dict[str, Any]) -> None:
        super().__init__(operator, f, given)
        self.selection = arguments.Selection(f, given["argnums"], given["wrt"])

    def completed(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Passes the differentiated arguments that were left to their defaults, and makes integers floats."""
        args, kwargs = list(args), dict(kwargs)
        for target in self.selection.targets(len(args), tuple(kwargs)):
            holder: Any = kwargs if isinstance(target, str) else args
            if isinstance(target, str) and target not in kwargs:
                kwargs[target] = self.selection.default_of(target)
            holder[target] = arguments.differentiable(self.function, target, holder[target])
        return tuple(args), kwargs

    def point(self, args: Any, kwargs: Any) -> Point:
        return Point(self.function, args, kwargs, self.selection.targets(len(args), tuple(kwargs)))

    def entered(self, outer: Calls | None, args: Any, kwargs: Any) -> Point:
        """The call of f. Inside another derivative, a probe moves these inputs too."""
        point = self.point(*self.completed(args, kwargs))
        return point if outer is None else point.nudged(outer)


def innermost(point: Point) -> Point | None:
    f = point.function
    if isinstance(f, Derivative) and (inner := f.innermost(*f.completed(point.args, point.kwargs))):
        return inner
    return point if point.targets else None


@handles_instances(Derivative)
def _call_inside_a_derivative(outer: Calls, derivative: Derivative, /, *args: Any, **kwargs: Any) -> Any:
    result = outer.run_specialised(derivative, args, kwargs)
    return derivative.generally(outer, args, kwargs) if result is NOT_SPECIALISED else result


def operators(*functions: Callable[..., Any]) -> None:
    """Lets these be called inside a function that is being differentiated."""
    for function in functions:
        function.__module__ = "adjoint"  # what a pickle refers to
    handles(*functions)(lambda outer, operator, /, *args, **kwargs: operator(*args, **kwargs))
    calls.handles(*functions)(nested.make)
