# gast has no types of its own. Its nodes are those of `ast`, except that a parameter or a caught name is a `Name`.
# ruff: noqa: E402, F403, F405
import ast
from typing import Any

class arguments(ast.AST):
    kwonlyargs: list[Name]
    defaults: list[expr]
    kw_defaults: list[expr | None]

class FunctionDef(stmt):
    name: str
    args: arguments
    body: list[stmt]
    decorator_list: list[expr]

class Lambda(expr):
    args: arguments
    body: expr

class ExceptHandler(excepthandler):
    type: expr | None
    name: Name | None
    body: list[stmt]

class Try(stmt):
    body: list[stmt]
    handlers: list[ExceptHandler]
    orelse: list[stmt]
    finalbody: list[stmt]

def ast_to_gast(node: ast.AST) -> Any: ...
def gast_to_ast(node: ast.AST) -> ast.AST: ...

from ast import *  # type: ignore[assignment]  # last, since the first definition of a name counts
