"""Random programs whose helpers are called rather than inlined, or are recursive, and share memory."""

from generator import Writer, choices

PARAMETERS = "u, v, B, p, q, box, boxes, depth"
OUTER = "x, y, A, s, k"
WRITING = ["elements", "slices", "augmented", "views", "fancy"]
READING = ["plain", "aliases", "ties"]

# The same array twice, views, and objects whose attributes are other arguments.
VECTORS = "@v | @v | @v1 | @v1 | $v | @v[::-1] | @M[0] | box.u | boxes[-1].u"
OBJECTS = "box, boxes | boxes[0], boxes | State(@v1, $s), [box, State(@v, $s)] | box, [box, box]"
FRESH = "np.sin($s), np.tanh($v), np.tanh($M) | p * np.cos(q), np.exp(-u * u), np.sin(B * v) | 0.5, u * 0.9, B * 0.9"
SHARED = """p, u, B | $s, @v[::-1], @M | $s, np.sin($v), @M[::-1] | $s, box.u, B * 0.9 | $s, $v, $M
    $s, u if $c else np.sin(v), np.sin(B) | $s, (C := np.sin(B))[0], C | $s, np.broadcast_to($s, (n,)), B * 0.9"""
USES = """@s = np.sin(box.e + boxes[-1].u[$i]) | @v = np.sin(box.u * $b) | @s = sum(np.sin(o.e * o.u[0]) for o in boxes)
    @s = box.energy"""
CHANGES = "box.u = @v | box.u[$i] = $s | box.e = $s | boxes[0].u = np.sin($v) | box.step($s)"
RESULTS = "@s, @v, @M | @s, @v, @M | @s, _, _ | _, @v, _ | _, box.u, @M"


class CallWriter(Writer):
    longest = 3

    def __init__(self, draw):
        super().__init__(draw)
        self.is_nested = self.chance(0.3)
        """Whether the helpers are closures, which read what the program goes on to change."""
        self.callable, self.in_helper, self.calls_left = [], None, 0

    def fill(self, template, depth=1):
        return super().fill(template, depth)

    def call(self, name):
        outer = "" if self.is_nested else f"{OUTER}, "
        vectors = ", ".join(self.pick(choices(VECTORS)) for _ in range(2))
        depth = "depth - 1" if self.in_helper else self.pick(["min(k, 2)", "k % 3"])
        return f"{name}({outer}{vectors}, @M, $s, @s, {self.pick(choices(OBJECTS))}, {depth})"

    def statement(self, depth, in_loop):
        if self.callable and self.calls_left and self.chance(0.45):
            self.calls_left -= 1
            results = self.pick(choices(RESULTS)[: 4 if self.in_helper else 5])
            return self.lines(f"{results} = {self.call(self.pick(self.callable))}")
        if self.chance(0.15):
            return self.lines(self.pick(choices(USES if self.in_helper or self.chance(0.5) else CHANGES)))
        return super().statement(depth, in_loop)

    def result(self):
        if not self.in_helper:
            return super().result()
        return self.lines(f"return {self.pick(choices(SHARED if self.chance(self.sharing) else FRESH))}")

    def helper(self, name, others):
        self.in_helper, self.callable, self.calls_left, self.budget = name, others, 2, self.pick([1, 1, 2])
        self.sharing = self.pick([0, 0, 0.5])
        setup = ["n = len(u)", "order, repeats = np.arange(n)[::-1], np.arange(n) // 2"]
        if others:
            setup += ["if depth <= 0:", "    " + self.result()[0]]
        self.families = ["plain", self.pick(READING)]
        if self.chance(0.4):
            self.families.append(self.pick(WRITING))
            setup += ["u, v, B = u * 0.9, np.sin(v), B.copy()"] * self.chance(0.9)
        # What a helper assigns, or writes to, is its own. It only reads x, A and s.
        self.variables = Writer.variables | {"s": "p q", "v": "u v", "M": "B"}
        outside, self.leaves = (
            self.leaves,
            self.leaves
            | {
                "s": (*self.leaves["s"], "s", "x[$i]", "A[0, 0]"),
                "v": ("@v", "@v", "x"),
                "w": ("@v", "y"),
                "r": ("@s", "@v"),
            },
        )
        body = self.block(0, False, 4)
        if others and self.calls_left == 2:
            body += ["    " + self.lines(f"@s, @v, @M = {self.call(others[0])}")[0]]
        lines = [*("    " + line for line in setup), *body, "    " + self.result()[0]]
        self.variables, self.leaves, self.in_helper = Writer.variables, outside, None
        return [f"def {name}({'' if self.is_nested else f'{OUTER}, '}{PARAMETERS}):", *lines]

    def program(self):
        families, budget = [*self.families, self.pick(WRITING)], self.budget
        graph = self.pick(
            [
                {"first": []},
                {"first": ["first"]},
                {"first": [], "second": ["first"]},
                {"first": ["second"], "second": ["first", "second"]},
                {"first": [], "second": ["second", "first"]},
            ]
        )
        helpers = [line for name, others in graph.items() for line in self.helper(name, others)]
        self.families, self.budget, self.callable, self.calls_left = families, budget, [*graph], 1
        self.start = ["box = State(u, p)", "boxes = [State(v, q), State(x * 0.5, s)]"]
        self.start += helpers * self.is_nested
        for _ in range(2):
            self.start += self.lines(f"{self.pick(choices(RESULTS))} = {self.call([*graph][-1])}")
        return "\n".join([*helpers * (not self.is_nested), super().program()])
