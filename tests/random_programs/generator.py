"""A Hypothesis strategy for random, numerically tame NumPy programs, as source text.

A program is made by filling in templates. In a template, `$s` is an expression of sort s and `@s` is a
variable of that sort; `@s` with a digit, as in `@v1`, is the same variable each time it appears.

    s  a scalar           v  a vector of length n      M  an (m, n) matrix
    i  an index below n   w  a vector of any length    r  a scalar, or an array that broadcasts with v
    c  a condition        z  a complex v               b  anything that can be assigned to a v's slice

Each program uses only a few families of statement. That makes their interactions dense, and keeps one
construct that the specialiser gives up on from spoiling most programs.
"""

import functools
import re
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

PRELUDE = """\
import math

import numpy as np

TABLE = np.linspace(0.5, 1.5, 16)


class State:
    def __init__(self, u, e):
        self.u, self.e = u, e

    def step(self, h):
        self.u = self.u + 0.3 * np.sin(self.u * h)
        self.e += 0.2 * self.u.mean()
        return self.e

    @property
    def energy(self):
        return np.tanh(self.e * (self.u**2).sum())


def same(a):
    return a


def damp(a, h):
    a *= np.cos(h)
    return a


def poke(a, i, h):
    old = a[i]
    a[i] = np.sin(h + old)
    return old


def either(a, b, h):
    if h > 0.2:
        return a
    return b


def both(a, b):
    return np.sin(a) + b, a * np.cos(b)


def first_above(a, h):
    for item in a:
        if item > h + 0.013:
            return item * h
    return 0.5
"""

EPILOGUE = """

def loss(x, y, A, s, z, k):
    a, b, c = program(x, y, A, s, z, k)
    return np.sin(a) + np.sum(b * TABLE[: len(b)]) + np.sum(np.sin(c))


def guarded(x, y, A, s, z, k):
    try:
        value = loss(x, y, A, s, z, k)
    except KeyError:
        value = 0.0
    return value
"""


@functools.cache
def choices(text):
    """Templates are separated by bars or line ends. A semicolon separates the lines of one template."""
    return tuple(part.strip() for part in re.split(r"[|\n]", text) if part.strip())


VARIABLES = {"s": "s p q", "v": "x u v", "M": "A B", "w": "w", "r": "r", "z": "z"}

LEAVES = {
    "s": "@s | @s | @s | 0.7 | np.float64(-0.4) | @v[$i] | @v[$i] | @M[0, $i] | y[0]",
    "v": "@v",
    "M": "@M",
    "w": "@w | @v | y",
    "r": "@r | @s | @v | y",
    "z": "@z",
    "i": "0 | -1 | n // 2 | k % n",
    "b": "@s | @v | y | 0.5",
    "c": "@s > 0.21 | @v[$i] < 0.13 | k > 1 | n > 2",
}

EXPRESSIONS = {
    "s": """np.sin($s) | ($s + $s) | ($s - $s) | ($s * np.cos($s)) | (-$s) | ($s / (2 + $s ** 2))
        np.mean($v) | $v.sum() | np.tanh($v @ $v) | np.mean($M) | float($s) | np.mean($w) | $w[-1]
        ($s if $c else $s) | max($s, 0.11) | np.max($v) | np.mean($r) | ($s * 2) | abs($s + 0.017)""",
    "v": """np.sin($v) | np.tanh($v) | ($v + $b) | ($b - $v) | ($v * np.cos($b)) | ($v + $v) | (-$v)
        (np.sin($v) * @v) | ($v / (2 + $b ** 2)) | $M.mean(axis=0) | np.roll($v, 1) | np.cumsum($v / n)
        np.where($v > 0.12, $b, $v) | np.maximum($v, 0.14) | ($v[::-1] * 0.9) | $v[order] | $v[repeats]
        np.full(n, $s) | ($M[-1] + $b) | np.tanh($M.T @ $M[:, 0]) | $v.copy() | (@v1 * np.tanh(@v1))
        ($v * TABLE[:n]) | np.ones(n) | np.concatenate([@v[1:], @v[:1]])""",
    "M": """np.sin($M) | ($M + $b) | ($M * np.cos($M)) | ($M - $M[:, :1]) | np.outer($M[:, 0], np.sin($v))
        ($M * np.cos($M.sum(axis=1, keepdims=True))) | ($M[:1] + $M) | ($M[::-1] * 0.8) | (-$M)
        ($v[None, :] + $M[:, -1][:, None]) | np.tanh($M @ $M.T @ $M)""",
    "w": """np.sin($w) | ($w * np.cos($s)) | np.append($w, $s) | ($w[::2] + 0.1) | ($w[:1] + $v)
        np.concatenate([$w[:2], $v]) | $M.sum(axis=1) | np.array([$s, $s]) | ($w + $w[-1:])
        ($w[:, None] * np.sin($w)).mean(axis=0) | $M.flatten()""",
    "r": "np.sin($r) | ($r + $r) | ($r * np.cos($r)) | ($r - $M) | np.mean($r) | ($r * np.sin($v))",
    "z": """($z * np.exp(1j * $b)) | ($v + 1j * $b) | np.conj($z) | ($z + $b) | ($z * $z / 4) | (-$z)
        ($z / (2 + abs($z))) | ($z * (0.6 - 0.3j))""",
    "b": "$s | $v | $v | (y * $s)",
    "c": "$s > 0.23 | $s < 0.09 | ($c and $c) | ($c or $c) | (not $c) | ($v > 0.6).any() | len($w) > 2",
}

# For each family: what it needs to be set up, what it adds to the result, and its statements.
FAMILIES = {
    "plain": ("", "", "@s = $s | @v = np.sin($v) | @v = $v + $b | @M = np.tanh($M) | @s += np.sin($s)"),
    "elements": ("", "", """@v[$i] = $s | @v[$i] += $s | @v[$i] *= np.cos($s) | @M[-1, $i] = $s
        @M[0][$i] -= $s | @v1[0], @v1[-1] = @v1[-1], @v1[0] | @v1[$i] = @v1[$i] * np.sin(@v1[$i])"""),
    "slices": ("", "", """@v[:] = $b | @v[1:] = $v[:-1] | @v1[1:] += @v1[:-1] | @v[::2] = $s | @M[0] = $b
        @M[:, $i] = $s | @M[:, 1:] *= np.cos($v[1:]) | @v1[:] = @v1[::-1] | @M[...] = $b | @v[:1] = y[:1]
        @v1[1:-1] = 0.5 * (@v1[2:] + @v1[:-2]) | @M1[0] = @M1[-1] | @M[:, :1] -= $s"""),
    "fancy": ("", "", """@v[order] = $b | @v[repeats] = $b | @v[repeats] += $b | @v1[@v1 > 0.15] = $s
        @v1[@v1 < 0.16] *= np.cos($s) | mask = $v > 0.17; @v[mask] = $v[mask] | @M[:, order] = $M
        @s = np.sum($v[$v > 0.18]) | np.add.at(@v, repeats, np.sin($v)) | @v[[0, -1]] = $s"""),
    "augmented": ("", "", """@v += $b | @v -= $b | @v *= np.cos($b) | @v /= 2 + $b ** 2 | @M += $b
        @M *= np.sin($M) | @v1 += @v1 | @v1 *= np.tanh(@v1) | @s *= np.cos($s) | @v.fill($s)
        np.multiply($v, np.cos($b), out=@v) | np.sin(@v1, out=@v1)"""),
    "swaps": ("", "", """u, v = v, u | p, q = q, p | u, v = v, np.sin(u) + v | p, q, s = q, s, p
        x, u, v = u, v, x | A, B = B, A | old = p; p = $s; q = old | u[:] = np.sin(v); u, v = v, u
        old = u; u = np.sin($v); v = old"""),
    "aliases": ("", "", """@v = @v | @v = $v | @v = @v[::-1] | @v = @M[0] | @v = @v if $c else @v
        @v = same(@v) | @v = either(@v, @v, $s) | @M = @M[::-1] | @v = np.asarray(@v) | @s = @s"""),
    "views": ("", "", """view = @v[1:]; view *= np.cos($s) | row = @M[0]; row[$i] = $s; @s = row.sum()
        view = @v1[::-1]; @v1[$i] = $s; @v = view * 0.9 | view = @M.T; view[$i] += $s
        for row in @M:;     row += np.sin($b) | view = @v.reshape(1, -1); view[0, $i] = $s
        old = @v1.copy(); @v1[$i] = $s; @v = old * np.cos(@v1)"""),
    "lengths": ("w = y * 0.8", "np.mean(w)", "w = $w | w = np.sin($w) | w = w[1:] if len(w) > 1 else w"),
    "ranks": ("r = s * 0.8", "np.mean(r)", "r = $r | r = np.sin(r) + $b | r = r * np.cos($r)"),
    "complex": ("", "np.mean(z.imag * z.real)", """z = $z | z = $z | @v = $z.real * 0.9 | z[$i] = $s
        @v = np.abs($z + 5) - 5 | z *= np.exp(1j * $b) | z += $b | @s = $z.mean().imag | z[1:] = $z[:-1]"""),
    "numbers": ("xs = [s, 0.3]", "sum(xs) / len(xs)", """xs.append($s) | xs.append(np.sin(xs[-1]) * $s)
        @s = xs[-1] | xs[0] = $s | xs[-1] += $s | if len(xs) > 1:;     @s = xs.pop() | @s = xs[k % len(xs)]
        @s = np.mean(np.array(xs) ** 2) | xs = [np.sin(e) * p for e in xs] | xs = xs + [$s]
        @v = np.array([np.sin(e * q) for e in $v]) | @s = sum(a * np.cos(b) for a, b in zip($v, $v))"""),
    "history": ("vs = [x * 0.5]", "np.mean(np.stack(vs))", """vs.append(np.sin($v)) | vs.append(@v.copy())
        vs.append(vs[-1] * np.cos($b)) | @v = vs[-1] + vs[0] | vs[0] = $v * 0.9 | vs.append(@v)
        if len(vs) > 1:;     @v = vs.pop() * 0.9 | @v = sum(vs) / len(vs) | @s = vs[k % len(vs)][$i]"""),
    "tuples": ("pair = (x * 0.4, s)", "pair[1] * pair[0][0]", """pair = ($v * 0.9, $s) | @v, @s = pair
        pair = (np.sin(pair[0]), pair[1] + $s) | @v = pair[0] * np.cos(pair[1]) | u, v = both($v, $v)
        pair[0][$i] = $s | p, q = both($s, $s)"""),
    "dicts": ("d = {'u': x * 0.6, 'e': s}", "d['e'] * d['u'][-1]", """d['e'] = $s | d['u'] = np.sin($v)
        d['u'] += $b | d['e'] += $s | @v = d['u'] * np.cos(d['e']) | d['u'][$i] = $s | @s = d.get('e')
        d = {key: np.sin(item) for key, item in d.items()} | d['u'], u = u, d['u']"""),
    "objects": ("o = State(x * 0.7, s)", "o.energy", """@s = o.step($s) | o.step($b) | o.e = $s
        o.u[$i] = $s | o.u += $b | @v = o.u * o.energy | o = State(np.sin($v), o.e) | o.u, v = v, o.u"""),
    "closures": (
        "def scaled(a):;     return a * np.cos(p) + u[0]; def bump(h):;     nonlocal q;     q = np.sin(q + h)"
        ";     return q; def write(i, h):;     v[i] = np.sin(h)",
        "",
        """@v = scaled($v) | @s = scaled($s) | bump($s) | @s = q + bump($s) * q | write($i, $s)
        @v = (lambda a, h=$s: np.sin(a * h))($v)""",
    ),
    "helpers": ("", "", """damp(@v, $b) | @v1 = damp(@v1, $s) | @s = poke(@v, $i, $s) | damp(@M[0], $s)
        @s = first_above($v, $s) | @v = either($v, $v, $s) * 0.9 | @s = @v1[0] * poke(@v1, 0, $s) + @v1[0]
        @v = np.sin(@v1) + damp(@v1, $s) | @s = damp($s, $s) | damp(@v[1:], $s)"""),
    "indices": ("j, keep = 0, x > 0", "u[j]", """j = (j + 1) % n | j = int(np.argmax($v + TABLE[:n]))
        @v[j] = $s | @s = @v[j] * $s | order[0], order[-1] = order[-1], order[0] | repeats[$i] = j
        keep[$i] = $c | keep = ~keep | @v[keep] = $s | @v = np.where(keep, $v, $b) | @v = $v[repeats] * @v
        @s = np.sum($v[:j] ** 2) | @v[j:] = $v[: n - j] | @s = np.tanh($v[j:] @ $v[j:]) | j = ($i) % n
        keep &= $v < 0.19 | @v = $v[order] * keep | repeats += 1; repeats %= n"""),
    "constants": ("c, h = np.linspace(0.1, 0.9, n), 0.4", "c[0] * h", """c[$i] = 0.3 * k | c *= 0.9
        c += h | @v = $v * c | @s = $s * c[$i] | h = h * 0.8 | @s = $s * h | c = np.cos(c) | c[:] = c[::-1]
        @v *= c | c[$i] = $s | y *= 0.9 | y[0] = h | @v = $v * y | @s = np.tanh(c @ $v)"""),
    "reshapes": ("w = A.flatten()", "np.mean(w * w)", """w = $M.ravel() * 0.9 | w = np.zeros_like($w) + $s
        w[0] = $s | w[1:] *= $w[0] | w = np.tile($w[:2], 2) | w = np.stack([$v, $v]).reshape(-1) * 0.9
        @M = $M.T.reshape(A.shape) * 0.9 | flat = @M.ravel(); flat[0] = $s | w = np.sort($w + 0.0)
        flat = (@M * 0.9).reshape(-1); flat[-1] = $s; w = flat | w += np.sin(w) | w = np.diff($w, append=0.2)
        @s = np.sum(np.squeeze($M) ** 2) / A.size | w = np.array([np.sin(e) for e in w if e > 0.1] + [p])
        w = $v[$v > 0.1]; w = np.append(w, $s) | w = w[:1] * $v | @v = $v * w[:1]"""),
    "unbound": ("", "", """if k > 1:;     late = $v * 0.9; @s = $s; if k > 1:;     @v = late + $b
        for t in range(k):;     last = np.sin($v) * t; if k:;     @v = last * 0.9
        best = None; for e in $v * 0.9:;     if best is None or e > best + 0.01:;         best = e; @s = best
        for i in range(n):;     if @v[i] > 0.2:;         break; @v[i] = $s | @s = (tmp := $s) * np.cos(tmp)"""),
    "rows": ("rows = [x * 0.3, np.sin(x)]", "rows[0] @ rows[-1]", """rows[0][$i] = $s | rows[-1] += $b
        rows[k % 2] = np.sin($v) | rows.reverse() | rows[0], rows[1] = rows[1], rows[0] | @v = rows[0] * 0.9
        for each in rows:;     each *= np.cos($s) | rows = [np.sin(each) + $b for each in rows]
        rows = [rows[1], $v * 0.9] | rows = [$v * 0.9] * 2 | rows.append(np.sin($v)); rows.pop(0)"""),
    "cells": ("cell = np.array(s * 0.5)", "cell * 0.5", """cell += $s | cell[...] = $s | @s = cell * $s
        cell *= np.cos(cell) | @s = cell[()] | @v = $v * np.cos(cell) | @s = cell.item()"""),
}  # fmt: skip

# A loop's header, and what its variables can stand for. `#` is the depth.
LOOPS = [
    ("for i# in range(n):", {"i": "i#"}),
    ("for i# in range(1, n):", {"i": "i# | i# - 1"}),
    ("for i# in range(n - 1, -1, -2):", {"i": "i#"}),
    ("for i# in reversed(range(n)):", {"i": "i#"}),
    ("for i# in order:", {"i": "i#"}),
    ("for i# in range($i):", {"i": "i#"}),
    ("for t# in range(k):", {"i": "t# % n", "c": "t# == 1", "s": "(0.1 * t#)"}),
    ("for t# in range(k):", {"c": "t# % 2 == 0"}),
    ("for t# in range(2):", {"c": "t# > 0"}),
    ("for e# in $v * 0.9:", {"s": "e#"}),
    ("for i#, e# in enumerate(@v):", {"s": "e#", "i": "i#"}),
    ("for e# in ($s, $s):", {"s": "e#"}),
    ("for row# in np.sin($M):", {"b": "row#"}),
    ("t# = 0; while t# < k:;     t# += 1", {"c": "t# == 2"}),
    ("t# = 0; while t# < 3 and $c:;     t# += 1", {"i": "t# % n"}),
    ("t# = 0; while True:;     t# += 1;     if t# > k:;         break", {}),
]


@functools.cache
def below(count):
    return st.sampled_from(range(count))


class Writer:
    """Every draw of zero is the simplest choice, which is what Hypothesis shrinks towards."""

    variables, expressions, loops = VARIABLES, EXPRESSIONS, LOOPS
    longest = 11

    def __init__(self, draw):
        self.draw = draw
        self.families = [
            *dict.fromkeys(["plain", *(self.pick([*FAMILIES]) for _ in range(self.pick([1, 2, 3])))])
        ]
        self.leaves = {sort: choices(text) for sort, text in LEAVES.items()}
        for sort, families in (("w", {"lengths", "reshapes"}), ("r", {"ranks"})):
            if families.isdisjoint(self.families):
                self.leaves[sort] = tuple(leaf for leaf in self.leaves[sort] if leaf != f"@{sort}")
        self.jumps = self.pick([0, 0.15, 0.3])
        self.budget = self.pick(range(1, self.longest + 1))

    def pick(self, options):
        return options[self.draw(below(len(options)))]

    def chance(self, probability):
        return self.draw(below(100)) >= 100 * (1 - probability)

    def fill(self, template, depth=2):
        chosen = {}

        def replace(match):
            sigil, sort, label = match.groups()
            if sigil == "@":
                name = self.pick(self.variables[sort].split())
                return chosen.setdefault(match[0], name) if label else name
            is_leaf = depth <= 0 or sort not in self.expressions or not self.chance(0.55)
            options = self.leaves[sort] if is_leaf else choices(self.expressions[sort])
            return self.fill(self.pick(options), depth - 1)

        return re.sub(r"([$@])([svMwrzibc])(\d?)", replace, template)

    def lines(self, template):
        return self.fill(template).split("; ") if template else []

    def result(self):
        extras = [FAMILIES[family][1] for family in self.families if FAMILIES[family][1]]
        scalar = " + ".join([self.pick(["p * q + s", "1.0 * $s", "0.5 + p"]), *extras])
        vector = self.pick(["u * v + x", "u + v", "@v", "$v"])
        return self.lines(f"return {scalar}, {vector}, {self.pick(['A * B', 'B + u', '@M'])}")

    def block(self, depth, in_loop, count):
        lines = []
        for _ in range(count):
            lines += self.statement(depth, in_loop)
            if self.budget <= 0:
                break
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        self.budget -= 1
        if depth < 3 and self.chance(0.36 - 0.1 * depth):
            return self.loop(depth, in_loop)
        if depth < 3 and self.chance(0.2):
            lines = self.lines("if $c:") + self.block(depth + 1, in_loop, self.pick([1, 2]))
            if self.chance(0.5):
                lines += ["else:", *self.block(depth + 1, in_loop, self.pick([1, 2]))]
            return lines
        if depth and self.chance(self.jumps):
            jump = self.pick([["break"], ["continue"], self.result()]) if in_loop else self.result()
            return [*self.lines("if $c:"), "    " + jump[0]]
        family = self.pick(self.families + self.families[1:])
        return self.lines(self.pick(choices(FAMILIES[family][2])))

    def loop(self, depth, in_loop):
        header, names = self.pick(self.loops)
        lines, outside = self.lines(header.replace("#", str(depth))), self.leaves
        self.leaves = {
            sort: options + 3 * choices(names.get(sort, "").replace("#", str(depth)))
            for sort, options in outside.items()
        }
        self.budget += 1
        lines += self.block(depth + 1, True, self.pick([1, 2, 3, 4]))
        self.leaves = outside
        if self.chance(self.jumps):
            lines += ["else:", *self.block(depth + 1, in_loop, 1)]
        return lines

    def program(self):
        pick = self.pick
        setup = [
            "m, n = A.shape" if self.chance(0.5) else "n = len(x)",
            "order, repeats = np.arange(n)[::-1], np.arange(n) // 2",
            f"p, q = {pick(['s * 0.5', '0.0', 'x[0]'])}, {pick(['0.3', 'np.sin(s)', '0'])}",
            f"u = {pick(['np.cos(x)', 'np.zeros(n)', 'x * y', 'x.copy()'])}",
            f"v = {pick(['x + y', 'np.ones_like(x)', 'np.cos(x)', 'A[0] * s'])}",
            f"B = {pick(['A * x', 'np.zeros(A.shape)', 'np.sin(A)'])}",
        ]
        setup += pick([[], ["x, A, z = x.copy(), A * 0.9, z + 0.1"]])
        for family in self.families:
            setup += self.lines(FAMILIES[family][0])
        body = self.block(0, False, 12)
        lines = [*("    " + line for line in setup), *body, "    " + self.result()[0]]
        return "\n".join(["def program(x, y, A, s, z, k):", *lines, ""])


class ShortWriter(Writer):
    """For Numba, which takes seconds to compile a long program."""

    longest = 4


class Case(NamedTuple):
    program: str
    seed: int
    """Decides the arguments, and which of them are differentiated."""

    def __repr__(self):
        return f'Case("""\\\n{self.program}""", {self.seed})'


@st.composite
def cases(draw, writer=Writer):
    seed = draw(below(8400))
    return Case(writer(draw).program(), seed)


def module_text(program):
    """A module that defines `program`, a scalar `loss` of it, and `guarded`, which calls that in a `try`."""
    return f"{PRELUDE}\n\n{program}{EPILOGUE}"


def argument_sets(seed):
    """Arguments of the same kinds, but with different lengths and trip counts."""
    rng = np.random.default_rng(seed)
    real, complex_ = (np.float32, np.complex64) if seed % 8 == 7 else (np.float64, np.complex128)
    scalar = np.float64 if seed % 3 == 0 else float
    sizes = [(2, 4, 4, 3), (3, 3, 1, 2), (1, 1, 1, 1), (1, 2, 2, 0)]  # m, n, len(y), k
    for m, n, ny, k in (sizes[j] for j in rng.permutation(len(sizes))):
        x, y, A = (rng.uniform(-1, 1, shape).astype(real) for shape in (n, ny, (m, n)))
        z = (rng.uniform(-1, 1, n) + 1j * rng.uniform(-1, 1, n)).astype(complex_)
        if seed % 16 == 15:
            y = y.astype(np.float64)
        yield x, y, np.asfortranarray(A) if m == 3 else A, scalar(rng.uniform(-1, 1)), z, k
