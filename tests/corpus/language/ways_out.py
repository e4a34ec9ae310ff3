"""Values that leave through something without a rule: followed or refused, never dropped."""

import array
import ast
import contextlib
import decimal
import fractions
import io
import json
import queue
import threading

import numpy as np
import scipy.integrate
import scipy.linalg.blas
import scipy.optimize
from case import Case

SHARED = {}


def json_round_trip(x):
    return json.loads(json.dumps({"v": x[0]}))["v"] * x[1]


def text_buffer_round_trip(x):
    buffer = io.StringIO()
    print(x[0], file=buffer)
    return float(buffer.getvalue()) * x[1]


def captured_print_is_parsed(x):
    with contextlib.redirect_stdout(io.StringIO()) as buffer:
        print(x[0])
    return float(buffer.getvalue()) * x[1]


def joined_text_is_parsed_by_numpy(x):
    return np.array(",".join(f"{v:.17g}" for v in x).split(","), dtype=float) @ x


def literal_eval_of_a_repr(x):
    return ast.literal_eval(repr(x.tolist()))[0] * x[1]


def save_and_load(x):
    buffer = io.BytesIO()
    np.save(buffer, x)
    buffer.seek(0)
    return np.load(buffer) @ x


def bytes_round_trip(x):
    return np.frombuffer(x.tobytes()) @ x


def memoryview_reads(x):
    return x.data[0] * x[1]


def typed_array_holds_values(x):
    a = array.array("d", [0.0])
    a[0] = x[0]
    return a[0] * x[1]


def decimal_and_fraction(x):
    return float(decimal.Decimal(x[0])) * float(fractions.Fraction(x[1])) * x[2]


def integer_ratio(x):
    p, q = x[0].as_integer_ratio()
    return p / q * x[1]


def locals_reads_a_value(x):
    y = x[0] ** 2
    return locals()["y"] * x[1]


def peek():
    import sys

    return sys._getframe(1).f_locals["y"]


def callee_reads_the_frame(x):
    y = x[0] ** 2
    return peek() * x[1]


def globals_dictionary_is_written(x):
    globals()["PASSED"] = x[0] ** 2
    result = PASSED * x[1]  # noqa: F821
    del globals()["PASSED"]
    return result


def queue_passes_values(x):
    q = queue.SimpleQueue()
    q.put(x[0] ** 2)
    return q.get() * x[1]


def worker():
    SHARED["out"] = SHARED["in"] ** 2


def thread_reads_a_global(x):
    SHARED["in"] = x[0]
    thread = threading.Thread(target=worker)
    thread.start()
    thread.join()
    return SHARED["out"] * x[1]


def residual(t):
    return t**3 - SHARED["in"]


def root_finder_reads_a_global(x):
    SHARED["in"] = x[0]
    return scipy.optimize.brentq(residual, 0, 3, xtol=1e-15) * x[1]


class Decay:
    def rate(self, y, t):
        return -self.k * y


def odeint_calls_a_bound_method(x):
    model = Decay()
    rate = model.rate
    model.k = x[0]
    return scipy.integrate.odeint(rate, 1.0, [0, 1], rtol=1e-12, atol=1e-12)[1, 0] * x[1]


def blas_overwrites_an_active_array(x):
    y = x**2
    scipy.linalg.blas.dscal(3.0, y)
    return y @ x


def generator_overwrites_an_active_array(x):
    y = x**2
    np.random.default_rng(0).random(out=y[:3])
    return y @ x


def memoryview_made_before_the_write(x):
    raw = bytearray(48)
    a, b = np.frombuffer(raw), np.frombuffer(raw)
    a[:] = x**2
    return b @ x


def frompyfunc_closes_over_a_value(x):
    return np.frompyfunc(lambda t: t * x[0], 1, 1)(np.arange(3.0)).sum() * x[1]


def vector(r):
    SHARED.clear()
    return (r.uniform(0.5, 1.5, 6),)


CASES = [
    Case(f, vector, expect="either")
    for f in (
        json_round_trip,
        text_buffer_round_trip,
        captured_print_is_parsed,
        joined_text_is_parsed_by_numpy,
        literal_eval_of_a_repr,
        save_and_load,
        bytes_round_trip,
        memoryview_reads,
        typed_array_holds_values,
        decimal_and_fraction,
        integer_ratio,
        locals_reads_a_value,
        callee_reads_the_frame,
        globals_dictionary_is_written,
        queue_passes_values,
        thread_reads_a_global,
        root_finder_reads_a_global,
        odeint_calls_a_bound_method,
        blas_overwrites_an_active_array,
        generator_overwrites_an_active_array,
        memoryview_made_before_the_write,
        frompyfunc_closes_over_a_value,
    )
]
