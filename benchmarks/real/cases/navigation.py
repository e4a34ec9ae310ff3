"""Robot arms, rotations and geodesy."""

import numpy as np

# The UR5 arm
SCREWS = np.array(
    [
        [0, 0, 1, 0, 0, 0],
        [0, 1, 0, -0.089, 0, 0],
        [0, 1, 0, -0.089, 0, 0.425],
        [0, 1, 0, -0.089, 0, 0.817],
        [0, 0, -1, -0.109, 0.817, 0],
        [0, 1, 0, 0.006, 0, 0.817],
    ]
).T
HOME = np.array([[-1, 0, 0, 0.817], [0, 0, 1, 0.191], [0, 1, 0, -0.006], [0, 0, 0, 1]])


def modern_robotics_path():
    """modern-robotics: forward kinematics by joint angles."""
    import modern_robotics as mr

    goals = np.linspace([0.4, 0.1, 0.3], [0.2, 0.5, 0.4], 20)

    def misfit(x):
        return sum(
            np.sum((mr.FKinSpace(HOME, SCREWS, joints)[:3, 3] - goal) ** 2) for joints, goal in zip(x, goals)
        )

    return misfit, np.random.default_rng(0).uniform(0.2, 1.2, (20, 6))


def pymap3d_radar():
    """pymap3d: azimuth, elevation and range by the observer's place."""
    import pymap3d

    latitude, longitude, height = np.linspace([42.3, -82.5, 3000.0], [43.0, -81.2, 9000.0], 5000).T

    def misfit(x):
        azimuth, elevation, distance = pymap3d.geodetic2aer(latitude, longitude, height, *x)
        return np.mean(np.cos(np.radians(azimuth)) + (elevation - 5) ** 2 + (distance / 1e5 - 1) ** 2)

    return misfit, [42.0, -82.0, 200.0]


def geographiclib_depot():
    """geographiclib: geodesic distance by an end point."""
    from geographiclib.geodesic import Geodesic

    towns = np.random.default_rng(0).uniform([36.0, -9.0], [60.0, 30.0], (50, 2)).tolist()

    def distance(x):
        return sum(Geodesic.WGS84.Inverse(x[0], x[1], lat, lon)["s12"] for lat, lon in towns)

    return distance, [47.3, 8.6]


def transforms3d_gyroscope():
    """transforms3d: integrated attitude by gyroscope bias."""
    from transforms3d import euler, quaternions

    rates = np.random.default_rng(0).normal(0.1, 0.3, (300, 3))

    def drift(x):
        attitude, total = quaternions.qeye(), 0.0
        for rate in rates:
            attitude = quaternions.qmult(attitude, euler.euler2quat(*(0.01 * (rate - x))))
            roll, pitch, yaw = euler.quat2euler(attitude)
            total += roll**2 + pitch**2 + yaw**2
        return total

    return drift, [0.02, -0.01, 0.03]
