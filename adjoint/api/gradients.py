"""`grad` and `value_and_grad`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjoint.api.derivative import Derivative, operators
from adjoint.diagnostics import tracebacks
from adjoint.driver import arguments
from adjoint.driver.compiled import Version
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.debugging import DEBUGGING, UNDER_DEBUG_NANS, setting
from adjoint.dynamic.running import load_general_translation, run_primal
from adjoint.errors import NotStatic
from adjoint.frontend.callees import Args, Kwargs, Request
from adjoint.runtime.exits import Outgrown, SideExit
from adjoint.runtime.quiet import ERROR_STATE, IGNORE_ALL
from adjoint.runtime.ties import TALLY, Tally, needs_no_pullback
from adjoint.specialize.core.values import Value
from adjoint.specialize.derivatives import nested
from adjoint.specialize.interpreter.calls import Specialiser
from adjoint.ties.question import Answer, Point
from adjoint.ties.watch import Watch, is_finite

DOUBLE = np.float64  # an attribute of NumPy takes longer to read than most
ONE: Any = DOUBLE(1)
_is_debugging = DEBUGGING.get
_get_error_state, _set_error_state, _reset_error_state = ERROR_STATE.get, ERROR_STATE.set, ERROR_STATE.reset


class Gradient(Derivative):
    """A function with f's signature that returns f's gradient."""

    suffix = "grad"
    selection: arguments.Selection

    def __init__(
        self,
        f: Callable[..., Any],
        argnums: int | Sequence[int],
        wrt: str | Sequence[str] | None,
        has_aux: bool,
        backend: str | None,
        with_value: bool,
        parallel: bool | None = None,
        memory: float | None = None,
    ) -> None:
        given: dict[str, Any] = {"argnums": argnums, "wrt": wrt, "has_aux": has_aux}
        given |= {"backend": backend, "parallel": parallel, "memory": memory}
        super().__init__(value_and_grad if with_value else grad, f, given)
        self.selection = arguments.Selection(f, argnums, wrt)
        self.has_aux, self.with_value = bool(has_aux), with_value
        self.options = self.selection.chosen, self.selection.single, self.has_aux, with_value
        self._usual = Version()

    @property
    def subject(self) -> Callable[..., Any]:
        return self.function

    def completed(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        return self.selection.completed(args, kwargs)

    def point(self, args: Args, kwargs: Kwargs) -> Point:
        return Point(self.function, args, kwargs, self.selection.targets(len(args), tuple(kwargs)))

    def request(self, count: int, keywords: tuple[str, ...]) -> Request:
        targets = self.selection.targets(count, keywords)
        return Request("grad", targets, self.selection.single, self.with_value, self.has_aux)

    def inline(self, s: Specialiser, f: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        return nested.gradient(s, self.request(len(args), tuple(kwargs)), f, (args, kwargs))

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """A call like the one before is `run` written out, since each Python call adds a tenth to the overhead."""
        error_state = _get_error_state()
        try:
            version = self._usual
            guard, primal, pullback = version.guard, version.primal, version.pullback
            if kwargs or _is_debugging() or guard(None, self.function, args) is None:
                return self._look_up(args, kwargs)
            self.latest = version
            if version.is_watched or version.needs_undoing:
                return self._run_watched(version, args)
            value, saved = primal(self.function, *args) if version.takes_function else primal(*args)
            saved = [saved]
            seed = ONE if type(value) is DOUBLE or type(value) is float else self._seed_for(value)
            token = _set_error_state(IGNORE_ALL)
            try:
                gradient = pullback(saved.pop(), seed)
            finally:
                _reset_error_state(token)
            return (value, gradient) if self.with_value else gradient
        except Outgrown:
            pass
        except BaseException as error:
            tracebacks.clean_up(error, error_state)
            raise
        return self(*args, **kwargs)

    def _run_watched(self, version: Version, args: Args) -> Any:
        """`run` written out, for a function with no effects."""
        token, successor = TALLY.set(tally := Tally()), None
        try:
            value, gradient = self.compute(version, args, {})
        except SideExit as exit:
            successor = self.after(version, exit, args, {})
        finally:
            TALLY.reset(token)
        if successor is not None:
            return self.run(successor, args, {})
        if tally or not is_finite(gradient):
            tally.is_nested = version.is_nested
            value, gradient, _ = self.settled(Watch(tally), args, {}, Answer(value, gradient))
        return (value, gradient) if self.with_value else gradient

    def _look_up(self, args: Args, kwargs: Kwargs) -> Any:
        if (version := self.cached(args, kwargs)) is not None:
            return self.run(version, args, kwargs)
        return self.prepare_and_run(args, kwargs)

    def run(self, version: Version, args: Args, kwargs: Kwargs) -> Any:
        if not (kwargs or self.has_aux) and (
            version.is_pure or not (version.is_watched or version.is_speculative)
        ):
            self._usual = version
        return super().run(version, args, kwargs)

    def _run(self, version: Version, args: Args, kwargs: Kwargs) -> Any:
        if not version.is_watched:
            return self.package(*self.compute(version, args, kwargs))
        with Watch() as watch:
            watch.before(version, self.function, args, kwargs)
            answer = self.as_answer(*self.compute(version, args, kwargs))
        value, gradient, aux = self.settled(watch, args, kwargs, answer)
        return self.package((value, aux) if self.has_aux else value, gradient)

    def compute(
        self, version: Version, args: Args, kwargs: Kwargs, may_stop: bool = False
    ) -> tuple[Any, Any]:
        """`may_stop` is for a probe, whose gradient is None if it is not wanted."""
        if version.reason is not None:
            found = self._clean_run(args, kwargs) if version.reason is UNDER_DEBUG_NANS else None
            return found or self.pulled(None, args, kwargs, version.reason, may_stop)
        value, *saved = run_primal(version, self.function, args, kwargs)
        seed = self._seed_for(value[0] if self.has_aux else value)
        if may_stop and needs_no_pullback():
            return value, None
        token = _set_error_state(IGNORE_ALL)
        try:  # the pullback gets the only reference to what was saved, so that it can let each part go
            return value, version.pullback(saved.pop(), seed)
        finally:
            _reset_error_state(token)

    def _clean_run(self, args: Args, kwargs: Kwargs) -> tuple[Any, Any] | None:
        load_general_translation()
        from adjoint.diagnostics.nans import clean_run

        with setting(DEBUGGING, False):
            version = self.prepare(args, kwargs)[0]
        if found := clean_run(version, self.function, args, kwargs, self.has_aux):
            self.latest = version
        return found

    def as_answer(self, value: Any, gradient: object) -> Answer:
        return Answer(value[0], gradient, value[1]) if self.has_aux else Answer(value, gradient)

    def answer(self, outer: Calls | None, point: Point) -> Answer:
        call = point.args, point.kwargs
        if outer is not None:
            return self.as_answer(*self.pulled(outer, *call))
        try:
            return self.as_answer(*self.compute(*self.prepare(*call), may_stop=True))
        except SideExit as exit:
            if isinstance(exit, Outgrown):
                return self.answer(outer, point)
        return self.as_answer(*self.pulled(None, *call))

    def _seed_for(self, result: object) -> Any:
        if type(result) is DOUBLE or type(result) is float:
            return ONE
        if isinstance(result, np.floating):
            return type(result)(1)
        arguments.check_real_scalar(self.function, result)
        return arguments.unit_for(result)

    def generally(self, outer: Calls | None, args: Args, kwargs: Kwargs) -> Any:
        return self.package(*self.pulled(outer, args, kwargs))

    def pulled(
        self,
        outer: Calls | None,
        args: Args,
        kwargs: Kwargs,
        failure: NotStatic | None = None,
        may_stop: bool = False,
    ) -> tuple[Any, Any]:
        load_general_translation()
        from adjoint.dynamic import session

        point = self.point(*self.completed(args, kwargs))
        # Inside another derivative, a probe moves these inputs too.
        f, args, kwargs, targets = point if outer is None else point.nudged(outer)
        pulled = session.Pulled(
            f,
            args,
            kwargs,
            targets,
            self.settings.after(failure),
            outer,
            arguments.position_of(f),
            self.has_aux,
            pulls_later=False,
        )
        result = arguments.split_aux(f, pulled.value)[0] if self.has_aux else pulled.value
        arguments.check_real_scalar(f, result)
        if may_stop and needs_no_pullback():
            return pulled.value, None
        gradients = pulled.pull([result], [arguments.unit_for(result)], is_last=True)
        return pulled.value, gradients[0] if self.selection.single else tuple(gradients)

    def package(self, value: Any, gradient: object) -> Any:
        if self.with_value:
            return tuple(value) if self.has_aux else value, gradient
        return (gradient, value[1]) if self.has_aux else gradient


@tracebacks.in_users_terms
def grad(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    has_aux: bool = False,
    backend: str | None = None,
    parallel: bool | None = None,
    memory: float | None = None,
) -> Any:
    """A function with f's signature that returns the gradient of f's real scalar result.

    `argnums` chooses the arguments by position, or `wrt` by name: one gives one gradient, a sequence gives
    a tuple. With `has_aux`, f returns `(value, aux)` and the new function `(gradient, aux)`. It is also a
    decorator, bare or with options.

    By default adjoint goes native, and uses threads, once the work pays for that. `backend` forces "numpy" or
    "numba", and `parallel` forces threads on or off. `memory` is the most bytes that may be saved for the
    pullback; past that, loops are checkpointed.
    """
    if f is None:
        return functools.partial(
            grad, argnums=argnums, wrt=wrt, has_aux=has_aux, backend=backend, parallel=parallel, memory=memory
        )
    return Gradient(f, argnums, wrt, has_aux, backend, with_value=False, parallel=parallel, memory=memory)


@tracebacks.in_users_terms
def value_and_grad(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    has_aux: bool = False,
    backend: str | None = None,
    parallel: bool | None = None,
    memory: float | None = None,
) -> Any:
    """Like `grad`, but the new function returns `(value, gradient)`, or `((value, aux), gradient)`."""
    if f is None:
        return functools.partial(
            value_and_grad,
            argnums=argnums,
            wrt=wrt,
            has_aux=has_aux,
            backend=backend,
            parallel=parallel,
            memory=memory,
        )
    return Gradient(f, argnums, wrt, has_aux, backend, with_value=True, parallel=parallel, memory=memory)


operators(grad, value_and_grad)
