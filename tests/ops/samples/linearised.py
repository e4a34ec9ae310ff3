import numpy as np
from ops.table import sample
from scipy import integrate

from adjoint.runtime.linearised import linearised, pulled, pushed

sample(
    [linearised, pushed, pulled],
    lambda x: integrate.quad(lambda t: np.sin(x[0] * t + x[1]), 0, 1)[0],
    (2,),
    single=False,
)
