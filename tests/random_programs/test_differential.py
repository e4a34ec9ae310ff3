"""A quick share of the random programs. `campaign.py` runs many more."""

import checks
import pytest
from campaign import explore

pytestmark = pytest.mark.filterwarnings("ignore:nothing is recomputed", "ignore:The loop at line")


@pytest.mark.parametrize(
    "check, count",
    [
        (checks.first_order, 80),
        (checks.products_and_second_order, 16),
        (checks.batches_and_checkpoints, 8),
        (checks.on_numba, 8),
        (checks.vectorised, 60),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_random_programs(check, count):
    points = []
    explore(lambda case: points.append(check(case)), checks.writer_for(check), count, seed=0)
    assert sum(map(bool, points)) > count // 2
