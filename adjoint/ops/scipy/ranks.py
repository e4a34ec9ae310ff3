"""The filters of scipy.ndimage that pick one value from each window: medians, extremes and flat morphology.

What they pick depends only on the order of the values. So SciPy filters the ranks, with all its options, and the
ranks that come out say where each value is from.
"""

import inspect
from typing import Any

import numpy as np
from scipy import ndimage

from adjoint.errors import refuse
from adjoint.ops.registry import composite, constant
from adjoint.ops.scipy.ndimage import delivered


def filtered_ranks(function: Any, ranks: Any, options: Any) -> Any:
    return np.array(function(ranks, **options), np.intp)


constant(filtered_ranks, tie=None)


def picked(function: Any, input: Any, options: Any) -> Any:
    values = np.ravel(input)
    if np.iscomplexobj(values):
        raise TypeError("Complex type not supported")
    if has_fill := "constant" in str(options.get("mode")):
        values = np.append(values, options.get("cval", 0.0))
    if np.any(np.isnan(values)):
        refuse("a filter that sorts is given NaN, which has no order", "fill the gaps first.")
    order = np.argsort(values, kind="stable")
    ranks = np.argsort(order).astype(float)
    options = options | {"cval": ranks[-1] if has_fill else 0.0}
    return values[order[filtered_ranks(function, np.reshape(ranks[: input.size], input.shape), options)]]


def by_ranks(function: Any) -> None:
    names = tuple(inspect.signature(function).parameters)[1:]

    @composite(function, writes=True)
    def definition(input: Any, *args: Any, **kwargs: Any) -> Any:
        input, options = np.asarray(input), dict(zip(names, args), **kwargs)
        if options.get("structure") is not None:
            refuse("a `structure` of heights has no derivative rule", "pass a flat `footprint` or a `size`.")
        output = options.pop("output", None)
        return delivered(picked(function, input, options), input, output)


for name in """
    rank_filter median_filter percentile_filter minimum_filter maximum_filter minimum_filter1d maximum_filter1d
    grey_erosion grey_dilation
""".split():
    by_ranks(getattr(ndimage, name))
