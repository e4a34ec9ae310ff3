"""Lowers the patterns of a `match` statement to tests and assignments."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import gast

from adjoint.frontend.expressions import Expressions
from adjoint.ir.nodes import NONE, TRUE, Atom, Const, pack
from adjoint.ir.ops import Local
from adjoint.runtime import language


def matches(out: Expressions, pattern: gast.pattern, subject: Atom) -> Atom:
    """Emits the test, and binds the pattern's names only where the whole of it passes."""
    captures: dict[str, Local] = {}

    def bind() -> Atom:
        for name, local in captures.items():
            out.write(name, out.load(local))
        return TRUE

    passes = _test(out, captures, pattern, subject)
    return out.all_of([lambda: passes, bind]) if captures else passes


def _test(out: Expressions, captures: dict[str, Local], pattern: gast.pattern, subject: Atom) -> Atom:
    test = partial(_test, out, captures)

    def capture(name: str | None, value: Callable[[], Atom]) -> Atom:
        if name is not None:
            out.store(captures.setdefault(name, Local(name, is_temporary=True)), value())
        return TRUE

    def each(patterns: list[gast.pattern], part: Callable[[int], Atom]) -> list[Callable[[], Atom]]:
        return [partial(lambda k: test(patterns[k], part(k)), k) for k in range(len(patterns))]

    if isinstance(pattern, gast.MatchValue):
        return out.call(operator.eq, subject, out.expr(pattern.value))
    if isinstance(pattern, gast.MatchSingleton):
        return out.call(operator.is_, subject, Const(pattern.value))
    if isinstance(pattern, (gast.MatchAs, gast.MatchStar)):
        inner = [pattern.pattern] if isinstance(pattern, gast.MatchAs) and pattern.pattern else []
        return out.all_of([*each(inner, lambda _: subject), lambda: capture(pattern.name, lambda: subject)])
    if isinstance(pattern, gast.MatchOr):
        first, *others = pattern.patterns
        rest = others[0] if len(others) == 1 else gast.MatchOr(others)
        return out.choose(test(first, subject), lambda: TRUE, lambda: test(rest, subject))
    if isinstance(pattern, gast.MatchSequence):
        count = len(pattern.patterns)
        star = next((k for k, p in enumerate(pattern.patterns) if isinstance(p, gast.MatchStar)), None)

        def elements() -> Atom:
            items = out.unpack(subject, count, star)
            return out.all_of(each(pattern.patterns, items.__getitem__))

        fits = partial(out.call, language.matches_sequence, subject, Const(count), Const(star is not None))
        return out.all_of([fits, elements] if count else [fits])
    if isinstance(pattern, gast.MatchMapping):
        keys = pack(*map(out.expr, pattern.keys))
        return out.all_of([
            lambda: out.call(language.matches_mapping, subject, keys),
            *each(pattern.patterns, lambda k: out.call(operator.getitem, subject, keys.items[k])),
            lambda: capture(pattern.rest, lambda: out.call(language.without_keys, subject, keys)),
        ])  # fmt: skip

    assert isinstance(pattern, gast.MatchClass)
    cls = out.expr(pattern.cls)

    def attribute(name: Atom, inner: gast.pattern) -> Atom:
        has = partial(out.call, hasattr, subject, name)
        return out.all_of([has, lambda: test(inner, out.call(getattr, subject, name))])

    def positional(k: int) -> Atom:
        name, inner = out.call(language.positional_name, cls, Const(k)), pattern.patterns[k]
        whole = out.call(operator.is_, name, NONE)
        return out.choose(whole, lambda: test(inner, subject), lambda: attribute(name, inner))

    return out.all_of([
        lambda: out.call(isinstance, subject, cls),
        *(partial(positional, k) for k in range(len(pattern.patterns))),
        *(partial(attribute, Const(name), p) for name, p in zip(pattern.kwd_attrs, pattern.kwd_patterns)),
    ])  # fmt: skip
