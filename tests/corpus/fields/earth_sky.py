"""Rocks, oceans, climate and stars, much of it translated from Fortran and MATLAB."""

import logging
import math
import warnings
from types import SimpleNamespace

import numpy as np
from case import Case
from numpy import arctan2, cos, deg2rad, exp, linspace, log10, meshgrid, ones, pi, sin, sqrt, zeros
from scipy import sparse
from scipy.integrate import cumulative_trapezoid, simpson
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.linalg import spsolve

log = logging.getLogger(__name__)


class COMMON:
    """COMMON /SOIL/ of the original."""

    ALPHA = 0.0
    EN = 0.0


def VANGEN(H, OUT):
    EM = 1.0e0 - 1.0e0 / COMMON.EN
    SE = (1.0e0 + (COMMON.ALPHA * abs(H)) ** COMMON.EN) ** (-EM)
    OUT[1] = SE
    OUT[2] = math.sqrt(SE) * (1.0e0 - (1.0e0 - SE ** (1.0e0 / EM)) ** EM) ** 2


def DAXPY(N, DA, DX, DY):
    for I in range(N):
        DY[I] = DY[I] + DA * DX[I]


def richards_infiltration(PAR):
    COMMON.ALPHA, COMMON.EN, AKS = PAR
    N = 6
    WORK = zeros(3 * (N + 1), order="F")
    H, AK, DH = WORK[: N + 1], WORK[N + 1 : 2 * N + 2], WORK[2 * N + 2 :]
    H[1:] = -2.0
    H[1] = -0.3
    OUT = [None, 0.0, 0.0]
    for ISTEP in range(1, 9):
        for I in range(1, N + 1):
            VANGEN(H[I], OUT)
            AK[I] = AKS * OUT[2]
        for I in range(2, N):
            UP = 0.5 * (AK[I - 1] + AK[I]) * (H[I - 1] - H[I] + 1)
            DN = 0.5 * (AK[I + 1] + AK[I]) * (H[I] - H[I + 1] + 1)
            DH[I] = math.copysign(min(abs(UP - DN), 5.0), UP - DN)
        DAXPY(N, 0.3, WORK[2 * N + 3 :], WORK[1:])
    return H[2] + H[3]


def budyko_climate(A, B, D, S0):
    n = 12
    edges = linspace(-1, 1, n + 1)
    x = (edges[1:] + edges[:-1]) / 2
    lam = D * (1 - edges**2) / (2 / n) ** 2
    M = np.diag(lam[1:-1], 1) + np.diag(lam[1:-1], -1) - np.diag(lam[:-1] + lam[1:])
    insolation = S0 / 4 * np.polynomial.legendre.legval(x, [1, 0, -0.48])
    T = np.full(n, 10.0)
    for year in range(15):
        albedo = np.piecewise(T, [T < -10, T > 0], [0.6, 0.3, lambda t: 0.3 - 0.03 * t])
        T = np.linalg.solve((10 + B) * np.identity(n) - M, 10 * T + (1 - albedo) * insolation - A)
        log.debug("year %d: mean %.2f", year, T.mean())
    return np.trapezoid(T, x) / 2 + 1e-2 * np.ptp(T)


def magnetotelluric_misfit(log_rho, thickness, observed):
    mu = 4e-7 * pi
    rho = 10**log_rho
    response = []
    for f in np.logspace(-1, 2, len(observed)):
        w = 2 * pi * f
        Z = sqrt(1j * w * mu * rho[-1])
        for r, h in zip(rho[-2::-1], reversed(thickness)):
            k = sqrt(1j * w * mu / r)
            Z0, t = k * r, np.tanh(k * h)
            Z = Z0 * (Z + Z0 * t) / (Z0 + Z * t)
        response.append((abs(Z) ** 2 / (w * mu), np.angle(Z, deg=True)))
    apparent, phase = map(np.array, zip(*response))
    return np.sum((log10(apparent) - observed) ** 2) + np.mean((phase / 45 - 1) ** 2) + np.abs(np.ediff1d(log_rho)).sum()


def aquifer_heads(logK, recharge):
    n = logK.size
    K = exp(logK)
    face = 2 / (1 / K[:-1] + 1 / K[1:])
    main = np.pad(face, (1, 0)) + np.pad(face, (0, 1))
    main[[0, -1]] += 2 * K[[0, -1]]
    A = sparse.diags([-face, main, -face], [-1, 0, 1], format="csr")
    b = recharge * ones(n)
    b[0] += 2 * K[0] * 10.0
    head = spsolve(A, b)
    wells = np.interp([1.5, 4.2, 6.1], np.arange(n), head)
    return np.linalg.norm(wells - [8.0, 5.0, 2.0])


def shallow_water_gyre(depth, wind, drag):
    ny, nx = depth.shape
    X, Y = meshgrid(linspace(0, 1, nx), linspace(0, 1, ny))
    s = SimpleNamespace(u=zeros((ny, nx)), v=zeros((ny, nx)), eta=0.1 * exp(-9 * ((X - 0.5) ** 2 + (Y - 0.5) ** 2)))
    inner = np.s_[1:-1, 1:-1]
    for step in range(8):
        ey, ex = np.gradient(s.eta, 0.5, 0.5)
        tend = {"u": (1 + Y) * s.v - ex - wind * cos(pi * Y) / depth, "v": -(1 + Y) * s.u - ey}
        for name, value in tend.items():
            old = getattr(s, name)
            old[inner] += 0.05 * (value - drag * old)[inner]
        fu, fv = depth * s.u, depth * s.v
        s.eta -= 0.05 * (np.roll(fu, -1, 1) - np.roll(fu, 1, 1) + np.roll(fv, -1, 0) - np.roll(fv, 1, 0))
    return sum((a**2).sum() for a in vars(s).values())


def radial_velocity_chi2(planets, jitter, t, rv):
    model = np.zeros_like(t)
    for planet in planets:
        P, K, e, w, t0 = (planet[key] for key in ("P", "K", "e", "w", "t0"))
        M = np.mod(2 * pi * (t - t0) / P, 2 * pi)
        E = M.copy()
        todo = np.ones(t.shape, bool)
        for _ in range(50):
            step = (E[todo] - e * sin(E[todo]) - M[todo]) / (1 - e * cos(E[todo]))
            E[todo] -= step
            todo[todo] = np.abs(step) > 1e-13
            if not todo.any():
                break
        else:
            warnings.warn("Kepler's equation did not converge")
        nu = 2 * arctan2(sqrt(1 + e) * sin(E / 2), sqrt(1 - e) * cos(E / 2))
        model += K * (cos(nu + deg2rad(w)) + e * cos(deg2rad(w)))
    sigma = np.hypot(0.5, jitter)
    return np.sum(((rv - model) / sigma) ** 2 + 2 * np.log(sigma))


class FlatCosmology:
    c = 299792.458

    def __init__(self, H0=70.0, Om=0.3, **dark_energy):
        self.H0, self.Om = H0, Om
        self.__dict__.update(dark_energy)

    def E(self, z):
        de = (1 + z) ** (3 * (1 + self.w0 + self.wa)) * exp(-3 * self.wa * z / (1 + z))
        return sqrt(self.Om * (1 + z) ** 3 + (1 - self.Om) * de)

    def modulus(self, z):
        grid = linspace(0, 1.5, 30)
        comoving = self.c / self.H0 * cumulative_trapezoid(1 / self.E(grid), grid, initial=0)
        return 5 * log10((1 + z) * CubicSpline(grid, comoving)(z)) + 25


def supernova_chi2(params, z, mu):
    residual = FlatCosmology(**params).modulus(z) - mu
    cov = 0.01 * np.eye(len(z)) + 0.002
    return residual @ np.linalg.inv(cov) @ residual


def stellar_line_width(lines, temperature, blur):
    from scipy.constants import Boltzmann, Planck, speed_of_light
    from scipy.special import voigt_profile

    wave = linspace(499, 501, 41)
    metres = wave * 1e-9
    continuum = metres**-5 / np.expm1(Planck * speed_of_light / (metres * Boltzmann * temperature))
    continuum /= continuum[20]
    tau = 0
    for centre, strength, gamma in lines:
        tau = tau + strength * voigt_profile(wave - 500 - centre, 0.1 * sqrt(temperature / 5800), gamma)
    flux = gaussian_filter1d(continuum * exp(-tau), blur, mode="nearest")
    return simpson(1 - flux / continuum, x=wave)


def ordinary_kriging_cv(theta, xy, z):
    # function err = krigcv(theta, xy, z)
    nugget, sill, rng = theta.tolist()
    n = xy.shape[0]
    dx = np.tile(xy[:, [0]], (1, n)) - np.tile(xy[:, [0]].T, (n, 1))
    dy = np.subtract.outer(xy[:, 1], xy[:, 1])
    h = sqrt(dx**2 + dy**2) / rng
    G = (nugget + sill * (1.5 * h - 0.5 * h**3)) * (h <= 1) + (nugget + sill) * (h > 1)
    G.flat[:: n + 1] = 0
    err = np.empty((0, 1))
    for i in range(n):
        Gi = np.delete(np.delete(G, i, 0), i, 1)
        A = np.block([[Gi, ones((n - 1, 1))], [ones((1, n - 1)), 0]])
        b = np.append(np.delete(G[:, i], i), 1).reshape(-1, 1, order="F")
        lam = np.linalg.lstsq(A, b, rcond=None)[0]
        err = np.vstack((err, lam[:-1].T @ np.delete(z, i) - z[i]))
    return (err.T @ err).item()


def landscape_relief(z, erodibility):
    z = z.copy()
    shape = z.shape
    for _ in range(3):
        receiver = {}
        for (i, j), height in np.ndenumerate(z):
            near = [(i + a, j + b) for a, b in ((0, 1), (1, 0), (0, -1), (-1, 0))]
            lowest = min((p for p in near if 0 <= p[0] < shape[0] and 0 <= p[1] < shape[1]), key=z.__getitem__)
            if z[lowest] < height:
                receiver[i, j] = lowest
        order = list(zip(*np.unravel_index(np.argsort(z, axis=None), shape)))
        area = ones(shape)
        for cell in order[::-1]:
            if cell in receiver:
                area[receiver[cell]] += area[cell]
        for cell in filter(receiver.__contains__, order):
            F = erodibility * area[cell] ** 0.5
            z[cell] = (z[cell] + F * z[receiver[cell]]) / (1 + F)
    low, high = np.percentile(z, [10, 90])
    return high - low


def _soil(r):
    COMMON.ALPHA = COMMON.EN = 0.0
    return (np.array([0.8, 1.7, 1.2]),)


def _planets(r):
    planets = [dict(P=11.0, K=3.0, e=0.3, w=40.0, t0=1.0), dict(P=37.0, K=1.0, e=0.1, w=200.0, t0=5.0)]
    return planets, 0.7, r.uniform(0, 60, 12), r.normal(size=12)


CASES = [
    Case(richards_infiltration, _soil),
    Case(budyko_climate, lambda r: (210.0, 2.0, 0.55, 1365.0), argnums=(0, 1, 2, 3)),
    Case(magnetotelluric_misfit, lambda r: (r.uniform(1, 3, 3), [300.0, 900.0], r.uniform(1, 3, 5)), argnums=(0, 1)),
    Case(aquifer_heads, lambda r: (r.normal(size=8), 0.1), argnums=(0, 1)),
    Case(shallow_water_gyre, lambda r: (r.uniform(1, 2, (5, 6)), 0.2, 0.1), argnums=(0, 1, 2)),
    Case(radial_velocity_chi2, _planets, argnums=(0, 1)),
    Case(supernova_chi2, lambda r: (dict(H0=68.0, Om=0.31, w0=-0.9, wa=0.1), linspace(0.1, 1.2, 6), linspace(39, 44.5, 6))),
    Case(stellar_line_width, lambda r: ([(-0.3, 0.2, 0.05), (0.4, 0.1, 0.03)], 5500.0, 1.5), argnums=(0, 1)),
    Case(ordinary_kriging_cv, lambda r: (np.array([0.1, 1.0, 0.8]), r.random((6, 2)), r.normal(size=6)), argnums=(0, 2)),
    Case(landscape_relief, lambda r: (r.uniform(0, 10, (4, 4)), 0.1), argnums=(0, 1)),
]
