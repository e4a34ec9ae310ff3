"""scipy.optimize."""

from scipy import optimize

from adjoint.ops.registry import constant
from adjoint.ops.traits import Trait

constant(optimize.linear_sum_assignment, tie=None, traits=Trait.STATIC_TYPE | Trait.DENSE)
