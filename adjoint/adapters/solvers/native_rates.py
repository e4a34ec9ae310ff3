"""The right-hand side for a derivative as one native function, once the solves so far have paid for compiling it.

The callback's derivative is compiled as far as its IR. Formulas are then inlined around it, which read the solver's
unknowns and write the result. A call that gives up, meets a tie or is not finite is made again in Python.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adjoint.adapters.solvers.callback_versions import CALLS_PER_CALL, Compiled
from adjoint.adapters.solvers.integrands import Rhs
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.driver import tiers
from adjoint.driver.compiled import Version
from adjoint.errors import NotStatic
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Const, Function, Op, Var, pack_items, substitute
from adjoint.ir.types import Number, Seq, with_sizes
from adjoint.runtime.locks import COMPILING
from adjoint.specialize.entry import Program
from adjoint.specialize.formulas import Inliner

if TYPE_CHECKING:
    from adjoint.backends.numba.repeated import Repeated

DOUBLE = np.dtype(float)
LARGEST = 20_000
"""With more unknowns, what a call itself costs does not matter, and ordinary kernels can use threads."""
Form = Callable[..., Atom]
"""Writes a right-hand side in a `Frame`, given a variable for each of its tables. Returns the result."""


class Frame:
    """The statements of a callback's derivative, and a place to write those around them."""

    def __init__(self, program: Program, state: int | None, own: int | None) -> None:
        """`state` says where the callback takes its state, and `own` which of its active values that is."""
        self.function, self.seeds, self.paths = program.function, program.seeds, program.output_paths
        self.first, self.state, self.own = int(program.takes_function), state, own
        self.inliner = Inliner(generated=False)
        self.out, self.t, self.z = map(_parameter, (np.zeros(0), 0.0, np.zeros(0)))

    def inline(self, formula: Callable[..., object], *args: Atom) -> Any:
        return self.inliner.inline(formula, args, {})

    def call(self, y: Atom, seeds: dict[Var, Atom]) -> Any:
        """Gives its result."""
        body, inputs = self.function.body, self.function.params[self.first :]
        given = [self.t] if self.state is None else [self.t, y] if self.state else [y, self.t]
        substitute(body, dict(zip(inputs, given)) | seeds)
        self.inliner.builder.stmts += [x for x in body.stmts if not (type(x) is Op and x.fn is ops.boundary)]
        return body.outs[0]

    def filled(self, form: Form, examples: Sequence[object]) -> Function:
        """It takes the tables, the result, what the derivative does, the time and the unknowns."""
        tables = [*map(_parameter, examples)]
        is_good = self.inline(_is_finite, form(self, *tables))
        params = [*tables, self.out, *self.function.params, self.t, self.z]
        return Function(self.function.name, params, Block(self.inliner.builder.stmts, [is_good]))


def _parameter(example: Any) -> Var:
    is_array = isinstance(example, np.ndarray)
    scalar = example.dtype.type if is_array else np.float64 if type(example) is float else int
    return Var(with_sizes(Number(frozenset({scalar}), (None,) * np.ndim(example), is_array)))


def _is_finite(out: np.ndarray) -> Any:
    return np.isfinite(np.sum(out))


def _head(z: np.ndarray, n: int) -> np.ndarray:
    return z[:n]


def _item(x: Any, k: Any) -> Any:
    return x[k]


def by_partials(frame: Frame, n: Var, first: Var, paths: Var, directions: Var) -> Atom:
    """`paths` has the input and the entry of each partial derivative. The state's inputs start at `first`."""
    values = frame.call(frame.inline(_head, frame.z, n), {})
    return frame.inline(_products, frame.out, frame.z, values, n, first, paths, directions)


def _products(
    out: np.ndarray, z: np.ndarray, found: Any, n: int, first: int, paths: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    values = np.array(found, np.float64)
    width = len(values) - len(paths)
    out[:width] = values[len(paths) :]
    out[width:] = 0.0
    for k in range(len(paths)):
        j, entry, slope = paths[k, 0], paths[k, 1], values[k]
        for d in range(len(directions)):
            seed = z[(d + 1) * n + j - first] if first <= j < first + n else directions[d, j]
            out[(d + 1) * width + entry] += slope * seed
    return out


def by_value(frame: Frame, n: Var, width: Var) -> Atom:
    return frame.inline(_start, frame.out, frame.call(frame.inline(_head, frame.z, n), {}), width)


def by_tangents(frame: Frame, n: Var, width: Var) -> Atom:
    """Of a batch."""
    count, *seeds = frame.seeds
    moved = {} if frame.own is None else {seeds[frame.own]: frame.inline(_rows, frame.z, count, n)}
    value, tangents = frame.call(frame.inline(_head, frame.z, n), moved).items
    out = frame.inline(_start, frame.out, value, width)
    for path, tangent in zip(frame.paths, pack_items(tangents)):
        if path:
            out = frame.inline(_put_column, out, tangent, width, *map(Const, path))
        else:
            out = frame.inline(_put_columns if type(tangent.type) is Seq else _put_rows, out, tangent, width)
    return out


def by_tangent(frame: Frame, n: Var, width: Var) -> Atom:
    moved = {} if frame.own is None else {frame.seeds[frame.own]: frame.inline(_tail, frame.z, n)}
    value, tangents = frame.call(frame.inline(_head, frame.z, n), moved).items
    out = frame.inline(_start, frame.out, value, width)
    for path, tangent in zip(frame.paths, pack_items(tangents)):
        out = frame.inline(_put_entry if path else _put_rows, out, tangent, width, *map(Const, path))
    return out


def _tail(z: np.ndarray, n: int) -> np.ndarray:
    return z[n:]


def _put_entry(out: np.ndarray, tangent: float, width: int, entry: int) -> np.ndarray:
    out[width + entry] = tangent
    return out


def _rows(z: np.ndarray, count: int, n: int) -> np.ndarray:
    return z[n:].reshape(count, n)


def _start(out: np.ndarray, value: Any, width: int) -> np.ndarray:
    out[:width] = np.asarray(value, np.float64)
    out[width:] = 0.0
    return out


def _put_column(out: np.ndarray, column: np.ndarray, width: int, entry: int) -> np.ndarray:
    for d in range(len(column)):
        out[(d + 1) * width + entry] = column[d]
    return out


def _put_columns(out: np.ndarray, columns: list[np.ndarray], width: int) -> np.ndarray:
    for entry in range(len(columns)):
        out = _put_column(out, columns[entry], width, entry)
    return out


def _put_rows(out: np.ndarray, rows: np.ndarray, width: int) -> np.ndarray:
    out[width:] = np.ravel(np.asarray(rows))
    return out


def by_pullback(frame: Frame, edges: Var, terms: Var, places: Var) -> Atom:
    """The adjoint equation along a `Path`. `places` says to which unknown each number of the pullback is added."""
    y = frame.inline(_on_path, frame.t, edges, terms)
    costate, seeds = frame.inline(_negated, frame.z, y), {}
    for path, seed in zip(frame.paths, frame.seeds):
        part = frame.inline(_item, costate, *map(Const, path)) if path else costate
        seeds[seed] = frame.inline(list, part) if type(seed.type) is Seq else part
    return frame.inline(_scattered, frame.out, frame.call(y, seeds).items[1], places)


def _on_path(t: float, edges: np.ndarray, terms: np.ndarray) -> np.ndarray:
    low, high = 0, len(terms)
    while high - low > 1:
        middle = (low + high) // 2
        if (t - edges[middle]) * np.sign(edges[-1] - edges[0]) < 0:
            high = middle
        else:
            low = middle
    share, y = (t - edges[low]) / (edges[low + 1] - edges[low]), np.zeros(terms.shape[2])
    for power in range(terms.shape[1] - 1, -1, -1):
        y[:] = y * share + terms[low, power]
    return y


def _negated(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    return -z[: len(y)]


def _scattered(out: np.ndarray, parts: Any, places: np.ndarray) -> np.ndarray:
    out[:], start = 0.0, 0
    for part in parts:
        flat = np.ravel(np.asarray(part))
        for k in range(len(flat)):
            if places[start + k] >= 0:
                out[places[start + k]] += flat[k]
        start += len(flat)
    return out


class Native:
    """What a version of a callback's derivative has cost in Python, and its native form once that has paid."""

    def __init__(self) -> None:
        self.spent, self.is_tried = 0.0, False
        self.compiled: tuple[Version, Repeated] | None = None

    def is_due(self, version: Version, cost: float) -> bool:
        """`cost` is what one more solve spends in Python, beside what the version's own meters count."""
        self.spent += cost
        spent = self.spent + sum(meter.used for meter in version.meters if meter.left < np.inf)
        has_paid = bool(version.kernels) and version.settings.may_go_native
        return has_paid or spent >= tiers.price_of(len(version.output_paths), version.settings)

    def build(self, code: Compiled, form: Form, tables: Sequence[object]) -> None:
        from adjoint.backends.numba.repeated import Repeated  # it imports Numba

        program = (version := code.as_one_kernel()).program
        if program is not None and program.output_paths == code.version.output_paths:
            frame = Frame(program, code.integrand.state, code.own)
            self.compiled = version, Repeated(frame.filled(form, tables), frame.out, 2)
            for meter in code.version.meters:
                meter.stop()


@functools.lru_cache(256)
def native_of(version: Version) -> Native:
    return Native()


def native(
    code: Compiled,
    form: Form,
    tables: Sequence[object],
    seeds: Callable[[], Sequence[object]],
    size: int,
    overhead: float,
    slow: Callable[[], Rhs],
) -> Rhs | None:
    """`size` is that of the result. `overhead` is what a call of the `slow` form spends in Python, in nanoseconds."""
    version, state, integrand = code.version, native_of(code.version), code.integrand
    if not code.may_go_native or version.settings.is_probe or version.is_nested or size > LARGEST:
        return None
    if not code.is_double:
        return None
    if not state.is_tried and state.is_due(version, overhead * CALLS_PER_CALL * integrand.calls):
        with COMPILING, contextlib.suppress(NotStatic, Unsupported):
            was_tried, state.is_tried = state.is_tried, True
            if not was_tried and tiers.import_numba() is None:
                state.build(code, form, tables)
    if state.compiled is None or not code.fits(state.compiled[0]):
        return None
    (own, kernel), out = state.compiled, np.empty(size)
    first = [integrand.function] * bool(own.program and own.program.takes_function)
    inputs = integrand.inputs(*integrand.example)
    if (call := kernel.bind(*tables, out, *first, *inputs, *integrand.args, *seeds())) is None:
        return None
    slow, errors, strides = functools.cache(slow), kernel.errors, np.zeros(integrand.size).strides

    def rhs(t: float, z: np.ndarray) -> np.ndarray:
        try:
            if z.strides == strides and z.dtype is DOUBLE and call(t, z):
                return out
        except errors:
            pass
        return slow()(t, z)

    return rhs
