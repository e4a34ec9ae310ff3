"""What a solver integrates: the right-hand side of an ODE, or an integrand, which has no state."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.adapters.protocols import Args, Function, Run, Shape
from adjoint.dynamic.reachable_state import ReachableState

Rhs = Callable[[float, np.ndarray], np.ndarray]
"""A function of the time and a flat state."""
Pull = Callable[[float, np.ndarray, np.ndarray], np.ndarray]
"""The same with a cotangent, which it may overwrite. It gives that of the state and then those of the parameters."""
Point = tuple[float, np.ndarray]
NO_STATE = np.zeros(0)
MOST_STATES = 32


class CallLog:
    """Keeps each place at which a solver calls a callback, and some states."""

    def __init__(self, function: Function, place: int = 0, state: int | None = None) -> None:
        self.places: list[float] = []
        self.states: list[tuple[float, np.ndarray]] = []
        note, states, stride, left = self.places.append, self.states, 1, -1 if state is None else 1

        def logged(*args: Any) -> Any:
            nonlocal stride, left
            note(args[place])
            if not (left := left - 1):
                states.append((args[place], np.array(args[state or 0])))
                if len(states) > MOST_STATES:
                    states[:], stride = states[::2], 2 * stride
                left = stride
            return function(*args)

        self.function = logged
        """What to give the solver. An instance would take twice as long to call."""


@dataclass
class Integrand:
    """A function from flat states to flat values, whatever the order and the shapes in which its solver passes them."""

    function: Function
    args: Args
    reachable: ReachableState
    state: int | None
    """Whether the state comes first or second, if there is one."""
    shape: Shape
    width: int
    """The size of a value."""
    dtype: np.dtype
    example: Point
    """Where the solver has called it."""
    calls: int
    """How often the solver has."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @functools.cached_property
    def result(self) -> Any:
        """One value, as the function gives it."""
        return self.function(*self.at(*self.example), *self.args)

    def inputs(self, t: float, y: np.ndarray, run: Run = operator.call) -> list[Any]:
        t = run(np.float64, t)
        return [t] if self.state is None else [t, y] if self.state else [y, t]

    def at(self, t: float, y: np.ndarray, run: Run = operator.call) -> list[Any]:
        """The inputs, with a copy of a flat state."""
        if run is operator.call:
            if self.state is None:
                return [np.float64(t)]
            y = np.array(y).reshape(self.shape)
            return [np.float64(t), y] if self.state else [y, np.float64(t)]
        return self.inputs(t, y if self.state is None else run(np.array, run(np.reshape, y, self.shape)), run)

    def rows(self, parts: list[Any], run: Run = operator.call) -> Any:
        """Some values, end to end. `solve_ivp` lets one number stand for every state."""
        rows = run(np.array, parts)
        if rows.size < len(parts) * self.width:
            return run(np.repeat, rows, self.width)
        return rows.ravel() if run is operator.call else run(np.ravel, rows)

    def value(self, t: float, y: np.ndarray, run: Run = operator.call) -> Any:
        return self.rows([run(self.function, *self.at(t, y, run), *self.args)], run)

    def plain(self) -> Rhs:
        """`value` for a solver to call, which does not mind the form of the result."""
        function, args, state, result = self.function, self.args, self.state, self.result
        if len(self.shape) > 1 or np.shape(result) != self.shape:
            return self.value
        return (lambda t, y: function(t, y, *args)) if state else lambda t, y: function(y, t, *args)
