"""The `%adjoint` magic."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from adjoint.api.explanation import as_derivative, explain
from adjoint.api.inspection import view_for
from adjoint.errors import AdjointError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

USAGE = "usage: %adjoint [--explain] FUNCTION[, EXAMPLE ARGUMENTS]"


def load_ipython_extension(shell: InteractiveShell) -> None:
    """What `%load_ext adjoint` calls."""
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    @no_var_expand
    def adjoint(line: str) -> Any:
        """Shows a function beside its derivative.

        %adjoint f                          the gradient by the first argument
        %adjoint f, x, 100                  the version for these arguments
        %adjoint grad(f, wrt="w"), x, w     any other derivative
        %adjoint --explain f, x, 100        what is differentiated and saved, line by line
        """
        text = line.strip().removeprefix("--explain")
        package = importlib.import_module("adjoint")
        scope = {name: getattr(package, name) for name in package.__all__} | shell.user_ns
        if not text or text.startswith("-"):
            raise UsageError(USAGE)
        try:
            f, args, kwargs = eval(f"(lambda f, /, *args, **kwargs: (f, args, kwargs))({text}\n)", scope)
        except Exception as error:
            raise UsageError(f"{type(error).__name__}: {error}\n{USAGE}") from None
        try:
            if text != line.strip():
                return explain(f, *args, **kwargs)
            view = view_for(as_derivative(f), args, kwargs, "%adjoint")
            repr(view)  # so that a refusal is raised here, and not by the display
            return view
        except AdjointError as error:
            raise UsageError(str(error)) from None

    shell.register_magic_function(adjoint, "line")
