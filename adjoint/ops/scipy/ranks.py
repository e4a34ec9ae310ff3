"""The filters of scipy.ndimage that pick one value from each window: medians, extremes and flat morphology.

What they pick depends only on the order of the values. So SciPy filters the ranks, with all its options, and the
ranks that come out say where each value is from.
"""

import inspect
from typing import Any

import numpy as np
from scipy import ndimage

from adjoint.errors import refuse
from adjoint.ops.numpy.selection import put_back
from adjoint.ops.registry import composite, decline, primitive
from adjoint.ops.scipy.ndimage import delivered
from adjoint.ops.ties import Site, repeats
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Outcome

FILLED = ("constant", "grid-constant")


def picked(x: Any, cval: Any, function: Any, /, **options: Any) -> Any:
    return function(x, cval=cval, **options)


def candidates(x: Any, cval: Any, mode: Any) -> Any:
    modes = [mode] if mode is None or isinstance(mode, str) else mode
    return np.append(x, cval) if any([m in FILLED for m in modes]) else np.ravel(x)


def sources(x: Any, cval: Any, function: Any, /, **options: Any) -> Any:
    """The flat index of each value of the result. `cval` comes after x."""
    values = candidates(x, cval, options.get("mode"))
    if options.get("structure") is not None:
        refuse("a `structure` of heights has no derivative rule", "pass a flat `footprint` or a `size`.")
    if np.isnan(values).any():
        refuse("a filter that sorts is given NaN, which has no order", "fill the gaps first.")
    order = np.argsort(values, kind="stable")
    ranks = np.argsort(order)
    return order[picked(ranks[: x.size].reshape(x.shape), ranks[-1], function, **options)]


def by_pixels(d: Any, ans: Any, x: Any, cval: Any, function: Any, /, **options: Any) -> Any:
    whole = put_back(d, np.append(x, cval), sources(x, cval, function, **options), None)
    return np.reshape(whole[:-1], x.shape)


def by_fill(d: Any, ans: Any, x: Any, cval: Any, function: Any, /, **options: Any) -> Any:
    return np.sum(np.where(sources(x, cval, function, **options) == x.size, d, 0))


def along_pixels(t: Any, ans: Any, x: Any, cval: Any, function: Any, /, **options: Any) -> Any:
    return np.take(np.pad(np.ravel(t), (0, 1)), sources(x, cval, function, **options))


def along_fill(t: Any, ans: Any, x: Any, cval: Any, function: Any, /, **options: Any) -> Any:
    return np.where(sources(x, cval, function, **options) == x.size, t, 0)


primitive(
    picked,
    [by_pixels, by_fill],
    [along_pixels, along_fill],
    tie=Site(lambda ans, x, cval, function, mode=None, **options: repeats(ans, candidates(x, cval, mode))),
    traits=Trait.STATIC | Trait.FRESH,
    type=lambda trial, args, kwargs: Outcome(args[0].type, False),
)


def by_ranks(function: Any) -> None:
    names = tuple(inspect.signature(function).parameters)[1:]

    @composite(function, writes=True)
    def definition(input: Any, *args: Any, **kwargs: Any) -> Any:
        input, options = np.asarray(input), dict(zip(names, args), **kwargs)
        output, cval = options.pop("output", None), options.pop("cval", 0.0)
        result = picked(input, cval, function, **options)
        if output is None:
            return result
        decline("a filter that sorts is given an `output`")  # for constants, SciPy computes in its dtype
        return delivered(result, input, output)


for name in """
    rank_filter median_filter percentile_filter minimum_filter maximum_filter minimum_filter1d maximum_filter1d
    grey_erosion grey_dilation
""".split():
    by_ranks(getattr(ndimage, name))
