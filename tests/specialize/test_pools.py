"""Lists of objects, dicts that gain keys, and queues: each must be specialised, and agree with plain Python."""

import bisect
import collections
import dataclasses
import heapq
import itertools
import math
import types

import numpy as np
import pytest
from comparing import POINTS, check

import adjoint

X, N = POINTS[0], 40
PROGRAMS = []


def program(*rest):
    return lambda f: PROGRAMS.append(pytest.param(f, rest, id=f.__name__)) or f


def route(f, *args, **options):
    text = adjoint.source(adjoint.grad(f, **options), *args)
    return text[:300] if "general" in text[:300] else "specialised"


class Bead:
    drag = 0.5

    def __init__(self, x, name="bead"):
        self.x, self.v, self.name, self.next = x, 0.0, name, None

    def advance(self, dt):
        self.x += dt * self.v


@dataclasses.dataclass(slots=True)
class Spring:
    a: Bead
    b: Bead
    k: float = 1.0

    def pull(self):
        force = self.k * math.tanh(self.b.x - self.a.x)
        self.a.v += force
        self.b.v -= force


class Damper:
    def __init__(self, a):
        self.a = a

    def pull(self):
        self.a.v *= 0.9


def beads(x):
    return [Bead(math.sin(i * x[0]), f"b{i % 3}") for i in range(N)]


def energy(items):
    return sum(b.x**2 + b.v**2 for b in items)


# Objects


@program()
def every_pair(x):
    items = beads(x)
    for i, a in enumerate(items):
        for b in items[i + 1 :]:
            Spring(a, b, 0.01 * x[1]).pull()
    for a, b in itertools.combinations(items, 2):
        a.x += 0.01 * b.v
    return energy(items)


@program()
def one_object_twice(x):
    items = beads(x)
    both = items + items[::2]
    for a in both:
        for b in items:
            if a is b:
                a.x *= x[1]
            elif a != both[-1] and b in items[:2]:
                b.v += 0.01 * a.x
    return energy(items)


@program()
def elements_of_two_classes(x):
    items = beads(x)
    parts = [Spring(a, b, x[2]) for a, b in zip(items, items[1:])]
    for k in range(0, N, 3):
        parts.append(Damper(items[k]) if k % 2 else Spring(items[k], items[0]))
    for part in parts:
        part.pull()
        if isinstance(part, Damper):
            part.a.advance(x[1])
    return energy(items)


@program()
def linked(x):
    head = None
    for i in range(N):
        bead = Bead(x[0] * i)
        bead.next, head = head, bead
    total = 0.0
    while head is not None:
        if head.next:
            head.next.x += 0.1 * head.x * x[1]
        total, head = total + math.sin(head.x), head.next
    return total


@program()
def attributes_that_come_later(x):
    items = beads(x)
    for k, b in enumerate(items):
        if k % 3 == 0:
            b.load = x[1] * k
        if b.name == "b1":
            b.drag *= x[2]
    return sum(getattr(b, "load", 1.0) * b.drag * b.x + hasattr(b, "load") for b in items)


@program()
def a_number_or_none(x):
    items = [types.SimpleNamespace(x=x[0] * i, last=None) for i in range(N)]
    for k in range(3 * N):
        b = items[k * k % N]
        if b.last is not None:
            b.x += b.last * x[1]
        b.last = math.sin(b.x)
    return sum(b.x for b in items)


class Node:
    def __init__(self, owner, x):
        self.owner, self.x, self.neighbours = owner, x, []
        owner.nodes.append(self)


@program()
def neighbours(x):
    mesh = types.SimpleNamespace(nodes=[], rate=x[1], flux=0.0)
    for i in range(N):
        Node(mesh, math.cos(x[0] * i))
    for i, node in enumerate(mesh.nodes):
        for j in (i - 1, i * 7 % N):
            node.neighbours.append(mesh.nodes[j])
            mesh.nodes[j].neighbours.append(node)
    for node in mesh.nodes:
        node.x += node.owner.rate * sum(other.x for other in node.neighbours) / len(node.neighbours)
        node.owner.flux += node.neighbours.pop(0).x
    return mesh.flux


@program()
def dicts_as_objects(x):
    items = [{"x": x[0] * i, "v": 1.0} for i in range(N)]
    for a, b in zip(items, items[1:]):
        b["v"] += math.sin(a["v"] * x[1]) + a.get("x")
    return sum(sum(item.values()) for item in items)


@program()
def sorted_and_removed(x):
    items = beads(x)
    items.sort(key=lambda b: b.x)
    for _ in range(N - 5):
        lowest = min(items, key=lambda b: b.x + b.v)
        items.remove(lowest)
        items[0].v += x[1] * lowest.x
    return energy(items)


# Dicts


@program([f"site{k * k % 7}" for k in range(70)])
def grouped(x, names):
    totals, groups, seen = collections.defaultdict(float), {}, set()
    for i, name in enumerate(names):
        totals[name, i % 2] += math.sin(x[0] * i)
        groups.setdefault(name, []).append(x[1] * i if name in seen else x[2])
        seen.add(name)
    first = sum(k * v * v for (_, k), v in totals.items())
    return first + sum(len(seen) * math.sin(sum(groups[name])) * k for k, name in enumerate(groups))


@program()
def keys_that_come_and_go(x):
    active, total = {}, 0.0
    for i in range(N):
        if i * i % 5 in active:
            total += active.pop(i * i % 5)
        active[i % 7] = active.get(i % 7, x[0]) * x[1]
        if i % 11 == 10:
            del active[i % 7]
        for k, v in enumerate(active.values()):
            total += k * v
    return total


@program({f"k{i}": 0.1 * i for i in range(30)}, [{"kind": "CHO"[i % 3], "n": i % 30} for i in range(70)])
def looked_up_by_text(x, table, rows):
    masses = {"C": x[0], "H": x[1], "O": x[2] ** 2}
    return sum(
        masses[row["kind"]] * table[f"k{row['n']}"] + masses.get(row["kind"] + "2", 1.0) for row in rows
    )


@program()
def objects_as_keys(x):
    items, forces = beads(x), {}
    for k in range(2 * N):
        forces[items[k * k % N]] = forces.get(items[k * k % N], 0.0) + x[1] * k
    return sum(b.x * force for b, force in forces.items())


# Queues


@dataclasses.dataclass(order=True)
class Event:
    time: float
    kind: str
    weight: float = dataclasses.field(compare=False)


@program()
def heap_of_events(x):
    heap, total = [Event(math.sin(k + x[0]), "start", x[1]) for k in range(N)], 0.0
    heapq.heapify(heap)
    while heap:
        event = heapq.heappop(heap)
        total = 0.9 * total + event.time * event.weight
        if event.kind == "start":
            heapq.heappush(heap, Event(event.time + x[2], "stop", x[3]))
    return total


@program()
def equal_items_in_pythons_order(x):
    heap, total = [], 0.0
    for k in range(N):
        heapq.heappush(heap, Event(k % 3, "same", x[0] * k))
        if k % 4 == 3:
            total = 0.9 * total + heapq.heappushpop(heap, Event(1, "same", x[1])).weight
            total = 0.9 * total + heapq.heapreplace(heap, Event(k % 2, "same", x[2])).weight
    return total + sum(k * event.weight for k, event in enumerate(heap))


@program()
def heap_of_objects(x):
    heap = [(b.x, k, b) for k, b in enumerate(beads(x))]
    heapq.heapify(heap)
    for k in range(N, 2 * N):
        time, _, b = heapq.heappop(heap)
        b.v += time * x[1]
        heapq.heappush(heap, (time + x[2], k, b))
    return energy(entry[2] for entry in heap)


@program()
def lines(x):
    waiting, ranked, both, total = [], [], collections.deque(), 0.0
    for k in range(N):
        waiting.append((k, x[0] * k))
        bisect.insort(ranked, math.sin(k * x[1]))
        both.appendleft(x[2] * k) if k % 2 else both.append(x[3])
        if k % 3 == 2:
            total = 0.9 * total + waiting.pop(0)[1] * ranked.pop(k % 2) + both.popleft() * waiting.pop()[1]
            waiting.insert(-1, (0, total))
    return total + np.array(ranked) @ np.arange(len(ranked)) + sum(a * b for a, b in waiting)


@pytest.mark.parametrize(("f", "rest"), PROGRAMS)
def test_programs(f, rest):
    assert route(f, X, *rest) == "specialised"
    check(f, X, *rest, second=f in (linked, heap_of_objects, keys_that_come_and_go))
