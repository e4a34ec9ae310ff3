"""How many threads to use."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

VARIABLES = ("ADJOINT_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
"""The first that holds a count decides. joblib and Dask set one of them for their worker processes."""


def usable_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def thread_count(cores: int) -> int:
    for name in VARIABLES:
        text = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP's may be a list
        if text.isdecimal() and int(text) > 0:
            return int(text)
    return min([cores, *_own_quotas()])


@functools.cache
def _own_quotas() -> list[int]:
    return [*cpu_quotas(Path("/"))]


def cpu_quotas(root: Path) -> Iterator[int]:
    """In cores, those of this process's cgroup and of the groups above it."""
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:
            mount, names = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        path = Path(group.lstrip("/"))
        for folder in (path, *path.parents):
            words = [word for name in names for word in _words(root / mount / folder / name)]
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                yield math.ceil(int(words[0]) / int(words[1]))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except (OSError, ValueError):
        return []
