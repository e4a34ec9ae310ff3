"""Random programs over objects with many names, dicts and queues, against plain Python and the general translation."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint

START = """\
import bisect, collections, copy, heapq, math
import numpy as np

class Cell:
    def __init__(self, x, k):
        self.x, self.v, self.k, self.name = x, 0.5, k, ("aa", "bb")[k % 2]
        self.link, self.near, self.r = None, [], np.array([x, 1.0])

    def nudge(self, other):
        self.x += 0.1 * other.v
        other.v = math.sin(self.x)

    def __repr__(self):
        return f"{self.x:.8f} {self.v:.8f} {self.link and self.link.k}"

class Heavy(Cell):
    def nudge(self, other):
        other.x -= 0.2 * self.x

def given():
    return [Cell(math.cos(k), k) for k in range(35)]

def f(p, cells):
    t, table, heap, line, groups, seen = 0.3, {}, [], collections.deque(), {}, set()
    rows = [{"x": p[0] * k, "y": 1.0} for k in range(35)]
"""
CELLS = [
    "cells = [Cell(math.cos(k * p[1]), k) for k in range(35)]",
    "cells = [Cell(math.cos(k * p[1]), k) for k in range(35)]; cells = cells + cells[::3]",
    "cells = [(Cell(p[1], k) if k % 3 else Heavy(p[2], k)) for k in range(35)]",
    "cells = copy.deepcopy(cells)",
    "pass",
]
OBJECTS = ["a", "b", "kept", "cells[{n} % len(cells)]", "cells[-1]", "(a if i % 3 else b)", "(a.link or b)"]
INTEGERS = ["i", "i * i", "3 * i + 1", "a.k", "b.k", "len(table)"]
KEYS = ["{n} % 5", "(i % 2, {n} % 3)", "{o}.name", "{o}"]
NUMBERS = ["t", "p[0]", "p[1] * p[2]", "{o}.x", "{o}.v", "math.sin(t + {o}.x)", "rows[{n} % 35]['y']"]
GROUPS = [
    [
        "{o}.x = math.sin({x})",
        "{o}.v += 0.1 * {x}",
        "{o}.nudge({o})",
        "{o}.link = {o}",
        "{o}.link = None",
        "kept = {o}",
        "a, b = b, a",
        "t += 0.1 * {x} * ({o} is {o})",
        "t = 0.5 * t + {x} * ({o}.name == 'aa')",
    ],
    [
        "cells[{n} % 35] = {o}",
        "cells[i % 35], cells[0] = cells[0], cells[i % 35]",
        "cells.append(Cell({x}, i))",
        "cells.insert({n} % 7, cells.pop())",
        "cells.append(cells.pop({n} % 9))",
        "t += 0.01 * cells.index(cells[{n} % 35]) * {x}",
        "kept = copy.copy({o})",
    ],
    [
        "{o}.near.append({o})",
        "t += 0.01 * sum(c.x for c in {o}.near)",
        "if a.near: a.near.pop().v += {x}",
        "{o}.near = {o}.near",
        "{o}.near = [{o}]",
    ],
    [
        "{o}.r += 0.1 * {x}",
        "{o}.r[{n} % 2] = {x}",
        "{o}.r = np.sin({o}.r)",
        "{o}.r = {o}.r",
        "old = {o}.r; {o}.r *= 0.9; t += 0.1 * old[0]",
        "old = {o}.r; {o}.r = old + 1; t += 0.1 * old[0]",
    ],
    ["rows[{n} % 35]['y'] = math.sin({x})", "rows[{n} % 35] = rows[i % 35]", "rows[i % 35]['x'] *= 0.9"],
    [
        "table[{k}] = {x}",
        "key = {k}; table[key] = table.get(key, 0.5) * 0.5 + {x}",
        "t += 0.1 * table.setdefault({k}, {x})",
        "t += 0.1 * table.pop({k}, 0.2)",
        "t = 0.5 * t + sum(0.1 * j * v for j, v in enumerate(table.values()))",
        "groups.setdefault({k}, []).append({x})",
        "t += 0.1 * {x} * ({k} in seen); seen.add({k})",
    ],
    [
        "count += 1; heapq.heappush(heap, ({x} + 0.01 * count, count, {o}))",
        "if heap: first = heapq.heappop(heap); first[2].v += 0.1 * first[0]",
        "line.append({x})",
        "line.appendleft({x})",
        "if line: t = 0.5 * t + line.popleft()",
        "if line: t = 0.5 * t + line.pop()",
    ],
]
END = """\
    t += sum(math.sin(j + c.x + c.v + c.r[0] + len(c.near)) for j, c in enumerate(cells)) + kept.x
    t += sum(j * v for j, v in enumerate(table.values())) + sum(j * sum(v) for j, v in enumerate(groups.values()))
    t += sum(j * entry[0] for j, entry in enumerate(heap)) + sum(j * v for j, v in enumerate(line))
    return t + sum(math.sin(j + row["x"] * row["y"]) for j, row in enumerate(rows))
"""


def program(seed):
    rng = random.Random(seed)
    made = rng.choice(CELLS)
    groups = GROUPS[4:] if made == "pass" else GROUPS[1:]  # the others would not be specialised
    statements = GROUPS[0] + [text for group in rng.sample(groups, 2) for text in group * 2]
    choices = {"o": OBJECTS, "n": INTEGERS, "x": NUMBERS, "k": [rng.choice(KEYS)]}

    def filled(text):
        for mark, options in choices.items():
            if "{" + mark + "}" in text:
                part = rng.choice(options)
                return filled(text.replace("{" + mark + "}", f"({part})", 1))
        return text

    lines = [made, "kept, count = cells[0], 0", "for i in range(40):"]
    lines.append(filled("    a, b = cells[i % 35], cells[(i * i + 1) % 35]"))
    for _ in range(rng.randint(3, 6)):
        if is_guarded := rng.random() < 0.4:
            lines.append(filled(f"    if {rng.choice(['{n} % 3', '{x} > 0.123', '{o} is not {o}'])}:"))
        lines.append(" " * (8 if is_guarded else 4) + filled(rng.choice(statements)))
    return START + "".join(f"    {line}\n" for line in lines) + END


def seeds():
    first, _, last = os.environ.get("ADJOINT_OBJECT_SEEDS", "0:2").partition(":")
    return range(int(first), int(last))


@pytest.mark.parametrize("seed", seeds())
def test_random_objects(seed, module_from, monkeypatch):
    module, p = module_from(text := program(seed)), np.array([0.37, 0.81, -0.59])
    theirs, ours = module.given(), module.given()
    value, gradient = adjoint.value_and_grad(module.f, backend="numpy")(p, ours)
    assert_allclose(value, module.f(p, theirs), rtol=1e-10, err_msg=text)
    assert repr(ours) == repr(theirs), text
    monkeypatch.setenv("ADJOINT_ANALYSES", "0")
    assert_allclose(gradient, adjoint.grad(module.f)(p, module.given()), rtol=1e-8, atol=1e-10, err_msg=text)
