"""Numba compiles a function's globals and closure in as constants. Its source is right only while they hold those.

Numba keeps the objects that it read by name. It does not keep what an array held, or a module's attributes,
and its disk cache keeps nothing. Then the function is compiled again, to see if the constants come out the same.
"""

from __future__ import annotations

import ast
import dis
import linecache
import re
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from adjoint.frontend.callees import is_jitted
from adjoint.jitted.calls import is_own_body, overloads_of
from adjoint.jitted.unified import compiled_again
from adjoint.runtime.modules import defining_module
from adjoint.runtime.trees import OPAQUE_LIBRARIES

if TYPE_CHECKING:
    from numba.core.compiler import CompileResult
    from numba.core.dispatcher import Dispatcher

ABSENT: Any = object()
LARGEST_FROZEN = 10**6
"""Of a larger array, or one that is not contiguous, Numba compiles in only the address."""
TOKENS = re.compile(
    r"""(c"[^"]*"|-?\d[\w.+-]*)|inttoptr \(i64 -?\d+|;.*|[@%!]?"[^"]*"|[@%!#]?[\w.$]+(?:-\w+)*"""
)
"""Those of LLVM's text. The group holds a literal."""
NO_DATA = re.compile(r'@"?\.const\.(?!array)|!|attributes|source_filename')


def _is_stable(x: object) -> bool:
    module = x.__name__ if isinstance(x, ModuleType) else defining_module(x)
    return module.partition(".")[0] in OPAQUE_LIBRARIES


def _contents(x: object) -> Any:
    """What Numba would compile in. Equal contents compare equal."""
    if isinstance(x, np.ndarray):
        is_copied = x.nbytes <= LARGEST_FROZEN and x.flags.forc
        return x.dtype, x.shape, x.tobytes("A") if is_copied else id(x)
    if isinstance(x, tuple):
        return [*map(_contents, x)]
    return (type(x), x if x == x else None) if np.isscalar(x) else id(x)


def _has_array(x: object) -> bool:
    return isinstance(x, np.ndarray) or (isinstance(x, tuple) and any(map(_has_array, x)))


@dataclass
class Read:
    """A global, a variable of the closure, or an attribute of one of the user's modules."""

    holder: dict[str, Any] | CellType
    name: str
    label: str
    value: Any = None
    contents: Any = None

    def __post_init__(self) -> None:
        self.value = self.current()
        self.contents, self.is_mutable = _contents(self.value), _has_array(self.value)

    def current(self) -> Any:
        if isinstance(self.holder, dict):
            return self.holder.get(self.name, ABSENT)
        try:
            return self.holder.cell_contents
        except ValueError:
            return ABSENT

    def has_changed(self) -> bool:
        return (now := self.current()) is not self.value or (
            self.is_mutable and _contents(now) != self.contents
        )

    @property
    def is_data(self) -> bool:
        return not (callable(self.value) or isinstance(self.value, ModuleType) or self.value is ABSENT)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for const in code.co_consts:
        yield from _instructions(const) if isinstance(const, CodeType) else ()


def _reads_of(f: FunctionType, seen: set[FunctionType]) -> list[Read]:
    """With those of the Python functions that it calls, which Numba compiles too."""
    seen.add(f)
    cells = dict(zip(f.__code__.co_freevars, f.__closure__ or ()))
    found: dict[str, Read] = {}
    last = None
    for step in _instructions(f.__code__):
        name, module, last = step.argval, last, None
        if step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and name in cells):
            last = Read(f.__globals__ if step.opname == "LOAD_GLOBAL" else cells[name], name, name)
        elif module and isinstance(module.value, ModuleType) and not _is_stable(module.value):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                last = Read(vars(module.value), name, f"{module.label}.{name}")
        if last is not None:
            found.setdefault(last.label, last)
    reads = list(found.values())
    for callee in (read.value for read in found.values()):
        if type(callee) is FunctionType and not _is_stable(callee):
            bodies = {callee if is_own_body(t) else t._overload_func for t in overloads_of(callee)} - seen
            for read in (read for body in bodies for read in _reads_of(body, seen)):
                read.label = f"{read.label} in {callee.__name__}"
                reads += [read] if not callable(read.value) or is_jitted(read.value) else []
    return reads


@dataclass
class Verdict:
    """What a jitted function and its callees read, and whether they were compiled with those values."""

    reads: list[Read] = field(default_factory=list)
    compiled: list[tuple[dict[Any, Any], list[int]]] = field(default_factory=list)
    """Each function's table of compiled versions, and the identities of those that were in it."""
    kept: list[Any] = field(default_factory=list)
    stale: tuple[str, str] | None = None
    """The cause of a refusal, and the way out."""

    def holds(self) -> bool:
        for read in self.reads:
            if read.has_changed():
                return False
        return all([*map(id, table.values())] == known for table, known in self.compiled)


_verdicts: weakref.WeakKeyDictionary[Any, Verdict] = weakref.WeakKeyDictionary()
_reads: weakref.WeakKeyDictionary[Any, list[Read]] = weakref.WeakKeyDictionary()


def verdict_on(f: Dispatcher) -> Verdict:
    if (verdict := _verdicts.get(f)) is None or not verdict.holds():
        verdict = _verdicts[f] = _judge(f)
    return verdict


def values_read_by(f: Dispatcher) -> list[Any]:
    """The data that it and its callees take from outside. Unlike a verdict, this never compiles."""
    if (reads := _reads.get(f)) is None or any(read.current() is not read.value for read in reads):
        reads = _reads[f] = [
            read for found in _with_callees(f).values() for read in found if read.value is not f
        ]
    return [read.value for read in reads if read.is_data]


def is_stale(f: Dispatcher) -> bool:
    return verdict_on(f).stale is not None


def _with_callees(f: Dispatcher) -> dict[Dispatcher, list[Read]]:
    functions, work = {f: _reads_of(f.py_func, set())}, [f]
    while work:
        for callee in (read.value for read in functions[work.pop()]):
            if is_jitted(callee) and callee not in functions:
                functions[callee] = _reads_of(callee.py_func, set())
                work.append(callee)
    return functions


def _judge(f: Dispatcher) -> Verdict:
    verdict, functions = Verdict(), _with_callees(f)
    for function, reads in functions.items():
        versions = list(function.overloads.values())
        verdict.reads += [read for read in reads if read.value is not ABSENT and read.value is not f]
        verdict.compiled.append((function.overloads, [*map(id, versions)]))
        verdict.kept += versions
        for version in versions if verdict.stale is None else ():
            if (what := _difference(function, version, reads, functions)) is not None:
                name = function.py_func.__name__
                verdict.stale = (
                    f"Numba compiled `{name}` with another value of {what} than it has now",
                    f"call `{name}.recompile()`, and likewise for the jitted functions that call it; "
                    "or pass the value as an argument.",
                )
    return verdict


def _recorded(blocks: dict[int, Any]) -> dict[str, list[Any]]:
    """The values that Numba's IR has for the globals and the variables of the closure."""
    recorded: dict[str, list[Any]] = {}
    for node in (vars(stmt).get("value") for block in blocks.values() for stmt in block.body):
        if type(node).__name__ in ("Global", "FreeVar"):
            recorded.setdefault(node.name, []).append(node.value)  # type: ignore[union-attr]
    return recorded


def differs_from(f: FunctionType, blocks: dict[int, Any]) -> bool:
    """Whether the IR that Numba has made of a function holds another value than that would read now."""
    recorded = _recorded(blocks)
    reads = (read for read in _reads_of(f, set()) if read.label in recorded and read.value is not ABSENT)
    return any(read.contents not in map(_contents, recorded[read.label]) for read in reads)


def data_read_by(f: FunctionType) -> list[Any]:
    return [read.value for read in _reads_of(f, set()) if read.is_data]


def _difference(
    f: Dispatcher, version: CompileResult, reads: list[Read], functions: dict[Dispatcher, list[Read]]
) -> str | None:
    """What has changed since one version was compiled, if anything."""
    recorded = _recorded(getattr(version.type_annotation, "blocks", {}))  # one from the disk cache has none
    doubts = []
    for read in reads:
        if read.value is ABSENT:
            continue
        if is_known := read.label in recorded:
            if read.contents not in map(_contents, recorded[read.label]):
                return f"`{read.label}`"
        if is_jitted(read.value):
            is_doubtful = read.value is not f and not _is_linked(f, read.value, version, functions)
        elif read.is_mutable:
            is_doubtful = not (is_known and _is_in_code(read.value, version))
        else:
            is_doubtful = read.is_data and not is_known and not _is_literal(f.py_func, read)
        doubts += [f"`{read.label}`"] * is_doubtful
    if doubts and _constants(version) != _constants(compiled_again(f, version)):
        return " or ".join(doubts)
    return None


def _is_linked(
    f: Dispatcher, callee: Dispatcher, version: CompileResult, functions: dict[Dispatcher, list[Read]]
) -> bool:
    """Whether a caller has its callee as that is now: it keeps its own copy, whatever is recompiled."""
    linked = version.library._linking_libraries
    if any(other.library in linked for other in callee.overloads.values()):
        return True
    file = f.py_func.__code__.co_filename
    is_cached = not hasattr(version.type_annotation, "blocks")
    return not any(
        (is_cached and other.py_func.__code__.co_filename != file)
        or any(read.is_data and not _is_literal(other.py_func, read) for read in reads)
        for other, reads in functions.items()
        if other is not f
    )


def _is_in_code(array: object, version: CompileResult) -> bool:
    """Whether the machine code has an array as it is now."""
    if not isinstance(array, np.ndarray):
        return False
    if not isinstance(contents := _contents(array)[-1], bytes):
        return True
    plain = {c: chr(c) for c in range(32, 127) if chr(c) not in '"\\'} | {ord("\\"): "\\\\"}
    spelt = contents.decode("latin-1").translate({c: plain.get(c, f"\\{c:02X}") for c in range(256)})
    return f'c"{spelt}"' in version.library.get_llvm_str()


def _is_literal(f: FunctionType, read: Read) -> bool:
    """Whether the function's file assigns a global just once, and gives it its present value in plain numbers."""
    if read.holder is not f.__globals__ or read.is_mutable:
        return False
    try:
        tree = ast.parse("".join(linecache.getlines(f.__code__.co_filename)))
    except SyntaxError:
        return False
    names = [n for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    stores = [name for name in names if name.id == read.name]
    for stmt in tree.body:
        if isinstance(stmt, ast.Assign) and stmt.targets == stores:
            if not any(isinstance(node, (ast.Name, ast.Call)) for node in ast.walk(stmt.value)):
                return bool(_contents(eval(ast.unparse(stmt.value), {})) == read.contents)
    return False


def _constants(version: CompileResult) -> Counter[tuple[str, ...]]:
    """The literals of each instruction. Names, addresses and messages differ between compilations."""
    lines = str(version.library._get_module_for_linking()).splitlines()
    found = (sorted(filter(None, TOKENS.findall(line))) for line in lines if not NO_DATA.match(line))
    return Counter(map(tuple, filter(None, found)))
