"""The functions that adjoint differentiates for a bridge, in code plain enough for the compiler to inline.

Each takes its values by name, in two dicts: those that it is differentiated by, and the others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjoint.api.products import jvp, vjp
from adjoint.bridges.forms import Builder

Values = dict[str, Any]
Function = Callable[[Values, Values], Any]


def parted(values: Values, moving: Sequence[str]) -> tuple[Values, Values]:
    return {name: values[name] for name in moving}, {
        name: x for name, x in values.items() if name not in moving
    }


class Applied:
    """f, with its arguments put together."""

    def __init__(self, f: Callable[..., Any], build: Builder) -> None:
        self.f, self.build = f, build

    def __call__(self, moving: Values, fixed: Values) -> Any:
        args, kwargs = self.build({**moving, **fixed})
        return self.f(*args, **kwargs)


class OnCopies:
    """The compiler gives up on an inner derivative whose function overwrites an argument."""

    def __init__(self, inner: Function) -> None:
        self.inner = inner

    def __call__(self, moving: Values, fixed: Values) -> Any:
        values = {**moving, **fixed}
        return self.inner({}, {name: x.copy() if type(x) is np.ndarray else x for name, x in values.items()})


class Pushed:
    """The tangent of `inner`, which takes the values in `names`. `seeds` gives the name of each one's seed."""

    def __init__(self, inner: Function, names: list[str], moving: list[str], seeds: dict[str, str]) -> None:
        self.inner, self.names, self.moving, self.seeds = OnCopies(inner), tuple(names), tuple(moving), seeds

    def operands(self, values: Values) -> tuple[tuple[Values, Values], Values]:
        seeds = {key: values[name] for key, name in self.seeds.items()}
        return parted({name: values[name] for name in self.names}, self.moving), seeds

    def __call__(self, moving: Values, fixed: Values) -> Any:
        parts, seeds = self.operands({**moving, **fixed})
        return jvp(self.inner, parts, (seeds, None))[1]


class Pulled(Pushed):
    """The gradients of `inner`, by name."""

    def __init__(
        self, inner: Function, names: list[str], moving: list[str], seeds: dict[str, str], cotangent: Builder
    ) -> None:
        super().__init__(inner, names, moving, seeds)
        self.cotangent = cotangent

    def __call__(self, moving: Values, fixed: Values) -> Any:
        parts, seeds = self.operands({**moving, **fixed})
        return vjp(self.inner, *parts, argnums=0)[1](self.cotangent(seeds))[0]
