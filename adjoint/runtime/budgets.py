"""How many bytes a derivative may save for its pullback."""

from __future__ import annotations

import contextlib
import enum
import functools
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from adjoint.errors import Position, Refusal, current_chain
from adjoint.runtime.schedule import FEWEST_SNAPSHOTS
from adjoint.runtime.tapes import Tape

SHARE = 4
"""The default is this many times less than the limit. The rest is for f itself, libraries, and copies of tapes."""
MOST_OF_LIMIT, NEARLY_ALL = 0.8, 0.9
SLACK = 16
"""Where anything is set aside from a budget, that is at least this fraction of it."""
UNLIMITED = 2**62
POINTER, SCALAR_OBJECT, ARRAY_OBJECT = 8, 40, 136
"""The bytes of an entry in a list; and of one with its object, less any elements."""
UNREPEATABLE = "since this loop cannot be checkpointed"


class OverBudget(Refusal):
    """What a call saves has passed its limit. The user sees it only if no more checkpoints can help."""


class Depth(enum.IntEnum):
    """Which loops of a nest are checkpointed."""

    NONE = 0
    OUTERMOST = 1
    ALL = 2


class Budget(NamedTuple):
    bytes: int
    """Past this, loops are checkpointed."""
    ceiling: int
    """Past this, a call is refused."""


def budget_for(memory: int | None) -> Budget:
    if memory is not None:
        return Budget(min(memory, UNLIMITED), min(memory, UNLIMITED))
    limit = process_limit()
    return Budget(limit // SHARE, int(limit * MOST_OF_LIMIT))


def default_bytes() -> int:
    return budget_for(None).bytes


def process_limit() -> int:
    """The most that this process may use. What happens to be free plays no part, so that runs repeat."""
    return min(_machine_limit(), *_resource_limits(), UNLIMITED)


def room_left() -> tuple[int, int]:
    """The bytes that the process uses, and how many more before it is near a limit. Only Linux is asked."""
    if not (pages := _text(Path("/proc/self/statm")).split()):
        return 0, UNLIMITED
    mapped, resident, shared = (int(count) * mmap.PAGESIZE for count in pages[:3])
    pairs = [(resident - shared, _machine_limit()), *((mapped, limit) for limit in _resource_limits(1))]
    return min(((used, int(limit * NEARLY_ALL) - used) for used, limit in pairs), key=lambda pair: pair[1])


def _resource_limits(count: int = 2) -> Iterator[int]:
    """That of the address space comes first."""
    if sys.platform != "win32":
        import resource

        limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)[:count])
        yield from (limit for limit in limits if limit > 0)


@functools.cache
def _machine_limit() -> int:
    return min([_physical_memory(), *cgroup_limits(Path("/"))])


def _physical_memory() -> int:
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(size := ctypes.c_ulonglong()))
        return size.value * 1024 or UNLIMITED
    with contextlib.suppress(ValueError, OSError):
        if (size := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")) > 0:
            return size
    return UNLIMITED


def cgroup_limits(root: Path) -> Iterator[int]:
    """Those of this process's group and of the groups above it. A container sees its own as the topmost."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, names = "sys/fs/cgroup", ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            mount, names = "sys/fs/cgroup/memory", ["memory.limit_in_bytes"]
        else:
            continue
        path = Path(group.lstrip("/"))
        texts = (_text(root / mount / folder / name) for folder in (path, *path.parents) for name in names)
        yield from (int(text) for text in texts if text.isdigit())


def _text(file: Path) -> str:
    try:
        return file.read_text().strip()
    except (OSError, ValueError):
        return ""


def in_words(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def refuse_for_memory(needed: int, ceiling: int, why: str, where: Position | None = None) -> NoReturn:
    enough = needed + needed // (SLACK - 1) + 1
    raise OverBudget(
        f"The derivative must save at least {in_words(needed)} for its pullback, {why}, "
        f"and may use only {in_words(ceiling)}.",
        f"pass `memory={enough:_}` or more if there is room for that, or use forward mode, which saves nothing.",
        where.chain() if where else current_chain(),
    )


def least_needed(state: int, iteration: int, parts: int, reserved: int) -> int:
    return (FEWEST_SNAPSHOTS * state + max(state, iteration)) * parts + reserved


def check_room(state: int, iteration: int, parts: int, reserved: int, ceiling: int) -> None:
    """For a checkpointed loop, which has one of so many equal parts of what is not reserved."""
    if (needed := least_needed(state, iteration, parts, reserved)) > ceiling:
        refuse_for_memory(needed, ceiling, "even with this loop checkpointed")


def bytes_of(x: object) -> int:
    """Of something that is saved. Each item of a list is taken to be like the last."""
    if type(x) is list:
        return len(x) * bytes_of(x[-1]) if x else 0
    if isinstance(x, np.ndarray):
        return ARRAY_OBJECT + x.nbytes
    if type(x) is Tape:
        return sum(ARRAY_OBJECT + part.nbytes for chunk in x.chunks for part in chunk)
    return sum(map(bytes_of, x)) if isinstance(x, tuple) else SCALAR_OBJECT


def look_at_tapes(limit: int, count: int, *tapes: object) -> int:
    """Gives the count of iterations after which to look again: half-way to the limit, at the most."""
    if (size := sum(map(bytes_of, tapes))) > limit:
        refuse_for_memory(size, limit, UNREPEATABLE)
    return count + min(3 * count + 32, (limit - size) * (count - 1) // (2 * size + 1))
