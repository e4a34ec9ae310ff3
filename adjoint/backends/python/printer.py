"""Turns a syntax tree into text. Nothing else imports astor."""

from __future__ import annotations

import ast
import warnings
from typing import Any

from adjoint.backends.python.line_breaks import wrapped
from adjoint.errors import Position

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # astor names AST classes that 3.12 deprecates
    from astor.code_gen import SourceGenerator, set_precedence
    from astor.op_util import Precedence

WIDEST_TUPLE = 80


class Comment(ast.stmt):
    _fields = ("text",)
    text: str
    where: Position


def comment_text(text: str) -> str:
    """A user's text on one line, with nothing in it that could end the comment."""
    return "# " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Printer(SourceGenerator):
    """astor's generator, with comments, a map of lines, and literals as `repr` writes them."""

    def __init__(self) -> None:
        super().__init__("    ")
        self.marks: dict[int, Position] = {}
        self.function_starts: set[int] = set()
        self.releases: set[int] = set()
        """The pieces of each `del` that we have added, which comes of no line of the user's."""

    def visit(self, node: Any) -> None:
        start = len(self.result)
        if (where := getattr(node, "where", None)) is not None:
            self.newline()
            self.write("")
            self.marks[len(self.result)] = where
        getattr(self, "visit_" + type(node).__name__)(node)
        if type(node) is ast.FunctionDef:
            self.function_starts.add(start)
        elif type(node) is ast.Delete and where is None:
            self.releases.update(range(start, len(self.result)))

    def visit_Comment(self, node: Comment) -> None:
        self.statement(node, comment_text(node.text))

    def visit_Constant(self, node: ast.Constant) -> None:
        self.write("..." if node.value is ... else repr(node.value))

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self.write(node.value, "[")
        if isinstance(node.slice, ast.Tuple) and node.slice.elts:
            super().comma_list(node.slice.elts, len(node.slice.elts) == 1)
        else:
            set_precedence(Precedence.Comma, node.slice)
            self.visit(node.slice)
        self.write("]")

    def visit_Tuple(self, node: ast.Tuple) -> None:
        widths = [len(getattr(item, "id", "an expression")) + 2 for item in node.elts]
        if len(widths) == 1:
            self.write("(", lambda: self.comma_list(node.elts, True), ")")
            return
        if sum(widths) <= WIDEST_TUPLE:
            super().visit_Tuple(node)
            return
        indent = "\n" + "    " * self.indentation
        self.write("(")
        room = 0
        for item, width in zip(node.elts, widths):
            self.write(" " if width <= room else indent + "    ")
            room = (room if width <= room else WIDEST_TUPLE) - width
            self.comma_list([item], True)
        self.write(indent + ")")

    def visit_If(self, node: ast.If) -> None:
        keyword = "if "
        while True:
            set_precedence(node, node.test)
            self.statement(node, keyword)
            if (where := getattr(node, "where", None)) is not None:
                self.marks[len(self.result)] = where
            self.write(node.test, ":")
            self.body(node.body)
            if len(node.orelse) != 1 or not isinstance(node.orelse[0], ast.If):
                self.else_body(node.orelse)
                return
            keyword, node = "elif ", node.orelse[0]

    def newline(self, node: Any = None, extra: int = 0) -> None:
        # `visit` may already have begun the statement's line.
        if not (self.marks and len(self.result) in self.marks):
            super().newline(node, extra)


def to_source(stmts: list[ast.stmt], first_line: int) -> tuple[str, dict[int, Position]]:
    """The text, and the user's position for each of its lines that has one."""
    printer = Printer()
    for stmt in stmts:
        printer.visit(stmt)
    line, where, lines = first_line, None, {}
    for index, piece in enumerate(printer.result):
        where = None if index in printer.function_starts else printer.marks.get(index, where)
        line += piece.count("\n")
        if where is not None and piece.strip() and index not in printer.releases:
            lines[line] = where
    text: list[str] = []
    positions = {}
    for number, whole in enumerate("".join(printer.result).split("\n"), first_line):
        for part in wrapped(whole):
            if number in lines:
                positions[first_line + len(text)] = lines[number]
            text.append(part)
    return "\n".join(text) + "\n", positions
