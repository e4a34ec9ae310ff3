"""The formulas of rotations. A quaternion is the last axis of an array, with its scalar part last.

Sines and arctangents are written as hypergeometric functions of a square, so they are smooth at the identity.
"""

import functools
from typing import Any

import numpy as np
from scipy import special

from adjoint.errors import refuse
from adjoint.ops.registry import constant, primitive
from adjoint.ops.traits import Trait
from adjoint.ops.type_rules import Outcome
from adjoint.runtime.special import frozen


@functools.cache
def _tables() -> dict[str, np.ndarray]:
    product, conjugate = np.zeros((4, 4, 4)), np.array([-1.0, -1.0, -1.0, 1.0])
    product[3] = product[:, 3] = np.eye(4)
    product[:3, :3, :3], product[:3, :3, 3] = np.cross(np.eye(3)[:, None], np.eye(3)), -np.eye(3)
    matrix = np.einsum("ick,kjr,j->ijrc", product, product, conjugate)[..., :3, :3]
    form = (matrix + matrix.swapaxes(0, 1)).reshape(16, 9).T / 2
    return dict(product=product.reshape(16, 4), matrix=matrix.reshape(16, 9), form=form)


def table(name: str) -> np.ndarray:
    """The coefficients of a bilinear map, with a row for each pair of components."""
    return _tables()[name].copy()


constant(table, tie=None, traits=Trait.STATIC | Trait.FRESH)


def conjugate(q: Any) -> Any:
    return q * np.array([-1.0, -1.0, -1.0, 1.0])


def dot(a: Any, b: Any) -> Any:
    return np.sum(a * b, -1, keepdims=True)


def length(a: Any) -> Any:
    return np.sqrt(dot(a, a))


def unit(a: Any) -> Any:
    return a / length(a)


def outer(a: Any, b: Any) -> Any:
    return a[..., :, None] * b[..., None, :]


def product(p: Any, q: Any) -> Any:
    pairs = outer(p, q)
    return np.reshape(pairs, (*pairs.shape[:-2], 16)) @ table("product")


def matrix_of(q: Any) -> Any:
    return np.reshape(np.reshape(outer(q, q), (*q.shape[:-1], 16)) @ table("matrix"), (*q.shape[:-1], 3, 3))


def form_of(matrix: Any) -> Any:
    """The quadratic form whose value at q is `sum(matrix * matrix_of(q))`."""
    stack = matrix.shape[:-2]
    return np.reshape(np.reshape(matrix, (*stack, 9)) @ table("form"), (*stack, 4, 4))


def confined(form: Any, u: Any, v: Any) -> Any:
    """A form whose maximum is this one's among the rotations that take the unit vector v to u. Those span a plane."""
    plane = (np.eye(4) + form_of(outer(u, v))) / 2
    return plane @ (form + 2 * np.linalg.norm(frozen(form)) * np.eye(4)) @ plane


def turned(q: Any, vectors: Any) -> Any:
    return vectors @ matrix_of(q).T if q.ndim == 1 else np.sum(matrix_of(q) * vectors[..., None, :], -1)


def canonical(q: Any) -> Any:
    """With the first of w, x, y and z that is not 0 made positive."""
    return q * np.sign(dot(np.sign(frozen(q)), np.array([4.0, 2.0, 1.0, 8.0])))


def exponential(rotvec: Any) -> Any:
    z = dot(rotvec, rotvec) / -16
    return np.concatenate([0.5 * special.hyp0f1(1.5, z) * rotvec, special.hyp0f1(0.5, z)], -1)


def logarithm(q: Any) -> Any:
    """The length of p is the tangent of a quarter of the angle."""
    q = canonical(q)
    p = q[..., :3] / (length(q) + q[..., 3:])
    return 4 * special.hyp2f1(0.5, 1.0, 1.5, -dot(p, p)) * p


def about_axes(axes: Any, angles: Any) -> Any:
    """Turns about each of these fixed unit vectors, in order."""
    sines, cosines = np.sin(angles / 2), np.cos(angles / 2)
    turns = np.concatenate([sines[..., None] * axes, cosines[..., None]], -1)
    q = turns[..., 0, :]
    for k in range(1, len(axes)):
        q = product(turns[..., k, :], q)
    return q


# Results that SciPy finds, and whose derivatives follow from the equations that they solve


def solved(matrix: Any, vector: Any) -> Any:
    return np.linalg.solve(matrix, vector[..., None])[..., 0]


def leading(form: Any, q: Any) -> Any:
    """`q`, which is the eigenvector of the largest eigenvalue of a symmetric matrix. The others may be equal."""
    values = np.linalg.eigvalsh(form)
    if np.any(values[..., -1] - values[..., -2] <= 1e-9 * np.abs(values[..., -1])):
        refuse("the rotation that fits best is not unique", "give data that determine it.")
    return q.copy()


def leading_change(form: Any, q: Any, force: Any) -> Any:
    value = dot(q, np.sum(form * q[..., None, :], -1))[..., None]
    return solved(value * (np.eye(4) + outer(q, q)) - form, force - q * dot(q, force))


def angles_of(q: Any, axes: Any, angles: Any) -> Any:
    """`angles`, for which `about_axes(axes, angles)` is the rotation q."""
    if np.any(np.abs(np.linalg.det(spins(axes, angles))) < 1e-6):
        cause = "the Euler angles of a rotation are differentiated at gimbal lock, where they jump"
        refuse(cause, "use another sequence of axes, or `as_rotvec`.")
    return angles.copy()


def spins(axes: Any, angles: Any) -> Any:
    """Its rows are the angular velocities that the three angles give."""
    second = turned(about_axes(axes[2:], angles[..., 2:]), axes[1])
    first = turned(about_axes(axes[1:], angles[..., 1:]), axes[0])
    return np.stack([first, second, np.broadcast_to(axes[2], first.shape)], -2)


def angles_jvp(t: Any, ans: Any, q: Any, axes: Any, angles: Any) -> Any:
    velocity = 2 * product(t, conjugate(q))[..., :3] / dot(q, q)
    return solved(np.swapaxes(spins(axes, ans), -1, -2), velocity)


def angles_vjp(d: Any, ans: Any, q: Any, axes: Any, angles: Any) -> Any:
    torque = solved(spins(axes, ans), d) @ np.eye(3, 4)
    return 2 * product(torque, q) / dot(q, q)


def like_last(trial: Any, args: Any, kwargs: Any) -> Outcome:
    return Outcome(args[-1].type, False)


primitive(
    leading,
    [lambda d, ans, form, q: outer(leading_change(form, ans, d), ans)],
    [lambda t, ans, form, q: leading_change(form, ans, np.sum(t * ans[..., None, :], -1))],
    tie=None,
    traits=Trait.STATIC | Trait.FRESH,
    type=like_last,
)
primitive(angles_of, [angles_vjp], [angles_jvp], tie=None, traits=Trait.STATIC | Trait.FRESH, type=like_last)
