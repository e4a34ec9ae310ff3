"""Finds the dtype and rank of a pure function's result by calling it on tiny arrays of its own making."""

from __future__ import annotations

import itertools
import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from adjoint.ir.nodes import Atom, Const, Pack, build, is_static, static_value
from adjoint.ir.types import PYTHON_NUMBERS, Number, Other, Seq, Shape, Type, join, type_of_value
from adjoint.ops.type_rules import Outcome, Several, each_type
from adjoint.runtime.sparse import DirectSolver, Pattern

# Each trial gives every unknown length, and every unknown integer, one value. What differs is unknown.
TRIALS = ((1, 1), (2, 2), (3, 0), (3, 1), (4, 1))
LARGE_INTEGER = (2, 6)
"""One more, where an integer is unknown. It may ask for more axes than any operand has, as `ndmin` does."""
MOST_TYPE_CHOICES = 32
GENERATORS = {np.random.Generator: np.random.default_rng, np.random.RandomState: np.random.RandomState}


def _describe(atom: Atom) -> Any:
    """All that a trial depends on, as a tagged tuple that can be a key of the cache."""
    if isinstance(atom, Const):
        return "const", type(atom.value), atom.value
    if isinstance(atom, Pack):
        return "pack", atom.cls, tuple(map(_describe, atom.items))
    return _describe_type(atom.type)


def _describe_type(typ: Type) -> Any:
    if isinstance(typ, Number):
        shape = typ.shape and tuple(d if d == 1 else None for d in typ.shape)
        return "number", typ.scalars, shape, typ.array
    if isinstance(typ, Seq):
        return "seq", _describe_type(typ.item or Number(frozenset({float})))
    if isinstance(typ, Shape):
        return "shape", None if typ.dims is None else len(typ.dims)
    return "other", typ.cls


def _type_sets(description: Any) -> set[frozenset[type]]:
    if description[0] == "pack":
        return set().union(*map(_type_sets, description[2]))
    if description[0] == "seq":
        return _type_sets(description[1])
    return {description[1]} if description[0] == "number" else set()


def _has_unknown_rank(description: Any) -> bool:
    if description[0] == "pack":
        return any(map(_has_unknown_rank, description[2]))
    if description[0] == "seq":
        return _has_unknown_rank(description[1])
    return description == ("shape", None) or (description[0] == "number" and description[2] is None)


def _sample(
    description: Any, types: dict[frozenset[type], type], length: int, integer: int, made: list[np.ndarray]
) -> Any:
    tag, detail = description[:2]
    if tag == "const":
        return description[2]
    if tag == "pack":
        return build(detail, [_sample(item, types, length, integer, made) for item in description[2]])
    if tag == "seq":
        return [_sample(detail, types, length, integer, made) for _ in range(length)]
    if tag == "shape":
        return (length,) * (length if detail is None else detail)
    if tag == "other" and detail in (Pattern, DirectSolver):
        return detail.example(length)
    if tag == "other":
        return GENERATORS[detail](0) if detail in GENERATORS else {str: "1", np.dtype: None}[detail]
    cls, shape, is_array = types[detail], description[2], description[3]
    category = np.dtype(cls).kind
    is_python = cls in PYTHON_NUMBERS and len(detail) > 1  # so it is the other types that an array may have
    if is_array is False or (is_array is None and (shape == () or is_python)):
        return cls(0.5 if category in "fc" else integer)
    shape = (length,) * length if shape is None else tuple(length if d is None else d for d in shape)
    array = np.full(shape, 0.5 if category in "fc" else category == "b", cls)
    if category in "fc" and len(shape) >= 2:
        array += np.eye(*shape[-2:], dtype=cls) / 4  # so that it can be inverted and factorised
    made.append(array)
    return array


def _type_of_result(result: object) -> Type | Several:
    if isinstance(result, (tuple, list)):
        return Several(type(result), tuple(map(type_of_value, result)))
    return Other(np.dtype) if isinstance(result, np.dtype) else type_of_value(result)


def _join(a: Type | Several, b: Type | Several) -> Type | Several | None:
    if not (isinstance(a, Several) or isinstance(b, Several)):
        return join(a, b)
    if isinstance(a, Several) and isinstance(b, Several) and (a.cls, len(a.items)) == (b.cls, len(b.items)):
        items = [join(x, y) for x, y in zip(a.items, b.items)]
        return None if None in items else Several(a.cls, tuple(items))  # type: ignore[arg-type]
    return None


def _without_rank(typ: Type) -> Type:
    return replace(typ, shape=None, array=typ.array and None) if isinstance(typ, Number) else typ


def _with_mixtures(typ: Type) -> Type:
    """A trial gives operands of one type one type. They may differ, and int64 with float32 is neither."""
    if not isinstance(typ, Number):
        return typ
    pairs = itertools.combinations(typ.scalars - PYTHON_NUMBERS, 2)
    return replace(typ, scalars=typ.scalars | {np.promote_types(*pair).type for pair in pairs})


@lru_cache(maxsize=8192)
def _try(function: Any, args: Any, names: tuple[str, ...]) -> Outcome | None:
    type_sets = list(_type_sets(args))
    choices = list(itertools.islice(itertools.product(*type_sets), MOST_TYPE_CHOICES + 1))
    if len(choices) > MOST_TYPE_CHOICES:
        return None
    trials = (*TRIALS, LARGE_INTEGER) if any(int in types for types in type_sets) else TRIALS
    typ: Any = None
    shares, successes = False, 0
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Before NumPy 2.4, `math.exp` takes an array of one element. No rule gives its cotangent that shape.
        warnings.filterwarnings("error", "Conversion of an array with ndim > 0")
        for choice, (length, integer) in itertools.product(choices, trials):
            made: list[np.ndarray] = []
            try:
                values = _sample(args, dict(zip(type_sets, choice)), length, integer, made)
                count = len(values) - len(names)
                result = function(*values[:count], **dict(zip(names, values[count:])))
            except Exception:
                continue
            found = _type_of_result(result)
            typ, successes = found if typ is None else _join(typ, found), successes + 1
            if typ is None:
                return None
            parts = [
                x for x in (result if isinstance(found, Several) else [result]) if isinstance(x, np.ndarray)
            ]
            shares |= any(np.may_share_memory(x, y) for k, x in enumerate(parts) for y in (*made, *parts[:k]))
            shares |= any(not x.flags.writeable or any(x is y or x.base is y for y in made) for x in parts)
    if typ is None or (isinstance(typ, Several) and successes < 2):
        return None
    typ = each_type(_with_mixtures, typ) if len(choices) > 1 else typ
    return Outcome(each_type(_without_rank, typ) if _has_unknown_rank(args) else typ, shares)


def by_example(function: object, args: list[Atom], kwargs: dict[str, Atom]) -> Outcome | None:
    """None if no trial succeeds, or if they disagree about more than lengths."""
    description = _describe(Pack(tuple, (*args, *kwargs.values())))
    try:
        return _try(function, description, tuple(kwargs))
    except TypeError:  # a constant that cannot be hashed
        return None


def returns_operand(function: Any, args: list[Atom], kwargs: dict[str, Atom]) -> bool:
    """Whether a conversion has nothing to do for this dtype and rank, and so returns the very array that it is given.

    The examples are as awkward as can be: read-only, not square, with gaps, and full of NaN.
    """
    typ, rest = args[0].type, [*args[1:], *kwargs.values()]
    if not (
        isinstance(typ, Number)
        and typ.array
        and typ.rank
        and typ.rank <= 6
        and len(typ.dtypes) == 1
        and all(map(is_static, rest))
    ):
        return False
    (dtype,) = typ.dtypes
    for length in (0, 1, 2, 3):
        shape = (2 * length, *[length + 1] * (typ.rank - 1))
        x = np.full(shape, np.nan if dtype.kind in "fc" else 1, dtype)[::-2]
        x.flags.writeable = False
        try:
            with warnings.catch_warnings(action="error"):
                found = function(
                    x, *map(static_value, args[1:]), **{k: static_value(v) for k, v in kwargs.items()}
                )
        except Exception:
            return False
        if found is not x:
            return False
    return True
