"""Random programs that once failed, and that show their fault only in the surroundings that `checks` gives them."""

import checks
import pytest
from generator import Case

CASES = {
    "integers_or_singles": Case(
        """\
def program(x, y, A, s, z, k):
    m, n = A.shape
    p, q = x[0], 0
    u = x * y
    v = A[0] * s
    B = A * x
    mixed, count = np.arange(n), 1
    for i0 in reversed(range(n)):
        mixed = (3 * (u.copy() + (u + 0.5))).astype(mixed.dtype)
        mixed = ((((v > 0.11) * np.ones(n, np.float32)) * (v > 0.11)[::-1].copy())
                 if (x[i0] < 0.13 and (q > 0.21 or n > 2)) else mixed)
    return p * q + s + np.mean(np.sin(mixed * 0.5)) * count, v, B + u
""",
        1599,
    ),
    "python_float_among_singles": Case(
        """\
def program(x, y, A, s, z, k):
    u = np.cos(x)
    v = A[0] * s
    B = np.zeros(A.shape)
    rows = [x * 0.3, np.sin(x)]
    cell = np.array(s * 0.5)
    return 1.0 * (float(v[0]) * 2) + rows[0] @ rows[-1] + cell * 0.5, u * v + x, B + u
""",
        4935,
    ),
    "booleans_or_floats": Case(
        """\
def program(x, y, A, s, z, k):
    m, n = A.shape
    p, q = x[0], 0.3
    v = x + y
    B = np.zeros(A.shape)
    mixed, count = np.arange(n), 1
    for i0 in range(n - 1, -1, -2):
        mixed = ((v > 0.11) * (np.ones(n, np.float32) + v))
        mixed = (((x > 0.11) if x[i0] < 0.13 else x) if q > 0.23 else x) if v[0] < 0.13 else mixed
    for e0 in v * 0.9:
        t1 = 0
        t1 += 1
        if t1 > k:
            break
        x += mixed * 0.1
    return p * q + s + np.mean(np.sin(mixed * 0.5)) * count + np.mean(z.imag * z.real), np.ones(n), B
""",
        7874,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_first_order(name):
    assert checks.first_order(CASES[name]) == 4, "a set of arguments was skipped"
