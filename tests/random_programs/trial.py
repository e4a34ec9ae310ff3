"""One random program at one point, and the comparisons that can be made there."""

import copy
import importlib.util
import itertools
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from generator import argument_sets

from adjoint import grad, jvp, value_and_grad, vjp
from adjoint.driver import versions

ARGNUMS = [(0, 1, 2, 3, 4), (0, 1, 2, 3), (0,), (3,), (1, 2)]
_folder, _numbers = tempfile.TemporaryDirectory(prefix="adjoint-programs-"), itertools.count()


def load(program):
    path = Path(_folder.name, f"random_{next(_numbers)}.py")
    path.write_text(f"from surroundings import *\n{program}loss, guarded = losses(program)\n")
    versions.forget()  # every `loss` has the same code, which may have only so many versions
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def translation(specialised):
    return mock.patch.dict(os.environ, ADJOINT_ANALYSES="1" if specialised else "0")


def arrays_in(values):
    return [value for value in values if isinstance(value, np.ndarray)]


def laid_out(args):
    """Copies of the arguments. Where A has two rows, x is every other element of a buffer, backwards."""
    x, *rest = copy.deepcopy(args)
    return (np.repeat(x[::-1], 2)[::-2] if len(rest[1]) == 2 else x), *rest


def dot(first, second):
    return sum(np.vdot(a, b).real for a, b in zip(first, second, strict=True))


def random_like(rng, value):
    noise = rng.uniform(-1, 1, np.shape(value))
    if np.iscomplexobj(value):
        noise = noise + 1j * rng.uniform(-1, 1, np.shape(value))
    return noise.astype(value.dtype) if isinstance(value, np.ndarray) else float(noise)


class Trial:
    """One program at one point. The general translation's gradient is what the rest is compared with."""

    def __init__(self, module, args, argnums, backend):
        self.module, self.args, self.argnums, self.backend = module, args, argnums, backend
        self.is_single = args[0].dtype == np.float32 or "float32" in module.program.__code__.co_names
        self.rng = np.random.default_rng(0)
        self.direction = [random_like(self.rng, args[k]) for k in argnums]
        self.after = self.fresh()
        self.value = module.loss(*self.after)
        self.outputs = module.program(*self.fresh())
        with translation(False):
            value, self.gradient = value_and_grad(module.loss, argnums)(*(given := self.fresh()))
        self.close([value, given], [self.value, self.after], "general grad: value and arguments")

    def fresh(self):
        return laid_out(self.args)

    def tangents(self):
        given = dict(zip(self.argnums, copy.deepcopy(self.direction)))
        return [given.get(k) for k in range(len(self.args))]

    def close(self, actual, expected, what):
        if isinstance(expected, (tuple, list)):
            for k, (a, b) in enumerate(zip(actual, expected, strict=True)):
                self.close(a, b, f"{what} [{k}]")
            return
        assert np.shape(actual) == np.shape(expected), f"{what}: shape"
        tolerance = (2e-3 if self.is_single else 1e-8) * (1 + np.max(np.abs(expected)))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=what)

    def check_fresh(self, gradients, others):
        for k, gradient in zip(self.argnums, gradients):
            assert np.result_type(gradient) == np.result_type(self.args[k]), "a gradient's dtype"
        for gradient in arrays_in(gradients):
            assert gradient.flags.writeable, "a gradient is read-only"
            assert not any(np.shares_memory(gradient, other) for other in arrays_in(others)), "shared memory"
        for a, b in itertools.combinations(arrays_in(gradients), 2):
            assert not np.shares_memory(a, b), "two gradients share memory"

    def difference(self, direction):
        """The slope in one direction, from this side only."""
        moved = list(self.fresh())
        for k, t in zip(self.argnums, direction):
            moved[k] += 1e-6 * t  # in place, since a program may depend on the layout
        return (self.module.loss(*moved) - self.value) / 1e-6

    def check_differences(self):
        """Only where the slopes are linear in the direction. At a kink such as a median's, opposite ones agree."""
        if self.is_single:
            return
        first, second = self.direction, [random_like(self.rng, t) for t in self.direction]
        left, right = -self.difference([-t for t in first]), self.difference(first)
        rest = self.difference([a + b for a, b in zip(first, second)]) - self.difference(second)
        if max(abs(left - right), abs(rest - right)) <= 1e-4 * (1 + min(abs(left), abs(right))):
            slope = dot(self.gradient, self.direction)
            assert slope == pytest.approx((left + right) / 2, rel=1e-4, abs=1e-4), "finite differences"

    def check_gradient(self, name, specialised):
        with translation(specialised):
            derivative = value_and_grad(getattr(self.module, name), self.argnums, backend=self.backend)
        value, gradient = derivative(*(args := self.fresh()))
        what = f"grad of {name}, {specialised=}"
        self.close(value, self.value, f"{what}: value")
        self.close(args, self.after, f"{what}: arguments")
        self.close(gradient, self.gradient, what)
        self.check_fresh(gradient, [*args, self.module.TABLE])
        return derivative.latest.reason

    def check_slope(self, specialised):
        with translation(specialised):
            value, slope = jvp(self.module.loss, args := self.fresh(), self.tangents(), backend=self.backend)
        what = f"jvp of loss, {specialised=}"
        self.close([value, args], [self.value, self.after], f"{what}: value and arguments")
        self.close(slope, dot(self.gradient, self.direction), f"{what} against grad")

    def check_products(self, specialised):
        what, program = f"{specialised=}", self.module.program
        cotangent = tuple(random_like(self.rng, output) for output in self.outputs)
        pushed, pulled, tangents = self.fresh(), self.fresh(), self.tangents()
        with translation(specialised):
            value, tangent = jvp(program, pushed, tangents, backend=self.backend)
            outputs, pullback = vjp(program, *pulled, argnums=self.argnums, backend=self.backend)
        self.close([value, outputs], [self.outputs] * 2, f"jvp and vjp, {what}: values")
        self.close([pushed, pulled], [self.after] * 2, f"jvp and vjp, {what}: arguments")
        self.close([tangents[k] for k in self.argnums], self.direction, f"jvp, {what}: given tangents")
        assert [*map(np.shape, tangent)] == [*map(np.shape, value)], f"jvp, {what}: shapes"

        first = pullback(given := copy.deepcopy(cotangent))
        self.close(given, cotangent, f"vjp, {what}: given cotangent")
        self.check_fresh(first, [*pulled, *outputs, *given])
        self.close(dot(first, self.direction), dot(cotangent, tangent), f"vjp against jvp, {what}")
        expected = copy.deepcopy(first)
        for array in arrays_in([*pulled, *outputs, *first]):
            array[...] = 7.0
        self.close(pullback(cotangent), expected, f"second pullback, {what}")
        return expected, tangent

    def second_order(self, name, specialised):
        with translation(specialised):
            gradient = grad(getattr(self.module, name), self.argnums, backend=self.backend)
            _, forward = jvp(gradient, self.fresh(), self.tangents(), backend=self.backend)
            _, pullback = vjp(gradient, *self.fresh(), argnums=self.argnums, backend=self.backend)
            reverse = pullback(tuple(copy.deepcopy(self.direction)))
            self.close(pullback(tuple(self.direction)), reverse, f"second pullback of grad, {specialised=}")
        self.close(reverse, forward, f"vjp of grad against jvp of grad of {name}, {specialised=}")
        return forward


def is_bounded(module, args):
    """A random program may overflow, or amplify rounding errors beyond any tolerance."""
    with np.errstate(all="raise", under="ignore"):
        try:
            outputs = module.program(*laid_out(args))
        except (ArithmeticError, ValueError, IndexError):  # rarely, a mask leaves an array too short
            return False
    return all(np.max(np.abs(output)) < 100 for output in outputs)


def trials(case, backend="numpy"):
    """One for each of the case's points at which it is tame."""
    module = load(case.program)
    for args in argument_sets(case.seed):
        if is_bounded(module, args):
            trial = Trial(module, args, ARGNUMS[case.seed % len(ARGNUMS)], backend)
            if max(np.max(np.abs(part)) for part in trial.gradient) <= 300:
                yield trial
