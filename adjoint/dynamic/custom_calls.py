"""Users' rules, where a call is resolved at run time. A rule's own code runs outside this derivative."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from adjoint import errors
from adjoint.dynamic import session
from adjoint.dynamic.calls import HANDLERS, Calls, handles_instances
from adjoint.dynamic.debugging import setting
from adjoint.dynamic.forward import Forward
from adjoint.dynamic.reachable_state import reachable
from adjoint.dynamic.reverse import Reverse
from adjoint.errors import Position, Refusal, a_kind_of
from adjoint.frontend import callees
from adjoint.frontend.callees import Callee, Kwargs
from adjoint.frontend.rule_results import RuleResults
from adjoint.ops.user_rules import Custom, Unruled, by_position, registered
from adjoint.runtime import arrays, surgery, trees
from adjoint.runtime.subclasses import in_class_of, plain

LINEARITY = 1e-3
"""Loose enough for a rule that solves iteratively, or in single precision."""
_transposing: ContextVar[tuple[Any, ...]] = ContextVar("transposing", default=())
"""The functions whose rules are being differentiated, each with the derivative around that one."""


def floats_in(tree: object) -> list[Any]:
    return [x for x in trees.leaves(tree) if trees.is_inexact(x)]


def filled(form: object, parts: Iterable[object], run: Callable[..., Any]) -> Any:
    """`form` with these in place of its floats, and None at its other leaves."""
    remaining = iter(parts)
    return trees.map_leaves(lambda x: next(remaining) if trees.is_inexact(x) else None, form, run=run)


def separate(calls: Calls, value: object, sources: list[Any]) -> Any:
    """A result in which each float has an identity of its own, though it may have been an argument."""

    def leaf(x: object) -> Any:
        if not trees.is_inexact(x):
            return x
        if not isinstance(x, np.ndarray):
            return calls.distinct(x)
        copy = calls.run(np.copy, array := plain(x))
        if any(
            isinstance(source, np.ndarray) and np.may_share_memory(array, plain(source)) for source in sources
        ):
            calls.store.note_copies(array, copy)
        return in_class_of(x, copy)

    return trees.map_leaves(leaf, value, run=calls.run)


def stopped(calls: Calls, x: object) -> Any:
    """With no derivative at any level."""
    x = x if calls.outer is None else stopped(calls.outer, x)
    if not calls.store.reaches(x):
        return x
    sources = floats_in(x)
    result = separate(calls, x, sources)
    if calls.store.reaches(result):
        calls.refuse(f"the derivative of {a_kind_of(x)} cannot be stopped", "stop that of its numbers.")
    return result


@contextlib.contextmanager
def unchanged(calls: Calls, name: str, args: Sequence[object]) -> Iterator[None]:
    """A write that this derivative does not see would leave it wrong."""
    watched = [
        (x, x.copy())
        for x in map(plain, floats_in(args))
        if isinstance(x, np.ndarray) and calls.store.is_active(x)
    ]
    yield
    if not all(np.array_equal(x, before, equal_nan=True) for x, before in watched):
        calls.refuse(
            f"{name} has a custom rule, and writes to a differentiated argument", "have it write to a copy."
        )


def _kept(calls: Calls, saved: object) -> Any:
    """What `fwd` has saved, as it is now. Objects are the rule's own affair."""
    if type(saved) is dict:
        return {key: _kept(calls, x) for key, x in saved.items()}
    if isinstance(saved, (tuple, list)):
        items = [_kept(calls, x) for x in saved]
        return tuple.__new__(type(saved), items) if isinstance(saved, tuple) else items
    return calls.run(np.copy, saved) if type(saved) is np.ndarray else saved


def _anywhere(x: object) -> Any:
    """A point at which to differentiate a linear map. At zero, a test such as `t == 0` would mislead."""
    if not isinstance(x, trees.NUMBERS):
        return None
    return arrays.conform(1 + np.sin(np.arange(1, np.size(x) + 1)).reshape(np.shape(x)) / 2, x)


@dataclass
class Results(RuleResults[Any, Any]):
    name: str
    is_hook: bool
    run: Callable[..., Any]
    fail: Callable[[str, str], NoReturn]

    def is_none(self, x: object) -> bool:
        return x is None

    def items(self, x: object) -> Sequence[object] | None:
        return x if isinstance(x, (tuple, list)) else None

    def floats(self, like: object) -> list[Any]:
        return floats_in(like)

    def children(self, like: object) -> Mapping[Any, object] | None:
        return trees.children(like)

    def given_children(self, given: object) -> Mapping[Any, object] | None:
        if isinstance(given, np.ndarray) and given.ndim and given.dtype.kind not in "OV":
            return {k: self.run(operator.getitem, given, k) for k in range(len(given))}
        return trees.children(given)

    def describe(self, x: object) -> str:
        return a_kind_of(x)

    def reject(self, cause: str, way_out: str) -> NoReturn:
        self.fail(cause, way_out)

    def fitted(
        self, like: np.ndarray | np.number | complex, given: object, what: str, may_broadcast: bool
    ) -> Any:
        run = self.run
        try:
            d = given if isinstance(given, trees.NUMBERS) else run(np.asarray, given)
            if np.result_type(d).kind not in "biufc":
                raise ValueError
            surgery.checked(d, np.shape(like), what, may_broadcast)
        except Refusal as refusal:
            self.fail(refusal.cause, refusal.way_out)
        except ValueError:
            self.fail(f"{what} is not a number or an array", "return one, or None for zero.")
        return run(arrays.cast, run(arrays.unbroadcast, d, np.shape(like)), np.result_type(like))


class Application:
    """One call of a function that has a rule."""

    def __init__(
        self, calls: Calls, name: str, args: Sequence[object], kwargs: Kwargs, is_hook: bool = False
    ) -> None:
        self.is_hook = is_hook
        self.calls, self.name, self.args, self.kwargs = calls, name, tuple(args), kwargs
        self.chain = errors.current_chain()
        self.forms = trees.map_leaves(lambda x: x, self.args)
        self.inputs = floats_in(self.forms)

    def results(self, run: Callable[..., Any]) -> Results:
        return Results(self.name, self.is_hook, run, self.fail)

    def fail(self, cause: str, way_out: str) -> NoReturn:
        self.calls.failure = Refusal(cause, way_out, self.chain)
        raise self.calls.failure

    def tangent_at(self, x: object) -> Any:
        calls: Any = self.calls
        return calls.run(arrays.own, calls.tangent(x)) if isinstance(x, trees.NUMBERS) else None

    # Putting the derivative on the result

    def result(self, value: object) -> tuple[Any, list[Any]]:
        value = separate(self.calls, value, self.inputs)
        return value, floats_in(value)

    def put(self, outputs: list[Any], tangents: list[Any]) -> None:
        assert isinstance(self.calls, Forward)
        for x, t in zip(outputs, tangents):
            self.calls.put(x, 0.0 if t is None else t)

    def record(self, outputs: list[Any], pull: Callee) -> None:
        """`pull` takes the cotangents of the outputs to those of the inputs, as users see both."""
        calls = self.calls
        assert isinstance(calls, Reverse)
        self.args, self.kwargs = (), {}

        def pullback() -> None:
            seeds = [calls.take_made(x) for x in outputs]
            if any(d is not None for d in seeds):
                seeds = [
                    arrays.zeros_for(x) if d is None else calls.conjugate(d) for x, d in zip(outputs, seeds)
                ]
                for x, d in zip(self.inputs, pull(seeds)):
                    calls.add(x, calls.conjugate(d))

        for x in outputs:
            calls.store.set_active(x)
        calls.record(pullback)

    def linearised(
        self, function: Callee, args: Sequence[object], kwargs: Kwargs, owner: Custom
    ) -> session.Pulled:
        """Runs a rule, in a derivative of its own by its last argument."""
        where = self.chain[-1] if self.chain else Position("<built-in>", 0, self.name, "")
        with self.needing_source(), setting(_transposing, (*_transposing.get(), (owner, self.calls.outer))):
            return session.Pulled(
                function, args, kwargs, [len(args) - 1], self.calls.settings, self.calls.outer, where
            )

    @contextlib.contextmanager
    def needing_source(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            if refusal is self.calls.failure:
                raise
            cause = f"the rule of {self.name} must be differentiated for this mode, but {refusal.cause}"
            raise Refusal(
                cause, "use the other mode, or give rules to what it calls.", refusal.chain
            ) from None

    def transposed(self, pulled: session.Pulled, outputs: list[Any], seeds: list[Any]) -> Any:
        pairs = [(x, d) for x, d in zip(outputs, seeds) if x is not None]
        pulled.join(self.calls.outer)
        with self.needing_source():
            found = pulled.pull([x for x, _ in pairs], [d for _, d in pairs])[0]
        # For a linear map A, <Au, d> equals <u, A'd>.
        sides = pairs, zip(floats_in(pulled.entry), floats_in(found))
        with np.errstate(all="ignore"):
            terms = [[np.real(np.conj(a) * b) for a, b in side] for side in sides]
            first, second = (sum(map(np.sum, side)) for side in terms)
            size = sum(np.sum(np.abs(term)) for side in terms for term in side)
        if abs(first - second) > LINEARITY * size:
            self.fail(
                f"the rule of {self.name} is not linear in its seeds, so it serves only its own mode",
                "use that mode.",
            )
        return found

    # The four ways

    def by_jvp(self, rule: Callee, owner: Custom) -> Any:
        calls, results = self.calls, self.results(self.calls.run)
        if isinstance(calls, Forward):
            for k in calls.each_direction():
                tangents = trees.map_leaves(self.tangent_at, self.args, run=calls.run)
                value, tangent = results.pair(
                    calls.run(rule, self.args, tangents, **self.kwargs), "value, tangent"
                )
                if not k:
                    result, outputs = self.result(value)
                self.put(outputs, results.tangents_in(tangent, value))
            return result
        pulled = self.linearised(
            rule, (self.args, trees.map_leaves(_anywhere, self.args)), self.kwargs, owner
        )
        value, tangent = results.pair(pulled.value, "value, tangent")
        tangents = pulled.finish(lambda run: self.results(run).tangents_in(tangent, value))
        result, outputs = self.result(value)
        numbers = [k for k, x in enumerate(trees.leaves(self.forms)) if trees.is_inexact(x)]

        def pull(seeds: list[Any]) -> list[Any]:
            found = list(trees.leaves(self.transposed(pulled, tangents, seeds)))
            return [found[k] for k in numbers]

        self.record(outputs, pull)
        return result

    def by_vjp(self, fwd: Callee, bwd: Callee, owner: Custom) -> Any:
        calls = self.calls
        value, saved = self.results(calls.run).pair(calls.run(fwd, *self.args, **self.kwargs), "value, saved")
        result, outputs = self.result(value)
        if not isinstance(calls, Forward):
            return self.by_pullback(result, bwd, [_kept(calls, saved)])
        cotangent = filled(result, map(_anywhere, outputs), calls.run)
        pulled = self.linearised(bwd, (saved, cotangent), {}, owner)
        cotangents = pulled.finish(
            lambda run: self.results(run).cotangents_in(pulled.value, self.forms, cotangent)
        )
        for _ in calls.each_direction():
            self.put(
                outputs, floats_in(self.transposed(pulled, cotangents, [*map(self.tangent_at, self.inputs)]))
            )
        return result

    def by_pullback(self, result: object, bwd: Callee, saved: list[Any]) -> Any:
        form = trees.map_leaves(lambda x: x, result)

        def pull(seeds: list[Any]) -> list[Any]:
            run = self.calls.run
            cotangent = filled(form, [run(arrays.conform, d, x) for d, x in zip(seeds, floats_in(form))], run)
            given = saved if self.calls.is_last else _kept(self.calls, saved)  # type: ignore[attr-defined]
            return self.results(run).cotangents_in(run(bwd, *given, cotangent), self.forms, cotangent)

        self.record(floats_in(form), pull)
        return result


def hooked(calls: Calls, hook: object, x: object, fn: Callee) -> Any:
    if isinstance(calls, Forward) or not calls.store.reaches(x):
        return x if calls.outer is None else hooked(calls.outer, hook, x, fn)
    application = Application(calls, "this hook", [x], {}, is_hook=True)
    return application.by_pullback(application.result(x)[0], fn, [])


@handles_instances(Custom)
def by_custom_rule(calls: Calls, custom: Custom, /, *args: object, **kwargs: object) -> Any:
    function, store = custom.function, calls.store
    plain = Unruled(function) if registered(function) is custom else function
    if custom.is_constant:
        levels: list[Calls] = [calls]
        while levels[-1].outer is not None:
            levels.append(levels[-1].outer)
        with contextlib.ExitStack() as stack:
            for level in levels:
                stack.enter_context(unchanged(level, custom.label, [args, kwargs]))
            return stopped(calls, function(*args, **kwargs))
    if not store.reaches(args, kwargs):
        if calls.outer is not None and not store.reaches(function):
            return calls.run(custom, *args, **kwargs)
        return calls.apply(plain, *args, **kwargs)
    if (custom, calls.outer) in _transposing.get() and isinstance(calls, Reverse) and custom.fwd is None:
        return calls.apply(plain, *args, **kwargs)  # a linear function, on its own rule's tangent
    default = (lambda k: function.__defaults__[k]) if callees.is_users_function(function) else None  # type: ignore[index]
    application = Application(calls, custom.label, *by_position(function, args, kwargs, default))
    hidden = [x for x in trees.leaves(application.forms) if not trees.is_inexact(x)]
    if store.reaches(function, application.kwargs, hidden):
        calls.refuse(
            f"{custom.label} has a custom rule, but can reach a differentiated value that the rule does not cover",
            "pass that value as a positional argument.",
        )
    if custom.jvp is None and custom.fwd is None:
        calls.refuse(f"{custom.label} has been given no rule", "call its `defvjp` or `defjvp` first.")
    with unchanged(calls, custom.label, application.args):
        if custom.jvp is not None:
            return application.by_jvp(custom.jvp, custom)
        return application.by_vjp(custom.fwd, custom.bwd, custom)


def modes_with_rules(*roots: object) -> set[str]:
    """The modes for which the rules and hooks that these can reach are written."""
    objects = list(reachable(*roots))
    found = [x if isinstance(x, Custom) else registered(x) for x in objects]
    rules = [custom for custom in found if custom is not None and not custom.is_constant]
    return {"vjp" if custom.jvp is None else "jvp" for custom in rules} | {
        "vjp" for x in objects if HANDLERS.get(id(x)) is hooked
    }
