"""A quick share of the random programs. `campaign.py` runs many more."""

import checks
import pytest
from campaign import explore
from generator import Case

pytestmark = pytest.mark.filterwarnings("ignore:nothing is recomputed", "ignore:The loop at line")


@pytest.mark.parametrize(
    "check, count",
    [
        (checks.first_order, 40),
        (checks.products_and_second_order, 8),
        (checks.batches_and_checkpoints, 8),
        (checks.on_numba, 8),
        (checks.vectorised, 30),
        (checks.with_calls, 4),
        (checks.speculative, 6),
        (checks.within_a_budget, 3),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_random_programs(check, count):
    points = []
    explore(lambda case: points.append(check(case)), checks.writer_for(check), count, seed=0)
    assert sum(map(bool, points)) > count // 2


def test_a_jump_in_float32_is_not_refused():
    program = """\
def program(x, y, A, s, z, k):
    v = x + y
    s = max(np.mean(x[0] + y), y[0])
    u = np.cumprod(np.sin(np.where(x > 0.12, x[0], v)))
    x = np.where(u / (2 + y**2) > 0, (np.sin(A) * np.cos(A.sum(axis=1, keepdims=True))).mean(axis=0), 0.0)
    v[v == 0] = np.float64(-0.4)
    return 0.7 * v.sum() + s, u * v + x, A
"""
    assert checks.first_order(Case(program, 6335))
