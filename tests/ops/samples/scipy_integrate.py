from ops.table import sample
from scipy import integrate
from scipy.integrate import cumulative_trapezoid

sample(
    integrate.trapezoid,
    lambda y, x: (integrate.trapezoid(y, x), integrate.trapezoid(y, dx=x[0], axis=0)),
    (3, 4),
    (4,),
)
sample(
    cumulative_trapezoid,
    lambda y, x: (
        cumulative_trapezoid(y, x, initial=0),
        cumulative_trapezoid(y, y * y, axis=0),
        cumulative_trapezoid(y, dx=x[0]),
    ),
    (3, 4),
    (4,),
)
