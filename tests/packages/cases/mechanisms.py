"""Robots, poses and shapes."""

import numpy as np


def spatialmath_arm():
    """spatialmath-python: an arm's pose error by joint angles."""
    from spatialmath import SE3

    target = SE3(0.5, 0.2, 0.4) * SE3.RPY([0.1, 0.2, 0.3])

    def error(q):
        pose = SE3.Rz(q[0]) * SE3.Tz(0.3) * SE3.Ry(q[1]) * SE3.Tx(0.4) * SE3.Rx(q[2]) * SE3.Tx(q[3])
        return np.sum((target.inv() * pose).log(twist=True) ** 2)

    return error, [0.4, -0.3, 0.6, 0.2]


def spatialmath_slerp():
    """spatialmath-python: interpolated attitude by the end's Euler angles."""
    from spatialmath import UnitQuaternion

    start = UnitQuaternion.Rx(0.3)

    def height(x):
        between = start.interp(UnitQuaternion.RPY(x[:3]), x[3])
        return np.sum((between * [1.0, 2.0, 3.0]) * [0.2, 0.5, 1.0]) + between.rpy()[2]

    return height, [0.2, -0.4, 0.9, 0.35]


def spatialmath_screw():
    """spatialmath-python: a point's screw motion by its twist."""
    from spatialmath import Twist3

    def reach(x):
        pose = Twist3(x[:6]).exp(x[6])
        return np.linalg.norm(pose * [0.1, 0.2, 0.3]) + pose.Ad()[0, 4]

    return reach, [0.1, 0.4, -0.2, 0.3, 0.5, 0.7, 0.8]


def pytransform3d_frames():
    """pytransform3d: an object seen through a graph of frames."""
    from pytransform3d import rotations, transformations
    from pytransform3d.transform_manager import TransformManager

    def offset(x):
        frames = TransformManager()
        camera = transformations.transform_from(rotations.matrix_from_euler(x[:3], 0, 1, 2, True), x[3:])
        frames.add_transform("camera", "robot", camera)
        frames.add_transform(
            "hand", "robot", transformations.transform_from_pq([0.4, -0.3, 0.5, 0.6, 0, 0.8, 0])
        )
        seen = frames.get_transform("hand", "camera")
        return np.sum(transformations.exponential_coordinates_from_transform(seen) ** 2)

    return offset, [0.3, -0.2, 0.5, 0.1, 0.2, 0.8]


def pytransform3d_uncertainty():
    """pytransform3d: a compounded pose's covariance by the poses."""
    from pytransform3d import transformations, uncertainty

    covariance = np.diag([0.01, 0.02, 0.03, 0.001, 0.002, 0.003])

    def spread(x):
        first = transformations.transform_from_exponential_coordinates(x[:6])
        second = transformations.transform_from_exponential_coordinates(x[6:])
        return np.trace(
            uncertainty.concat_globally_uncertain_transforms(first, covariance, second, covariance)[1]
        )

    return spread, np.random.default_rng(0).uniform(-1, 1, 12)


def _arm():
    from ikpy.chain import Chain
    from ikpy.link import OriginLink, URDFLink

    joints = [
        ([0, 0, 0.3], [0, 0, 1]),
        ([0, 0, 0.2], [0, 1, 0]),
        ([0.4, 0, 0], [0, 1, 0]),
        ([0.3, 0, 0], [1, 0, 0]),
    ]
    links = [URDFLink(f"joint{k}", shift, [0, 0, 0], axis) for k, (shift, axis) in enumerate(joints)]
    return Chain([OriginLink(), *links], active_links_mask=[False, True, True, True, False])


def ikpy_forward():
    """ikpy: the reach of an arm by its joint angles."""
    arm = _arm()

    def reach(x):
        return np.linalg.norm(arm.forward_kinematics([0, *x, 0])[:3, 3] - [0.2, 0.1, 0.3])

    return reach, [0.3, -0.5, 0.8]


def ikpy_inverse():
    """ikpy: joint angles by the target's position."""
    arm = _arm()

    def effort(x):
        return np.sum(arm.inverse_kinematics(x, initial_position=[0, 0.3, -0.5, 0.8, 0]) ** 2)

    return effort, [0.5, 0.2, 0.6]


def trimesh_inertia():
    """trimesh: volume, area and inertia by the vertices."""
    import trimesh

    shape = trimesh.creation.icosahedron()

    def total(x):
        mesh = trimesh.Trimesh(x.reshape(-1, 3), shape.faces)
        return mesh.area / mesh.volume + mesh.moment_inertia[0, 0]

    return total, (np.array(shape.vertices) + 0.05 * np.random.default_rng(0).normal(size=(12, 3))).ravel()


def trimesh_placed_box():
    """trimesh: a box's principal inertia by its size and pose."""
    import trimesh

    def total(x):
        mesh = trimesh.creation.box(extents=x[:3])
        mesh.apply_transform(trimesh.transformations.rotation_matrix(x[3], [1, 2, 3], [0.5, 0, 0]))
        return mesh.principal_inertia_components.max() + mesh.center_mass[1] + mesh.bounds[1, 2]

    return total, [1.0, 1.5, 2.2, 0.6]


def geomdl_nurbs():
    """geomdl: a NURBS curve's length by its weights and points."""
    from geomdl import NURBS, knotvector, operations

    def length(x):
        curve = NURBS.Curve()
        curve.degree = 2
        curve.ctrlpts = x[:8].reshape(4, 2).tolist()
        curve.weights = x[8:].tolist()
        curve.knotvector = knotvector.generate(2, 4)
        curve.sample_size = 12
        return operations.length_curve(curve)

    return length, [0.1, 0.2, 1.0, 2.0, 3.0, 1.5, 4.0, -0.3, 1.0, 0.7, 1.4, 1.1]


def sympy_pendulum():
    """sympy: motion under lambdified equations by length and angle."""
    import sympy
    from scipy.integrate import solve_ivp
    from sympy.physics import mechanics

    angle, length = mechanics.dynamicsymbols("angle"), sympy.Symbol("length")
    method = mechanics.LagrangesMethod(
        (length * angle.diff()) ** 2 / 2 + 9.81 * length * sympy.cos(angle), [angle]
    )
    method.form_lagranges_equations()
    rates = sympy.lambdify([(angle, angle.diff()), length], method.rhs(), cse=True)

    def final(x):
        motion = solve_ivp(lambda t, y: rates(y, x[0]).ravel(), (0, 1), [x[1], 0.0], rtol=1e-9, atol=1e-9)
        return motion.y[0, -1]

    return final, [1.2, 0.8]


def sympy_orbital():
    """sympy: a lambdified hydrogen orbital by charge and direction."""
    import sympy
    from sympy.physics.hydrogen import Psi_nlm

    r, phi, theta, charge = sympy.symbols("r phi theta Z", positive=True)
    wave = Psi_nlm(3, 2, 1, r, phi, theta, charge)
    density = sympy.lambdify((r, phi, theta, charge), sympy.Piecewise((abs(wave) ** 2, r < 8), (0, True)))
    radii = np.linspace(0.5, 10, 12)

    def total(x):
        return np.sum(density(radii, *x) * radii**2)

    return total, [0.4, 0.9, 1.3]
