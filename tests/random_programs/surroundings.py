"""What a random program may call, and what calls it. All programs share this, so it is translated only once."""

import math  # noqa: F401

import numpy as np

TABLE = np.linspace(0.5, 1.5, 16)


class State:
    def __init__(self, u, e):
        self.u, self.e = u, e

    def step(self, h):
        self.u = self.u + 0.3 * np.sin(self.u * h)
        self.e += 0.2 * self.u.mean()
        return self.e

    @property
    def energy(self):
        return np.tanh(self.e * (self.u**2).sum())


def same(a):
    return a


def damp(a, h):
    a *= np.cos(h)
    return a


def poke(a, i, h):
    old = a[i]
    a[i] = np.sin(h + old)
    return old


def either(a, b, h):
    if h > 0.2:
        return a
    return b


def both(a, b):
    return np.sin(a) + b, a * np.cos(b)


def first_above(a, h):
    for item in a:
        if item > h + 0.013:
            return item * h
    return 0.5


def hidden(f, *args):
    """A call that cannot be followed, since a variable has no one type."""
    label = "none"
    for k in range(40):
        label = (k,) if k % 2 else "even"
    return f(*args) if len(label) else None


def losses(program):
    """A scalar `loss` of a program, and `guarded`, which calls that in a `try`."""

    def loss(x, y, A, s, z, k):
        a, b, c = program(x, y, A, s, z, k)
        return np.sin(a) + np.sum(b * TABLE[: len(b)]) + np.sum(np.sin(c))

    def guarded(x, y, A, s, z, k):
        try:
            value = loss(x, y, A, s, z, k)
        except KeyError:
            value = 0.0
        return value

    return loss, guarded
