"""Random nests of scalar loops, most of whose passes are independent, and some of which only look it.

They read mostly from the arguments, and write to `u`, `v`, `B` and the totals. `e`, `g` and the pair `w` are
local to a pass of the outermost loop.
"""

from generator import Writer, choices

LEAVES = {
    "s": "@s | @s | s | x[$i] | x[$i] | A[0, $i] | A[-1][$i] | 0.7 | y[0] | w[1] | (0.1 * ($i)) | $r",
    "r": "x[$i] | TABLE[$i] | z[$i].real | u[$i] | B[0, $i] | v[0] | p",
    "w": "w | w | A[0, [0, -1]]",
    "i": "n // 2",
    "c": "x[$i] > 0.1 | @s < 0.13 | $i > 0 | k > 1 | ($i) % 2",
}

EXPRESSIONS = {
    "s": """np.sin($s) | math.cos($s) | ($s + $s) | ($s - $s) | ($s * $s) | ($s / (2 + $s ** 2)) | float($s)
        ($s if $c else $s) | max($s, 0.11) | abs($s + 0.017) | math.sqrt(1 + $s ** 2) | np.dot($w, $w)
        $w.sum() | np.linalg.norm($w + 3) | A[:, $i].sum() | x[int(abs($s) * 3) % n] | x[repeats[$i]]
        (np.log(x[0]) if x[0] > 0 else $s) | (A[:, $i] @ A[:, $i]) | (0.1 * ($i) * ($i)) | (0.3 * ($c))
        (0.5 * round(2 * $s + 0.013)) | math.sqrt($i + 1)""",
    "w": "np.array([$s, $s]) | ($w * $s) | ($w - $w) | np.sin($w) | $w[::-1].copy() | ($w * 1 if $c else -$w)",
    "c": "$s > 0.23 | $s < 0.09 | ($c and $c) | ($c or $c) | (not $c)",
}

STATEMENTS = """p += $s | p = $s + p | q -= $s | count += 1 | count += $c | @s = $s | @s = $s | @s += $s
    u[$i] = $s | u[$i] = $s | u[$i] += $s | v[$i] -= $s | v[repeats[$i]] += $s | u[$i] *= np.cos($s) | v[0] += $s
    B[0, $i] = $s | B[-1, $i] += $s | B[:, $i] += A[:, $i] * $s | B[:, $i] = $s | v += x * $s | v = v - $s
    w = $w * 0.9 | w += $w | w[0] = $s | w[($i) % 2] += $s | C[$i, $i] = $s | C[$i, $i] -= $s | C[$i] += x * $s
    if $c:;     continue | if ($i) + 1 < n:;     @s = x[0] | xs.append(np.sin($s)) | z[$i] += 1j * $s"""

LOOPS = [
    ("for i# in range(n):", {"i": "i#"}),
    ("for i# in range(1, n):", {"i": "i# | i# | i# - 1"}),
    ("for i# in range($i):", {"i": "i#"}),
    ("for i# in range($i + 1, n):", {"i": "i#"}),
    ("for i# in range(n - 1, -1, -2):", {"i": "i# | n - 1 - i#"}),
    ("for i# in range(-1, n - 1):", {"i": "i#"}),
    ("for i# in range(repeats[$i], n, 2):", {"i": "i#"}),
    ("for i#, e# in enumerate(x):", {"s": "e#", "i": "i# | (i# + 1) % n"}),
    ("for row# in A:", {"s": "row#[$i]"}),
    ("for t# in range(k):", {"c": "t# == 1"}),
]


class LoopWriter(Writer):
    variables, expressions, loops = {"s": "e g"}, EXPRESSIONS, LOOPS

    def __init__(self, draw):
        self.draw, self.jumps = draw, 0
        self.leaves = {sort: choices(text) for sort, text in LEAVES.items()}
        self.budget = self.pick(range(1, 7))

    def block(self, depth, in_loop, count):
        start = ["    e, g, w = s * 0.5, 0.2, np.full(2, 0.3)"] if depth == 1 else []
        return start + super().block(depth, in_loop, count)

    def statement(self, depth, in_loop):
        self.budget -= 1
        if depth == 0 or (depth < 3 and self.chance(0.25)):
            return self.loop(depth, in_loop)
        if depth < 4 and self.chance(0.2):
            lines = self.lines("if $c:") + self.block(depth + 1, in_loop, self.pick([1, 2]))
            return lines + (["else:", *self.block(depth + 1, in_loop, 1)] if self.chance(0.5) else [])
        return self.lines(self.pick(choices(STATEMENTS))) + self.lines(
            self.pick(["", "", "q += e * g + w[0]"])
        )

    def program(self):
        setup = """m, n = A.shape; repeats, count, xs = np.arange(n) // 2, 0, []; p, q, z = s * 0.5, 0, z + 0.1
            u, v, B, C = np.cos(x), np.zeros(n), np.sin(A), np.outer(x, x)"""
        result = "return p * q + 0.1 * count + sum(xs) + z.imag.sum(), u * v + C[-1], B + C.sum(0)"
        lines = ["    " + line.strip() for line in setup.replace("; ", "\n").splitlines()]
        return "\n".join(
            ["def program(x, y, A, s, z, k):", *lines, *self.block(0, False, 2), f"    {result}", ""]
        )
