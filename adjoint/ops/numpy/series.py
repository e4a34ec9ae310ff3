"""`np.polynomial` in several variables. It evaluates one variable in plain Python, which needs no rule."""

from typing import Any

import numpy as np

from adjoint.ops.registry import composite


def register_series(module: Any, prefix: str) -> None:
    evaluate = getattr(module, f"{prefix}val")

    def at_points(c: Any, *coordinates: Any) -> Any:
        if any([np.shape(x) != np.shape(coordinates[0]) for x in coordinates]):
            raise ValueError("the coordinates are incompatible")
        c = evaluate(np.asarray(coordinates[0]), c)
        for x in coordinates[1:]:
            c = evaluate(np.asarray(x), c, False)
        return c

    @composite(getattr(module, f"{prefix}val2d"))
    def value_2d(x: Any, y: Any, c: Any) -> Any:
        return at_points(c, x, y)

    @composite(getattr(module, f"{prefix}val3d"))
    def value_3d(x: Any, y: Any, z: Any, c: Any) -> Any:
        return at_points(c, x, y, z)

    @composite(getattr(module, f"{prefix}grid2d"))
    def grid_2d(x: Any, y: Any, c: Any) -> Any:
        return evaluate(y, evaluate(x, c))

    @composite(getattr(module, f"{prefix}grid3d"))
    def grid_3d(x: Any, y: Any, z: Any, c: Any) -> Any:
        return evaluate(z, evaluate(y, evaluate(x, c)))


register_series(np.polynomial.polynomial, "poly")
register_series(np.polynomial.chebyshev, "cheb")
register_series(np.polynomial.legendre, "leg")
register_series(np.polynomial.hermite, "herm")
register_series(np.polynomial.hermite_e, "herme")
register_series(np.polynomial.laguerre, "lag")
