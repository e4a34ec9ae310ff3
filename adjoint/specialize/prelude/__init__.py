"""Parts of Python and NumPy that are written in C, as Python that the specialiser can turn into plain loops.

Nothing here is ever run. To add one, write its definition and enter it in `DEFINITIONS`.
"""

from __future__ import annotations

import bisect
import collections
import contextlib
import functools
import heapq
import itertools
import operator
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np

from adjoint.specialize.prelude import iterators, keyed, list_methods, objects, pooled, queues, stand_ins  # noqa: F401

POOLING = (
    itertools.permutations,
    itertools.combinations_with_replacement,
    itertools.product,
    itertools.combinations,
)
"""These take all the items of their arguments at once. Their definitions read them by position, when needed."""
BUFFERING = (itertools.pairwise, itertools.cycle, itertools.zip_longest)
"""Their definitions read by position too, but the originals take an item at a time."""
DEFINITIONS: dict[Any, Any] = {
    bisect.bisect_left: list_methods.bisect_left,
    bisect.bisect_right: list_methods.bisect_right,
    bisect.insort: list_methods.insort,
    bisect.insort_left: list_methods.insort_left,
    collections.Counter: stand_ins.Counter,
    collections.defaultdict: stand_ins.DefaultDict,
    collections.deque: stand_ins.Deque,
    Mapping.__contains__: objects.mapping_contains,
    Mapping.get: objects.mapping_get,
    Mapping.items: objects.Items,
    Mapping.keys: objects.Keys,
    Mapping.values: objects.Values,
    contextlib._GeneratorContextManager: objects.GeneratorManager,
    contextlib.nullcontext: objects.NullContext,
    contextlib.suppress: objects.Suppress,
    dict.fromkeys: list_methods.from_keys,
    filter: iterators.filtered,
    functools.wraps: objects.wraps,
    heapq.heapify: queues.make_heap,
    heapq.heappop: queues.heappop,
    heapq.heappush: queues.heappush,
    heapq.heappushpop: queues.heappushpop,
    heapq.heapreplace: queues.heapreplace,
    heapq.nlargest: iterators.largest,
    heapq.nsmallest: iterators.smallest,
    itertools.accumulate: iterators.accumulate,
    itertools.chain.from_iterable: iterators.flattened,
    itertools.chain: iterators.chain,
    itertools.combinations: iterators.combinations,
    itertools.combinations_with_replacement: iterators.with_replacement,
    itertools.cycle: iterators.cycle,
    itertools.islice: iterators.islice,
    itertools.pairwise: iterators.pairwise,
    itertools.permutations: iterators.permutations,
    itertools.product: iterators.product,
    itertools.repeat: iterators.repeat,
    itertools.starmap: iterators.starmap,
    itertools.takewhile: iterators.takewhile,
    itertools.zip_longest: iterators.zip_longest,
    np.fromiter: iterators.from_iterator,
    np.ndenumerate: iterators.ndenumerate,
    np.ndindex: iterators.ndindex,
    object.__getstate__: objects.state_of,
    operator.attrgetter: iterators.attribute_getter,
    operator.itemgetter: iterators.item_getter,
    set: stand_ins.Set,
    statistics.fmean: iterators.mean,
}
