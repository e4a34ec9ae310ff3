"""Chooses the back end where the user has not: NumPy first, and native code once that has paid for itself.

As in renting skis, it compiles when the time that native code would have saved reaches the time that compiling
takes. Both are estimated from the IR, in nanoseconds, so the same script always switches at the same call.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from dataclasses import replace

from adjoint.driver.compiled import Compile, GuardArgs, Version
from adjoint.driver.meters import Meter
from adjoint.driver.settings import Settings
from adjoint.driver.slow_loops import suggest_numba, warn_of_fault
from adjoint.errors import Position
from adjoint.runtime.interrupts import interrupts_held
from adjoint.runtime.ties import PROBE

LEAST_PRICE, PRICE_OF_AN_OPERATION = 4 * 10**8, 10**6
LONG_RUN = 5 * 10**9
"""Without Numba, nothing is said until so much could have been saved."""
MOST_LEFT_IN_PYTHON = 0.7
"""A native version must cut the overhead to this share, since its Python is less tuned."""


def price_of(operations: int, settings: Settings) -> int:
    return (LEAST_PRICE + PRICE_OF_AN_OPERATION * operations) * 4**settings.setbacks


def import_numba() -> Exception | None:
    try:
        with interrupts_held():
            importlib.import_module("numba")
    except Exception as error:  # a release that does not fit NumPy or llvmlite raises all sorts
        return error
    return None


def on_paid(version: Version, name: str, where: Position | None, meter: Meter) -> bool:
    """Retires a version on NumPy whose work has paid for compiling. Says whether to leave it at once."""
    if PROBE.get() is not None and not version.settings.is_probe:  # a probe repeats the user's call
        return False
    error, saved = import_numba(), meter.used
    each = saved / meter.calls if meter.calls > 1 else None
    if error is not None and saved < LONG_RUN:
        meter.allow(LONG_RUN)
        return False
    meter.stop()
    if error is None:
        version.replace_by(functools.partial(_native, version, name, each))
    else:
        version.recompile_with(replace(version.settings, may_go_native=False))
        suggest_numba(name, where, saved / 10**9, error)
    return error is None


def _native(old: Version, name: str, counted: float | None, compile_for: Compile, call: GuardArgs) -> Version:
    """`counted` is the mean overhead of the calls so far, if counters have measured that."""
    version = compile_for(replace(old.settings, backend="numba"))
    if version.settings.backend != "numba" and version.reason is None:  # as under `np.errstate(all="raise")`
        return version
    if not (version.kernels and _is_better(version.overhead(*call), old.overhead(*call), counted)):
        return compile_for(replace(old.settings, may_go_native=False))
    for kernel in version.kernels:
        kernel.on_failure = functools.partial(_go_back, version, name)
    return version


def _is_better(new: Sequence[int], old: Sequence[int], counted: float | None) -> bool:
    """Where loops of unknown length stay in Python, both sides go by the same guesses."""
    (known, left), (known_before, before) = new, old
    if known == left and known_before != before:
        return counted is None or left <= MOST_LEFT_IN_PYTHON * counted  # one call has paid by itself
    return left <= MOST_LEFT_IN_PYTHON * before


def _go_back(version: Version, name: str, fault: Exception | None) -> None:
    """A kernel has given up. Unless that was a fault, native code is tried again after four times the work."""
    settings = replace(version.settings, backend="numpy", may_go_native=fault is None)
    version.recompile_with(replace(settings, setbacks=settings.setbacks + 1))
    if fault is not None:
        warn_of_fault(name, f"Numba failed on a kernel ({fault})")
