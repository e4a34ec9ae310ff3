"""The exported function's parameters, and the call that is compiled for them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any

import numpy as np

from adjoint.export import standalone
from adjoint.export.checks import is_freezable
from adjoint.export.linker import Linker
from adjoint.export.outside import Place
from adjoint.frontend.callees import Args, Kwargs

STARS: dict[int, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}


@dataclass
class Signature:
    parameters: list[Parameter]
    given: dict[str, Any]
    """The examples. Any other parameter must be left to its default."""
    args: list[Place] = field(default_factory=list)
    kwargs: dict[str, Place] = field(default_factory=dict)

    def __post_init__(self) -> None:
        is_unbroken = True
        for p in self.parameters:
            if p.name not in self.given:
                is_unbroken = False
                continue
            value = self.given[p.name]
            if p.kind is p.VAR_POSITIONAL:
                self.args += [Place(x, f"{p.name}[{k}]") for k, x in enumerate(value)]
            elif p.kind is p.VAR_KEYWORD:
                self.kwargs |= {key: Place(x, f"{p.name}[{key!r}]") for key, x in value.items()}
            elif is_unbroken and p.kind is not p.KEYWORD_ONLY:
                self.args.append(Place(value, p.name))
            else:
                self.kwargs[p.name] = Place(value, p.name)

    @property
    def names(self) -> list[str]:
        return [p.name for p in self.parameters]

    @property
    def places(self) -> list[Place]:
        return [*self.args, *self.kwargs.values()]

    def place_of(self, target: int | str) -> Place:
        return self.kwargs[target] if isinstance(target, str) else self.args[target]

    def declared(self, linker: Linker, extra: list[str] | None = None) -> list[str]:
        """`extra` parameters follow f's, and are keyword-only where they have to be."""
        last = [p for p in self.parameters if p.kind is p.VAR_KEYWORD]
        first = [p for p in self.parameters if p.kind is not p.VAR_KEYWORD]
        is_open = any(p.default is not p.empty or p.kind >= p.VAR_POSITIONAL for p in first)
        kind = Parameter.KEYWORD_ONLY if is_open else Parameter.POSITIONAL_OR_KEYWORD
        parts, previous = [], None
        for p in [*first, *(Parameter(name, kind) for name in extra or ()), *last]:
            parts += ["/"] * (previous is p.POSITIONAL_ONLY and p.kind is not previous)
            parts += ["*"] * (p.kind is p.KEYWORD_ONLY and previous not in (p.VAR_POSITIONAL, p.KEYWORD_ONLY))
            default = (
                "" if p.default is p.empty else f"={linker.spell(p.default) if has_literal(p) else '...'}"
            )
            parts.append(f"{STARS.get(p.kind, '')}{p.name}{default}")
            previous = p.kind
        return parts + ["/"] * (previous is Parameter.POSITIONAL_ONLY)

    def forwarded(self) -> list[str]:
        """The arguments for a function that is declared alike."""
        return [
            f"{p.name}={p.name}" if p.kind is p.KEYWORD_ONLY else f"{STARS.get(p.kind, '')}{p.name}"
            for p in self.parameters
        ]

    def checks(self, linker: Linker) -> Iterator[str]:
        for p in self.parameters:
            if p.kind is p.VAR_POSITIONAL:
                count = len(self.given[p.name])
                holds, assumption = f"{linker.call(len, p.name)} == {count}", f"*{p.name} has {count} item(s)"
            elif p.kind is p.VAR_KEYWORD:
                keys = list(self.given[p.name])
                holds, assumption = f"[*{p.name}] == {keys!r}", f"**{p.name} has the keys {keys}"
            elif p.name not in self.given:
                default = linker.spell(p.default) if has_literal(p) else "..."
                holds = linker.call(standalone.is_same, p.name, default)
                assumption = f"{p.name} is left to its default"
            else:
                continue
            yield linker.call(standalone.expect, holds, repr(assumption))


def is_immutable(value: object) -> bool:
    return not isinstance(value, (np.ndarray, list, dict, set))


def has_literal(parameter: Parameter) -> bool:
    default = parameter.default
    return is_freezable(default) and all(map(is_immutable, default if type(default) is tuple else [default]))


def candidates(
    f: Callable[..., object], args: Args, kwargs: Kwargs, chosen: set[str], are_assumed: bool
) -> Iterator[Signature]:
    """The ways to compile an example, best first.

    A default that is passed as an argument can be overridden. One that is left alone is compiled in, which
    the specialiser may need: an `axis`, say, decides a rank.
    """
    signature = inspect.signature(f)
    parameters, bound = list(signature.parameters.values()), signature.bind(*args, **kwargs)
    stated = chosen | (set() if are_assumed else set(bound.arguments))
    bound.apply_defaults()
    optional = [p for p in parameters if p.default is not p.empty and p.name not in stated]
    hidden = {p.name for p in optional if not is_freezable(p.default)}
    numbers = {p.name for p in optional if type(p.default) is float}
    everything = {p.name for p in optional}
    for left in dict.fromkeys(map(frozenset, (hidden, everything - numbers, everything))):
        yield Signature(parameters, {name: x for name, x in bound.arguments.items() if name not in left})
