"""Random programs with parts that cannot be followed, so that they have dynamic calls and side exits."""

from generator import EXPRESSIONS, Writer, choices

HIDDEN = {
    "s": """hidden(np.sin, $s) | hidden(same, $s) | hidden(np.mean, $v) | hidden(first_above, $v, $s)
        hidden(lambda: $s)""",
    "v": """hidden(np.tanh, $v) | hidden(np.copy, @v) | hidden(both, $v, $b)[1] | hidden(lambda: np.sin($v))
        hidden(np.add, @v1, @v1) | (hidden(either, @v, @v, $s) * 0.9)""",
    "M": "hidden(np.sin, $M) | (hidden(np.transpose, @M).T * 0.9)",
    "z": "hidden(np.conj, $z)",
    "c": "hidden(lambda: bool($c))",
}
STATEMENTS = """@s = hidden(np.sin, $s) | @v = hidden(np.sin, $v) | @v, @v = hidden(both, $v, $b)
    @v = hidden(same, @v)
    @v = hidden(lambda a: a[::-1], @v) | @v[$i] = hidden(np.cos, $s) | @s = hidden(poke, @v, $i, $s)
    held = hidden(State, $v * 0.9, $s) | held = hidden(State, @v, $s) | @s = np.sin(held.step($s)) | @s = held.energy
    @v = np.sin(held.u) | held.e = $s | @s, @s = hidden(lambda a, b: [a * np.cos(b), a], $s, $s)
    if $c:;     @v = hidden(np.sin, $v)
    if $c:;     @s = np.sin($s);     for tag in range(40):;         label = (tag,) if tag % 2 else ""
    try:;     @s = math.sqrt(0.6 + math.sin($s)); except ValueError:;     @s = hidden(np.cos, $s)"""


class SpeculativeWriter(Writer):
    longest = 6
    start = ("held = hidden(State, np.sin(x), 0.5 * s)",)

    def __init__(self, draw):
        super().__init__(draw)
        self.statements = choices(STATEMENTS)
        if self.chance(0.6):
            self.start, self.statements = (), [line for line in self.statements if "held" not in line]
        if self.chance(0.6):
            self.expressions = {
                sort: f"{text} | {HIDDEN.get(sort, '')}" for sort, text in EXPRESSIONS.items()
            }
        self.is_first = True

    def statement(self, depth, in_loop):
        if self.is_first or self.chance(0.25):
            self.is_first = False
            return self.lines(self.pick(self.statements))
        return super().statement(depth, in_loop)
