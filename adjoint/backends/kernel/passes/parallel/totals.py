"""Finds the variables that a loop only adds to, and the elements of arrays that it only adds to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from adjoint.backends.kernel.loop_ir.nodes import (
    Assign,
    Branch,
    Break,
    For,
    Let,
    Load,
    Name,
    Scalar,
    Statement,
    Store,
)
from adjoint.backends.kernel.loop_ir.operations import BOOL, INT, Opcode, Operand, formula_of
from adjoint.backends.kernel.loop_ir.traversal import bodies, defines, names_in, reads, walk
from adjoint.ir.polynomials import Poly

SUMS = (Opcode.ADD, Opcode.SUBTRACT, Opcode.RUNNING_SUM, Opcode.CHECKED_SUM)
IDEMPOTENT = (Opcode.RUNNING_MAX, Opcode.RUNNING_MIN, Opcode.MAX, Opcode.MIN, Opcode.OR, Opcode.AND)


class Dependent(Exception):
    """An iteration may need what another one has done."""


@dataclass
class Total:
    name: Name
    combine: Opcode
    steps: dict[Let, int]
    """Each statement that updates it, with the position of the total among the operands."""


def total_of(loop: For, name: Name, visible: set[Name]) -> Total:
    """It raises `Dependent` unless the loop does nothing with the variable but update it and pass it on.

    `visible` are all the variables that the loop sets, and that other statements use too.
    """
    versions, steps = _versions(loop, name), dict[Let, int]()

    def version_in(value: Scalar, latest: set[Name]) -> bool:
        """Whether it is the total. An integer may have had something added."""
        found = [x for x in names_in([value]) if x in versions]
        if found and (len(found) > 1 or found[0] not in latest):
            raise Dependent
        if found and isinstance(value, Poly) and value.name is None:
            if value.split(found[0])[0] != 1:
                raise Dependent
            opcodes.add(Opcode.ADD)
        return bool(found)

    def follow(stmts: list[Statement], latest: set[Name], exits: list[set[Name]]) -> set[Name]:
        """`latest` are the variables that have every term so far. Reading any other would lose a term."""
        for stmt in stmts:
            if isinstance(stmt, Assign):
                copies = {x for x, value in zip(stmt.targets, stmt.values) if version_in(value, latest)}
                latest = latest.difference(stmt.targets) | copies
            elif isinstance(stmt, Let) and stmt.result in versions:
                k, *others = [k for k, arg in enumerate(stmt.args) if version_in(arg, latest)]
                if others or stmt.result.dtype != name.dtype:
                    raise Dependent
                if stmt.formula == formula_of(Opcode.COPY):
                    latest = latest | {stmt.result}
                else:
                    opcodes.add(_update(stmt, k))
                    latest, steps[stmt] = {stmt.result}, k
            elif not versions.isdisjoint(reads(stmt)):
                raise Dependent
            elif isinstance(stmt, Break):
                exits.append(latest)
            elif isinstance(stmt, Branch):
                latest = follow(stmt.then, latest, exits) & follow(stmt.orelse, latest, exits)
            elif isinstance(stmt, For):
                while not latest <= (after := follow(stmt.body, latest, breaks := list[set[Name]]())):
                    latest = latest & after
                latest = latest.intersection(*breaks)
        return latest

    opcodes: set[Opcode] = set()
    if versions & visible != {name} or name not in follow(loop.body, {name}, []):
        raise Dependent
    if opcodes <= {*SUMS} and (name.dtype == INT or name.dtype.kind in "fc"):
        return Total(name, Opcode.CHECKED_SUM if Opcode.CHECKED_SUM in opcodes else Opcode.ADD, steps)
    if (
        len(opcodes) == 1
        and opcodes <= {*IDEMPOTENT}
        and (name.dtype in (INT, BOOL) or name.dtype.kind == "f")
    ):
        return Total(name, opcodes.pop(), steps)
    raise Dependent


def _versions(loop: For, name: Name) -> set[Name]:
    """The variables that are computed from it."""
    flows = [pair for stmt in walk(loop.body) for pair in _flows(stmt)]
    found, count = {name}, 0
    while count != len(found):
        count = len(found)
        found.update(target for target, sources in flows if not found.isdisjoint(sources))
    return found


def _flows(stmt: Statement) -> Iterator[tuple[Name, list[Name]]]:
    if isinstance(stmt, Assign):
        yield from ((target, names_in([value])) for target, value in zip(stmt.targets, stmt.values))
    elif isinstance(stmt, Let) and stmt.result is not None:
        yield stmt.result, reads(stmt)


def _update(stmt: Let, position: int) -> Opcode:
    opcode, terms = stmt.formula.opcode, stmt.formula.terms
    is_direct = Operand(position) in terms[: 1 if opcode is Opcode.SUBTRACT else 2]
    if not is_direct or stmt.formula.positions.count(position) > 1:
        raise Dependent
    return opcode


def is_plain_sum(stmt: Statement | None) -> bool:
    """Whether it adds or subtracts two floats of its own type."""
    if not isinstance(stmt, Let) or stmt.formula not in map(formula_of, SUMS) or stmt.result is None:
        return False
    return stmt.result.dtype.kind in "fc" and all(x.dtype == stmt.result.dtype for x in stmt.args)


def term_of(step: Let, position: int, stmts: list[Statement]) -> Scalar:
    """What a plain sum adds to its operand at this position. It may take a statement to compute that."""
    term = step.args[1 - position]
    if step.formula.opcode is not Opcode.SUBTRACT:
        return term
    assert step.result is not None
    stmts.append(Let.of(negative := Name(term.dtype, step.result.scope), Opcode.NEGATE, term))
    return negative


def write_as_additions(stmts: list[Statement], mentions: Counter[Name]) -> None:
    """Turns `a[k] = a[k] + x - y` into `a[k] += x` and `a[k] += -y`, which round in the same way."""
    makers = {
        name: s for s in stmts if isinstance(s, (Let, Load)) for name in defines(s) if mentions[name] == 2
    }

    def chain(value: Scalar, store: Store) -> list[tuple[Let | Load, int]]:
        """The statements that lead to a value from a load of the element, each with the operand that does."""
        maker = makers.get(value) if isinstance(value, Name) else None
        if isinstance(maker, Load):
            return [(maker, 0)] if (maker.pointer, maker.index) == (store.pointer, store.index) else []
        if isinstance(maker, Let) and is_plain_sum(maker):
            for k in range(1 if maker.formula.opcode is Opcode.SUBTRACT else 2):
                if found := chain(maker.args[k], store):
                    return [*found, (maker, k)]
        return []

    for stmt in list(stmts):
        for body in bodies(stmt):
            write_as_additions(body, mentions)
        if isinstance(stmt, Store) and not stmt.adds and len(links := chain(stmt.value, stmt)) > 1:
            first, last, old = stmts.index(links[0][0]), stmts.index(stmt), [link for link, _ in links]
            operands = {name for link in old for name in reads(link)}
            if not any(_may_disturb(other, stmt, operands) for other in walk(stmts[first:last])):
                new = [other for other in stmts[first:last] if other not in old]
                for step, k in links:
                    if isinstance(step, Let):
                        new.append(Store(stmt.pointer, stmt.index, term_of(step, k, new), adds=True))
                stmts[first : last + 1] = new


def _may_disturb(other: Statement, store: Store, operands: set[Name]) -> bool:
    if isinstance(other, Store):
        is_apart = other.pointer is store.pointer and (other.index - store.index).constant
        return not is_apart and not set(other.pointer.memories).isdisjoint(store.pointer.memories)
    if isinstance(other, Assign):
        return not operands.isdisjoint(other.targets)
    return isinstance(other, Let) and not set(other.writes).isdisjoint(store.pointer.memories)
