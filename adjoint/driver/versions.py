"""The cache of specialised versions: one list per code object, searched by their guards."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.analysis.profile import Profile
from adjoint.driver.compiled import IsActive, Version, fits_nothing
from adjoint.driver.compiler import compile_call
from adjoint.driver.recompiling import Comparison
from adjoint.driver.settings import Settings
from adjoint.driver.slow_loops import warn_of_general
from adjoint.driver.steps import Adapt
from adjoint.errors import NotStatic
from adjoint.frontend import callees
from adjoint.frontend.callees import Args, Kwargs, Request
from adjoint.frontend.outlined_loops import OutlinedLoop
from adjoint.runtime.locks import COMPILING

MOST_VERSIONS, MOST_LOOP_VERSIONS = 32, 8
TOO_MANY = "it has been compiled for too many different calls"
POSTPONED = Version(reason=NotStatic("compiling it is left for a later call"))
LONG = 5_000


def has_long_argument(values: Iterable[object]) -> bool:
    """Whether a loop may well be long, whatever earlier runs have shown."""
    sizes = (
        x if type(x) is int else len(x) if type(x) is list else getattr(x, "size", 0)
        for x in values
        if type(x) in (int, list, np.ndarray)
    )
    return max(sizes, default=0) >= LONG


class Versions:
    def __init__(
        self, request: Request, settings: Settings, identity: object, adapt: Adapt | None = None
    ) -> None:
        self.request, self.settings, self.identity, self.adapt = request, settings, identity, adapt
        self.known: list[Version] = []
        self.beyond_limit: Version | None = None
        """For every call that fits none, once no more may be compiled."""
        self.ordinary: Versions | None = None
        """For a probe: those of the user's own calls, which most probes can run as they are."""

    def find(
        self,
        f: Callable[..., object] | OutlinedLoop,
        args: Args,
        kwargs: Kwargs,
        is_active: IsActive | None = None,
        hints: Profile | None = None,
    ) -> tuple[Version, Any]:
        """The version for a call, and the leaves that its guard has found. `hints` are its caller's profile."""
        if self.ordinary is not None:
            version, leaves = self.ordinary.find(f, args, kwargs, is_active, hints)
            if not version.needs_variant:
                return version, leaves
            hints = version.profile
        known, values = self.known, (*args, *kwargs.values())
        for version in known:
            if (leaves := version.guard(is_active, f, values)) is not None:
                return version, leaves
        formers = (old for old in known if old.former_guard is not None)
        retired = next((old for old in formers if old.former_guard(is_active, f, values) is not None), None)
        if retired is None and len(known) >= (
            MOST_LOOP_VERSIONS if isinstance(f, OutlinedLoop) else MOST_VERSIONS
        ):
            if self.beyond_limit is None:
                why = _difference(known[0], f, args, kwargs, is_active)
                self.beyond_limit = Version(reason=NotStatic(f"{TOO_MANY} (for example, {why})"))
            return self.beyond_limit, None
        if retired is None and is_active is not None and hints is not None and not hints.may_compile_callees:
            if not has_long_argument(values):
                return POSTPONED, None
        with COMPILING:
            if self.known is not known:  # another thread has compiled meanwhile, perhaps this very version
                return self.find(f, args, kwargs, is_active, hints)
            profile = retired.profile if retired else hints.as_hints() if hints else Profile()
            profile = profile if self.settings.speculates else None

            def compile_for(settings: Settings) -> Version:
                return compile_call(
                    f, args, kwargs, self.request, settings, is_active, (), self.adapt, profile
                )

            if retired is not None and retired.successor is not None:
                version = retired.successor(compile_for, (is_active, f, values))
                version.difference = retired.difference
            else:
                version = compile_for(self.settings)
            if known and retired is None:
                version.difference = _difference(known[0], f, args, kwargs, is_active)
            self.known = [version, *(old for old in known if old is not retired)]
        if version.reason is not None and self.settings.backend == "numba":
            warn_of_general(self.identity, version.reason)
        if (leaves := version.guard(is_active, f, values)) is None:
            if version.successor is not None:  # this very call has outgrown it
                return self.find(f, args, kwargs, is_active, hints)
            why = _difference(version, f, args, kwargs, is_active)
            return Version(reason=NotStatic(f"its inputs keep changing ({why})")), None
        return version, leaves


def _difference(
    version: Version,
    f: Callable[..., object] | OutlinedLoop,
    args: Args,
    kwargs: Kwargs,
    is_active: IsActive | None,
) -> str:
    """For a call that the version's guard has rejected."""
    names = [*callees.argument_names(f, len(args)), *kwargs]
    comparison = Comparison([f, *args, *kwargs.values()], names, is_active)
    return comparison.first_difference(version.checked) or "something that it reads has changed"


_versions: dict[Hashable, Versions] = {}


def versions_of(
    f: Callable[..., object] | OutlinedLoop,
    request: Request,
    count: int,
    keywords: tuple[str, ...],
    settings: Settings,
    adapt: Adapt | None = None,
) -> Versions:
    """Closures over one code object share their versions. The guards tell the rest apart."""
    plain = callees.underlying(f)
    identity = getattr(plain, "__code__", plain)
    key = id(identity), request, count, keywords, settings, adapt
    if key not in _versions:
        versions = Versions(request, replace(settings, profile=None), identity, adapt)
        if settings.is_probe and not settings.is_exact:
            versions.ordinary = versions_of(
                f, request, count, keywords, replace(settings, is_probe=False), adapt
            )
        _versions.setdefault(key, versions)
    return _versions[key]


def forget() -> None:
    """For a change that no guard watches."""
    with COMPILING:
        for versions in list(_versions.values()):
            for version in versions.known:
                version.guard = fits_nothing  # a derivative may still hold it
            versions.known, versions.beyond_limit = [], None
