"""Adds the `del` statements that let each array go before the next source line's step begins.

It works on the finished syntax tree, since only there is it known which values have names.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from adjoint.analysis.inference import size_of
from adjoint.backends.printer import Comment
from adjoint.backends.symbols import name_node
from adjoint.ir import ops
from adjoint.ir.kinds import Kind, Number, Other, Seq
from adjoint.ir.nodes import Block, Effect, Function, Loop, Op, Var, blocks_of, definitions, variables

LARGEST_KEPT = 64
"""An array that is known to have no more elements than this is not worth a line."""
MOST_NAMES = 8
MOST_WAITING = 4
"""So many dead arrays do not wait for the end of their source line."""
SURE_VIEWS = (operator.getitem, getattr, ops.bind, np.transpose, np.swapaxes, np.ndarray.swapaxes)


def _may_be_large(kind: Kind) -> bool:
    if isinstance(kind, Number):
        size = size_of(kind.shape)
        return kind.array is not False and (size is None or size > LARGEST_KEPT)
    if isinstance(kind, Seq):
        return not kind.is_tape  # a tape is emptied as it is read
    return isinstance(kind, Other) and kind.cls in (None, tuple, list, dict)


def plan_releases(functions: list[Function]) -> None:
    """Leaves out what the caller holds anyway, and a loop's views of arrays that outlast the pass."""
    held = set(functions[0].params)
    held_by_loop: set[Var] = set()

    def visit(block: Block, made_in_pass: set[Var] | None) -> None:
        for stmt in block.stmts:
            if not isinstance(stmt, Op):
                for inner in blocks_of(stmt):
                    visit(inner, set() if isinstance(stmt, Loop) else made_in_pass)
            elif stmt.effect in (Effect.VIEW, Effect.WRITE) and stmt.fn is not ops.pop:
                bases = variables(stmt.args[:1] if stmt.effect is Effect.WRITE else stmt.args)
                bases = [var for var in bases if _may_be_large(var.kind) or isinstance(var.kind, Other)]
                if stmt.fn in SURE_VIEWS or stmt.effect is Effect.WRITE:
                    if held.issuperset(bases):
                        held.update(stmt.results)
                    if made_in_pass is not None and made_in_pass.isdisjoint(bases):
                        held_by_loop.update(stmt.results if stmt.effect is Effect.VIEW else ())
                        continue
            if made_in_pass is not None:
                made_in_pass.update(stmt.results)

    for function in functions:
        visit(function.body, None)
    found = {var for function in functions for var in definitions(function.body)}
    found.update(function.params[0] for function in functions[1:])  # the bundle of saved values
    released = {var for var in found - held - held_by_loop if _may_be_large(var.kind)}
    for function in functions:
        function.released = released


def mentions(node: ast.AST) -> list[ast.Name]:
    """Every name in it. This is several times quicker than `ast.walk`, and much of compiling."""
    found: list[ast.Name] = []
    work: list[Any] = [node]
    for part in work:
        if type(part) is ast.Name:
            found.append(part)
        elif type(part) is list:
            work += part
        elif isinstance(part, ast.AST) and type(part) is not ast.Constant:
            work += [getattr(part, field, None) for field in part._fields]
    return found


def statements_in(stmts: list[ast.stmt]) -> Iterator[Any]:
    for stmt in stmts:
        yield stmt
        for block in _blocks(stmt):
            yield from statements_in(block)


def _names(node: ast.AST) -> list[str]:
    return [part.id for part in mentions(node)]


def assigned(stmt: ast.stmt) -> list[str]:
    targets = getattr(stmt.targets[0], "elts", stmt.targets) if isinstance(stmt, ast.Assign) else []
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _blocks(stmt: Any) -> list[list[ast.stmt]]:
    if isinstance(stmt, ast.If):
        return [stmt.body, stmt.orelse]
    return [stmt.body] if hasattr(stmt, "body") else []


def _items(stmt: ast.stmt) -> set[str]:
    return set(_names(stmt.target)) if isinstance(stmt, ast.For) else set()


def _steps(stmts: list[ast.stmt]) -> int:
    return len({getattr(part, "where", None) for part in statements_in(stmts)} - {None})


class Releaser:
    """The emitter lists in each statement's `large` the names that it binds to values worth releasing."""

    def __init__(self, tree: ast.FunctionDef, large_params: list[str]) -> None:
        self.tree, self.large_params = tree, large_params
        self.tracked = {
            *large_params,
            *(n for node in statements_in(tree.body) for n in getattr(node, "large", ())),
        }
        self.dying: dict[ast.stmt, list[str]] = {}
        self.unneeded: dict[int, list[str]] = {}
        """What dies on entering a block, by the block's identity."""

    def run(self) -> None:
        if self.tracked:
            self.scan(self.tree.body, set(), set())
            self.insert(self.tree.body, set(self.large_params), [], True)

    def read(self, nodes: Iterable[ast.AST]) -> list[str]:
        return [name for node in nodes for name in _names(node) if name in self.tracked]

    def scan(self, stmts: list[ast.stmt], live: set[str], at_break: set[str]) -> None:
        """Turns what is live after the statements into what is live before them."""
        for stmt in reversed(stmts):
            if isinstance(stmt, ast.If):
                self.scan_branch(stmt, live, at_break)
            elif isinstance(stmt, (ast.For, ast.While)):
                header = self.read([stmt.iter if isinstance(stmt, ast.For) else stmt.test])
                head = live | {*header, *self.exposed(stmt.body, _items(stmt))}
                self.dying[stmt] = sorted(head - live)
                self.scan(stmt.body, entering := set(head), head)
                self.unneeded[id(stmt.body)] = sorted(head - entering)
                live |= head
            elif isinstance(stmt, ast.With):
                self.scan(stmt.body, live, at_break)
                live.update(self.read(stmt.items))
            elif isinstance(stmt, ast.Break):
                live |= at_break
            else:
                if isinstance(stmt, ast.Raise):
                    live.clear()
                reads, writes = self.reads_of(stmt), assigned(stmt)
                self.dying[stmt] = [name for name in dict.fromkeys(reads + writes) if name not in live]
                live.difference_update(writes)
                live.update(reads)

    def reads_of(self, stmt: ast.stmt) -> list[str]:
        return self.read([stmt.value] if isinstance(stmt, ast.Assign) and assigned(stmt) else [stmt])

    def exposed(self, stmts: list[ast.stmt], bound: set[str]) -> set[str]:
        """What may be read before it is assigned. Adds to `bound` what is always assigned."""
        found: set[str] = set()
        for stmt in stmts:
            if not (blocks := _blocks(stmt)):
                found.update(name for name in self.reads_of(stmt) if name not in bound)
                bound.update(self.tracked if isinstance(stmt, ast.Raise) else assigned(stmt))
                continue
            header = getattr(stmt, "items", None) or [getattr(stmt, "iter", None) or stmt.test]  # type: ignore[attr-defined]
            found.update(name for name in self.read(header) if name not in bound)
            after = [bound | _items(stmt) for _ in blocks]
            for block, inside in zip(blocks, after):
                found |= self.exposed(block, inside)
            if not isinstance(stmt, (ast.For, ast.While)):
                bound.update(set.intersection(*after))
        return found

    def scan_branch(self, stmt: ast.If, live: set[str], at_break: set[str]) -> None:
        self.dying[stmt] = []
        if isinstance(stmt.body[-1], ast.Raise) and not stmt.orelse:  # a check, which changes nothing
            self.dying[stmt] = [name for name in self.read([stmt.test]) if name not in live]
            live.update(self.dying[stmt], self.exposed(stmt.body, set()))
            return
        if not stmt.orelse or _steps([stmt]) <= 3:  # one `del` after a short branch serves both arms
            self.dying[stmt] = sorted(self.exposed([stmt], set()) - live)
            live.update(self.dying[stmt])
        arms = [set(live), set(live)]
        for block, arm in zip(_blocks(stmt), arms):
            self.scan(block, arm, at_break)
        live.clear()
        live.update(*arms, self.read([stmt.test]))
        for block, arm in zip(_blocks(stmt), arms):
            self.unneeded[id(block)] = sorted(live - arm)

    def insert(self, stmts: list[ast.stmt], large: set[str], dead: list[str], is_last: bool) -> None:
        """`large` names are bound to large values. `is_last` says that the function returns after the block."""
        out: list[ast.stmt] = []
        dead = dead + self.unneeded.get(id(stmts), [])

        def release() -> None:
            if names := [name for name in dict.fromkeys(dead) if name in large]:
                for start in range(0, len(names), MOST_NAMES):
                    out.append(ast.Delete([*map(name_node, names[start : start + MOST_NAMES])]))
                large.difference_update(names)
            dead.clear()

        last_mention = {name: k for k, stmt in enumerate(stmts) for name in _names(stmt)}
        previous, is_elif = None, len(stmts) == 1 and isinstance(stmts[0], ast.If)
        for k, stmt in enumerate(stmts):
            where = getattr(stmt, "where", previous)
            ends = isinstance(stmt, (ast.Return, ast.Raise)) or _is_copy(stmt)
            is_due = where != previous or _blocks(stmt) or len(large.intersection(dead)) >= MOST_WAITING
            if isinstance(stmt, Comment) or (is_due and not ends and not is_elif):
                release()
            previous = where
            for name in self.tracked.intersection(assigned(stmt)):
                if last_mention[name] == k and name not in large:
                    _spare(out, name)
            out.append(stmt)
            if blocks := _blocks(stmt):
                leaves = is_last and all(isinstance(s, ast.Return) for s in stmts[k + 1 : k + 2])
                leaves &= not isinstance(stmt, (ast.For, ast.While))
                after = [set(large) for _ in blocks]
                for block, inside in zip(blocks, after):
                    if block and not isinstance(block[-1], ast.Raise):
                        self.insert(block, inside, dead, leaves)
                if isinstance(stmt, (ast.For, ast.While)):
                    after.append(set(large))
                large.clear()
                large.update(*after)  # a name that is read later is bound on every path, so it can be deleted
                dead.clear()
            elif names := assigned(stmt):
                dead[:] = [name for name in dead if name not in names]
                large.difference_update(names)
                large.update(getattr(stmt, "large", ()))
            dead += self.dying.get(stmt, ())
        if not is_last and not (out and isinstance(out[-1], (ast.Raise, ast.Break))):
            release()
        stmts[:] = out


def _spare(stmts: list[ast.stmt], name: str) -> None:
    """Linters take `del x`, and then the `x = y` for a loop's next pass, for an unused variable."""
    for k in reversed(range(len(stmts))):
        if name in _names(stmt := stmts[k]):
            if isinstance(stmt, ast.Delete):
                stmt.targets = [target for target in stmt.targets if _names(target) != [name]]
                stmts[k : k + 1] = [stmt] if stmt.targets else []
            return


def _is_copy(stmt: ast.stmt) -> bool:
    return (
        isinstance(stmt, ast.Assign)
        and isinstance(stmt.targets[0], ast.Name)
        and isinstance(stmt.value, ast.Name)
    )
