"""Calls that stay in the code as they are: formatting, printing, logging, progress bars and random draws."""

from __future__ import annotations

import logging
import types
import warnings
from typing import Any

from adjoint.analysis import examples
from adjoint.frontend.callees import python_method
from adjoint.ir import ops
from adjoint.ir.guards import Apply, Constant, Same
from adjoint.ir.nodes import NONE, Atom, Const, Effect, Op, Var, is_static, static_value, variables
from adjoint.ir.types import FLOAT, Number, Other, Type
from adjoint.ops import effects
from adjoint.specialize import prelude
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import Callee, External, Indexed, Method, Value
from adjoint.specialize.data.iteration import consume, iterator_of, listed
from adjoint.specialize.data.operands import are_fixed, as_atom, call_prelude, fold_constants
from adjoint.specialize.data.queries import has_columns, is_stand_in
from adjoint.specialize.data.results import materialise


def as_shown(s: Specialiser, x: Value) -> Atom:
    """An argument of something that only displays it."""
    if has_columns(x) or is_stand_in(x):
        return materialise(s, x, set())
    if isinstance(x, External) and displays_attributes(type(x.value)):
        s.give_up("an object is displayed by its own code")
    return x.var() if isinstance(x, External) and type(x.value) not in (tuple, list, dict) else as_atom(s, x)


def bound_method(s: Specialiser, owner: Atom, name: str) -> Var:
    return s.emit(getattr, [owner, Const(name)], Other(), generated=True)


def format_text(s: Specialiser, f: Callee, args: list[Value], kwargs: dict[str, Value]) -> Value:
    if f is str.join and len(args) == 2:
        args = [args[0], listed(s, args[1])]
    atoms, keywords = [as_shown(s, x) for x in args], {key: as_shown(s, x) for key, x in kwargs.items()}
    if all(map(is_static, [*atoms, *keywords.values()])):
        return fold_constants(s, f, atoms, keywords)
    if getattr(f, "__objclass__", None) is str and f.__name__ not in ("format", "join"):
        s.give_up("text is taken apart at run time")
    typ = Other(str, any(atom.type.maybe_active for atom in (*atoms, *keywords.values())))
    return s.emit_several(f, atoms, keywords, [typ], Effect.PURE)[0]


def call_sink(s: Specialiser, f: object, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """A call that only shows its arguments, or reads a clock."""
    if isinstance(f, type) and issubclass(f, BaseException):
        return make_exception(s, f, args, kwargs)
    name = getattr(f, "__name__", "")
    result_types: list[Type] = (
        [FLOAT] if name in effects.CLOCKS else [Other(f)] if isinstance(f, type) else []
    )
    is_known = (
        f in (print, breakpoint, warnings.warn, warnings.simplefilter, warnings.filterwarnings, ops.call)
        or result_types
        or name in effects.LOGGING_FUNCTIONS
    )
    if not is_known or "file" in kwargs:
        s.give_up(f"`{name}` runs code of its own")
    if f is ops.call and static_value(s.defs[as_atom(s, args[0])].args[1]) not in effects.LOGGING_FUNCTIONS:
        s.give_up("a logger is queried")
    is_shown = not result_types and not is_silenced(s, f, args)
    s.prints |= is_shown
    keywords = {key: as_shown(s, x) for key, x in kwargs.items()}
    results = s.emit_several(f, [as_shown(s, x) for x in args], keywords, result_types, Effect.OPAQUE)
    if is_shown and f not in (warnings.simplefilter, warnings.filterwarnings):
        note_output(s)
    return results[0] if results else NONE


def is_silenced(s: Specialiser, f: object, args: list[Value]) -> bool:
    """Whether it is a logger's method that the guard knows to show nothing. Only speculative code needs to know."""
    if f is not ops.call or s.speculation is None:
        return False
    logger, name = map(static_value, s.defs[as_atom(s, args[0])].args)
    if not (isinstance(logger, logging.Logger) and effects.is_silenced(logger, name)):
        return False
    test = Apply(effects.is_silenced, Constant(logger), Constant(name))
    s.guard.require(Same(test, True, f"the level of the logger {logger.name!r}"))
    return True


def make_exception(s: Specialiser, cls: type, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """Its class's own code runs as it is, since compiled code never looks inside an exception."""
    atoms, keywords = [as_shown(s, x) for x in args], {key: as_shown(s, x) for key, x in kwargs.items()}
    if s.guard_scope is not None and s.guard_scope.is_active is not None and not s.in_rule:
        if any(
            var.type.maybe_active and var.type != Other(str, True)
            for var in variables([*atoms, *keywords.values()])
        ):
            s.give_up("an exception carries a differentiated value, which a caller may catch and use")
    return s.emit_several(cls, atoms, keywords, [Other(cls)], Effect.OPAQUE)[0]


def note_output(s: Specialiser) -> None:
    """Of the operation that has just been written."""
    op = s.stmts[-1]
    assert isinstance(op, Op)
    s.output.add(op)


def progress_bar(s: Specialiser, cls: Any, args: list[Value], kwargs: dict[str, Value]) -> Value:
    """A loop wrapped in `tqdm` stays a plain loop, which moves the bar on."""
    source = iterator_of(s, args[0]) if len(args) == 1 else None
    if not isinstance(source, Indexed):
        s.give_up("a progress bar is driven by hand")
    consume(s, source)
    keywords = {"total": source.length} | {key: as_shown(s, x) for key, x in kwargs.items()}
    (bar,) = s.emit_several(cls, [], keywords, [Other(cls)], Effect.OPAQUE)
    note_output(s)

    def tell(name: str) -> None:
        s.do(ops.call, bound_method(s, bar, name))

    def item(k: Atom) -> Value:
        tell("update")
        return source.item(k)

    return Indexed(source.length, item, source.unroll, checks=[*source.checks, lambda: tell("close")])


def draw_random(
    s: Specialiser,
    callee: Atom,
    stand_in: Callee,
    owner: list[Atom],
    args: list[Value],
    kwargs: dict[str, Value],
) -> Value:
    """A random draw. Its type comes from the same draw on a generator of our own."""
    name = stand_in.__name__
    if name == "shuffle" and len(args) == 1 and not kwargs and are_fixed(s, args):
        permutation = (
            Method(owner[0], "permutation") if owner else Const(static_value(callee).__self__.permutation)
        )
        return call_prelude(s, prelude.list_methods.shuffle, permutation, args[0])
    if name == "shuffle" or "out" in kwargs or not are_fixed(s, [*args, *kwargs.values()]):
        s.give_up(f"`{name}` writes to an array, or draws from differentiated values")
    atoms, keywords = [as_atom(s, x) for x in args], {key: as_atom(s, x) for key, x in kwargs.items()}
    # Few values of these two would fit an example.
    tried = {key: x for key, x in keywords.items() if key not in ("replace", "p")}
    outcome = None if name == "seed" else examples.by_example(stand_in, [*owner, *atoms], tried)
    if name != "seed" and (outcome is None or not isinstance(outcome.type, Number) or outcome.may_be_view):
        s.give_up(f"the result of `{name}` has no predictable rank and dtype")
    result_types = [] if outcome is None else [outcome.type]
    results = s.emit_several(ops.call, [callee, *atoms], keywords, result_types, Effect.OPAQUE)
    return s.wrap(results[0]) if results else NONE


def displays_attributes(cls: type) -> bool:
    methods = (python_method(cls, name) for name in ("__repr__", "__str__", "__format__"))
    return cls is types.SimpleNamespace or any(methods)
