"""Runs a list of passes, and dumps and verifies the IR after each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from adjoint.errors import is_strict
from adjoint.ir.nodes import Function
from adjoint.ir.printer import format_functions
from adjoint.ir.verify import InvalidIR, verify


class State(Protocol):
    """What the runner needs of the object that the passes work on."""

    is_finished: bool
    """A pass sets it to leave out the rest."""

    def all_functions(self) -> list[Function]: ...


S = TypeVar("S", bound=State)


@dataclass(frozen=True)
class Pass(Generic[S]):
    name: str
    function: Callable[[S], None]
    optional: bool = False
    """The derivative is the same without it."""
    when: Callable[[S], bool] | None = None
    """With None, it always applies. `adjoint passes` shows this function's name."""


class Dump(NamedTuple):
    """After which passes to show the IR, and where."""

    after: Collection[str]
    write: Callable[[str], object]


def run(passes: Iterable[Pass[S]], state: S, dump: Dump | None, skipped: Collection[str] = ()) -> None:
    verifies = is_strict()
    for step in passes:
        if step.name in skipped or (step.when is not None and not step.when(state)):
            continue
        step.function(state)
        if dump is not None and step.name in dump.after:  # first, so that broken IR can be looked at
            dump.write(f"# after {step.name}\n{format_functions(state.all_functions())}\n\n")
        try:
            for function in state.all_functions() if verifies else ():
                verify(function)
        except InvalidIR as error:
            raise InvalidIR(f"the pass {step.name!r} broke the IR of {error}") from None
        if state.is_finished:
            break
