"""Turns the guard into the exported module's checks, and the reads of what lies outside."""

from __future__ import annotations

import linecache
from collections import defaultdict
from collections.abc import Callable
from types import ModuleType

import numpy as np

from adjoint.export import standalone, text
from adjoint.export.linker import Linker, Unspellable, is_importable
from adjoint.export.outside import Outside, Place
from adjoint.ir.guard_text import term_text
from adjoint.ir.guards import (
    Apply,
    Check,
    Constant,
    Equal,
    HasCode,
    HasItemsOf,
    HasType,
    Holds,
    IsArray,
    IsWritable,
    Same,
    SharesMemory,
    Term,
    sources_in,
)
from adjoint.ir.types import Number
from adjoint.runtime.modules import defining_module
from adjoint.specialize.core.externals import Assumed

UNCHANGING = ("numpy", "scipy")


def is_freezable(value: object) -> bool:
    """Whether a copy that is written into the module is as good as the value itself."""
    scratch = Linker(())
    try:
        scratch.spell(value)
    except (Unspellable, RecursionError):
        return False
    return not scratch.needed and not scratch.definitions


class Checks:
    def __init__(self, outside: Outside, linker: Linker, taken: set[str]) -> None:
        self.outside, self.linker = outside, linker
        self.sections: list[str] = []
        """The frozen values, and the functions that choose between them and the live ones."""
        self.frozen: list[Place] = []
        self.variables: dict[Place, str] = {}
        free = set(linker.reserved - taken)
        for place, var in outside.parameters:
            self.variables[place] = var.name if var.name in free else linker.unique(var.name or "value")
            free.discard(var.name)

    def statements(self) -> list[str]:
        """They bind `variables`, and raise unless everything is as the derivative assumes."""
        by_module: dict[str | ModuleType | None, list[Check]] = defaultdict(list)
        own: list[Check] = []
        mixed: list[Check] = []
        for check in self.outside.checks:
            places = self._places_in(check)
            roots = {place.root if place.is_users else "" for place in places}
            if all(map(_is_settled, places)):
                continue
            if len(roots) > 1:
                mixed.append(check)
            else:
                (own if roots == {""} else by_module[roots.pop()]).append(check)
        changed = [place for place in self.outside.written if place.is_users]
        later = [x for x in own if any(isinstance(place.value, Assumed) for place in self._places_in(x))]
        lines = self._lines([x for x in own if x not in later], self._anywhere)
        lines += self._assumed() + self._lines(later, self._anywhere)
        for module in dict.fromkeys([*(place.root for place in (*self.variables, *changed)), *by_module]):
            lines += self._values_of(module, by_module[module])  # type: ignore[arg-type]
        return self._guarded(lines + self._lines(mixed, self._anywhere))

    def _places_in(self, check: Check) -> list[Place]:
        sources = [*sources_in(check.condition())]
        found = [self.outside.places[x] for x in sources if not isinstance(x, Constant)]
        if isinstance(check.subject, Apply) and check.subject.function is hasattr:
            if isinstance(sources[0], Constant) and isinstance(sources[0].value, ModuleType):
                found.append(self.outside.root(sources[0].value))
        return found

    def _guarded(self, lines: list[str]) -> list[str]:
        """A part that is missing is a mismatch too."""
        if not any(place.steps and place.is_argument for place in self.outside.places.values()) and (
            not self.sections
        ):
            return lines
        caught = ", ".join(map(self.linker.spell, (LookupError, AttributeError)))
        error = self.linker.unique("error")
        report = self.linker.call(standalone.mismatch, f'f"something that is read is missing: {{{error}!r}}"')
        return ["try:", *text.indented(lines), f"except ({caught}) as {error}:", f"    {report}"]

    # What lies outside

    def _anywhere(self, place: Place) -> str:
        if place in self.variables:
            return self.variables[place]
        if place.root is None:
            return self.linker.spell(place.value)
        return place.text(
            place.root if isinstance(place.root, str) else self.linker.spell(place.root), self.spell
        )

    def spell(self, value: object) -> str:
        """Also knows an object that has no name of its own, by where the function has found it."""
        try:
            return self.linker.spell(value)
        except Unspellable:
            for place in self.outside.places.values():
                if place.value is value and isinstance(place.root, ModuleType):
                    return place.text(self.linker.spell(place.root), self.spell)
            raise

    def spell_global(self, value: object) -> str:
        """For the generated functions."""
        return self.linker.stand_in(value) or self.spell(value)

    def freeze(self, name: str, value: object) -> str:
        """An array is made once, rather than at each call."""
        spelt = self.linker.spell(value)
        if isinstance(value, (np.ndarray, list, dict)):
            self.sections.append(f"{(constant := self.linker.unique(f'FROZEN_{name}'))} = {spelt}")
            return constant
        return spelt

    def _values_of(self, module: ModuleType | None, checks: list[Check]) -> list[str]:
        linker = self.linker
        places = [place for place in self.variables if place.root is module]
        changed = [place for place in self.outside.written if place.root is module]
        stuck = list(dict.fromkeys(changed + [place for place in places if not is_freezable(place.value)]))
        targets = ", ".join(self.variables[place] for place in places)
        if module is None and stuck:
            raise Unspellable(stuck[0].value)
        self.frozen += [] if stuck else [place for place in places if not place.is_code]
        stem = "constants" if module is None else module.__name__.rpartition(".")[2]
        frozen = [] if stuck else [self.freeze(self.variables[place], place.value) for place in places]
        if module is None:
            return [f"{targets} = {', '.join(frozen)}"] if places else []

        name = linker.name_for(module)

        def here(place: Place) -> str:
            return place.text(name, self.spell)

        def result(items: list[str]) -> str:
            return f"return {text.tuple_of(items) if len(items) > 1 else ''.join(items)}".rstrip()

        if stuck:
            summary = (
                f"What is read from {module.__name__}. It is needed for {', '.join(p.label for p in stuck)}."
            )
            body = [f"{name} = {linker.call(standalone.imported, repr(module.__name__))}"]
            linker.needed.add(module.__name__)
        else:
            summary = (
                f"What is read from {module.__name__}: as it is now if that is loaded, or else as it was."
            )
            body = [
                f"{name} = {linker.call(standalone.loaded, repr(module.__name__))}",
                f"if {name} is None:",
            ]
            body += text.indented([result(frozen)])
        body += self._lines(checks, here) + [result([*map(here, places)])] * bool(places)
        reader = linker.unique(f"read_{stem}")
        self.sections.append(text.function(reader, [], summary, body))
        return [f"{targets} = {reader}()" if places else f"{reader}()"]

    # Checks

    def _assumed(self) -> list[str]:
        """The guard says nothing of a value that stands in for an example."""
        call = self.linker.call
        lines = []
        for leaf in self.outside.leaves:
            if isinstance(leaf.value, Assumed):
                place, typ = self.outside.places[leaf.source], leaf.value.type
                assert isinstance(typ, Number)
                subject = self._anywhere(place), repr(place.label)
                classes = sorted(typ.scalars, key=lambda cls: cls.__name__)
                if typ.array is False:
                    spelt = [name for cls in classes for name in self._classes(cls)]
                    lines.append(call(standalone.expect_type, *subject, *spelt))
                elif typ.array and len(classes) == 1:
                    rank = [str(typ.rank)] * (typ.rank is not None)
                    lines.append(call(standalone.expect_array, *subject, self.spell(classes[0]), *rank))
                else:
                    if typ.array:
                        lines.append(call(standalone.expect_type, *subject, self.spell(np.ndarray)))
                    lines.append(call(standalone.expect_number, *subject, *map(self.spell, classes)))
        return lines

    def _classes(self, cls: type) -> list[str]:
        """Beside narrower floats, Python's and NumPy's give results of different precision."""
        is_either = cls is float and not self.outside.has_narrow_floats
        return [*map(self.spell, (float, np.float64) if is_either else (cls,))]

    def _lines(self, checks: list[Check], spell: Callable[[Place], str]) -> list[str]:
        return list(dict.fromkeys(line for check in checks if (line := self._check(check, spell))))

    def _check(self, check: Check, spell: Callable[[Place], str]) -> str | None:
        """The commonest checks get a message of their own. Any other is quoted."""
        call, places = self.linker.call, self._places_in(check)
        place, label = places[0], places[0].label

        def spelt(term: Term, how: Callable[[Place], str] = spell) -> str:
            return term_text(
                term,
                lambda x: self.spell(x.value) if isinstance(x, Constant) else how(self.outside.places[x]),
            )

        def quoted(term: Term) -> str:
            return repr(spelt(term, lambda place: place.label).replace("\n", " "))

        match check:
            case HasType(cls=cls) if _is_private(cls):  # the library may move it
                name = f"{call(type, spell(place))}.__name__"
                return call(standalone.expect_equal, name, repr(f"the class of {label}"), repr(cls.__name__))
            case HasType(cls=cls):
                return call(standalone.expect_type, spell(place), repr(label), *self._classes(cls))
            case IsArray(dtype=dtype, rank=rank):
                return call(
                    standalone.expect_array, spell(place), repr(label), self.linker.dtype(dtype), str(rank)
                )
            case HasItemsOf(cls=cls):
                return call(standalone.expect_list, spell(place), repr(label), *self._classes(cls))
            case HasCode():
                return call(standalone.expect_function, spell(place), repr(label), *_definition(place))
            case Same(subject, value) | Equal(subject, value):
                expect = standalone.expect_same if isinstance(check, Same) else standalone.expect_equal
                return call(expect, spelt(subject), quoted(subject), self.spell(value))
            case IsWritable():
                meaning = f"{label} can be written to, and does not overlap itself"
            case SharesMemory():
                if not all(p.is_argument or p in self.variables for p in places):
                    return None  # nothing reads one of them
                meaning = f"{label}, which is written to, shares no memory with {places[1].label}"
            case Holds():
                return call(standalone.expect, spelt(check.condition()), quoted(check.condition()))
        return call(standalone.expect, spelt(check.condition()), repr(meaning))


def _is_private(cls: type) -> bool:
    if defining_module(cls).partition(".")[0] not in UNCHANGING:
        return False
    (scratch := Linker(())).spell(cls)
    return any(part.startswith("_") for x in scratch.imports for part in x.path)


def _is_settled(place: Place) -> bool:
    """Whether it cannot differ from what it was, or is frozen even if it does."""
    package = getattr(place.root, "__name__", "").partition(".")[0]
    return place.is_code or place.root is None or (not place.is_users and package in UNCHANGING)


def _definition(place: Place) -> list[str]:
    """What tells a function's code from all other, in any version of Python."""
    function = place.value
    code, name = function.__code__, function.__globals__.get("__name__")
    module = standalone.loaded(name)  # type: ignore[arg-type]
    if not is_importable(module) or vars(module) is not function.__globals__:
        raise Unspellable(function)
    if "<" not in code.co_qualname:
        return [repr(name), repr(code.co_qualname)]
    if place.is_argument and linecache.getline(code.co_filename, code.co_firstlineno).count("lambda") > 1:
        raise Unspellable(function)  # nothing would tell it from its neighbour
    return [repr(name), repr(code.co_qualname), str(code.co_firstlineno)]
