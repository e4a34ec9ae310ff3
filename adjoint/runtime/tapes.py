"""Tapes. A flat one crosses into native code as one array, whose element 0 counts the elements in use."""

from __future__ import annotations

from typing import Any

import numpy as np


def pull(tape: list[Any], count: int) -> None:
    """Runs the pullbacks of the last calls that the general translation has made."""
    for _ in range(count):
        tape.pop()()


def new_tape() -> Any:
    tape = np.empty(256)
    tape[0] = 1
    return tape


def grown(tape: Any, needed: int) -> Any:
    used = int(tape[0])
    larger = np.empty(max(2 * len(tape), used + needed))
    for k in range(used):
        larger[k] = tape[k]
    return larger


def push(tape: Any, value: Any) -> Any:
    used = int(tape[0])
    if used == len(tape):
        tape = grown(tape, 1)
    tape[used] = value
    tape[0] = used + 1
    return tape


def pop(tape: Any) -> Any:
    used = int(tape[0]) - 1
    tape[0] = used
    return tape[used]


def push_complex(tape: Any, value: Any) -> Any:
    return push(push(tape, value.imag), value.real)


def pop_complex(tape: Any) -> Any:
    real = pop(tape)
    return np.complex128(complex(real, pop(tape)))


def push_shape(tape: Any, shape: Any) -> Any:
    for k in range(len(shape)):
        tape = push(tape, shape[len(shape) - 1 - k])
    return tape


def pop_shape(tape: Any, like: Any) -> Any:
    """`like` is any tuple of the right length."""
    return tuple(int(pop(tape)) for _ in like)


def push_array(tape: Any, array: Any) -> Any:
    used = int(tape[0])
    if used + array.size > len(tape):
        tape = grown(tape, array.size)
    for value in array.flat:
        tape[used] = value
        used += 1
    tape[0] = used
    return push_shape(tape, array.shape)


def pop_array(tape: Any, like: Any) -> Any:
    shape = pop_shape(tape, like)
    end = start = int(tape[0])
    size = 1
    for n in shape:
        size *= n
    start -= size
    tape[0] = start
    return tape[start:end].reshape(shape)
