"""The shortcut of an elementwise function for arrays of doubles. What each formula reads is worked out once."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float64, ndarray

from adjoint.dynamic.shortcuts.formulas import at_first_order, reads, spelled_out
from adjoint.dynamic.ties.replay import changing
from adjoint.frontend.callees import Callee
from adjoint.ops.registry import Primitive
from adjoint.ops.ties import Site
from adjoint.runtime.arrays import unbroadcast
from adjoint.runtime.products import times
from adjoint.runtime.quiet import ERROR_STATE, IGNORE_ALL, unwarned
from adjoint.runtime.ties import PROBE
from adjoint.runtime.trees import REALS

DOUBLE = np.dtype(float)
PLAIN = frozenset({DOUBLE, np.dtype(np.int64), np.dtype(bool)})
NAMES = frozenset({str, int, bool, type, type(None)})


class Partial:
    """The derivative by one operand. `values` are the result and then the operands."""

    def __init__(self, rule: Primitive, k: int, count: int) -> None:
        formula = rule.partials[k]
        assert formula is not None
        self.formula, self.product = at_first_order(formula), rule.products.get(k)
        self.product = self.product and at_first_order(self.product)
        self.reads = [
            n for n in range(count + 1) if reads(formula, n) or (self.product and reads(self.product, n + 1))
        ]
        text = spelled_out(formula, ["value"] * (count + 1))
        self.constant = None if text in (None, "value") else float(str(text))

    def times(self, d: Any, values: Sequence[object]) -> Any:
        """It may be `d` itself."""
        if self.constant is not None:
            return d if self.constant == 1 else d * self.constant if self.constant else times(d, 0.0)
        return self.product(d, *values) if self.product else times(d, self.formula(*values))


class Elementwise:
    def __init__(self, f: Callee, rule: Primitive, site: Site | None, count: int) -> None:
        self.f, self.site = f, site
        self.partials = [Partial(rule, k, count) for k in range(count)]
        self.heard = frozenset(range(count)[site.operands] if site else ())

    def call(self, calls: Any, *args: Any) -> Any:
        f, store, has_array = self.f, calls.store, False
        targets, k = [], 0
        for x in args:
            if type(x) is ndarray and x.dtype in PLAIN and x.ndim:
                has_array = True
                if (id(x) in store.active and not store.stale) or store.is_active(x):
                    targets.append(k)
            elif type(x) not in REALS:
                return calls.resolve(f, *args)
            elif id(x) in store.active:
                targets.append(k)
            k += 1
        if not (has_array and calls.is_direct) or (self.site and getattr(PROBE.get(), "is_exact", False)):
            return calls.resolve(f, *args)
        ans = f(*args)
        if not targets:
            return ans
        if type(ans) is not ndarray or ans.dtype is not DOUBLE or ans.base is not None or ans is args[0]:
            return unwarned(calls.resolve, f, *args)
        if self.site and not (self.heard.isdisjoint(targets) or calls.hearing.in_formula):
            calls.hearing.hear(self.site, f, ans, args, {}, [k in targets for k in self.heard])
        store.active[id(ans)] = ans
        values = [ans, *args]
        if not calls.is_reverse:
            self.push(calls, targets, values)
            return ans
        saved = values.copy()
        for k in targets:
            for n in self.partials[k].reads:
                if type(x := values[n]) is not ndarray:
                    saved[n] = float64(x)
                elif saved[n] is x:
                    calls.saving.keep(saved, n)
        calls.record(self.pull, calls, targets, values, saved)
        return ans

    def pull(self, calls: Any, targets: list[int], values: list[Any], saved: list[Any]) -> None:
        ans, cotangents = values[0], calls.store.derivatives
        if (
            calls.outer is not None
            or calls.sees_every_call
            or type(d := cotangents.get(id(ans))) is not ndarray
        ):
            return self.pull_slowly(calls, targets, values, saved)
        del cotangents[id(ans)]
        if calls.is_last:
            del calls.active[id(ans)]
        for k in targets:
            share, x = self.partials[k].times(d, saved), values[k + 1]
            if type(x) is not ndarray:
                calls.add(x, np.add.reduce(share, None))
            elif x.shape != share.shape:
                calls.add(x, unbroadcast(share, x.shape))
            else:
                calls.add_array(x, share, share is not d or k == targets[-1])

    def pull_slowly(self, calls: Any, targets: list[int], values: list[Any], saved: list[Any]) -> None:
        if (d := calls.take_made(values[0])) is not None:
            for k in targets:
                with calls.hearing:
                    share = calls.run(self.partials[k].times, d, saved)
                calls.add(values[k + 1], calls.run(unbroadcast, share, np.shape(values[k + 1])))

    def push(self, calls: Any, targets: list[int], values: list[Any]) -> None:
        ans, store, token = values[0], calls.store, ERROR_STATE.set(IGNORE_ALL)
        try:
            operands = [x if type(x) is ndarray else float64(x) for x in values]
            for store.derivatives in calls.directions:
                total, is_own = None, False
                for k in targets:
                    x = values[k + 1]
                    t = store.shadow(x) if type(x) is ndarray else float64(store.derivatives[id(x)])
                    share = self.partials[k].times(t, operands)
                    total, is_own = (share, share is not t) if total is None else (total + share, True)
                if type(total) is ndarray and total.shape == ans.shape and total.strides == ans.strides:
                    store.adopt(ans, total if is_own else total.copy("K"))
                else:
                    store.shadow(ans)[...] = total
        finally:
            ERROR_STATE.reset(token)


class Comparison:
    def __init__(self, f: Callee, site: Site) -> None:
        self.f, self.site = f, site

    def call(self, calls: Any, a: Any, b: Any) -> Any:
        f = self.f
        if type(a) in NAMES and type(b) in NAMES and calls.is_direct:
            if id(a) not in calls.active and id(b) not in calls.active:
                return f(a, b)
        if not (calls.is_direct and _is_plain(a) and _is_plain(b)) or a is b:
            return calls.resolve(f, a, b)
        ans, active = f(a, b), [calls.store.is_active(a), calls.store.is_active(b)]
        if True in active and not calls.hearing.in_formula:
            calls.hearing.hear(self.site, f, ans, (a, b), {}, active)
        return ans


def _is_plain(x: Any) -> bool:
    return type(x) in REALS or (type(x) is ndarray and x.dtype in PLAIN)


class Update:
    """`a *= b` and the like, as `a[...] = a * b`."""

    def __init__(self, f: Callee, plain: Callee) -> None:
        self.f, self.plain = f, plain

    def call(self, calls: Any, a: Any, b: Any) -> Any:
        fits = type(a) is ndarray and a.dtype is DOUBLE and a.ndim and a.flags.writeable and _is_plain(b)
        if not (calls.is_direct and fits and getattr(b, "shape", ()) in ((), a.shape)) or calls.store.copies:
            return calls.resolve(self.f, a, b)
        if not (calls.store.is_active(a) or calls.store.is_active(b)):
            return calls.resolve(self.f, a, b)
        calls.apply(operator.setitem, a, ..., calls.apply(self.plain, a, b))
        return a


class Accumulation:
    """`a += b` or `a -= b`, which leaves the derivative of `a` where it is."""

    def __init__(self, f: Callee, sign: float) -> None:
        self.f, self.sign = f, sign

    def call(self, calls: Any, a: Any, b: Any) -> Any:
        f, store = self.f, calls.store
        if (
            not (calls.is_direct and _is_plain(b) and type(a) is ndarray and a.dtype is DOUBLE)
            or store.copies
        ):
            return calls.resolve(f, a, b)
        moves = store.is_active(b)
        changing(a)
        if moves or store.is_active(a):
            store.before_write(a)
        f(a, b)
        if moves:
            store.set_active(a)
            if calls.is_reverse:
                calls.record(self.pull, calls, a, b)
            else:
                for store.derivatives in calls.directions:
                    unwarned(f, store.shadow(a), calls.tangent(b))
        return a

    def pull(self, calls: Any, a: ndarray, b: Any) -> None:
        if calls.store.has_shadow(a):
            d = calls.run(np.multiply, calls.store.shadow(a), self.sign)
            calls.add(b, d if d.shape == (shape := np.shape(b)) else calls.run(unbroadcast, d, shape))
