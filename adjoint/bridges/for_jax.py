"""Routines as one JAX primitive. `custom_jvp` and `custom_vjp` would each give only one mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray, Tracer
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, partial_eval

from adjoint.bridges.forms import Spec
from adjoint.bridges.routines import (
    Call,
    Options,
    Product,
    Routine,
    Value,
    batch_shape,
    evaluate,
    operands_of,
)
from adjoint.errors import UsageError

Arrays = Sequence[jax.Array]
primitive = Primitive("adjoint")
primitive.multiple_results = True


@primitive.def_impl
def _eagerly(*arrays: jax.Array, routine: Routine, depth: int) -> Arrays:
    """With no callback, f's exceptions keep their class, and no shapes are needed beforehand."""
    return [jnp.asarray(x) for x in evaluate(routine, depth, *arrays)]


@primitive.def_abstract_eval
def _shapes(*arrays: Any, routine: Routine, depth: int) -> list[ShapedArray]:
    batch = batch_shape([x.shape for x in arrays], depth)
    return [ShapedArray(batch + x.shape, jax.dtypes.canonicalize_dtype(x.dtype)) for x in routine.outputs]


def _by_callback(*arrays: jax.Array, routine: Routine, depth: int) -> Arrays:
    shapes = _shapes(*arrays, routine=routine, depth=depth)
    return jax.pure_callback(functools.partial(evaluate, routine, depth), shapes, *arrays)


def _jvp(primals: Arrays, tangents: Sequence[Any], *, routine: Routine, depth: int) -> tuple[Arrays, Any]:
    seeds = {k: t for k, t in enumerate(tangents) if type(t) is not ad.Zero and t.dtype != jax.dtypes.float0}
    # JAX puts tangents off when it means to transpose them. A wrong guess costs only another run of f.
    if isinstance(routine, Value) and any(isinstance(t, partial_eval.JaxprTracer) for t in seeds.values()):
        routine = Value(routine.call, tuple(sorted({*seeds, *routine.saving})))
    outputs = primitive.bind(*primals, routine=routine, depth=depth)
    found = {}
    if seeds and (floats := [k for k, spec in enumerate(routine.outputs) if spec.is_inexact]):
        product = Product(routine, tuple(seeds), is_reverse=False)
        operands = operands_of(routine, primals, outputs, seeds.values())
        found = dict(zip(floats, primitive.bind(*operands, routine=product, depth=depth)))
    zeros = (ad.Zero(jax.typeof(y).to_tangent_aval()) for y in outputs)
    return outputs, [found.get(k, zero) for k, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *operands: Any, routine: Routine, depth: int) -> list[Any]:
    if isinstance(routine, Value) or any(map(ad.is_undefined_primal, operands[: len(routine.inner.inputs)])):
        raise UsageError(
            f"{routine} is not known to be linear, so it has no transpose\nWay out: use `jax.vjp`."
        )
    count = len(routine.inner.inputs)
    # JAX's cotangents are the conjugates of adjoint's.
    seeds = [jnp.conj(ad.instantiate_zeros(d)) for d in cotangents]
    found = primitive.bind(*operands[:count], *seeds, operands[-1], routine=routine.transposed, depth=depth)
    results: list[Any] = [None] * len(operands)
    for k, d in enumerate(found, count):
        if ad.is_undefined_primal(operands[k]):
            shared = [axis for axis in range(depth) if operands[k].aval.shape[axis] != d.shape[axis]]
            results[k] = jnp.conj(d.sum(shared, keepdims=True) if shared else d)
    return results


def _batch(arrays: Arrays, axes: Sequence[int | None], *, routine: Routine, depth: int) -> tuple[Arrays, Any]:
    moved = [jnp.expand_dims(x, 0) if k is None else jnp.moveaxis(x, k, 0) for x, k in zip(arrays, axes)]
    outputs = primitive.bind(*moved, routine=routine, depth=depth + 1)
    return outputs, [0] * len(outputs)


mlir.register_lowering(primitive, mlir.lower_fun(_by_callback, multiple_results=True))
ad.primitive_jvps[primitive] = _jvp
ad.primitive_transposes[primitive] = _transpose
batching.primitive_batchers[primitive] = _batch


def _taken(x: jax.Array) -> tuple[jax.Array, Spec]:
    if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
        x = jax.random.key_data(x)  # which can seed a NumPy generator
    elif x.dtype == jnp.bfloat16:
        x = x.astype(np.float32)
    return x, Spec(x.shape, np.dtype(x.dtype))


def call(f: Callable[..., Any], options: Options, args: Sequence[object], kwargs: dict[str, object]) -> Any:
    made, arrays = Call.of(f, options, (args, kwargs), jax.Array, _taken)
    made.known = {k: x for k, x in enumerate(arrays) if not isinstance(x, Tracer)}
    outputs = primitive.bind(*arrays, routine=Value(made), depth=0)
    return made.expected().build(outputs)
