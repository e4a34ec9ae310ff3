"""Times a gradient at a tie, as a multiple of the same gradient at an ordinary point."""

import itertools

import numpy as np
from measuring import best_time, table

import adjoint

RNG = np.random.default_rng(0)
FEATURES, LABELS = RNG.normal(size=(2000, 50)), RNG.integers(0, 2, 2000)
WEIGHTS = RNG.uniform(0.1, 0.9, 50)


def pooled(bias):
    hidden = np.maximum(FEATURES + bias, 0)
    return np.sum(hidden.reshape(2000, 25, 2).max(axis=2) ** 2)


def bounded(w):
    return np.sum(np.tanh(FEATURES @ np.clip(w, 0, 1)) ** 2)


def logistic(w):
    z = FEATURES @ w
    small = np.exp(-np.abs(z))
    return np.sum((np.where(z >= 0, 1, small) / (1 + small) - LABELS) ** 2)


class Cached:
    def __init__(self):
        self.w, self.result = WEIGHTS / 2, 0.0

    def __call__(self, w):
        if not np.array_equal(w, self.w):
            self.w, self.result = w.copy(), np.sum(np.tanh(FEATURES @ w) ** 2)
        return self.result


def turned(v):
    points, angle = FEATURES[:, :3], np.linalg.norm(v)
    if angle < 1e-12:
        return np.sum(points[:, 0] * LABELS)
    k = v / angle
    moved = points * np.cos(angle) + np.cross(k, points) * np.sin(angle)
    return np.sum((moved + np.outer(points @ k, k) * (1 - np.cos(angle)))[:, 0] * LABELS)


def log_strain(deformation):
    squares, axes = np.linalg.eigh(deformation.T @ deformation)
    return np.sum(((axes * np.log(squares)) @ axes.T - 0.1) ** 2)


CASES = [
    ("pooling over dead units", pooled, WEIGHTS + 9, WEIGHTS),
    ("a parameter on its bound", bounded, WEIGHTS, np.append(WEIGHTS[1:], 1.0)),
    ("a two-sided sigmoid at weights of 0", logistic, WEIGHTS, 0 * WEIGHTS),
    ("a rotation vector of 0, with a tolerance", turned, WEIGHTS[:3], np.zeros(3)),
    ("a logarithmic strain at the identity", log_strain, np.diag(WEIGHTS[:3]), np.eye(3)),
]

if __name__ == "__main__":
    row = table("Tie", "Milliseconds without it", "Times as long with it")
    for name, f, ordinary, tied in CASES:
        df = adjoint.grad(f)
        usual, at_tie = (best_time(lambda x=x, df=df: df(x)) for x in (ordinary, tied))
        row(name, 1e3 * usual, at_tie / usual)
    df, points = adjoint.grad(Cached()), itertools.cycle([WEIGHTS, 2 * WEIGHTS])
    usual = best_time(lambda: df(next(points)))
    row("a cache that holds the point", 1e3 * usual, best_time(lambda: df(WEIGHTS)) / usual)
