"""Functions whose result is piecewise constant or not a float. They take differentiated values freely."""

import cmath
import math
import operator

import numpy as np

from adjoint.ops.registry import ATTRIBUTES, METHODS, available, constant, methods

constant(
    *available(operator, "lt le gt ge eq ne not_ truth floordiv and_ or_ xor invert lshift rshift index")
)
constant(int, bool, round, len)
constant(
    *available(math, "floor ceil trunc isnan isinf isfinite isclose factorial comb perm gcd lcm isqrt ulp")
)
constant(*available(cmath, "isnan isinf isfinite isclose"))
constant(
    *available(
        np,
        """
        shape ndim size result_type iscomplexobj isrealobj isscalar iscomplex isreal can_cast issubdtype
        finfo iinfo dtype promote_types broadcast_shapes shares_memory may_share_memory iterable
        zeros ones empty zeros_like ones_like empty_like eye identity tri indices ix_
        floor ceil trunc rint round around fix signbit floor_divide spacing
        less less_equal greater greater_equal equal not_equal isclose allclose array_equal array_equiv
        isnan isinf isfinite isposinf isneginf logical_and logical_or logical_xor logical_not isin
        bitwise_and bitwise_or bitwise_xor invert left_shift right_shift gcd lcm
        all any count_nonzero argmax argmin nanargmax nanargmin argsort argpartition lexsort
        nonzero flatnonzero argwhere searchsorted digitize unravel_index ravel_multi_index
        diag_indices diag_indices_from tril_indices triu_indices tril_indices_from triu_indices_from
        int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool_
        hanning hamming blackman bartlett
        min_scalar_type common_type isfortran isdtype bitwise_count packbits unpackbits
        intc uintc intp uintp longlong ulonglong
        """,
    )
)
constant(np.linalg.matrix_rank)
for ufunc in (np.logical_and, np.logical_or, np.logical_xor):
    constant(ufunc.outer, ufunc.reduce, ufunc.accumulate)
methods("all", "any", "argmax", "argmin", "argsort", "argpartition", "nonzero", "round", "searchsorted")
METHODS.update(is_integer=float.is_integer)
constant(float.is_integer)
ATTRIBUTES.update(shape=np.shape, ndim=np.ndim, size=np.size, dtype=np.result_type)
