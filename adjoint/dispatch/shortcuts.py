"""Notices where NumPy's or SciPy's own source takes a shortcut at an exact value, such as `lmbda == 0`.

The function is usually smooth there, but the shortcut leaves out what vanishes, and with it a derivative.
"""

from __future__ import annotations

import builtins
import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint import errors
from adjoint.dispatch import validation
from adjoint.dispatch.iteration import Iteration
from adjoint.errors import Shortcut
from adjoint.general import is_numerical
from adjoint.rules.registry import available
from adjoint.runtime import language
from adjoint.runtime.trees import NUMBERS, is_inexact

TAKEN = "a shortcut is taken at an exact value, such as 0, which would lose a derivative"
WAY_OUT = (
    "move the value a little off that point, or write this step with NumPy functions. "
    "If it needs no derivative, pass `adjoint.stop_gradient` of it."
)
NEARLY_ZERO, SINGLE_TOLERANCE = 1e-12, 1e-6


def _equal(a: Any, b: Any, *_: Any, **__: Any) -> Any:
    """Not in `x != x`, which looks for NaN, nor at infinity, where there is no derivative to lose."""
    return a is not b and np.equal(a, b) & np.isfinite(a)


def _close(a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    return a is not b and np.isclose(a, b, *args, **kwargs) & np.isfinite(a)


def _negligible(x: Any, limit: Any, *_: Any, **__: Any) -> Any:
    """As in `abs(x) < eps`, which is a test for 0."""
    if np.ndim(limit) or np.iscomplexobj(limit) or not 0 < limit <= SINGLE_TOLERANCE:
        return False
    return np.abs(x) <= (limit if limit <= NEARLY_ZERO else 0)


def _zero(x: Any, *_: Any, **__: Any) -> Any:
    return np.equal(x, 0)


TESTS: dict[int, Callable[..., Any]] = {
    id(f): finds
    for names, finds in (
        ("eq ne equal not_equal", _equal),
        ("array_equal array_equiv", lambda a, b, *_, **__: a is not b and np.array_equiv(a, b)),
        ("lt le gt ge less less_equal greater greater_equal", _negligible),
        ("bool truth not_ logical_not all count_nonzero nonzero flatnonzero argwhere", _zero),
        ("logical_and logical_or logical_xor", lambda a, b, *_, **__: _zero(a) | _zero(b)),
        ("any", lambda x, axis=None, *_, **__: np.logical_not(np.any(x, axis))),
        ("isreal iscomplex", lambda x: np.iscomplexobj(x) and np.isreal(x)),
        ("isin", lambda a, b, *_, **__: np.isin(a, b)),
    )
    for module in (builtins, operator, np)
    for f in available(module, names)
}
"""By the identity of a function: where a call of it finds its arguments equal, or zero."""
TESTS[id(np.isclose)] = _close
TESTS[id(np.allclose)] = lambda *args, **kwargs: np.all(_close(*args, **kwargs))
TESTS[id(math.isclose)], TESTS[id(cmath.isclose)] = math.isclose, cmath.isclose
TESTS[id(language.is_in)] = np.isin
EQUALITIES = {
    id(f)
    for module in (operator, np)
    for f in available(module, "eq ne equal not_equal array_equal array_equiv isclose allclose")
}
TEST_THEIR_DATA = ("_trim_zeros", "diric", "firwin", "lsim", "normalize")
"""These compare their arguments themselves with constants, and often find a constant among them."""


def _is_numbers(x: Any) -> bool:
    if isinstance(x, (list, tuple)):
        return all(isinstance(item, NUMBERS) and not np.ndim(item) for item in x)
    return isinstance(x, NUMBERS) and np.asarray(x).dtype.kind in "biufc"


class Shortcuts(Iteration):
    def varies(self, *values: Any) -> bool:
        """To this derivative, or to one around it."""
        outer = self.outer
        return self.store.reaches(*values) or (isinstance(outer, Shortcuts) and outer.varies(*values))

    def truth(self, x: Any) -> Any:
        """What generated code tests in place of `x`, in `if x`, `while x` and `not x`."""
        return self.apply(bool, x) if is_inexact(x) else x

    def check_test(self, f: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """For a call that a library's source makes."""
        if f is np.abs and args:
            self.library.signed = args[0]
        if (finds := TESTS.get(id(f))) is None or not args or not _is_numbers(args[0]):
            return
        varying = [*map(self.varies, args[:2])]
        if not any(varying) or (finds is _negligible and all(varying)):
            return
        if finds is _negligible and varying[-1]:  # the limit is the constant one
            args = args[1], args[0]
        try:
            with np.errstate(all="ignore"):
                found = finds(*args, **kwargs)
        except (TypeError, ValueError):  # the other operand is no number, or the call itself will raise
            return
        chain = errors.current_chain() if np.any(found) else []
        if not (chain and is_numerical(chain[-1].file) and validation.matters(chain, np.asarray(found))):
            return
        refusal = Shortcut(TAKEN, WAY_OUT, chain)
        if (pair := self.compared(f, args, chain[-1].function)) is None:
            return self.refuse_with(refusal)
        gap = self.apply(np.asarray, self.apply(np.subtract, *pair))
        both = self.apply(np.concatenate, [self.apply(np.ravel, x) for x in pair])
        self.drop(self.apply(operator.getitem, gap, np.broadcast_to(found, gap.shape)), both, refusal)

    def compared(self, f: Any, args: Any, function: str) -> Any:
        """The two values, if their derivatives can show that they stay equal, as in `x == x.max()`.

        Against a constant they usually prove nothing: that of `norm(x)` is 0 at 0, although it does not stay 0.
        """
        if id(f) in EQUALITIES:
            return args[:2] if all(map(self.varies, args[:2])) or function in TEST_THEIR_DATA else None
        signed = self.library.signed
        if function in TEST_THEIR_DATA and signed is not None and np.array_equal(np.abs(signed), args[0]):
            return signed, 0.0
        return None

    def drop(self, part: Any, whole: Any, refusal: Shortcut) -> None:
        """`part` of an array is left out because it is zero. That is refused unless its derivative is zero too."""
        if np.size(part) and self.store.reaches(part):
            self.check_dropped(part, whole, refusal)
        if isinstance(self.outer, Shortcuts):
            self.outer.drop(part, whole, refusal)

    def check_dropped(self, part: Any, whole: Any, refusal: Shortcut) -> None:
        raise NotImplementedError

    def judge_dropped(self, lost: Any, whole: Any, refusal: Shortcut) -> None:
        """Given a derivative of the part, and one of the whole array to tell it from rounding errors."""
        tolerance = np.finfo(np.result_type(lost, 0.0)).eps ** 0.75
        scale = np.max(np.abs(whole), initial=0, where=np.isfinite(whole))
        if not np.all(np.abs(lost) <= tolerance * scale):
            self.refuse_with(refusal)
        if isinstance(self.outer, Shortcuts):  # a higher derivative needs that zero to stay zero
            self.outer.drop(lost, whole, refusal)
