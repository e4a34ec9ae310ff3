"""The `adjoint` command."""

from adjoint.cli.parser import main

__all__ = ["main"]
