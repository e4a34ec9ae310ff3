"""Writes to arrays, and the views that see them."""

import numpy as np
from case import Case
from numpy.lib.stride_tricks import as_strided, sliding_window_view

W = np.arange(1.0, 7.0)


def fill_with_an_active_scalar(x):
    y = x * x
    before = y @ W
    y[::2].fill(x[1] * x[2])
    return before + y**2 @ W


def sort_in_place_through_a_view(x):
    y = np.sin(3 * x).reshape(2, 3)
    flat = y.ravel()
    y.T[::-1].sort(axis=0)
    return flat**3 @ W


def copyto_putmask_place_and_put(x):
    y = np.ones(6)
    np.copyto(y, x**2, where=W > 2)
    np.putmask(y, W == 4, x * y)
    np.place(y, W < 3, x[4:] ** 3)
    y.put([5, 5, 2], x[:3] * y[:3])
    return y**2 @ W


def out_with_where_keeps_the_rest(x):
    y = x**3
    np.divide(x, y + 1, out=y, where=W % 2 == 0)
    np.multiply(y[:-1], y[1:], y[1:])
    return y @ W


def out_of_reductions_and_products(x):
    m, out, total = x.reshape(2, 3), np.empty((2, 2)), np.empty(2)
    same = np.dot(m, m.T, out=out)
    np.sum(out, axis=0, out=total)
    np.cumsum(total, out=total)
    same *= total
    np.clip(out, None, 100.0, out=out)
    return out.sum()


def multiply_at_and_maximum_at(x):
    y = x[:3] + 1
    np.multiply.at(y, [0, 0, 2], x[3:])
    np.maximum.at(y, [1, 1, 0], 3 * x[:3])
    return y**2 @ W[:3]


def real_and_imag_are_views(x):
    z = np.zeros(3, complex)
    re = z.real
    z.imag = x[3:]
    re += x[:3]
    z *= z
    return re @ W[:3] + z.view(float) @ W


def shape_assigned_in_place(x):
    y = x**2
    alias = y
    y.shape = (2, 3)
    return (alias[1] * alias[0]).sum()


def flat_writes_to_a_transpose(x):
    m = np.outer(x[:2], x[:3])
    m.T.flat[1:4] = x[3:] ** 2
    return m.ravel() ** 2 @ W


def windows_see_a_later_write(x):
    y = x.copy()
    windows = sliding_window_view(y, 3)
    y[2] *= x[0]
    return np.prod(windows, axis=1) @ W[:4]


def strided_view_is_written(x):
    m = np.outer(x[:3], x[3:])
    as_strided(m, (3,), (32,))[:] *= x[:3]
    return (m @ m).sum()


def split_pieces_are_views(x):
    y = x * 2
    a, b = np.split(y, 2)
    a *= b
    np.flip(b)[0] = a[1]
    np.atleast_2d(y)[0, 1] **= 2
    np.moveaxis(y.reshape(2, 3), 0, 1)[2] += x[:2]
    return y**2 @ W


def conversions_that_do_not_copy(x):
    y = x * x
    y.astype(float, copy=False)[0] *= x[1]
    np.ascontiguousarray(y)[1] *= x[2]
    np.ascontiguousarray(y[::2])[1] *= x[3]
    y.conj()[3] *= x[4]
    np.real(y)[4] *= x[5]
    (+y)[5] *= x[0]
    y.squeeze()[2] *= x[0]
    return y @ W


def identities_that_do_copy(x):
    y = x * x
    for z in (y * 1, y + 0, y / 1, y**1, y - 0.0, np.sum([y], axis=0), y.flatten(), y[[0, 1, 2]], sum([y])):
        z[0] = 7.0
    return y @ W


def equal_expressions_are_distinct_arrays(x):
    a = np.exp(x)
    b = np.exp(x)
    a[0] = 0.0
    total = 0.0
    for i in range(3):
        c = np.exp(x)
        c[i] *= 2
        total += c @ W
    return a @ b + total


def chained_assignment_shares(x):
    a = b = np.zeros(6)
    a += x
    b *= a
    a = a + 1
    b[0] = a[1]
    return a @ b


def write_to_a_fancy_copy_is_lost(x):
    y = x**2
    y[[0, 1]][0] = x[5]
    y[2:][[0, 1]] *= x[:2]
    y[W > 4][:] = 0
    return y @ W


def nditer_writes_back(x):
    y = x.copy()
    with np.nditer(y, op_flags=["readwrite"]) as cells:
        for cell in cells:
            cell[...] = cell * cell
    return y @ W


def shuffle_moves_active_entries(x):
    y = x**2
    np.random.default_rng(3).shuffle(y)
    return y @ W


def matmul_in_place_and_symmetrise(x):
    m = np.outer(x[:3], x[3:])
    m += m.T
    m @= m
    m /= m[0, 0]
    m -= m[1]
    return np.sum(m**2)


def object_array_holds_active_values(x):
    cells = np.empty(2, dtype=object)
    cells[0], cells[1] = x[:2] ** 2, x[2:]
    return cells[0].sum() * cells[1].prod()


def overwrite_flags_destroy_the_input(x):
    y = np.sin(5 * x)
    y[0] = np.inf
    np.nan_to_num(y, copy=False, posinf=2.0)
    y.partition(2)
    return y**2 @ W


def default_axes_of_a_matrix(x):
    m = np.sin(5 * x).reshape(2, 3)
    parts = [np.diff(m), np.cumsum(m), np.sort(m), np.roll(m, 1), np.flip(m), np.repeat(m, 2), np.trapezoid(m)]
    parts += [np.append(m, m), np.take(m, [1, 4]), np.linalg.norm(m), np.concatenate(m), sum(m), np.diag(m)]
    return sum(np.sum(np.ravel(p) ** 2 * np.arange(1, np.size(p) + 1)) for p in parts)


def vector(r):
    return (r.uniform(0.5, 1.5, 6),)


CASES = [
    Case(f, vector)
    for f in (
        fill_with_an_active_scalar,
        sort_in_place_through_a_view,
        copyto_putmask_place_and_put,
        out_with_where_keeps_the_rest,
        out_of_reductions_and_products,
        multiply_at_and_maximum_at,
        flat_writes_to_a_transpose,
        windows_see_a_later_write,
        strided_view_is_written,
        split_pieces_are_views,
        conversions_that_do_not_copy,
        identities_that_do_copy,
        equal_expressions_are_distinct_arrays,
        chained_assignment_shares,
        write_to_a_fancy_copy_is_lost,
        matmul_in_place_and_symmetrise,
        overwrite_flags_destroy_the_input,
        default_axes_of_a_matrix,
        real_and_imag_are_views,
        shape_assigned_in_place,
        nditer_writes_back,
        shuffle_moves_active_entries,
    )
] + [Case(object_array_holds_active_values, vector, expect="either")]
