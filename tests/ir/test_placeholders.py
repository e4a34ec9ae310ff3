"""A value that is never read still has the type of the variable that it stands for."""

import numpy as np
import pytest

from adjoint.ir.builder import Builder, placeholder
from adjoint.ir.types import Number


@pytest.mark.parametrize(("other", "want"), [(np.int64, np.float32), (np.float64, np.float64)])
def test_its_dtype_is_one_that_the_variable_may_have(other, want):
    builder = Builder()
    placeholder(builder, Number(frozenset({np.float32, other}), (None,), True))
    assert builder.stmts[0].args[1].value is want
