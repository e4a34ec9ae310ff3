"""The table of rules, and the ways to add to it. docs/rules.md is the guide.

Complex cotangents travel conjugated, so a transpose is the plain transpose and no holomorphic rule
mentions conjugation. They are conjugated once, on the way in and out.
"""

from __future__ import annotations

import importlib
import inspect
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from adjoint.runtime.locks import collector_paused

Formula: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Formula)

FAMILIES = {
    "builtins": "helpers linearised python",
    "numpy": """
        numpy.arithmetic numpy.transcendental numpy.constants numpy.creation numpy.shape numpy.joining
        numpy.selection numpy.writing numpy.applying numpy.resizing numpy.sorting numpy.reductions numpy.scans
        numpy.signals numpy.statistics numpy.histograms numpy.products numpy.einsum numpy.norms numpy.linalg
        numpy.decompositions numpy.spectra numpy.fft numpy.polynomials numpy.random
    """,
    "numpy.polynomial": "numpy.series",
    "statistics": "averages",
    "scipy.fft": "scipy.fft",
    "scipy.special": "scipy.special scipy.normal scipy.gamma scipy.bessel",
    "scipy.linalg": "scipy.systems scipy.linalg",
    "scipy.stats": "scipy.stats scipy.multivariate scipy.frozen",
    "scipy.signal": "scipy.signal",
    "scipy.ndimage": "scipy.ndimage",
    "scipy.optimize": "scipy.optimize",
    "scipy.sparse": "scipy.sparse",
    "scipy.spatial.distance": "scipy.distance",
}
"""The rule files below this folder. Each is loaded once the user has imported the library that it is under."""


@dataclass(eq=False)
class Primitive:
    """A function whose derivative is stated. Its leading arguments are its operands."""

    vjps: tuple[Formula | None, ...] = ()
    """Per operand, `(d, ans, *args, **kwargs)` gives its cotangent. None refuses an active operand."""
    jvps: tuple[Formula | None, ...] = ()
    """Per operand, `(t, ans, *args, **kwargs)` gives its share of the tangent."""
    partials: tuple[Formula | None, ...] = ()
    """Instead of both, for an elementwise function: `(ans, *args, **kwargs)` gives a partial derivative."""
    products: dict[int, Formula] = field(default_factory=dict)
    """By operand, `(d, ans, *args)` gives `d` times the partial, where that alone may overflow or underflow."""
    linear: bool = False
    """It is linear in its one operand, so it is its own jvp, and its vjp reads only shapes."""
    sequence: bool = False
    """Its one operand is a list of arrays."""
    view: bool = False
    """It may return its operand's memory."""
    broadcasts: bool = False
    """Its vjps may return cotangents at a broadcast shape, and its jvps tangents at a smaller one."""
    predictable: bool = True
    """The rank and dtype of its result follow from the ranks and dtypes of its arguments."""
    marks_unused: bool = False
    """Of its several results, one that nothing uses has None for its cotangent, rather than zeros."""
    inline: bool = False
    """It is part of a formula, and has a rule only for accuracy. Its body is inlined after the last derivative."""
    _accepted: dict[Any, bool] = field(default_factory=dict)

    @cached_property
    def formulas(self) -> tuple[Formula | None, ...]:
        return self.partials or self.vjps

    @cached_property
    def signature(self) -> inspect.Signature:
        """The arguments that the rule handles."""
        parameters = list(inspect.signature(next(filter(None, self.formulas))).parameters.values())
        return inspect.Signature(parameters[1 if self.partials else 2 :])

    def accepts(self, args: Any, kwargs: dict[str, Any]) -> bool:
        key = len(args), *kwargs
        if key not in self._accepted:
            try:
                self._accepted[key] = bool(self.signature.bind(*args, **kwargs))
            except TypeError:
                self._accepted[key] = False
        return self._accepted[key]

    def by_position(self, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The same call, with operands that were passed by keyword moved to their positions."""
        args, kwargs = list(args), dict(kwargs)
        if kwargs:
            for name in list(self.signature.parameters)[len(args) : len(self.formulas)]:
                if name not in kwargs:
                    break
                args.append(kwargs.pop(name))
        return args, kwargs


@dataclass(eq=False)
class Composite:
    """A function that is differentiated through a definition in terms of others."""

    definition: Formula
    writes: bool = False
    """It changes an argument, or calls one, so the original is never a pure call."""


@dataclass(eq=False)
class Constant:
    """A pure function whose result is piecewise constant, or not a float."""

    predictable: bool = True


Rule: TypeAlias = Primitive | Composite | Constant

RULES: dict[Any, tuple[Any, Rule]] = {}
"""By `key_of`: the function, held so that its identity is not reused, and its rule."""
METHODS: dict[str, Formula] = {}
"""The methods of arrays and scalars, as functions of the receiver."""
ATTRIBUTES: dict[str, Formula] = {}
"""Their attributes, such as `.T`, likewise."""
_loading: set[str] = set()
_loaded: set[str] = set()


def key_of(function: Any) -> Any:
    """Rules are found by identity, so that no user's `__hash__` or `__eq__` runs."""
    if type(function) is types.MethodType:
        return id(function.__self__), id(function.__func__)
    if type(function) is types.BuiltinMethodType and type(function.__self__) is np.ufunc:
        return id(function.__self__), function.__name__
    return id(function)


def load_families() -> None:
    for library in FAMILIES:
        if library not in _loaded and library in sys.modules:
            with collector_paused():
                if library not in _loading:  # a rule file may look a rule up
                    _load(library)


def _load(library: str) -> None:
    """If this is interrupted, the next look-up carries on."""
    try:
        _loading.add(library)
        for family in FAMILIES[library].split():
            importlib.import_module(f"adjoint.ops.{family}")
        _loaded.add(library)
    finally:
        _loading.discard(library)


def rule_for(function: Any) -> Rule | None:
    key = key_of(function)
    if key not in RULES:
        load_families()
    entry = RULES.get(key)
    return entry[1] if entry else None


def register(functions: Any, rule: Rule) -> None:
    """`functions` is one function, or a list of spellings of it."""
    for function in functions if isinstance(functions, list) else [functions]:
        RULES[key_of(function)] = function, rule


def elementwise(functions: Any, *partials: Formula | None, **traits: Any) -> None:
    register(functions, Primitive(partials=partials, broadcasts=True, **traits))


def linear(functions: Any, transpose: Formula, **traits: bool) -> None:
    register(functions, Primitive(vjps=(transpose,), linear=True, **traits))  # type: ignore[arg-type]


def primitive(functions: Any, vjps: list[Formula | None], jvps: list[Formula | None], **traits: bool) -> None:
    register(functions, Primitive(tuple(vjps), tuple(jvps), **traits))  # type: ignore[arg-type]


def composite(*functions: Any, writes: bool = False) -> Callable[[F], F]:
    def decorate(definition: F) -> F:
        register(list(functions), Composite(definition, writes))
        return definition

    return decorate


def constant(*functions: Any, predictable: bool = True) -> None:
    register(list(functions), Constant(predictable))


def method(name: str) -> Callable[[F], F]:
    """Defines a method of arrays whose arguments differ from those of the NumPy function."""

    def decorate(definition: F) -> F:
        METHODS[name] = definition
        return definition

    return decorate


def methods(*names: str) -> None:
    """These methods take the same arguments as the NumPy functions of the same names."""
    METHODS.update((name, getattr(np, name)) for name in names)


def available(module: Any, names: str) -> list[Any]:
    """Those of these functions that the installed version has."""
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


def is_negative(value: Any) -> bool:
    """True only of a negative number that the compiler knows, or that a formula is called with."""
    return isinstance(value, (int, float, np.integer, np.floating)) and bool(value < 0)


def is_literal(value: Any) -> bool:
    """True only where the compiler knows the value, so that a rule may take a shortcut."""
    return False
