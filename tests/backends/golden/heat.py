import numpy as np


def heat_primal(kappa, u0, steps):
    u = u0.copy()
    lap_tape = []
    for _ in range(steps):
        lap = u[2:] - 2 * u[1:-1] + u[:-2]
        lap_tape.append(lap)
        u[1:-1] += kappa * lap
        del lap
    return (u ** 2).sum(), (u, steps, lap_tape, kappa)


def heat_pullback(saved, d_result):
    u, steps, lap_tape, kappa = saved
    del saved
    # line 13: return np.sum(u**2)
    d_u = 2 * d_result * u
    del u
    d_kappa = 0.0
    for _ in reversed(range(steps)):
        lap = lap_tape.pop()
        # line 12: u[1:-1] += kappa * lap
        t1 = d_u[1:-1]
        d_kappa += np.vdot(t1, lap)
        d_lap = t1 * kappa
        del lap
        # line 11: lap = u[2:] - 2 * u[1:-1] + u[:-2]
        d_u[:-2] += d_lap
        d_u[1:-1] -= 2 * d_lap
        d_u[2:] += d_lap
        del d_lap
    return d_kappa
