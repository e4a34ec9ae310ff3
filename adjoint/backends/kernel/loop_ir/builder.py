"""Writes a kernel's statements, each as far out of its loops as it can go."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.backends.kernel.loop_ir.names import BOOL, INT, Name
from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    Array,
    Assign,
    Break,
    For,
    Let,
    Literal,
    Load,
    Memory,
    Pointer,
    Require,
    Scalar,
    Statement,
    Store,
    Unsupported,
    names_in,
    packed,
    scalar_of,
)
from adjoint.ir.polynomials import ONE, ZERO, Poly, is_nonnegative, poly, product, solve

Dims = tuple[Poly, ...]
# The ways to abandon a kernel. Each is a function in `helpers/checks`.
INDEX, SHAPE, GUESS, VALUE = "check_index", "check_shape", "check_guess", "check_value"


@dataclass(eq=False)
class Scope:
    parent: Scope | None
    is_branch: bool = False
    stmts: list[Statement] = field(default_factory=list)
    equal: dict[Name, Poly] = field(default_factory=dict)
    computed: dict[Any, Any] = field(default_factory=dict)
    required: dict[Any, Require] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.depth: int = self.parent.depth + 1 if self.parent else 0
        self.equations: list[dict[Name, Poly]] = [*(self.parent.equations if self.parent else ()), self.equal]

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent


def dims_of(value: Any) -> Dims:
    return value.dims if isinstance(value, Array) else ()


def literal(value: Any, dtype: np.dtype[Any]) -> Scalar:
    if dtype == INT:
        return poly(int(value))
    with np.errstate(all="ignore"):
        return Literal(dtype.type(value).item(), dtype)


def type_text(dtype: np.dtype[Any]) -> str:
    return "np.bool_" if dtype == BOOL else f"np.{dtype.name}"


class Builder:
    def __init__(self, guesses: bool) -> None:
        self.guesses = guesses
        """Whether to assume what is usual, such as a slice within bounds, and check it at run time."""
        self.scope = self.top = Scope(None)
        self.floor: Scope | None = None
        """Inside generated loops, the scope that holds them."""
        self.read_only: set[Memory] = set()
        """That of the arguments which the kernel never writes to."""

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        yield scope
        self.scope = outer

    @property
    def is_in_loop(self) -> bool:
        return any(scope.parent and not scope.is_branch for scope in self.scope.outwards())

    def add(self, stmt: Statement) -> None:
        self.scope.stmts.append(stmt)

    def home(self, operands: Any, floor: Scope | None) -> Scope:
        scopes = [floor or self.scope, *(name.scope for name in names_in(operands))]
        return max(scopes, key=lambda scope: scope.depth)

    # Scalars

    def let(self, dtype: np.dtype[Any], template: str, *args: Any, fails: bool = False) -> Any:
        is_integral = not fails and dtype == INT and all(isinstance(arg, Poly) for arg in args)
        scope = self.home(args, self.top if is_integral else self.floor)
        key = dtype, template, *(repr(arg) if isinstance(arg, Literal) else arg for arg in args)
        if key not in scope.computed:
            scope.stmts.append(Let(name := Name(dtype, scope), template, args, fails))
            scope.computed[key] = scalar_of(name)
        return scope.computed[key]

    def length(self, template: str, *args: Any) -> Poly:
        """An integer that cannot be negative."""
        result = self.let(INT, template, *args)
        result.name.low, result.name.is_bounded = ZERO, True
        return result

    def now(self, dtype: np.dtype[Any], template: str, *args: Any, **effects: Any) -> Any:
        """Like `let`, but computed here and anew."""
        self.add(Let(name := Name(dtype, self.scope), template, args, **effects))
        return scalar_of(name)

    def variable(self, start: Scalar) -> Name:
        self.add(Assign([name := Name(start.dtype, self.scope, "total")], [start], starts=True))
        return name

    def update(self, name: Name, template: str, *args: Any) -> None:
        """Sets a variable to a function of itself and of these."""
        self.add(Assign([name], [self.now(name.dtype, template, scalar_of(name), *args)]))

    def current(self, name: Name) -> Any:
        return self.now(name.dtype, "{}", scalar_of(name))

    def cast(self, x: Scalar, dtype: np.dtype[Any]) -> Any:
        if x.dtype == dtype:
            return x
        if x.dtype.kind == "c" and dtype.kind not in "cb":
            raise Unsupported("a complex number is made real")
        known = x.value if isinstance(x, Literal) else x.constant if isinstance(x, Poly) else None
        if dtype.kind in "iu" and x.dtype.kind == "f":
            self.ensure(self.let(BOOL, "abs({}) < 9e18", x))
        elif known is not None and (dtype.kind not in "iu" or 0 <= known < 128):
            return literal(known, dtype)
        return self.let(dtype, "{} != 0" if dtype == BOOL else type_text(dtype) + "({})", x)

    # Checks

    def resolve(self, value: Poly) -> Poly:
        for equal in self.scope.equations:
            value = value.replace(equal)
        return value

    def ensure(self, cond: Scalar, check: str = VALUE) -> None:
        self.home([cond], self.floor).stmts.append(Let(None, check + "({})", (cond,), fails=True))

    def require(self, value: Poly, check: str, counts: Dims = ()) -> None:
        value = self.resolve(value)
        if is_nonnegative(value):
            return
        core = value - value.offset
        for scope, key in itertools.product(self.scope.outwards(), [(core, ()), (core, counts)]):
            if key in scope.required and scope.required[key].value.offset <= value.offset:
                return
        earlier = self.scope.required.get((core, counts))
        if earlier is not None and earlier.check == check:
            earlier.value = value
        else:
            self.add(stmt := Require(check, value, counts=counts))
            self.scope.required[core, counts] = stmt

    def same(self, a: Poly, b: Poly, check: str = SHAPE) -> Poly:
        """Requires two lengths to be equal, and from then on knows that they are."""
        zero = self.resolve(a - b)
        if zero != 0:
            floor = next(s for s in self.scope.outwards() if s.is_branch or s.parent is None)
            scope = self.home([zero], floor if zero.names else None)
            scope.stmts.append(Require(check, zero, is_equation=True))
            if solved := solve(zero):
                scope.equal[solved[0]] = solved[1]
        return self.resolve(a)

    def broadcast(self, *shapes: Dims) -> Dims:
        """Only a length that is known to be 1 is repeated. Any other must match, or the kernel gives up."""
        result = []
        for lengths in itertools.zip_longest(*map(reversed, shapes), fillvalue=ONE):
            first, *others = [n for n in lengths if self.resolve(n) != 1] or [ONE]
            for other in others:
                self.same(first, other)
            result.append(self.resolve(first))
        return tuple(result[::-1])

    def settled(self, array: Array) -> Array:
        """The same view, in terms of all that is now known."""
        dims, strides = (tuple(map(self.resolve, part)) for part in (array.dims, array.strides))
        return Array(array.pointer, self.resolve(array.offset), dims, strides)

    # Loops

    def leave_if(self, cond: Scalar) -> None:
        self.add(Break(cond))
        self.scope.required.clear()  # what follows may never run, so it must not tighten earlier checks

    @contextmanager
    def loop(self, start: Poly, stop: Poly, scope: Scope | None = None, **traits: Any) -> Iterator[Poly]:
        scope = scope or Scope(self.scope)
        index = Name(INT, scope, "i")
        index.low, index.high, index.is_bounded = start, stop - 1, True
        with self.inside(scope):
            yield poly(index)
        loop = For(index, start, stop, scope.stmts, **traits)
        if not any(isinstance(stmt, Break) for stmt in loop.body):
            loop.body = [s for s in loop.body if not (isinstance(s, Require) and self._hoist(s, loop, index))]
        self.add(loop)

    def _hoist(self, check: Require, loop: For, index: Name) -> bool:
        """A check that is monotonic in the counter need only be made for its first or its last value."""
        slope, rest = check.value.split(index)
        if check.is_equation or any(n.scope is index.scope for n in names_in([slope, rest, check.counts])):
            return False
        if not (is_nonnegative(slope) or is_nonnegative(-slope)):
            return False
        count = loop.stop - loop.start
        counts = check.counts if is_nonnegative(count - 1) else (*check.counts, count)
        self.require(
            slope * (loop.start if is_nonnegative(slope) else loop.stop - 1) + rest, check.check, counts
        )
        return True

    @contextmanager
    def nest(self, dims: Sequence[Poly], *carried: Name) -> Iterator[Dims]:
        """Loops over every index of a shape. The body must not load what it stores at another index."""
        outer, self.floor = self.floor, self.floor or self.scope
        with ExitStack() as loops:
            traits: dict[str, Any] = {"is_generated": True, "carried": list(carried)}
            yield tuple(ZERO if n == 1 else loops.enter_context(self.loop(ZERO, n, **traits)) for n in dims)
        self.floor = outer

    # Arrays

    def empty(self, dims: Sequence[Poly], dtype: np.dtype[Any]) -> Array:
        dims, pointer = tuple(map(self.resolve, dims)), Pointer(dtype, self.scope, Memory())
        pointer.allocation = Allocate(pointer, product(dims))
        self.add(pointer.allocation)
        return Array(pointer, ZERO, dims, packed(dims))

    def fetch(self, pointer: Pointer, place: Poly) -> Any:
        scope = self.home([pointer, place], self.floor)
        scope.stmts.append(Load(name := Name(pointer.dtype, scope), pointer, place))
        return scalar_of(name)

    def load(self, value: Any, index: Sequence[Poly] = ()) -> Any:
        return self.fetch(value.pointer, value.at(index)) if isinstance(value, Array) else value

    def store(self, array: Array, index: Sequence[Poly], value: Scalar, adds: bool = False) -> None:
        self.add(Store(array.pointer, array.at(index), self.cast(value, array.dtype), adds))

    def build(self, dims: Sequence[Poly], dtype: np.dtype[Any], element: Callable[[Dims], Scalar]) -> Array:
        result = self.empty(dims, dtype)
        with self.nest(result.dims) as index:
            self.store(result, index, element(index))
        return result

    def map(self, dtype: np.dtype[Any], function: Callable[..., Scalar], *operands: Any) -> Any:
        dims = self.broadcast(*map(dims_of, operands))
        if not dims:
            return function(*map(self.load, operands))
        settled = [self.settled(x) if isinstance(x, Array) else x for x in operands]
        return self.build(dims, dtype, lambda index: function(*(self.load(x, index) for x in settled)))

    def copy(self, value: Any, dtype: np.dtype[Any] | None = None) -> Any:
        dtype = value.dtype if dtype is None else dtype
        return self.map(dtype, lambda x: self.cast(x, dtype), value)

    def full(self, dims: Sequence[Poly], value: Scalar) -> Array:
        return self.build(dims, value.dtype, lambda index: value)

    def as_array(self, value: Any) -> Array:
        return value if isinstance(value, Array) else self.full((), value)

    def stretch(self, value: Any, dims: Dims) -> Array:
        """A view of a value at a shape that it can be assigned to."""
        array = self.settled(self.as_array(value))
        strides = []
        for n, wanted, stride in itertools.zip_longest(*map(reversed, (array.dims, dims, array.strides))):
            if n is not None and n != 1:
                self.same(n, ONE if wanted is None else wanted)
            strides.append(ZERO if n is None or n == 1 else stride)
        return self.settled(Array(array.pointer, array.offset, dims, tuple(strides[: len(dims)][::-1])))

    def assign(self, target: Array, value: Any, adds: bool = False) -> None:
        if isinstance(value, Array):
            value = self.stretch(self.copy(value) if value.overlaps(target) else value, target.dims)
        target = self.settled(target)
        with self.nest(target.dims) as index:
            self.store(target, index, self.load(value, index), adds)

    def is_packed(self, array: Array) -> bool:
        array = self.settled(array)
        return all(n == 1 or a == b for n, a, b in zip(array.dims, array.strides, packed(array.dims)))

    def contiguous(self, array: Array, dtype: np.dtype[Any] | None = None) -> Array:
        fits = self.is_packed(array) and (dtype is None or dtype == array.dtype)
        return self.settled(array if fits else self.as_array(self.copy(array, dtype)))

    def address(self, array: Array) -> Pointer:
        """A pointer to an array's first element."""
        if array.offset == 0:
            return array.pointer
        pointer = Pointer(array.dtype, self.scope, *array.pointer.memories)
        self.add(Let(pointer, "advance({}, {})", (array.pointer, array.offset)))
        return pointer
