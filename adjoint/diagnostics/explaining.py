"""Fills in the table of `explain`, from what the compiler has noted and from one run."""

from __future__ import annotations

import ast
import inspect
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

from adjoint.analysis.lines import Saved
from adjoint.analysis.profile import Unprofiled
from adjoint.diagnostics import display
from adjoint.diagnostics.copies import copied, draws_undone
from adjoint.diagnostics.line_table import WIDEST_SAVED, Explanation, shortened
from adjoint.diagnostics.memory import ByteCounter
from adjoint.diagnostics.views import View, Viewable, why_general
from adjoint.driver.compiled import Version
from adjoint.driver.compiler import compile_call
from adjoint.dynamic import watching
from adjoint.dynamic.running import run_primal
from adjoint.errors import Position
from adjoint.frontend.callees import Args, Kwargs, name_of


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


def _add_bytes(explanation: Explanation, sizes: Sequence[tuple[Position | None, int]]) -> None:
    explanation.bytes = sum(size for _, size in sizes)
    for where, size in sizes:
        if (row := explanation.row(where)) is not None:
            row.bytes += size


def _measured(
    df: Viewable, version: Version, args: Args, kwargs: Kwargs
) -> list[tuple[Position | None, int]]:
    f, (args, kwargs) = df.subject, df.completed(args, kwargs)
    if version.settings.backend == "numba" or version.meters:
        request, settings = df.request(len(args), tuple(kwargs)), replace(version.settings, is_measured=True)
        version = compile_call(f, args, kwargs, request, settings, profile=version.profile)
    counter = ByteCounter(f, args, kwargs)
    with draws_undone():
        values = run_primal(version, f, args, kwargs)[1]
    entries = zip(version.saved, values, strict=True)
    return [(saved.needed_at or saved.made_at, counter.bytes_in(x)) for saved, x in entries]


def _specialised(view: View, version: Version) -> Explanation:
    positions = [*version.roles, *(remark.where for remark in version.remarks if remark.where)]
    explanation = Explanation(view.title, display.listings(view.listing(), positions))
    _add_version(explanation, version)
    has_pullback = version.pullback is not inspect.unwrap(version.primal)
    if view.derivative and view.example and has_pullback:
        _add_bytes(explanation, _measured(view.derivative, version, *copied(view.example)))
    elif view.is_assumed:
        explanation.notes.append(
            "No example was given, so this assumes float64 numbers and arrays of any shape."
        )
    if not any(remark.topic in ("native", "python") for remark in version.remarks):
        explanation.notes.append(f"It is specialised. Nothing is native: {_why_not_native(view, version)}.")
    return explanation


def _why_not_native(view: View, version: Version) -> str:
    asked = view.derivative.settings if view.derivative else version.settings
    if asked.backend == "numba":
        return "it has no loop to compile"
    if not asked.may_go_native:
        return 'backend="numpy" was asked for'
    if version.settings.may_go_native:
        return "its work has not paid for compiling"
    return "Numba is missing, or would not help"


def _general(view: View) -> Explanation:
    """Nothing is decided before it runs, so this reports on one run."""
    tally, sizes = watching.Tally(), None
    if view.derivative is None or view.example is None:
        repr(view)  # refuses if there is no source
    else:
        (args, kwargs), latest = copied(view.example), view.derivative.latest
        counter = ByteCounter(view.function, args, kwargs)
        with draws_undone(), watching.tallying(tally):
            view.derivative(*args, **kwargs)
        view.derivative.latest = latest
        sizes = [(where, counter.bytes_in(pullback)) for where, pullback in tally.pullbacks]
    reason = view.version and view.version.reason
    remarks = view.version.remarks if view.version else []
    positions = [*tally.roles, *(where for version in tally.versions.values() for where in version.roles)]
    positions += [reason.where] if reason and reason.where else []
    explanation = Explanation(view.title, display.listings(view.listing(), positions))
    for version in [Version(roles=tally.roles, remarks=remarks), *tally.versions.values()]:
        _add_version(explanation, version)
    explanation.notes.append(why_general(view.version))
    if reason and reason.where:
        explanation.remark(reason.where, f"general: {reason.reason}")
    if sizes is None:
        explanation.notes.append(
            f"Give example arguments to see what a call of {name_of(view.function)} does."
        )
    else:
        _add_bytes(explanation, sizes)
        for where, size in sizes:
            if size and (row := explanation.row(where)) is not None:
                row.saved["operands and results"] = None
    return explanation


def _once_warm(view: View) -> View:
    """Runs the example for as long as that leads to another version."""
    df, version = view.derivative, view.version
    while (
        df and view.example and version and (version.is_speculative or isinstance(version.reason, Unprofiled))
    ):
        (args, kwargs), latest = copied(view.example), df.latest
        with draws_undone():
            df(*args, **kwargs)
        df.latest = latest
        if version is (version := df.prepare(*view.example)[0]):
            break
    return replace(view, version=version)


def explained(view: View) -> Explanation:
    view = _once_warm(view)
    explanation = _general(view) if view.specialised is None else _specialised(view, view.specialised)
    if view.version and view.version.difference:
        explanation.notes.append(f"It was compiled again for this call: {view.version.difference}.")
    return explanation
