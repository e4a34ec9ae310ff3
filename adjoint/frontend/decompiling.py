"""Guesses the source of generated code that has no branch, such as a wrapper that a decorator writes with `exec`.

This is only a candidate, which `source` compiles and checks against the code. So it need not be exact about any
version of Python: it ignores the NULLs on the stack, whose order changes, and fails on what it does not know.
"""

from __future__ import annotations

import ast
import dis
import inspect
from types import CodeType

IGNORED = {"RESUME", "NOP", "PRECALL", "PUSH_NULL", "EXTENDED_ARG", "COPY_FREE_VARS"}
UNARY = {"NEGATIVE": ast.USub, "POSITIVE": ast.UAdd, "INVERT": ast.Invert, "NOT": ast.Not}


class Unknown(Exception):
    pass


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _starred(x: ast.expr) -> list[ast.expr]:
    return x.elts if isinstance(x, (ast.List, ast.Tuple)) else [ast.Starred(x)]


def _keywords(x: ast.Dict) -> list[ast.keyword]:
    return [
        ast.keyword(ast.literal_eval(key) if key else None, value) for key, value in zip(x.keys, x.values)
    ]


class Machine:
    """Runs instructions on expressions in place of values."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.stack: list[ast.expr] = []
        self.lines: list[str] = []
        self.keywords: tuple[str, ...] = ()
        self.updates: set[ast.expr] = set()
        """The results of operators such as `+=`."""
        self.unpacked: tuple[ast.expr, int, list[ast.expr]] | None = None
        """A value, the number of its items, and their targets so far."""

    def pop(self, count: int) -> list[ast.expr]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def store(self, target: ast.expr) -> None:
        if self.unpacked is None:
            value = self.stack.pop()
        else:
            value, count, targets = self.unpacked
            targets.append(target)
            if len(targets) < count:
                return
            target, self.unpacked = ast.Tuple(targets), None
        if isinstance(value, ast.BinOp) and value in self.updates:
            self.lines.append(ast.unparse(ast.AugAssign(target, value.op, value.right)))  # type: ignore[arg-type]
        else:
            self.lines.append(f"{ast.unparse(target)} = {ast.unparse(value)}")

    def run(self, step: dis.Instruction) -> None:
        name, value = step.opname.replace("_BORROW", ""), step.argval
        if name == "CALL_INTRINSIC_1":
            name = step.argrepr.removeprefix("INTRINSIC_")
        match name.split("_"):
            case _ if name in IGNORED:
                pass
            case [first, "FAST", second, "FAST"]:
                for verb, local in zip((first, second), value):
                    self.run(step._replace(opname=f"{verb}_FAST", argval=local))
            case ["STORE", "FAST"]:
                self.store(ast.Name(value))
            case ["STORE", "ATTR"]:
                self.store(ast.Attribute(self.stack.pop(), value))
            case ["STORE", "SUBSCR"]:
                self.store(ast.Subscript(*self.pop(2)))  # type: ignore[arg-type]
            case ["UNPACK", "SEQUENCE"]:
                self.unpacked = self.stack.pop(), value, []
            case ["POP", "TOP"]:
                self.lines.append(ast.unparse(self.stack.pop()))
            case ["RETURN", kind]:
                result = self.stack.pop() if kind == "VALUE" else ast.Constant(value)
                self.lines.append(f"return {ast.unparse(result)}")
            case ["KW", "NAMES"]:
                self.keywords = self.code.co_consts[step.arg or 0]
            case _:
                self.stack.append(self.result(name, step))

    def result(self, name: str, step: dis.Instruction) -> ast.expr:
        value, count, stack = step.argval, step.arg or 0, self.stack
        match name.split("_"):
            case ["LOAD", "FAST" | "GLOBAL" | "DEREF"]:
                return ast.Name(value)
            case ["LOAD", "CONST"] if isinstance(value, slice):
                ends = value.start, value.stop, value.step
                return ast.Slice(*(None if k is None else ast.Constant(k) for k in ends))
            case ["LOAD", "CONST" | "SMALL", *_]:
                return _parsed(ast.unparse(ast.Constant(value)))  # so that `-1` gets its brackets
            case ["LOAD", "ATTR" | "METHOD"]:
                return ast.Attribute(stack.pop(), value)
            case ["UNARY", kind] if kind in UNARY:
                return ast.UnaryOp(UNARY[kind](), stack.pop())
            case ["BINARY", "SLICE"]:
                x, start, stop = self.pop(3)
                return ast.Subscript(x, ast.Slice(start, stop))
            case ["BINARY", kind] if kind == "SUBSCR" or step.argrepr == "[]":
                x, index = self.pop(2)
                return ast.Subscript(x, index)
            case ["BINARY" | "COMPARE", "OP"]:
                symbol = step.argrepr.removesuffix("=") if name == "BINARY_OP" else value
                a, b = map(ast.unparse, self.pop(2))
                result = _parsed(f"({a}) {symbol} ({b})")
                self.updates.update([result] if symbol != step.argrepr else [])
                return result
            case ["LIST", "TO", "TUPLE"]:
                return ast.Tuple(_starred(stack.pop()))
            case ["BUILD", "SLICE"]:
                return ast.Slice(*self.pop(count))
            case ["BUILD", "TUPLE" | "LIST" as kind]:
                return ast.Tuple(self.pop(count)) if kind == "TUPLE" else ast.List(self.pop(count))
            case ["BUILD", "MAP"]:
                items = self.pop(2 * count)
                return ast.Dict([*items[::2]], items[1::2])
            case ["BUILD", "CONST", "KEY", "MAP"]:
                return ast.Dict([*_starred(stack.pop())], self.pop(count))
            case ["LIST", "APPEND" | "EXTEND" as kind]:
                first, last = self.pop(2)
                return ast.List(_starred(first) + ([last] if kind == "APPEND" else _starred(last)))
            case ["DICT", "MERGE" | "UPDATE"] if isinstance(first := stack[-2], ast.Dict):
                last = self.pop(2)[1]
                last = last if isinstance(last, ast.Dict) else ast.Dict([None], [last])
                return ast.Dict(first.keys + last.keys, first.values + last.values)
            case ["MAP", "ADD"] if isinstance(first := stack[-3], ast.Dict):
                _, key, last = self.pop(3)
                return ast.Dict([*first.keys, key], [*first.values, last])
            case ["CALL", *_]:
                return self.call(name, count)
        raise Unknown

    def call(self, name: str, count: int) -> ast.expr:
        if name == "CALL_FUNCTION_EX":
            last = self.stack.pop()
            keywords, args = (_keywords(last), self.stack.pop()) if isinstance(last, ast.Dict) else ([], last)
            return ast.Call(self.stack.pop(), _starred(args), keywords)
        names = ast.literal_eval(self.stack.pop()) if name == "CALL_KW" else self.keywords
        values, self.keywords = self.pop(len(names)), ()
        function, *positional = self.pop(count - len(names) + 1)
        return ast.Call(function, positional, [ast.keyword(*pair) for pair in zip(names, values)])


def _parameters(code: CodeType) -> str:
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    star = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else ["*"] if keywords else []
    double = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    return ", ".join(positional + star + keywords + double)


def _is_loaded(text: str, code: CodeType) -> bool:
    return any(step.opname.endswith("_CONST") and step.argval == text for step in dis.get_instructions(code))


def guessed_lines(code: CodeType) -> list[str]:
    """A `def` statement, or nothing."""
    machine = Machine(code)
    try:
        for step in dis.get_instructions(code):
            machine.run(step)
    except (Unknown, IndexError, SyntaxError, ValueError):
        return []
    if code.co_consts and isinstance(text := code.co_consts[0], str) and not _is_loaded(text, code):
        machine.lines.insert(0, repr(text))  # its docstring
    name = code.co_name if code.co_name.isidentifier() else "function"
    return [f"def {name}({_parameters(code)}):", *(f"    {line}" for line in machine.lines)]
