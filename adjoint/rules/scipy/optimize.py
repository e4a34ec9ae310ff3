"""scipy.optimize."""

from scipy import optimize

from adjoint.rules.registry import constant

constant(optimize.linear_sum_assignment)
