"""Makes small loops run in chunks, and in an order that shows any dependence between those."""

import contextlib
import ctypes
import os
from unittest import mock

from adjoint.backends.kernel.passes.parallel import chunks, independence, loops
from adjoint.backends.numba.threads import pool


@contextlib.contextmanager
def chunking_short_loops():
    with (
        mock.patch.multiple(loops, LEAST_SHARED=1, LEAST_KERNEL=0),
        mock.patch.multiple(chunks, MOST_TERMS=50, WORK_PER_COPY=1),
        mock.patch.multiple(independence, WORK_PER_TERM=0, WORK_PER_COPY=1),
    ):
        yield


@contextlib.contextmanager
def last_chunk_first():
    """Otherwise the caller would run short chunks in order, before any worker had woken."""
    prototype, real = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3), pool.dispatch()
    backwards = prototype(lambda job, wanted: prototype(real.claim)(job, 63))
    changed = real._replace(claim=ctypes.cast(backwards, ctypes.c_void_p).value)
    pool.lone_team()
    pool.POOL.stop()
    try:
        with (
            mock.patch.object(pool, "dispatch", lambda: changed),
            mock.patch.dict(os.environ, ADJOINT_NUM_THREADS="1"),
        ):
            yield
    finally:
        pool.POOL.stop()
