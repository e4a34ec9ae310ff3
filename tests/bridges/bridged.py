"""Programs for the tests of each bridge."""

import dataclasses
import pickle

import numpy as np

U = np.array([0.3, 1.1, 0.6, 0.9])
runs = []


def heat(rate, u, steps):
    """It overwrites u."""
    for _ in range(steps):
        u[1:-1] += rate * np.diff(u, 2) * u[1:-1]
    return np.sin(u)


def counted(x):
    runs.append(None)
    return np.exp(x) * x[0]


@dataclasses.dataclass
class Spring:
    stiffness: object
    rest: object
    name: str = "spring"


def nested(spring, points, *, chosen, scale=1.0):
    stretch = points["x"][chosen] - spring.rest
    energy = scale * spring.stiffness * np.sum(stretch**2)
    return {"energy": energy, "parts": (stretch, np.argmax(stretch)), "name": spring.name, "none": None}


def spiral(z, t):
    return np.exp(z * t) * np.conj(z), np.abs(z) * t


def noisy(x):
    return x**2 * np.random.rand()


def opaque(x, y):
    """Only y can be differentiated."""
    return pickle.loads(pickle.dumps(x)) * y


def checked(x):
    if x[0] < 1:
        raise KeyError("too small")
    return x * x
