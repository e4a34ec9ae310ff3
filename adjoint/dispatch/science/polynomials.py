"""NumPy's polynomial classes, which drop leading coefficients that are zero although those have derivatives.

Their arithmetic runs here with every coefficient kept. The result shows NumPy's coefficients, as a view of
the whole array, and the next such operation finds the whole again. Any other use of them drops the rest.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from adjoint import errors
from adjoint.dispatch.adapters import DECLINED
from adjoint.dispatch.calls import Calls
from adjoint.dispatch.science.common import take
from adjoint.runtime.homes import home_of

ARITHMETIC = """
    __add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __neg__ __pos__ __pow__ __call__ __getitem__
    integ deriv convert copy linspace
""".split()
"""The methods to which a leading zero makes no difference."""
DROPPED = "a polynomial's leading coefficient is 0, and is dropped together with its derivative"
WAY_OUT = (
    "start from coefficients that are not 0. Or compute with `Polynomial`, its kin or `poly1d`, "
    "and evaluate the result rather than read its coefficients."
)


def adapt(calls: Calls, f: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name, library = f.__name__, calls.library
    if name == "trimseq" and len(args) == 1:
        return args[0] if library.keeps_zeros else trim(calls, f, args[0])
    if name == "trimcoef" and not (*args[1:], kwargs.get("tol", 0))[0]:  # it drops exact zeros alone
        whole = calls.apply(np.atleast_1d, args[0])
        zeros = take(calls, whole, slice(len(np.trim_zeros(whole, "b")), None))
        calls.drop(zeros, whole, errors.Shortcut(DROPPED, WAY_OUT, errors.current_chain()))
    is_made = f is np.poly1d.__init__
    if library.keeps_zeros or not (is_made or (name in ARITHMETIC and args and _field(args[0]))):
        return DECLINED
    with np.errstate(all="ignore"):
        real = np.poly1d(*args[1:], **kwargs) if is_made else f(*args, **kwargs)
    library.keeps_zeros = True
    try:
        result = calls.python_function(f, args, kwargs)
    finally:
        library.keeps_zeros = False
    if field := _field(real):
        shorten(calls, args[0] if is_made else result, field, len(getattr(real, field)))
    return result


def _field(x: Any) -> str | None:
    """The attribute in which it keeps its coefficients, if it is a polynomial."""
    if isinstance(x, np.poly1d):
        return "_coeffs"
    return "coef" if any(home_of(cls) == "numpy.polynomial._polybase" for cls in type(x).__mro__) else None


def trim(calls: Calls, trimseq: Any, whole: Any) -> Any:
    length = len(trimseq(whole))
    if length == len(whole):
        return whole
    refusal = errors.Shortcut(DROPPED, WAY_OUT, errors.current_chain())
    calls.drop(take(calls, whole, slice(length, None)), whole, refusal)
    return take(calls, whole, slice(length))


def shorten(calls: Calls, polynomial: Any, field: str, length: int) -> None:
    whole = getattr(polynomial, field)
    if len(whole) > length:
        is_descending = isinstance(polynomial, np.poly1d)
        shown = whole[-length:] if is_descending else whole[:length]
        hidden = whole[:-length] if is_descending else whole[length:]
        setattr(polynomial, field, shown)
        calls.library.shortened[id(shown)] = shown, hidden, whole


def read(calls: Calls, shown: Any) -> Any:
    """What code gets that reads the coefficients of a shortened polynomial."""
    _, hidden, whole = calls.library.shortened[id(shown)]
    if np.any(hidden):  # `poly1d` shares the memory of its argument, which has been written to since
        return shown
    if calls.library.keeps_zeros:
        return whole
    calls.drop(hidden, whole, errors.Shortcut(DROPPED, WAY_OUT, errors.current_chain()))
    return shown


def without_trimming(calls: Calls, f: Any, args: Any) -> Any:
    """The calls by which that arithmetic looks for zeros, answered as if it had none. Otherwise `DECLINED`."""
    if f is np.trim_zeros:
        return args[0]
    if f is np.polymul:
        return calls.apply(np.convolve, *args)
    if f in (operator.eq, operator.ne) and type(args[1]) is int and args[1] == 0 and calls.varies(args[0]):
        return np.full(np.shape(args[0]), f is operator.ne)[()]
    return DECLINED
