"""`vjp` and `jvp`: products of the Jacobian with a vector."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from adjoint.api.derivative import innermost, title_of
from adjoint.diagnostics.nans import watching_late
from adjoint.diagnostics.tracebacks import in_users_terms
from adjoint.driver import arguments
from adjoint.driver.compiled import Version
from adjoint.driver.settings import Settings
from adjoint.driver.side_exits import after_exit
from adjoint.driver.versions import versions_of
from adjoint.dynamic import session
from adjoint.dynamic.calls import Calls, handles, handles_instances
from adjoint.dynamic.debugging import DEBUGGING
from adjoint.dynamic.reverse import MADE_OUTSIDE
from adjoint.dynamic.running import run_primal
from adjoint.dynamic.ties.replay import Replay
from adjoint.errors import AdjointError, UsageError
from adjoint.frontend.callees import Args, Request
from adjoint.runtime import arrays, trees
from adjoint.runtime.exits import Outgrown, SideExit
from adjoint.runtime.nesting import runner
from adjoint.runtime.quiet import unwarned
from adjoint.specialize.derivatives import nested
from adjoint.specialize.interpreter import calls as static
from adjoint.ties.question import Answer, Point, Question
from adjoint.ties.settling import settled
from adjoint.ties.watch import Watch

if TYPE_CHECKING:
    from adjoint.diagnostics.views import View


class Pullback:
    """Takes a cotangent of a function's result to those of its arguments. It can be called many times."""

    def __init__(
        self, result: object, version: Version | None, state: object, function: Callable[..., Any]
    ) -> None:
        # The caller may change the result's containers, so its form is kept apart.
        self.form = result if trees.is_inexact(result) else trees.map_leaves(lambda x: x, result)
        self.latest, self.state, self.function = version, state, function
        self.settle: Callable[[Any, Any], Any] | None = None
        """If the primal has met a tie: takes a cotangent and what it gave, to the derivative."""

    @in_users_terms
    def __call__(self, cotangent: object) -> tuple[Any, ...]:
        if DEBUGGING.get():
            with watching_late(self.state):
                found = self.pull(None, cotangent)
        else:
            found = self.pull(None, cotangent)
        return found if self.settle is None else self.settle(cotangent, found)

    def _repr_html_(self) -> str | None:
        try:
            return self.view()._repr_html_()
        except AdjointError:
            return None

    def view(self) -> View:
        from adjoint.diagnostics.views import View  # most programs never look

        return View(title_of(self), self.function, self.latest)

    def pull(self, outer: Calls | None, cotangent: object) -> tuple[Any, ...]:
        matched = arguments.matching(self.form, cotangent, "the cotangent", runner(outer))
        if isinstance(self.state, session.Pulled):
            self.state.join(outer)
            outputs, run = [*filter(trees.is_inexact, trees.leaves(self.form))], self.state.calls.run
            seeds = [run(arrays.conform, d, x) for x, d in zip(outputs, arguments.seeds_in(matched))]
            return tuple(self.state.pull(outputs, seeds))
        assert self.latest is not None
        seeds = [arguments.seed_at(self.form, matched, path) for path in self.latest.output_paths]
        if not arguments.is_like(self.form, cotangent):
            seeds = trees.map_leaves(arrays.conjugate, seeds)
        return unwarned(self.latest.pull, self.state, seeds)


@title_of.register
def _title_of_pullback(f: Pullback) -> str:
    return f"pullback of {title_of(f.function)}"


_request = functools.lru_cache(Request)  # to make one takes longer than a small derivative


@functools.lru_cache
def _pulling_later(settings: Settings) -> Settings:
    return dataclasses.replace(settings, pulls_later=True)


def _version(
    f: Callable[..., Any], request: Request, args: Args, settings: Settings, outer: Calls | None
) -> Version | None:
    if outer is not None or not settings.analyses or not request.targets or DEBUGGING.get():
        return None
    return versions_of(f, request, len(args), (), settings).find(f, args, {})[0]


def _exited(version: Version, exit: SideExit, f: object, args: Args, watch: Watch | None) -> Version:
    general = after_exit(version, exit)
    if watch is not None:
        watch.before(general, f, args, {})
    return general


def _floats(f: object, args: Sequence[object], targets: tuple[int, ...]) -> Args:
    return tuple(arguments.differentiable(f, k, x) if k in targets else x for k, x in enumerate(args))


@in_users_terms
def vjp(
    f: Callable[..., Any],
    *args: object,
    argnums: int | Sequence[int] | None = None,
    has_aux: bool = False,
    backend: str | None = None,
    parallel: bool | None = None,
    memory: float | None = None,
) -> tuple[Any, ...]:
    """Returns `(value, pullback)`, or `(value, pullback, aux)` with `has_aux`.

    `pullback(cotangent)` returns a tuple, with one entry per differentiated argument: all of them, unless
    `argnums` says otherwise. The cotangent has the structure and shapes of the value.
    """
    return _vjp(
        None,
        vjp,
        f,
        *args,
        argnums=argnums,
        has_aux=has_aux,
        backend=backend,
        parallel=parallel,
        memory=memory,
    )


@handles(vjp)
def _vjp(
    outer: Calls | None,
    _: object,
    f: Callable[..., Any],
    *args: object,
    argnums: int | Sequence[int] | None = None,
    has_aux: bool = False,
    backend: str | None = None,
    parallel: bool | None = None,
    memory: float | None = None,
) -> tuple[Any, ...]:
    settings = _pulling_later(arguments.settings_for(f, backend, parallel, memory))
    targets = arguments.positions_of(f, range(len(args)) if argnums is None else argnums, len(args))
    given = args
    args = _floats(f, args, targets) if argnums is not None else arguments.all_floats(args)
    point = Point(f, args, {}, targets)
    try:
        if outer is not None:
            return _linearised(settings, outer, point, has_aux)
        with Watch() as watch:
            result, pullback, *aux = _linearised(settings, None, point, has_aux, watch)
    finally:
        arguments.pass_back(given, args)
    if watch.tally.is_nested and watch.tally:

        def ask(settings: Settings, outer: Calls | None, point: Point) -> Answer:
            result, _, *aux = _linearised(settings, outer, point, has_aux)
            return Answer(None, [result, *aux])

        question = Question(point, settings, ask, lambda: innermost(point), gives_values=True)
        mended, *aux = settled(question, watch, Answer(None, [result, *aux])).derivative
    else:
        mended = result
    if watch.tally:
        pullback.settle = _settler(settings, point, has_aux, watch, result)
    return mended, pullback, *aux


def _linearised(
    settings: Settings, outer: Calls | None, point: Point, has_aux: bool, watch: Watch | None = None
) -> tuple[Any, ...]:
    f, args, _, targets = point if outer is None else point.nudged(outer)
    version = _version(f, _request("vjp", targets, has_aux=bool(has_aux)), args, settings, outer)
    if watch is not None:
        watch.before(version, f, args, {})
    if version is not None and version.reason is None:
        try:
            value, state = run_primal(version, f, args, {})
        except Outgrown:
            return _linearised(settings, outer, point, has_aux, watch)
        except SideExit as exit:
            version = _exited(version, exit, f, args, watch)
    if version is None or version.reason is not None:
        settings = settings.after(version.reason if version else None)
        state = session.Pulled(f, args, {}, targets, settings, outer, arguments.position_of(f), has_aux)
        value = state.value
    result, *aux = arguments.split_aux(f, value) if has_aux else [value]
    return result, Pullback(result, version, state, f), *aux


def _settler(
    settings: Settings, point: Point, has_aux: bool, watch: Watch, result: object
) -> Callable[[Any, Any], Any]:
    """f is run again for each cotangent, so its inputs are kept as they were."""
    watch.replay = watch.replay or Replay()
    watch.replay.keep(point.function, point.args)
    value = trees.map_leaves(arrays.snapshot, result)

    def settle(cotangent: object, found: object) -> Any:
        def ask(settings: Settings, outer: Calls | None, point: Point) -> Answer:
            result, pullback, *_ = _linearised(settings, outer, point, has_aux)
            return Answer(result, pullback.pull(outer, cotangent))

        cotangent = trees.map_leaves(arrays.snapshot, cotangent)
        return settled(
            Question(point, settings, ask, lambda: innermost(point)), watch, Answer(value, found)
        ).derivative

    return settle


@handles_instances(Pullback)
def _pull_inside_a_derivative(calls: Calls, pullback: Pullback, cotangent: object) -> Any:
    if isinstance(pullback.state, session.Pulled):
        return pullback.pull(calls, cotangent)
    if calls.store.reaches(cotangent):
        calls.refuse(MADE_OUTSIDE, "call `vjp` inside it.")
    return calls.run(pullback, cotangent)


@in_users_terms
def jvp(
    f: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    *,
    backend: str | None = None,
    parallel: bool | None = None,
) -> Any:
    """Returns `(value, tangent)`: f at `primals`, and its derivative along `tangents`.

    Both have one entry per argument. A tangent of None holds its argument fixed.
    """
    return _jvp(None, jvp, f, primals, tangents, backend=backend, parallel=parallel)


@handles(jvp)
def _jvp(
    outer: Calls | None,
    _: object,
    f: Callable[..., Any],
    primals: Sequence[object],
    tangents: Sequence[object],
    *,
    backend: str | None = None,
    parallel: bool | None = None,
) -> Any:
    settings = arguments.settings_for(f, backend, parallel)
    are_sequences = isinstance(primals, (tuple, list)) and isinstance(tangents, (tuple, list))
    if not are_sequences or len(primals) != len(tangents):
        raise UsageError(
            "primals and tangents must be tuples or lists of the same length, one entry per argument"
        )
    targets = tuple([k for k, t in enumerate(tangents) if t is not None])
    args, matched = tuple(primals), list(tangents)
    for k in targets:
        if not arguments.is_like(args[k], matched[k]):
            args = _floats(f, args, (k,))
            matched[k] = arguments.matching_tangent(args[k], matched[k], f"tangent {k}", runner(outer))
    point = Point(f, args, {}, targets)

    def ask(settings: Settings, outer: Calls | None, point: Point, watch: Watch | None = None) -> Answer:
        return _pushed(settings, outer, point if outer is None else point.nudged(outer), matched, watch)

    try:
        if outer is not None:
            return ask(settings, outer, point)[:2]
        with Watch() as watch:
            answer = ask(settings, None, point, watch)
        if watch.has_doubts(answer.derivative):
            answer = settled(Question(point, settings, ask, lambda: innermost(point)), watch, answer)
        return answer[:2]
    finally:
        arguments.pass_back(primals, args)


def _pushed(
    settings: Settings, outer: Calls | None, point: Point, tangents: list[Any], watch: Watch | None
) -> Answer:
    f, args, targets = point.function, point.args, [*map(int, point.targets)]
    version = _version(f, _request("jvp", point.targets), args, settings, outer)
    if watch is not None:
        watch.before(version, f, args, {})
    if version is not None and version.reason is None:
        likes, given = [args[k] for k in targets], [tangents[k] for k in targets]
        seeds = [arguments.seed_at(likes, given, path) for path in version.input_paths]
        try:
            return Answer(*run_primal(version, f, args, {}, *seeds))
        except Outgrown:
            return _pushed(settings, outer, point, tangents, watch)
        except SideExit as exit:
            version = _exited(version, exit, f, args, watch)
    direction, where = arguments.seeds_in(dict(enumerate(tangents))), arguments.position_of(f)
    settings = settings.after(version.reason if version else None)
    value, (tangent,) = session.push_forward(f, args, {}, targets, [direction], settings, outer, where)
    return Answer(value, tangent)


static.handles(vjp)(nested.vjp)
static.handles(jvp)(nested.jvp)
