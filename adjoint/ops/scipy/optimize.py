"""scipy.optimize."""

from scipy import optimize

from adjoint.ops.registry import constant

constant(optimize.linear_sum_assignment)
