"""Adds the `del` statements that let each array go before the next source line's step begins.

It works on the finished syntax tree, since only there is it known which values have names.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable

from adjoint.backends.python.ast_queries import assigned, blocks_in, mentions, statements_in
from adjoint.backends.python.printer import Comment
from adjoint.backends.python.symbols import name_node

MOST_NAMES = 8
MOST_WAITING = 4
"""So many dead arrays do not wait for the end of their source line."""


def _names(node: ast.AST) -> list[str]:
    return [part.id for part in mentions(node)]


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
        self.at_raise: set[str] = set()
        """What is live after the open `with` blocks, since one of them may swallow an exception."""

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
                outer, self.at_raise = self.at_raise, self.at_raise | live
                self.scan(stmt.body, live, at_break)
                live.update(self.read(stmt.items))
                self.at_raise = outer
            elif isinstance(stmt, ast.Break):
                live |= at_break
            else:
                if isinstance(stmt, ast.Raise):
                    live.clear()
                    live |= self.at_raise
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
            if not (blocks := blocks_in(stmt)):
                found.update(name for name in self.reads_of(stmt) if name not in bound)
                bound.update(self.tracked if isinstance(stmt, ast.Raise) else assigned(stmt))
                continue
            header = getattr(stmt, "items", None) or [getattr(stmt, "iter", None) or stmt.test]  # type: ignore[attr-defined]
            found.update(name for name in self.read(header) if name not in bound)
            after = [bound | _items(stmt) for _ in blocks]
            for block, inside in zip(blocks, after):
                found |= self.exposed(block, inside)
            if isinstance(stmt, ast.If):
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
        for block, arm in zip(blocks_in(stmt), arms):
            self.scan(block, arm, at_break)
        live.clear()
        live.update(*arms, self.read([stmt.test]))
        for block, arm in zip(blocks_in(stmt), arms):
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
            is_due = where != previous or blocks_in(stmt) or len(large.intersection(dead)) >= MOST_WAITING
            if isinstance(stmt, Comment) or (is_due and not ends and not is_elif):
                release()
            previous = where
            for name in self.tracked.intersection(assigned(stmt)):
                if last_mention[name] == k and name not in large:
                    _spare(out, name)
            out.append(stmt)
            if blocks := blocks_in(stmt):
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
    """Linters take `del x`, and then the `x = y` for a loop's next iteration, for an unused variable."""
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
