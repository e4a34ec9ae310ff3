"""Texts that are known only at run time. Lists hold a code for each, so that a loop over them needs only numbers."""

from __future__ import annotations

from adjoint.ir.nodes import Atom, Const, Var
from adjoint.ir.types import INT, Other, with_sizes
from adjoint.runtime import keys
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Value

TEXT = Other(str)


def is_text(x: Value) -> bool:
    """Whether it is a text that depends on nothing that is differentiated."""
    return isinstance(x, (Var, Const)) and x.type == TEXT


def all_texts(s: Specialiser) -> Var:
    s.plan.texts = s.plan.texts or s.externals.on_entry(Var(Other(), "texts"), keys.new_texts)
    return s.plan.texts


def known_code(s: Specialiser, text: Value) -> Atom | None:
    """The code that a text was looked up by."""
    op = s.defs.get(text) if isinstance(text, Var) else None
    return op.args[1] if op is not None and op.fn is keys.text_of else None


def code_of(s: Specialiser, text: Value) -> Atom:
    assert isinstance(text, (Var, Const))
    if isinstance(text, Const):
        return s.externals.on_entry(Var(with_sizes(INT)), keys.code_of, all_texts(s), text)
    return known_code(s, text) or s.emit(keys.code_of, [all_texts(s), text], INT, generated=True)


def text_of(s: Specialiser, code: Atom) -> Var:
    return s.emit(keys.text_of, [all_texts(s), code], TEXT, generated=True)
