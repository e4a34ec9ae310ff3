"""`jacfwd`, `jacrev`, `jacobian` and `hessian`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjoint.api.derivative import Partials, operators
from adjoint.diagnostics import tracebacks
from adjoint.driver import arguments
from adjoint.driver.compiler import Version
from adjoint.dynamic.calls import Calls
from adjoint.dynamic.custom_calls import modes_with_rules
from adjoint.errors import Refusal
from adjoint.frontend.callees import Request
from adjoint.matrices.audit import Audit
from adjoint.matrices.layout import blocks
from adjoint.matrices.linear import FEWEST_AT_ONCE, MOST_AT_ONCE, Linearisation, Seeds
from adjoint.matrices.sparsity import Sparsity
from adjoint.specialize.derivatives import nested
from adjoint.ties.question import Answer, Point
from adjoint.ties.watch import Watch


def unit_vectors(size: int) -> Seeds:
    return lambda start, stop: np.eye(stop - start, size, start)


class Jacobian(Partials):
    """A function with f's signature that returns arrays of shape `output.shape + input.shape`."""

    suffix = "jacobian"

    def __init__(self, operator: Any, f: Any, mode: str | None, **given: Any) -> None:
        """`mode` is "jvp", "vjp", or None for the cheaper."""
        super().__init__(operator, f, given)
        self.sparsity = None if given["sparsity"] is None else Sparsity(given["sparsity"], mode)
        self.mode = self.sparsity.mode if self.sparsity else mode
        self.options = self.selection.chosen, self.selection.single, mode, self.sparsity is None
        self._ruled: tuple[Version | None, str | None] = None, None
        self.is_tall = False
        """Whether the last result had more elements than the arguments."""

    def request(self, count: int, keywords: tuple[str, ...], mode: str | None = None) -> Request:
        mode = mode or self.mode or ("jvp" if self.is_tall else "vjp")
        return Request(mode, self.selection.targets(count, keywords), self.selection.single, batched=True)

    def version_for(self, mode: str, args: Any, kwargs: dict[str, Any]) -> Version:
        return self.prepare(args, kwargs, self.request(len(args), tuple(kwargs), mode))[0]

    def inline(self, s: Any, f: Any, args: Any, kwargs: Any) -> Any:
        if self.sparsity is not None:
            s.give_up("a sparse Jacobian is taken inside another function")
        return nested.jacobian(
            s, self.request(len(args), tuple(kwargs), self.mode or "vjp"), f, (args, kwargs)
        )

    @tracebacks.in_users_terms
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        taken, keywords = self.completed(args, kwargs)
        try:
            with Watch() as watch:
                answer = self.answer(None, self.point(taken, keywords), watch)
            return self.settled(watch, taken, keywords, answer).derivative
        finally:
            arguments.pass_back([*args, *kwargs.values()], [*taken, *keywords.values()])

    def generally(self, outer: Calls | None, args: Any, kwargs: Any) -> Any:
        taken, keywords = self.completed(args, kwargs)
        try:
            return self.answer(outer, self.point(taken, keywords)).derivative
        finally:
            arguments.pass_back([*args, *kwargs.values()], [*taken, *keywords.values()])

    def answer(self, outer: Calls | None, point: Point, watch: Watch | None = None) -> Answer:
        _, args, kwargs, _ = point if outer is None else point.nudged(outer)
        at = Linearisation(self, outer, args, kwargs, watch)
        found = self.dense(at) if self.sparsity is None else self.sparse(at, self.sparsity)
        if all(any(leaf.is_complex for leaf in side.leaves) for side in (at.inputs, at.outputs)):
            raise Refusal(
                "a complex result has no one Jacobian by a complex argument",
                "pass the real and imaginary parts as separate arguments, or use jvp.",
                [arguments.position_of(self.function)],
            )
        return Answer(
            at.value, blocks(at.run, found, at.outputs, at.inputs) if self.sparsity is None else found
        )

    def dense(self, at: Linearisation) -> np.ndarray:
        size = at.inputs.size
        mode = self.mode or ("jvp" if self.is_tall or size <= FEWEST_AT_ONCE else "vjp")
        fixed = self.mode or self.mode_of_rules(at, at.compile(mode))
        mode = fixed or mode
        # Unless f may run again, all tangents are held at once, and for many the reverse is leaner.
        if mode == "jvp" and size and (at.compile(mode) and at.is_repeatable or size <= MOST_AT_ONCE):
            found = at.push(unit_vectors(size), size).T
        else:
            pull = at.primal()
            if fixed is None and at.outputs.size > 2 * size > 0 and at.is_repeatable and at.compile("jvp"):
                found = at.push(unit_vectors(size), size).T
            else:
                found = pull(unit_vectors(at.outputs.size), at.outputs.size)
        self.is_tall = at.outputs.size >= size
        return found

    def mode_of_rules(self, at: Linearisation, is_specialised: bool) -> str | None:
        """A user's rule may clip, or call compiled code, and then only its own mode will do."""
        if not is_specialised or self._ruled[0] is not at.version:
            modes = modes_with_rules(self.function, at.args, at.kwargs)
            self._ruled = at.version, max(modes, default=None)
        return self._ruled[1]

    def sparse(self, at: Linearisation, sparsity: Sparsity) -> Any:
        sparsity.check_size(1, at.inputs.size)
        sizes = at.input_sizes()  # before f may write to its arguments
        multiply = at.push if sparsity.mode == "jvp" else at.primal()
        may_repeat = sparsity.mode == "vjp" or (at.compile("jvp") and at.is_repeatable)
        if sparsity.mode == "vjp":
            sparsity.check_size(0, at.outputs.size)
        audit = Audit(sparsity, multiply, sizes, may_repeat)
        compressed = audit.compress()
        sparsity.check_size(0, at.outputs.size)
        leaves = [*at.inputs.leaves, *at.outputs.leaves]
        if any(leaf.is_complex for leaf in leaves):
            where = [arguments.position_of(self.function)]
            raise Refusal(
                "a sparse Jacobian has complex numbers", "split them into real and imaginary parts.", where
            )
        dtype = np.result_type(np.float16, *(leaf.dtype for leaf in at.inputs.leaves))
        found = sparsity.recover(at.run, compressed, dtype)
        precision = max((float(np.finfo(leaf.dtype).eps) for leaf in leaves), default=0.0)
        audit.check(compressed, found, precision, is_exact=at.compile(sparsity.mode))
        return found


class Hessian(Jacobian):
    """The Jacobian of the gradient, by forward mode over reverse."""

    suffix = "hessian"

    def __init__(self, f: Any, **given: Any) -> None:
        super().__init__(hessian, f, "jvp", **given)
        self.first = Jacobian(jacrev, f, "vjp", **given | {"sparsity": None})
        self.first.suffix = "grad"

    @property
    def subject(self) -> Any:
        return self.first

    def inline(self, s: Any, f: Any, args: Any, kwargs: Any) -> Any:
        return super().inline(s, nested.applied(self.first, f), args, kwargs)


def jacfwd(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    sparsity: Any = None,
    backend: str | None = None,
    parallel: bool = False,
) -> Any:
    """Like `jacobian`, by forward mode: one tangent for each element of the arguments."""
    given = {"argnums": argnums, "wrt": wrt, "sparsity": sparsity, "backend": backend, "parallel": parallel}
    return functools.partial(jacfwd, **given) if f is None else Jacobian(jacfwd, f, "jvp", **given)


def jacrev(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    sparsity: Any = None,
    backend: str | None = None,
    parallel: bool = False,
) -> Any:
    """Like `jacobian`, by reverse mode: one cotangent for each element of the result."""
    given = {"argnums": argnums, "wrt": wrt, "sparsity": sparsity, "backend": backend, "parallel": parallel}
    return functools.partial(jacrev, **given) if f is None else Jacobian(jacrev, f, "vjp", **given)


def jacobian(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    sparsity: Any = None,
    backend: str | None = None,
    parallel: bool = False,
) -> Any:
    """A function with f's signature that returns f's Jacobian, of shape `output.shape + input.shape`.

    It picks the cheaper mode. A nested result gives its containers, with those of the arguments at each leaf.
    `sparsity` is a matrix that is nonzero wherever an entry may be; the Jacobian is then a SciPy `csr_array`,
    over the flattened result and arguments. The other options are those of `grad`.
    """
    given = {"argnums": argnums, "wrt": wrt, "sparsity": sparsity, "backend": backend, "parallel": parallel}
    return functools.partial(jacobian, **given) if f is None else Jacobian(jacobian, f, None, **given)


def hessian(
    f: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    sparsity: Any = None,
    backend: str | None = None,
    parallel: bool = False,
) -> Any:
    """The Jacobian of f's gradient, with the options of `jacobian`."""
    given = {"argnums": argnums, "wrt": wrt, "sparsity": sparsity, "backend": backend, "parallel": parallel}
    return functools.partial(hessian, **given) if f is None else Hessian(f, **given)


operators(jacfwd, jacrev, jacobian, hessian)
