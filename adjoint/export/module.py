"""Puts an exported module together."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from adjoint.backends.python.printer import comment_text
from adjoint.driver import arguments
from adjoint.errors import Refusal
from adjoint.export import files, kernels, modes, standalone, text, ties
from adjoint.export.checks import Checks, is_freezable
from adjoint.export.compiling import Compiled, Job, compile_job
from adjoint.export.linker import Linker, Unspellable, is_importable
from adjoint.export.relinking import own_names, relinked
from adjoint.export.signature import Signature, has_literal
from adjoint.frontend.callees import name_of
from adjoint.ir.types import INT
from adjoint.runtime import trees
from adjoint.specialize.core.externals import Assumed


@dataclass
class Exported:
    text: str
    functions: list[str]
    needed: list[str]
    """The user's modules that it imports."""
    notes: list[str]


def export(job: Job) -> Exported:
    f = job.gradient.function
    compiled = compile_job(job)
    try:
        return _assemble(job, job.name, compiled)
    except Unspellable as value:
        cause = f"`{name_of(f)}` cannot be exported: it needs {value}, which no other process could find"
        way_out = "define that at the top level of a module that can be imported, under a name of its own."
        raise Refusal(cause, way_out, [arguments.position_of(f)]) from None


def _assemble(job: Job, name: str, compiled: Compiled) -> Exported:
    signature, version, module = compiled.signature, compiled.version, compiled.version.module
    assert module is not None
    public = [
        f"{name}_{suffix}" for suffix in (["value_and_grad", "grad"] if job.mode == "grad" else [job.mode])
    ]
    defined = [function.name for function in module.functions]
    defined += module.appendix.names if module.appendix else ()
    taken = {*signature.names, *defined, *public}
    variants = ties.Variants(job, compiled) if version.is_watched else None
    reserved = {*own_names(module), *taken, *modes.LOCALS}
    linker = Linker(reserved | variants.names() if variants else reserved)
    checks = Checks(compiled.outside, linker, taken)
    section = variants and ties.Section(variants, linker, checks)
    renamed = {clash: linker.unique(f"{clash}_unchecked") for clash in sorted(set(public) & set(defined))}
    code = relinked(module, checks.spell_global, renamed, section.located_note if section else None)
    for part in dict.fromkeys((version.primal, version.pullback)):
        part.__name__ = renamed.get(part.__name__, part.__name__)

    checker = linker.unique("checked")
    body = [
        *_defaults(job, signature, checks),
        *signature.checks(linker),
        *_conversions(compiled, linker),
        *checks.statements(),
    ]
    body.append(
        f"return {text.tuple_of([*(str(p.root) for p in signature.places), *checks.variables.values()])}"
    )
    summary = "The arguments for the generated code, once they are known to be what it was made for."
    checking = text.function(checker, signature.declared(linker), summary, body)
    given = name, signature, compiled.inputs, job.gradient.has_aux, version, linker, checker
    interface = modes.Watched(*given, section) if section else modes.Interface(*given)
    entries = interface.functions(job.mode)
    entries += [kernels.section(module.appendix, linker)] if module.appendix else []

    opening = [_header(job, module.notes, checks, linker), *linker.header(), f"__all__ = {public!r}"]
    sections = [*linker.definitions, *checks.sections, checking, code, *entries]
    return Exported(
        "\n\n\n".join(["\n\n".join(opening), *sections]) + "\n", public, sorted(linker.needed), compiled.notes
    )


def _defaults(job: Job, signature: Signature, checks: Checks) -> Iterator[str]:
    """A default that can change, or cannot be written out, is `...` in the signature and is read at each call."""
    call, owner = checks.linker.call, repr(getattr(job.module, "__name__", ""))
    for p in signature.parameters:
        if p.name in signature.given and p.default is not p.empty and not has_literal(p):
            live = call(
                standalone.default_of, call(standalone.imported, owner), repr(job.dotted), repr(p.name)
            )
            if is_freezable(p.default):
                frozen = checks.freeze(p.name, p.default)
                live = (
                    f"{live} if {call(standalone.loaded, owner)} else {frozen}"
                    if is_importable(job.module)
                    else frozen
                )
            yield from (f"if {p.name} is ...:", *text.indented([f"{p.name} = {live}"]))


def _conversions(compiled: Compiled, linker: Linker) -> Iterator[str]:
    """Scalars come in several types that mean the same, and the code is made for one."""
    signature = compiled.signature
    for place in signature.places:
        value, name = place.value, str(place.root)
        if name not in signature.names or any(x.root == name for x in compiled.outside.written):
            continue
        spelt = name
        typ = value.type if isinstance(value, Assumed) else None
        is_simple = typ is not None or isinstance(value, (*trees.NUMBERS, list)) or type(value) is tuple
        if place in compiled.inputs and is_simple:
            spelt = linker.call(standalone.as_floats, spelt)
        if type(value) is np.float64 or any(_is_either(leaf) for leaf in _stand_ins(value)):
            spelt = linker.call(standalone.as_numpy, spelt)
        if type(value) is int or typ == INT:
            spelt = linker.call(standalone.as_int, spelt)
        if spelt != name:
            yield f"{name} = {spelt}"


def _stand_ins(value: object) -> list[object]:
    return [*value.values()] if type(value) is dict else [*value] if type(value) is tuple else [value]


def _is_either(value: object) -> bool:
    """Whether it stands for a NumPy scalar or an array."""
    return isinstance(value, Assumed) and getattr(value.type, "array", False) is None


def _header(job: Job, remarks: Sequence[str], checks: Checks, linker: Linker) -> str:
    """Nothing of the user's is in the first two lines, where it could pass for a coding declaration."""
    target = f"{getattr(job.module, '__name__', '')}:{job.dotted}"
    notes = [f"adjoint export {target} {job.options}".strip()]
    notes.append("The function's code, and that of all it calls, is frozen as it was when this was exported.")
    if fixed := sorted({place.variable for place in checks.frozen if place.root is None}):
        notes.append(f"Frozen too, since their module has no name to be found by: {', '.join(fixed)}.")
    if live := sorted({place.variable for place in checks.frozen if place.root is not None}):
        notes.append(f"Read at each call if their module is loaded, and otherwise frozen: {', '.join(live)}.")
    if linker.needed:
        notes.append(f"Imported at the first call: {', '.join(sorted(linker.needed))}.")
    lines = [
        comment_text(line)
        for note in notes
        for line in textwrap.wrap(note, text.WIDTH - 2, subsequent_indent="  ")
    ]
    return "\n".join([files.FIRST_LINE, "#", *lines, *map(comment_text, remarks)])
