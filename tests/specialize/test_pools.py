"""Lists of objects, dicts that gain keys, and queues: each must be specialised, and agree with plain Python."""

import bisect
import collections
import contextlib
import copy
import dataclasses
import heapq
import itertools
import math
import types

import numpy as np
import pytest
from comparing import POINTS, check, difference

import adjoint

X, N = POINTS[0], 40
PROGRAMS = []


def program(*rest):
    return lambda f: PROGRAMS.append(pytest.param(f, rest, id=f.__name__)) or f


def check_gradient(f, *rest):
    theirs, ours, v = copy.deepcopy(rest), copy.deepcopy(rest), np.cos(np.arange(len(X)))
    value, gradient = (df := adjoint.value_and_grad(f, backend="numpy"))(X, *ours)
    assert value == pytest.approx(f(X, *theirs), rel=1e-12) and repr(ours) == repr(theirs)
    assert gradient @ v == pytest.approx(difference(lambda x: f(x, *copy.deepcopy(rest)), X, v), rel=1e-5)
    return df


class Bead:
    drag = 0.5

    def __init__(self, x, name="bead"):
        self.x, self.v, self.name, self.next = x, 0.0, name, None

    def __repr__(self):
        return f"{self.x:.9f} {self.v:.9f} {self.name} {self.next and self.next.name}"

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
        for b in items[i + 1 : i + 4]:
            Spring(a, b, 0.01 * x[1]).pull()
    for a, b in itertools.combinations(items[:9], 2):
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


class Body:
    def __repr__(self):
        return repr(vars(self))

    def __init__(self, position, velocity):
        self.position, self.velocity, self.force = np.array(position), np.array(velocity), np.zeros(2)


@program()
def arrays_in_attributes(x):
    bodies = [Body([math.sin(i), x[0] * i], x[1:3]) for i in range(N)]
    for _ in range(3):
        for a in bodies:
            a.force = np.zeros(2)
        for a, b in zip(bodies, bodies[1:]):
            old = a.force
            a.force += (pull := np.tanh(b.position - a.position))
            b.force -= pull
            b.velocity[0] += 0.1 * old[1]
        for a in bodies:
            a.velocity += x[3] * a.force
            a.position = a.position + 0.1 * a.velocity
    return sum(a.position @ a.position for a in bodies)


@program(types.SimpleNamespace(bodies=[Body([k, 1.0], [0.5, k]) for k in range(N)], dt=0.1))
def a_copy_of_what_is_outside(x, system):
    system = copy.deepcopy(system)
    for a, b in itertools.pairwise(system.bodies):
        b.velocity += system.dt * x[:2] * np.tanh(a.velocity)
    return sum(a.velocity @ a.position for a in system.bodies)


def truss():
    nodes = [Bead(0.1 * i, f"n{i % 2}") for i in range(N)]
    parts = [Spring(nodes[i], nodes[i * i % N], 1.0 + i) if i % 3 else Damper(nodes[i]) for i in range(N)]
    return types.SimpleNamespace(nodes=nodes, first=nodes[0]), Unprinted(parts)


class Unprinted:
    def __init__(self, parts):
        self.parts = parts

    def __repr__(self):
        return "parts"


@program(*truss())
def objects_from_outside(x, model, others):
    springs = (part for part in others.parts if isinstance(part, Spring))
    total = sum(math.sin(s.k * x[0] * (s.a.x - s.b.x)) for s in springs if s.a is not model.first)
    return total + sum(node.x * node.drag * x[1] for node in model.nodes if node.name == "n1")


@program(*truss())
def objects_from_outside_change(x, model, others):
    for node in model.nodes:
        node.v, node.next = x[0] * node.x, model.first
    for part in others.parts:
        part.pull()
        model.first.x += 0.01 * x[1] * part.a.v
    return energy(model.nodes)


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
def a_new_dict_each_time(x):
    old = {0: x[0]}
    for _ in range(N):
        new = {}
        for k, v in old.items():
            new[k], new[k + 1] = new.get(k, 0.0) + v * x[2], v * x[0]
        old = new
    return sum(k * v for k, v in old.items())


@program({f"n{k}": Bead(0.1 * k) for k in range(N)})
def a_dict_of_objects_from_outside(x, nodes):
    totals = collections.Counter(b.name for b in nodes.values())
    for name, b in nodes.items():
        totals[b.x > 1] += x[0] * b.x * nodes[name].drag
    return sum(v * v for v in totals.values())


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


class Shop:
    def __init__(self, rate):
        self.rate, self.events, self.ids, self.now, self.total = rate, [], itertools.count(), 0.0, 0.0
        self.tills = [types.SimpleNamespace(line=collections.deque()) for _ in range(N)]

    def after(self, delay, action):
        heapq.heappush(self.events, (self.now + delay, next(self.ids), action))

    def arrive(self):
        self.tills[len(self.events) % 2].line.append(self.now)
        self.after(self.rate, self.arrive)
        self.after(1.7, self.leave)

    def leave(self):
        for till in self.tills:
            self.total += self.now * till.line.popleft() if till.line else 0.0


@program()
def events_that_are_methods(x):
    (shop := Shop(x[0])).arrive()
    for _ in range(N):
        shop.now, _, action = heapq.heappop(shop.events)
        action()
    return shop.total


@program()
def a_row_outlives_a_rearrangement(x):
    rows = [[x[0] * i, x[1]] for i in range(N)]
    row = rows[len(rows) // 2]
    for _ in range(N):
        rows.insert(1, [x[2]])
    return row[0] * row[1] + rows[1][0]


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
    df = check_gradient(f, *rest)
    assert "general" not in (head := adjoint.source(df, X, *copy.deepcopy(rest))[:300]), head


def test_the_other_modes():
    check(linked, X, second=True)


@pytest.mark.parametrize("how", ["given twice", "kept", "in a list", "chosen", "view"])
def test_an_array_with_two_names_is_not_taken_for_two(how):
    def f(x):
        bodies, start, seen = [Body(x[:2] * i, x[1:3]) for i in range(N)], 1.0 * x[:2], []
        for k, a in enumerate(bodies):
            if how == "given twice":
                a.force = start
            if how == "kept":
                start = 2.0 * x[:2]
                a.force = start
            other = (a.force if k % 2 else a.position) if how == "chosen" else start
            other = np.ravel(a.force) if how == "view" else other
            if how == "in a list":
                seen.append(a.force)
            a.force += a.velocity
            a.position += other
        return sum(a.position @ a.force for a in bodies) + sum(v @ v for v in seen)

    assert "another name for its memory" in " ".join(
        adjoint.source(adjoint.grad(f), X).replace("#", "").split()
    )


def test_a_long_differentiated_list_is_a_loop():
    def f(layers):
        return sum(np.sum(a["w"] ** 2) * a["n"] + a["at"].x * a["pair"][1] for a in layers)

    layers = [{"w": np.ones(k % 3) * k, "n": 2, "at": Bead(1.0 * k), "pair": (1.0, 3.0)} for k in range(70)]
    assert adjoint.source(adjoint.grad(f), layers).count("\n") < 100
    for k, d in enumerate(adjoint.grad(f)(layers)):
        assert d["w"].tolist() == [4 * k] * (k % 3) and d["n"] is None and d["pair"] == (0, k)
        assert vars(d["at"]) == {"x": 3, "v": 0, "name": None, "next": None}


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_objects_from_outside_change_as_far_as_f_gets(backend):
    if backend == "numba":
        pytest.importorskip("numba")

    def f(x, items, count):
        for b in items:
            b.v = x * b.x
        for k in range(count):
            items[k].x += items[k - 1].v
        return energy(items)

    df = adjoint.grad(f, backend=backend)
    for count in (N, N + 1):
        ours, theirs = ([Bead(0.1 * i) for i in range(N)] for _ in range(2))
        for function, items in ((df, ours), (f, theirs)):
            with pytest.raises(IndexError) if count > N else contextlib.nullcontext():
                function(0.5, items, count)
        assert repr(ours) == repr(theirs)
    assert "stays in Python" not in adjoint.source(df, 0.5, [Bead(0.1 * i) for i in range(N)], N)


def test_a_tie_changes_objects_from_outside_once():
    def f(x, items):
        for b in items:
            b.x += 1.0
            b.v = x * b.x if x != 0 else 0.0
        return sum(b.v for b in items)

    items = [Bead(0.0) for _ in range(N)]
    assert adjoint.grad(f)(0.0, items) == pytest.approx(N)
    assert {b.x for b in items} == {1.0}


def test_a_tie_in_a_heap_is_noted():
    def f(x):
        heap = [(2 * x if k else x * x + 1, k) for k in range(2)]
        for k in range(N):
            heapq.heappush(heap, (5.0 + k, k))
        return 3 * heapq.heappop(heap)[0]

    assert "note_" in adjoint.source(adjoint.grad(f), 1.0)
    assert adjoint.grad(f)(1.0) == pytest.approx(6)


@pytest.mark.parametrize("changes_objects", [True, False])
def test_a_call_that_raises_waits_for_the_writes_of_a_kernel(changes_objects):
    beads, counts, singular = [Bead(0.0) for _ in range(200)], np.zeros(N), np.zeros((2, 2))

    def f(x):
        total = 0.0
        for k in range(N):
            if changes_objects:
                beads[k].v += 1.0
            else:
                counts[k] += 1.0
            total += x[0] * k
        return total + np.linalg.inv(singular).sum()

    with pytest.raises(np.linalg.LinAlgError):
        adjoint.grad(f, backend="numba")(X)
    assert beads[3].v + counts[3] == 1.0


class Solver:
    def solve(self, a, b):
        self.start = a * b
        if self.start > 0.2:
            self.terms = np.sin(self.start), a
            return self.terms[0] * self.terms[1]
        return self.start**2


def test_an_object_may_gain_attributes_in_a_loop():
    def f(x):
        solver, total = Solver(), 0.0
        for k in range(N):
            total += solver.solve(x[0], np.cos(k + x[1]))
        return total + hasattr(solver, "terms") * solver.start

    df = check_gradient(f)
    (value, gradient), first = df(X), adjoint.value_and_grad(lambda x: f(x))(X)
    assert df.latest.reason is None and value == pytest.approx(f(X))
    np.testing.assert_allclose(gradient, first[1])
