"""Standard scores. SciPy's own code takes the root of a variance, and the derivative by a tiny one overflows."""

from typing import Any

import numpy as np
from scipy import stats

from adjoint.ops.numpy.statistics import with_value
from adjoint.ops.registry import composite
from adjoint.runtime.special import frozen


def standardised(own: Any, scores: Any, sample: Any, axis: Any, ddof: Any, nan_policy: Any) -> Any:
    mean, std = (np.nanmean, np.nanstd) if nan_policy == "omit" else (np.mean, np.std)
    scores, sample = np.asarray(scores), np.asarray(sample)
    centred = scores - mean(sample, axis, keepdims=True)
    return with_value(own, centred / std(sample, axis, ddof=ddof, keepdims=True))


@composite(stats.zscore)
def zscore(a: Any, axis: Any = 0, ddof: Any = 0, nan_policy: Any = "propagate") -> Any:
    return standardised(stats.zscore(frozen(a), axis, ddof, nan_policy), a, a, axis, ddof, nan_policy)


@composite(stats.zmap)
def zmap(scores: Any, compare: Any, axis: Any = 0, ddof: Any = 0, nan_policy: Any = "propagate") -> Any:
    own = stats.zmap(frozen(scores), frozen(compare), axis, ddof, nan_policy)
    return standardised(own, scores, compare, axis, ddof, nan_policy)
