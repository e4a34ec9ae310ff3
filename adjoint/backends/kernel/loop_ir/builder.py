"""Writes a kernel's statements, each as far out of its loops as it can go."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    Array,
    Assign,
    Break,
    Dims,
    For,
    Let,
    Load,
    Memory,
    Name,
    Numeric,
    Pointer,
    Require,
    Role,
    Scalar,
    Scope,
    Statement,
    Store,
    as_integer,
    as_length,
    dims_of,
    known_value,
    literal,
    packed,
    scalar_of,
)
from adjoint.backends.kernel.loop_ir.operations import BOOL, INT, Formula, Literal, Opcode, X, formula_of
from adjoint.backends.kernel.loop_ir.traversal import Operands, names_in
from adjoint.backends.kernel.unsupported import Unsupported
from adjoint.errors import Position
from adjoint.ir.polynomials import ONE, ZERO, Poly, is_nonnegative, poly, product, solve


class Builder:
    def __init__(self, guesses: bool) -> None:
        self.guesses = guesses
        """Whether to assume what is usual, such as a slice within bounds, and check it at run time."""
        self.scope = self.top = Scope(None)
        self.outside: Scope | None = None
        """Inside the loops over an array's axes, the scope that holds them."""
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

    def scope_for(self, operands: Sequence[Operands], limit: Scope | None) -> Scope:
        """The outermost scope that has these operands, and is not outside the limit. That is this one by default."""
        scopes = [limit or self.scope, *(name.scope for name in names_in(operands))]
        return max(scopes, key=lambda scope: scope.depth)

    # Scalars

    def let(self, dtype: np.dtype, operation: Formula | Opcode, *args: Scalar) -> Scalar:
        """A value that depends only on its operands. It is computed once, and as far out as it can be."""
        formula = formula_of(operation)
        is_integral = dtype == INT and all(isinstance(arg, Poly) for arg in args)
        scope = self.scope_for(
            args, self.top if is_integral and formula.opcode.traits.is_pure else self.outside
        )
        key = dtype, formula, *(repr(arg) if isinstance(arg, Literal) else arg for arg in args)
        if (found := scope.computed.get(key)) is None:
            scope.stmts.append(Let(name := Name(dtype, scope), formula, args))
            found = scope.computed[key] = scalar_of(name)
        return found

    def integer(self, operation: Formula | Opcode, *args: Scalar) -> Poly:
        return as_integer(self.let(INT, operation, *args))

    def length(self, operation: Formula | Opcode, *args: Scalar) -> Poly:
        """An integer that cannot be negative."""
        return as_length(self.let(INT, operation, *args))

    def emit(self, dtype: np.dtype, operation: Formula | Opcode, *args: Scalar) -> Scalar:
        """Like `let`, but computed here and anew, so it may use memory and variables that change."""
        self.add(Let.of(name := Name(dtype, self.scope), operation, *args))
        return scalar_of(name)

    def perform(self, opcode: Opcode, *args: Scalar) -> None:
        """An operation that has no result."""
        self.add(Let.of(None, opcode, *args))

    def variable(self, start: Scalar) -> Name:
        self.add(Assign([name := Name(start.dtype, self.scope, "total")], [start], starts=True))
        return name

    def update(self, name: Name, operation: Formula | Opcode, *args: Scalar) -> None:
        """Sets a variable to a function of itself and of these."""
        self.add(Assign([name], [self.emit(name.dtype, operation, scalar_of(name), *args)]))

    def current(self, name: Name) -> Scalar:
        return self.emit(name.dtype, Opcode.COPY, scalar_of(name))

    def cast(self, x: Scalar, dtype: np.dtype) -> Scalar:
        if x.dtype == dtype:
            return x
        if x.dtype.kind == "c" and dtype.kind not in "cb":
            raise Unsupported("a complex number is made real")
        if dtype.kind in "iu" and x.dtype.kind == "f":
            self.ensure(abs(X) < 9e18, x)
        elif (known := known_value(x)) is not None and (dtype.kind not in "iu" or 0 <= known.real < 128):
            return literal(known, dtype)
        return self.let(dtype, X.ne(0) if dtype == BOOL else Opcode.CAST, x)

    # Checks

    def resolve(self, value: Poly) -> Poly:
        for equal in self.scope.equations:
            value = value.replace(equal)
        return value

    def check(self, cond: Scalar, check: Opcode = Opcode.CHECK_VALUE) -> None:
        """Abandons the kernel unless a condition holds."""
        self.scope_for([cond], self.outside).stmts.append(Let.of(None, check, cond))

    def ensure(self, test: Formula, *args: Scalar, check: Opcode = Opcode.CHECK_VALUE) -> None:
        self.check(self.let(BOOL, test, *args), check)

    def require(self, value: Poly, check: Opcode, counts: Dims = ()) -> None:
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

    def same(self, a: Poly, b: Poly, check: Opcode = Opcode.CHECK_SHAPE) -> Poly:
        """Requires two lengths to be equal, and from then on knows that they are."""
        zero = self.resolve(a - b)
        if zero != 0:
            limit = next(s for s in self.scope.outwards() if s.is_branch or s.parent is None)
            scope = self.scope_for([zero], limit if zero.names else None)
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
    def loop(
        self,
        role: Role,
        start: Poly,
        stop: Poly,
        carried: list[Name],
        scope: Scope | None = None,
        backwards: bool = False,
        where: Position | None = None,
    ) -> Iterator[Poly]:
        scope = scope or Scope(self.scope)
        index = Name(INT, scope, "i")
        index.low, index.high, index.is_bounded = start, stop - 1, True
        with self.inside(scope):
            yield poly(index)
        loop = For(role, index, start, stop, scope.stmts, carried, backwards, where)
        if role is not Role.WHILE and not any(isinstance(stmt, Break) for stmt in loop.body):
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
    def loops_over(self, dims: Sequence[Poly], *carried: Name) -> Iterator[Dims]:
        """Loops over every index of a shape. The body must not load what it stores at another index."""
        outer, self.outside = self.outside, self.outside or self.scope
        with ExitStack() as loops:
            yield tuple(
                ZERO if n == 1 else loops.enter_context(self.loop(Role.AXIS, ZERO, n, [*carried]))
                for n in dims
            )
        self.outside = outer

    # Arrays

    def empty(self, dims: Sequence[Poly], dtype: np.dtype) -> Array:
        dims, pointer = tuple(map(self.resolve, dims)), Pointer(dtype, self.scope, Memory())
        pointer.allocation = Allocate(pointer, product(dims))
        self.add(pointer.allocation)
        return Array(pointer, ZERO, dims, packed(dims))

    def fetch(self, pointer: Pointer, place: Poly) -> Scalar:
        scope = self.scope_for([pointer, place], self.outside)
        scope.stmts.append(Load(name := Name(pointer.dtype, scope), pointer, place))
        return scalar_of(name)

    def load(self, value: Numeric, index: Sequence[Poly] = ()) -> Scalar:
        return self.fetch(value.pointer, value.at(index)) if isinstance(value, Array) else value

    def store(self, array: Array, index: Sequence[Poly], value: Scalar, adds: bool = False) -> None:
        self.add(Store(array.pointer, array.at(index), self.cast(value, array.dtype), adds))

    def build(self, dims: Sequence[Poly], dtype: np.dtype, element: Callable[[Dims], Scalar]) -> Array:
        result = self.empty(dims, dtype)
        with self.loops_over(result.dims) as index:
            self.store(result, index, element(index))
        return result

    def map(self, dtype: np.dtype, function: Callable[..., Scalar], *operands: Numeric) -> Numeric:
        dims = self.broadcast(*map(dims_of, operands))
        if not dims:
            return function(*map(self.load, operands))
        settled = [self.settled(x) if isinstance(x, Array) else x for x in operands]
        return self.build(dims, dtype, lambda index: function(*(self.load(x, index) for x in settled)))

    def copy(self, value: Numeric, dtype: np.dtype | None = None) -> Numeric:
        dtype = value.dtype if dtype is None else dtype
        return self.map(dtype, lambda x: self.cast(x, dtype), value)

    def copy_array(self, array: Array, dtype: np.dtype | None = None) -> Array:
        return self.as_array(self.copy(array, dtype))

    def full(self, dims: Sequence[Poly], value: Scalar) -> Array:
        return self.build(dims, value.dtype, lambda index: value)

    def as_array(self, value: Numeric) -> Array:
        return value if isinstance(value, Array) else self.full((), value)

    def stretch(self, value: Numeric, dims: Dims) -> Array:
        """A view of a value at a shape that it can be assigned to."""
        array = self.settled(self.as_array(value))
        strides = []
        for n, wanted, stride in itertools.zip_longest(*map(reversed, (array.dims, dims, array.strides))):
            if n is not None and n != 1:
                self.same(n, ONE if wanted is None else wanted)
            strides.append(ZERO if n is None or n == 1 else stride)
        return self.settled(Array(array.pointer, array.offset, dims, tuple(strides[: len(dims)][::-1])))

    def assign(self, target: Array, value: Numeric, adds: bool = False) -> None:
        if isinstance(value, Array):
            value = self.stretch(self.copy(value) if value.overlaps(target) else value, target.dims)
        target = self.settled(target)
        with self.loops_over(target.dims) as index:
            self.store(target, index, self.load(value, index), adds)

    def is_packed(self, array: Array) -> bool:
        array = self.settled(array)
        return all(n == 1 or a == b for n, a, b in zip(array.dims, array.strides, packed(array.dims)))

    def contiguous(self, array: Array, dtype: np.dtype | None = None) -> Array:
        fits = self.is_packed(array) and (dtype is None or dtype == array.dtype)
        return self.settled(array if fits else self.copy_array(array, dtype))

    def address(self, array: Array) -> Pointer:
        """A pointer to an array's first element."""
        if array.offset == 0:
            return array.pointer
        pointer = Pointer(array.dtype, self.scope, *array.pointer.memories)
        self.add(Let.of(pointer, Opcode.ADVANCE, array.pointer, array.offset))
        return pointer
