"""`jacfwd`, `jacrev`, `jacobian`, `hessian` and `sparsity`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from adjoint.api.derivative import Derivative, operators
from adjoint.diagnostics import tracebacks
from adjoint.driver import arguments
from adjoint.driver.compiled import Version
from adjoint.dynamic.calls import Calls, handles
from adjoint.dynamic.debugging import DEBUGGING
from adjoint.errors import Refusal, UsageError
from adjoint.frontend.callees import Args, Kwargs, Request
from adjoint.matrices.assembly import Dense, assemble_sparse
from adjoint.matrices.branches import pattern_of_all_branches
from adjoint.matrices.found import Found, Widened, keep_state, rehearsing
from adjoint.matrices.layout import blocks
from adjoint.matrices.linear import Linearisation
from adjoint.matrices.small import Small
from adjoint.matrices.sparsity import Sparsity
from adjoint.runtime.exits import Outgrown
from adjoint.specialize.core.values import Value
from adjoint.specialize.derivatives import nested
from adjoint.specialize.interpreter.calls import Specialiser
from adjoint.ties.question import Answer, Point
from adjoint.ties.watch import Watch

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Jacobian(Derivative):
    """A function with f's signature that returns arrays of shape `output.shape + input.shape`."""

    selection: arguments.Selection

    def __init__(
        self, operator: Callable[..., Any], f: Callable[..., Any], mode: str | None, given: dict[str, Any]
    ) -> None:
        """`mode` is "jvp", "vjp", or None for the cheaper."""
        super().__init__(operator, f, given)
        self.selection = arguments.Selection(f, given["argnums"], given["wrt"])
        self.sparsity: Sparsity | Found | None = None
        if (pattern := given["sparsity"]) is not None:
            self.sparsity = (
                Found(mode) if type(pattern) is str and pattern == "auto" else Sparsity(pattern, mode)
            )
        self.mode = self.sparsity.mode if self.sparsity else mode
        self.dense = Dense(f, self.mode)
        self.options = self.selection.chosen, self.selection.single, mode, self.sparsity is None
        self.suffix = "jacobian"
        self.small: Small | None = None
        self.gradient: Jacobian | None = None
        """For a Hessian: f's first derivative, of which this is the Jacobian."""
        if operator is hessian:
            self.gradient = Jacobian(jacrev, f, "vjp", given | {"sparsity": None})
            self.suffix, self.gradient.suffix = "hessian", "grad"

    @property
    def subject(self) -> Callable[..., Any]:
        return self.gradient or self.function

    def completed(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        return self.selection.completed(args, kwargs)

    def point(self, args: Args, kwargs: Kwargs) -> Point:
        return Point(self.function, args, kwargs, self.selection.targets(len(args), tuple(kwargs)))

    def request(self, count: int, keywords: tuple[str, ...], mode: str | None = None) -> Request:
        mode = mode or self.mode or ("jvp" if self.dense.is_tall else "vjp")
        return Request(mode, self.selection.targets(count, keywords), self.selection.single, batched=True)

    def version_for(self, mode: str, args: Args, kwargs: Kwargs) -> Version:
        self.latest = version = self.prepare(args, kwargs, self.request(len(args), tuple(kwargs), mode))[0]
        return version

    def inline(self, s: Specialiser, f: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        if self.sparsity is not None:
            s.give_up("a sparse Jacobian is taken inside another function")
        request = self.request(len(args), tuple(kwargs), self.mode or "vjp")
        subject = f if self.gradient is None else nested.applied(self.gradient, f)
        return nested.jacobian(s, request, subject, (args, kwargs))

    @tracebacks.in_users_terms
    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if (small := self.small) is not None and not kwargs and not DEBUGGING.get():
            with Watch() as watch, contextlib.suppress(Outgrown):
                watch.tally.is_nested, found = small.version.is_nested, None
                found = small.take(args)
            if found is not None:
                self.latest = small.version
                return self.settled(watch, args, kwargs, Answer(*found)).derivative
        taken, keywords = self.completed(args, kwargs)
        try:
            with Watch() as watch:
                answer = self.answer(None, self.point(taken, keywords), watch)
            while True:
                try:
                    return self.settled(watch, taken, keywords, answer).derivative
                except Widened as widened:
                    answer = answer._replace(derivative=widened.padded(answer.derivative))
        finally:
            arguments.pass_back([*args, *kwargs.values()], [*taken, *keywords.values()])

    def generally(self, outer: Calls | None, args: Args, kwargs: Kwargs) -> Any:
        taken, keywords = self.completed(args, kwargs)
        try:
            return self.answer(outer, self.point(taken, keywords)).derivative
        finally:
            arguments.pass_back([*args, *kwargs.values()], [*taken, *keywords.values()])

    def answer(self, outer: Calls | None, point: Point, watch: Watch | None = None) -> Answer:
        at = Linearisation(self, outer, point if outer is None else point.nudged(outer), watch)
        if isinstance(self.sparsity, Found):
            found = self.sparsity.assemble(at)
        else:
            found = self.dense.assemble(at) if self.sparsity is None else assemble_sparse(at, self.sparsity)
        if all(any(leaf.is_complex for leaf in side.leaves) for side in (at.inputs, at.outputs)):
            raise Refusal(
                "a complex result has no one Jacobian by a complex argument",
                "pass the real and imaginary parts as separate arguments, or use jvp.",
                [arguments.position_of(self.function)],
            )
        if watch is not None and self.sparsity is None:
            self.small = Small.after(at)
        return Answer(
            at.value, blocks(at.run, found, at.outputs, at.inputs) if self.sparsity is None else found
        )


def _make(
    operator: Callable[..., Any], f: Callable[..., Any] | None, mode: str | None, **given: object
) -> Any:
    """Without f, it is a decorator with these options."""
    return functools.partial(operator, **given) if f is None else Jacobian(operator, f, mode, given)


def jacfwd(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    sparsity: object = None,
    backend: str | None = None,
    parallel: bool | None = None,
) -> Any:
    """Like `jacobian`, by forward mode: one tangent for each element of the arguments."""
    return _make(
        jacfwd, f, "jvp", argnums=argnums, wrt=wrt, sparsity=sparsity, backend=backend, parallel=parallel
    )


def jacrev(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    sparsity: object = None,
    backend: str | None = None,
    parallel: bool | None = None,
) -> Any:
    """Like `jacobian`, by reverse mode: one cotangent for each element of the result."""
    return _make(
        jacrev, f, "vjp", argnums=argnums, wrt=wrt, sparsity=sparsity, backend=backend, parallel=parallel
    )


def jacobian(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    sparsity: object = None,
    backend: str | None = None,
    parallel: bool | None = None,
) -> Any:
    """A function with f's signature that returns f's Jacobian, of shape `output.shape + input.shape`.

    It picks the cheaper mode. A nested result gives its containers, with those of the arguments at each leaf.
    `sparsity` is a matrix that is nonzero wherever an entry may be, or "auto" to find that; the Jacobian is then
    a SciPy `csr_array`, over the flattened result and arguments. The other options are those of `grad`.
    """
    return _make(
        jacobian, f, None, argnums=argnums, wrt=wrt, sparsity=sparsity, backend=backend, parallel=parallel
    )


def hessian(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    sparsity: object = None,
    backend: str | None = None,
    parallel: bool | None = None,
) -> Any:
    """The Jacobian of f's gradient, by forward mode over reverse, with the options of `jacobian`."""
    return _make(
        hessian, f, "jvp", argnums=argnums, wrt=wrt, sparsity=sparsity, backend=backend, parallel=parallel
    )


@tracebacks.in_users_terms
def sparsity(
    f: Callable[..., Any], *args: object, argnums: int | Sequence[int] = 0, order: int = 1
) -> csr_array:
    """Where f's Jacobian at `args` may be nonzero, or with `order=2` its Hessian, as a boolean `csr_array`.

    It follows which elements each operation reads, and not their values, so an entry that happens to be zero counts.
    So do those of the other branches, and a row is full if the values choose the elements that it reads.
    """
    return _sparsity(None, sparsity, f, *args, argnums=argnums, order=order)


@handles(sparsity)
def _sparsity(
    outer: Calls | None,
    _: object,
    f: Callable[..., Any],
    *args: object,
    argnums: int | Sequence[int] = 0,
    order: int = 1,
) -> csr_array:
    if order not in (1, 2):
        raise UsageError(f"order must be 1 or 2, not {order!r}")
    derivative = (jacobian if order == 1 else hessian)(f, argnums)
    taken, keywords = derivative.completed(args, {})
    try:
        with Watch() as watch:
            at = Linearisation(derivative, None, derivative.point(taken, keywords), watch)
            with contextlib.nullcontext(keep_state(at)) if outer is None else rehearsing(at) as replay:
                pattern = pattern_of_all_branches(at, replay)
    finally:
        arguments.pass_back(args, taken)
    return pattern + pattern.T if order == 2 and pattern.shape[0] == pattern.shape[1] else pattern


operators(jacfwd, jacrev, jacobian, hessian)
