"""`sparsity="auto"`: keeps the pattern that it has found, and finds it again for a call that it does not fit."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from adjoint.driver.versions import versions_of
from adjoint.dynamic.debugging import setting
from adjoint.dynamic.ties.replay import REPLAY, Replay, is_translated
from adjoint.errors import Refusal, refuse
from adjoint.frontend.callees import Request
from adjoint.matrices.assembly import assemble_sparse
from adjoint.matrices.dependence import pattern_of
from adjoint.matrices.linear import Linearisation
from adjoint.matrices.sparsity import Misfit, Sparsity, scipy_sparse
from adjoint.runtime.ties import PROBE, TALLY, Probe

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_PADDING = 2
"""Old entries are kept, for a branch that comes back, unless they would multiply the size by more than this."""
WORTH_VECTORISING = 1000


class Widened(BaseException):
    """A neighbour of a tie has entries that the call's own pattern lacks. They must be compared entry by entry."""

    def __init__(self, pattern: csr_array) -> None:
        self.pattern = pattern

    def padded(self, matrix: csr_array) -> csr_array:
        rows, columns = self.pattern.tocoo().coords
        entries = np.asarray(matrix[rows, columns], matrix.dtype)
        return type(matrix)((entries, self.pattern.indices.copy(), self.pattern.indptr.copy()), matrix.shape)


@contextlib.contextmanager
def unseen(replay: Replay) -> Iterator[None]:
    """For one more run of f, from the state in which the call began."""
    probe, tally = PROBE.get() or Probe(most_iterations=sys.maxsize), TALLY.get()
    seeds = iter(() if tally is None else tally.seeds)
    with replay.unseen(), setting(PROBE, dataclasses.replace(probe, seeds=seeds)):
        replay.rewind()
        yield


class Rehearsal(Replay):
    """For a run that comes before the user's own, so that there is no record of what f got from outside."""

    def recorded(self, key: Hashable, make: Callable[[], Any]) -> Any:
        return None if key == ("builtins", "print") else self.refuse()

    def iterator(self, x: Iterator[Any]) -> Iterator[Any]:
        return x if is_translated(x) else self.refuse()

    def refuse(self) -> NoReturn:
        refuse(
            "inside another derivative, finding a sparsity pattern would repeat this step, which cannot be undone",
            "call `adjoint.sparsity` outside, and pass its result as `sparsity`.",
        )


@contextlib.contextmanager
def rehearsing(at: Linearisation) -> Iterator[Replay]:
    """Inside another derivative, which must see the run of f that counts."""
    with setting(TALLY, None), unseen(replay := Rehearsal(at.f, at.args, at.kwargs)):
        yield replay


class Found:
    """For the calls of one Jacobian. The first run of f in a call has its effects, and any other is unseen."""

    def __init__(self, mode: str | None) -> None:
        scipy_sparse()
        self.mode = mode
        self.known: Sparsity | None = None

    def assemble(self, at: Linearisation) -> csr_array:
        is_probe = at.jacobian.settings.is_probe
        if at.watch is None and not is_probe:
            with rehearsing(at):
                pattern = pattern_of(at)
            return assemble_sparse(at, self.learn(pattern))
        known = self.known
        if known is None or known.pattern.shape[1] != at.inputs.size:
            known = self.guess(at)
        if known is not None:
            if at.outer is not None:  # a limit, whose neighbours have been seen
                return assemble_sparse(at, known)
            at.compile(known.mode)
            if not at.is_repeatable:
                keep_state(at)
            with contextlib.suppress(Misfit):
                return assemble_sparse(at, known, is_guess=True)
            if not is_probe and known is not (guess := self.guess(at)) is not None:
                with contextlib.suppress(Misfit):
                    return assemble_sparse(at, guess, is_guess=True)
            replay = keep_state(at)
            with unseen(replay):
                pattern = pattern_of(at)
        else:
            known, replay, pattern = self.known, keep_state(at), pattern_of(at)
        if is_probe and known is not None:
            self.widen(known, pattern)
        sparsity = known if is_probe and known is not None else self.learn(pattern)
        with unseen(replay):
            if not (
                at.compile(sparsity.mode) and at.is_repeatable
            ):  # it must get from outside what that run got
                settings = dataclasses.replace(at.jacobian.settings, is_probe=True, analyses=False)
                at.jacobian, at.mode = at.jacobian.with_settings(settings), ""
            if (tally := TALLY.get()) is not None:
                tally.clear()
            return assemble_sparse(at, sparsity)

    def guess(self, at: Linearisation) -> Sparsity | None:
        """From f with its loops vectorised, which is far quicker to follow, but leaves out any custom rules."""
        if at.inputs.size < WORTH_VECTORISING or at.jacobian.settings.is_probe:
            return None
        if not (at.compile(self.mode or "jvp") and at.is_repeatable):
            return None
        settings = dataclasses.replace(at.jacobian.settings, backend="numpy", may_go_native=False)
        versions = versions_of(at.f, Request("call", ()), len(at.args), tuple(at.kwargs), settings)
        version, _ = versions.find(at.f, at.args, at.kwargs)
        if not version.is_pure or version.is_speculative or all(x.topic != "batch" for x in version.remarks):
            return None
        front = [at.f] if version.takes_function else []
        try:
            with setting(TALLY, None):
                return self.learn(pattern_of(at, f=functools.partial(_by_position, version.primal, *front)))
        except Refusal:
            return None

    def learn(self, pattern: csr_array) -> Sparsity:
        if (known := self.known) is not None and known.pattern.shape == pattern.shape:
            both = known.pattern + pattern
            if both.nnz == known.pattern.nnz <= MOST_PADDING * pattern.nnz:
                return known
            pattern = both if both.nnz <= MOST_PADDING * pattern.nnz else pattern
        return self.adopt(pattern)

    def adopt(self, pattern: csr_array) -> Sparsity:
        self.known = known = Sparsity(pattern, self.mode)
        known.is_audited = True  # it has been found, not given, and each call is probed
        return known

    def widen(self, known: Sparsity, pattern: csr_array) -> None:
        if known.pattern.shape == pattern.shape and (both := known.pattern + pattern).nnz > known.pattern.nnz:
            raise Widened(self.adopt(both).pattern)


def _by_position(f: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    return f(*args, *kwargs.values())


def keep_state(at: Linearisation) -> Replay:
    """Keeps what f is about to change, whether or not it may meet a tie."""
    if at.watch is not None:
        at.watch.before(None, at.f, at.args, at.kwargs)
    replay = REPLAY.get()
    assert replay is not None
    if at.version is not None and at.version.reason is None:
        for x in at.version.objects(None, at.f, (*at.args, *at.kwargs.values())) or ():
            replay.changing(x)
    return replay
