"""The one tape of a derivative in reverse mode, and the loop that runs it backwards.

An entry is a pullback, or for a step on real numbers a tuple. That names each number by its identity, or by 0 for none:

    (result, operand, partial, other operand, other partial)
    (result, 0, pairs, count, 0)        any number of operands, each with its partial; an operand may be (array, index)
    (result, 0, array, 0, index)        result = array[index]
    (0, source, array, 0, index)        array[index] = source
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, TypeAlias

import numpy as np

from adjoint.dynamic.store import Store
from adjoint.errors import LINE_MAP, PULLED_LINES, Position
from adjoint.runtime.products import times

Pullback = Callable[[], Any]
Step: TypeAlias = tuple[int, int, Any, int, Any]
Tape: TypeAlias = list[Any]
Site: TypeAlias = "tuple[Any, CodeType, int, Site] | None"
"""An instruction of generated code: its module's line map, its code and its offset, and then its caller's site."""


class Elements:
    """Views of shadows, through which one element takes a quarter of the time. A pullback may replace a shadow."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.known: dict[int, Any] = {}

    def of(self, array: np.ndarray) -> Any:
        shadow = self.store.shadow(array)
        if not shadow.ndim or (view := shadow.data).format != "d":
            return shadow
        self.known[id(array)] = view
        return view


def sweep(store: Store, tape: Tape) -> None:
    """Empties the tape, so that each saved value goes as soon as it has been used."""
    cotangents, pop, elements = store.derivatives, tape.pop, Elements(store)
    take, known = cotangents.pop, elements.known.get
    while tape:
        entry = pop()
        if type(entry) is not tuple:
            elements.known.clear()
            entry()
            continue
        result, i, p, j, q = entry
        if not result:
            shadow = known(id(p)) or elements.of(p)
            d, shadow[q] = shadow[q], 0.0
            if i:
                cotangents[i] = d + cotangents[i] if i in cotangents else d
        elif (d := take(result, None)) is None:
            continue
        elif not i and j:
            d = float(d)
            for i, partial in p:
                if type(i) is tuple:
                    (known(id(i[0])) or elements.of(i[0]))[i[1]] += d * partial
                elif i:
                    cotangents[i] = d * partial + cotangents[i] if i in cotangents else d * partial
        elif not i:
            (known(id(p)) or elements.of(p))[q] += d
        else:
            if type(d) is not float:
                d = float(d)
            share = d * p
            if share != share:
                share = times(d, float(p))
            cotangents[i] = share + cotangents[i] if i in cotangents else share
            if j:
                share = d * q
                if share != share:
                    share = times(d, float(q))
                cotangents[j] = share + cotangents[j] if j in cotangents else share


# A pullback has no generated code of its own, so it carries the site of its call for errors to quote.


def site_in(frame: FrameType | None, caller: Site) -> Site:
    """That of the innermost generated code, from this frame outwards."""
    while frame is not None:
        if (lines := frame.f_globals.get(LINE_MAP)) is not None:
            return lines, frame.f_code, frame.f_lasti, caller
        frame = frame.f_back
    return caller


def here(callees: list[list[Any]], first: int) -> Site:
    """The site of the call that is being made. `first` is the place of the differentiated function in `callees`."""
    known = len(callees) - 1
    if known < first:
        return None
    while known > first and len(callees[known]) < 4:
        known -= 1
    site = callees[known][3] if known > first else None
    for callee in callees[known + 1 :]:
        callee.append(site := site_in(callee[2], site))
    return site_in(sys._getframe(2), site)


def pull_at(site: Site, pullback: Callable[..., object], *args: object) -> None:
    pullback(*args)


def _positions(frame: FrameType) -> Iterator[Position]:
    """Innermost first."""
    site = frame.f_locals["site"] if frame.f_code is pull_at.__code__ else None
    while site is not None:
        lines, code, offset, site = site
        line = next(itertools.islice(code.co_positions(), offset // 2, None))[0]
        if where := lines.at(code, offset, line):
            yield where


globals()[PULLED_LINES] = _positions
