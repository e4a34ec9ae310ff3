"""The shortcut of any other primitive, for operands that are arrays of doubles and options that are constants."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import float64, ndarray

from adjoint.dynamic.shortcuts.elementwise import DOUBLE, PLAIN
from adjoint.dynamic.shortcuts.formulas import reads
from adjoint.frontend.callees import Callee
from adjoint.ops import options
from adjoint.ops.registry import Primitive
from adjoint.ops.ties import Site
from adjoint.runtime.trees import INTEGERS

OPTIONS = INTEGERS | {bool, type(None)}


def takes_whole_arrays(f: Callee, rule: Primitive, site: Site | None, count: int) -> bool:
    args = [None] * count
    if rule.partials or rule.sequence or rule.products or not (site is None or site.is_cast):
        return False
    is_plain = rule.accepts(args, {}) and not options.has_options(f, *options.out_by_keyword(f, args, {}))
    return is_plain and all(rule.vjps[:count])


class WholeArrays:
    def __init__(self, f: Callee, rule: Primitive, count: int) -> None:
        self.f, self.rule, self.count = f, rule, min(count, len(rule.vjps))
        self.formulas: list[Any] = [*rule.vjps]
        self.reads = [
            [n for n in range(self.count + 1) if reads(formula, n + 1) and not rule.linear]
            for formula in self.formulas[: self.count]
        ]

    def call(self, calls: Any, *args: Any) -> Any:
        f, store, targets = self.f, calls.store, []
        for k, x in enumerate(args):
            if k >= self.count:
                if not (type(x) in OPTIONS or (type(x) is tuple and INTEGERS.issuperset(map(type, x)))):
                    return calls.resolve(f, *args)
            elif type(x) is not ndarray or x.dtype not in PLAIN or not calls.is_direct:
                return calls.resolve(f, *args)
            elif store.is_active(x):
                targets.append(k)
        if not targets:
            return f(*args)
        if not calls.is_reverse:
            return calls.primitive(self.rule, f, [*args], {})
        ans = f(*args)
        if type(ans) is ndarray and ans.dtype is DOUBLE:
            root = store.root(ans)
            if any(store.root(x) is root for x in args[: self.count]):
                return ans
            store.active[id(root)] = root
        elif type(ans) is float64:
            store.active[id(ans)] = ans
        else:
            return calls.recorded(self.rule, ans, [*args], {})
        saved = [ans, *args]
        for n in {n for k in targets for n in self.reads[k]}:
            if type(saved[n]) is ndarray:
                calls.saving.keep(saved, n)
        calls.record(self.pull, calls, ans, {k: args[k] for k in targets}, saved)
        return ans

    def pull(self, calls: Any, ans: object, targets: dict[int, ndarray], saved: list[Any]) -> None:
        if calls.outer is not None or calls.sees_every_call or self.rule.broadcasts:
            return calls.pull_primitive(self.rule, ans, targets, saved, {})
        if (d := calls.take_made(ans)) is not None:
            for k, x in targets.items():
                share = self.formulas[k](d, *saved)
                if type(share) is np.ndarray and share.shape == x.shape and share.dtype is DOUBLE:
                    calls.add_array(x, share, False)
                else:
                    calls.add(x, share)
