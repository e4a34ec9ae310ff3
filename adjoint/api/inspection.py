"""`source`: the generated module, as text."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING

from adjoint.api.derivative import Derivative
from adjoint.api.products import Pullback
from adjoint.diagnostics import display
from adjoint.diagnostics.tracebacks import in_users_terms
from adjoint.diagnostics.views import View
from adjoint.driver import arguments
from adjoint.errors import UsageError
from adjoint.frontend.callees import Args, Kwargs

if TYPE_CHECKING:
    from IPython.lib.pretty import RepresentationPrinter


class Source(str):
    """Python source, which a notebook shows highlighted."""

    def _repr_pretty_(self, printer: RepresentationPrinter, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return display.code(self)


def view_for(df: object, args: Args, kwargs: Kwargs, asker: str) -> View:
    """`asker` is the name of the operator, for an error."""
    if isinstance(df, types.MethodType) and isinstance(df.__func__, Derivative):
        return df.__func__.view((df.__self__, *args) if args or kwargs else (), kwargs)
    if isinstance(df, Pullback):
        return df.view()
    if not isinstance(df, Derivative):
        raise UsageError(f"{asker} takes a derivative, such as `grad(f)`, not {arguments.summary(df)}")
    return df.view(args, kwargs)


@in_users_terms
def source(df: object, /, *example_args: object, **example_kwargs: object) -> Source:
    """The module that is generated for a derivative. Nothing is run.

    With example arguments, it is the version for their types. Without, it is the version that was used last,
    or else one that holds for any sizes.
    """
    return Source(repr(view_for(df, example_args, example_kwargs, "source")))
