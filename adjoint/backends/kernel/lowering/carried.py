"""The values that a loop carries from one iteration to the next.

Each iteration uses the memory of the last again, so a carried array is copied to memory that belongs to the loop.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from adjoint.backends.kernel.library.dtypes import dtype_of
from adjoint.backends.kernel.library.list_stacks import Stack
from adjoint.backends.kernel.loop_ir.nodes import (
    Array,
    Assign,
    Let,
    Memory,
    Name,
    Numeric,
    Pointer,
    Scalar,
    Scope,
    as_integer,
    as_length,
    dims_of,
    literal,
    packed,
    scalar_of,
    variable_of,
)
from adjoint.backends.kernel.loop_ir.operations import BOOL, INT, Opcode, X
from adjoint.backends.kernel.lowering.branches import raises
from adjoint.backends.kernel.lowering.plan import RestartLowering
from adjoint.backends.kernel.lowering.state import State
from adjoint.backends.kernel.unsupported import SHARED, VARYING_RANK, Unsupported
from adjoint.ir.nodes import Atom, Block, Effect, If, Loop, Op, Var
from adjoint.ir.polynomials import ZERO, poly
from adjoint.ir.types import Shape

Final: TypeAlias = Callable[[], object]
"""Called after the loop, it gives one of the loop's results."""


def find_origins(s: State, block: Block) -> None:
    """Finds the variables that are an earlier one, changed in place."""
    for stmt in block.stmts:
        if stmt.results and stmt.results[0] in s.origins:
            continue
        s.origins.update((var, var) for var in stmt.results)
        if isinstance(stmt, Op) and stmt.effect is Effect.WRITE:
            s.origins[stmt.results[0]] = s.origin(stmt.args[0])
        elif isinstance(stmt, If):
            arms = [arm for arm in (stmt.then, stmt.orelse) if not raises(arm)]
            for arm in arms:
                find_origins(s, arm)
            for var, *outs in zip(stmt.results, *(arm.outs for arm in arms)):
                if len(found := {s.origin(out) for out in outs}) == 1:
                    s.origins[var] = found.pop()
        elif isinstance(stmt, Loop):
            find_origins(s, stmt.body)
            for var, param, init, out in zip(stmt.results, stmt.params, stmt.inits, stmt.body.outs):
                if s.origin(out) is param:
                    s.origins[var] = s.origin(init)


class Carried:
    """Making one gives the loop's parameters their values. `advance` ends an iteration, and `finish` the loop."""

    def __init__(self, s: State, loop: Loop, inits: list[object], body: Scope) -> None:
        self.s, self.b, self.loop, self.body = s, s.b, loop, body
        self.reads: list[Callable[[], None]] = []
        self.writes: list[Callable[[], None]] = []
        self.assignment = Assign([], [])
        """An iteration ends with these three, in this order, so that no value is read after it has changed."""
        self.memories: list[Memory] = []
        made = (op for op in loop.body.stmts if isinstance(op, Op) and op.effect is Effect.PURE)
        self.fresh: set[Atom] = {var for op in made for var in op.results}
        cycles = self.cycles(loop, inits)
        self.finals = [self.carry(*parts, cycles) for parts in zip(loop.params, inits, loop.body.outs)]

    def advance(self) -> list[Name]:
        """Gives the variables that it sets."""
        for step in self.reads:
            step()
        for step in self.writes:
            step()
        self.b.add(self.assignment)
        return self.assignment.targets

    def finish(self) -> None:
        for var, final in zip(self.loop.results, self.finals):
            self.s.bind(var, final())

    def assign(self, targets: Sequence[Name], values: Sequence[Scalar]) -> None:
        self.assignment.targets += targets
        self.assignment.values += values

    def length_variables(self, count: int) -> list[Name]:
        return [variable_of(as_length(Name(INT, self.body, "n"))) for _ in range(count)]

    def array(self, out: Atom, rank: int) -> Array:
        if not isinstance(value := self.s.value(out), Array) or len(value.dims) != rank:
            raise Unsupported(VARYING_RANK)
        return value

    def cycles(self, loop: Loop, inits: list[object]) -> dict[Var, list[Array]]:
        """The arrays that only trade places, as in `u, old = old, u`, each with all of its cycle."""
        follows: dict[Atom, Atom] = {
            param: self.s.origin(out) for param, out in zip(loop.params, loop.body.outs)
        }
        starts, found = dict[Atom, object](zip(loop.params, inits)), {}
        for param in loop.params if self.b.guesses else ():
            cycle: list[Atom] = [param]
            while follows[cycle[-1]] in follows and follows[cycle[-1]] not in cycle:
                cycle.append(follows[cycle[-1]])
            arrays = [x for var in cycle if isinstance(x := starts[var], Array) and x.dims]
            if len(cycle) > 1 and follows[cycle[-1]] is param and self.s.facts.moves.issuperset(cycle):
                if len(arrays) == len(cycle) and all(map(self.b.is_packed, arrays)):
                    if len({(x.dtype, len(x.dims)) for x in arrays}) == 1:
                        found[param] = [*map(self.s.writable, arrays)]
        return found

    def carry(self, param: Var, init: object, out: Atom, cycles: dict[Var, list[Array]]) -> Final:
        """Gives a parameter its value."""
        b, typ = self.b, param.type
        if out is param or (self.s.origin(out) is param and (dims_of(init) or isinstance(init, Stack))):
            self.s.values[param] = init
            return lambda: init
        if param in cycles:
            return self.carry_pointer(param, out, cycles[param])
        self.s.check_hidden(param)
        if isinstance(init, Stack):
            return self.carry_list(param, init, out)
        if isinstance(init, Array) and init.dims:
            return self.carry_array(param, init, out)
        rank = len(init) if isinstance(typ, Shape) and isinstance(init, tuple) else None
        is_shape = rank is not None
        names = [Name(dtype_of(typ), self.body)] if rank is None else self.length_variables(rank)

        def parts(value: object) -> list[Scalar]:
            found: list[Any] = list(value) if isinstance(value, tuple) else [value]
            if len(found) != len(names) or any(dims_of(x) or not isinstance(x, Numeric) for x in found):
                raise Unsupported(VARYING_RANK)
            return [b.cast(b.load(x), name.dtype) for x, name in zip(found, names)]

        b.add(Assign(names, parts(init)))
        self.s.bind(param, tuple(map(poly, names)) if is_shape else scalar_of(names[0]))
        self.reads.append(lambda: self.assign(names, parts(self.s.value(out))))
        return lambda: tuple(map(b.current, names)) if is_shape else b.current(names[0])

    def carry_pointer(self, param: Var, out: Atom, cycle: list[Array]) -> Final:
        b, init = self.b, cycle[0]
        dims = tuple(b.same(m, n, Opcode.CHECK_GUESS) for m, n in zip(init.dims, cycle[1].dims))
        pointer, shared = (
            Pointer(init.dtype, self.body, Memory(escapes=True)),
            [m for x in cycle for m in x.pointer.memories],
        )
        for memory in shared:
            memory.escapes = True
            pointer.memories[0].join(memory)
        b.add(Assign([pointer], [b.address(init)]))
        self.s.bind(param, Array(pointer, ZERO, dims, packed(dims)))
        self.reads.append(lambda: self.assign([pointer], [self.array(out, len(dims)).pointer]))

        def final() -> Array:
            last = Pointer(init.dtype, b.scope, *shared)
            b.add(Let(last, Opcode.COPY(X), (pointer,), writes=tuple(shared)))
            return Array(last, ZERO, dims, packed(dims))

        return final

    def carry_list(self, param: Var, init: Stack, out: Atom) -> Final:
        b = self.b
        stack = self.s.values[param] = self.s.new_list(param, is_private=False)
        stack.fill(b, init)
        self.memories += stack.elements.memories

        def read() -> None:
            source = self.s.value(out)
            if not isinstance(source, Stack):
                raise Unsupported("a variable is only sometimes a list")
            if source.elements.memories[0] in self.memories:
                original, source = source, self.s.new_list(param, is_private=False)
                source.fill(b, original)
            self.writes.append(functools.partial(stack.fill, b, source))

        self.reads.append(read)
        return lambda: stack

    def check_unshared(self, param: Var, out: Atom) -> Name | None:
        """An array that escapes must be new. It is only if an iteration runs, so this gives a flag for that."""
        if param not in self.s.facts.escaping:
            return None
        if (source := self.s.origin(out)) not in self.fresh:
            raise Unsupported(SHARED)
        self.fresh.remove(source)
        self.b.add(Assign([ran := Name(BOOL, self.body, "ran")], [literal(False, BOOL)]))
        self.assign([ran], [literal(True, BOOL)])
        return ran

    def carry_array(self, param: Var, init: Array, out: Atom) -> Final:
        b, dtype, is_resized = self.b, dtype_of(param.type), param in self.s.plan.resized
        own = first = b.copy_array(init, dtype)
        ran = self.check_unshared(param, out)
        self.memories += first.pointer.memories
        names = self.length_variables(len(init.dims))
        if is_resized:
            pointer, dims = Pointer(dtype, self.body, *first.pointer.memories), tuple(map(poly, names))
            pointer.memories[0].escapes = True
            b.add(Assign([pointer, *names], [first.pointer, *first.dims]))
            own = Array(pointer, ZERO, dims, packed(dims))
        self.s.bind(param, own)

        def read() -> None:
            source = self.array(out, len(own.dims))
            if any(memory in self.memories for memory in source.pointer.memories):
                source = b.copy_array(source)
            self.writes.append(lambda: write(b.settled(source)))

        def write(source: Array) -> None:
            target = own
            if is_resized:
                target = b.empty(source.dims, dtype)
                target.pointer.memories = own.pointer.memories
                self.assign([own.pointer, *names], [target.pointer, *target.dims])
            for old, new in zip(b.settled(target).dims, source.dims):
                is_steady = all(name.scope.depth < self.body.depth for name in new.names)
                if old != new and not (b.guesses and is_steady and (old - new).names and old not in (0, 1)):
                    self.s.plan.resized.add(param)
                    raise RestartLowering
                b.same(old, new, Opcode.CHECK_GUESS)
            b.assign(target, source)

        def final() -> Array:
            if ran is not None:
                b.check(b.current(ran))
            if not is_resized:
                return own
            b.add(Let.of(last := Pointer(dtype, b.scope, *own.pointer.memories), Opcode.COPY, own.pointer))
            dims = tuple(as_integer(b.current(name)) for name in names)
            return Array(last, ZERO, dims, packed(dims))

        self.reads.append(read)
        return final
