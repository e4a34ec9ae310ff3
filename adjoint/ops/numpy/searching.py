"""Functions that give indices."""

from dataclasses import replace
from typing import Any

import numpy as np

from adjoint.ir.nodes import Atom
from adjoint.ir.types import Number
from adjoint.ops import batching, expansions
from adjoint.ops.numpy.reductions import shared_extreme
from adjoint.ops.numpy.selection import on_axis
from adjoint.ops.numpy.sorting import batched_sort
from adjoint.ops.registry import constant, like, methods, without_rule
from adjoint.ops.ties import ZERO_TEST, Site, repeats
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Outcome, Several, Trial
from adjoint.runtime import language

INDICES = Trait.STATIC_TYPE | Trait.DENSE


def shared_largest(ans: Any, a: Any, axis: Any = None, **options: Any) -> Any:
    return shared_extreme(np.max(a, axis), a, axis)


def shared_least(ans: Any, a: Any, axis: Any = None, **options: Any) -> Any:
    return shared_extreme(np.min(a, axis), a, axis)


def on_edge(ans: Any, a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    edges, index = (
        np.asarray(a) if sorter is None else np.take(a, sorter),
        ans - 1 if side == "right" else ans,
    )
    return edges[np.minimum(index, len(edges) - 1)] == v if len(edges) else np.less(v, v)


def from_edges(x: Any, bins: Any, right: Any = False) -> Any:
    edges = np.sort(bins)
    after = np.searchsorted(edges, x)
    return (
        np.minimum(*(abs(np.take(edges, k, mode="clip") - x) for k in (after - 1, after)))
        if len(edges)
        else 0.0
    )


def digitize_in_kernel(x: Any, bins: Any, right: Any = False) -> Any:
    bins = np.asarray(bins)
    if not np.all(bins[1:] >= bins[:-1]):
        raise ValueError
    return np.searchsorted(bins, x, "left" if right else "right")


for function, locate in ((np.argmax, shared_largest), (np.argmin, shared_least)):
    constant(
        function,
        tie=Site(locate, steers=True),
        traits=INDICES,
        batch=batching.along_axis,
        series=expansions.ON_RANKS,
    )
constant(np.argsort, tie=Site(repeats), traits=INDICES, batch=batched_sort, series=expansions.ON_RANKS)
constant(np.argpartition, np.nanargmax, np.nanargmin, tie=Site(repeats), traits=INDICES)
without_rule(language.sorted_order, tie=Site(repeats))
constant(np.lexsort, tie=None, traits=INDICES)
constant(np.searchsorted, tie=Site(on_edge, steers=True), traits=INDICES)
constant(
    np.digitize,
    tie=Site(lambda ans, x, bins, right=False: np.isin(x, bins), steers=True, margin=from_edges),
    traits=INDICES,
    kernel=digitize_in_kernel,
)


def argwhere_in_kernel(a: Any) -> Any:
    return np.stack(np.nonzero(a), 1)


constant(np.nonzero, np.flatnonzero, tie=ZERO_TEST, traits=INDICES, series=expansions.ON_SIGNS)
like(np.nonzero, np.count_nonzero, batch=batching.over_axes)
constant(np.argwhere, tie=ZERO_TEST, traits=INDICES, kernel=argwhere_in_kernel)
methods("argmax", "argmin", "argsort", "argpartition", "nonzero", "searchsorted")


# Patterns of indices


def open_mesh(trial: Trial, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
    """Each result of `np.ix_` lies along its own axis."""
    if (outcome := trial(args)) is None or not isinstance(outcome.type, Several):
        return outcome
    parts = [typ for typ in outcome.type.items if isinstance(typ, Number)]
    shapes = [tuple(None if j == k else 1 for j in range(len(parts))) for k in range(len(parts))]
    return replace(outcome, type=Several(tuple, tuple(replace(t, shape=s) for t, s in zip(parts, shapes))))


def ix_in_kernel(*args: Any) -> Any:
    parts = [np.asarray(x) for x in args]
    parts = [np.flatnonzero(x) if x.dtype == np.bool_ else x for x in parts]
    return tuple([on_axis(parts[k], k, len(parts)) for k in range(len(parts))])


def diag_indices_in_kernel(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * ndim


def tril_indices_in_kernel(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.arange(n)[:, None] + k >= np.arange(n if m is None else m))


def triu_indices_in_kernel(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.arange(n)[:, None] + k <= np.arange(n if m is None else m))


constant(np.ix_, tie=None, traits=INDICES, type=open_mesh, kernel=ix_in_kernel)
constant(np.diag_indices, tie=None, traits=INDICES, kernel=diag_indices_in_kernel)
constant(np.tril_indices, tie=None, traits=INDICES, kernel=tril_indices_in_kernel)
constant(np.triu_indices, tie=None, traits=INDICES, kernel=triu_indices_in_kernel)
constant(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from, tie=None, traits=INDICES)
constant(np.indices, np.unravel_index, np.ravel_multi_index, tie=None, traits=INDICES)
