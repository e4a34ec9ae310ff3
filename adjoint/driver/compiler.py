"""The pipeline where types are known: lower -> specialise -> differentiate -> optimise -> print -> load."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from adjoint.analysis.batches import has_effect
from adjoint.analysis.lines import Role, Saved, roles_of, saved_by
from adjoint.backends.base import Backend
from adjoint.backends.python.backend import PythonBackend
from adjoint.backends.python.lifetimes import plan_releases
from adjoint.backends.python.module import Module
from adjoint.backends.python.symbols import identifier
from adjoint.driver import pipeline
from adjoint.driver.loader import load
from adjoint.driver.slow_loops import warning_first
from adjoint.errors import NotStatic, Position, is_strict, warn_at
from adjoint.frontend import callees
from adjoint.frontend.callees import Request
from adjoint.ir import ops
from adjoint.ir.nodes import Function, Op, Pack, Remark, Stmt, Var, walk
from adjoint.ir.types import Seq
from adjoint.ir.verify import verify
from adjoint.optimize.dead_code import remove_dead_code
from adjoint.optimize.zero_safe_products import EXACT_PRODUCTS, respell
from adjoint.runtime.floats import traps_errors
from adjoint.runtime.locks import collector_paused
from adjoint.runtime.quiet import quietly
from adjoint.specialize.core.externals import Externals
from adjoint.specialize.entry import Call, Path, Program, specialise
from adjoint.transforms import safe_writes
from adjoint.transforms.autodiff.differentiate import differentiate
from adjoint.transforms.autodiff.reverse.splitting import split
from adjoint.transforms.ties.probing import make_variant, needs_variant
from adjoint.transforms.ties.watching import (
    call_only_at_ties,
    drop,
    has_notes,
    has_steep_functions,
    watch_for_ties,
)
from adjoint.transforms.vectorise.loops import vectorise_loops


@dataclass(frozen=True)
class Settings:
    backend: str = "numpy"
    analyses: bool = True
    parallel: bool = False
    is_one_kernel: bool = False
    """It is for a caller under `numba.njit`, so compiling stops at the finished IR."""
    is_measured: bool = False
    """The primal must return what it saves, even where one kernel could run the pullback too."""
    may_tune_loops: bool = True
    """Python's floats, array operations and peeling speed up loops, but need other versions to fall back on."""
    pulls_later: bool = False
    """The pullback runs after the call has returned, so the primal must note every tie itself."""
    is_probe: bool = False
    """It is for a run at a neighbouring point, which the user does not see."""
    is_exact: bool = False
    """Of a probe: no product is relaxed, and an infinite slope counts as 0."""


def fits_nothing(is_active: Any, f: Any, values: Any) -> None:
    return None


@dataclass(eq=False, slots=True)
class Version:
    """The code for the calls that its guard accepts; or the reason why those get the general translation."""

    guard: Any = fits_nothing
    """`guard(is_active, f, values)`, with the keywords' values last, gives None if the call does not fit."""
    reason: NotStatic | None = None
    primal: Any = None
    pullback: Any = None
    text: str = ""
    module: Module | None = None
    program: Program | None = None
    takes_function: bool = False
    has_derivative: bool = True
    writes: bool = False
    exchanged: list[int] = field(default_factory=list)
    is_pure: bool = False
    is_quiet: bool = False
    is_nested: bool = False
    has_notes: bool = False
    """Whether it may note a tie."""
    may_make_nan: bool = False
    """Whether a product of its derivative may be 0 times infinity, although f's value is finite."""
    is_watched: bool = field(init=False)
    """Whether a run of it may have to be settled."""
    needs_variant: bool = False
    """Whether a probe needs other code than this."""
    objects: Callable[[Any, Any, Any], list[Any]] = lambda is_active, f, values: []  # noqa: E731
    """Like the guard. It gives the objects from outside that a call may change, and its random generators."""
    rank: int = 0
    """The highest of any array in the function itself."""
    uses_floats: bool = False
    tapes: list[int] = field(default_factory=list)
    input_paths: list[Path] = field(default_factory=list)
    output_paths: list[Path] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    roles: dict[Position, Role] = field(default_factory=dict)
    saved: list[Saved] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.is_watched = self.has_notes or self.may_make_nan or self.reason is not None

    def arguments(self, f: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return (f, *args, *kwargs.values()) if self.takes_function else (*args, *kwargs.values())

    def pull(self, saved: Any, seeds: list[Any]) -> Any:
        """Runs the pullback, and leaves `saved` fit for another run."""
        if self.tapes:
            saved = list(saved)
            for k in self.tapes:
                saved[k] = saved[k].copy()
        return self.pullback(saved, *seeds)


def compile_call(
    f: Any,
    args: Any,
    kwargs: Any,
    request: Request,
    settings: Settings,
    is_active: Any = None,
    notes: Any = (),
    adapt: Callable[[Program, Externals], None] | None = None,
) -> Version:
    """`notes` say what was assumed, where some arguments are not examples but assumptions.

    `adapt` may change the program before it is differentiated.
    """
    externals, name = Externals(is_active), identifier(callees.stem_of(f))
    externals.is_standalone = adapt is not None or settings.is_one_kernel
    names = [*callees.argument_names(f, len(args)), *map(identifier, kwargs)]
    found = "()"
    try:
        with collector_paused():
            call = Call(f, tuple(args), kwargs, names, request)
            if settings.backend == "numba" and settings.may_tune_loops and not settings.is_one_kernel:
                if not callees.is_jitted(f):  # only NumPy can trap floating-point errors
                    externals.require(f"{externals.constant(traps_errors)}() is {traps_errors()}")
                    settings = replace(settings, backend="numpy") if traps_errors() else settings
            peels = settings.backend == "numba" and settings.may_tune_loops
            program = specialise(call, externals, name, bool(notes), peels)
            if adapt is not None:
                adapt(program, externals)
            version = _build(program, externals, request, settings, notes)
        if version.uses_floats:
            externals.require(f"not {externals.constant(traps_errors)}()")
        inputs = "".join(f"{leaf.name}, " for leaf in externals.leaves if leaf.is_active)
        generators = None if externals.generators is None else f"[{', '.join(externals.generators)}]"
        found = f"({inputs}), ({''.join(f'{leaf.name}, ' for leaf in program.written)}), {generators}"
    except NotStatic as reason:
        version = Version(reason=NotStatic(reason.reason, reason.where))
    except Exception as error:
        if is_strict() and not isinstance(error, RecursionError):
            raise
        version = Version(reason=NotStatic(f"the analyses failed ({type(error).__name__}: {error})"))
    externals.lines.insert(0, f"[{', '.join(f'a{k + 1}' for k in range(len(names)))}] = values")
    version.guard = externals.guard(["active", "a0", "values"], found)
    if version.reason is None and not version.is_pure:
        version.objects = externals.guard(
            ["active", "a0", "values"], f"[{', '.join(externals.changeable())}]"
        )
    return version


def _build(
    program: Program, externals: Externals, request: Request, settings: Settings, notes: Any
) -> Version:
    function, name = program.function, program.function.name
    version = Version(roles=roles_of(function))
    remove_dead_code(function.body)
    if program.end is None and request.mode != "call":
        return Version(has_derivative=False, is_pure=not any(map(has_effect, operations_in(function))))
    safe_writes.check_writes(function, program.end, program.writable)
    written = {leaf.var for leaf in program.written}
    pipeline.before_differentiating(function, written)
    _note_traits(version, program, request)
    if settings.backend == "numpy" and settings.may_tune_loops:
        program.remarks += vectorise_loops(function, externals, written)
    singular = _watch(version, program, request, settings, externals.is_active is not None)
    functions, saved = _derive(program, request, settings, singular)
    version.has_notes = has_notes(functions[0].body)
    tapes = [var for var in saved if isinstance(var.type, Seq) and var.type.is_tape]
    version.saved = saved_by(functions[0], functions[-1], saved) if saved else []
    for part in functions:
        pipeline.tidy(part, settings.backend == "numba", written)
        safe_writes.place_copies(part, set(tapes), program.writable)
        remove_dead_code(part.body)
    if settings.is_one_kernel:
        return replace(version, program=program)
    backend = _backend(functions, program, request, settings, externals.is_active is not None)
    kernels = backend.fallbacks
    call_only_at_ties(functions[0].body)
    uses_floats = pipeline.for_numpy(
        functions, bool(kernels), settings.may_tune_loops, externals.is_active is not None
    )
    plan_releases(functions)
    for part in [*kernels, *functions] if is_strict() else ():
        verify(part)
    module = backend.render(functions, [*notes, *map(_note, program.remarks)])
    namespace = load(module, name)
    backend.attach(namespace)
    primal = warning_first(namespace[functions[0].name], [*backend.slow])
    return replace(
        version,
        primal=_quiet(primal) if version.is_quiet else primal,
        pullback=namespace[functions[-1].name],
        text=module.text,
        module=module,
        takes_function=program.takes_function,
        uses_floats=uses_floats,
        writes=bool(program.written),
        exchanged=program.exchanged,
        tapes=[saved.index(tape) for tape in tapes if not backend.is_merged],
        input_paths=program.input_paths,
        output_paths=program.output_paths,
        remarks=[*program.remarks, *backend.remarks],
    )


def operations_in(function: Function) -> list[Op]:
    return [stmt for stmt in walk(function.body) if isinstance(stmt, Op)]


def _watch(
    version: Version, program: Program, request: Request, settings: Settings, is_callee: bool
) -> set[Stmt]:
    """Adds the notes of ties. Returns those that can go again if no exact product is left."""
    body = program.function.body
    own = int(settings.is_one_kernel)  # its subject is itself a derivative
    version.is_nested = sum(op.fn is ops.begin for op in operations_in(program.function)) > own
    is_nested = request.twice or version.is_nested
    version.may_make_nan = has_steep_functions(body)
    # On NumPy, 0 times infinity shows as NaN, or is noted by the exact product that repairs it.
    has_poles = settings.backend == "numba" or settings.pulls_later or settings.is_exact or is_nested
    singular = watch_for_ties(body, not (is_nested or is_callee), has_poles)
    version.needs_variant = version.is_nested or needs_variant(body)
    if settings.is_probe:
        make_variant(body, settings.is_exact)
    return set(singular) if request.mode == "grad" and not is_nested else set()


def _note_traits(version: Version, program: Program, request: Request) -> None:
    """What callers ask of f itself, which cannot be told once its derivative is mixed in."""
    operations = operations_in(program.function)
    version.is_quiet = request.mode == "jvp" or any(op.fn is ops.begin for op in operations)
    version.is_pure = not program.written and not any(map(has_effect, operations))
    values = (var for op in operations if op.fn is not ops.end_batch for var in op.results)
    version.rank = max((getattr(var.type, "rank", 0) or 0 for var in values), default=0)


def _derive(
    program: Program, request: Request, settings: Settings, singular: set[Stmt]
) -> tuple[list[Function], list[Var]]:
    """One function; or a primal and a pullback, with what is saved between them."""
    function = program.function
    boundary = differentiate(function, program.end, program.remarks)
    for remark in program.remarks:
        if remark.topic == "memory" and remark.where is not None:
            warn_at(remark.where, remark.text)
    pipeline.after_differentiating(function, settings.backend == "numba")
    respell(function.body, [] if request.mode == "grad" else program.seeds, settings.is_exact)
    if singular and not any(op.fn in EXACT_PRODUCTS for op in operations_in(function)):
        drop(function.body, singular)  # 0 times infinity then shows as NaN
    remove_dead_code(function.body)
    safe_writes.settle_keeps(function, program.exposed)

    if request.mode in ("jvp", "call"):
        function.name += "_jvp" if request.mode == "jvp" else ""
        return [function], []
    primal, pullback, saved = split(function, boundary, program.seeds)
    return [primal, pullback], saved


def _backend(
    functions: list[Function], program: Program, request: Request, settings: Settings, escapes: bool
) -> Backend:
    if settings.backend != "numba":
        return PythonBackend()
    from adjoint.backends.numba.backend import NumbaBackend, real_result  # it imports Numba

    may_merge = request.mode == "grad" and not settings.is_measured
    result = real_result(functions[0], request.has_aux) if may_merge else None
    (outs,) = functions[0].body.outs
    values = outs.items[:1] if isinstance(outs, Pack) and request.mode != "call" else [outs]
    return NumbaBackend(functions, program.writable, settings.parallel, result, values if escapes else ())


def _note(remark: Remark) -> str:
    return f"Line {remark.where.line}: {remark.text}." if remark.where else f"{remark.text}."


def _quiet(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.update_wrapper(functools.partial(quietly, function), function)
