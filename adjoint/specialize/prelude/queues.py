"""`heapq`, and the other ways to put into or take out of the middle of a list.

Each rearranges a list of handles, which have no derivative. `item` gives what a handle stands for. The comparisons
are those that CPython makes, in its order, so that equal items come out as they do there.
"""

from __future__ import annotations

from typing import Any


def sift_down(heap: Any, item: Any, start: int, k: int) -> None:
    new = heap[k]
    while k > start:
        above = (k - 1) // 2
        parent = heap[above]
        if not item(new) < item(parent):
            break
        heap[k] = parent
        k = above
    heap[k] = new


def sift_up(heap: Any, item: Any, start: int) -> None:
    count, k, new = len(heap), start, heap[start]
    child = 2 * k + 1
    while child < count:
        if child + 1 < count:
            if not item(heap[child]) < item(heap[child + 1]):
                child += 1
        heap[k] = heap[child]
        k = child
        child = 2 * k + 1
    heap[k] = new
    sift_down(heap, item, start, k)


def after_push(heap: Any, item: Any) -> None:
    sift_down(heap, item, 0, len(heap) - 1)


def after_replace(heap: Any, item: Any) -> None:
    sift_up(heap, item, 0)


def heapify(heap: Any, item: Any) -> None:
    for k in reversed(range(len(heap) // 2)):
        sift_up(heap, item, k)


def without_least(heap: Any, item: Any) -> None:
    last = heap.pop()
    if heap:
        heap[0] = last
        sift_up(heap, item, 0)


def rearranged(items: Any, how: Any, *args: Any) -> Any:
    """Calls `how(handles, item, *args)`. A handler does the work."""


def heappush(heap: Any, item: Any, /) -> None:
    heap.append(item)
    rearranged(heap, after_push)


def heappop(heap: Any, /) -> Any:
    if not heap:
        raise IndexError("index out of range")
    least = heap[0]
    rearranged(heap, without_least)
    return least


def heapreplace(heap: Any, item: Any, /) -> Any:
    if not heap:
        raise IndexError("index out of range")
    least, heap[0] = heap[0], item
    rearranged(heap, after_replace)
    return least


def heappushpop(heap: Any, item: Any, /) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def make_heap(heap: Any, /) -> None:
    rearranged(heap, heapify)


def shift_out(handles: Any, item: Any, k: int) -> None:
    for j in range(k + 1, len(handles)):
        handles[j - 1] = handles[j]
    handles.pop()


def shift_in(handles: Any, item: Any, k: int) -> None:
    """Moves the last to this position."""
    last = handles[-1]
    for j in range(len(handles) - 1, k, -1):
        handles[j] = handles[j - 1]
    handles[k] = last


def check_pop(k: int, count: int) -> int:
    if not count:
        raise IndexError("pop from empty list")
    if (k < -count) | (k >= count):
        raise IndexError("pop index out of range")
    return k % count
