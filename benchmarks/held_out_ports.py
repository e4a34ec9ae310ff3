"""The held-out workloads for JAX and autograd, under the same rules as the ports in `rivals`."""

import numpy as np


def ports(xp, pad, scan, scatter):
    """`scan` is JAX's, or one like it. `scatter(rows, index, count)` adds up the rows that share an index."""

    def loop(step, state, count):
        return scan(lambda state, _: (step(state), None), state, np.arange(count))[0]

    def burgers(u0, viscosity, target, steps):
        def step(u):
            left, right = xp.roll(u, 1), xp.roll(u, -1)
            slope = xp.where(u > 0.0, u - left, right - u)
            return u - 0.2 * u * slope + 0.2 * viscosity * (left - 2.0 * u + right)

        return xp.mean((loop(step, u0, steps) - target) ** 2)

    def implicit_heat(kappa, u0, steps):
        def eliminate(above, row):
            (c, d), (r, right) = above, row
            pivot = 1.0 + 2.0 * r + r * c
            row = -r / pivot, (right + r * d) / pivot
            return row, row

        def substitute(below, row):
            return (row[1] - row[0] * below,) * 2

        def step(u):
            c, d = scan(eliminate, (0.0, 0.0), (kappa * (1.0 + u * u), u))[1]
            return scan(substitute, 0.0, (c[::-1], d[::-1]))[1][::-1]

        return xp.sum(loop(step, u0, steps) ** 2)

    def pendulum(gravity, damping, angles, dt):
        def swing(a, b, va, vb):
            s, c = xp.sin(a - b), xp.cos(a - b)
            fa = -vb * vb * s - 2.0 * gravity * xp.sin(a) - damping * va
            fb = va * va * s - gravity * xp.sin(b) - damping * vb
            determinant = 2.0 - c * c
            return va, vb, (fa - c * fb) / determinant, (2.0 * fb - c * fa) / determinant

        def step(state, _):
            middle = [x + 0.5 * dt * v for x, v in zip(state, swing(*state))]
            state = tuple(x + dt * v for x, v in zip(state, swing(*middle)))
            return state, state[1]

        return xp.mean((scan(step, (0.5, -0.3, 0.0, 0.0), angles)[1] - angles) ** 2)

    def springs(stiffness, start, rest, first, second, steps):
        def step(state):
            x, v = state
            d = x[second] - x[first]
            length = xp.sqrt(xp.sum(d * d, axis=1))
            pull = (stiffness * (length - rest) / length)[:, None] * d
            v = v + 0.02 * (scatter(pull, first, len(x)) - scatter(pull, second, len(x)))
            return x + 0.02 * v, v

        return xp.sum(loop(step, (start, xp.zeros(start.shape)), steps)[1] ** 2)

    def conjugate_gradient(mass, source, iterations):
        def step(state):
            u, r, p, rr = state
            q = pad(p)
            Ap = diagonal * p - (q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2])
            alpha = rr / xp.sum(p * Ap)
            r = r - alpha * Ap
            after = xp.sum(r * r)
            return u + alpha * p, r, r + after / rr * p, after

        diagonal, state = 4.0 + mass, (xp.zeros(source.shape), source, source, xp.sum(source * source))
        return xp.sum(loop(step, state, iterations)[0] ** 2)

    def gravity(mass, start, steps):
        def step(state):
            x, v = state
            d = x[:, None, :] - x[:, :, None]  # components first, which is the quicker layout
            r2 = xp.sum(d * d, axis=0) + 0.05
            v = v + 0.01 * xp.sum(d * (mass / (r2 * xp.sqrt(r2))), axis=2)
            return x + 0.01 * v, v

        return xp.sum(mass * loop(step, (start.T, xp.zeros(start.T.shape)), steps)[0] ** 2)

    return {f.__name__: f for f in (burgers, implicit_heat, pendulum, springs, conjugate_gradient, gravity)}


def for_jax(scan):
    import jax.numpy as jnp

    def scatter(rows, index, count):
        return jnp.zeros((count, rows.shape[1])).at[index].add(rows)

    return ports(jnp, lambda u: jnp.pad(u, 1), scan, scatter)


def for_autograd(pad):
    import autograd.numpy as anp
    from autograd.extend import defvjp, primitive

    def scan(step, state, items):
        outs = []
        for item in zip(*items) if isinstance(items, tuple) else items:
            state, out = step(state, item)
            outs.append(out)
        if isinstance(outs[0], tuple):
            return state, tuple(anp.array(part) for part in zip(*outs))
        return state, None if outs[0] is None else anp.array(outs)

    @primitive
    def scatter(rows, index, count):
        return np.stack([np.bincount(index, column, count) for column in rows.T], axis=1)

    defvjp(scatter, lambda ans, rows, index, count: lambda g: g[index])
    return ports(anp, pad, scan, scatter)
