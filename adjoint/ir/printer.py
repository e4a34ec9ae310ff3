"""The IR as text, for people. It is the same in every process, and broken IR prints too.

    def f(%x: float64[n0]*, %steps: int=n1):
        %u: float64[n0]* = for %k: int in range(%steps) carry(%u.1: float64[n0]* = %x):
            %0: float64[n0]* = numpy.sin(%u.1)  # line 4
            out %0
        return %u

A `*` marks a value that may be active. `n0` is a length that is known to be the same wherever it appears, and `?`
one that is not known. `int=n1` equals that length. `out` gives a block's values to the statement that owns it.
"""

from __future__ import annotations

import enum
import itertools
import types
from collections import Counter
from collections.abc import Iterable

import numpy as np

from adjoint.ir.nodes import (
    Atom,
    Block,
    Const,
    Effect,
    Function,
    If,
    Loop,
    Op,
    Pack,
    Stmt,
    Try,
    Var,
    With,
    definitions,
)
from adjoint.ir.ops import Intrinsic, Level, Local
from adjoint.ir.polynomials import Call, Symbol
from adjoint.ir.types import UNKNOWN, Dim, Dims, Number, Seq, Shape, Type

FLAGS = ("generated", "exact", "nonzero_divisor", "unique_indices", "is_libm")
LITERALS = (bool, int, float, complex, str, bytes, range, types.NoneType, types.EllipsisType)
NAMED = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)


def format_functions(functions: Iterable[Function]) -> str:
    """They share one numbering, since a pullback has the very variables that its primal saves."""
    printer = Printer()
    return "\n\n".join("\n".join(printer.function(function)) for function in functions)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


def _qualified_name(value: object) -> str:
    """Of a function, class or module. Any other object goes by its class."""
    is_numpys = type(value).__module__.startswith("numpy") and callable(value)
    if not (is_numpys or issubclass(type(value), NAMED)):
        return f"<{type(value).__name__}>"
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", type(value).__name__)
    module = getattr(value, "__module__", None) or "builtins"
    if module == "builtins" or module.startswith("adjoint."):
        return name
    return f"{module.lstrip('_')}.{name}"


class Printer:
    """Numbers variables, lengths and levels in the order in which it meets them."""

    def __init__(self) -> None:
        self.names: dict[Var | Local | Level, str] = {}
        self.counts: Counter[str] = Counter()
        self.symbols: dict[Symbol, int] = {}

    def function(self, function: Function) -> list[str]:
        head = f"def {function.name}({self.bindings(function.params)}):"
        body = self.block(function.body, "return")
        released = [self.name(var) for var in definitions(function.body) if var in function.released]
        return [head + (f"  # releases {', '.join(released)}" if released else ""), *_indented(body)]

    def block(self, block: Block, keyword: str = "out") -> list[str]:
        lines = [line for stmt in block.stmts for line in self.statement(stmt)]
        return [*lines, f"{keyword} {self.atoms(block.outs)}"] if block.outs else lines

    def suite(self, head: str, block: Block) -> list[str]:
        return [f"{head}:", *_indented(self.block(block))]

    def statement(self, stmt: Stmt) -> list[str]:
        results = f"{self.bindings(stmt.results)} = " if stmt.results else ""
        remarks = [f"line {stmt.where.line}"] if stmt.where else []
        if isinstance(stmt, Op):
            keywords = [f"{key}={self.atom(arg)}" for key, arg in stmt.kwargs.items()]
            lines = [f"{self.constant(stmt.fn)}({', '.join([*map(self.atom, stmt.args), *keywords])})"]
            remarks += [stmt.effect.name.lower()] if stmt.effect is not Effect.PURE else []
            remarks += [flag for flag in FLAGS if getattr(stmt, flag)]
            remarks += [f"loops={stmt.loops}"] if stmt.loops else []
        elif isinstance(stmt, If):
            lines = self.suite(f"if {self.atom(stmt.cond)}", stmt.then) + self.clause("else", stmt.orelse)
        elif isinstance(stmt, Loop):
            lines = self.loop(stmt)
        elif isinstance(stmt, With):
            lines = self.suite(f"with {self.atom(stmt.manager)} as {self.binding(stmt.entered)}", stmt.body)
        else:
            lines = self.suite("try", stmt.body)
            for handler in stmt.handlers:
                lines += self.suite("except", handler.matches)
                lines += self.suite(f"as {self.binding(handler.error)}", handler.body)
            lines += self.clause("else", stmt.orelse) + self.clause("finally", stmt.final)
        return [results + lines[0] + (f"  # {', '.join(remarks)}" if remarks else ""), *lines[1:]]

    def clause(self, head: str, block: Block) -> list[str]:
        return self.suite(head, block) if block.stmts or block.outs else []

    def loop(self, loop: Loop) -> list[str]:
        head = "loop"
        if loop.over is not None:
            head = f"for {self.binding(loop.item) if loop.item else '_'} in {self.atom(loop.over)}"
        head += " backwards" if loop.backwards else ""
        carried = [
            f"{self.binding(param) if param else '<missing>'} = {self.atom(init) if init else '<missing>'}"
            for param, init in itertools.zip_longest(loop.params, loop.inits)
        ]
        head += f" carry({', '.join(carried)})" if carried else ""
        body = [*(self.suite("while", loop.test) if loop.test else ()), *self.block(loop.body)]
        body += [f"stop if {self.atom(loop.stop)}"] if loop.stop is not None else []
        return [f"{head}:", *_indented(body)]

    def unique(self, thing: Var | Local | Level, stem: str) -> str:
        if thing not in self.names:
            count = self.counts[stem]
            self.counts[stem] += 1
            self.names[thing] = f"{stem}{count}" if stem == "%" else f"{stem}.{count}" if count else stem
        return self.names[thing]

    def name(self, var: Var) -> str:
        return self.unique(var, f"%{var.name or ''}")

    def binding(self, var: Var) -> str:
        return self.name(var) if var.type == UNKNOWN else f"{self.name(var)}: {self.type(var.type)}"

    def bindings(self, variables: Iterable[Var]) -> str:
        return ", ".join(map(self.binding, variables))

    def atoms(self, atoms: Iterable[Atom]) -> str:
        return ", ".join(map(self.atom, atoms))

    def atom(self, atom: Atom) -> str:
        if isinstance(atom, Var):
            return self.name(atom)
        if isinstance(atom, Pack):
            return _container(atom.cls, [*map(self.atom, atom.items)])
        return self.constant(atom.value if isinstance(atom, Const) else atom)

    def constant(self, value: object) -> str:
        """It never asks an object of the user's for its `repr`, which could hold an address or run their code."""
        if type(value) in LITERALS:
            return repr(value)
        if isinstance(value, (np.number, np.bool_)):
            return f"{value.dtype}({value})"
        if type(value) is tuple:
            return _container(tuple, [*map(self.constant, value)])
        if isinstance(value, slice):
            return _container(slice, [*map(self.constant, (value.start, value.stop, value.step))])
        if isinstance(value, np.ndarray):
            return f"<{value.dtype}{list(value.shape)}>"
        if isinstance(value, np.dtype):
            return f"dtype({value})"
        if isinstance(value, enum.Enum):
            return f"{type(value).__name__}.{value.name}"
        if isinstance(value, Local):
            return self.unique(value, f"${value.name}")
        if isinstance(value, Level):
            return self.unique(value, "@forward" if value.is_forward else "@reverse")
        if isinstance(value, Intrinsic):
            return f"ir.{value.name}"
        if isinstance(value, Function):
            return f"@{value.name}"
        if isinstance(value, types.CodeType):
            return f"<code {value.co_name}>"
        return _qualified_name(value)

    def type(self, typ: Type) -> str:
        if isinstance(typ, Seq):
            return f"{'tape' if typ.is_tape else 'list'}[{self.type(typ.item) if typ.item else ''}]"
        if isinstance(typ, Shape):
            return f"shape{self.dims(typ.dims)}"
        if isinstance(typ, Number):
            text = "|".join(sorted(map(_scalar_name, typ.scalars)))
            if typ.array is not False:
                text = f"({text})" if len(typ.scalars) > 1 else text
                text += self.dims(typ.shape) + ("" if typ.array else "|scalar")
            text += "" if typ.size is None else f"={self.dim(typ.size)}"
        else:
            text = typ.cls.__name__ if typ.cls else "object"
        return f"{text}*" if typ.maybe_active else text

    def dims(self, dims: Dims | None) -> str:
        return "[...]" if dims is None else f"[{', '.join(map(self.dim, dims))}]"

    def dim(self, dim: Dim) -> str:
        if isinstance(dim, Call) and dim.fn is max:
            return f"{self.dim(dim.args[0].names[0])}{dim.args[0].offset}"
        if isinstance(dim, Call):
            return f"broadcast({', '.join(self.dim(arg.name) for arg in dim.args)})"
        if isinstance(dim, Symbol):
            return f"n{self.symbols.setdefault(dim, len(self.symbols))}"
        return "?" if dim is None else str(dim)


def _scalar_name(cls: type) -> str:
    return "bool_" if cls is np.bool_ else cls.__name__  # NumPy calls it `bool` too


def _container(cls: type, items: list[str]) -> str:
    if cls is dict:
        return f"{{{', '.join(f'{key}: {value}' for key, value in zip(items[::2], items[1::2]))}}}"
    text = ", ".join(items)
    if cls is tuple:
        return f"({text},)" if len(items) == 1 else f"({text})"
    return f"[{text}]" if cls is list else f"{cls.__name__}({text})"


def _text(node: Function | Block | Stmt) -> str:
    if isinstance(node, Function):
        return format_functions([node])
    return "\n".join(Printer().block(node) if isinstance(node, Block) else Printer().statement(node))


# For debuggers. `nodes` cannot define these itself, since it would have to import this module.
for _cls in (Function, Block, Op, If, Loop, Try, With):
    _cls.__repr__ = _text  # type: ignore[method-assign, assignment]
