"""`explain`: what a derivative does with each of the user's lines."""

from __future__ import annotations

from adjoint.api.derivative import Derivative
from adjoint.api.gradients import grad
from adjoint.api.inspection import view_for
from adjoint.api.products import Pullback
from adjoint.diagnostics.explaining import explained
from adjoint.diagnostics.line_table import Explanation, Row
from adjoint.diagnostics.tracebacks import in_users_terms

Explanation.__module__ = Row.__module__ = __name__  # what a pickle refers to


def as_derivative(f: object) -> object:
    """A plain function stands for its gradient."""
    return grad(f) if callable(f) and not isinstance(getattr(f, "__func__", f), (Derivative, Pullback)) else f


@in_users_terms
def explain(df: object, /, *example_args: object, **example_kwargs: object) -> Explanation:
    """A table of f's lines: which are differentiated, what each saves, and which loops are native, or why not.

    With example arguments it also has the bytes saved. To measure them, f runs once on copies of the
    arguments: it prints and writes to globals as usual. A plain function stands for its gradient.
    """
    return explained(view_for(as_derivative(df), example_args, example_kwargs, "explain"))
