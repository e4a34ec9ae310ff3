"""Stored results of `explain` and `check_grads` may name these modules, which only `pickle` imports."""

import sys

from adjoint.api import checking, explanation

sys.modules[f"{__name__}.comparison"] = checking
sys.modules[f"{__name__}.table"] = explanation
