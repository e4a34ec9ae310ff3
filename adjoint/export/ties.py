"""Writes the last part of an exported module, which looks into a tie. Code that can meet none has no such part."""

from __future__ import annotations

import contextlib
import os
import random
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType

import numpy as np

from adjoint.driver import arguments
from adjoint.errors import Position, Refusal
from adjoint.export import settling, standalone, text
from adjoint.export.checks import Checks
from adjoint.export.compiling import MATRICES, Compiled, Job, compile_variant
from adjoint.export.linker import Linker
from adjoint.export.outside import Place
from adjoint.export.relinking import WriteCall, own_names, relinked
from adjoint.runtime import ties
from adjoint.runtime.ties import NOTES, Tie
from adjoint.ties.neighbours import Neighbours
from adjoint.ties.repeats import Repeats
from adjoint.ties.searches import check_searches

AFTER_A_TIE = """\
# The rest is for a call that meets a tie, or whose derivative is not finite. The same derivative is then run on both
# sides of the point. Where f is smooth and the result is not their limit, that limit is given, or an error."""
AFTER_AN_OVERFLOW = (
    "# The rest is for a call whose derivative is not finite. It is run again, with 0 times infinity as 0."
)
KINDS = {id(note): kind for kind, note in NOTES.items()} | {id(ties.note_convergence): Tie.EARLY}


def place_of(where: Position) -> str:
    """An export must not depend on where its source is checked out."""
    return f'File "{os.path.basename(where.file)}", line {where.line}, in {where.function}'


class Variants:
    """The other forms of the derivative that the check needs. None stands for one that does not compile."""

    def __init__(self, job: Job, compiled: Compiled) -> None:
        self.job, self.compiled = job, compiled
        self.exact = self._variant(job, True)
        self.probe = self.exact or self._variant(job, False)
        needs_tangent = self.calls(ties.note_search) or (job.mode == "jacobian" and self.may_tie)
        self.tangent = self._variant(replace(job, mode="jvp"), False) if needs_tangent else None

    def calls(self, note: object) -> bool:
        modules = [x.version.module for x in (self.compiled, self.probe) if x and x.version.module]
        return any(x is note for module in modules for x in module.bindings.values())

    @property
    def is_nested(self) -> bool:
        """A Jacobian is compiled as an inner derivative, though f itself may take none."""
        is_jacobian = self.job.mode == "jacobian"
        return (self.tangent if is_jacobian and self.tangent else self.compiled).version.is_nested

    @property
    def may_tie(self) -> bool:
        """Otherwise a much shorter check will do. An inner derivative's NaN is in the value, and needs the long one."""
        version = self.compiled.version
        is_nested = version.is_nested and self.job.mode not in MATRICES
        return version.has_notes or is_nested or self.exact is None or self.exact.version.has_notes

    def _variant(self, job: Job, is_exact: bool) -> Compiled | None:
        found = compile_variant(job, self.compiled.signature, is_exact)
        given = {place.label for place, _ in self.compiled.outside.parameters}
        is_fit = found.version.reason is None and all(p.label in given for p, _ in found.outside.parameters)
        return found if is_fit else None

    def names(self) -> set[str]:
        """Their variables, which must hide no global."""
        modules = [x.version.module for x in (self.probe, self.tangent) if x and x.version.module]
        return {"run", "direction"}.union(*map(own_names, modules))


class Section:
    def __init__(self, variants: Variants, linker: Linker, checks: Checks) -> None:
        self.variants, self.compiled, self.linker, self.checks = variants, variants.compiled, linker, checks
        self.name = linker.unique(f"{variants.job.name}_forms")
        self.place = place_of(arguments.position_of(variants.job.gradient.function))
        self.helpers: list[str] = []
        linker.stand_ins[id(Refusal)] = settling.refusal
        linker.has_notes = variants.may_tie
        for note, check in (ties.note_search, check_searches), (ties.note_repeated, Repeats):
            if not variants.calls(note):
                linker.stand_ins[id(check)] = settling.not_needed

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """What is first spelt in here is defined in this section."""
        definitions, self.linker.definitions = self.linker.definitions, self.helpers
        try:
            yield
        finally:
            self.linker.definitions = definitions

    def spell(self, value: object) -> str:
        with self.apart():
            return self.linker.spell(value)

    def located_note(self, note: object, where: Position | None) -> WriteCall | None:
        """In exported code, each note of a tie also says where its test is."""
        if id(note) not in KINDS:
            return None
        ends_early = self.spell(ties.ends_early) if note is ties.note_convergence else None
        first = [f"{self.spell(Tie)}.{KINDS[id(note)].name}", repr(place_of(where) if where else self.place)]
        opening = f"{self.spell(settling.note_tie)}("
        return lambda tied: text.bracketed(
            opening, [*first, *([f"{ends_early}({tied[0]})"] if ends_early else tied)], ")"
        )

    def before(self, always: bool = False) -> list[str]:
        """The expression that keeps what f is about to change, if f has effects."""
        if self.compiled.version.is_pure and not always:
            return []
        outside = self.compiled.outside
        objects = dict.fromkeys(map(self._holder, [*outside.written, *outside.changeable]))
        return [text.bracketed(f"{self.spell(settling.Snapshot)}(", [*objects], ")")]

    def _holder(self, place: Place) -> str:
        if isinstance(place.root, ModuleType) and place.is_users:
            return place.text(
                self.linker.call(standalone.imported, repr(place.root.__name__)), self.checks.spell
            )
        for library in (random, np.random):  # their functions are the methods of one hidden generator
            if place.value is library.random.__self__:  # type: ignore[attr-defined]
                return f"{self.linker.spell(library)}.random.__self__"
        if place.root is None:
            return self.linker.spell(place.value)
        root = place.root if isinstance(place.root, str) else self.linker.spell(place.root)
        return place.text(root, self.checks.spell)

    def arguments_for(self, variant: Compiled) -> str:
        """Each form reads only the globals that it needs."""
        count = len(self.compiled.signature.places)
        ours, theirs = ([place.label for place, _ in x.outside.parameters] for x in (self.compiled, variant))
        chosen = [f"args[{count + ours.index(label)}]" for label in theirs]
        return "*args" if ours == theirs else ", ".join([f"*args[:{count}]", *chosen])

    def code_of(self, variant: Compiled, label: str) -> str:
        """Under names of its own."""
        version, module = variant.version, variant.version.module
        assert module is not None
        parts = dict.fromkeys((version.primal, version.pullback))
        renamed = {
            name: self.linker.unique(f"{name}_{label}") for name in dict.fromkeys(x.__name__ for x in parts)
        }
        for part in parts:
            part.__name__ = renamed[part.__name__]
        return relinked(module, self.checks.spell_global, renamed, self.located_note)

    def text(self, plain: str, exact: str | None, parts: list[str], has_aux: bool) -> list[str]:
        """`plain` and `exact` name the functions that run the two forms."""
        compiled, tangent, version = self.compiled, self.variants.tangent, self.compiled.version
        fields = [repr(self.place), plain, str(exact)]
        if may_tie := self.variants.may_tie:
            fields.append(f"targets={tuple(map(compiled.signature.places.index, compiled.inputs))}")
            fields += ["may_probe_plain=False"] * version.needs_variant
            fields += ["has_aux=True"] * has_aux + ["is_nested=True"] * self.variants.is_nested
        with self.apart():
            if may_tie:
                self.linker.spell(Neighbours)  # before what uses its steps, so that those go by name
            if tangent is not None:
                code, name = self.code_of(tangent, "check"), self.linker.unique("run_tangent")
                paths = map(self.linker.spell, tangent.version.input_paths)
                seeds = self.linker.call(settling.seeds_along, "direction", *paths)
                body = f"return {tangent.version.primal.__name__}({self.arguments_for(tangent)}, *{seeds})"
                parts = [*parts, code, text.function(name, ["args", "direction"], "", [body])]
                fields.append(f"tangent={name}")
            forms = self.linker.call(settling.Ties if may_tie else settling.Overflows, *fields)
        return [
            AFTER_A_TIE if may_tie else AFTER_AN_OVERFLOW,
            *parts,
            *self.helpers,
            f"{self.name} = {forms}",
        ]
