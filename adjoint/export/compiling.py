"""Compiles a derivative for export: for an example, or else for the widest types that can be guessed."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adjoint.api.gradients import Gradient
from adjoint.api.jacobians import Jacobian, hessian, jacobian
from adjoint.backends.python.symbols import identifier
from adjoint.driver import arguments
from adjoint.driver.compiled import Version
from adjoint.driver.compiler import compile_call
from adjoint.driver.settings import Settings
from adjoint.errors import NotStatic, Refusal, UsageError
from adjoint.export.linker import lookup
from adjoint.export.outside import Outside, Place, reach
from adjoint.export.signature import Signature, candidates
from adjoint.frontend.callees import Request, name_of, underlying
from adjoint.frontend.source import NO_SOURCE, NoSource
from adjoint.ir.types import FLOAT, Number
from adjoint.runtime import trees
from adjoint.specialize.core.externals import Assumed
from adjoint.specialize.guessing.annotations import ARRAY, NUMBER, array_of
from adjoint.specialize.guessing.arguments import assume_arguments, notes_on

MATRICES = {"hessian": hessian, "jacobian": jacobian}
VECTOR = array_of(np.float64, 1)
OR_INTEGERS = {
    NUMBER: Assumed(Number(frozenset({np.float64, np.int64, int}), None, None)),
    ARRAY: Assumed(Number(frozenset({np.float64, np.int64}), None, True)),
    Assumed(FLOAT): Assumed(Number(frozenset({float, int}))),
}
"""Counts and labels are often passed where nothing says that they are not floats."""

Example = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass
class Job:
    """What to export."""

    module: object
    dotted: str
    """Where the target is in its module."""
    gradient: Gradient
    """It says which function to differentiate, by which arguments, and on which back end."""
    mode: str
    example: Example | None
    options: str = ""
    """How it was asked for, for the header."""

    @property
    def is_derivative(self) -> bool:
        """Whether the target is a derivative that stands for itself, rather than one to differentiate again."""
        target = lookup(self.module, self.dotted)
        return isinstance(target, (Gradient, Jacobian)) and target is not self.gradient.function

    @property
    def name(self) -> str:
        """What the exported functions are named after."""
        return identifier(name_of(self.gradient) if self.is_derivative else self.dotted.rpartition(".")[2])

    def function(self) -> Place:
        place = reach(self.module, self.dotted)
        place = place.part("function", True) if self.is_derivative else place
        place.is_code |= inspect.isfunction(place.value)
        return place


@dataclass
class Compiled:
    signature: Signature
    inputs: list[Place]
    """The arguments that are differentiated."""
    version: Version
    outside: Outside
    notes: list[str]
    """What was assumed for want of an example."""


def matrix_like(gradient: Gradient, mode: str) -> Any:
    """The Jacobian or the Hessian of the same function, by the same arguments."""
    if gradient.has_aux:
        raise UsageError(f"{name_of(gradient)} has has_aux, which --mode {mode} does not take")
    given = gradient.given
    return MATRICES[mode](
        gradient.function,
        given["argnums"],
        wrt=given["wrt"],
        backend=given["backend"],
        parallel=given["parallel"],
    )


def compile_job(job: Job) -> Compiled:
    f, selection = job.gradient.function, job.gradient.selection
    try:
        if selection.parameters is None or not hasattr(underlying(f), "__code__"):
            raise NoSource(NO_SOURCE)
        if job.example is None:
            args, kwargs, _ = assume_arguments(f, selection.chosen)
        else:
            args, kwargs = job.gradient.completed(*job.example)  # type: ignore[assignment]
    except NoSource as reason:
        raise _refusal(job, NotStatic(str(reason))) from None
    targets = selection.targets(len(args), tuple(kwargs))
    chosen = {name for k, name in enumerate(selection.positional) if k in targets} | set(map(str, targets))
    signatures = list(candidates(f, tuple(args), kwargs, chosen, job.example is None))
    reasons = []
    for signature in signatures:
        compiled = _attempt(job, signature)
        reasons.append(compiled.version.reason)
        if job.example is None:
            compiled = _widest(job, compiled, chosen)
        if compiled.version.reason is None:
            return compiled
    raise _refusal(job, reasons[-1])  # type: ignore[arg-type]


def compile_variant(job: Job, signature: Signature, is_exact: bool) -> Compiled:
    """The form that runs at neighbouring points. It is seldom run, so it has no native code."""
    settings = replace(job.gradient.settings, backend="numpy", is_probe=True, is_exact=is_exact)
    return _attempt(job, signature, settings)


def _attempt(job: Job, signature: Signature, settings: Settings | None = None) -> Compiled:
    gradient, function = job.gradient, job.function()
    settings = replace(settings or gradient.settings, may_tune_loops=False)
    # The primal then notes each infinite slope itself, at its line.
    settings = replace(settings, pulls_later=job.mode == "vjp" or settings.is_exact)
    args, kwargs = [p.value for p in signature.args], {k: p.value for k, p in signature.kwargs.items()}
    request = gradient.request(len(args), tuple(kwargs))
    inputs = [signature.place_of(target) for target in request.targets]
    f = gradient.function
    if job.mode in MATRICES:  # the whole call is compiled, as it is inside another function
        f, request = matrix_like(gradient, job.mode), Request("call", ())
        function = Place(f, None, is_code=True, parts={("function", True): function})
    elif job.mode != "grad":
        request = Request(job.mode, request.targets)
    outside = Outside(function, signature.places)
    notes = notes_on({p.label: p.value for p in signature.places}) if job.example is None else []
    version = compile_call(f, args, kwargs, request, settings, None, notes, outside.adapt)
    return Compiled(signature, inputs, version, outside, notes)


def _narrowed(guess: object) -> object:
    """`math.sin(x)` and `a, b = x` make no sense for every rank, so here each gets its likeliest."""
    if isinstance(guess, Assumed):
        typ: Any = guess.type
        if typ.rank is not None:
            return guess
        return Assumed(replace(typ, shape=(None,)) if typ.array else FLOAT)
    parts = trees.children(guess) or {}
    narrowed = {key: _narrowed(part) for key, part in parts.items()}
    if all(narrowed[key] is part for key, part in parts.items()):
        return guess
    if isinstance(guess, tuple):
        return tuple.__new__(type(guess), narrowed.values())
    trees.refill(copy := trees.blank_like(guess), narrowed)
    return copy


def _widest(job: Job, guessed: Compiled, chosen: set[str]) -> Compiled:
    """Starts from types that compile, and widens each one as far as the code allows."""
    wide, best = guessed.signature, guessed

    def attempt(changes: dict[str, Any]) -> Compiled:
        tried = _attempt(job, Signature(wide.parameters, best.signature.given | changes))
        return tried if tried.version.reason is None else best

    if best.version.reason is not None:
        best = attempt({name: _narrowed(guess) for name, guess in wide.given.items()})
        if best is guessed:
            return guessed
        for name, guess in wide.given.items():
            if job.mode in MATRICES and name in chosen and guess is NUMBER:
                # A matrix needs a rank. It is 1, unless that would give a Hessian more than one result.
                vector = Signature(wide.parameters, best.signature.given | {name: VECTOR})
                if (
                    job.mode == "jacobian"
                    or _attempt(replace(job, mode="grad"), vector).version.reason is None
                ):
                    best = attempt({name: VECTOR})
            best = best if best.signature.given[name] is guess else attempt({name: guess})
    fixed = {
        name: x for name, x in best.signature.given.items() if name not in chosen and isinstance(x, Assumed)
    }
    integers = {name: OR_INTEGERS[x] for name, x in fixed.items() if x in OR_INTEGERS}
    return attempt(integers) if integers else best


def _refusal(job: Job, reason: NotStatic) -> Refusal:
    f = job.gradient.function
    cause = f"`{name_of(f)}` cannot be exported, because {reason.reason}"
    way_out = "rewrite that line, or keep adjoint installed and differentiate at run time, which takes more programs."
    if job.example is None:
        way_out = f"give an --example, since the arguments' types were guessed. Failing that, {way_out}"
    return Refusal(cause, way_out, (reason.where or arguments.position_of(f)).chain())
