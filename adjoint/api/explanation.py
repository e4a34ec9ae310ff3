"""`explain`: what a derivative does with each of the user's lines."""

from __future__ import annotations

import ast
import inspect
import re
import warnings
from dataclasses import replace
from typing import Any

from adjoint.analysis.lines import Saved
from adjoint.api.derivative import Derivative
from adjoint.api.gradients import grad
from adjoint.api.inspection import Subject, subject_of, why_general
from adjoint.api.products import Pullback
from adjoint.diagnostics import display
from adjoint.diagnostics.copies import copied, draws_undone
from adjoint.diagnostics.line_table import WIDEST_SAVED, Explanation, Row, shortened  # noqa: F401 (pickles name Row)
from adjoint.diagnostics.memory import ByteCounter
from adjoint.diagnostics.tracebacks import in_users_terms
from adjoint.driver.compiler import Version
from adjoint.driver.versions import versions_of
from adjoint.dynamic import watching
from adjoint.errors import Position
from adjoint.frontend.callees import name_of


def _expression_at(where: Position | None) -> str | None:
    """None for what a pass has added, which has the position of a whole statement."""
    if where is None or where.span is None:
        return None
    text = where.text[slice(*where.span)]
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text, mode="eval")
    except SyntaxError:
        return f"{text}..." if where.span[0] > 0 and where.span[1] > len(where.text) else None
    return text


def _in_users_words(saved: Saved) -> str:
    """A value that the user has not named goes by its expression."""
    name, where = saved.name, saved.made_at
    listings = [step.listing for step in where.chain() if step.listing] if where else []
    if name is None or (where and not any(name in re.findall(r"\w+", "\n".join(x.lines)) for x in listings)):
        name = _expression_at(where) or (f"part of {saved.part_of}" if saved.part_of else "a temporary")
    name = shortened(name, WIDEST_SAVED - 12)
    return f"shape of {name}" if saved.is_shape else name


def _add_version(explanation: Explanation, version: Version) -> None:
    for where, role in version.roles.items():
        if (row := explanation.row(where)) is not None:
            row.role = max(role, row.role or role)
    for saved in version.saved:
        if (row := explanation.row(saved.needed_at or saved.made_at)) is not None:
            (row.taped if saved.is_tape else row.saved)[_in_users_words(saved)] = None
    for remark in version.remarks:
        explanation.remark(remark.where, f"{remark.topic}: {remark.text}")


def _add_bytes(explanation: Explanation, sizes: list[tuple[Position | None, int]]) -> None:
    explanation.bytes = sum(size for _, size in sizes)
    for where, size in sizes:
        if (row := explanation.row(where)) is not None:
            row.bytes += size


def _measured(df: Any, version: Version, args: Any, kwargs: Any) -> list[tuple[Position | None, int]]:
    f, (args, kwargs) = df.subject, df.completed(args, kwargs)
    if df.settings.backend == "numba":
        request, settings = df.request(len(args), tuple(kwargs)), replace(df.settings, is_measured=True)
        version = versions_of(f, request, len(args), tuple(kwargs), settings).find(f, args, kwargs)[0]
    counter = ByteCounter(f, args, kwargs)
    with draws_undone():
        values = version.primal(*version.arguments(f, args, kwargs))[1]
    entries = zip(version.saved, values, strict=True)
    return [(saved.needed_at or saved.made_at, counter.bytes_in(x)) for saved, x in entries]


def _specialised(subject: Subject, version: Version) -> Explanation:
    explanation = Explanation(subject.title, display.listings(subject.listing(), version.roles))
    _add_version(explanation, version)
    has_pullback = version.pullback is not inspect.unwrap(version.primal)
    if subject.example is not None and has_pullback:
        _add_bytes(explanation, _measured(subject.derivative, version, *copied(subject.example)))
    elif subject.is_assumed:
        explanation.notes.append(
            "No example was given, so this assumes float64 numbers and arrays of any shape."
        )
    if not any(remark.topic in ("native", "python") for remark in version.remarks):
        is_numba = (
            isinstance(subject.derivative, Derivative) and subject.derivative.settings.backend == "numba"
        )
        why = "it has no loop to compile" if is_numba else 'that takes backend="numba"'
        explanation.notes.append(f"It is specialised. Nothing is native: {why}.")
    return explanation


def _general(subject: Subject) -> Explanation:
    """Nothing is decided before it runs, so this reports on one run."""
    tally, sizes = watching.Tally(), None
    if subject.example is None:
        repr(subject)  # refuses if there is no source
    else:
        (args, kwargs), latest = copied(subject.example), subject.derivative.latest
        counter = ByteCounter(subject.function, args, kwargs)
        with draws_undone(), watching.tallying(tally):
            subject.derivative(*args, **kwargs)
        subject.derivative.latest = latest
        sizes = [(where, counter.bytes_in(pullback)) for where, pullback in tally.pullbacks]
    reason = subject.version and subject.version.reason
    remarks = subject.version.remarks if subject.version else []
    positions = [*tally.roles, *(where for version in tally.versions.values() for where in version.roles)]
    positions += [reason.where] if reason and reason.where else []
    explanation = Explanation(subject.title, display.listings(subject.listing(), positions))
    for version in [Version(roles=tally.roles, remarks=remarks), *tally.versions.values()]:
        _add_version(explanation, version)
    explanation.notes.append(why_general(subject.version))
    if reason and reason.where:
        explanation.remark(reason.where, f"general: {reason.reason}")
    if sizes is None:
        explanation.notes.append(
            f"Give example arguments to see what a call of {name_of(subject.function)} does."
        )
    else:
        _add_bytes(explanation, sizes)  # type: ignore[arg-type]
        for where, size in sizes:
            if size and (row := explanation.row(where)) is not None:
                row.saved["operands and results"] = None
    return explanation


def as_derivative(f: Any) -> Any:
    """A plain function stands for its gradient."""
    return grad(f) if callable(f) and not isinstance(getattr(f, "__func__", f), (Derivative, Pullback)) else f


@in_users_terms
def explain(df: Any, /, *example_args: Any, **example_kwargs: Any) -> Explanation:
    """A table of f's lines: which are differentiated, what each saves, and which loops are native, or why not.

    With example arguments it also has the bytes saved. To measure them, f runs once on copies of the
    arguments: it prints and writes to globals as usual. A plain function stands for its gradient.
    """
    subject = subject_of(as_derivative(df), example_args, example_kwargs, "explain")
    return _general(subject) if subject.specialised is None else _specialised(subject, subject.specialised)
