"""Lowers branches and loops, and the values that pass through them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from adjoint.backends.kernel.library.indexing import count_of
from adjoint.backends.kernel.library.table import Call, check_carried_precision, dtype_of
from adjoint.backends.kernel.loop_ir.builder import GUESS, Dims, Scope, dims_of, literal
from adjoint.backends.kernel.loop_ir.names import BOOL, INT, Name
from adjoint.backends.kernel.loop_ir.nodes import (
    VARYING_RANK,
    Array,
    Assign,
    Branch,
    For,
    Let,
    Memory,
    Pointer,
    Unsupported,
    packed,
    scalar_of,
)
from adjoint.backends.kernel.lowering.calls import RestartLowering, range_of
from adjoint.backends.kernel.lowering.list_stacks import Stack
from adjoint.backends.kernel.lowering.precision import Precision
from adjoint.errors import is_strict
from adjoint.ir import ops
from adjoint.ir.nodes import Atom, Block, Effect, If, Loop, Op, Pack, Stmt, Var
from adjoint.ir.polynomials import ZERO, Poly, poly
from adjoint.ir.types import Seq, Shape

SHARED = "an array that it leaves to unspecialised code may share its memory with another"


@dataclass
class Pass:
    """What a loop does at the end of each pass, in this order, so that no value is read after it has changed."""

    body: Scope
    reads: list[Callable[[], None]] = field(default_factory=list)
    writes: list[Callable[[], None]] = field(default_factory=list)
    targets: list[Name] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    fresh: set[Var] = field(default_factory=set)

    def assign(self, targets: Any, values: Any) -> None:
        self.targets += targets
        self.values += values


class Regions(Precision):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.origins: dict[Atom, Atom] = {}

    def statement(self, stmt: Stmt) -> None:
        try:
            if isinstance(stmt, Op):
                self.operation(stmt)
            elif isinstance(stmt, If):
                self.branch(self.shadowed(stmt))
            elif isinstance(stmt, Loop):
                self.trace(Block([stmt]))
                self.loop(self.shadowed(stmt))
            else:
                raise Unsupported("it has a `try` or a `with`")
        except Unsupported as reason:
            reason.where = reason.where or stmt.where
            raise
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            if is_strict():
                raise
            raise Unsupported(f"a line could not be compiled ({type(error).__name__}: {error})") from error

    def block(self, block: Block) -> list[Any]:
        for stmt in block.stmts:
            self.statement(stmt)
        return [*map(self.value, block.outs)]

    def truth(self, value: Any) -> Any:
        if dims_of(value) or not hasattr(value, "dtype") or isinstance(value, Stack):
            raise Unsupported("a condition is not a number")
        return self.b.cast(self.b.load(value), BOOL)

    def origin(self, atom: Atom) -> Atom:
        return self.origins.get(atom, atom)

    def trace(self, block: Block) -> None:
        """Finds the variables that are an earlier one, changed in place."""
        for stmt in block.stmts:
            if stmt.results and stmt.results[0] in self.origins:
                continue
            self.origins.update((var, var) for var in stmt.results)
            if isinstance(stmt, Op) and stmt.effect is Effect.WRITE:
                self.origins[stmt.results[0]] = self.origin(stmt.args[0])
            elif isinstance(stmt, If):
                arms = [arm for arm in (stmt.then, stmt.orelse) if not raises(arm)]
                for arm in arms:
                    self.trace(arm)
                for var, *outs in zip(stmt.results, *(arm.outs for arm in arms)):
                    if len(found := {self.origin(out) for out in outs}) == 1:
                        self.origins[var] = found.pop()
            elif isinstance(stmt, Loop):
                self.trace(stmt.body)
                for var, param, init, out in zip(stmt.results, stmt.params, stmt.inits, stmt.body.outs):
                    if self.origin(out) is param:
                        self.origins[var] = self.origin(init)

    def length_variables(self, count: int, scope: Scope) -> list[Name]:
        names = [Name(INT, scope, "n") for _ in range(count)]
        for name in names:
            name.low, name.is_bounded = ZERO, True
        return names

    def check_hidden(self, var: Var) -> None:
        """A copy must not take the place of the caller's array, if that is yet to be written to."""
        if var in self.facts.written and var in self.facts.visible:
            raise Unsupported("a variable is sometimes an argument that f writes to, and sometimes not")

    # Branches

    def branch(self, stmt: If) -> None:
        b, cond = self.b, self.truth(self.value(stmt.cond))
        if raises(stmt.then) != raises(stmt.orelse):  # NumPy then runs the statements again, and raises
            b.ensure(b.let(BOOL, "not {}", cond) if raises(stmt.then) else cond)
            for var, value in zip(stmt.results, self.block(stmt.orelse if raises(stmt.then) else stmt.then)):
                self.bind(var, value)
            return
        scopes, outs = [Scope(b.scope, is_branch=True) for _ in range(2)], []
        for scope, arm in zip(scopes, (stmt.then, stmt.orelse)):
            with b.inside(scope):
                outs.append(self.block(arm))
        moves: list[Assign] = [Assign([], []) for _ in scopes]
        results = [self.merge(var, pair, scopes, moves) for var, *pair in zip(stmt.results, *outs)]
        b.add(Branch(cond, *(scope.stmts + [move] for scope, move in zip(scopes, moves))))
        for var, value in zip(stmt.results, results):
            self.bind(var, value)

    def merge(self, var: Var, pair: list[Any], scopes: list[Scope], moves: list[Assign]) -> Any:
        b, typ = self.b, var.type

        def joined(name: Name, values: Any) -> Any:
            for move, value in zip(moves, values):
                move.targets.append(name)
                move.values.append(value)
            return scalar_of(name)

        def in_arms(change: Callable[[Any], Any]) -> list[Any]:
            changed = []
            for scope, value in zip(scopes, pair):
                with b.inside(scope):
                    changed.append(change(value))
            return changed

        def lengths(first: Dims, second: Dims) -> Dims:
            names = self.length_variables(len(first), b.scope)
            return tuple(m if m == n else joined(name, (m, n)) for name, m, n in zip(names, first, second))

        if pair[0] is pair[1] or (isinstance(pair[0], Array) and pair[0] == pair[1]):
            return pair[0]
        if isinstance(typ, Seq) and all(isinstance(value, Stack) for value in pair):
            self.check_hidden(var)
            stack = self.new_list(var, is_private=False)
            in_arms(lambda value: stack.fill(b, value))
            return stack
        if isinstance(typ, Shape) and all(isinstance(x, tuple) and len(x) == len(pair[0]) for x in pair):
            return lengths(*pair)
        dtype = dtype_of(typ)
        if not all(hasattr(x, "dtype") and len(dims_of(x)) == len(dims_of(pair[0])) for x in pair):
            raise Unsupported("the rank of an array depends on a condition")
        if not dims_of(pair[0]):
            return joined(Name(dtype, b.scope, var.name), in_arms(lambda value: b.cast(b.load(value), dtype)))
        dims = lengths(pair[0].dims, pair[1].dims)
        pair = in_arms(lambda value: b.contiguous(value, dtype))
        starts = in_arms(b.address)
        pointer = Pointer(dtype, b.scope, *dict.fromkeys(m for start in starts for m in start.memories))
        for memory in pointer.memories:
            pointer.memories[0].join(memory)
        return Array(joined(pointer, starts), ZERO, dims, packed(dims))

    # Loops

    def loop(self, loop: Loop) -> None:
        check_carried_precision(loop)
        b, inits = self.b, [*map(self.value, loop.inits)]
        end, carried = Pass(Scope(b.scope)), list[Name]()
        end.fresh = self.made_in(loop.body)
        start, stop, item, backwards = self.counter(loop)
        cycles = self.cycles(loop, inits)
        finals = [self.carry(end, *parts, cycles) for parts in zip(loop.params, inits, loop.body.outs)]
        with ExitStack() as inside:
            if item is None:
                inside.enter_context(b.inside(end.body))
            else:
                traits = {"backwards": backwards, "carried": carried, "where": loop.where}
                counter = inside.enter_context(b.loop(start, stop, end.body, **traits))
                if loop.item is not None:
                    counter.names[0].hint = loop.item.name
                    self.values[loop.item] = item(counter)
            if loop.test is not None:
                b.leave_if(b.let(BOOL, "not {}", self.truth(self.block(loop.test)[0])))
            self.block(loop.body)
            done = None if loop.stop is None else b.now(BOOL, "{}", self.truth(self.value(loop.stop)))
            for step in end.reads:
                step()
            for step in end.writes:
                step()
            b.add(Assign(end.targets, end.values))
            carried += end.targets
            if done is not None:
                b.leave_if(done)
        if item is None:
            b.add(For(None, ZERO, ZERO, end.body.stmts, carried=carried, where=loop.where))
        for var, final in zip(loop.results, finals):
            self.bind(var, final())

    def made_in(self, block: Block) -> set[Var]:
        made = (op for op in block.stmts if isinstance(op, Op) and op.effect is Effect.PURE)
        return {var for op in made for var in op.results}

    def counter(self, loop: Loop) -> tuple[Poly, Poly, Any, bool]:
        """The range of a counter that goes up by 1, and the loop's item as a function of it."""
        b = self.b
        if loop.over is None:
            return ZERO, ZERO, None, False
        if not (isinstance(loop.over, Pack) and loop.over.cls is range):
            raise Unsupported("it does not loop over a range, an array or a list of numbers")
        bounds = Call(b, Op([], range, [])).shape([*map(self.value, loop.over.items)])
        start, stop, step = range_of(bounds)
        if step == 1:
            return start, stop, lambda i: i, loop.backwards
        if step == -1:
            return stop + 1, start + 1, lambda i: i, not loop.backwards
        return ZERO, count_of(b, start, stop, step), lambda i: start + step * i, loop.backwards

    def cycles(self, loop: Loop, inits: list[Any]) -> dict[Var, list[Array]]:
        """The arrays that only trade places, as in `u, old = old, u`, each with all of its cycle."""
        follows = {param: self.origin(out) for param, out in zip(loop.params, loop.body.outs)}
        starts, found = dict(zip(loop.params, inits)), {}
        for param in loop.params if self.b.guesses else ():
            cycle: list[Any] = [param]
            while follows[cycle[-1]] in follows and follows[cycle[-1]] not in cycle:
                cycle.append(follows[cycle[-1]])
            arrays = [starts[var] for var in cycle]
            if len(cycle) > 1 and follows[cycle[-1]] is param and self.facts.moves.issuperset(cycle):
                if all(dims_of(x) and self.b.is_packed(x) for x in arrays):
                    if len({(x.dtype, len(x.dims)) for x in arrays}) == 1:
                        found[param] = [*map(self.writable, arrays)]
        return found

    def carry(self, end: Pass, param: Var, init: Any, out: Atom, cycles: Any) -> Callable[[], Any]:
        """Gives a parameter its value. Returns what gives the loop's result."""
        b, typ = self.b, param.type
        if out is param or (self.origin(out) is param and (dims_of(init) or isinstance(init, Stack))):
            self.values[param] = init
            return lambda: init
        if param in cycles:
            return self.carry_pointer(end, param, out, cycles[param])
        self.check_hidden(param)
        if isinstance(init, Stack):
            return self.carry_list(end, param, init, out)
        if dims_of(init):
            return self.carry_array(end, param, init, out)
        is_shape = isinstance(typ, Shape) and isinstance(init, tuple)
        names = self.length_variables(len(init), end.body) if is_shape else [Name(dtype_of(typ), end.body)]

        def parts(value: Any) -> list[Any]:
            found = list(value) if isinstance(value, tuple) else [value]
            if len(found) != len(names) or any(dims_of(x) or not hasattr(x, "dtype") for x in found):
                raise Unsupported(VARYING_RANK)
            return [b.cast(b.load(x), name.dtype) for x, name in zip(found, names)]

        b.add(Assign(names, parts(init)))
        self.bind(param, tuple(map(poly, names)) if is_shape else scalar_of(names[0]))
        end.reads.append(lambda: end.assign(names, parts(self.value(out))))
        return lambda: tuple(map(b.current, names)) if is_shape else b.current(names[0])

    def carry_pointer(self, end: Pass, param: Var, out: Atom, cycle: list[Array]) -> Callable[[], Any]:
        b, init = self.b, cycle[0]
        dims = tuple(b.same(m, n, GUESS) for m, n in zip(init.dims, cycle[1].dims))
        pointer, shared = (
            Pointer(init.dtype, end.body, Memory(True)),
            [m for x in cycle for m in x.pointer.memories],
        )
        for memory in shared:
            memory.is_pinned = True
            pointer.memories[0].join(memory)
        b.add(Assign([pointer], [b.address(init)]))
        self.bind(param, Array(pointer, ZERO, dims, packed(dims)))
        end.reads.append(lambda: end.assign([pointer], [self.value(out).pointer]))

        def final() -> Array:
            b.add(Let(last := Pointer(init.dtype, b.scope, *shared), "{}", (pointer,), writes=tuple(shared)))
            return Array(last, ZERO, dims, packed(dims))

        return final

    def carry_list(self, end: Pass, param: Var, init: Stack, out: Atom) -> Callable[[], Any]:
        b = self.b
        stack = self.values[param] = self.new_list(param, is_private=False)
        stack.fill(b, init)
        end.memories += stack.elements.memories

        def read() -> None:
            source = self.value(out)
            if not isinstance(source, Stack):
                raise Unsupported("a variable is only sometimes a list")
            if source.elements.memories[0] in end.memories:
                original, source = source, self.new_list(param, is_private=False)
                source.fill(b, original)
            end.writes.append(lambda: stack.fill(b, source))

        end.reads.append(read)
        return lambda: stack

    def check_unshared(self, end: Pass, param: Var, out: Atom) -> Name | None:
        """An array that escapes must be new. It is not if no pass runs, which the flag that this gives tells."""
        if param not in self.facts.escaping:
            return None
        if (source := self.origin(out)) not in end.fresh:
            raise Unsupported(SHARED)
        end.fresh.remove(source)  # type: ignore[arg-type]
        self.b.add(Assign([ran := Name(BOOL, end.body, "ran")], [literal(False, BOOL)]))
        end.assign([ran], [literal(True, BOOL)])
        return ran

    def carry_array(self, end: Pass, param: Var, init: Array, out: Atom) -> Callable[[], Any]:
        b, dtype, is_resized = self.b, dtype_of(param.type), param in self.plan.resized
        own = first = b.copy(init, dtype)
        ran = self.check_unshared(end, param, out)
        end.memories += first.pointer.memories
        names = self.length_variables(len(init.dims), end.body)
        if is_resized:
            pointer, dims = Pointer(dtype, end.body, *first.pointer.memories), tuple(map(poly, names))
            pointer.memories[0].is_pinned = True
            b.add(Assign([pointer, *names], [first.pointer, *first.dims]))
            own = Array(pointer, ZERO, dims, packed(dims))
        self.bind(param, own)

        def read() -> None:
            source = self.value(out)
            if len(dims_of(source)) != len(own.dims):
                raise Unsupported(VARYING_RANK)
            if any(memory in end.memories for memory in source.pointer.memories):
                source = b.copy(source)
            end.writes.append(lambda: write(b.settled(source)))

        def write(source: Array) -> None:
            target = own
            if is_resized:
                target = b.empty(source.dims, dtype)
                target.pointer.memories = own.pointer.memories
                end.assign([own.pointer, *names], [target.pointer, *target.dims])
            for old, new in zip(b.settled(target).dims, source.dims):
                is_steady = all(name.scope.depth < end.body.depth for name in new.names)
                if old != new and not (b.guesses and is_steady and (old - new).names and old not in (0, 1)):
                    self.plan.resized.add(param)
                    raise RestartLowering
                b.same(old, new, GUESS)
            b.assign(target, source)

        def final() -> Array:
            if ran is not None:
                b.ensure(b.current(ran))
            if not is_resized:
                return own
            b.add(Let(last := Pointer(dtype, b.scope, *own.pointer.memories), "{}", (own.pointer,)))
            dims = tuple(map(b.current, names))
            return Array(last, ZERO, dims, packed(dims))

        end.reads.append(read)
        return final


def raises(block: Block) -> bool:
    """Or warns, which is rare enough to be left to NumPy too."""
    return any(getattr(stmt, "fn", None) in (ops.raise_, warnings.warn) for stmt in block.stmts)
