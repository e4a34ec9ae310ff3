"""SciPy's wrappers of LAPACK."""

import numpy as np
import pytest
from checking import check
from scipy.linalg import lapack

from adjoint import AdjointError, grad

X = np.array([0.3, 0.7, 0.2, 0.5])
CALLS = {
    "potrf": lambda a: lapack.dpotrf(a, lower=1, clean=0),
    "potrs": lambda a: lapack.dpotrs(lapack.dpotrf(a)[0], np.ones(2)),
    "potri": lambda a: lapack.dpotri(a, lower=1),
    "trtrs": lambda a: lapack.dtrtrs(a, a.T, trans=1, unitdiag=1),
    "trtri": lambda a: lapack.dtrtri(np.asfortranarray(a), overwrite_c=1),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_routine_gives_its_derivative_and_its_status(name):
    def f(x):
        result, info = CALLS[name](x.reshape(2, 2) + 2 * np.eye(2))
        return result + info

    check(f, X, order=1)


def test_a_factorisation_that_fails_is_refused():
    with pytest.raises(AdjointError, match="dpotrf"):
        grad(lambda x: lapack.dpotrf(-x.reshape(2, 2))[0].sum())(X)
