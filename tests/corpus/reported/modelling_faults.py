"""Small programs of kinds on which modellers have had a wrong number, NaN or a refusal from differentiation tools."""

import numba
import numpy as np
from scipy import integrate, interpolate, optimize, sparse, special, stats
from scipy.sparse import linalg as sparse_linalg
from scipy.spatial import distance

from case import Case


def given(*values):
    """Fresh copies of fixed arguments. A list becomes an array."""
    return lambda rng: tuple(np.array(v) if isinstance(v, (list, np.ndarray)) else v for v in values)


# Repeated eigenvalues and singular values


def rubber_in_uniaxial_stretch(deformation):
    """Two principal stretches are equal. The energy is a symmetric function of them, so it is smooth."""
    squares = np.linalg.eigvalsh(deformation.T @ deformation)
    return np.sum(0.6 * squares**0.65 + 0.01 * squares**2.5) - 1.1 * np.log(np.linalg.det(deformation))


def log_strain_with_equal_stretches(deformation):
    """A function of a matrix is smooth although the vectors that build it are not."""
    squares, axes = np.linalg.eigh(deformation.T @ deformation)
    strain = (axes * (0.5 * np.log(squares))) @ axes.T
    measured = np.array([[0.2, 0.05, 0.0], [0.05, -0.1, 0.03], [0.0, 0.03, -0.05]])
    return np.sum((strain - measured) ** 2)


def propagator_with_the_drive_off(drive):
    """With no drive every level is zero, which is where a pulse optimisation starts."""
    x = np.array([[0, 1], [1, 0]], dtype=complex)
    y = np.array([[0, -1j], [1j, 0]])
    state = np.array([1.0, 0.0], dtype=complex)
    for strength in drive:
        levels, modes = np.linalg.eigh(strength[0] * x + strength[1] * y)
        state = modes @ (np.exp(-0.5j * levels) * (modes.conj().T @ state))
    return abs(np.vdot(np.array([0.6, 0.8]), state)) ** 2


def nearest_rotation_of_a_rigid_motion(deformation):
    """All three singular values are 1, and the rotation factor is smooth there."""
    left, _, right = np.linalg.svd(deformation)
    return np.sum((left @ right) * np.arange(9.0).reshape(3, 3))


def rank_one_part_over_repeated_zeros(image):
    """The discarded singular values are all zero."""
    left, values, right = np.linalg.svd(image, full_matrices=False)
    kept = values[0] * np.outer(left[:, 0], right[0])
    return np.sum(np.sin(kept))


def general_eigenvalues_of_a_symmetric_matrix(rates):
    """Both triangles are read, and the eigenvalues happen to be real."""
    return np.sum(np.exp(np.linalg.eigvals(rates)).real) + np.max(np.linalg.eigvals(rates).real)


def complex_mode_shapes(system):
    poles, shapes = np.linalg.eig(system)
    k = np.argmax(poles.imag)
    return np.abs(shapes[0, k]) ** 2 + (shapes[1, k] / shapes[2, k]).imag


# Roots, norms and angles at the edge of their domain


def attitude_error_at_the_target(attitudes):
    """The squared angle is smooth at the identity, where the arc cosine is steepest."""
    unit = attitudes / np.linalg.norm(attitudes, axis=1, keepdims=True)
    angles = 2 * np.arccos(np.clip(unit[:, 0], -1.0, 1.0))
    return np.sum(angles**2)


def rotation_vector_at_zero(turn):
    """Written with `sinc`, so that no branch is needed."""
    angle = np.sqrt(turn @ turn)
    point = np.array([1.0, -0.5, 2.0])
    once = np.cross(turn, point)
    moved = point + np.sinc(angle / np.pi) * once + 0.5 * np.sinc(angle / (2 * np.pi)) ** 2 * np.cross(turn, once)
    return np.sum((moved - np.array([0.8, 0.1, 2.1])) ** 2)


def straight_molecule(atoms):
    """The bend is at its rest angle of 180 degrees, and only the bonds pull."""
    a, b = atoms[0] - atoms[1], atoms[2] - atoms[1]
    ra, rb = np.linalg.norm(a), np.linalg.norm(b)
    bend = np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b)
    return (ra - 1.1) ** 2 + (rb - 1.1) ** 2 + 0.4 * (bend - np.pi) ** 2


def ridge_penalty_at_the_origin(weights):
    """The Hessian of the squared norm is twice the identity, also at zero."""
    design = np.array([[1.0, 0.2, -0.3], [0.4, -1.0, 0.6]])
    return np.linalg.norm(design @ weights - 1.0) ** 2 + 5.0 * np.linalg.norm(weights) ** 2


def matern_with_zero_distances(scales, sites):
    """The diagonal is zero whatever the scales are, and one site is repeated."""
    scaled = sites / scales
    r = np.sqrt(3 * np.sum((scaled[:, None] - scaled[None]) ** 2, axis=-1))
    cov = (1 + r) * np.exp(-r) + 0.1 * np.eye(len(sites))
    y = np.cos(np.arange(len(sites)))
    return y @ np.linalg.solve(cov, y) + np.linalg.slogdet(cov)[1]


def matern_curvature_at_a_training_site(query):
    """This kernel has four derivatives at distance zero."""
    sites = np.array([[0.0, 0.0], [1.0, 0.5], [-0.4, 0.8]])
    r = np.sqrt(5.0) * distance.cdist(query[None], sites)[0]
    return ((1 + r + r**2 / 3) * np.exp(-r)) @ np.array([1.0, -0.6, 0.3])


def drag_on_a_body_released_from_rest(params):
    """Speed times velocity has slope zero at rest."""
    drag, push = params

    def motion(t, v):
        speed = np.sqrt(v[0] ** 2 + v[1] ** 2)
        return [push - drag * speed * v[0], -9.8 - drag * speed * v[1]]

    end = integrate.solve_ivp(motion, (0, 1), [0.0, 0.0], method="DOP853", rtol=1e-11, atol=1e-12).y[:, -1]
    return end[0] + end[1]


def bottom_friction_in_still_water(friction, wind):
    u, v = np.zeros(4), np.zeros(4)
    for _ in range(12):
        speed = (u * u + v * v) ** 0.5
        u, v = u + 0.1 * (wind + 0.3 * v - friction * speed * u), v - 0.1 * (0.3 * u + friction * speed * v)
    return np.sum(u + v)


# Overflow and saturation


def steep_logistic_gate(threshold, voltage):
    """The exponential overflows for one cell, whose gate is then exactly 0."""
    gate = 1 / (1 + np.exp(-25.0 * (voltage - threshold)))
    return np.sum(gate * voltage)


def cross_entropy_at_zero_weights(weights):
    """The usual stable form has two kinks at zero, which cancel."""
    features = np.array([[1.0, 0.5], [1.0, -1.5], [1.0, 2.0]])
    labels = np.array([1.0, 0.0, 0.0])
    z = features @ weights
    return np.sum(np.maximum(z, 0) - labels * z + np.log1p(np.exp(-np.abs(z))))


def two_sided_sigmoid_at_zero(logits):
    small = np.exp(-np.abs(logits))
    return np.sum(np.where(logits >= 0, 1 / (1 + small), small / (1 + small)) * np.arange(1.0, 4.0))


def slope_of_saturated_tanh(x):
    """The slope is tiny, and is scaled back up."""
    return 1e17 * np.tanh(x)


def slope_of_saturated_expit(x):
    return 1e17 * special.expit(x)


def single_precision_arcsinh_of_a_huge_number(rapidity):
    return np.sum(np.arcsinh(np.exp(rapidity)))


def single_precision_ratio_of_tiny_numbers(log_rates):
    """The squares of these numbers underflow."""
    rates = np.exp(log_rates)
    return rates[0] / (rates[0] + rates[1]) + np.arctan2(rates[1], rates[2]) + np.log(np.hypot(rates[0], rates[2]))


def left_to_right_chain_in_logs(stay, emissions):
    """Forbidden moves have probability zero whatever `stay` is, and so a logarithm of minus infinity."""
    moves = np.diag(stay) + np.diag(1 - stay[:-1], 1)
    log_moves = np.log(moves)
    belief = np.array([0.0, -np.inf, -np.inf])
    for row in emissions:
        belief = special.logsumexp(belief[:, None] + log_moves, axis=0) + row
    return special.logsumexp(belief)


# Special functions


def probit_far_in_the_tail(scores):
    return np.sum(special.log_ndtr(scores) / np.array([1.0, 1e3, 1e8, 1e12]))


def truncated_normal_with_an_open_end(params):
    mean, spread = params
    edges = np.array([-np.inf, -0.5, 0.7, np.inf])
    shares = np.diff(stats.norm.cdf(edges, mean, spread))
    return np.array([3.0, 9.0, 5.0]) @ np.log(shares)


def bessel_functions_on_the_axis(x):
    total = np.i0(x[0]) + special.i1(x[1]) + special.j0(x[2]) + special.j1(x[3]) + special.iv(2, x[4])
    return total + special.spherical_jn(1, x[5]) + special.spherical_jn(0, x[6]) + special.spherical_jn(2, x[7])


def complete_elliptic_integrals_near_zero(m):
    return np.sum(special.ellipk(m) + 3 * special.ellipe(m))


def counts_that_may_be_zero(counts, rates):
    return np.sum(special.xlogy(counts, rates) + special.xlog1py(counts, -rates / 4) - rates)


def ion_flux_at_zero_voltage(voltage):
    return np.sum((2.0 - 0.3 * np.exp(-voltage)) / special.exprel(-voltage))


def monomials_at_zero(x):
    exponents = np.array([[0, 1, 2], [1, 0, 0], [2, 1, 0], [0, 0, 3]])
    return np.prod(x**exponents, axis=1) @ np.array([1.0, -2.0, 0.5, 3.0])


def scaled_erfc_at_late_times(root_time):
    """Surface temperature under convection. The two terms of the textbook slope nearly cancel."""
    return np.sum(np.log(special.erfcx(root_time)))


# Differential equations and integrals


def heater_switched_at_fixed_times(powers):
    def warming(t, y):
        return powers[np.searchsorted([1.0, 2.5], t)] - 0.4 * y

    return integrate.solve_ivp(warming, (0, 4), [0.0], rtol=1e-12, atol=1e-13).y[0, -1] ** 2


def invasion_from_an_empty_state(start):
    """The solution stays at zero, so its own steps are huge, while its sensitivity grows."""
    return integrate.solve_ivp(lambda t, y: 1.5 * y * (1 - y), (0, 4), start, rtol=1e-10, atol=1e-13).y[0, -1]


def diffusivity_in_si_units(diffusivity):
    """The parameter is about 1e-14, and so its sensitivity is about 1e14."""

    def shells(t, c):
        flux = diffusivity / 1e-12 * np.diff(c)
        return np.concatenate([flux, [-1e-3]]) - np.concatenate([[0.0], flux])

    return integrate.solve_ivp(shells, (0, 60), np.ones(4), method="Radau", rtol=1e-9, atol=1e-11).y[0, -1]


def nanomolar_binding(on_rate):
    """The state is about 1e-9 and the parameter 1e7, so the sensitivity is far below `atol`."""
    bound = integrate.solve_ivp(
        lambda t, y: on_rate * (2e-9 - y) * (5e-9 - y) - 0.01 * y, (0, 40), [0.0], rtol=1e-10, atol=1e-20
    ).y[0, -1]
    return 1e9 * bound


def sampling_times_of_an_oscillator(times):
    path = integrate.odeint(lambda y, t: [y[1], -np.sin(y[0]) + 0.2 * t], [1.0, 0.0], times, rtol=1e-12, atol=1e-12)
    return np.sum(path[:, 0] ** 2)


def occupied_states_to_infinity(params):
    """Far out the exponential overflows, and the integrand is exactly 0."""
    level, temperature = params
    return integrate.quad(lambda e: np.sqrt(e) / (np.exp((e - level) / temperature) + 1), 0, np.inf, epsabs=1e-12)[0]


# Solvers


def krylov_started_at_the_answer(load):
    matrix = sparse.diags([-1.0, 2.5, -1.0], [-1, 0, 1], shape=(6, 6), format="csr")
    guess = np.linalg.solve(matrix.toarray(), load)
    return np.sum(sparse_linalg.cg(matrix, load, x0=guess, rtol=1e-12)[0] ** 3)


def krylov_with_a_tiny_cotangent(stiffness):
    """An absolute tolerance that suits the load is far above the cotangent."""
    n = len(stiffness)
    matrix = sparse.diags([-np.ones(n - 1), 2 + stiffness, -np.ones(n - 1)], [-1, 0, 1], format="csr")
    jacobi = sparse.diags(1 / (2 + stiffness))
    u = sparse_linalg.cg(matrix, 1e12 * np.arange(1.0, n + 1), rtol=0.0, atol=1.0, M=jacobi)[0]
    return 1e-13 * np.sum(u)


def root_finders_started_at_the_root(load):
    one = optimize.newton(lambda s: s + s**3 - load[0], 0.0, fprime=lambda s: 1 + 3 * s**2, tol=1e-13)
    two = optimize.fsolve(lambda s: np.sinh(s) + 0.2 * s - load, np.zeros(2), fprime=lambda s: np.diag(np.cosh(s) + 0.2))
    edge = optimize.brentq(lambda s: np.tanh(s) + s - load[1], -1.0, 1.0, xtol=1e-15)
    return one + two @ np.array([1.0, 2.0]) + edge


def own_conjugate_gradients_with_no_load(load):
    """The loop has nothing to do, but the answer is still linear in the load."""
    matrix = np.array([[3.0, 1.0, 0.0], [1.0, 2.0, 0.5], [0.0, 0.5, 1.5]])
    x, residual = np.zeros(3), load.copy()
    step = residual.copy()
    while residual @ residual > 1e-30:
        before = residual @ residual
        length = before / (step @ matrix @ step)
        x = x + length * step
        residual = residual - length * (matrix @ step)
        step = residual + (residual @ residual) / before * step
    return np.sum((x - 1) ** 2)


# Interpolation


def monotone_spline_over_a_plateau(levels):
    """Two knots share one value whatever `levels` is."""
    values = np.array([0.0, levels[0], levels[1], levels[1], levels[2], 4.0])
    return np.sum(interpolate.PchipInterpolator(np.arange(6.0), values)(np.linspace(0, 5, 14)) ** 2)


def curve_read_at_its_own_knots(maturities, rates):
    """The query points move with the knots, so they never leave them."""
    return np.sum(np.exp(-maturities * np.interp(maturities, maturities, rates)))


# Complex numbers and sparse matrices


def power_flow_from_a_flat_start(state):
    admittance = np.array([[2 - 6j, -2 + 6j], [-2 + 6j, 2.1 - 5.8j]])
    volts = state[:2] * np.exp(1j * state[2:])
    power = volts * np.conj(admittance @ volts)
    return np.sum((power.real - np.array([0.5, -0.4])) ** 2) + power.imag[1]


def inverse_functions_in_every_quadrant(z):
    w = np.arccosh(z) + 2 * np.arcsinh(z) + 3j * np.arccos(z) + np.arctanh(z) * np.sqrt(z)
    return np.sum(w.real * np.arange(1.0, 5.0) + w.imag)


def transposed_complex_sparse_solve(entries):
    """One position is listed twice, and one entry is zero."""
    rows, columns = [0, 1, 2, 0, 2, 0, 1], [0, 1, 2, 1, 0, 1, 2]
    matrix = sparse.coo_array((entries, (rows, columns)), shape=(3, 3)).tocsc()
    field = sparse_linalg.spsolve(matrix, matrix.conj().T @ np.array([1.0, 2j, -1.0]))
    return np.sum(np.abs(matrix.T @ field) ** 2)


# Loops


@numba.njit(parallel=True)
def parallel_loop_reads_shared_values(gain, table):
    total = 0.0
    for i in numba.prange(4000):
        total += np.sin(gain * table[i % 3] + 1e-3 * i)
    return total


def plastic_slip_carried_through_an_array(params):
    modulus, limit, hardening = params
    slip, back = np.zeros(41), np.zeros(41)
    dissipated = 0.0
    for k in range(40):
        excess = modulus * (0.01 * np.sin(0.37 * k) - slip[k]) - back[k]
        flow = max(abs(excess) - limit, 0.0) / (modulus + hardening)
        slip[k + 1] = slip[k] + flow * np.sign(excess)
        back[k + 1] = back[k] + hardening * flow * np.sign(excess)
        dissipated += limit * flow
    return dissipated


def ragged_chain_of_joints(angles, first):
    """The inner trip count comes from a table, and the vector is rebuilt from its own parts."""
    heading, tip = np.array([1.0, 0.0]), np.zeros(2)
    for link in range(len(first) - 1):
        for j in range(first[link], first[link + 1]):
            c, s = np.cos(angles[j]), np.sin(angles[j])
            heading = np.array([c * heading[0] - s * heading[1], s * heading[0] + c * heading[1]])
        tip += (link + 1) * heading
    return tip[0] * tip[1]


def cell_index_of_a_moving_particle(position, field):
    """The index is computed from a value that is then overwritten."""
    for _ in range(15):
        for p in range(len(position)):
            cell = int(position[p])
            share = position[p] - cell
            position[p] += 0.3 * ((1 - share) * field[cell % 5] + share * field[(cell + 1) % 5])
    return np.sum(position**2)


def maximum_of_an_array_that_is_used_again(scores):
    top = np.max(scores, axis=1)
    scores = scores - top[:, None]
    scores[:, 0] += np.min(scores, axis=1)
    return np.sum(np.exp(scores)) + top @ top


UNIAXIAL = np.diag([1.3, 0.9, 0.9])
TURN = [[0.6, -0.8, 0.0], [0.8, 0.6, 0.0], [0.0, 0.0, 1.0]]
SITES = [[0.0, 0.1], [1.0, 0.4], [1.0, 0.4], [-0.7, 0.9]]

CASES = [
    Case(rubber_in_uniaxial_stretch, given(UNIAXIAL)),
    Case(log_strain_with_equal_stretches, given(UNIAXIAL)),
    Case(propagator_with_the_drive_off, given(np.zeros((2, 2)))),
    Case(nearest_rotation_of_a_rigid_motion, given(TURN)),
    Case(rank_one_part_over_repeated_zeros, given(np.outer([1.0, 0.5, -0.3, 0.8], [0.4, 1.1, -0.6]))),
    Case(general_eigenvalues_of_a_symmetric_matrix, given([[1.0, 0.4, 0.1], [0.4, -0.5, 0.3], [0.1, 0.3, 0.2]])),
    Case(
        complex_mode_shapes,
        given([[0.1, -2.0, 0.3, 0.5], [1.7, -0.2, 0.4, -0.3], [0.6, 0.2, -1.0, 0.7], [-0.4, 0.5, -0.6, -1.3]]),
    ),
    Case(attitude_error_at_the_target, given([[1.0, 0.0, 0.0, 0.0], [0.9, 0.1, -0.3, 0.2]])),
    Case(rotation_vector_at_zero, given(np.zeros(3))),
    Case(straight_molecule, given([[-1.2, 0.0, 0.0], [0.0, 0.0, 0.0], [1.3, 0.0, 0.0]])),
    Case(ridge_penalty_at_the_origin, given(np.zeros(3))),
    Case(matern_with_zero_distances, given([0.8, 1.4], SITES)),
    Case(matern_curvature_at_a_training_site, given([1.0, 0.5])),
    Case(drag_on_a_body_released_from_rest, given([0.2, 1.5])),
    Case(bottom_friction_in_still_water, given(0.4, [1.0, 0.5, -0.7, 0.2]), argnums=(0, 1)),
    Case(steep_logistic_gate, given(-1.0, [-1.05, -0.9, -70.0, 30.0]), argnums=(0, 1)),
    Case(cross_entropy_at_zero_weights, given(np.zeros(2))),
    Case(two_sided_sigmoid_at_zero, given([-1.5, 0.0, 2.0])),
    Case(slope_of_saturated_tanh, given(20.0), gradient=(1e17 / np.cosh(20.0) ** 2,)),
    Case(slope_of_saturated_expit, given(40.0), gradient=(1e17 * np.exp(-40.0),)),
    Case(single_precision_arcsinh_of_a_huge_number, given(np.float32([0.5, 50.0]))),
    Case(
        single_precision_ratio_of_tiny_numbers,
        given(np.float32([-60.0, -60.5, -59.7])),
        gradient=(np.array([0.58934776, 0.13884644, 0.27180581]),),
    ),
    Case(left_to_right_chain_in_logs, lambda rng: (np.array([0.6, 0.7, 0.9]), -rng.uniform(size=(5, 3))), (0, 1)),
    Case(probit_far_in_the_tail, given([-2.0, -40.0, -1e4, -1e6])),
    Case(truncated_normal_with_an_open_end, given([0.2, 1.3])),
    Case(bessel_functions_on_the_axis, given(np.zeros(8))),
    Case(complete_elliptic_integrals_near_zero, given([0.0, 1e-12, 1e-7, 0.3])),
    Case(counts_that_may_be_zero, given([0.0, 2.0, 0.0], [1.5, 0.7, 3.0]), argnums=(0, 1)),
    Case(ion_flux_at_zero_voltage, given([0.0, 1e-9, -0.8])),
    Case(monomials_at_zero, given([0.0, 1.5, 0.0])),
    Case(scaled_erfc_at_late_times, given([3e6, 2e7, 1e8])),
    Case(heater_switched_at_fixed_times, given([2.0, 0.0, 1.0])),
    Case(invasion_from_an_empty_state, given([0.0]), gradient=(np.array([np.exp(6.0)]),)),
    Case(diffusivity_in_si_units, given(3e-14)),
    Case(nanomolar_binding, given(1e7)),
    Case(sampling_times_of_an_oscillator, given([0.3, 1.0, 2.2, 4.0])),
    Case(occupied_states_to_infinity, given([1.0, 0.2])),
    Case(krylov_started_at_the_answer, lambda rng: (rng.standard_normal(6),)),
    Case(krylov_with_a_tiny_cotangent, lambda rng: (rng.uniform(0.2, 1.0, 8),)),
    Case(root_finders_started_at_the_root, given(np.zeros(2)), smooth=False),  # fsolve gives up at tiny steps
    Case(own_conjugate_gradients_with_no_load, given(np.zeros(3)), expect="either"),
    Case(monotone_spline_over_a_plateau, given([0.7, 2.0, 3.1])),
    Case(curve_read_at_its_own_knots, given([1.0, 2.0, 5.0], [0.02, 0.035, 0.03]), argnums=(0, 1)),
    Case(power_flow_from_a_flat_start, given([1.0, 1.0, 0.0, 0.0])),
    Case(inverse_functions_in_every_quadrant, given([1.5 + 0.7j, -2.0 + 0.9j, -1.4 - 0.8j, 0.6 - 1.9j])),
    Case(transposed_complex_sparse_solve, given([2 + 1j, 3 - 0.5j, 1.5j, 0.4, -0.3j, 0.2 + 0.1j, 0.0])),
    Case(parallel_loop_reads_shared_values, given(0.7, [0.3, -1.0, 2.0]), argnums=(0, 1)),
    Case(plastic_slip_carried_through_an_array, given([200.0, 0.8, 30.0])),
    Case(ragged_chain_of_joints, lambda rng: (rng.standard_normal(14), np.array([0, 2, 2, 7, 8, 14]))),
    Case(cell_index_of_a_moving_particle, given([0.2, 1.7, 3.4], [1.0, 0.6, 1.4, 0.8, 1.1]), argnums=(0, 1)),
    Case(maximum_of_an_array_that_is_used_again, lambda rng: (rng.standard_normal((3, 4)),)),
]
