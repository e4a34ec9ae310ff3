"""Switches NumPy's floating-point warnings off, for a tenth of what `np.errstate` costs to enter.

token = ERROR_STATE.set(IGNORE_ALL)
...
ERROR_STATE.reset(token)
"""

import contextvars

import numpy as np

# NumPy keeps that state in a context variable, which is the only one that `seterr` sets in an empty context.
_context = contextvars.Context()
_context.run(np.seterr, all="ignore")
((ERROR_STATE, IGNORE_ALL),) = _context.items()
