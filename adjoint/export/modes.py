"""The public functions of an exported module, which do what the operators do around the generated code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.backends.symbols import identifier
from adjoint.compiler import Version
from adjoint.export import standalone, text
from adjoint.export.linker import Linker
from adjoint.export.outside import Place
from adjoint.export.signature import Signature
from adjoint.runtime import arrays
from adjoint.runtime.quiet import quietly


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
            return self.linker.call(quietly, primal.__name__, *args)
        return text.bracketed(f"{primal.__name__}(", args, ")")

    def silently(self, statement: str) -> list[str]:
        return [f"with {self.linker.spell(np.errstate)}(all='ignore'):", *text.indented([statement])]

    def seed(self, like: str, given: str, name: str, path: Any) -> str:
        return self.linker.call(standalone.seed, like, given, repr(name), *map(self.linker.spell, path))

    def define(self, suffix: str, summary: str, body: list[str], extra: list[str] | None = None) -> str:
        return text.function(
            f"{self.name}_{suffix}", self.signature.declared(self.linker, extra), summary, body
        )

    def grad(self) -> list[str]:
        value, saved, gradient = map(self.variable, ("value", "saved", "gradient"))
        has_aux, about = self.has_aux, self.about
        unit = self.linker.call(standalone.unit, f"{value}[0]" if has_aux else value)
        body = [f"{value}, {saved} = {self.primal(f'*{self.checked}')}"]
        body += self.silently(f"return {value}, {self.version.pullback.__name__}({saved}, {unit})")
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
        inner += self.silently(f"return {self.version.pullback.__name__}({state}, *seeds)")
        body = [
            f"{value}, {saved} = {self.primal(f'*{self.checked}')}",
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
        body = [f"{args} = {self.checked}", f"return {self.primal(f'*{args}', *seeds)}"]
        summary = f"The value of {self.name}, and its derivative along {', '.join(tangents)}."
        return [self.define("jvp", summary, body, tangents)]

    def matrix(self, suffix: str) -> list[str]:
        body = [f"return {self.primal(f'*{self.checked}')}"]
        return [self.define(suffix, f"The {suffix.title()} of {self.name} {self.about}.", body)]

    def functions(self, mode: str) -> list[str]:
        products = {"grad": self.grad, "vjp": self.vjp, "jvp": self.jvp}
        return products[mode]() if mode in products else self.matrix(mode)


LOCALS = "value saved gradient form pullback cotangent seeds state k args".split()
"""The variables of the functions above."""
