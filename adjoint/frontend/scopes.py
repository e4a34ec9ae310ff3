"""What each name in a function means."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import gast

from adjoint.frontend.source import Located, sources_of, start_of

COMPREHENSIONS = (gast.ListComp, gast.SetComp, gast.DictComp)
INLINED_CODES = ("<listcomp>", "<setcomp>", "<dictcomp>")
NESTED_SCOPES = (gast.FunctionDef, gast.AsyncFunctionDef, gast.Lambda, gast.GeneratorExp, gast.ClassDef)
VARARGS, VARKEYWORDS, GENERATOR = 0x04, 0x08, 0x20


def own_nodes(roots: Sequence[gast.AST]) -> Iterator[gast.AST]:
    """The nodes that run in this function's frame. Comprehensions count as part of it."""
    work = list(roots)
    while work:
        node = work.pop()
        yield node
        if isinstance(node, gast.GeneratorExp):
            work.append(node.generators[0].iter)
        elif isinstance(node, NESTED_SCOPES):
            work += getattr(node, "decorator_list", [])
            if hasattr(node, "args"):
                work += filter(None, [*node.args.defaults, *node.args.kw_defaults])
        else:
            work += gast.iter_child_nodes(node)


def target_names(target: gast.expr) -> list[str]:
    names = (n for n in gast.walk(target) if isinstance(n, gast.Name))
    return [n.id for n in names if isinstance(n.ctx, gast.Store)]


def child_codes(code: CodeType) -> Iterator[CodeType]:
    """The functions, generator expressions and classes that this code defines."""
    for const in code.co_consts:
        if isinstance(const, CodeType):
            yield from child_codes(const) if const.co_name in INLINED_CODES else [const]


def match_children(code: CodeType, roots: Sequence[gast.AST]) -> dict[gast.AST, CodeType]:
    """The code object of each nested definition."""
    nodes: dict[tuple[str, int], list[Located]] = {}
    for node in own_nodes(roots):
        if isinstance(node, NESTED_SCOPES):
            name = getattr(node, "name", "<lambda>" if isinstance(node, gast.Lambda) else "<genexpr>")
            nodes.setdefault((name, start_of(node)), []).append(node)
    return {
        node: child
        for child in child_codes(code)
        for node in sources_of(child, nodes.get((child.co_name, child.co_firstlineno), []))
    }


def function_locals(code: CodeType, roots: Sequence[gast.AST]) -> set[str]:
    """Python 3.12 lists a comprehension's variables among the function's, though they have their own scope."""
    inner: set[int] = set()
    only_inner: set[str] = set()
    nodes = list(own_nodes(roots))
    for node in nodes:
        if isinstance(node, COMPREHENSIONS):
            for generator in node.generators:
                inner.update(map(id, gast.walk(generator.target)))
                only_inner.update(target_names(generator.target))
    for node in nodes:
        if isinstance(node, gast.Name):
            if not isinstance(node.ctx, gast.Load) and id(node) not in inner:
                only_inner.discard(node.id)
        elif isinstance(name := getattr(node, "asname", None) or getattr(node, "name", None), str):
            only_inner.discard(name)
    return ({*code.co_varnames, *code.co_cellvars} - only_inner) | set(parameter_names(code))


def printable(name: str) -> str:
    """A generator expression's parameter is called `.0`."""
    return name if name.isidentifier() else "iterable"


def parameter_names(code: CodeType) -> tuple[str, ...]:
    """Positional, keyword-only, then `*args` and `**kwargs`."""
    starred = bool(code.co_flags & VARARGS) + bool(code.co_flags & VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


@lru_cache(maxsize=1024)
def _binder_code(code: CodeType) -> CodeType:
    names = [printable(name) for name in parameter_names(code)]
    positional, rest = names[: code.co_argcount], names[code.co_argcount :]
    keywords, starred = rest[: code.co_kwonlyargcount], rest[code.co_kwonlyargcount :]
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    star = [f"*{starred[0]}"] if code.co_flags & VARARGS else ["*"] if keywords else []
    double = [f"**{starred[-1]}"] if code.co_flags & VARKEYWORDS else []
    text = f"lambda {', '.join(positional + star + keywords + double)}: [{', '.join(names)}]"
    return eval(text).__code__.replace(co_name=code.co_name, co_qualname=code.co_qualname)


def bind_arguments(
    code: CodeType,
    defaults: tuple[object, ...] | None,
    keyword_defaults: dict[str, Any] | None,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> list[Any]:
    """One value per parameter. Python itself does the binding, so its errors are the usual ones."""
    if not kwargs and len(args) == code.co_argcount == len(parameter_names(code)):
        return list(args)
    binder = FunctionType(_binder_code(code), {}, None, defaults)
    binder.__kwdefaults__ = keyword_defaults
    return binder(*args, **kwargs)
