"""Functions that need no derivative rule, by what they do with their arguments."""

from __future__ import annotations

import bisect
import builtins
import collections
import dataclasses
import functools
import heapq
import io
import itertools
import logging
import operator
import queue
import time
import types
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.ops.registry import available
from adjoint.runtime import language, trees
from adjoint.runtime.modules import defining_module


@dataclass(frozen=True)
class Mover:
    """It only moves or compares references, so derivatives follow the values by their identity."""

    iterates: tuple[int, ...] | slice = ()
    """The arguments that it iterates over."""
    calls: tuple[int, ...] = ()
    """The arguments that it calls."""
    keyed: bool = False
    """It calls its `key` argument."""


EVERY = slice(0, None)
MOVERS: dict[Any, Mover] = {}


def _movers(mover: Mover, *functions: Any) -> None:
    MOVERS.update((id(function), mover) for function in functions)


_movers(
    Mover(),
    *available(builtins, "isinstance issubclass type id hash callable super slice range dir object"),
    *available(builtins, "property staticmethod classmethod ord chr hasattr delattr"),
    *available(bisect, "bisect bisect_left bisect_right insort insort_left insort_right"),
    *available(heapq, "heappush heappop heapify heapreplace heappushpop"),
    *available(operator, "is_ is_not delitem itemgetter attrgetter methodcaller"),
    *available(functools, "partial wraps update_wrapper lru_cache cache cmp_to_key"),
    *available(dataclasses, "fields is_dataclass field"),
    *available(language, "merge_keywords import_name positional_name without_keys"),
    *available(language, "matches_sequence matches_mapping assemble"),
    *available(trees, "attributes"),
    types.SimpleNamespace, types.MethodType, itertools.repeat, collections.namedtuple,
    object.__new__, object.__init__, np.errstate, np.printoptions, np.lib.stride_tricks.as_strided,
    np.ndindex,
)  # fmt: skip
_movers(
    Mover(iterates=(0,)),
    *available(builtins, "list tuple set frozenset enumerate any all"),
    *available(itertools, "islice cycle tee combinations permutations pairwise batched"),
    itertools.combinations_with_replacement, collections.deque, collections.OrderedDict, collections.Counter,
    language.unpack,
)  # fmt: skip
_movers(Mover(iterates=(0,), keyed=True), sorted, itertools.groupby)
_movers(Mover(iterates=(1,), keyed=True), heapq.nsmallest, heapq.nlargest, tuple.__new__)
_movers(
    Mover(iterates=EVERY), zip, itertools.zip_longest, itertools.chain, itertools.product, itertools.compress
)
_movers(
    Mover(iterates=slice(1, None), calls=(0,)),
    map, filter, *available(itertools, "takewhile dropwhile filterfalse"),
)  # fmt: skip
_movers(Mover(calls=(0,)), collections.defaultdict)

CONTAINERS: tuple[Any, ...] = (
    list,
    tuple,
    dict,
    set,
    frozenset,
    collections.deque,
    range,
    slice,
    types.MappingProxyType,
    types.GeneratorType,
    type({}.keys()),
    type({}.items()),
    queue.SimpleQueue,
)
ITERATING_METHODS = {"extend", "extendleft", "update", "fromkeys", "union", "__init__", "__iadd__"}
CHANGING_METHODS = set(
    """
    append appendleft extend extendleft insert pop popleft popitem remove clear sort reverse rotate update add discard
    setdefault move_to_end __setitem__ __delitem__ __iadd__
    """.split()
)
LOOK_UPS = {"get", "setdefault", "pop", "add", "index", "count", "__getitem__", "__contains__"}
_OBJECT_METHODS = {"__init__", "__delattr__", "__reduce_ex__", "__getstate__", "__get__"}

# What they return is text. A number parsed back out of it has lost its derivative, so text is followed.
FORMATTERS = {
    id(f)
    for f in (
        *available(builtins, "str repr ascii format"),
        *available(np, "array2string array_str array_repr format_float_positional format_float_scientific"),
        language.format_field,
        language.join_text,
    )
}

SEEDED = (np.random.default_rng, np.random.RandomState, np.random.seed)
CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
LOGGING_FUNCTIONS = ("debug", "info", "warning", "error", "critical", "log")
_SINK_FUNCTIONS = {
    id(f) for f in (print, breakpoint, warnings.warn, time.sleep, *(getattr(time, name) for name in CLOCKS))
}
_SINK_MODULES = {"logging", "pprint", "matplotlib", "loguru", "rich", "tqdm", "warnings"}
_OUTSIDE_MODULES = set(
    "os posix nt shutil subprocess socket _socket sqlite3 _sqlite3 _csv h5py urllib requests time uuid".split()
)
_STORING = (
    "save",
    "dump",
    "write",
    "tofile",
    "to_csv",
    "to_pickle",
    "to_parquet",
    "mkdir",
    "unlink",
    "touch",
    "setrecursionlimit",
)
_WRITING_FUNCTIONS = {"save", "savez", "savez_compressed", "savetxt", "nan_to_num", "at"}


def is_pure(function: Any) -> bool:
    """Whether a library function does nothing but return numbers."""
    if getattr(function, "__name__", None) in _WRITING_FUNCTIONS:
        return False
    if type(function) is np.ufunc or type(getattr(function, "__self__", None)) is np.ufunc:
        return True
    return type(function) is type(np.sum) or defining_module(function) in ("math", "cmath")


def is_container_method(owner: Any, name: str) -> bool:
    if isinstance(owner, type):
        return issubclass(owner, CONTAINERS) or name in ("__subclasses__", "mro", "__new__")
    return isinstance(owner, CONTAINERS) or name in _OBJECT_METHODS


def reads_files(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    name = str(getattr(function, "__name__", ""))
    if name == "open":
        return not {"r", "+"}.isdisjoint(str(args[1] if len(args) > 1 else kwargs.get("mode", "r")))
    return any(word in name for word in ("read", "load", "getvalue", "genfromtxt", "fromfile", "seek"))


def is_sink(function: Any) -> bool:
    """Whether it shows or records values and gives nothing back that could be differentiated."""
    if id(function) in _SINK_FUNCTIONS or isinstance(getattr(function, "__self__", None), logging.Logger):
        return True
    if isinstance(function, type) and issubclass(function, BaseException):
        return not isinstance(function.__init__, types.FunctionType)
    module = getattr(function, "__module__", None)
    return isinstance(module, str) and (
        module.partition(".")[0] in _SINK_MODULES or "numpy.testing" in module
    )


def is_file_write(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    return isinstance(owner, io.IOBase) and function.__name__ in ("write", "writelines")


def opens_for_writing(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if getattr(function, "__name__", None) != "open":
        return False
    return not {"w", "a", "x"}.isdisjoint(str(args[1] if len(args) > 1 else kwargs.get("mode", "r")))


def reaches_outside(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a call may show or store something, or give another answer when it is repeated."""
    library, name = defining_module(function).partition(".")[0], str(getattr(function, "__name__", ""))
    if is_sink(function):
        return library != "tqdm" and not (isinstance(function, type) and issubclass(function, BaseException))
    owners = getattr(function, "__self__", None), *args, *kwargs.values()
    if any(isinstance(x, io.IOBase) and not x.closed and x.writable() for x in owners):
        return name not in ("__enter__", "__exit__")
    home = library or defining_module(type(owners[0])).partition(".")[0]
    return home in _OUTSIDE_MODULES or name.startswith(_STORING) and name != "dumps"


def is_progress_bar(cls: Any) -> bool:
    return isinstance(cls, type) and defining_module(cls).partition(".")[0] == "tqdm"
