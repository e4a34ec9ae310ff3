"""Routines as one `torch.autograd.Function`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from adjoint.bridges.forms import Spec
from adjoint.bridges.routines import Call, Options, Product, Routine, Value, evaluate, operands_of

Tensors = Sequence[torch.Tensor]
SETTINGS = 2
"""The routine and the number of batch axes come before the tensors."""


def _is_inexact(x: torch.Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def _apply(routine: Routine, depth: int, tensors: Tensors) -> Tensors:
    if isinstance(routine, Value) and torch.is_grad_enabled():
        saving = (k for k, x in enumerate(tensors) if x.requires_grad or k in routine.saving)
        routine = Value(routine.call, tuple(saving))
    return Adjoint.apply(routine, depth, *tensors)


def _product(ctx: Any, moving: list[int], seeds: Tensors, is_reverse: bool) -> Tensors:
    *inputs, last = ctx.saved_tensors
    product = Product(ctx.routine, tuple(moving), is_reverse)
    return _apply(product, ctx.depth, operands_of(ctx.routine, inputs, [last], seeds))


class Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(routine: Routine, depth: int, *tensors: torch.Tensor) -> Tensors:
        with torch.enable_grad():  # or NumPy would quietly take a parameter that f reads for a constant
            arrays = evaluate(routine, depth, *(x.numpy(force=True) for x in tensors))
        if isinstance(routine, Value):  # autograd frees the ticket once there can be no more backward passes
            weakref.finalize(arrays[-1], routine.call.forget)
        device = max((x.device for x in tensors), key=lambda device: device.type != "cpu", default="cpu")
        outputs = [torch.from_numpy(x) for x in arrays]
        count = len(outputs) - isinstance(routine, Value)
        return *(x.to(device) for x in outputs[:count]), *outputs[count:]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
        ctx.routine, ctx.depth, *tensors = inputs
        saved = *tensors, output[-1] if isinstance(ctx.routine, Value) else None
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)  # a tangent of zeros would have its argument differentiated
        ctx.mark_non_differentiable(*(y for y in output if not _is_inexact(y)))
        ctx.count = len(output)
        ctx.floats = {k: (y.shape, y.dtype, y.device) for k, y in enumerate(output) if _is_inexact(y)}

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        needed = ctx.needs_input_grad[SETTINGS:]
        moving = [k for k, is_needed in enumerate(needed) if is_needed]
        seeds = [
            torch.zeros(shape, dtype=dtype, device=device) if (d := cotangents[k]) is None else d
            for k, (shape, dtype, device) in ctx.floats.items()
        ]
        inputs = ctx.saved_tensors
        found = {
            k: d.sum_to_size(inputs[k].shape).to(inputs[k].device)
            for k, d in zip(moving, _product(ctx, moving, seeds, is_reverse=True))
        }
        return *[None] * SETTINGS, *map(found.get, range(len(needed)))

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        seeds = {k: t for k, t in enumerate(tangents[SETTINGS:]) if t is not None and _is_inexact(t)}
        found = _product(ctx, [*seeds], [*seeds.values()], is_reverse=False) if ctx.floats else ()
        return tuple(map(dict(zip(ctx.floats, found)).get, range(ctx.count)))

    @staticmethod
    def vmap(
        info: object, axes: Sequence[int | None], routine: Routine, depth: int, *tensors: torch.Tensor
    ) -> tuple[Tensors, int]:
        pairs = zip(tensors, axes[SETTINGS:])
        return _apply(routine, depth + 1, [x[None] if k is None else x.movedim(k, 0) for x, k in pairs]), 0


def _taken(x: torch.Tensor) -> tuple[torch.Tensor, Spec]:
    x = x.float() if x.dtype is torch.bfloat16 else x  # NumPy has no such type
    return x, Spec(tuple(x.shape), np.dtype(str(x.dtype).removeprefix("torch.")))


def call(f: Callable[..., Any], options: Options, args: Sequence[object], kwargs: dict[str, object]) -> Any:
    if torch.compiler.is_compiling():  # it would trace f, and the compiler too
        return torch.compiler.disable(call)(f, options, args, kwargs)
    made, tensors = Call.of(f, options, (args, kwargs), torch.Tensor, _taken)
    outputs = _apply(Value(made), 0, tensors)
    return made.expected().build(outputs)
