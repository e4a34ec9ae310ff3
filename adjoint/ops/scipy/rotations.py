"""scipy.spatial.transform.Rotation. One that is differentiated is of a subclass, which shows its quaternion.

Each value comes from SciPy's own method, and its derivative from a formula in `quaternions`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from adjoint.errors import refuse
from adjoint.ops.registry import composite
from adjoint.ops.scipy import quaternions as formulas
from adjoint.ops.scipy.precision import library_value, own_value
from adjoint.ops.scipy.quaternions import conjugate, dot, length, product, unit
from adjoint.runtime.special import frozen

SHEARED = np.array([[1.0, 0.5, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
ORTHOGONALISES = bool(abs(Rotation.from_matrix(SHEARED).magnitude() - np.arctan(0.25)) < 1e-9)
"""Whether `from_matrix` finds the nearest rotation, as later versions of SciPy do."""
TAKES_ROWS = not Rotation.from_euler("x", [0.0]).single
"""Whether a vector of angles about one axis makes a stack, as it did before SciPy 1.17."""

KEEPS_LENGTH = bool(Rotation([0, 0, 0, 2.0], normalize=False).inv().as_quat()[3] == 2)
"""Whether an inverse and a first power keep a quaternion's length. Earlier versions of SciPy normalise it."""


def run(name: str, count: int, keywords: tuple[str, ...], *args: Any) -> Any:
    """SciPy's method. The first `count` arguments, and a rotation that results, are quaternions."""
    args = (*[Rotation(q, normalize=False) for q in args[:count]], *args[count:])
    split = len(args) - len(keywords)
    result = getattr(Rotation, name)(*args[:split], **dict(zip(keywords, args[split:])))
    result = result[0] if isinstance(result, tuple) else result
    return result.as_quat() if isinstance(result, Rotation) else result


def scipys(like: Any, name: str, count: int, *args: Any, **options: Any) -> Any:
    """Without a derivative."""
    return library_value(like, run, name, count, tuple(options), *args, *options.values())


def valued(formula: Any, name: str, count: int, *args: Any, **options: Any) -> Any:
    return own_value(scipys(formula, name, count, *args, **options), formula)


def rotation(q: Any) -> Any:
    made = DifferentiatedRotation()
    made.quaternion = q
    return made


def made_by(formula: Any, name: str, count: int, *args: Any, **options: Any) -> Any:
    """A rotation has two quaternions, and the formula may give the other."""
    own = scipys(formula, name, count, *args, **options)
    return rotation(own_value(own, formula * np.sign(dot(own, frozen(formula)))))


def quaternion_of(r: Any) -> Any:
    return r.quaternion if isinstance(r, DifferentiatedRotation) else r.as_quat()


def doubles(x: Any, count: int | None = None) -> Any:
    x = np.asarray(x, np.float64)
    if count is not None and (x.ndim == 0 or x.shape[-1] != count):
        raise ValueError(f"Expected an array whose last axis has length {count}.")
    return x


def in_radians(angles: Any, degrees: Any) -> Any:
    return np.deg2rad(angles) if degrees else angles


def axes_named(seq: str) -> Any:
    return np.eye(3)[["xyz".index(letter) for letter in seq.lower()]]


# Making one


@composite(Rotation.from_quat)
def from_quat(quat: Any, **options: Any) -> Any:
    quat = doubles(quat, 4)
    formula = unit(np.roll(quat, -1, -1) if options.get("scalar_first") else quat)
    return rotation(valued(formula, "from_quat", 0, quat, **options))


@composite(Rotation)
def construct(quat: Any, normalize: Any = True, copy: Any = True, **options: Any) -> Any:
    if normalize:
        return from_quat(quat, **options)
    return rotation(np.roll(doubles(quat, 4), -1 if options.get("scalar_first") else 0, -1))


@composite(Rotation.from_rotvec)
def from_rotvec(rotvec: Any, degrees: Any = False) -> Any:
    rotvec = doubles(rotvec, 3)
    return rotation(
        valued(formulas.exponential(in_radians(rotvec, degrees)), "from_rotvec", 0, rotvec, degrees)
    )


@composite(Rotation.from_mrp)
def from_mrp(mrp: Any) -> Any:
    mrp = doubles(mrp, 3)
    square = dot(mrp, mrp)
    return made_by(np.concatenate([2 * mrp, 1 - square], -1) / (1 + square), "from_mrp", 0, mrp)


def composed(axes: Any, angles: Any, is_intrinsic: Any) -> Any:
    """Turns about moving axes are those about fixed ones, backwards."""
    angles = doubles(np.atleast_1d(angles), len(axes))
    return (
        formulas.about_axes(axes[::-1], angles[..., ::-1])
        if is_intrinsic
        else formulas.about_axes(axes, angles)
    )


@composite(Rotation.from_euler)
def from_euler(seq: Any, angles: Any, degrees: Any = False) -> Any:
    angles = doubles(angles)
    rows = angles[:, None] if TAKES_ROWS and len(seq) == 1 and angles.ndim == 1 else angles
    formula = composed(axes_named(seq), in_radians(rows, degrees), seq.isupper())
    return made_by(formula, "from_euler", 0, seq, angles, degrees)


@composite(Rotation.from_davenport)
def from_davenport(axes: Any, order: Any, angles: Any, degrees: Any = False) -> Any:
    axes, angles = doubles(axes, 3), doubles(angles)
    if axes.ndim > 2:
        refuse("`from_davenport` is given a stack of axes", "make each rotation by itself.")
    rows = angles[:, None] if TAKES_ROWS and axes.size == 3 and angles.ndim == 1 else angles
    formula = composed(unit(np.atleast_2d(axes)), in_radians(rows, degrees), order[:1] == "i")
    return made_by(formula, "from_davenport", 0, axes, order, angles, degrees)


@composite(Rotation.from_matrix)
def from_matrix(matrix: Any, **options: Any) -> Any:
    """SciPy skips the search for the nearest rotation if the matrix is one, but not if it moves away."""
    matrix = doubles(matrix, 3)
    form = formulas.form_of(matrix)
    q = scipys(form[..., 0], "from_matrix", 0, matrix, **options)
    if ORTHOGONALISES and not options.get("assume_valid"):
        return rotation(formulas.leading(form, q))
    is_largest = np.arange(4) == np.argmax(np.diagonal(frozen(form), 0, -2, -1), -1)[..., None]
    return rotation(own_value(q, unit(np.sum((form + np.eye(4)) * is_largest[..., None], -2))))


@composite(Rotation.concatenate)
def concatenate(rotations: Any) -> Any:
    if isinstance(rotations, Rotation):
        return rotation(np.copy(quaternion_of(rotations)))
    return rotation(np.concatenate([np.atleast_2d(quaternion_of(r)) for r in rotations]))


@composite(Rotation.align_vectors)
def align_vectors(a: Any, b: Any, weights: Any = None, return_sensitivity: Any = False) -> Any:
    a, b = np.atleast_2d(doubles(a, 3)), np.atleast_2d(doubles(b, 3))
    weights = np.ones(len(a)) if weights is None else doubles(weights)
    is_exact = np.isinf(weights)
    finite = np.where(is_exact, 0.0, weights)
    if len(a) == 1:  # the shortest turn
        u, v = unit(a[0]), unit(b[0])
        if frozen(u @ v) < -1 + 1e-12:
            refuse("the rotation that fits best is not unique", "give data that determine it.")
        best = made_by(
            unit(np.concatenate([np.cross(v, u), 1 + dot(u, v)])), "align_vectors", 0, a, b, weights
        )
    else:
        form = formulas.form_of((finite * a.T) @ b)
        if np.any(is_exact):
            form = formulas.confined(form, unit(a[np.argmax(is_exact)]), unit(b[np.argmax(is_exact)]))
        best = rotation(formulas.leading(form, scipys(form[0], "align_vectors", 0, a, b, weights)))
    b_turned = formulas.turned(best.quaternion, b)
    distance = np.linalg.norm(np.sqrt(finite)[:, None] * (a - b_turned))
    distance = own_value(library_value(distance, alignment, 1, a, b, weights), distance)
    if not return_sensitivity:
        return best, distance
    own = library_value(a.T @ b, alignment, 2, a, b, weights)
    moments = (
        weights * a.T
    ) @ b_turned  # SciPy's singular values would have no derivative where they are equal
    curvature = np.trace(moments) * np.eye(3) - moments
    return best, distance, own_value(own, np.mean(weights) * np.linalg.inv(curvature))


def alignment(part: int, a: Any, b: Any, weights: Any) -> Any:
    return Rotation.align_vectors(a, b, weights, return_sensitivity=part == 2)[part]


# Using one


def angles(
    self: Any, axes: Any, is_intrinsic: Any, name: str, degrees: Any, *args: Any, **options: Any
) -> Any:
    q = self.quaternion
    own = scipys(q[..., :3], name, 1, q, *args, False, **options)
    if is_intrinsic:
        own = formulas.angles_of(q, axes[::-1], own[..., ::-1])[..., ::-1]
    else:
        own = formulas.angles_of(q, axes, own)
    return np.rad2deg(own) if degrees else own


@dataclass(init=False, repr=False, eq=False)  # which makes it a record, that the specialiser takes apart
class DifferentiatedRotation(Rotation):
    """None of SciPy's own state is set, so each of its methods is replaced or refused."""

    quaternion: Any
    """With `normalize=False` it may leave the unit sphere, and then some of SciPy's results grow with it."""

    def __init__(self) -> None:
        pass

    def as_quat(self, canonical: Any = False, *, scalar_first: Any = False) -> Any:
        return np.roll(
            formulas.canonical(self.quaternion) if canonical else self.quaternion, int(scalar_first), -1
        )

    def as_matrix(self) -> Any:
        return valued(formulas.matrix_of(self.quaternion), "as_matrix", 1, self.quaternion)

    def as_rotvec(self, degrees: Any = False) -> Any:
        rotvec = formulas.logarithm(self.quaternion) * length(self.quaternion)
        return valued(np.rad2deg(rotvec) if degrees else rotvec, "as_rotvec", 1, self.quaternion, degrees)

    def as_mrp(self) -> Any:
        q = self.quaternion * np.where(frozen(self.quaternion[..., 3:]) < 0, -1, 1)
        return valued(q[..., :3] / (1 + q[..., 3:]), "as_mrp", 1, self.quaternion)

    def as_euler(self, seq: Any, degrees: Any = False, **options: Any) -> Any:
        return angles(self, axes_named(seq), seq.isupper(), "as_euler", degrees, seq, **options)

    def as_davenport(self, axes: Any, order: Any, degrees: Any = False, **options: Any) -> Any:
        axes = doubles(axes, 3)
        return angles(self, unit(axes), order[:1] == "i", "as_davenport", degrees, axes, order, **options)

    def magnitude(self) -> Any:
        return valued(
            np.linalg.norm(formulas.logarithm(self.quaternion), axis=-1), "magnitude", 1, self.quaternion
        )

    def apply(self, vectors: Any, inverse: Any = False) -> Any:
        q, vectors = quaternion_of(self), doubles(vectors, 3)
        return valued(
            formulas.turned(conjugate(q) if inverse else q, vectors), "apply", 1, q, vectors, inverse
        )

    def inv(self) -> Any:
        q = self.quaternion
        return made_by(conjugate(q if KEEPS_LENGTH else unit(q)), "inv", 1, q)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, Rotation):
            return NotImplemented
        p, q = quaternion_of(self), quaternion_of(other)
        return rotation(valued(unit(product(p, q)), "__mul__", 2, p, q))

    def __rmul__(self, other: Any) -> Any:
        return rotation(other.as_quat()) * self if isinstance(other, Rotation) else NotImplemented

    def __pow__(self, n: Any, modulus: Any = None) -> Any:
        """SciPy goes through `as_rotvec`, except that it copies for the power 1, and inverts for -1."""
        q, is_copy = quaternion_of(self), np.abs(frozen(n)) == 1
        formula = formulas.exponential(n * np.where(is_copy, 1.0, length(q)) * formulas.logarithm(q))
        formula = formula * np.where(is_copy, length(q), 1.0) if KEEPS_LENGTH else formula
        return made_by(formula, "__pow__", 1, q, n, modulus)

    def mean(self, weights: Any = None, axis: Any = None) -> Any:
        q = quaternion_of(self)
        if axis is not None and (q.ndim > 2 or axis == ()):
            refuse(
                "differentiated rotations are averaged along an `axis`",
                "take the mean of each stack by itself.",
            )
        weights = np.ones(q.shape[:-1]) if weights is None else doubles(weights)
        rows = np.reshape(q, (-1, 4))
        form = (np.ravel(np.broadcast_to(weights, q.shape[:-1])) * rows.T) @ rows
        return rotation(
            formulas.leading(form, scipys(form[0], "mean", 1, np.atleast_2d(q), np.atleast_1d(weights)))
        )

    def approx_equal(self, other: Any, atol: Any = None, degrees: Any = False) -> Any:
        angle = (rotation(quaternion_of(other)) * rotation(quaternion_of(self)).inv()).magnitude()
        return angle < (1e-8 if atol is None else in_radians(atol, degrees))

    @property
    def single(self) -> bool:
        return bool(self.quaternion.ndim == 1)

    @property
    def shape(self) -> Any:
        return self.quaternion.shape[:-1]

    # What SciPy's own methods read of another rotation
    _single = single

    @property
    def _quat(self) -> Any:
        return np.atleast_2d(self.quaternion)

    def __len__(self) -> int:
        if self.single:
            raise TypeError("Single rotation has no len().")
        return len(self.quaternion)

    def __getitem__(self, indexer: Any) -> Any:
        if self.single:
            raise TypeError("Single rotation is not subscriptable.")
        return rotation(np.copy(self.quaternion[indexer, ...]))

    def __setitem__(self, indexer: Any, value: Any) -> None:
        if self.single or not isinstance(value, Rotation):
            raise TypeError("Only a Rotation can be assigned, and only into a stack of them.")
        self.quaternion[indexer] = quaternion_of(value)

    def __iter__(self) -> Any:
        return iter([self[k] for k in range(len(self))])

    def __reduce__(self) -> Any:
        return rotation, (np.copy(self.quaternion),)

    def __repr__(self) -> str:
        return repr(Rotation(frozen(self.quaternion), normalize=False))

    def reduce(self, *args: Any, **kwargs: Any) -> Any:
        refuse(
            "`reduce` of a differentiated rotation has no derivative rule",
            "multiply by the chosen rotations.",
        )


# One of SciPy's own may meet differentiated arguments.
for name in ("apply", "__mul__", "__pow__", "mean", "approx_equal"):
    composite(getattr(Rotation, name))(getattr(DifferentiatedRotation, name))


@composite(Rotation.__setitem__, writes=True)
def assign(self: Any, indexer: Any, value: Any) -> None:
    refuse(
        "a differentiated rotation is assigned into a constant stack",
        "join them with `Rotation.concatenate`.",
    )
