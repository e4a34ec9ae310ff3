"""Renders a kernel as Python that Numba compiles quickly: few statements, on scalars and pointers only."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from adjoint.backends.kernel.loop_ir.nodes import (
    Allocate,
    Assign,
    Break,
    Copied,
    Dims,
    For,
    Let,
    Load,
    Name,
    Pointer,
    Program,
    Require,
    Returned,
    Role,
    Scalar,
    Statement,
    Store,
)
from adjoint.backends.kernel.loop_ir.operations import INT, Opcode
from adjoint.backends.kernel.loop_ir.traversal import bodies, defines, names_in, reads, walk
from adjoint.backends.kernel.passes.blocking import in_blocks
from adjoint.backends.kernel.passes.jamming import with_rows_jammed
from adjoint.backends.kernel.passes.lookahead import with_lookahead
from adjoint.backends.kernel.passes.polling import polls, work_between_polls
from adjoint.backends.kernel.passes.prefetching import with_prefetches
from adjoint.backends.numba.expressions import WORKSPACE, Expressions, Refer, tuple_of
from adjoint.backends.numba.spellings import SPELLINGS, Code, Function, Infix, Level
from adjoint.backends.python.printer import comment_text
from adjoint.ir.polynomials import Poly, poly

LARGEST_LOCAL = 64
WIDEST_FOLD = 70
"""The columns beyond which an expression gets a name, and a check takes in no other."""


def render(
    program: Program, name: str, tasks: str, refer: Refer = str, is_interruptible: bool = True
) -> list[str]:
    """The text of a function; and if it has parallel loops, that of another with their bodies.

    By default, they need `GLOBALS` under their own names.
    """
    body = in_blocks(with_lookahead(program.body))
    body = with_rows_jammed(with_prefetches(body) if program.has_large_tapes else body)
    renderer = Renderer(replace(program, body=body), refer, is_interruptible)
    return [renderer.function(name), *([renderer.tasks_function(tasks)] if renderer.tasks else [])]


class LastCheck(NamedTuple):
    check: Opcode
    test: Code
    end: int
    """How many lines its frame had, once it was written."""


@dataclass
class Frame:
    """A block that is being rendered."""

    lines: list[str] = field(default_factory=list)
    integers: dict[Poly, str] = field(default_factory=dict)
    defined: list[Name] = field(default_factory=list)
    last_check: LastCheck | None = None


def may_fail(stmt: Statement) -> bool:
    if isinstance(stmt, Allocate):
        return stmt.returned is None and not is_local(stmt)
    return isinstance(stmt, Require) or (isinstance(stmt, Let) and stmt.traits.may_fail)


def is_local(stmt: Allocate) -> bool:
    return stmt.size.constant is not None and 0 <= stmt.size.offset <= LARGEST_LOCAL


def _join(opcode: Opcode, left: Code, right: Code) -> Code:
    spelling = SPELLINGS[opcode]
    assert isinstance(spelling, Infix)
    return spelling.join(left, right)


def _function(name: str, params: list[str], lines: list[str]) -> str:
    return "\n".join([f"def {name}({', '.join(params)}):", *(f"    {line}" for line in lines)]) + "\n"


class Renderer:
    def __init__(self, program: Program, refer: Refer, is_interruptible: bool) -> None:
        self.program, self.e, self.frames = program, Expressions(refer), [Frame()]
        stmts = [*walk(program.body)]
        self.uses = Counter(name for stmt in stmts for name in reads(stmt))
        self.pointers = {*self.uses, *(x.pointer for x in program.returned if isinstance(x, Copied))}
        """It includes every pointer that is followed. That of an empty result is not."""
        self.uses.update(names_in(program.returned) * 2)
        self.depths: dict[Name, int] = {}
        self.waiting: dict[Name, Code] = {}
        """The values that have one use, and may yet be folded into it."""
        self.results: dict[Name, Allocate] = {}
        """The arrays to be returned that have not been allocated yet."""
        self.arrays: dict[Name, str] = {}
        self.may_fail = True
        self.polling = {s for s in stmts if is_interruptible and isinstance(s, For) and polls(s)}
        self.job = "0"
        """Inside the body of a parallel loop, the variable for that."""
        self.tasks: list[list[str]] = []
        """The lines with which a thread takes part in each parallel loop."""

    def function(self, name: str) -> str:
        e, body, returned = self.e, self.program.body, self.program.returned
        params = ["memory", "sizes", *map(e.name, self.program.params)]
        for let in self.program.prologue:  # Numba does not release the arrays that it holds on raising
            if let.result is not None and self.uses[let.result]:
                code = e.formula(let.formula, let, [*map(self.operand, let.args)])
                self.line(f"{e.name(let.result)} = {code.text}")
        last = max((k for k, stmt in enumerate(body) if any(map(may_fail, walk([stmt])))), default=-1)
        for k, stmt in enumerate(body):
            self.may_fail = k <= last
            self.allocate_results([name for inner in walk([stmt]) for name in reads(inner)])
            self.statement(stmt)
        self.may_fail = False
        self.allocate_results(names_in(returned))
        texts = [self.result(value) for value in returned]
        self.line(f"return {texts[0] if len(texts) == 1 else tuple_of(texts)}" if texts else "return")
        first = [f"{WORKSPACE} = {e.call('workspace', 'memory', 'sizes')}"] if e.uses_workspace else []
        first += ["done = 0"] * bool(self.polling)
        return _function(name, params + ["tasks", "team"] * bool(self.tasks), first + self.frames[0].lines)

    def tasks_function(self, name: str) -> str:
        self.frames = [Frame([f"{WORKSPACE} = {self.e.call('workspace_of', 'job')}", "done = 0"])]
        for k, lines in enumerate(self.tasks):
            self.compound(f"if {self.e.call('loop_of', 'job')} == {k}:", lines)
        return _function(name, ["memory", "sizes", "job", "wanted"], [*self.frames[0].lines, "return"])

    # Values

    def define(self, name: Name) -> str:
        self.depths[name] = len(self.frames) - 1
        self.frames[-1].defined.append(name)
        return self.e.name(name)

    def operand(self, value: Scalar) -> Code:
        if isinstance(value, Name):
            return self.waiting.pop(value, None) or Code(self.e.name(value))
        return self.integer(value) if isinstance(value, Poly) else self.e.literal(value)

    def shape(self, dims: Dims) -> str:
        return tuple_of([self.integer(n).text for n in dims])

    def depth(self, names: Iterable[Name]) -> int:
        return min(max((self.depths.get(name, 0) for name in names), default=0), len(self.frames) - 1)

    def integer(self, value: Poly) -> Code:
        """Each part of an index is computed once, in the outermost loop where it can be."""
        if value.constant is not None or value.name is not None:
            return self.e.polynomial(value)
        depth = self.depth(value.names)
        frame = self.frames[depth]
        if value not in frame.integers:
            code = self.e.polynomial(value)
            last = max(value.names, key=lambda name: (self.depth([name]), name.serial))
            slope, rest = value.split(last)
            if depth and slope.constant != -1:
                code = Code(self.e.name(last))
                if slope != 1:
                    code = _join(Opcode.MULTIPLY, code, self.integer(slope))
                if (rest.constant or 0) < 0:
                    code = _join(Opcode.SUBTRACT, code, self.integer(-rest))
                elif rest != 0:
                    code = _join(Opcode.ADD, code, self.integer(rest))
            frame.integers[value] = self.e.fresh("k")
            frame.lines.append(f"{frame.integers[value]} = {code.text}")
        return Code(frame.integers[value])

    def line(self, text: str) -> None:
        self.frames[-1].lines.append(text)

    def set(self, name: Name, code: Code) -> None:
        self.line(f"{self.define(name)} = {code.text}")

    def flush(self) -> None:
        for name, code in self.waiting.items():
            self.set(name, code)
        self.waiting.clear()

    def bind(self, name: Name, code: Code, may_wait: bool) -> None:
        if may_wait and self.uses[name] == 1 and name.dtype != INT and len(code.text) < WIDEST_FOLD:
            self.waiting[name] = code
        else:
            self.set(name, code)

    # Statements

    def statement(self, stmt: Statement) -> None:
        if isinstance(stmt, Let):
            self.let(stmt)
        elif isinstance(stmt, Load):
            pointer = self.operand(stmt.pointer).at(Level.ATOM)
            self.bind(stmt.result, Code(f"{pointer}[{self.integer(stmt.index).text}]"), True)
        elif isinstance(stmt, Store):
            self.store(stmt)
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
            arms = [["break"], []] if isinstance(stmt, Break) else [*map(self.block, bodies(stmt))]
            self.compound(f"if {cond.text}:", arms[0])
            if arms[1]:
                self.compound("else:", arms[1])

    def let(self, stmt: Let) -> None:
        if stmt.formula.opcode is Opcode.MARK:  # a result that was allocated any later would be released
            self.allocate_results([*self.results])
        for k, arg in enumerate(stmt.args):
            if isinstance(arg, Name) and arg in self.waiting and stmt.formula.positions.count(k) > 1:
                self.set(arg, self.waiting.pop(arg))
        code = self.e.formula(stmt.formula, stmt, [*map(self.operand, stmt.args)])
        if stmt.writes:
            self.flush()
        if stmt.result is not None and self.uses[stmt.result]:
            self.bind(stmt.result, code, not (stmt.traits.may_fail or stmt.writes))
        elif not stmt.traits.is_pure:
            self.line(code.text)

    def store(self, stmt: Store) -> None:
        value = self.operand(stmt.value)
        self.flush()
        element = f"{self.e.name(stmt.pointer)}[{self.integer(stmt.index).text}]"
        self.line(f"{element} {'+=' if stmt.adds else '='} {value.text}")

    def assign(self, stmt: Assign) -> None:
        if len(stmt.targets) > 1:
            self.flush()
        texts = [self.operand(value).text for value in stmt.values]
        self.flush()
        for k, value in enumerate(stmt.values):
            if any(name in stmt.targets[:k] for name in names_in([value])):
                texts[k], text = self.e.fresh(None), texts[k]
                self.line(f"{texts[k]} = {text}")
        for name, text in zip(stmt.targets, texts):
            self.line(f"{self.define(name)} = {text}")
            for frame in self.frames:
                frame.integers = {key: text for key, text in frame.integers.items() if name not in key.names}

    def require(self, stmt: Require) -> None:
        """It shares the line of one just before it that gives the same reason."""
        left = Poly({term: factor for term, factor in stmt.value.terms.items() if factor > 0})
        sides = self.e.polynomial(left), self.e.polynomial(left - stmt.value)
        test = _join(Opcode.EQUAL if stmt.is_equation else Opcode.GREATER_EQUAL, *sides)
        for count in stmt.counts:
            test = _join(Opcode.OR, test, _join(Opcode.LESS_EQUAL, self.integer(count), Code("0")))
        lines, last = self.frames[-1].lines, self.frames[-1].last_check
        if last and last.check is stmt.check and last.end == len(lines) and len(lines[-1]) < WIDEST_FOLD:
            lines.pop()
            test = _join(Opcode.AND, last.test, test)
        spelling = SPELLINGS[stmt.check]
        assert isinstance(spelling, Function)
        self.line(self.e.call(spelling.name, test.text))
        self.frames[-1].last_check = LastCheck(stmt.check, test, len(lines))

    # Memory

    def allocate(self, stmt: Allocate) -> None:
        e = self.e
        args = e.dtype(stmt.result.dtype), e.tag(stmt.result), self.integer(stmt.size).text
        call = e.call("local", *args) if is_local(stmt) else e.call("scratch", e.workspace(), *args)
        self.line(f"{self.define(stmt.result)} = {call}")

    def allocate_results(self, needed: list[Name]) -> None:
        """Numba would leak an array if the kernel then failed. Until it cannot, results live in scratch."""
        e = self.e
        for name in dict.fromkeys(needed):
            if (stmt := self.results.pop(name, None)) is not None:
                shape, array = self.shape(stmt.returned or ()), e.fresh("result")
                if self.may_fail:
                    self.allocate(stmt)
                    self.arrays[name] = e.call("copy_of", e.name(name), shape)
                else:
                    self.line(f"{array} = {e.call('new_array', e.dtype(name.dtype), shape)}")
                    if name in self.pointers:
                        self.line(f"{self.define(name)} = {e.call('address', array, e.tag(stmt.result))}")
                    self.arrays[name] = array

    def result(self, value: Returned) -> str:
        if isinstance(value, Copied):
            return self.e.call("copy_of", self.operand(value.pointer).text, self.shape(value.dims))
        if isinstance(value, tuple):
            return self.shape(value)
        return (
            self.arrays[value]
            if isinstance(value, Name) and value in self.arrays
            else self.operand(value).text
        )

    # Blocks

    def block(self, stmts: list[Statement], loop: For | None = None) -> list[str]:
        self.frames.append(Frame())
        for name in [loop.index, *loop.carried] if loop else ():
            self.define(name)
        for stmt in stmts:
            self.statement(stmt)
        self.flush()
        if loop is not None and loop in self.polling:
            self.line(
                f"done = {self.e.call('poll', 'done', self.integer(work_between_polls(loop)).text, self.job)}"
            )
        frame = self.frames.pop()
        for name in frame.defined:
            self.define(name)
        return frame.lines

    def compound(self, head: str, lines: list[str]) -> None:
        self.frames[-1].lines += [head, *(f"    {line}" for line in lines or ["pass"])]

    def loop(self, loop: For) -> None:
        self.flush()
        if loop.where is not None:
            self.line(comment_text(f"line {loop.where.line}: {loop.where.text}"))
        if loop.role is Role.WHILE:
            self.compound("while True:", self.block(loop.body, loop))
        elif loop.role is Role.PARALLEL:
            self.in_threads(loop)
        else:
            bounds = (loop.stop - 1, loop.start - 1, poly(-1)) if loop.backwards else (loop.start, loop.stop)
            args = [self.integer(x).text for x in bounds[loop.start == 0 and not loop.backwards :]]
            head = f"for {self.e.name(loop.index)} in range({', '.join(args)}):"
            self.compound(head, self.block(loop.body, loop))

    def in_threads(self, loop: For) -> None:
        """The body goes to the function for tasks, and is handed the variables that it reads."""
        e, inner = self.e, [*walk(loop.body)]
        own = {loop.index, *(name for stmt in inner for name in defines(stmt))}
        shared = [x for x in dict.fromkeys(name for stmt in inner for name in reads(stmt)) if x not in own]
        values = [e.name(x) if isinstance(x, Pointer) else f"{e.dtype(x.dtype)}({e.name(x)})" for x in shared]
        facts = (
            str(len(self.tasks)),
            self.integer(loop.stop).text,
            "0" if loop.is_guess else self.integer(loop.work).text,
        )
        self.line(e.call("in_threads", e.workspace(), "tasks", "team", *facts, tuple_of(values)))
        outer, self.frames, self.depths, self.job = (self.frames, self.depths, self.job), [Frame()], {}, "job"
        for k, x in enumerate(shared):
            reader, *tag = ["shared_pointer", e.tag(x)] if isinstance(x, Pointer) else ["shared"]
            self.set(x, Code(e.call(reader, "job", str(k), e.dtype(x.dtype), *tag)))
        chunk = e.name(loop.index)
        claim = [f"{chunk} = {e.call('claim', 'job', 'wanted')}", f"if {chunk} < 0:", "    break"]
        self.compound("while True:", [*claim, f"wanted = {chunk} + 1", *self.block(loop.body, loop)])
        self.tasks.append(self.frames[0].lines)
        self.frames, self.depths, self.job = outer
