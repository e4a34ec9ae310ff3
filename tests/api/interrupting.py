"""Presses Ctrl-C at a chosen moment, and notes what a run may leave changed in the process."""

import gc
import os
import signal
import sys
import traceback
import warnings

import numpy as np

from adjoint.dynamic.debugging import DEBUGGING
from adjoint.runtime.locks import COMPILING

THOROUGHNESS = 20 if os.environ.get("ADJOINT_ALL_TESTS") else 1


class Keyboard:
    """Counts the moments at which Python looks for a signal, and raises at one of them.

    Those are the start of a function, the return of a built-in, and the end of a pass of a loop.
    """

    def __init__(self, moment=None, only=lambda frame: True):
        self.moment, self.only, self.count, self.lines = moment, only, 0, {}

    def run(self, work):
        """Says whether the work was interrupted."""
        tracer, profiler = sys.gettrace(), sys.getprofile()
        try:
            try:
                sys.settrace(self.trace)
                sys.setprofile(self.profile)
                work()
            finally:
                sys.setprofile(profiler)
                sys.settrace(tracer)
        except KeyboardInterrupt:
            return True
        return False

    def tick(self, frame):
        if frame.f_code.co_filename != __file__ and self.only(frame):
            self.count += 1
            if self.count - 1 == self.moment and not is_setting_a_handler(frame):
                raise KeyboardInterrupt

    def profile(self, frame, event, _):
        if event in ("call", "c_return"):
            self.tick(frame)

    def trace(self, frame, event, _):
        if not is_generated(frame):
            return None
        if event == "line" and frame.f_lasti < self.lines.get(id(frame), 0):
            self.tick(frame)
        self.lines[id(frame)] = frame.f_lasti
        return self.trace


def is_generated(frame):
    return frame.f_code.co_filename.startswith("<adjoint")


def is_setting_a_handler(frame):
    """There a real signal would be held."""
    return any(outer.f_code.co_name == "interrupts_held" for outer, _ in traceback.walk_stack(frame))


def moments(work, most, only=lambda frame: True):
    """Some of the moments of this work, evenly spread."""
    (keyboard := Keyboard(None, only)).run(work)
    assert keyboard.count
    return sorted({*np.linspace(0, keyboard.count - 1, most * THOROUGHNESS + 2)[1:-1].astype(int).tolist()})


def process_state():
    return {
        "collector": gc.isenabled(),
        "recursion limit": sys.getrecursionlimit(),
        "floating-point errors": np.geterr(),
        "warning filters": list(warnings.filters),
        "compiler's lock": COMPILING._is_owned(),
        "handler": signal.getsignal(signal.SIGINT),
        "debugging": DEBUGGING.get(),
    }
