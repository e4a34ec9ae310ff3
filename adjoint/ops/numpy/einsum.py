"""`np.einsum`, as a sequence of matrix products.

The plan depends only on the subscripts and the ranks, so it is made once, by functions with no derivative.
"""

import functools
import itertools
import string
from typing import Any

import numpy as np

from adjoint.ops.numpy.products import contract, permuted
from adjoint.ops.registry import composite, constant, linear
from adjoint.ops.traits import Trait
from adjoint.runtime.arrays import expand, scatter

LETTERS = string.ascii_uppercase + string.ascii_lowercase


def spell(sublists: Any, has_output: bool) -> str:
    """The subscripts that `einsum(a, [0, 1], b, [1, 2])` stands for."""
    terms = ["".join("..." if k is ... else LETTERS[k] for k in sublist) for sublist in sublists]
    return ",".join(terms[:-1]) + "->" + terms[-1] if has_output else ",".join(terms)


def parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """One letter for each axis of each operand, and of the result."""
    np.einsum(subscripts, *[np.zeros((1,) * rank) for rank in ranks])  # NumPy's own errors
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks)]
    spare = "".join(c for c in LETTERS if c not in subscripts)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(c for c in LETTERS if inputs.count(c) == 1)
    terms = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, hidden)]
    return terms, output.replace("...", spare)


def among(labels: str, wanted: str) -> str:
    return "".join(c for c in dict.fromkeys(labels) if c in wanted)


def positions(term: str, labels: str) -> tuple[int, ...]:
    return tuple(map(term.index, labels))


def survivors(terms: list[str], output: str, *chosen: int) -> str:
    """The labels of the chosen terms that something else still needs."""
    others = "".join(term for k, term in enumerate(terms) if k not in chosen)
    return among("".join(terms[k] for k in chosen), others + output)


@functools.lru_cache(maxsize=1024)
def plan(subscripts: str, ranks: tuple[int, ...]) -> Any:
    """What to do to each operand alone, then to which pairs, and the order of the result's axes."""
    terms, output = parse(subscripts, ranks)
    alone = []
    for k, term in enumerate(terms):
        distinct = among(term, term)
        terms[k] = survivors(terms, output, k)
        unused = tuple(axis for axis, c in enumerate(distinct) if c not in terms[k])
        alone.append((positions(distinct, term) if distinct != term else None, unused))
    steps = []
    while len(terms) > 1:
        pairs = itertools.combinations(range(len(terms)), 2)
        i, j = min(pairs, key=lambda pair: len(survivors(terms, output, *pair)))
        a, b, kept = terms[i], terms[j], survivors(terms, output, i, j)
        stacked = among(among(a, b), kept)
        summed = "".join(c for c in a if c not in kept)
        rows, columns = "".join(c for c in a if c not in b), "".join(c for c in b if c not in a)
        orders = positions(a, stacked + rows + summed), positions(b, stacked + summed + columns)
        steps.append((i, j, *orders, len(stacked), len(summed)))
        terms = [term for k, term in enumerate(terms) if k not in (i, j)] + [stacked + rows + columns]
    return tuple(alone), tuple(steps), positions(terms[0], output)


constant(spell, plan, tie=None, traits=Trait.STATIC_TYPE)


def merge_axes(a: Any, labels: tuple[int, ...]) -> Any:
    """The diagonal along the axes with equal labels. Unlike `np.diagonal`, it is a writable view."""
    return np.einsum(a, list(labels), list(range(max(labels) + 1)))


def merge_axes_transpose(d: Any, ans: Any, a: Any, labels: tuple[int, ...]) -> Any:
    grid = np.indices(np.shape(d), sparse=True)
    return scatter(d, tuple([grid[k] for k in labels]), np.shape(a))


linear(merge_axes, merge_axes_transpose, traits=Trait.STATIC)


def prepared(a: Any, labels: Any, unused: tuple[int, ...], arrays: Any) -> Any:
    merged = a if labels is None else merge_axes(a, labels)
    return np.sum(merged, unused, np.result_type(*arrays)) if unused else merged


def multiply_pair(a: Any, b: Any, stacked: int, summed: int) -> Any:
    """`a` has the axes (stacked, rows, summed), and `b` has (stacked, summed, columns)."""
    rows, columns = np.ndim(a) - stacked - summed, np.ndim(b) - stacked - summed
    if summed == 0:
        left = a[(..., *(None,) * columns)] if columns else a
        return left * (b[(slice(None),) * stacked + (None,) * rows] if rows and stacked else b)
    if stacked and rows == 0 and columns == 0:  # many short dot products gain nothing from BLAS
        return np.sum(a * b, tuple(range(stacked, stacked + summed)))
    of_a, of_b = np.shape(a)[stacked + rows :], np.shape(b)[stacked : stacked + summed]
    if of_a != of_b:  # einsum broadcasts the summed axes too, and matmul does not
        both = np.broadcast_shapes(of_a, of_b)
        a = expand(a, np.shape(a)[: stacked + rows] + both)
        b = expand(b, np.shape(b)[:stacked] + both + np.shape(b)[stacked + summed :])
    return contract(a, b, stacked, summed)


@composite(np.einsum)
def einsum(*operands: Any, dtype: Any = None, optimize: Any = False) -> Any:
    """`optimize` chooses only the order of the products, and the plan has an order of its own."""
    if isinstance(operands[0], str):
        subscripts, given = operands[0], operands[1:]
    else:
        has_output = len(operands) % 2 == 1
        subscripts = spell(operands[1::2] + (operands[-1:] if has_output else ()), has_output)
        given = operands[:-1:2]
    arrays = [np.asarray(a) for a in given]
    common = np.result_type(*arrays) if dtype is None else dtype  # integers are not summed as integers
    arrays = [np.asarray(a, common) for a in arrays]
    alone, steps, order = plan(subscripts, tuple([a.ndim for a in arrays]))
    terms = [prepared(arrays[k], alone[k][0], alone[k][1], arrays) for k in range(len(arrays))]
    for i, j, of_a, of_b, stacked, summed in steps:
        product = multiply_pair(permuted(terms[i], of_a), permuted(terms[j], of_b), stacked, summed)
        terms = [terms[k] for k in range(len(terms)) if k != i and k != j] + [product]
    return permuted(terms[0], order) if order else terms[0][()]
