"""Puts a function's derivatives to the test, entry by entry, and words the outcome. `differences` is the judge."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from adjoint.diagnostics.coordinates import Coordinates
from adjoint.diagnostics.copies import copied, draws_undone
from adjoint.diagnostics.differences import Tolerance, Verdict, judge
from adjoint.diagnostics.progress import Progress
from adjoint.driver import arguments
from adjoint.errors import UsageError, WrongDerivative

MOST_GROUPS = 64
"""More entries than this are checked in groups, along random directions. One that fails is split."""
MOST_FAULTS = 64
MOST_LISTED = 5


def listed(names: Mapping[str, Any]) -> str:
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(list(names)[:MOST_LISTED]) + more


class Fault(NamedTuple):
    size: float
    entry: int
    text: str


@dataclass
class Problem:
    """What the checks of every order share, and what they have found."""

    args: list[Any]
    targets: tuple[int, ...]
    inputs: Coordinates
    backend: str | None
    rtol: float | None
    atol: float | None
    eps: float | None
    name: str
    order: int
    modes: list[str]
    grad: Callable[..., Any]
    jvp: Callable[..., Any]
    vjp: Callable[..., Any]
    """The operators under test."""
    kinks: dict[str, str] = field(default_factory=dict)
    unconfirmed: dict[str, None] = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def weights(self, count: int) -> np.ndarray:
        """None is near zero, so none hides its entry. Each is exact in any float dtype."""
        if count == 1:
            return np.ones(1)
        return self.random.integers(256, 1024, count) / 512 * self.random.choice([-1, 1], count)

    def placed(self, chosen: list[Any], others: Sequence[Any]) -> list[Any]:
        by_position = dict(zip(self.targets, chosen))
        return [by_position.get(k, x) for k, x in enumerate(others)]

    def arguments_at(self, point: np.ndarray, widened: bool = False) -> list[Any]:
        return copied(self.placed(self.inputs.values_at(point, widened), self.args))

    def tangents(self, direction: np.ndarray) -> list[Any]:
        return self.placed(self.inputs.values_at(direction), [None] * len(self.args))


class Check:
    """The first derivatives of one function, which may itself be a derivative."""

    def __init__(self, problem: Problem, f: Callable[..., Any], under: tuple[str, ...]) -> None:
        self.problem, self.f, self.under = problem, f, under
        self.point = problem.inputs.vector(problem.inputs.values)
        value = self.call(f, *problem.arguments_at(self.point))
        self.outputs = Coordinates([copied(value)], ["result"])
        if not self.outputs.size and not under:
            raise UsageError(f"{problem.name} returns {arguments.summary(value)}, which holds no floats")
        self.is_finite = np.isfinite(self.outputs.vector(self.outputs.values))
        """A result that is not finite has no slope, and must not spoil the check of the others."""
        if self.outputs.size and not self.is_finite.any():
            raise WrongDerivative(f"{self.subject} cannot be checked here: the result is not finite")
        self.weights = problem.weights(self.outputs.size) * self.is_finite
        self.cotangent = self.outputs.values_at(self.weights)[0]
        self.faults: list[Fault] = []
        self.is_confirmed = False

        # Differences in 64 bits are a far sharper reference for float32 too, where f accepts them.
        self.is_widened = True
        try:
            value = self.call(f, *problem.arguments_at(self.point, widened=True))
            self.value = self.numbers_in(value)
        except (TypeError, ValueError, AssertionError):
            self.is_widened, self.value = False, self.numbers_in(*self.outputs.values)
        self.precision = max(Coordinates([value], [""]).precision, np.finfo(float).eps)
        if not self.is_widened:
            self.precision = max(self.precision, problem.inputs.precision)
        self.at(self.point * 1.001)  # if f keeps state, this changes it
        if not np.allclose(self.value, self.at(self.point), 1e3 * self.precision, 0, equal_nan=True):
            raise UsageError(
                f"{problem.name} gives different results for the same arguments, so finite differences say "
                "nothing. Pass its random generator or its state as an argument."
            )

    @staticmethod
    def call(f: Callable[..., Any], *args: object, **kwargs: object) -> Any:
        with draws_undone():
            return f(*args, **kwargs)

    @property
    def subject(self) -> str:
        name = self.problem.name
        return (
            f"the derivative of order {len(self.under) + 1} of {name}"
            if self.under
            else f"the derivative of {name}"
        )

    def numbers_in(self, result: object) -> np.ndarray:
        return np.where(self.is_finite, self.outputs.vector([result]), 0.0)

    def at(self, point: np.ndarray) -> np.ndarray:
        """A step may leave f's domain, where f may warn or raise."""
        args = self.problem.arguments_at(point, self.is_widened)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return self.numbers_in(self.call(self.f, *args))
        except Exception:
            return np.full(self.outputs.size, np.nan)

    def gradient(self) -> np.ndarray:
        """Of the weighted results. One number is left to `grad`, whose code is not the same as `vjp`'s."""
        problem, args = self.problem, self.problem.arguments_at(self.point)
        options = {"argnums": problem.targets, "backend": problem.backend}
        if isinstance(self.cotangent, (float, np.floating)):
            found = self.call(problem.grad(self.f, **options), *args)
        else:
            found = self.call(self.call(problem.vjp, self.f, *args, **options)[1], self.cotangent)
        return problem.inputs.vector(list(found))

    def run(self, modes: list[str]) -> None:
        problem, gradient = self.problem, self.gradient() if "reverse" in modes else None
        entries = np.arange(problem.inputs.size)
        if gradient is not None and len(entries) > MOST_GROUPS:
            # Slopes of like size go together, or a large one would hide a small one's error.
            entries = np.argsort(np.abs(gradient), kind="stable")
        work, done = _split(entries), 0
        while work and len(self.faults) < MOST_FAULTS:
            problem.progress.show(
                f"check_grads: order {len(self.under) + 1}, {done} of {len(self.point)} entries"
            )
            group = work.pop()
            if self.settles(group, gradient, "forward" in modes):
                done += len(group)
            else:
                work += _split(group)
        if self.faults:
            raise WrongDerivative(self.complaint(is_complete=not work))
        if not self.is_confirmed:
            raise WrongDerivative(
                f"{self.subject} cannot be confirmed here: the finite differences do not settle for "
                f"{listed(problem.unconfirmed)}. Try a point nearby."
            )

    def settles(self, group: np.ndarray, gradient: np.ndarray | None, is_forward: bool) -> bool:
        """Checks the derivative along a mix of these entries. False if they must be told apart."""
        problem, direction = self.problem, np.zeros(len(self.point))
        scales = np.exp2(np.floor(np.log2(np.clip(np.nan_to_num(np.abs(self.point[group])), 1, None))))
        direction[group] = problem.weights(len(group)) * scales
        claims, rows, floor = [], slice(0 if is_forward else -1, None if gradient is not None else -1), 0.0
        if is_forward:
            args, tangents = problem.arguments_at(self.point), problem.tangents(direction)
            claims.append(
                self.numbers_in(self.call(problem.jvp, self.f, args, tangents, backend=problem.backend)[1])
            )
        with np.errstate(all="ignore"):
            if gradient is not None:
                claims.append(np.array([gradient[group] @ direction[group]]))
                floor = np.max(np.abs(gradient), where=np.isfinite(gradient), initial=0)
            claimed = np.concatenate(claims)
            floor = max(floor, np.max(np.abs(claimed), where=np.isfinite(claimed), initial=0))
            # The reverse mode's claim is about a weighted sum of the results, which comes last.
            found = judge(
                lambda t: np.append(y := self.at(self.point + t * direction), y @ self.weights)[rows],
                np.append(self.value, self.value @ self.weights)[rows],
                np.append(np.abs(self.value), np.abs(self.value) @ np.abs(self.weights))[rows],
                claimed,
                self.tolerance(floor),
            )
        worst = found.verdicts.max()
        if worst != Verdict.RIGHT and len(group) > 1:
            return False
        self.is_confirmed |= bool(found.verdicts.min() <= Verdict.KINK)
        if worst == Verdict.RIGHT:
            return True

        claimed, central, left, right = (
            x / scales[0] + 0.0 for x in (claimed, found.central, found.left, found.right)
        )
        with np.errstate(all="ignore"):
            reference = np.where(np.isnan(central), np.fmax(left, right), central)
            sizes = np.where(
                found.verdicts == worst, np.nan_to_num(np.abs(claimed - reference), nan=np.inf), -1
            )
        k, name = int(np.argmax(sizes)), problem.inputs.name_of(group[0])
        slopes = f"{central[k]:.8g}" if np.isfinite(central[k]) else _sides(left[k], right[k])
        if worst == Verdict.KINK:
            problem.kinks.setdefault(name, f"the derivative is {claimed[k]:.8g}, and the slope {slopes}")
        elif worst == Verdict.UNKNOWN:
            problem.unconfirmed[name] = None
        else:
            is_reverse = gradient is not None and k == len(claimed) - 1
            mode = " over ".join(["reverse" if is_reverse else "forward", *self.under])
            of = "a random sum of the results" if is_reverse else self.outputs.name_of(k)
            text = f"  {mode} mode gives {claimed[k]:.8g}\n  finite differences give {slopes}"
            self.faults.append(
                Fault(sizes[k], group[0], text if self.outputs.size == 1 else f"  for {of},\n{text}")
            )
        return True

    def tolerance(self, largest_slope: float) -> Tolerance:
        problem = self.problem
        rounding = max(problem.inputs.precision, self.outputs.precision)  # of the derivative itself
        rtol = max(1e-5, min(0.1, 3 * rounding**0.5)) if problem.rtol is None else problem.rtol
        atol = largest_slope * max(1e-10, 32 * rounding) if problem.atol is None else problem.atol
        step = 2.0 ** np.ceil(np.log2(self.precision) / 3)  # a power of two is added without rounding
        return Tolerance(rtol, atol, self.precision, problem.eps or step)

    def complaint(self, is_complete: bool) -> str:
        problem, worst = self.problem, max(self.faults)
        count = f"{'' if is_complete else 'at least '}{len(self.faults)} of {len(self.point)}"
        return "\n".join(
            [
                f"{self.subject} disagrees with finite differences at "
                f"{problem.inputs.name_of(worst.entry)} = {self.point[worst.entry]:.8g}",
                worst.text,
                *([f"It is the worst of the entries that disagree: {count}."] if len(self.point) > 1 else []),
            ]
        )

    def derivative(self, mode: str) -> Callable[..., Any]:
        """A function of the same arguments, whose own first derivatives are f's second."""
        f, cotangent, targets, backend = self.f, self.cotangent, self.problem.targets, self.problem.backend
        tangents = self.problem.tangents(self.problem.weights(len(self.point)))
        jvp, vjp = self.problem.jvp, self.problem.vjp

        def forward(*args: object) -> Any:
            return jvp(f, args, tangents, backend=backend)[1]

        def reverse(*args: object) -> Any:
            return vjp(f, *args, argnums=targets, backend=backend)[1](cotangent)

        return forward if mode == "forward" else reverse


def _split(entries: np.ndarray) -> list[Any]:
    return np.array_split(entries, min(len(entries), MOST_GROUPS))[::-1]


def _sides(left: float, right: float) -> str:
    sides = {"left": left, "right": right}
    return " and ".join(f"{slope:.8g} on the {side}" for side, slope in sides.items() if np.isfinite(slope))


def compare(problem: Problem, f: Callable[..., Any], under: tuple[str, ...] = ()) -> None:
    """Every order from f's first on. `under` are the modes of the derivatives that f is already."""
    check = Check(problem, f, under)
    check.run(problem.modes)
    for mode in problem.modes if len(under) + 1 < problem.order else ():
        compare(problem, check.derivative(mode), (mode, *under))
