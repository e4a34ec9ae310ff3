"""Checks what users pass to the operators, and what their functions return."""

from __future__ import annotations

import functools
import inspect
import linecache
import math
import numbers
import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from adjoint.driver.settings import Settings
from adjoint.driver.switches import skipped_passes
from adjoint.driver.tiers import import_numba
from adjoint.errors import MissingBackend, NotStatic, Position, UsageError, a_kind_of
from adjoint.frontend.callees import Args, Derived, Kwargs, Target, is_jitted, name_of, underlying
from adjoint.runtime import arrays, trees

ANALYSES_OFF = NotStatic("the analyses are switched off")
_settings = functools.lru_cache(Settings)  # `jvp` and `vjp` ask at each call
Run = Callable[..., Any]
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def position_of(f: object) -> Position:
    """Where f is defined, for errors that belong to no line inside it."""
    code = getattr(underlying(f), "__code__", None)
    if code is None:
        return Position("<built-in>", 0, name_of(f), "")
    text = linecache.getline(code.co_filename, code.co_firstlineno).strip()
    return Position(code.co_filename, code.co_firstlineno, code.co_name, text)


def settings_for(
    f: object, backend: str | None, parallel: bool | None = None, memory: float | None = None
) -> Settings:
    """A derivative of a derivative inherits each option that it is not given."""
    if not callable(f):
        raise UsageError(f"expected a function to differentiate, not {a_kind_of(f)}")
    inner: Settings | None = getattr(f, "settings", None) if isinstance(f, Derived) else None
    if inner is not None:
        parallel = inner.parallel if parallel is None and backend != "numpy" else parallel
        memory = inner.memory if memory is None else memory
    may_go_native = False
    if backend is None:
        backend = "numba" if parallel or is_jitted(f) else inner.backend if inner else "numpy"
        may_go_native = backend == "numpy" and (inner is None or inner.may_go_native)
    if backend not in ("numpy", "numba"):
        raise UsageError(f'backend must be "numpy", "numba" or None, not {backend!r}')
    if parallel and backend != "numba":
        raise UsageError('parallel=True needs Numba, so it cannot go with backend="numpy"')
    if memory is not None and not (isinstance(memory, numbers.Real) and 1 < memory < math.inf):
        raise UsageError(f"memory must be a number of bytes, not {memory!r}")
    if backend == "numba" and sys.modules.get("numba") is None:
        if (error := import_numba()) is not None:
            message = 'backend="numba" needs Numba, which is not installed: run `pip install numba`'
            raise MissingBackend(message) from error
    analyses = os.environ.get("ADJOINT_ANALYSES") != "0"
    threads, budget = None if parallel is None else bool(parallel), None if memory is None else int(memory)
    return _settings(backend, analyses, threads, budget, may_go_native, skipped=skipped_passes())


def parameters_of(f: Callable[..., Any]) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):
        return None


class Selection:
    """Which arguments to differentiate, by position or by name."""

    def __init__(
        self, f: Callable[..., Any], argnums: int | Sequence[int], wrt: str | Sequence[str] | None
    ) -> None:
        self.function, self.name, self.parameters = f, name_of(f), parameters_of(f)
        if wrt is not None and not (type(argnums) is int and argnums == 0):
            raise UsageError("give either argnums or wrt, not both")
        self.is_by_name, self.is_wrapper = (
            wrt is not None,
            hasattr(f, "__wrapped__") and not isinstance(f, Derived),
        )
        chosen = argnums if wrt is None else wrt
        self.single = isinstance(chosen, str) or not np.iterable(chosen)
        items = [chosen] if self.single else list(chosen)  # type: ignore[arg-type]
        self.chosen = tuple(map(self._position if wrt is None else self._name, items))
        if not items:
            raise UsageError("there is no argument to differentiate")
        if len(set(self.chosen)) < len(items):
            raise UsageError(f"{'argnums' if wrt is None else 'wrt'} has a repeated entry: {chosen!r}")

    @property
    def positional(self) -> list[str]:
        return [p.name for p in self.parameters or () if p.kind in POSITIONAL]

    def _position(self, argnum: object) -> int:
        if isinstance(argnum, bool) or not isinstance(argnum, (int, np.integer)):
            raise UsageError(f"argnums must be integers, not {argnum!r}; to choose by name, use wrt")
        count = len(self.positional)
        is_open = self.parameters is None or any(p.kind is p.VAR_POSITIONAL for p in self.parameters)
        if not is_open and not -count <= argnum < count:
            raise UsageError(
                f"argnums {argnum} is out of range: {self.name} has {count} positional parameter(s)"
            )
        return operator.index(argnum)

    def _name(self, name: Any) -> Target:
        parameters = self.parameters or []
        names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if name not in names and not (
            isinstance(name, str) and any(p.kind is p.VAR_KEYWORD for p in parameters)
        ):
            raise UsageError(
                f"wrt={name!r} is not a parameter of {self.name}, which has: {', '.join(names) or 'none'}"
            )
        return self.positional.index(name) if name in self.positional else name

    def targets(self, count: int, keywords: tuple[str, ...]) -> tuple[Target, ...]:
        """Where each chosen argument is in a call. One that is left to its default is given by name."""
        if self.is_by_name and self.is_wrapper:
            self._check_fit(count, keywords)
        found: list[Target] = []
        for target in self.chosen:
            if isinstance(target, int) and not -count <= target < count:
                if not 0 <= target < len(self.positional):
                    raise UsageError(
                        f"argnums {target} is out of range: {self.name} got {count} positional argument(s)"
                    )
                target = self.positional[target]
            found.append(target % count if isinstance(target, int) else target)
        if len(set(found)) < len(found):
            raise UsageError(f"argnums has a repeated entry: {self.chosen}")
        return tuple(found)

    def completed(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        """Passes the chosen arguments that were left to their defaults, and makes integers floats."""
        positional, kwargs = list(args), dict(kwargs)
        for target in self.targets(len(args), tuple(kwargs)):
            if isinstance(target, str):
                given = kwargs[target] if target in kwargs else self._default_of(target)
                kwargs[target] = differentiable(self.function, target, given)
            else:
                positional[target] = differentiable(self.function, target, args[target])
        return tuple(positional), kwargs

    def _check_fit(self, count: int, keywords: tuple[str, ...]) -> None:
        """A wrapper that adds arguments shows a signature in which the positions are not the caller's."""
        try:
            inspect.Signature(self.parameters).bind(*range(count), **dict.fromkeys(keywords))
        except TypeError as error:
            raise UsageError(
                f"wrt goes by the signature of {self.name}, which this call does not fit: {error}"
            ) from None

    def _default_of(self, name: str) -> Any:
        for parameter in self.parameters or ():
            if parameter.name == name and parameter.default is not parameter.empty:
                return parameter.default
        raise UsageError(
            f"{self.name} is differentiated by its argument {name!r}, which is missing from the call"
        )


def positions_of(f: Callable[..., Any], argnums: int | Sequence[int], count: int) -> tuple[int, ...]:
    """Which of this many positional arguments are chosen. No default may stand in for one."""
    if type(f) is FunctionType and type(argnums) in (int, tuple, range):  # a signature takes long to read
        usual = (argnums,) if isinstance(argnums, int) else tuple(argnums)
        named = range(min(count, f.__code__.co_argcount))
        if usual and len({k for k in usual if type(k) is int and k in named}) == len(usual):
            return usual
    targets = Selection(f, argnums, None).targets(count, ())
    positions = tuple(target for target in targets if isinstance(target, int))
    if positions != targets:
        raise UsageError(f"argnums {argnums} is out of range: there are {count} argument(s)")
    return positions


def check_call(f: Callable[..., Any], args: Sequence[object], kwargs: Kwargs) -> None:
    try:
        inspect.signature(f).bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"the example does not fit {name_of(f)}: {error}") from None
    except ValueError:
        pass  # it has no signature to check against


def summary(x: object) -> str:
    if isinstance(x, np.ndarray):
        return f"an array of shape {x.shape} and dtype {x.dtype}"
    return "None" if x is None else a_kind_of(x)


def differentiable(f: object, target: Target, x: object) -> Any:
    """An argument made only of integers is taken as float64."""
    if trees.is_inexact(x):
        return x
    trees.check_repeats(x)
    if trees.is_integers(x):
        return trees.to_floats(x)
    if trees.children(x) is None:
        raise UsageError(f"argument {target!r} of {name_of(f)} is {summary(x)}, which has no derivative")
    return x


def all_floats(args: Sequence[object]) -> tuple[Any, ...]:
    if all(map(trees.is_inexact, args)):
        return tuple(args)
    for x in args:
        trees.check_repeats(x)
    return tuple(trees.to_floats(x) if trees.is_integers(x) else x for x in args)


def pass_back(originals: Iterable[object], taken: Iterable[Any]) -> None:
    """What f has written into the float copy of an integer argument reaches the argument itself."""
    for original, copy in zip(originals, taken):
        if original is copy:
            continue
        if isinstance(original, np.ndarray):
            if not np.array_equal(original, copy):
                original[...] = copy
        elif (before := trees.children(original)) is not None:
            after = trees.children(copy) or {}
            shared = [key for key in after if key in before and not np.isscalar(before[key])]
            pass_back([before[key] for key in shared], [after[key] for key in shared])
            kept = {
                k: before[k] if k in shared or (k in before and np.array_equal(before[k], x)) else x
                for k, x in after.items()
            }
            if not isinstance(original, tuple) and (
                list(kept) != list(before) or any(kept[k] is not before[k] for k in kept)
            ):
                trees.refill(original, kept)


def unwrapped(result: object, run: Run = operator.call) -> Any:
    """The array that NumPy takes a wrapper for. A gradient is of that, so it is no news that this drops a unit."""
    if not trees.is_wrapper(result):
        return result
    with warnings.catch_warnings(action="ignore"):
        return run(np.asarray, result)


def unit_for(result: object) -> Any:
    """The cotangent that a gradient starts from."""
    return arrays.conform(1.0, unwrapped(result))


def split_aux(f: object, value: object) -> tuple[Any, Any]:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        raise UsageError(f"with has_aux, {name_of(f)} must return a pair (value, aux), not {summary(value)}")
    return value[0], value[1]


def check_real_scalar(f: object, value: object) -> None:
    value = unwrapped(value)
    if not (
        isinstance(value, trees.NUMBERS) and np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf"
    ):
        raise UsageError(
            f"a gradient needs a real scalar result, but {name_of(f)} returned {summary(value)}\n{position_of(f)}\n"
            "Way out: reduce the result to one real number, use has_aux=True for extra results, or use vjp."
        )


def is_like(like: Any, given: Any) -> bool:
    """Whether a tangent or a cotangent has the very form of its value, which is real. It then needs no checks."""
    if type(like) is np.ndarray:
        fits = type(given) is np.ndarray and given.shape == like.shape and given.dtype == like.dtype
        return fits and like.dtype.kind == "f"
    return isinstance(like, float) and isinstance(given, float)


def _parts(like: object, given: Any, run: Run) -> dict[Any, Any] | None:
    """Of the derivative of a container. An array of numbers may stand for a list, or for an array of objects."""
    if isinstance(given, np.ndarray) and given.ndim and given.dtype.kind not in "OV":
        is_table = isinstance(like, np.ndarray) and like.ndim > 1
        places = np.ndindex(given.shape) if is_table else range(len(given))
        return {k: run(operator.getitem, given, k) for k in places}
    return trees.children(given)


def matching(like: object, given: object, what: str, run: Run, ancestors: tuple[int, ...] = ()) -> Any:
    """`given` as nested dicts with the keys of `like`, once its structure and shapes have been checked.

    `run` takes it apart, so that a derivative around this one can follow.
    """
    if is_like(like, given):
        return given
    own = trees.labels(like)
    for name, label in trees.labels(given).items() if own else ():
        if own.get(name, label) is not label and own[name] != label:
            raise UsageError(
                f"{what} has the {name} {label!r}, but its value has {own[name]!r}, and no label is converted\n"
                "Way out: give it as plain numbers, or with the same labels."
            )
    items = None if id(like) in ancestors else trees.children(like)
    if items is None:
        return _matching_leaf(like, given, what) if trees.is_inexact(like) else None
    if (others := _parts(like, given, run)) is not None:
        others = {key: None for key in items if type(key) is trees.Attribute} | others
    if given is not None and (others is None or others.keys() != items.keys()):
        found = summary(given) if others is None else f"one with {list(others)}"
        raise UsageError(f"{what} must match {summary(like)} with the entries {list(items)}, but is {found}")
    path = (*ancestors, id(like))
    return {
        key: matching(item, others and others[key], f"{what}[{key!r}]", run, path)
        for key, item in items.items()
    }


def matching_tangent(like: object, given: object, what: str, run: Run) -> Any:
    """As `matching`. An integer cannot move, so to drop its tangent would give another direction's derivative.

    But a tangent may be a copy of the argument with new floats, in which sizes and indices stay as they are.
    """
    matched = matching(like, given, what, run)
    work: list[tuple[Any, Any, object, str, bool]] = [(like, given, matched, what, False)]
    has_integer_seeds = any(map(trees.is_integers, seeds_in(matched)))
    while work:
        x, tangent, found, name, is_in_vector = work.pop()
        if tangent is None:
            continue
        if isinstance(found, dict):
            items = trees.children(x) or {}
            others = _parts(x, tangent, operator.call) or {}
            is_vector = isinstance(x, list) and any(map(trees.is_inexact, x))
            work += [
                (items[k], others.get(k), part, f"{name}[{k!r}]", is_vector) for k, part in found.items()
            ]
        elif found is None and trees.children(x) is None and type(x) is not bool and trees.is_integers(x):
            may_be_a_direction = has_integer_seeds or (is_in_vector and np.all(x == 1))
            if trees.is_integers(tangent) and np.array_equal(tangent, x) and not may_be_a_direction:
                continue
            if any(isinstance(t, trees.NUMBERS) and np.any(t) for t in trees.leaves(tangent)):
                raise UsageError(
                    f"{name} is not zero, but belongs to {summary(x)}, which has no derivative\n"
                    "Way out: make that a float, or hold it fixed with a tangent of 0 or None."
                )
    return matched


def seeds_in(matched: object) -> list[Any]:
    """What `matching` has found for each float or float array, in order. One may be a list, for an array."""
    if isinstance(matched, dict):
        return [seed for part in matched.values() for seed in seeds_in(part)]
    return [] if matched is None else [matched]


def seed_at(like: object, matched: object, path: tuple[Any, ...]) -> Any:
    """The part of what `matching` gave that belongs to one number, array or list of numbers."""
    found, x = trees.follow(matched, path), trees.follow(like, path)
    if is_like(x, found):
        return found if type(x) is np.ndarray else np.float64(found)
    return arrays.conform(list(found.values()) if isinstance(found, dict) else found, x)


def _matching_leaf(like: Any, given: object, what: str) -> Any:
    if given is None:
        return arrays.zeros_for(like)
    try:
        found = np.asarray(given)
    except ValueError:
        found = np.asarray(None)
    if found.dtype.kind not in ("biufc" if np.iscomplexobj(like) else "biuf"):
        raise UsageError(
            f"{what} must be {'numeric' if np.iscomplexobj(like) else 'real'}, not {summary(given)}"
        )
    if found.shape != np.shape(like):
        raise UsageError(f"{what} has shape {found.shape}, but must have shape {np.shape(like)}")
    return given
