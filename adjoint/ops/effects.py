"""What a call does besides computing. Most such functions have no record, and are judged by their name and module."""

from __future__ import annotations

import collections
import io
import logging
import operator
import queue
import random
import types
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from adjoint.ops.registry import Action, record_of
from adjoint.runtime.modules import defining_module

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
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
ITERATING_METHODS = {"extend", "extendleft", "update", "fromkeys", "union", "__init__", "__iadd__"}
CHANGING_METHODS = set(
    """
    append appendleft extend extendleft insert pop popleft popitem remove clear sort reverse rotate update add discard
    setdefault move_to_end __setitem__ __delitem__ __iadd__
    difference_update intersection_update symmetric_difference_update
    """.split()
)
LOOK_UPS = {"get", "setdefault", "pop", "add", "index", "count", "__getitem__", "__contains__"}
_OBJECT_METHODS = {"__init__", "__delattr__", "__reduce_ex__", "__getstate__", "__get__", "__sizeof__"}

CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
LOGGING_FUNCTIONS = ("debug", "info", "warning", "error", "critical", "log")
_SINK_MODULES = {"logging", "pprint", "matplotlib", "loguru", "rich", "tqdm", "warnings"}
_OUTSIDE_MODULES = set(
    "os posix nt shutil subprocess socket _socket sqlite3 _sqlite3 _csv h5py urllib requests time uuid".split()
)
_COMPUTING_MODULES = set(
    """
    numpy scipy math cmath builtins operator _operator itertools functools collections copy bisect _bisect heapq
    _heapq random statistics dataclasses enum re string fractions decimal
    """.split()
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


def is_formatter(function: object) -> bool:
    return record_of(function).effect is Action.FORMATS


def takes_seed(function: object) -> bool:
    return record_of(function).effect is Action.SEEDS


def is_pure(function: object) -> bool:
    """Whether a library function does nothing but return numbers."""
    if getattr(function, "__name__", None) in _WRITING_FUNCTIONS:
        return False
    if type(function) is np.ufunc or type(getattr(function, "__self__", None)) is np.ufunc:
        return True
    return type(function) is type(np.sum) or defining_module(function) in ("math", "cmath")


def is_container_method(owner: object, name: str) -> bool:
    if isinstance(owner, type):
        return issubclass(owner, CONTAINERS) or name in ("__subclasses__", "mro", "__new__")
    if type(owner) is ContextVar:  # a token leads to all that its context holds
        return name == "reset"
    return isinstance(owner, CONTAINERS) or name in _OBJECT_METHODS


def reads_files(function: object, args: Sequence[object], kwargs: dict[str, Any]) -> bool:
    name = str(getattr(function, "__name__", ""))
    if name == "open":
        return not {"r", "+"}.isdisjoint(str(args[1] if len(args) > 1 else kwargs.get("mode", "r")))
    return any(word in name for word in ("read", "load", "getvalue", "genfromtxt", "fromfile", "seek"))


def is_sink(function: object) -> bool:
    """Whether it shows or records values and gives nothing back that could be differentiated."""
    if record_of(function).effect is Action.REPORTS or isinstance(
        getattr(function, "__self__", None), logging.Logger
    ):
        return True
    if isinstance(function, type) and issubclass(function, BaseException):
        return not isinstance(getattr(function, "__init__", None), types.FunctionType)
    module = getattr(function, "__module__", None)
    return isinstance(module, str) and (
        module.partition(".")[0] in _SINK_MODULES or "numpy.testing" in module
    )


def is_silenced(logger: logging.Logger, name: str) -> bool:
    """Whether a call of this method shows nothing."""
    return name in ("debug", "info") and not logger.isEnabledFor(getattr(logging, name.upper()))


def is_file_write(function: object) -> bool:
    owner = getattr(function, "__self__", None)
    return isinstance(owner, io.IOBase) and getattr(function, "__name__", "") in ("write", "writelines")


def opens_for_writing(function: object, args: Sequence[object], kwargs: dict[str, Any]) -> bool:
    if getattr(function, "__name__", None) != "open":
        return False
    return not {"w", "a", "x"}.isdisjoint(str(args[1] if len(args) > 1 else kwargs.get("mode", "r")))


def reaches_outside(function: object, args: Sequence[object], kwargs: dict[str, Any]) -> bool:
    """Whether a call may show or store something, or give another answer when it is repeated."""
    library, name = defining_module(function).partition(".")[0], str(getattr(function, "__name__", ""))
    if is_sink(function):
        return library != "tqdm" and not (isinstance(function, type) and issubclass(function, BaseException))
    owners = getattr(function, "__self__", None), *args, *kwargs.values()
    if any(isinstance(x, io.IOBase) and not x.closed and x.writable() for x in owners):
        return name not in ("__enter__", "__exit__")
    home = library or defining_module(type(owners[0])).partition(".")[0]
    return home in _OUTSIDE_MODULES or name.startswith(_STORING) and name != "dumps"


def only_computes(function: object) -> bool:
    """For a call that is not known to reach outside: whether it is known not to."""
    owner, name = getattr(function, "__self__", None), str(getattr(function, "__name__", ""))
    if name.startswith("__") and name != "__call__" and hasattr(operator, name):
        return True
    is_method = owner is not None and not isinstance(owner, (type, types.ModuleType))
    home = defining_module(type(owner) if is_method else function)
    return home.partition(".")[0] in _COMPUTING_MODULES and function not in (exec, eval, input)


def is_progress_bar(cls: object) -> bool:
    return isinstance(cls, type) and defining_module(cls).partition(".")[0] == "tqdm"
