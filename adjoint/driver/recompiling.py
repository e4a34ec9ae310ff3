"""Says in plain words why a call does not fit a guard, and so needs another version."""

from __future__ import annotations

import reprlib
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from adjoint.driver.guard_function import MISSING
from adjoint.frontend.callees import name_of
from adjoint.ir import guards
from adjoint.ir.guard_text import term_text
from adjoint.ir.guards import Activity, Apply, Argument, Check, Constant, Read, Source, Term
from adjoint.ir.polynomials import Poly

LITERALS = (type(None), bool, int, float, str)


class Comparison:
    """Takes one call through the steps of a guard."""

    def __init__(
        self, values: Sequence[object], names: Sequence[str], is_active: Callable[[object], bool] | None
    ) -> None:
        """`values` are the function and then its arguments. `names` are those of the arguments."""
        self.values: dict[Source, object] = {Argument(k): x for k, x in enumerate(values)}
        self.names, self.is_active = [name_of(values[0]), *names], is_active

    def first_difference(self, steps: Iterable[Read | Check]) -> str | None:
        """None if the call fits."""
        for step in steps:
            try:
                if isinstance(step, Read):
                    self.values[step] = self._value(step.term())
                elif not self._value(step.condition()):
                    return self._failure(step)
            except MISSING:
                return f"{self._quoted(step if isinstance(step, Read) else step.subject)} is now missing"
        return None

    def _value(self, term: Term) -> Any:
        if isinstance(term, Apply):
            if term.function is guards.both:
                return all(map(self._value, term.args))
            return term.function(*map(self._value, term.args))
        if isinstance(term, Activity):
            return self.is_active is not None and self.is_active(self._value(term.of))
        if isinstance(term, Poly):
            return self._value(guards.expanded(term))
        if isinstance(term, Constant):
            return term.value
        return term if isinstance(term, int) else self.values[term]

    def _failure(self, check: Check) -> str:
        name, now = self._quoted(check.subject), self._value(check.subject)
        match check:
            case guards.Same(about=about) | guards.Equal(about=about) | guards.Holds(about=about) if about:
                return f"{about} has changed"
            case guards.Holds(Activity(of), truth):
                was, is_now = ("differentiated", "constant") if truth else ("constant", "differentiated")
                name = self._quoted(of)
            case guards.Holds(truth=value) | guards.Same(value=value) | guards.Equal(value=value):
                was, is_now = _described(value), _described(now)
            case guards.HasType(cls=cls):
                was, is_now = _of_type(cls), _type_described(now)
            case guards.IsArray(dtype=dtype, rank=rank):
                was, is_now = _array(dtype, rank), _type_described(now)
            case guards.HasItemsOf(cls=cls):
                classes = " and ".join(sorted({type(item).__name__ for item in now}))
                was, is_now = f"a list of {cls.__name__}", f"a list of {classes}" if now else "empty"
            case guards.HasCode():
                return f"{name} is now another function"
            case guards.IsWritable():
                return f"{name} is written to, and is now read-only or overlaps itself"
            case guards.SharesMemory(other=other, truth=truth):
                return f"{name} now shares {'no ' * truth}memory with {self._quoted(other)}"
        return f"{name} is now another object" if was == is_now else f"{name} was {was}, and is now {is_now}"

    def _quoted(self, term: Term) -> str:
        return f"`{term_text(term, self._spell)}`"

    def _spell(self, source: Source) -> str:
        """A global or a free variable goes by the name that the user's code has for it."""
        match source:
            case Argument(position):
                return self.names[position]
            case Constant(value):
                return _literal(value) or name_of(value)
            case Read(Constant(scope), str(name)) if not isinstance(scope, type) and not callable(scope):
                return name
            case Read(Read(Read(function, "__closure__"), int(k)), "cell_contents"):
                return self._value(function).__code__.co_freevars[k]
        return term_text(source.term(), self._spell)


def _literal(value: object) -> str | None:
    """No `__repr__` of the user's is run."""
    items = value if isinstance(value, (list, tuple)) and type(value) in (list, tuple) else [value]
    is_plain = all(type(x) in LITERALS and (type(x) is not int or x.bit_length() < 200) for x in items)
    return reprlib.repr(value) if is_plain else None


def _described(value: object) -> str:
    if isinstance(value, (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.ufunc)):
        return f"`{value.__name__}`"
    return str(value) if isinstance(value, np.dtype) else _literal(value) or _type_described(value)


def _type_described(value: object) -> str:
    if type(value) is np.ndarray:
        return _array(value.dtype, value.ndim)
    return "None" if value is None else _of_type(type(value))


def _of_type(cls: type) -> str:
    return f"of type {cls.__name__}"


def _array(dtype: np.dtype[np.generic], rank: int) -> str:
    return f"an array of {dtype} with {rank} {'axis' if rank == 1 else 'axes'}"
