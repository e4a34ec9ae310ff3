"""The `adjoint` command.

Begin with `parser`, which has the options and `main`, and then `commands`. `targets` imports the user's
function, and `terminal` prints.
"""

from adjoint.cli.parser import main

__all__ = ["main"]
