"""Calls a kernel, and falls back on the same statements as NumPy when it gives up.

A kernel has no effect until it has succeeded, so it can always be run again: with more memory, compiled on
other assumptions, or as NumPy, which then raises the exception that f itself would.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numba.core.errors import NumbaError

from adjoint.backends.kernel.loop_ir.interface import Fixed, Parameter, Result
from adjoint.backends.numba import jit
from adjoint.backends.numba.intrinsics.checks import Mismatch, OutOfRoom, WrongGuess, WrongLength
from adjoint.backends.numba.intrinsics.memory import BLOCKS, LACKED, LIMIT, SLOTS
from adjoint.backends.numba.workspaces import LARGEST_KEPT, LEAST_WORKSPACE, Workspace, ample
from adjoint.errors import SlowLoopWarning, is_strict
from adjoint.runtime.interrupts import pass_on_from_handler
from adjoint.runtime.tapes import Tape, TapeOverflow, decode, encode

T = TypeVar("T")
Native: TypeAlias = Callable[..., Any]
"""Machine code. It takes a workspace and its sizes, and then the kernel's arguments."""
Compile: TypeAlias = Callable[[FunctionType, tuple[Parameter, ...]], Native]
MOST_VARIANTS = 6
PATIENCE, FEWEST_ELEMENTS = 32, 4096
"""A kernel that has no loop is not compiled until it has been called so often, or with so many elements."""
LONGEST_ROW, FEWEST_ROWS = 4, 16
"""An array with this many rows of at most this length, such as points in space, is compiled for that length."""
FAILURES = (ValueError, IndexError, ArithmeticError, NumbaError)
_workspaces: list[Workspace] = []
"""Those that no thread is using. Fresh memory costs more to touch than most kernels take to run."""


class Fault(Exception):
    """Numba has failed to compile a kernel."""


def outcome(build: Callable[[], T]) -> T | Exception:
    """What is compiled, or else the error to raise each time that it is wanted."""
    try:
        return build()
    except Exception as error:  # Numba's private names may have changed
        pass_on_from_handler(error)
        if isinstance(error, ValueError):
            return ValueError(*error.args)
        if is_strict():
            raise AssertionError("Numba rejected a kernel") from error
        return Fault(f"{type(error).__name__}: {error}".strip().partition("\n")[0])


def unwrapped(found: T | Exception) -> T:
    if isinstance(found, Exception):
        raise type(found)(*found.args)
    return found


class Variant:
    """One compiled form of a kernel."""

    def __init__(self, native: Native, takes: tuple[Parameter, ...], gives: tuple[Result, ...]) -> None:
        self.native, self.takes, self.gives = native, takes, gives
        self.sizes = np.zeros(SLOTS, np.int64)
        self.room = LEAST_WORKSPACE
        self.is_plain = all(x.form == "value" and not x.dtype for x in gives) and not any(
            x.is_list or x.is_exact or x.use != "read" for x in takes
        )
        """Whether the arguments and results may need no converting."""

    def run(self, args: Sequence[Any]) -> Any:
        try:
            workspace = _workspaces.pop()
        except IndexError:
            workspace = Workspace(self.room)
        try:
            results = self.native(workspace.memory, self.sizes, *args)
            if workspace.header[BLOCKS]:
                workspace = self.holding_tapes(workspace)
            return results
        except OutOfRoom:
            workspace = self.larger(workspace)
            raise
        except SystemError as error:  # Ctrl-C is seen as Numba wraps the results, and it wraps that too
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None
        finally:
            if workspace.header[BLOCKS]:  # it has failed
                workspace.free_blocks()
            if len(workspace.memory) <= LARGEST_KEPT:
                _workspaces.append(workspace)

    def larger(self, full: Workspace) -> Workspace:
        full.free_blocks()
        lacked = full.header[LACKED]
        if not lacked and self.sizes[0] > max(
            self.sizes[LIMIT], LARGEST_KEPT
        ):  # threads keep their tapes here
            lacked = int(self.sizes[0])
        if lacked:
            self.sizes[:LIMIT] = 0
            raise TapeOverflow(lacked) if lacked > self.sizes[LIMIT] else MemoryError("a tape cannot grow")
        least = max(self.room, 2 * len(full.memory), int(self.sizes[0]) * 2)
        for room in (least if least == self.room else ample(least, int(self.sizes[LIMIT])), least):
            with contextlib.suppress(MemoryError, ValueError):
                self.room = room
                return Workspace(room)
        self.room, self.sizes[:LIMIT] = LEAST_WORKSPACE, 0
        raise ValueError("its arrays do not fit in memory")

    def holding_tapes(self, old: Workspace) -> Workspace:
        """One in which the next call's tapes will fit, if that is small enough to be kept."""
        self.sizes[0] = room = old.free_blocks()
        if len(old.memory) < room <= LARGEST_KEPT:
            with contextlib.suppress(MemoryError):
                return Workspace(room)
        return old

    def call(self, args: Sequence[Any]) -> Any:
        while True:
            passed = [passed_as(arg, param) for arg, param in zip(args, self.takes)]
            try:
                returned = self.run([part for parts in passed for part in parts])
                break
            except OutOfRoom:
                continue
        for arg, parts, param in zip(args, passed, self.takes):
            if param.form == "array" and param.use == "write":
                arg[...] = parts[0]
        is_changed = [param.is_list and param.use != "read" for param in self.takes]
        is_single = [x.form for x in self.gives if x.form != "argument"] == ["value"] and not any(is_changed)
        values = iter([returned] if is_single else returned or ())
        args = [
            _updated(arg, values, x) if changed else arg
            for arg, x, changed in zip(args, self.takes, is_changed)
        ]
        results = [_result(x, values, args) for x in self.gives]
        return results[0] if len(results) == 1 else tuple(results)


def passed_as(arg: Any, param: Parameter) -> Sequence[object]:
    form, dtype, rank, use, is_exact = param
    if form == "number":
        if is_exact:
            _check_unrounded([arg], dtype)
        return [np.sctypeDict[dtype](arg)]
    if form == "shape":
        return [tuple(map(int, arg))]
    if form == "array":
        if use == "write" and not arg.flags.writeable:
            raise ValueError("an array is read-only")
        array = np.array(arg, dtype, order="C", copy=use == "write" or None)
        return [array if array.flags.aligned else array.copy()]
    if use == "push":
        return encode([], dtype, rank)
    if isinstance(arg, Tape):
        return arg.flat()
    _check_unrounded(arg if form == "list" and dtype in ("float32", "complex64") else [], dtype)
    elements, lengths = encode(arg, dtype, rank)
    if form != "tape" and rank and np.any(lengths.reshape(-1, rank) != lengths[:rank]):
        raise ValueError("the arrays in a list differ in shape")
    return elements, lengths


def _check_unrounded(numbers: list[complex], dtype: str) -> None:
    if any(type(x) in (int, float, complex) and np.dtype(dtype).type(x).item() != x for x in numbers):
        raise ValueError("a Python number would be rounded")


def _updated(arg: Any, values: Iterator[Any], param: Parameter) -> object:
    form, dtype, rank, use, _ = param
    if form != "tape":
        items = _list(values, form, dtype, rank)
        for k, (old, new) in enumerate(zip(arg, items)) if dtype == "float32" else ():
            if type(old) is float and old == new:  # it stays Python's
                items[k] = old
        arg[:] = items
        return arg
    tape = arg if isinstance(arg, Tape) else Tape(dtype, rank, encode(arg, dtype, rank))
    first, second = next(values), next(values)
    if use == "pop":
        elements, lengths = tape.flat()
        first, second = elements[:first], lengths[:second]
    tape.chunks = [*(tape.chunks if use == "push" else ()), (first, second)]
    return tape


def _result(result: Result, values: Iterator[Any], args: Sequence[object]) -> object:
    if result.form == "value":
        return np.dtype(result.dtype).type(next(values)) if result.dtype else next(values)
    if result.form == "argument":
        return args[result.position]
    return _list(values, result.form, result.dtype, result.rank)


def _list(values: Iterator[Any], form: str, dtype: str, rank: int) -> Any:
    chunk = next(values), next(values)
    if form == "tape":
        return Tape(dtype, rank, chunk)
    return chunk[0].tolist() if form == "floats" else decode(*chunk, dtype, rank)


class Kernel:
    """`function` is the native form of `fallback`. `loop` is the file and line of the first loop in it."""

    def __init__(
        self,
        function: FunctionType,
        fallback: Callable[..., object],
        takes: tuple[Parameter, ...],
        gives: tuple[Result, ...],
        loop: tuple[str, int] | None = None,
        compile: Compile | None = None,
    ) -> None:
        self.compile: Compile = compile or jit.compiled
        self.function, self.fallback, self.loop = function, fallback, loop
        self.takes, self.gives = takes, gives
        self.vary: Callable[[Fixed, bool], Variant] | None = None
        """Compiles it for some fixed lengths, with guesses or without."""
        self.lengths_to_fix: Callable[[Sequence[Any], Fixed], Fixed] | None = None
        """Adds those from which it computes a length of 1."""
        self.broadcasts: dict[Fixed, Fixed] = {}
        """What that has given, by all the lengths of the call."""
        self.constants: set[tuple[int, int]] = set()
        """The arguments and axes whose lengths are fixed in any case."""
        self.matrices: list[int] = []
        """The arguments that BLAS would multiply, in any layout, sooner than they could be copied for the kernel."""
        self.variants: dict[tuple[Fixed, bool], Variant | Exception] = {}
        self.key: tuple[Fixed, bool] | None = None
        self.latest: Variant | None = None
        self.fixes_rows = True
        self.patience = 0 if loop else PATIENCE
        self.limit = 2**62
        """The most bytes that its tapes may take."""
        self.on_failure: Callable[[Exception | None], None] | None = None
        """Takes the place of the warning. It is given the error if that was a fault, and no limit of kernels."""

    def __call__(self, *args: Any) -> Any:
        variant = self.latest
        if variant is not None and variant.is_plain:
            try:
                return variant.run(args)
            except TypeError as error:  # an array is not contiguous, and will hardly be the next time
                pass_on_from_handler(error)
                variant.is_plain = False
            except (*FAILURES, OutOfRoom, Fault) as error:
                pass_on_from_handler(error)
        if any(not args[k].flags.c_contiguous and args[k].size > FEWEST_ELEMENTS for k in self.matrices):
            return self.in_numpy(args)
        if self.patience and sum(getattr(arg, "size", 0) for arg in args) < FEWEST_ELEMENTS:
            self.patience -= 1
            return self.in_numpy(args)
        self.patience = 0
        key, tried, fault = self.key or (self.fixed(args, 2), True), set(), None
        while key not in tried:
            tried.add(key)
            try:
                result = (variant := self.variant(key)).call(args)
                self.key, self.latest = key, variant
                return result
            except FAILURES as error:
                pass_on_from_handler(error)
                reason, (fixed, guesses) = str(error), key
                if isinstance(error, WrongLength):
                    self.fixes_rows = False
                    key = self.fixed(args, 2), guesses
                elif isinstance(error, Mismatch) and fixed != (wanted := self.fixed_to_broadcast(args)):
                    key = wanted, guesses
                elif isinstance(error, (Mismatch, WrongGuess)):
                    key = fixed, False
            except Fault as error:
                reason, fault = "Numba cannot compile its kernel", error
        result = self.in_numpy(args)
        if self.on_failure is not None:
            self.on_failure(fault)
        elif self.loop is not None:
            (file, line), self.loop = self.loop, None
            warnings.warn_explicit(
                f"The loop at line {line} ran in Python: {reason}.", SlowLoopWarning, file, line
            )
        return result

    def in_numpy(self, args: Sequence[Any]) -> Any:
        with np.errstate(all="ignore"):
            return self.fallback(*args)

    def integers(self, args: Sequence[Any]) -> Fixed:
        """Every length and integer that it is given."""
        found: list[tuple[int, int, int]] = []
        for k, (arg, param) in enumerate(zip(args, self.takes)):
            if param.form in ("shape", "array"):
                found += [(k, axis, n) for axis, n in enumerate(arg if param.form == "shape" else arg.shape)]
            elif param.form == "number" and param.dtype == "int64":
                found.append((k, 0, int(arg)))
        return tuple(found)

    def fixed_to_broadcast(self, args: Sequence[Any]) -> Fixed:
        """To find them takes lowering the kernel again, which is not done at every call."""
        given, ones = self.integers(args), self.fixed(args, 1)
        for known in self.broadcasts.values():
            if {*ones} < {*known} <= {*given}:
                return known
        if given not in self.broadcasts and self.lengths_to_fix and len(self.broadcasts) < MOST_VARIANTS:
            self.broadcasts[given] = self.lengths_to_fix(args, ones)
        return self.broadcasts.get(given, ones)

    def fixed(self, args: Sequence[Any], least_rank: int) -> Fixed:
        """The lengths to compile for: those of 1, which broadcast, and those of short rows."""
        found = []
        for k, (arg, param) in enumerate(zip(args, self.takes)) if self.vary else ():
            shape: Sequence[int] = (
                arg if param.form == "shape" else arg.shape if param.form == "array" else ()
            )
            for axis, n in enumerate(shape):
                is_row = (
                    self.fixes_rows
                    and 0 < axis == len(shape) - 1
                    and 0 < n <= LONGEST_ROW
                    and shape[0] >= FEWEST_ROWS
                )
                if (is_row or (n == 1 and len(shape) >= least_rank)) and (k, axis) not in self.constants:
                    found.append((k, axis, n))
        return tuple(found)

    def variant(self, key: tuple[Fixed, bool]) -> Variant:
        if key not in self.variants:
            self.variants[key] = outcome(lambda: self.new_variant(key))
        (found := unwrapped(self.variants[key])).sizes[LIMIT] = self.limit
        return found

    def new_variant(self, key: tuple[Fixed, bool]) -> Variant:
        if key == ((), True):
            return Variant(self.compile(self.function, self.takes), self.takes, self.gives)
        if self.vary is None or len(self.variants) >= MOST_VARIANTS:
            raise ValueError("the shapes of its arrays are not those that it was compiled for")
        return self.vary(*key)
