"""Routines: f and its derivatives, as functions from flat arrays to flat arrays.

The derivative of a routine is another routine, so a framework needs only one operation for every mode and
order. A framework asks for f's value and for its derivative at different times, and passes only arrays between
the two. So the last output of f is a *ticket*, which is the last input of each derivative. It holds a serial
number, which finds the saved pullback, and a checksum of the value.
"""

from __future__ import annotations

import itertools
import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from adjoint.api.products import jvp, vjp
from adjoint.bridges.differentiated import Applied, Function, Pulled, Pushed, Values, parted
from adjoint.bridges.forms import (
    Builder,
    Form,
    Spec,
    check_result,
    entries,
    name_at,
    named,
    private_copy,
    split,
)
from adjoint.diagnostics.copies import draws_undone
from adjoint.diagnostics.tracebacks import in_users_terms
from adjoint.driver.arguments import position_of
from adjoint.errors import Refusal, UsageError
from adjoint.frontend.callees import name_of

T = TypeVar("T")
Arrays = Sequence[np.ndarray]
Positions = tuple[int, ...]
TICKET = Spec((2,), np.dtype(np.int32))
MOST_WAITING = 32
"""Pullbacks that are kept for a ticket that may never come back. For an older one, f is run again."""
GIVE_THE_SHAPE = "give `result_shape`, an example of the result"
_serials = itertools.count()


class Options(NamedTuple):
    backend: str | None = None
    parallel: bool | None = None
    memory: float | None = None
    result_shape: Any = None


class Saved(NamedTuple):
    moving: Positions
    pullback: Callable[[object], tuple[Any, ...]]


class Call:
    """One call of f in a framework's program, which may run many times: all but the values of its arrays."""

    def __init__(
        self, f: Callable[..., Any], options: Options, build: Builder, constants: Values, inputs: list[Spec]
    ) -> None:
        self.function, self.name = Applied(f, build), name_of(f)
        self.options, self.constants, self.inputs = options, private_copy(constants), inputs
        floats = [np.finfo(spec.dtype).dtype for spec in inputs if spec.is_inexact]
        self.real = np.result_type(*floats) if floats else None
        self.form: Form | None = None
        self.known: dict[int, Any] = {}
        """Values to use in place of made-up ones, by position."""
        self.waiting: dict[bytes, Saved] = {}
        self.last_pulled: dict[bytes, Saved] = {}
        self.confirmed = b""

    @classmethod
    def of(
        cls,
        f: Callable[..., Any],
        options: Options,
        arguments: tuple[Sequence[object], dict[str, object]],
        kind: type,
        taken: Callable[[Any], tuple[Any, Spec]],
    ) -> tuple[Call, list[Any]]:
        """The call and its arrays, which are the instances of `kind`, as `taken` converts them."""
        build, found, constants = split(arguments, lambda x: isinstance(x, kind))
        pairs = [*map(taken, found)]
        call = cls(f, options, build, constants, [spec for _, spec in pairs])
        if (like := options.result_shape) is not None:
            if callable(like) and not hasattr(like, "shape"):
                like = like(*arguments[0], **arguments[1])
            is_shape = type(like) is tuple and all(n is None or type(n) is int for n in like)
            call.form = Form(Spec(like, np.dtype(float)) if is_shape else like, call.real)
        return call, [x for x, _ in pairs]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"waiting": {}, "last_pulled": {}}

    def forget(self) -> None:
        self.waiting, self.last_pulled = {}, {}

    def values(self, arrays: Iterable[object]) -> Values:
        """Copies, which f may write to and a pullback may keep. Rank 0 becomes a scalar."""
        copies = (np.array(x, order="C") for x in arrays)
        return private_copy(self.constants) | named(x if x.ndim else x[()] for x in copies)

    def expected(self) -> Form:
        """If f has not run yet, it is run on made-up values."""
        if self.form is None:
            examples = [self.known[k] if k in self.known else x.example() for k, x in enumerate(self.inputs)]
            try:
                with draws_undone(), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    result = self.function({}, self.values(examples))
            except Exception as error:
                shown = ", ".join(str(Spec(x.shape, x.dtype)) for x in map(np.asarray, examples))
                raise UsageError(
                    f"to find the shape of its result, {self.name} was run on made-up arrays ({shown}), "
                    f"and raised {error!r}\nWay out: if real values would not raise that, {GIVE_THE_SHAPE}."
                ) from error
            self.flatten(result)
        assert self.form is not None
        return self.form

    def flatten(self, result: object) -> list[np.ndarray]:
        check_result(result, self.name)
        if self.form is None:
            self.form = Form(result, self.real)
        elif difference := self.form.difference(result):
            raise UsageError(
                f"{self.name} must give results of one form, but {difference}\n{position_of(self.function.f)}\n"
                f"Way out: pass what decides the shapes as a plain Python value, or {GIVE_THE_SHAPE}."
            )
        return self.form.flatten(result)

    def linearised(self, function: Function, arrays: Arrays, moving: Positions) -> tuple[Any, Saved]:
        backend, parallel, memory, _ = self.options
        parts = parted(self.values(arrays), [*map(name_at, moving)])
        result, pullback = vjp(function, *parts, argnums=0, backend=backend, parallel=parallel, memory=memory)
        return result, Saved(moving, pullback)

    def make_room(self) -> None:
        self.waiting, self.last_pulled = dict([*self.waiting.items()][-MOST_WAITING:]), {}

    def redeem(self, ticket: np.ndarray) -> Saved | None:
        """The last pullback stays, for the other rows of a Jacobian."""
        key = ticket.tobytes()
        if saved := self.waiting.pop(key, None):
            self.last_pulled = {key: saved}
        return saved or self.last_pulled.get(key)

    def confirm(self, ticket: np.ndarray, arrays: Arrays, values: Arrays | None) -> None:
        """A derivative that ran f again belongs to the first value only if f repeats itself.

        Another back end may round otherwise, so only two plain runs that differ are proof that it does not.
        """

        def plain() -> int:
            return _checksum(self.flatten(self.function({}, self.values(arrays[: len(self.inputs)]))))

        if self.confirmed != ticket.tobytes() and (values is None or _checksum(values) != ticket[1]):
            if (second := plain()) != ticket[1] and plain() != second:
                raise Refusal(
                    f"this derivative has to run {self.name} again, but each run gives another result",
                    "draw random numbers outside it and pass them in, or pass it a seed; and keep no state in it.",
                    [position_of(self.function.f)],
                )
        self.confirmed = ticket.tobytes()


def _checksum(values: Arrays) -> int:
    total = 0
    for x in values:
        total = zlib.crc32(x.tobytes(), total)
    return total >> 1


@dataclass(frozen=True, repr=False)
class Value:
    """f itself. It saves a pullback to the inputs at `saving`, if there are any."""

    call: Call
    saving: Positions = ()

    def __repr__(self) -> str:
        return self.call.name

    @property
    def function(self) -> Function:
        return self.call.function

    @property
    def inputs(self) -> list[Spec]:
        return self.call.inputs

    @property
    def form(self) -> Form:
        return self.call.expected()

    @property
    def outputs(self) -> list[Spec]:
        return [*self.form.specs.values(), TICKET]

    def run(self, arrays: Arrays) -> list[np.ndarray]:
        call, saved = self.call, None
        if self.saving:
            result, saved = call.linearised(call.function, arrays, self.saving)
        else:
            result = call.function({}, call.values(arrays))
        values = call.flatten(result)
        ticket = np.array([next(_serials) % 2**31, _checksum(values)], TICKET.dtype)
        if saved:
            call.waiting[ticket.tobytes()] = saved
        return [*values, ticket]


@dataclass(frozen=True, repr=False)
class Product:
    """The Jacobian of `inner` by its inputs at `moving`, or the transpose of that, times some seeds.

    It takes the inputs of `inner`, the seeds and the ticket. Only floats have tangents and cotangents.
    """

    inner: Value | Product
    moving: Positions
    is_reverse: bool

    def __repr__(self) -> str:
        return f"{'vjp' if self.is_reverse else 'jvp'} of {self.inner}"

    @property
    def call(self) -> Call:
        return self.inner.call

    @property
    def transposed(self) -> Product:
        return Product(self.inner, self.moving, not self.is_reverse)

    @property
    def function(self) -> Pushed | Pulled:
        count, moving = len(self.inner.inputs), [*map(name_at, self.moving)]
        names = [*self.call.constants, *map(name_at, range(count))]
        seeds = [*map(name_at, range(count, len(self.inputs)))]
        if self.is_reverse:
            return Pulled(self.inner.function, names, moving, named(seeds), self.inner.form.cotangent)
        return Pushed(self.inner.function, names, moving, dict(zip(moving, seeds)))

    @property
    def inputs(self) -> list[Spec]:
        """Without the ticket."""
        return [*self.inner.inputs, *self.transposed.outputs]

    @property
    def outputs(self) -> list[Spec]:
        if self.is_reverse:
            return [self.inner.inputs[k] for k in self.moving]
        return [spec for spec in self.inner.outputs if spec.is_inexact]

    @property
    def form(self) -> Form:
        """Only its floats count."""
        return (
            Form(dict(zip(map(name_at, self.moving), self.outputs))) if self.is_reverse else self.inner.form
        )

    def run(self, arrays: Arrays) -> list[np.ndarray]:
        *arrays, ticket = arrays
        count = len(self.inner.inputs)
        seeds = [np.array(x) for x in arrays[count:]]
        found = (self._pull if self.is_reverse else self._push)(arrays[:count], seeds, ticket)
        return [np.array(x, spec.dtype, order="C") for x, spec in zip(found, self.outputs, strict=True)]

    def _confirm(self, ticket: np.ndarray, arrays: Arrays, result: object) -> None:
        self.call.confirm(ticket, arrays, self.call.flatten(result) if type(self.inner) is Value else None)

    def _push(self, arrays: Arrays, seeds: Arrays, ticket: np.ndarray) -> list[Any]:
        tangents = dict(zip(map(name_at, self.moving), seeds))
        backend, parallel, *_ = self.call.options
        parts = parted(self.call.values(arrays), [*tangents])
        result, tangent = jvp(
            self.inner.function, parts, (tangents, None), backend=backend, parallel=parallel
        )
        self._confirm(ticket, arrays, result)
        values, found = dict(entries(result)), dict(entries(tangent))
        # Where this run has given an integer for a float, there is no tangent.
        return [np.zeros_like(values[p]) if found[p] is None else found[p] for p in self.inner.form.inexact]

    def _pull(self, arrays: Arrays, seeds: Arrays, ticket: np.ndarray) -> list[Any]:
        saved = self.call.redeem(ticket) if type(self.inner) is Value else None
        if saved is None or not set(self.moving) <= set(saved.moving):
            result, saved = self.call.linearised(self.inner.function, arrays, self.moving)
            self._confirm(ticket, arrays, result)
            if type(self.inner) is Value:
                self.call.last_pulled = {ticket.tobytes(): saved}
        (found,) = saved.pullback(self.inner.form.cotangent(named(seeds)))
        return [found[name_at(k)] for k in self.moving]


Routine = Value | Product


def operands_of(routine: Routine, inputs: Sequence[T], outputs: Sequence[T], seeds: Iterable[T]) -> list[T]:
    """The inputs of a product of `routine`."""
    *inputs, ticket = inputs if isinstance(routine, Product) else [*inputs, outputs[-1]]
    return [*inputs, *seeds, ticket]


def batch_shape(shapes: Iterable[Sequence[int]], depth: int) -> tuple[int, ...]:
    return np.broadcast_shapes(*(tuple(shape[:depth]) for shape in shapes))


@in_users_terms
def evaluate(routine: Routine, depth: int, *given: object) -> list[np.ndarray]:
    """The first `depth` axes of each array are those of a batch. They broadcast."""
    arrays = [np.asarray(x) for x in given]
    if isinstance(routine, Value):
        routine.call.make_room()
    if not depth:
        return routine.run(arrays)
    batch = batch_shape([x.shape for x in arrays], depth)
    arrays = [np.broadcast_to(x, batch + x.shape[depth:]) for x in arrays]
    rows = [routine.run([x[index] for x in arrays]) for index in np.ndindex(batch)]
    if not rows:
        return [np.empty(batch + spec.example().shape, spec.dtype) for spec in routine.outputs]
    return [np.reshape(column, batch + column[0].shape) for column in zip(*rows)]
