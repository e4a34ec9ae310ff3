"""The workers of this process. One kernel has them at a time, and any other runs all of its chunks itself."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import threading
from collections.abc import Callable
from types import FunctionType

import numpy as np

from adjoint.backends.kernel.loop_ir.interface import Parameter
from adjoint.backends.numba import jit
from adjoint.backends.numba.intrinsics.tasks import CLAIM, SHARE, TEAM_SIZE
from adjoint.backends.numba.launching import Compile, Native
from adjoint.backends.numba.threads.cores import thread_count, usable_cores
from adjoint.backends.numba.threads.dispatch import (
    DONE,
    PENALTY,
    SEAT,
    SPINS,
    WAKE,
    can_pause,
    dispatch,
    python_function,
)
from adjoint.runtime.locks import COMPILING

MOST_THREADS = 64
"""As many as a loop has chunks."""
PAUSES, LOOKS = 4_000, 100_000
"""Either keeps a worker spinning for about 0.1 ms."""
LONG_REST = 300_000_000
"""The work, of about 30 ms, that is done without a worker which other programs have kept from its core."""
ADDRESSES = (Parameter("number", "int64"),) * 2


def new_team(threads: int) -> np.ndarray:
    """The record that kernels know the pool by, and then a seat for each worker."""
    team = np.zeros(threads * SEAT, np.int64)
    team[[TEAM_SIZE, SHARE, CLAIM]] = 1, dispatch().share, dispatch().claim
    return team


@functools.cache
def lone_team() -> np.ndarray:
    return new_team(1)


def call_python(name: str, *args: int) -> int:
    """One of CPython's functions for threads. It keeps the GIL."""
    function = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, *[ctypes.c_ssize_t] * len(args))(python_function(name))
    return function(*args)


class Pool:
    def __init__(self) -> None:
        self.is_registered = False
        self.forget()

    def forget(self) -> None:
        """The child of a fork has none of its parent's workers."""
        self.lock, self.callers = threading.Lock(), set[int]()
        self.team, self.address, self.threads = np.zeros(SEAT, np.int64), 0, 1
        self.started_for: tuple[int, frozenset[int]] | None = None

    def run(self, kernel: Callable[..., object], args: tuple[object, ...], alone: int) -> object:
        """It passes the address of a team. The workers rest while there are several callers, which have the cores."""
        caller, is_first = threading.get_ident(), False
        try:
            self.callers.add(caller)
            if is_first := self.lock.acquire(blocking=False):
                cores = usable_cores()
                if self.started_for != (wanted := (thread_count(len(cores)), cores)):
                    self.start(*wanted)
            self.resize()
            return kernel(*args, self.address if is_first else alone)
        finally:
            if is_first:
                self.lock.release()
            self.callers.discard(caller)
            self.resize()

    def resize(self) -> None:
        team, threads = self.team, self.threads
        team[TEAM_SIZE] = min(threads, len(team) // SEAT) if len(self.callers) < 2 else 1

    def start(self, threads: int, cores: frozenset[int]) -> None:
        """They inherit this thread's affinity."""
        self.dismiss()
        if not self.is_registered and hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self.stop, after_in_child=self.forget)
        if not self.is_registered:
            atexit.register(self.stop)
        self.is_registered = True
        self.team = new_team(min(threads, MOST_THREADS))
        self.address = self.team.ctypes.data
        for seat in self.team.reshape(-1, SEAT)[1:]:
            if threads <= len(cores):  # otherwise they must take turns, and spinning would be in the way
                seat[[SPINS, PENALTY]] = PAUSES if can_pause() else LOOKS, LONG_REST
            for field in (WAKE, DONE):
                seat[field] = lock = call_python("PyThread_allocate_lock")
                call_python("PyThread_acquire_lock", lock, 1)
            started = call_python("PyThread_start_new_thread", dispatch().serve, seat.ctypes.data)
            if ctypes.c_long(started).value == -1:
                break  # the process may have no more
            self.threads += 1
        self.started_for = threads, cores

    def dismiss(self) -> None:
        self.started_for = None
        while self.threads > 1:
            self.threads -= 1
            seat = self.team[self.threads * SEAT :]
            ctypes.PYFUNCTYPE(None, ctypes.c_ssize_t)(dispatch().dismiss)(seat.ctypes.data)
            call_python("PyThread_free_lock", int(seat[WAKE]))

    def stop(self) -> None:
        """Unless they are at work. Python warns of a fork in a process that has threads."""
        if self.lock.acquire(blocking=False):
            try:
                self.dismiss()
            finally:
                self.lock.release()


POOL = Pool()


def with_threads(tasks: FunctionType) -> Compile:
    """What compiles a kernel whose parallel loops have their bodies in `tasks`. It is then called as any other is."""

    def compiled(function: FunctionType, takes: tuple[Parameter, ...]) -> Native:
        kernel, bodies = jit.compiled(function, takes + ADDRESSES), jit.compiled(tasks, ADDRESSES)
        (result,) = bodies.overloads.values()
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
        with COMPILING:
            alone = lone_team().ctypes.data
        return lambda *args: POOL.run(kernel, (*args, address), alone)

    return compiled
