"""A Hypothesis strategy for random, numerically tame NumPy programs, as source text.

A program is made by filling in templates. In a template, `$s` is an expression of sort s and `@s` is a
variable of that sort; `@s` with a digit, as in `@v1`, is the same variable each time it appears.

    s  a scalar           v  a vector of length n      M  an (m, n) matrix
    i  an index below n   w  a vector of any length    r  a scalar, or an array that broadcasts with v
    c  a condition        z  a complex v               b  anything that can be assigned to a v's slice
    j  a count from 0     l  1, 2 or 4                 o  a vector that may be empty
    a  a v of any dtype

Each program uses only a few families of statement. That makes their interactions dense, and keeps one
construct that the specialiser gives up on from spoiling most programs.
"""

import functools
import re
from typing import NamedTuple

import numpy as np
from families import FAMILIES, VARYING
from hypothesis import strategies as st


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
    "j": "k | 0 | 1 | (n - 1)",
    "l": "2 | 2 ** (k % 3)",
    "o": "@v[:$j] | @v[$j:] | @v[1:] | y[1:] | @v1[@v1 > 0.19]",
    "a": "@v | order | (@v > 0.11) | @v.astype(np.float32) | np.ones(n, np.float32)",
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
    "j": "($j if $c else $j) | ($l - 1) | len($o) | min($j, 2)",
    "l": "($l if $c else $l) | 2 ** ($j % 3) | (4 // $l) | (1 << $j % 3)",
    "o": """np.sin($o) | ($o * $s) | $o[::$l] | $o[::-1] | np.cumsum($o) | np.concatenate([$o, $o]) | $o[1:]
        np.full($j, $s) | np.tile($o, $j)[:5] | np.repeat($o, $j)[:5] | $M[:$j].sum(axis=1) | np.diff($v)
        ($o[:, None] * $v).sum(axis=1) | (np.ones($j) * $v[:1]) | $M[$j:, :$j].ravel()""",
    "a": "($a if $c else $a) | ($a * $a) | ($a + $v) | np.where($v > 0.12, $a, $a) | $a[::-1].copy() | ($a * 2)",
}

# A loop's header, and what its variables can stand for. `#` is the depth.
LOOPS = [
    ("for i# in range(n):", {"i": "i#", "j": "i#", "l": "2 ** (i# % 3)"}),
    ("for i# in range(1, n):", {"i": "i# | i# - 1", "j": "i#"}),
    ("for i# in range(n - 1, -1, -2):", {"i": "i#"}),
    ("for i# in reversed(range(n)):", {"i": "i#"}),
    ("for i# in order:", {"i": "i#"}),
    ("for i# in range($i):", {"i": "i#"}),
    ("for t# in range(k):", {"i": "t# % n", "c": "t# == 1", "s": "(0.1 * t#)"}),
    ("for t# in range(k):", {"c": "t# % 2 == 0"}),
    ("for t# in range(2):", {"c": "t# > 0", "j": "t#", "l": "2 ** t#"}),
    ("for t# in range(3):", {"c": "t# == 1", "j": "t# | (2 - t#)", "l": "2 ** t# | 2 ** (2 - t#)"}),
    ("for t# in range(k):", {"c": "t# != 1", "j": "t#", "l": "2 ** t#"}),
    ("for e# in $v * 0.9:", {"s": "e#"}),
    ("for i#, e# in enumerate(@v):", {"s": "e#", "i": "i#"}),
    ("for e# in ($s, $s):", {"s": "e#"}),
    ("for row# in np.sin($M):", {"b": "row#"}),
    ("t# = 0; while t# < k:;     t# += 1", {"c": "t# == 2", "j": "t#", "l": "2 ** (t# - 1)"}),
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
    start = ()
    """The lines that come before the random ones."""

    def __init__(self, draw):
        self.draw = draw
        chosen = [self.pick([*FAMILIES, *VARYING, *VARYING]) for _ in range(self.pick([1, 2, 3]))]
        self.families = [*dict.fromkeys(["plain", *chosen])]
        self.leaves = {sort: choices(text) for sort, text in LEAVES.items()}
        for sort, families in (("w", {"lengths", "reshapes"}), ("r", {"ranks"})):
            if families.isdisjoint(self.families):
                self.leaves[sort] = tuple(leaf for leaf in self.leaves[sort] if leaf != f"@{sort}")
        self.jumps = self.pick([0, 0.15, 0.3])
        self.budget = self.pick(range(1, self.longest + 1))

    def pick(self, options):
        return options[self.draw(len(options))]

    def chance(self, probability):
        return self.draw(100) >= 100 * (1 - probability)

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

        return re.sub(r"([$@])([svMwrzibcjloa])(\d?)", replace, template)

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
        setup += self.start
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


def written(writer, draw):
    """`draw(count)` gives a number below that."""
    seed = draw(8400)
    return Case(writer(draw).program(), seed)


@st.composite
def cases(draw, writer=Writer):
    return written(writer, lambda count: draw(below(count)))


def argument_sets(seed):
    """Arguments of the same kinds, but with different lengths and trip counts."""
    rng = np.random.default_rng(seed)
    real, complex_ = (np.float32, np.complex64) if seed % 8 == 7 else (np.float64, np.complex128)
    scalar = np.float64 if seed % 3 == 0 else float
    sizes = [(2, 4, 4, 3), (3, 3, 1, 2), (1, 1, 1, 1), (1, 2, 2, 0)]  # m, n, len(y), k
    for point, (m, n, ny, k) in enumerate(sizes[j] for j in rng.permutation(len(sizes))):
        x, y, A, s = (rng.uniform(-1, 1, shape) for shape in (n, ny, (m, n), ()))
        if point == 3 and seed % 2:  # exact zeros and ties
            x, y, A, s = (np.round(a * 1.4) / 2 + 0.0 for a in (x, y, A, s))
        x, y, A = (a.astype(real) for a in (x, y, A))
        z = (rng.uniform(-1, 1, n) + 1j * rng.uniform(-1, 1, n)).astype(complex_)
        if seed % 16 == 15:
            y = y.astype(np.float64)
        yield x, y, np.asfortranarray(A) if m == 3 else A, scalar(s), z, k
