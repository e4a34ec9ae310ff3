"""Routines as one PyTensor `Op`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import Mode, SharedVariable
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable, graph_inputs, node_rewriter
from pytensor.tensor.rewriting.basic import register_specialize

from adjoint.bridges.forms import Spec
from adjoint.bridges.routines import Call, Options, Product, Routine, Value, evaluate, operands_of

Variables = Sequence[Variable]


def _is_inexact(x: Variable) -> bool:
    return np.dtype(x.type.dtype).kind in "fc"


class Adjoint(Op):
    __props__ = ("routine",)

    def __init__(self, routine: Routine) -> None:
        self.routine = routine

    def __str__(self) -> str:
        return f"Adjoint{{{self.routine}}}"

    def make_node(self, *inputs: Variable) -> Apply:
        outputs = [pt.tensor(dtype=spec.dtype.name, shape=spec.shape) for spec in self.routine.outputs]
        return Apply(self, [*map(pt.as_tensor_variable, inputs)], outputs)

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], output_storage: list[list[Any]]) -> None:
        for cell, value in zip(output_storage, evaluate(self.routine, 0, *inputs), strict=True):
            cell[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[_is_inexact(x) and _is_inexact(y) for y in node.outputs] for x in node.inputs]

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> list[Variable]:
        moving = tuple(k for k, x in enumerate(inputs) if _is_inexact(x))
        seeds = [
            y.zeros_like() if isinstance(d.type, DisconnectedType) else d
            for y, d in zip(outputs, output_grads)
            if _is_inexact(y)
        ]
        operands = operands_of(self.routine, inputs, outputs, seeds)
        found = dict(zip(moving, _apply(Product(self.routine, moving, is_reverse=True), operands)))
        return [found[k] if k in found else DisconnectedType()() for k in range(len(inputs))]

    def R_op(self, inputs: Variables, eval_points: Sequence[Variable | None]) -> list[Variable | None]:
        outputs = _apply(self.routine, inputs)
        seeds = {k: t for k, t in enumerate(eval_points) if t is not None and _is_inexact(inputs[k])}
        operands = operands_of(self.routine, inputs, outputs, seeds.values())
        found = iter(_apply(Product(self.routine, tuple(seeds), is_reverse=False), operands))
        return [next(found) if seeds and _is_inexact(y) else None for y in outputs]


def _apply(routine: Routine, inputs: Variables) -> list[Variable]:
    return Adjoint(routine)(*inputs, return_list=True)


@register_specialize
@node_rewriter([Adjoint])
def local_adjoint_only_what_is_read(graph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    """Only the finished graph shows which gradients are wanted, and so whether f should save a pullback."""
    routine, outputs = node.op.routine, node.outputs
    if isinstance(routine, Value):
        readers = [x.op.routine for x, _ in graph.clients[outputs[-1]] if isinstance(x.op, Adjoint)]
        pulls = [x for x in readers if isinstance(x, Product) and x.is_reverse and isinstance(x.inner, Value)]
        better: Routine = Value(routine.call, tuple(sorted({k for x in pulls for k in x.moving})))
    elif routine.is_reverse:
        read = {k: y for k, y in zip(routine.moving, outputs) if graph.clients[y]}
        better, outputs = Product(routine.inner, tuple(read), is_reverse=True), [*read.values()]
    else:
        return None
    return None if better == routine else dict(zip(outputs, _apply(better, node.inputs)))


def _taken(x: Variable) -> tuple[Variable, Spec]:
    x = pt.as_tensor_variable(x)
    return x, Spec(x.type.shape, np.dtype(x.type.dtype))


def _example(x: Variable, spec: Spec) -> np.ndarray:
    """As true as it can be had. The lengths of a PyMC model's variables are often known only from its data."""
    if isinstance(x, Constant):
        return x.data
    if isinstance(x, SharedVariable):
        return x.get_value()
    if None in spec.shape and all(isinstance(y, (Constant, SharedVariable)) for y in graph_inputs([x])):
        spec = spec._replace(shape=tuple(x.shape.eval(mode=Mode("py", "fast_compile"))))
    return spec.example()


def call(f: Callable[..., Any], options: Options, args: Sequence[object], kwargs: dict[str, object]) -> Any:
    made, inputs = Call.of(f, options, (args, kwargs), Variable, _taken)
    if made.form is None:
        made.known = dict(enumerate(map(_example, inputs, made.inputs)))
        form, made.known = made.expected(), {}
        if any(None in x.type.shape or not (_is_inexact(x) or isinstance(x, Constant)) for x in inputs):
            # Other lengths and counts may give other shapes.
            form.specs = {path: x._replace(shape=(None,) * len(x.shape)) for path, x in form.specs.items()}
    return made.expected().build(_apply(Value(made), inputs))
