"""Heaps and bisection. Their compiled code would call the items' own comparisons out of our sight."""

from __future__ import annotations

import bisect
import heapq
from typing import Any

from adjoint.dynamic.calls import Calls, handles
from adjoint.dynamic.containers import Callback, Ordered
from adjoint.dynamic.ties.replay import changing
from adjoint.frontend.callees import Callee, python_method

sift_up, sift_down = heapq._siftup, heapq._siftdown  # type: ignore[attr-defined]


def compares_itself(x: Any) -> bool:
    return (
        any(map(compares_itself, x)) if type(x) in (tuple, list) else bool(python_method(type(x), "__lt__"))
    )


class Keys:
    """A heap, seen as the keys of its items."""

    def __init__(self, calls: Calls, heap: list[Any]) -> None:
        self.calls, self.heap = calls, heap

    def __len__(self) -> int:
        return len(self.heap)

    def __getitem__(self, k: int) -> Ordered:
        return Ordered(self.calls, self.heap[k])

    def __setitem__(self, k: int, key: Ordered) -> None:
        self.heap[k] = key.item

    def replace_first(self, item: object) -> Any:
        first, self.heap[0] = self.heap[0], item
        sift_up(self, 0)
        return first


@handles(heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop)
def on_heap(calls: Calls, f: Callee, heap: object, /, *item: object) -> Any:
    changing(heap)
    if not (isinstance(heap, list) and heap and compares_itself(heap[0])):
        return f(heap, *item)
    keys = Keys(calls, heap)
    if f is heapq.heappop:
        last = heap.pop()
        return keys.replace_first(last) if heap else last
    if f is heapq.heappush:
        heap.append(*item)
        return sift_down(keys, 0, len(heap) - 1)
    if f is heapq.heapify:
        for k in reversed(range(len(heap) // 2)):
            sift_up(keys, k)
        return None
    return (
        keys.replace_first(*item) if f is heapq.heapreplace or keys[0] < Ordered(calls, item[0]) else item[0]
    )


@handles(bisect.bisect_left, bisect.bisect_right, bisect.insort_left, bisect.insort_right)
def by_bisection(
    calls: Calls, f: Callee, a: object, x: object, *args: object, key: Callee | None = None, **kwargs: object
) -> Any:
    measure = Callback(calls, key) if key else lambda item: item
    if f in (bisect.insort_left, bisect.insort_right):
        changing(a)
    else:
        x = Ordered(calls, x)
    return f(a, x, *args, key=lambda item: Ordered(calls, measure(item)), **kwargs)
