"""Finds the definition of a code object, and proves that the text still is the code that runs."""

from __future__ import annotations
import __future__

import ast
import copy
import importlib.machinery
import inspect
import itertools
import sys
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from types import CodeType, ModuleType
from typing import Any, TypeVar

import gast

from adjoint.errors import Listing, Position
from adjoint.frontend import texts
from adjoint.frontend.decompiling import guessed_lines
from adjoint.frontend.excerpts import excerpt

FUTURE_FLAGS = __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
ANONYMOUS = {ast.Lambda: "<lambda>", ast.GeneratorExp: "<genexpr>"}
NO_SOURCE = "its source cannot be found"
EDITED = "its file has changed since it was imported"
RELOAD = "call `importlib.reload` on its module and take the function from there again"
UNWRAP = "If a decorator has made it, use its `__wrapped__`."
DECOMPILED = "<decompiled from "
"""How the file name begins in the positions of a function that has only bytecode."""
FRAME_READERS = frozenset({"eval", "exec", "locals", "globals", "vars", "__build_class__"})
INSTRUMENTERS = "adjoint.adapters.instrumenters"
"""Like every adapter it lies above, so it is found by name."""


class NoSource(Exception):
    def __init__(
        self, reason: str, way_out: str = "define it in Python, in a file or a notebook cell."
    ) -> None:
        super().__init__(reason)
        self.way_out = way_out


Located = ast.stmt | ast.expr | ast.excepthandler | ast.pattern
"""A node that has a position. Those of gast are among these."""
Node = TypeVar("Node", bound=Located)


@dataclass
class Definition:
    node: gast.FunctionDef | gast.Lambda | gast.GeneratorExp
    listing: Listing
    class_name: str | None
    """The innermost class around it, which private names are mangled with."""
    originals: dict[Any, Any] = field(default_factory=dict)
    """Where the nodes are in the file, if the code was compiled from a restatement of it."""

    def position(self, node: Located) -> Position:
        node = self.originals.get(node, node)
        file, function, first, lines = self.listing
        line, start, end = lines[node.lineno - first], node.col_offset, node.end_col_offset
        text, span = line.strip(), None
        if start is not None and end is not None:
            if not line.isascii():  # columns count bytes
                start, end = (len(line.encode()[:k].decode(errors="ignore")) for k in (start, end))
            indent = len(line) - len(line.lstrip())
            span = start - indent, end - indent if node.end_lineno == node.lineno else len(text) + 1
        return Position(file, node.lineno, function, text, span, self.listing)


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    for const in code.co_consts:
        if isinstance(const, CodeType):
            yield const
            yield from nested_codes(const)


def start_of(node: Located) -> int:
    return min(n.lineno for n in [node, *getattr(node, "decorator_list", ())])


def sources_of(code: CodeType, nodes: list[Node]) -> list[Node]:
    """Among definitions that start on one line, the smallest that holds all of the code's instructions.

    Without columns, it is all those that compile to this code, which they may then share.
    """
    if len(nodes) == 1:
        return nodes
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and (column, end_column) != (0, 0)
    ]
    if not spans:  # under `-X no_debug_ranges`, or in Python 3.12 for a lambda that returns a constant
        return [node for node in nodes if _compiles_alone_to(node, code)]

    def holds(node: Any) -> bool:
        part = getattr(node, "body", node) if code.co_name == "<lambda>" else node
        first, last = (part.lineno, part.col_offset), (part.end_lineno, part.end_col_offset)
        inside = [first <= start and end <= last for start, end in spans]
        return any(inside) and all(
            (node.lineno, node.col_offset) <= start and end <= (node.end_lineno, node.end_col_offset)
            for start, end in spans
        )

    return sorted(filter(holds, nodes), key=lambda node: -node.col_offset)[:1]


def _compiles_alone_to(node: ast.AST, code: CodeType) -> bool:
    node = gast.gast_to_ast(node) if type(node) in (gast.Lambda, gast.GeneratorExp) else copy.deepcopy(node)
    if isinstance(node, ast.Lambda):  # what is evaluated outside it is no part of its code
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    elif isinstance(node, ast.GeneratorExp):
        node.generators[0].iter = ast.Constant("")
    else:
        return False
    around: Any = ast.parse(f"lambda {', '.join(code.co_freevars)}: None", mode="eval")
    around.body.body = node
    compiled = compile(ast.fix_missing_locations(around), code.co_filename, "eval", dont_inherit=True)
    _, own, *_ = nested_codes(compiled)
    return fingerprint(own) == fingerprint(code)


def fingerprint(code: CodeType) -> tuple[Any, ...]:
    consts = [fingerprint(c) if isinstance(c, CodeType) else _constant(c) for c in code.co_consts]
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return code.co_code, code.co_exceptiontable, consts, names, signature, starred


def _constant(value: object) -> object:
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


class File:
    """One version of a file's text."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text, self.lines = name, text, text.split("\n")
        self.tree = ast.parse(text, name)
        self._compiled: dict[Any, dict[tuple[str, int], list[CodeType]]] = {}

    @cached_property
    def definitions(self) -> dict[tuple[str, int], dict[Any, tuple[str | None, ast.stmt]]]:
        """By name and first line, with or without decorators: each node, its class and its top-level statement."""
        found: dict[tuple[str, int], dict[Any, Any]] = defaultdict(dict)
        work: list[tuple[ast.AST, str | None, ast.stmt]] = [(top, None, top) for top in self.tree.body]
        while work:
            node, owner, top = work.pop()
            if isinstance(node, (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)):
                name = ANONYMOUS.get(type(node)) or node.name  # type: ignore[union-attr]
                for first in (node, *getattr(node, "decorator_list", ())):
                    found[name, first.lineno][node] = owner, top
            owner = node.name if isinstance(node, ast.ClassDef) else owner
            work += [(child, owner, top) for child in ast.iter_child_nodes(node)]
        return found

    def listing(self, node: Located, function: str) -> Listing:
        first = start_of(node)
        return Listing(self.name, function, first, tuple(self.lines[first - 1 : node.end_lineno]))

    def compiles_to(self, code: CodeType, node: Located, top: ast.stmt) -> bool:
        # A notebook compiles each statement alone, which can change the bytecode.
        flags = code.co_flags & FUTURE_FLAGS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        names = {name for c in (code, *nested_codes(code)) for name in c.co_varnames + c.co_names}
        ways = importlib.import_module(INSTRUMENTERS).rewrites_for(names, code.co_qualname, start_of(node))
        wanted = fingerprint(code)
        return any(
            fingerprint(candidate) == wanted
            for rewrites in ways
            for part in ((None,) if rewrites else (None, top))
            for line in {code.co_firstlineno, start_of(node)}
            for candidate in self._codes(part, flags, rewrites).get((code.co_name, line), ())
        )

    def _codes(self, part: ast.stmt | None, flags: int, rewrites: tuple[Callable[..., None], ...]) -> Any:
        key = part, flags, rewrites
        if key not in self._compiled:
            tree = self.tree if part is None else ast.Module([part], [])
            tree = ast.parse(self.text, self.name) if rewrites else tree
            for rewrite in rewrites:
                rewrite(tree, self.text, self.name)
            found = defaultdict(list)
            for code in nested_codes(compile(tree, self.name, "exec", flags, dont_inherit=True)):
                found[code.co_name, code.co_firstlineno].append(code)
            self._compiled[key] = found
        return self._compiled[key]


@lru_cache(maxsize=256)
def _file(name: str, text: str) -> File:
    return File(name, text)


def _definition_in(text: str, code: CodeType) -> Definition | None:
    try:
        file = _file(code.co_filename, text)
        candidates = file.definitions.get((code.co_name, code.co_firstlineno), {})
        node = next(iter(sources_of(code, list(candidates))), None)
        if node is None or not file.compiles_to(code, node, candidates[node][1]):
            return None
    except (SyntaxError, ValueError):
        return None
    return Definition(gast.ast_to_gast(node), file.listing(node, code.co_name), candidates[node][0])


def _namesakes(text: str, code: CodeType) -> list[tuple[File, Any, ast.stmt]]:
    """The definitions in a text that have the code's name, each with its file and its top-level statement."""
    try:
        file = _file(code.co_filename, text)
    except (SyntaxError, ValueError):
        return []
    named = [nodes for (name, _), nodes in file.definitions.items() if name == code.co_name]
    tops = {node: top for nodes in named for node, (_, top) in nodes.items()}
    return [(file, node, top) for node, top in tops.items()]


def _restated_in(text: str, code: CodeType) -> Definition | None:
    """A reloader may print one function or method with `ast.unparse`, and compile that under the file's name."""
    for file, node, top in _namesakes(text, code):
        members = top.body if isinstance(top, ast.ClassDef) else [top]
        outer = next((x for x in members if start_of(x) <= node.lineno <= (x.end_lineno or 0)), top)
        restated = ast.unparse(outer)
        if outer is not top:
            restated = f"class {code.co_qualname.partition('.')[0]}:\n{textwrap.indent(restated, '    ')}"
        if (found := _definition_in(restated, code)) is None:
            continue
        if gast.dump(original := gast.ast_to_gast(node)) == gast.dump(found.node):
            originals = dict(zip(gast.walk(found.node), gast.walk(original)))
            return Definition(found.node, file.listing(node, code.co_name), found.class_name, originals)
    return None


def _decompiled(code: CodeType, module_globals: dict[str, Any]) -> Definition | None:
    if not FRAME_READERS.isdisjoint(code.co_names) or not (lines := guessed_lines(code)):
        return None
    text = "\n".join(lines)
    around = f"def around({', '.join(code.co_freevars)}):\n{textwrap.indent(text, '    ')}\n"
    modules = [name for name in code.co_names if type(module_globals.get(name)) is ModuleType]
    for imports in ("", "".join(f"import {name}\n" for name in modules)):  # they change how calls compile
        try:
            _, own = nested_codes(compile(around + imports, code.co_filename, "exec", dont_inherit=True))
        except (SyntaxError, ValueError):
            return None
        if fingerprint(own) == fingerprint(code):
            listing = Listing(f"{DECOMPILED}{code.co_filename.strip('<>')}>", code.co_name, 1, tuple(lines))
            return Definition(gast.ast_to_gast(ast.parse(text).body[0]), listing, None)
    return None


def find_definition(code: CodeType, module_globals: dict[str, Any]) -> Definition:
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise NoSource(
            "it is asynchronous", "do the arithmetic in an ordinary function, and differentiate that."
        )
    candidates = itertools.chain(texts.recorded(code, module_globals), texts.recovered(code, module_globals))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the import has already reported what the text deserves
        for text in filter(None, candidates):
            part = excerpt(text, code.co_firstlineno)
            if definition := _definition_in(part, code) or _definition_in(text, code):
                return definition
        *_, text = texts.recorded(code, module_globals)
        if definition := _restated_in(text, code):
            return definition
        is_edited = _is_edited(text, code, module_globals)
        is_generated = bool(text) or (code.co_filename[:1] == "<" and code.co_filename not in texts.PROMPTS)
        if is_generated and not is_edited and (definition := _decompiled(code, module_globals)):
            return definition
    raise NoSource(EDITED, f"restart, or {RELOAD}.") if is_edited else _why_missing(code, bool(text))


def _is_edited(text: str, code: CodeType, module_globals: dict[str, Any]) -> bool:
    """Whether only that explains a mismatch: no `exec`, import hook or decorator can have made the code."""
    loader = getattr(module_globals.get("__spec__"), "loader", None)
    is_plain = loader is None or type(loader) is importlib.machinery.SourceFileLoader
    if not (text and is_plain and module_globals.get("__file__") == code.co_filename):
        return False
    namesakes = _namesakes(text, code)
    return bool(namesakes) and not any(
        getattr(x, "decorator_list", None) for _, node, top in namesakes for x in (node, top)
    )


def _why_missing(code: CodeType, has_file: bool) -> NoSource:
    name = code.co_filename
    if name in texts.PROMPTS and (name != "<stdin>" or hasattr(sys, "ps1")):
        way_out = "define it in a file, or work in IPython or a notebook."
        return NoSource(f"{NO_SOURCE} in the prompt's history", way_out)
    if name == "<stdin>":
        way_out = 'run it as `python script.py`, `python < script.py` or `python -c "$(cat script.py)"`.'
        return NoSource(f"{NO_SOURCE}, since a script that was piped in cannot be read again", way_out)
    if name == "<string>":
        way_out = "write the text to a file and import that, or define the function in the usual way."
        return NoSource(f"{NO_SOURCE}, since `exec` and `eval` do not keep their text", way_out)
    if name.startswith("<"):
        return NoSource(NO_SOURCE, f"define it in Python, in a file or a notebook cell. {UNWRAP}")
    if has_file:
        way_out = f"if you have edited that file, {RELOAD}. {UNWRAP}"
        return NoSource(f"{NO_SOURCE}, since its code is not that of any text in {name}", way_out)
    return NoSource(
        f"{NO_SOURCE}, since {name} cannot be read", "put the .py file back, or install it with its source."
    )
