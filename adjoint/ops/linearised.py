"""The operations that `dispatch/science` reduces solvers to."""

from adjoint.ops.registry import linear, primitive
from adjoint.runtime.linearised import linearised, pulled, pushed

primitive(
    linearised,
    [lambda d, ans, parameters, value, jacobian: pulled(d, jacobian)],
    [lambda t, ans, parameters, value, jacobian: pushed(t, jacobian)],
)
linear(pushed, lambda d, ans, tangent, jacobian: pulled(d, jacobian))
linear(pulled, lambda d, ans, cotangent, jacobian: pushed(d, jacobian))
