"""Custom rules, and surgery on gradients. Outside a derivative none of these changes a result."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from adjoint.api import pickling
from adjoint.driver import versions
from adjoint.dynamic import custom_calls as dynamic
from adjoint.dynamic.calls import handles
from adjoint.ops.registry import key_of
from adjoint.ops.user_rules import REGISTERED, Custom, check_callable
from adjoint.specialize.derivatives import inlined_rules as static
from adjoint.specialize.interpreter import calls

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])


class Decorated(Custom):
    def __init__(self, function: Callable[..., Any]) -> None:
        check_callable(function=function)
        functools.update_wrapper(self, function, updated=())
        super().__init__(function)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label[1:-1]}>"

    def __reduce__(self) -> Any:
        name = pickling.name_in_place(self, sys._getframe().f_back)
        return name or (type(self), (self.function,), (self.fwd, self.bwd, self.jvp))

    def __setstate__(self, rules: tuple[object, object, object]) -> None:
        self.fwd, self.bwd, self.jvp = rules


class custom_vjp(Decorated):
    """A decorator for a function whose pullback is given by `defvjp`. Every other derivative follows from that."""

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns `(value, saved)`, and `bwd(saved, cotangent)` one entry per argument.

        An entry may be None for zero, or have a shape to which its argument was broadcast.
        """
        check_callable(fwd=fwd, bwd=bwd)
        _set_rule(self, fwd=fwd, bwd=bwd)


class custom_jvp(Decorated):
    """A decorator for a function whose tangent is given by `defjvp`. Every other derivative follows from that."""

    def defjvp(self, rule: Function) -> Function:
        """`rule(primals, tangents)` returns `(value, tangent)`, and is linear in the tangents. A decorator too."""
        check_callable(rule=rule)
        _set_rule(self, jvp=rule)
        return rule


def _set_rule(function: Callable[..., Any], **parts: object) -> None:
    check_callable(function=function)
    custom = (
        function if isinstance(function, Custom) else REGISTERED.get(key_of(function)) or Custom(function)
    )
    parts = {"fwd": None, "bwd": None, "jvp": None, "is_constant": False} | parts
    if any(getattr(custom, name) is not part for name, part in parts.items()):
        vars(custom).update(parts)
        if custom is not function:
            REGISTERED[key_of(function)] = custom
            versions.forget()


def register_vjp(function: Callable[..., Any], fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
    """As `custom_vjp`, for a function that cannot be decorated. Derivatives compiled before get the rule too."""
    check_callable(fwd=fwd, bwd=bwd)
    _set_rule(function, fwd=fwd, bwd=bwd)


def register_jvp(function: Callable[..., Any], rule: Callable[..., Any]) -> None:
    """As `custom_jvp`, for a function that cannot be decorated. Derivatives compiled before get the rule too."""
    check_callable(rule=rule)
    _set_rule(function, jvp=rule)


def nondifferentiable(function: Function) -> Function:
    """Declares that a function's derivative is zero, so that it may take differentiated values. Returns it."""
    _set_rule(function, is_constant=True)
    return function


def stop_gradient(x: T) -> T:
    """x, with no derivative. It may be a container."""
    return x


def hook(x: T, fn: Callable[[Any], Any]) -> T:
    """x. In a pullback `fn(cotangent)` runs, and its result, unless it is None, replaces the cotangent."""
    return x


for _public in (custom_vjp, custom_jvp):
    _public.__module__ = "adjoint"  # what a pickle refers to
handles(
    custom_vjp,
    custom_jvp,
    custom_vjp.defvjp,
    custom_jvp.defjvp,
    register_vjp,
    register_jvp,
    nondifferentiable,
)(lambda outer, function, /, *args, **kwargs: function(*args, **kwargs))
handles(stop_gradient)(lambda outer, _, x: dynamic.stopped(outer, x))
handles(hook)(dynamic.hooked)
calls.handles(stop_gradient)(lambda s, _, x: static.stopped(s, x) if s.levels else x)
calls.handles(hook)(static.hooked)
