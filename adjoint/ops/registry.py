"""The table of records, one for each function, and the ways to add to it. docs/rules.md is the guide.

Complex cotangents travel conjugated, so a transpose is the plain transpose and no holomorphic rule
mentions conjugation. They are conjugated once, on the way in and out.
"""

from __future__ import annotations

import enum
import importlib
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack

import numpy as np

from adjoint.ops.expansions import SeriesRule
from adjoint.ops.ties import Site
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import TypeRule
from adjoint.runtime.locks import collector_paused

Formula: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Formula)

FAMILIES = {
    "builtins": "helpers linearised python references",
    "numpy": """
        numpy.arithmetic numpy.piecewise numpy.remainders numpy.complex_numbers numpy.transcendental
        numpy.comparisons numpy.rounding numpy.constants numpy.creation numpy.shape numpy.joining
        numpy.selection numpy.writing numpy.applying numpy.resizing numpy.sorting numpy.searching
        numpy.reductions numpy.scans numpy.signals numpy.statistics numpy.histograms numpy.products
        numpy.einsum numpy.norms numpy.linalg numpy.decompositions numpy.spectra numpy.fft numpy.polynomials
        numpy.random numpy.automatic_domain
    """,
    "numpy.polynomial": "numpy.series",
    "statistics": "averages",
    "scipy.fft": "scipy.fft",
    "scipy.fftpack": "scipy.fftpack",
    "scipy.integrate": "scipy.integrate",
    "scipy.special": """
        scipy.special scipy.normal scipy.gamma scipy.incomplete scipy.bessel scipy.hypergeometric scipy.elliptic
        scipy.waves scipy.assorted scipy.carlson scipy.orthogonal
    """,
    "scipy.linalg": "scipy.systems scipy.linalg scipy.matrix_equations scipy.factorisations scipy.eigenproblems",
    "scipy.stats": "scipy.stats scipy.counts scipy.multivariate scipy.frozen scipy.scores scipy.noncentral",
    "scipy.signal": "scipy.signal",
    "scipy.ndimage": "scipy.ndimage scipy.ranks scipy.resampling scipy.windows",
    "scipy.optimize": "scipy.optimize",
    "scipy.sparse": "scipy.sparse",
    "scipy.spatial.distance": "scipy.distance",
    "scipy.spatial.transform": "scipy.rotations",
}
"""The files of records below this folder. Each is loaded once the user has imported the library that it is under."""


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
    broadcasts: bool = False
    """Its vjps may return cotangents at a broadcast shape, and its jvps tangents at a smaller one."""
    marks_unused: bool = False
    """Of its several results, one that nothing uses has None for its cotangent, rather than zeros."""
    inline: bool = False
    """It is part of a formula, and has a rule only for accuracy. Its body is inlined after the last derivative."""
    _accepted: dict[Hashable, bool] = field(default_factory=dict)

    @cached_property
    def formulas(self) -> tuple[Formula | None, ...]:
        return self.partials or self.vjps

    @cached_property
    def signature(self) -> inspect.Signature:
        """The arguments that the rule handles."""
        parameters = list(inspect.signature(next(filter(None, self.formulas))).parameters.values())
        return inspect.Signature(parameters[1 if self.partials else 2 :])

    def accepts(self, args: Sequence[object], kwargs: dict[str, Any]) -> bool:
        key = len(args), *kwargs
        if key not in self._accepted:
            try:
                self._accepted[key] = bool(self.signature.bind(*args, **kwargs))
            except TypeError:
                self._accepted[key] = False
        return self._accepted[key]

    def by_position(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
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


Rule: TypeAlias = Primitive | Composite | Constant


@dataclass(frozen=True)
class Mover:
    """It only moves or compares references, so derivatives follow the values by their identity."""

    iterates: tuple[int, ...] | slice = ()
    """The arguments that it iterates over."""
    calls: tuple[int, ...] = ()
    """The arguments that it calls."""
    keyed: bool = False
    """It calls its `key` argument."""
    entries: int | None = None
    """The argument that it reads as `dict` does: a mapping, or pairs."""


class Action(enum.Enum):
    FORMATS = (
        "it returns text, which is followed, since a number parsed back out of it has lost its derivative"
    )
    REPORTS = "it shows or records values, and gives nothing back that could be differentiated"
    SEEDS = "it starts a stream of random numbers, from the system's entropy if it is given no seed"


@dataclass(eq=False, slots=True)
class Record:
    """All that is known of one function."""

    function: object
    """It is held so that its identity is not reused."""
    rule: Rule | None = None
    tie: Site | None = None
    """Where it has a kink, a jump or an infinite slope."""
    effect: Mover | Action | None = None
    """What it does, if it needs no derivative rule."""
    traits: Trait = Trait.NONE
    linear_in: tuple[set[int], ...] = ()
    """Each set of arguments in which it is linear while the others are fixed."""
    type: TypeRule | None = None
    """The lengths of its result: see `type_rules`. Without it they are read at run time."""
    batch: Formula | None = None
    """How it acts on a whole batch: see `batching`. Without it, it is called for each example."""
    on_arrays: Formula | None = None
    """For a function of scalars, the one that does the same to each element."""
    scalar: Formula | None = None
    """For a ufunc, the function of `math` that does the same to one real number. It shares the record."""
    domain: tuple[Formula, float] | None = None
    """Where `scalar` is sure not to raise: a comparison with a bound. `abs` means a magnitude below it."""
    kernel: Formula | None = None
    """A definition in terms of functions that have native lowerings. It need only take the usual case.

    It calls `decline` for types that it does not take, which keeps the loop in Python. It raises for values that
    it does not take, and the library's own function is then called.
    """
    series: SeriesRule = SeriesRule()
    """How it acts on a series at a tie: see `expansions`. Without it the derivative rule is integrated."""


class Parts(TypedDict, total=False):
    """The fields of a `Record` that may be left out."""

    traits: Trait
    linear_in: tuple[set[int], ...]
    type: TypeRule
    batch: Formula
    on_arrays: Formula
    scalar: Formula
    domain: tuple[Formula, float]
    kernel: Formula
    series: SeriesRule


RECORDS: dict[Hashable, Record] = {}
"""By `key_of`."""
UNKNOWN = Record(None)
METHODS: dict[str, Formula] = {}
"""The methods of arrays and scalars, as functions of the receiver."""
ATTRIBUTES: dict[str, Formula] = {}
"""Their attributes, such as `.T`, likewise."""
_loading: set[str] = set()
_pending = set(FAMILIES)


# Looking up


def key_of(function: object) -> Hashable:
    """Records are found by identity, so that no user's `__hash__` or `__eq__` runs."""
    if type(function) is types.MethodType:
        return id(function.__self__), id(function.__func__)
    if type(function) is types.BuiltinMethodType and type(function.__self__) is np.ufunc:
        return id(function.__self__), function.__name__
    return id(function)


def load_families() -> None:
    if sys.modules.keys().isdisjoint(_pending):
        return
    for library in FAMILIES:
        if library in _pending and library in sys.modules:
            with collector_paused():
                if library not in _loading:  # a family's file may look a record up
                    _load(library)


def _load(library: str) -> None:
    """If this is interrupted, the next look-up carries on."""
    global _pending
    try:
        _loading.add(library)
        for family in FAMILIES[library].split():
            importlib.import_module(f"adjoint.ops.{family}")
        _pending = _pending - {library}  # another thread may be reading it
    finally:
        _loading.discard(library)


def record_of(function: object) -> Record:
    """For a function that has none, a record that promises nothing."""
    if (record := RECORDS.get(id(function))) is not None:
        return record
    load_families()
    return RECORDS.get(key_of(function), UNKNOWN)


def rule_for(function: object) -> Rule | None:
    return (RECORDS.get(id(function)) or record_of(function)).rule


def has(function: object, trait: Trait) -> bool:
    """Every pass asks this of every operation, so it avoids the calls that `in` and `record_of` would make."""
    record = RECORDS.get(id(function)) or record_of(function)
    return record.traits._value_ & trait._value_ == trait._value_


def site_of(function: object, gives_floats: bool) -> Site | None:
    site = record_of(function).tie
    return None if site is None or (site.is_cast and gives_floats) else site


# The forms of a record. `functions` is one function, or a list of them of which the same is true.


def _add(functions: object, record: Record) -> None:
    listed: list[Any] = functions if isinstance(functions, list) else [functions]
    RECORDS.update((key_of(function), replace(record, function=function)) for function in listed)
    if record.scalar is not None and key_of(record.scalar) not in RECORDS:
        _add(record.scalar, replace(record, scalar=None, domain=None, batch=None, on_arrays=listed[0]))


def elementwise(
    functions: object,
    *partials: Formula | None,
    tie: Site | None,
    products: dict[int, Formula] | None = None,
    inline: bool = False,
    **parts: Unpack[Parts],
) -> None:
    rule = Primitive(partials=partials, products=products or {}, broadcasts=True, inline=inline)
    _add(functions, Record(None, rule, tie, **parts))


def smooth(functions: object, *partials: Formula | None, **parts: Unpack[Parts]) -> None:
    """An elementwise function that has no tie, and is `PLAIN`."""
    parts["traits"] = Trait.PLAIN | parts.get("traits", Trait.NONE)
    elementwise(functions, *partials, tie=None, **parts)


def linear(
    functions: object,
    transpose: Formula,
    sequence: bool = False,
    tie: Site | None = None,
    **parts: Unpack[Parts],
) -> None:
    _add(functions, Record(None, Primitive(vjps=(transpose,), linear=True, sequence=sequence), tie, **parts))


def primitive(
    functions: object,
    vjps: Sequence[Formula | None],
    jvps: Sequence[Formula | None],
    *,
    tie: Site | None,
    broadcasts: bool = False,
    marks_unused: bool = False,
    **parts: Unpack[Parts],
) -> None:
    rule = Primitive(tuple(vjps), tuple(jvps), broadcasts=broadcasts, marks_unused=marks_unused)
    _add(functions, Record(None, rule, tie, **parts))


def composite(
    *functions: object, writes: bool = False, tie: Site | None = None, **parts: Unpack[Parts]
) -> Callable[[F], F]:
    """The ties of the functions that the definition calls are found without `tie`."""

    def decorate(definition: F) -> F:
        _add(list(functions), Record(None, Composite(definition, writes), tie, **parts))
        return definition

    return decorate


def constant(*functions: object, tie: Site | None, **parts: Unpack[Parts]) -> None:
    _add(list(functions), Record(None, Constant(), tie, **parts))


def without_rule(
    *functions: object, effect: Mover | Action | None = None, tie: Site | None = None, **parts: Unpack[Parts]
) -> None:
    """For a function that needs no derivative, or that the transforms differentiate themselves."""
    _add(list(functions), Record(None, None, tie, effect, **parts))


def like(model: object, *functions: object, **parts: Unpack[Parts]) -> None:
    """Other spellings of a function. They have its record, with these traits added and these parts replaced."""
    record = replace(RECORDS[key_of(model)], scalar=None, domain=None)
    parts["traits"] = record.traits | parts.get("traits", Trait.NONE)
    _add(list(functions), replace(record, **parts))


def method(name: str) -> Callable[[F], F]:
    """Defines a method of arrays whose arguments differ from those of the NumPy function."""

    def decorate(definition: F) -> F:
        METHODS[name] = definition
        return definition

    return decorate


def methods(*names: str) -> None:
    """These methods take the same arguments as the NumPy functions of the same names."""
    METHODS.update((name, getattr(np, name)) for name in names)


def available(module: object, names: str) -> list[Any]:
    """Those of these functions that the installed version has."""
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


# What a formula may ask of the compiler


def is_negative(value: object) -> bool:
    """True only of a negative number that the compiler knows, or that a formula is called with."""
    return isinstance(value, (int, float, np.integer, np.floating)) and bool(value < 0)


def is_literal(value: object) -> bool:
    """True only where the compiler knows the value, so that a rule may take a shortcut."""
    return False


def decline(reason: str) -> Any:
    """Makes the specialiser give up."""
