"""The public functions of an exported module, which do what the operators do around the generated code."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from adjoint.backends.python.symbols import identifier
from adjoint.driver.compiled import Version
from adjoint.export import settling, standalone, text
from adjoint.export.linker import Linker
from adjoint.export.outside import Place
from adjoint.export.signature import Signature
from adjoint.export.ties import Section
from adjoint.runtime import arrays


@dataclass
class Interface:
    name: str
    signature: Signature
    inputs: list[Place]
    has_aux: bool
    version: Version
    linker: Linker
    checker: str
    """The function that checks a call, and returns the generated code's arguments."""

    @property
    def about(self) -> str:
        return f"with respect to {', '.join(place.label for place in self.inputs)}"

    @property
    def checked(self) -> str:
        return text.bracketed(f"{self.checker}(", self.signature.forwarded(), ")")

    def variable(self, wanted: str) -> str:
        return self.linker.unique(wanted) if wanted in self.signature.names else wanted

    def primal(self, *args: str) -> str:
        primal = self.version.primal
        if self.version.is_quiet:
            return self.linker.call(standalone.quietly, primal.__name__, *args)
        return text.bracketed(f"{primal.__name__}(", args, ")")

    def silently(self, statement: str) -> list[str]:
        return [f"with {self.linker.spell(np.errstate)}(all='ignore'):", *text.indented([statement])]

    def seed(self, like: str, given: str, name: str, path: Iterable[object]) -> str:
        return self.linker.call(standalone.seed, like, given, repr(name), *map(self.linker.spell, path))

    def define(self, suffix: str, summary: str, body: list[str], extra: list[str] | None = None) -> str:
        return text.function(
            f"{self.name}_{suffix}", self.signature.declared(self.linker, extra), summary, body
        )

    def primal_and_pullback(self, args: str, seeds: str | None = None) -> list[str]:
        value, saved = map(self.variable, ("value", "saved"))
        seeds = seeds or self.linker.call(standalone.unit, f"{value}[0]" if self.has_aux else value)
        pulled = self.silently(f"return {value}, {self.version.pullback.__name__}({saved}, {seeds})")
        return [f"{value}, {saved} = {self.primal(args)}", *pulled]

    # What `Watched` does differently

    def value_and_grad(self) -> list[str]:
        return self.primal_and_pullback(f"*{self.checked}")

    def linearised(self, value: str, saved: str) -> list[str]:
        return [f"{value}, {saved} = {self.primal(f'*{self.checked}')}"]

    def pulled(self, state: str) -> str:
        return f"{self.version.pullback.__name__}({state}, *seeds)"

    def pushed(self, args: str, seeds: list[str]) -> str:
        return self.primal(f"*{args}", *seeds)

    def whole(self) -> str:
        return self.primal(f"*{self.checked}")

    # The modes

    def grad(self) -> list[str]:
        value, gradient = map(self.variable, ("value", "gradient"))
        has_aux, about, body = self.has_aux, self.about, self.value_and_grad()
        both = text.bracketed(f"{self.name}_value_and_grad(", self.signature.forwarded(), ")")
        alone = [f"{value}, {gradient} = {both}", f"return {gradient}, {value}[1]"]
        return [
            self.define("value_and_grad", f"The value of {self.name}, and its gradient {about}.", body),
            self.define(
                "grad", f"The gradient of {self.name} {about}.", alone if has_aux else [f"return {both}[1]"]
            ),
        ]

    def vjp(self) -> list[str]:
        value, saved, form, pullback = map(self.variable, ("value", "saved", "form", "pullback"))
        call = self.linker.call
        seeds = [self.seed(form, "cotangent", "the cotangent", path) for path in self.version.output_paths]
        inner = [f"seeds = {text.bracketed('[', [call(arrays.conjugate, x) for x in seeds], ']')}"]
        state = saved
        if self.version.tapes:  # the pullback consumes them, and may be called again
            state = "state"
            inner += [
                f"state = [*{saved}]",
                f"for k in {self.version.tapes}:",
                "    state[k] = state[k].copy()",
            ]
        inner += self.silently(f"return {self.pulled(state)}")
        body = [
            *self.linearised(value, saved),
            *([f"{form} = {call(standalone.outline, value)}"] if seeds else []),
            "",
            text.function(pullback, ["cotangent"], "", inner),
            "",
            f"return {value}, {pullback}",
        ]
        summary = f"The value of {self.name}, and its pullback {self.about}."
        return [self.define("vjp", summary, body)]

    def jvp(self) -> list[str]:
        args, places = self.variable("args"), self.signature.places
        positions = [places.index(place) for place in self.inputs]
        tangents = [self.variable(f"d_{identifier(place.label)}") for place in self.inputs]
        seeds = [
            self.seed(f"{args}[{positions[k]}]", tangents[k], tangents[k], path)
            for k, *path in self.version.input_paths
        ]
        body = [f"{args} = {self.checked}", f"return {self.pushed(args, seeds)}"]
        summary = f"The value of {self.name}, and its derivative along {', '.join(tangents)}."
        return [self.define("jvp", summary, body, tangents)]

    def matrix(self, suffix: str) -> list[str]:
        body = [f"return {self.whole()}"]
        return [self.define(suffix, f"The {suffix.title()} of {self.name} {self.about}.", body)]

    def functions(self, mode: str) -> list[str]:
        products = {"grad": self.grad, "vjp": self.vjp, "jvp": self.jvp}
        return products[mode]() if mode in products else self.matrix(mode)


@dataclass
class Watched(Interface):
    """For a derivative that may meet a tie, or make a NaN. Its public functions go through `settling`."""

    section: Section

    def answer(self, args: str, seeds: list[str] | None = None) -> str:
        given = [args, *([text.bracketed("[", seeds, "]")] if seeds else [])]
        given += [f"before={x}" for x in self.section.before()]
        return text.bracketed(f"{self.section.name}.answer(", given, ")")

    def value_and_grad(self) -> list[str]:
        return [f"return {self.answer(self.checked)}"]

    def linearised(self, value: str, saved: str) -> list[str]:
        section, run = self.section, self.variable("run")
        primal = self.version.primal.__name__
        primal = f"lambda *args: {self.primal('*args')}" if self.version.is_quiet else primal
        given = [section.name, primal, self.checked, *section.before(always=True)]
        made = text.bracketed(f"{section.spell(settling.Linearised)}(", given, ")")
        return [f"{run} = {made}", f"{value}, {saved} = {run}.returned"]

    def pulled(self, state: str) -> str:
        return f"{self.variable('run')}.settled(seeds, {super().pulled(state)})"

    def pushed(self, args: str, seeds: list[str]) -> str:
        return self.answer(args, seeds)

    def whole(self) -> str:
        return f"{self.answer(self.checked)}[1]"

    def run(self, mode: str, name: str, args: str) -> str:
        """Takes any mode to one signature, which is that of `settling.Run`."""
        if mode in ("grad", "vjp"):
            body = self.primal_and_pullback(args, "*seeds" if mode == "vjp" else None)
        else:
            body = [
                f"return {self.primal(args, '*seeds')}"
                if mode == "jvp"
                else f"return None, {self.primal(args)}"
            ]
        return text.function(name, ["args", "seeds"], "", body)

    def functions(self, mode: str) -> list[str]:
        section, variant = self.section, self.section.variants.probe
        public, plain, exact = super().functions(mode), self.linker.unique("run_plain"), None
        parts = [self.run(mode, plain, "*args")]
        if variant is not None:
            with section.apart():
                exact, code = self.linker.unique("run_exact"), section.code_of(variant, "exact")
                other = replace(self, version=variant.version)
                parts += [code, other.run(mode, exact, section.arguments_for(variant))]
        return [*public, *section.text(plain, exact, parts, self.has_aux and mode == "grad")]


LOCALS = "value saved gradient form pullback cotangent seeds state k args".split()
"""The variables of the functions above."""
