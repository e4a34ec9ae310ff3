"""The options of one compilation. They are part of the version cache's key, so none may be kept elsewhere."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from adjoint.analysis.profile import Profile, Profiled, Unprofiled
from adjoint.errors import NotStatic
from adjoint.runtime.budgets import Depth
from adjoint.runtime.exits import OutputGate


@dataclass(frozen=True)
class Settings:
    backend: str = "numpy"
    analyses: bool = True
    parallel: bool | None = None
    """Whether kernels use threads. With None, they do where the work pays for that."""
    memory: int | None = None
    """The most bytes that may be saved for the pullback. None is a share of what the process may use."""
    may_go_native: bool = False
    """No back end was named, so `tiers` chooses one. A call that runs a loop under `numba.njit` starts on Numba."""
    setbacks: int = 0
    """How often it has gone back from native code to NumPy."""
    is_one_kernel: bool = False
    """It is for a caller under `numba.njit`, or for a solver, so compiling stops at the finished IR."""
    is_measured: bool = False
    """The primal must return what it saves, even where one kernel could run the pullback too."""
    may_tune_loops: bool = True
    """Python's floats, array operations and peeling speed up loops, but need other versions to fall back on."""
    pulls_later: bool = False
    """The pullback runs after the call has returned, so the primal must note every tie itself."""
    is_probe: bool = False
    """It is for a run at a neighbouring point, which the user does not see."""
    is_exact: bool = False
    """Of a probe: no product is relaxed, and an infinite slope counts as 0."""
    skipped: frozenset[str] = frozenset()
    """The names of the optional passes that are switched off."""
    oversized: frozenset[object] = frozenset()
    """The blocks that have proved too large to inline. General code tries each callee, and must not overrun at each."""
    speculates: bool = True
    """Whether whoever runs the code can handle a side exit."""
    is_profiling: bool = False
    """The next call will be compiled whole, so this one and its probes compile only what they must."""
    checkpoint_depth: Depth = Depth.NONE
    """Which loops to checkpoint, since a call has outgrown its budget with fewer."""
    gate: OutputGate | None = field(default=None, compare=False)
    """It knows what that call had printed."""
    profile: Profile | None = field(default=None, compare=False)
    """Of the function that a general run is for. It is no part of the key, since it only gives hints."""

    @property
    def takes_profile(self) -> bool:
        return self.is_profiling and not self.is_probe

    def after(self, failure: NotStatic | None) -> Settings:
        """For the general run that follows a failure to specialise."""
        settings = self
        if isinstance(failure, Profiled):
            is_profiling = isinstance(failure, Unprofiled) and not self.is_probe
            settings = replace(self, is_profiling=is_profiling, profile=failure.profile)
        if failure is None or failure.oversized <= self.oversized:
            return settings
        return replace(settings, oversized=self.oversized | failure.oversized)
