"""Prints a kernel as Python that Numba compiles quickly: few statements, on scalars and pointers only."""

from __future__ import annotations

import ast
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from adjoint.backends.kernel.loop_ir.builder import type_text
from adjoint.backends.kernel.loop_ir.names import INT, Name
from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    Assign,
    Break,
    For,
    Let,
    Literal,
    Load,
    Memory,
    Require,
    Statement,
    Store,
    Tag,
    clone,
    names_in,
    reads,
    walk,
)
from adjoint.backends.python.printer import comment_text
from adjoint.ir.polynomials import Poly, poly, product

LARGEST_LOCAL = 64
WIDEST_FOLD = 70
STORES = {
    (False, False): "{}[{}] = {}",
    (False, True): "{}[{}] += {}",
    (True, False): "store({}, {}, {})",
    (True, True): "store({0}, {1}, load({0}, {1}) + {2})",
}
UNTIDY = re.compile(r"(?<!\w)\(|[=(\[,] ?- |^return")
"""A bracket that is not a call's, a space after a sign, or a tuple that is returned."""
LEAST_PARALLEL = 20_000
"""The number of elements below which starting threads costs more than they save."""


@dataclass
class Frame:
    lines: list[str] = field(default_factory=list)
    integers: dict[Poly, str] = field(default_factory=dict)
    defined: list[Name] = field(default_factory=list)


def may_fail(stmt: Statement) -> bool:
    if isinstance(stmt, Allocate):
        return stmt.returned is None and not is_local(stmt)
    return isinstance(stmt, Require) or (isinstance(stmt, Let) and stmt.fails)


def is_local(stmt: Allocate) -> bool:
    return 0 <= (-1 if stmt.size.constant is None else stmt.size.offset) <= LARGEST_LOCAL


class Printer:
    def __init__(self) -> None:
        self.frames = [Frame()]
        self.names: dict[Name, str] = {}
        self.depths: dict[Name, int] = {}
        self.counts: Counter[str] = Counter()
        self.tags: dict[Memory, int] = {}
        self.waiting: dict[Name, str] = {}
        self.results: dict[Name, Allocate] = {}
        """The arrays to be returned that have not been allocated yet."""
        self.arrays: dict[Name, str] = {}
        self.may_fail = True
        self.threaded: For | None = None

    def function(self, name: str, params: list[Name], prologue: Any, body: Any, returned: list[Any]) -> str:
        self.uses = Counter(name for stmt in walk(body) for name in reads(stmt))
        self.uses.update(names_in(returned) * 2)
        self.has_threads = any(isinstance(stmt, For) and stmt.is_parallel for stmt in walk(body))
        head = f"def {name}({', '.join(['memory', 'sizes', *map(self.name, params)])}):"
        self.line("work = workspace(memory, sizes)")
        for stmt in prologue:
            if self.uses[stmt.result]:
                self.line(f"{self.name(stmt.result)} = {stmt.template.format(*map(self.operand, stmt.args))}")
        last = max((k for k, stmt in enumerate(body) if any(map(may_fail, walk([stmt])))), default=-1)
        for k, stmt in enumerate(body):
            self.may_fail = k <= last
            self.allocate_results([name for inner in walk([stmt]) for name in reads(inner)])
            self.statement(stmt)
        self.may_fail = False
        self.allocate_results(names_in(returned))
        texts = [self.result(value) for value in returned]
        self.line(f"return {', '.join(texts)}")
        return "\n".join([head, *(f"    {line}" for line in self.frames[0].lines)]) + "\n"

    # Names and expressions

    def fresh(self, hint: str | None) -> str:
        """Every name ends in a number, which no helper's does."""
        stem = re.sub(r"[_\d]+$", "", hint) if hint and hint.isascii() and hint.isidentifier() else ""
        stem = f"{stem}_" if stem not in ("", "t") else "t"
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem]}"

    def name(self, name: Name) -> str:
        if name not in self.names:
            self.names[name] = self.fresh(name.hint)
        return self.names[name]

    def define(self, name: Name) -> str:
        self.depths[name] = len(self.frames) - 1
        self.frames[-1].defined.append(name)
        return self.name(name)

    def operand(self, value: Any) -> str:
        if isinstance(value, Poly):
            return f"({self.integer(value)})"
        if isinstance(value, Name):
            return f"({self.waiting.pop(value)})" if value in self.waiting else self.name(value)
        if isinstance(value, Tag):
            return str(self.tags.setdefault(value.memory.family, len(self.tags) + 1))
        if isinstance(value, Literal):
            text = _number(value.value)
            return (
                f"({text})"
                if value.dtype.name in ("bool", "float64", "complex128")
                else f"{type_text(value.dtype)}({text})"
            )
        return "(" + "".join(f"{self.operand(item)}, " for item in value) + ")"

    def spelt(self, value: Poly) -> str:
        terms = []
        for term, factor in sorted(value.terms.items(), key=lambda t: (t[1] < 0, not t[0], t[0])):
            factors = [str(abs(factor))] * (abs(factor) != 1 or not term) + [*map(self.name, term)]
            terms.append(("- " if factor < 0 else "+ ") + " * ".join(factors))
        return " ".join(terms).removeprefix("+ ") or "0"

    def depth(self, names: Any) -> int:
        return min(max((self.depths.get(name, 0) for name in names), default=0), len(self.frames) - 1)

    def integer(self, value: Poly) -> str:
        """Each part of an index is computed once, in the outermost loop where it can be."""
        if value.constant is not None or value.name is not None:
            return self.spelt(value)
        depth = self.depth(value.names)
        frame = self.frames[depth]
        if value not in frame.integers:
            text, last = (
                self.spelt(value),
                max(value.names, key=lambda name: (self.depth([name]), name.serial)),
            )
            slope, rest = value.split(last)
            if depth and slope.constant != -1:
                head = self.name(last) if slope == 1 else f"{self.name(last)} * ({self.integer(slope)})"
                tail = f"- {-rest.offset}" if (rest.constant or 0) < 0 else f"+ ({self.integer(rest)})"
                text = head if rest == 0 else f"{head} {tail}"
            frame.integers[value] = self.fresh("k")
            frame.lines.append(_tidy(f"{frame.integers[value]} = {text}"))
        return frame.integers[value]

    def line(self, text: str) -> None:
        self.frames[-1].lines.append(_tidy(text))

    def flush(self) -> None:
        for name, text in self.waiting.items():
            self.line(f"{self.define(name)} = {text}")
        self.waiting.clear()

    def bind(self, name: Name, text: str, may_wait: bool) -> None:
        if may_wait and self.uses[name] == 1 and name.dtype != INT and len(text) < WIDEST_FOLD:
            self.waiting[name] = text
        else:
            self.line(f"{self.define(name)} = {text}")

    # Statements

    def statement(self, stmt: Statement) -> None:
        if isinstance(stmt, Let):
            for k, arg in enumerate(stmt.args):
                if isinstance(arg, Name) and arg in self.waiting and stmt.template.count(f"{{{k}}}") > 1:
                    self.line(f"{self.define(arg)} = {self.waiting.pop(arg)}")
            is_shared = self.threaded and stmt.args and stmt.args[0] in self.threaded.carried
            text = ("{1}" if is_shared else stmt.template).format(*map(self.operand, stmt.args))
            if stmt.writes:
                self.flush()
            if stmt.result is None:
                self.line(text)
            else:
                self.bind(stmt.result, text, not (stmt.fails or stmt.writes))
        elif isinstance(stmt, Load):
            form = "load({}, {})" if self.has_threads else "{}[{}]"
            self.bind(stmt.result, form.format(self.operand(stmt.pointer), self.integer(stmt.index)), True)
        elif isinstance(stmt, Store):
            value = self.operand(stmt.value)
            self.flush()
            form = STORES[self.has_threads, stmt.adds]
            self.line(form.format(self.name(stmt.pointer), self.integer(stmt.index), value))
        elif isinstance(stmt, Assign):
            self.assign(stmt)
        elif isinstance(stmt, Require):
            self.require(stmt)
        elif isinstance(stmt, Allocate):
            if stmt.returned is None:
                self.allocate(stmt)
            else:
                self.results[stmt.result] = stmt
        elif isinstance(stmt, For):
            self.loop(stmt)
        else:
            cond = self.operand(stmt.cond)
            self.flush()
            arms = (
                [["break"], []] if isinstance(stmt, Break) else [*map(self.block, (stmt.then, stmt.orelse))]
            )
            self.compound(f"if {cond}:", arms[0])
            if arms[1]:
                self.compound("else:", arms[1])

    def assign(self, stmt: Assign) -> None:
        if len(stmt.targets) > 1:
            self.flush()
        values = [*map(self.operand, stmt.values)]
        self.flush()
        for k, value in enumerate(stmt.values):
            if any(name in stmt.targets[:k] for name in names_in(value)):
                values[k], text = self.fresh(None), values[k]
                self.line(f"{values[k]} = {text}")
        for name, value in zip(stmt.targets, values):
            target = self.define(name)
            if self.threaded and name in self.threaded.carried:  # the form of a sum that Numba knows
                self.line(f"{target} += {value}")
            else:
                self.line(f"{target} = {value}")
            for frame in self.frames:
                frame.integers = {key: text for key, text in frame.integers.items() if name not in key.names}

    def require(self, stmt: Require) -> None:
        left = Poly({term: factor for term, factor in stmt.value.terms.items() if factor > 0})
        test = f"({self.spelt(left)} {'==' if stmt.is_equation else '>='} {self.spelt(left - stmt.value)})"
        test = " | ".join([test, *(f"({self.integer(count)} <= 0)" for count in stmt.counts)])
        lines, start = self.frames[-1].lines, f"{stmt.check}("
        if lines and lines[-1].startswith(start) and len(lines[-1]) < WIDEST_FOLD:
            test = f"({lines.pop()[len(start) : -1]}) & ({test})"
        self.line(f"{start}{test})")

    def allocate(self, stmt: Allocate) -> None:
        about = f"{type_text(stmt.result.dtype)}, {self.operand(Tag(stmt.result.memories[0]))}"
        call = f"local({about}" if is_local(stmt) else f"scratch(work, {about}"
        size = self.integer(stmt.size)
        self.line(f"{self.define(stmt.result)} = {call}, {size})")

    def allocate_results(self, needed: list[Name]) -> None:
        """Numba would leak an array if the kernel then failed. Until it cannot, results live in scratch."""
        for name in dict.fromkeys(needed):
            if (stmt := self.results.pop(name, None)) is not None:
                shape, array = self.operand(stmt.returned), self.fresh("result")
                if self.may_fail:
                    self.allocate(stmt)
                    self.arrays[name] = f"copy_of({self.name(name)}, {shape})"
                else:
                    self.line(f"{array} = new_array({type_text(name.dtype)}, {shape})")
                    self.line(
                        f"{self.define(name)} = address({array}, {self.operand(Tag(stmt.result.memories[0]))})"
                    )
                    self.arrays[name] = array

    def result(self, value: Any) -> str:
        if isinstance(value, tuple) and value and isinstance(value[0], Name):
            return f"copy_of({self.operand(value[0])}, {self.operand(value[1])})"
        return self.arrays[value] if isinstance(value, Name) and value in self.arrays else self.operand(value)

    def block(self, stmts: list[Statement], *defined: Name) -> list[str]:
        self.frames.append(Frame())
        for name in defined:
            self.define(name)
        for stmt in stmts:
            self.statement(stmt)
        self.flush()
        frame = self.frames.pop()
        for name in frame.defined:
            self.define(name)
        return frame.lines

    def compound(self, head: str, lines: list[str]) -> None:
        head = head if head == "else:" else _tidy(f"{head} pass").removesuffix("pass").rstrip()
        self.frames[-1].lines += [head, *(f"    {line}" for line in lines or ["pass"])]

    def loop(self, loop: For) -> None:
        self.flush()
        if loop.where is not None:
            self.frames[-1].lines.append(comment_text(f"line {loop.where.line}: {loop.where.text}"))
        if loop.index is None:
            self.compound("while True:", self.block(loop.body, *loop.carried))
            return
        if loop.is_parallel:
            self.in_threads(loop)
            return
        bounds = (loop.stop - 1, loop.start - 1, poly(-1)) if loop.backwards else (loop.start, loop.stop)
        spelt = ", ".join(map(self.integer, bounds[loop.start == 0 and not loop.backwards :]))
        head = f"for {self.name(loop.index)} in {'prange' if loop is self.threaded else 'range'}({spelt}):"
        self.compound(head, self.block(loop.body, loop.index, *loop.carried))

    def in_threads(self, loop: For) -> None:
        """Which of two copies of the loop runs depends on how much work there is."""
        loop.is_parallel, self.threaded = False, loop
        (serial,) = clone([loop], {})
        self.uses.update(name for stmt in walk([serial]) for name in reads(stmt))
        size = self.integer(product(s.stop for s in _first_nests(loop)))
        self.compound(f"if {size} >= {LEAST_PARALLEL}:", self.block([loop]))
        self.threaded = None
        self.compound("else:", self.block([serial]))


def _first_nests(loop: For) -> list[For]:
    inner = next((stmt for stmt in loop.body if isinstance(stmt, For)), None)
    return [loop, *(_first_nests(inner) if inner else ())]


def _number(value: Any) -> str:
    if isinstance(value, complex):
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    if isinstance(value, float) and not math.isfinite(value):
        return "np.nan" if value != value else "np.inf" if value > 0 else "-np.inf"
    return repr(value)


def _tidy(line: str) -> str:
    """Drops the brackets that precedence makes needless."""
    return ast.unparse(ast.parse(line)) if UNTIDY.search(line) else line
