"""What follows when speculative code takes a side exit."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from adjoint.analysis.profile import Profile, Profiled, Unprofiled
from adjoint.driver.compiled import Version
from adjoint.errors import NotStatic
from adjoint.runtime.exits import SideExit
from adjoint.runtime.ties import PROBE

RAISED = "an exception is raised where none was expected"


class Miss(NamedTuple):
    """An assumption that has failed, and how to keep the next version from making it."""

    reason: NotStatic
    learn: Callable[[], None]


def _miss(version: Version, profile: Profile, case: int | Miss | None) -> Miss:
    """`case` is the number of an arm that was left out, or None for an exception."""
    if case is None:
        return Miss(NotStatic(RAISED), profile.note_error)
    if isinstance(case, int):
        block, reason = version.exits[case]
        return Miss(reason, partial(profile.exited.add, id(block)))
    return case


def after_exit(version: Version, exit: SideExit, is_profiled: bool = True) -> Version:
    """The general version for the call that has exited. The next call is compiled again, with what is learnt.

    If the general run `is_profiled`, that waits for its end: one that raises has shown no new way through f.
    """
    (case,), profile = exit.args, version.profile
    assert profile is not None
    miss = _miss(version, profile, case)
    failure = miss.reason

    def learn() -> None:
        if version.former_guard is None:
            miss.learn()
            profile.exits += 1
            version.retire()

    if PROBE.get() is not None:  # the user's own calls may never come this way
        return Version(reason=Profiled(failure, profile))
    if not is_profiled:
        learn()
        return Version(reason=failure)
    profile.on_run = learn
    return Version(reason=Unprofiled(failure, profile), profile=profile)
