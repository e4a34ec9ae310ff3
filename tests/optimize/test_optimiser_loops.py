"""What a loop saves for its pullback, and how it spells its scatters, lists and small operations."""

import warnings

import numpy as np
import pytest
from test_optimiser import A, V, checked_source

import adjoint
from adjoint.runtime import arrays, products, triangles

# Arrays that are computed again


def react(u, v, steps):
    for _ in range(steps):
        rate = u * v
        free = 1 - u
        u, v = u - 0.1 * rate * v, v + 0.1 * free * v
    return np.sum(u * v)


def conduct(eps, steps):
    u = np.ones(len(eps))
    for _ in range(steps):
        gain = 0.5 / eps
        decay = np.exp(eps)
        u = gain * np.sin(u * decay)
    return np.sum(u)


def far_from_saved(u):
    for _ in range(3):
        slope = np.cumsum(u) - np.sum(u)
        u = np.sin(slope)
    return np.sum(u)


def overwrites_its_operands(x, w):
    u, w, total = x.copy(), w * 2, 0.0
    for _ in range(3):
        both = u * w
        u *= 0.5
        total += np.sum(np.sin(both))
    w[:] = 0.0
    return total + np.sum(w)


@pytest.mark.parametrize("steps", [0, 3])
def test_an_array_one_step_from_saved_ones_has_no_tape(steps):
    text = checked_source(react, V, V[::-1], steps, argnums=(0, 1))
    assert "rate_tape" not in text and "free_tape" not in text


def test_an_invariant_array_has_no_tape():
    text = checked_source(conduct, V, 3)
    assert "gain_tape" not in text and "decay_tape" not in text


def test_an_invariant_of_a_loop_that_makes_no_pass_does_not_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        np.testing.assert_array_equal(adjoint.grad(conduct)(np.array([0.0, 1e4]), 0), 0)


def test_an_array_whose_operands_are_not_saved_keeps_its_tape():
    assert "slope_tape" in checked_source(far_from_saved, V)


def test_an_array_is_computed_again_from_what_its_operands_were():
    assert "both_tape" not in checked_source(overwrites_its_operands, V, V[::-1], argnums=(0, 1))


def test_a_pullback_computes_again_from_the_inputs_as_they_were():
    eps = V.copy()
    _, pullback = adjoint.vjp(lambda eps: conduct(eps, 3), eps)
    eps[:] = 7.0
    np.testing.assert_allclose(np.ravel(pullback(1.0)), adjoint.grad(conduct)(V, 3))


# Masks


def bellman(reward, beta):
    value = np.zeros(len(reward))
    for _ in range(3):
        choices = reward + beta * value[None, :]
        value = np.max(choices, axis=1)
    return np.sum(value * V)


def clipped(x, floor):
    for _ in range(3):
        y = np.cumsum(x)
        x = np.maximum(y, floor) / 4
        y[0] = -9.0
        floor = floor * 1.5
    return np.sum(x * V)


def clipped_and_read(x):
    for _ in range(3):
        y = np.cumsum(x)
        x = np.maximum(y, 2.0) + np.sin(y)
    return np.sum(x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "reward",
    [A, np.ones((4, 4)), A.round(), np.where(A == A.max(), np.nan, A), A.astype("f4")],
    ids=["distinct", "equal", "some ties", "nan", "float32"],
)
def test_a_maximum_saves_its_mask_and_ties_share_evenly(reward):
    text = checked_source(bellman, reward, 0.5, argnums=(0, 1))
    assert "choices_tape" not in text and "share_out(" in text


@pytest.mark.filterwarnings("ignore")
def test_a_tie_in_one_row_does_not_hide_a_nan_in_another():
    found = adjoint.grad(lambda x: np.max(x, axis=1) @ V[:2])(np.array([[1.0, 1.0], [np.nan, 0.0]]))
    np.testing.assert_array_equal(found, [[V[0] / 2] * 2, [np.nan] * 2])


def test_a_mask_is_taken_before_its_array_is_overwritten():
    assert "y_tape" not in checked_source(clipped, V, np.full(4, V[0]), argnums=(0, 1))


def test_an_array_that_is_saved_anyway_gets_no_masks_beside_it():
    assert checked_source(clipped_and_read, V).count(".append(") == 1


# Updates through an index


def assemble(x, cells):
    total = np.zeros(len(x))
    for cell in cells:
        total[cell] += np.sin(x[:3])
    return np.sum(total**2 * V)


def assemble_scaled(x, cells):
    total = x.copy()
    for cell in cells:
        total[cell] *= np.sin(x[:3])
    return np.sum(total**2 * V)


def assemble_elsewhere(x, cells):
    total = x.copy()
    for cell in cells:
        total[cell] = total[cell[::-1]] + np.sin(x[:3])
    return np.sum(total**2 * V)


CELLS = np.array([[0, 1, 2], [3, 1, 3], [-1, 3, 0]])


def test_an_update_through_an_index_leaves_its_cotangent_alone():
    assert "add_at" not in checked_source(assemble, V, CELLS)


@pytest.mark.parametrize("f", [assemble_scaled, assemble_elsewhere])
def test_any_other_write_through_an_index_is_undone_in_full(f):
    assert "add_at" in checked_source(f, V, CELLS)


def write_rows(x, rows, mask):
    y = x * 2
    y[rows, mask] = np.sin(x[0, :2])
    return np.sum(y * y)


def test_a_mask_beside_an_integer_never_repeats():
    mask = np.array([True, False, True, False])
    assert "last_writes" not in checked_source(write_rows, A, 1, mask)
    assert "last_writes" in checked_source(write_rows, A, np.array([1, 1]), np.arange(4) == 2)


def test_a_mask_beside_repeated_rows_counts_each():
    total = np.zeros((2, 2))
    arrays.add_at(total, (np.array([1, 1]), np.array([False, True])), 1.0)
    arrays.add_at(total, (0, np.array([True, True])), 1.0)
    np.testing.assert_array_equal(total, [[1, 1], [0, 2]])


# Lists


def recurrence(x):
    ratios = [x[0]]
    for i in range(1, len(x)):
        ratios.append(x[i] / (x[i - 1] - ratios[-1] * 0.25))
    return ratios[-1]


def hands_out_its_list(x):
    ratios = [x[0]]
    for i in range(1, len(x)):
        ratios.append(x[i] * ratios[-1])
    return ratios[-1], ratios


def divides_by_its_own_zero(x, at):
    items, total = [0.0] * len(x), 0.0
    for i in range(1, len(x)):
        items[i] = x[i] * 2
        total += 1.0 / items[at]
    return total


def test_a_list_holds_pythons_floats_and_gives_numpys():
    text = checked_source(recurrence, V)
    assert "append(np.float64" not in text and "+= np.float64" not in text and "[0.0] * " in text


@pytest.mark.filterwarnings("ignore")
def test_an_item_of_such_a_list_divides_as_numpys():
    x = np.array([0.0, 1.0, 2.0])
    assert adjoint.value_and_grad(recurrence)(x)[0] == recurrence(x)


def test_a_list_that_is_returned_holds_numpys_floats():
    _, ratios = adjoint.grad(hands_out_its_list, has_aux=True)(V)
    assert {type(item) for item in ratios} == {np.float64}


def test_a_python_float_in_a_list_still_raises():
    checked_source(divides_by_its_own_zero, V, 1)
    with pytest.raises(ZeroDivisionError):
        adjoint.grad(divides_by_its_own_zero)(V, 0)


def test_a_list_of_different_items_is_not_a_repetition():
    def f(x):
        items = []
        for i in range(len(x)):
            items.append(i)
        return np.sum(x * np.array(items))

    assert "items.append" in checked_source(f, V)


# Small operations


@pytest.mark.parametrize(
    ("arguments", "is_quick"),
    [("k, 0", True), ("-k, axis=-1", True), ("k", False), ("(k, 1), (0, 1)", False), ("k, (0, 1)", False)],
)
def test_a_roll_along_one_axis_is_two_slices(arguments, is_quick, module_from):
    body = (
        f"    for k in range(6):\n        x = np.sin(np.roll(x, {arguments})) + x\n    return np.sum(x[0])\n"
    )
    f = module_from(f"import numpy as np\ndef f(x):\n{body}").f
    assert ("= np.sin(roll(" in (text := checked_source(f, A[:3])) or "= roll(" in text) == is_quick


def test_an_empty_axis_rolls():
    assert arrays.roll(np.zeros((0, 2)), 3, 0).shape == (0, 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("factor", [0.0, np.inf, np.nan, 1e300, 1e-300, np.float64(0), np.float64(np.inf)])
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_zero_times_a_scalar_is_zero(factor, dtype):
    for other in (np.zeros(2, dtype), dtype(0)):
        assert not np.any(products.times(factor, other)) and not np.any(products.times(other, factor))


@pytest.mark.filterwarnings("ignore")
def test_a_sum_of_exact_products_broadcasts():
    assert products.sum_times(np.array([0.0]), np.array([np.inf, 1.0])) == 0
    assert products.sum_times(np.ones((2, 1)), np.ones((1, 2))) == 4


# Scalars beside small arrays, and triangles


def turning(x, steps):
    q, total = np.array([1.0, 0.5]), 0.0
    for _ in range(steps):
        a, b = q[0], q[1]
        for _ in (0, 1):
            a, b = (a * a - b * b) * 0.3 + 0.2 * a + 0.1, (2 * a * b + 0.1) * 0.5 - 0.1 * a * a + 0.2 * b
            a, b = (a * a - b * b) * 0.3 + 0.2 * a + 0.1, (2 * a * b + 0.1) * 0.5 - 0.1 * a * a + 0.2 * b
        q = np.array([a, b]) + x[:2]
        total += np.arctan(a / (b - b * x[2]))
    return total


def test_arithmetic_between_small_arrays_runs_on_floats():
    x = np.array([0.1, 0.2, 0.3])
    assert "float(q[0])" in checked_source(turning, x, 9)
    x[2] = 1.0
    with np.errstate(all="ignore"):  # NumPy's division by zero does not raise
        value = adjoint.vjp(lambda x: turning(x, 9), x)[0]
        assert value == turning(x, 9) and type(value) is np.float64


@pytest.mark.parametrize("shape", [(0, 0), (1, 3), (4, 2), (130, 130)])
@pytest.mark.parametrize("k", [-1, 0, 1])
def test_triangles_are_numpys(shape, k):
    a = np.full(shape, np.inf)
    np.testing.assert_array_equal(triangles.tril(a, k), np.tril(a, k), strict=True)
    np.testing.assert_array_equal(triangles.triu(a, k), np.triu(a, k), strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("trans", [0, 1, 2])
def test_substitution_is_scipys(order, trans):
    linalg = pytest.importorskip("scipy.linalg")
    a = np.array(np.arange(1.0, 10).reshape(3, 3), order=order)
    for b, lower, unit in [(a[0], True, False), (a[:, :2], False, True), (a[:, :0], False, False)]:
        wanted = linalg.solve_triangular(a, b, trans, lower, unit)
        np.testing.assert_allclose(triangles.substitute(a, b, trans, lower, unit), wanted, 1e-14, strict=True)
    with pytest.raises(np.linalg.LinAlgError):
        triangles.substitute(0 * a, a, trans, True)
    with pytest.raises(ValueError):
        triangles.substitute(a, a[:2], trans, True)


def stops_early(x, tolerance, steps):
    total = 0.0
    for k in range(steps):
        if k % 2 and np.sin(x[0] * k) > tolerance:
            total += x[1] * x[0]
    return total


def test_the_window_of_a_tie_is_found_before_the_loop():
    before, loop = checked_source(stops_early, V, 1e-9, 9).split("_pullback")[0].split("    for ", 1)
    assert "np.minimum" in before and "np.minimum" not in loop


def overwrites_whole(x, steps):
    a = np.outer(x, x)
    for k in range(steps):
        b = a * 2
        if k:
            np.tanh(b, out=b)
        b[:] = np.sin(b) + b
        b[:, ...] = b.T * 0.5
        b[:] = np.cos(b[0])
        a = a + b * a
    return np.sum(a)


def squashes(x):
    b = x * 2
    b[:] = np.sin(b)
    return np.sum(b**2)


def test_a_cotangent_that_is_replaced_whole_is_not_cleared():
    checked_source(overwrites_whole, V, 2)
    assert "= 0.0" not in checked_source(squashes, V).split("_pullback")[-1]


def test_the_length_of_a_range_is_saved_for_each_iteration():
    def f(x, n):
        for i in range(n):
            if len(range(i, n)) > 2:
                x = 3.0 * x
        return x

    assert adjoint.grad(f)(0.3, 5) == 27.0
