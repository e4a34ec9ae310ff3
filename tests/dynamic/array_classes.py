"""Small restatements of the classes of array that packages define."""

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

METRES = {"m": 1.0, "km": 1000.0, "cm": 0.01}


class Tagged(np.ndarray):
    """It adds an attribute, and changes no arithmetic."""

    def __array_finalize__(self, parent):
        self.tag = getattr(parent, "tag", None)


def tagged(x, tag="a"):
    view = np.asarray(x).view(Tagged)
    view.tag = tag
    return view


class Passing(np.ndarray):
    """It takes each ufunc and function, and passes it on."""

    def __array_ufunc__(self, ufunc, method, *inputs, out=(), **kwargs):
        if out:
            kwargs["out"] = tuple(np.asarray(x) for x in out)
        inputs = [x.view(np.ndarray) if isinstance(x, Passing) else x for x in inputs]
        result = super().__array_ufunc__(ufunc, method, *inputs, **kwargs)
        if out or result is None or isinstance(result, tuple):
            return out[0] if out else result
        return np.asarray(result).view(Passing)

    def __array_function__(self, function, types, args, kwargs):
        return super().__array_function__(function, types, args, kwargs)


class Length(np.ndarray):
    """A subclass with a unit. Sums take that of their first term."""

    unit = "m"

    def __new__(cls, value, unit):
        self = np.array(value, float).view(cls)
        self.unit = unit
        return self

    def __array_finalize__(self, parent):
        self.unit = getattr(parent, "unit", "m")

    def to(self, unit):
        return self.view(np.ndarray) * (METRES[self.unit] / METRES[unit])

    def __array_ufunc__(self, ufunc, method, *inputs, out=None, **kwargs):
        values = [x.to(self.unit) if isinstance(x, Length) else x for x in inputs]
        result = getattr(ufunc, method)(*values, **kwargs)
        if out is not None:
            out[0].view(np.ndarray)[...] = result
            return out[0]
        return result if np.result_type(result) == np.bool_ else Length(result, self.unit)

    def __array_function__(self, function, types, args, kwargs):
        if function is np.concatenate:
            return Length(np.concatenate([x.to(self.unit) for x in args[0]]), self.unit)
        return super().__array_function__(function, types, args, kwargs)

    def __getitem__(self, index):
        item = super().__getitem__(index)
        return item if isinstance(item, Length) else Length(item, self.unit)

    def __setitem__(self, index, value):
        super().__setitem__(index, value.to(self.unit))

    def __float__(self):
        return float(self.to("m"))


class Unit:
    def __init__(self, power):
        self.power = power

    def __hash__(self):
        return hash(self.power)


class Scaled(NDArrayOperatorsMixin):
    """A wrapper, that stands for its numbers times a power of ten."""

    def __init__(self, numbers, unit, name="length"):
        self.numbers, self.unit, self.name = numbers, unit, name

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.numbers * 10**self.unit.power, dtype)

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        values = [np.asarray(x) if isinstance(x, Scaled) else x for x in inputs]
        return Scaled(getattr(ufunc, method)(*values, **kwargs), Unit(0.0))

    def __array_function__(self, function, types, args, kwargs):
        if function is np.mean:
            return Scaled(np.mean(self.numbers, **kwargs), self.unit)
        return NotImplemented


class Holder:
    """It only converts."""

    def __init__(self, numbers):
        self.numbers = numbers

    def __array__(self, dtype=None, copy=None):
        return 2 * self.numbers
