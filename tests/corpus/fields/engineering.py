"""Circuits, control, acoustics, graphics and aerodynamics."""

import abc
import cmath
import functools
import operator
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from case import Case
from scipy import linalg, signal, special
from scipy.spatial.transform import Rotation


class Element(abc.ABC):
    def __init__(self, a, b, value):
        self.nodes, self.value = (a, b), value

    @abc.abstractmethod
    def admittance(self, s): ...

    def stamp(self, Y, s):
        Y[np.ix_(self.nodes, self.nodes)] += self.admittance(s) * np.array([[1, -1], [-1, 1]])


class Res(Element):
    def admittance(self, s):
        return 1 / self.value


class Cap(Element):
    def admittance(self, s):
        return s * self.value


class Ind(Element):
    def admittance(self, s):
        return (s * self.value) ** -1


def ladder_filter_ripple(netlist):
    size = 1 + max(n for part in netlist for n in part.nodes)
    gains = np.empty(6)
    for k, w in enumerate(np.geomspace(0.1, 2, gains.size)):
        Y = np.zeros((size, size), dtype=complex)
        for part in netlist:
            part.stamp(Y, complex(0, w))
        v = linalg.lu_solve(linalg.lu_factor(Y[1:, 1:]), np.eye(size - 1)[0])
        magnitude, phase = cmath.polar(v[-1])
        gains[k] = 20 * np.log10(magnitude) + 0.01 * phase
    return gains.max() - gains.min()


def power_flow_losses(reactance, load):
    branches = np.array([[0, 1], [0, 2], [1, 2], [2, 3]])
    f, t = branches.T
    y = 1 / (0.02 + 1j * reactance)
    Ybus = np.zeros((4, 4), np.complex128)
    np.add.at(Ybus, (f, f), y)
    np.add.at(Ybus, (t, t), y)
    Ybus[f, t] = Ybus[t, f] = -y
    S = -(load[:, 0] + 1j * load[:, 1])
    V = np.ones(4, complex)
    for sweep in range(15):
        for i in range(1, 4):
            V[i] += (np.conj(S[i - 1] / V[i]) - Ybus[i].dot(V)) / Ybus[i, i]
    return np.real(np.vdot(Ybus @ V, V))


class TransferFunction:
    def __init__(self, num, den=(1.0,)):
        self.num, self.den = np.atleast_1d(num), np.atleast_1d(den)

    def __mul__(self, other):
        if not isinstance(other, TransferFunction):
            other = TransferFunction(other)
        return TransferFunction(np.convolve(self.num, other.num), np.convolve(self.den, other.den))

    __rmul__ = __mul__

    def feedback(self):
        return type(self)(self.num, np.polyadd(self.den, self.num))

    def __call__(self, s):
        return np.polyval(self.num, s) / np.polyval(self.den, s)


def lead_compensator_cost(gain, zero, pole):
    plant = TransferFunction([1.0], [1.0, 1.2, 1.0, 0.0])
    loop = TransferFunction([1, zero], [1, pole]) * gain * plant
    w = np.logspace(-1, 1, 15)
    closed = loop.feedback()(1j * w)
    phase = np.unwrap(np.angle(loop(1j * w)))
    crossover = np.interp(0.0, -np.log(np.abs(loop(1j * w))), phase)
    return np.abs(closed).max() + (np.rad2deg(crossover) + 120) ** 2 / 1e3


def suspension_h2_norm(stiffness, damping):
    ms, mu, kt = 3.0, 0.4, 20.0
    A = np.array(
        [
            [0, 1, 0, -1],
            [-stiffness / ms, -damping / ms, 0, damping / ms],
            [0, 0, 0, 1],
            [stiffness / mu, damping / mu, -kt / mu, -damping / mu],
        ]
    )
    B = np.array([[0, 0, -1.0, 0]]).T
    C = np.vstack([A[1], [0.5, 0, 0, 0]])
    assert np.all(np.linalg.eigvals(A).real < 0), "unstable"
    P = linalg.solve_continuous_lyapunov(A, -B @ B.T)
    return np.sqrt(np.linalg.multi_dot([C, P, C.T]).trace())


def plucked_string_brightness(pluck, loss, pole):
    line = deque(pluck - pluck.mean(), maxlen=len(pluck))
    samples = []
    while len(samples) < 64:
        samples.append(line[0])
        line.append(loss * (line[0] + line[1]) / 2)
    body = signal.lfilter([1 - pole], [1, -pole], samples)
    spectrum = np.abs(np.fft.rfft(body * np.hanning(64))) ** 2
    freqs = np.fft.rfftfreq(64, 1 / 8000)
    decay = 10 * np.log10(np.flip(np.cumsum(np.flip(body**2))))
    return (freqs * spectrum).sum() / spectrum.sum() / 1000 + decay[40] - decay[0]


def loudspeaker_array_contrast(positions, delays, radius):
    k = 2 * np.pi * 1000 / 343
    angles = np.radians(np.arange(-80, 81, 20) + 3)
    mics = 3 * np.column_stack([np.sin(angles), np.cos(angles)])
    offset = mics[:, None] - np.stack([positions, np.zeros_like(positions)], -1)
    r = np.sqrt(np.einsum("...k,...k", offset, offset))
    u = k * radius * offset[..., 0] / r
    piston = 2 * special.j1(u) / u
    p = np.sum(piston * np.exp(-1j * k * (r + 0.343 * delays)) / r, axis=-1)
    energy = p.real**2 + p.imag**2
    bright = abs(angles) < 0.5
    return 10 * np.log10(energy[bright].mean() / energy[~bright].mean())


@dataclass(frozen=True, slots=True)
class Vec:
    x: float
    y: float
    z: float

    def __iter__(self):
        yield from (self.x, self.y, self.z)

    def __add__(self, o):
        return Vec(*map(operator.add, self, o))

    def __sub__(self, o):
        return self + o * -1

    def __mul__(self, s):
        return Vec(*(c * s for c in self))

    def __matmul__(self, o):
        return sum(a * b for a, b in zip(self, o))

    def __abs__(self):
        return (self @ self) ** 0.5


def phong_sphere_image(centre, radius, shininess):
    c, light = Vec(*centre), Vec(0.6, 0.0, -0.8)
    image = [[0.1] * 4 for _ in range(4)]
    for i, j in np.ndindex(4, 4):
        d = replace(Vec(0, 0, 1), x=(j - 1.5) / 8, y=(i - 1.5) / 8)
        d *= 1 / abs(d)
        b = d @ c
        if (disc := b * b - c @ c + radius**2) > 0:
            n = (d * (b - disc**0.5) - c) * (1 / radius)
            mirror = d - n * (2 * (d @ n))
            image[i][j] += max(0, n @ light) + pow(max(mirror @ light, 0), shininess)
    return np.mean(np.asarray(image) ** (1 / 2.2))


class Canvas:
    def __init__(self):
        self.stack, self.points = [np.eye(4)], []

    @contextmanager
    def transformed(self, rotvec, shift):
        M = np.eye(4)
        M[:3, :3], M[:3, 3] = Rotation.from_rotvec(rotvec).as_matrix(), shift
        self.stack.append(self.stack[-1] @ M)
        try:
            yield self
        finally:
            self.stack.pop()

    def mark(self):
        self.points.append(self.stack[-1][:3, -1])


def scene_graph_spread(joints, length):
    canvas = Canvas()

    def branch(depth):
        canvas.mark()
        if depth < len(joints):
            for side in (-1, 1):
                with canvas.transformed(side * joints[depth], [0, length * 0.7**depth, 0]):
                    branch(depth + 1)

    branch(0)
    return np.linalg.eigvalsh(np.cov(canvas.points, rowvar=False))[-1]


def mesh_fairing_energy(vertices, faces):
    corners = vertices[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    area = np.linalg.norm(normals, axis=-1) / 2
    mass = np.bincount(faces.ravel(), weights=np.repeat(area / 3, 3))
    curvature = np.zeros_like(vertices)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        cot = np.einsum("ij,ij->i", corners[:, i] - corners[:, k], corners[:, j] - corners[:, k]) / (2 * area)
        edge = cot[:, None] * (corners[:, i] - corners[:, j])
        np.add.at(curvature, faces[:, i], edge)
        np.subtract.at(curvature, faces[:, j], edge)
    volume = np.linalg.det(corners).sum() / 6
    return np.sum(curvature**2 / mass[:, None]) + np.cbrt(volume)


def compose(*steps):
    return functools.reduce(lambda f, g: lambda x: g(f(x)), steps)


def lifting_line_efficiency(chords, twist, span):
    theta = np.linspace(0.1, np.pi / 2, 6)
    n = np.arange(1, 12, 2)
    chord_at = np.vectorize(lambda y: chords[0] + (chords[1] - chords[0]) * y if y > 0.4 else chords[0] * (0.6 + 0.4 * chords[1] / chords[0]))
    solve = compose(
        np.cos,
        chord_at,
        lambda c: np.pi * c / (2 * span),
        lambda mu: (np.sin(np.outer(theta, n)) * (np.outer(mu, n) + np.sin(theta)[:, None]), mu),
        lambda pair: linalg.solve(pair[0], pair[1] * np.sin(theta) * np.linspace(0.1 + twist, 0.1, 6)),
    )
    first, *rest = solve(theta)
    return 1 / (1 + sum(map(lambda k, a: k * (a / first) ** 2, n[1:], rest)))


def _mesh(r):
    vertices = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) + r.normal(size=(4, 3)) / 5
    return vertices, np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]])


CASES = [
    Case(ladder_filter_ripple, lambda r: ([Res(1, 0, 1.0), Cap(1, 0, 1.1), Ind(1, 2, 1.9), Cap(2, 0, 0.9), Res(2, 0, 1.2)],)),
    Case(power_flow_losses, lambda r: (r.uniform(0.05, 0.15, 4), r.uniform(0.1, 0.3, (3, 2))), argnums=(0, 1)),
    Case(lead_compensator_cost, lambda r: (1.5, 0.8, 4.0), argnums=(0, 1, 2)),
    Case(suspension_h2_norm, lambda r: (2.0, 1.1), argnums=(0, 1)),
    Case(plucked_string_brightness, lambda r: (r.normal(size=9), 0.97, 0.4), argnums=(0, 1, 2)),
    Case(loudspeaker_array_contrast, lambda r: (r.normal(size=4) / 4, r.random(4), 0.06), argnums=(0, 1, 2)),
    Case(phong_sphere_image, lambda r: (np.array([0.1, -0.05, 4.0]), 1.0, 5.0), argnums=(0, 1, 2)),
    Case(scene_graph_spread, lambda r: (r.normal(size=(3, 3)) / 2, 1.0), argnums=(0, 1), expect="either"),
    Case(mesh_fairing_energy, _mesh),
    Case(lifting_line_efficiency, lambda r: ([1.2, 0.6], -0.03, 9.0), argnums=(0, 1, 2)),
]
