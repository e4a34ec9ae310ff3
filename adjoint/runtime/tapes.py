"""Tapes. A flat one crosses into native code as two arrays: its items' elements, and their lengths."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

Chunk = tuple[np.ndarray, np.ndarray]


class TapeOverflow(MemoryError):
    """A kernel's tapes have passed their limit. Its argument is their size in bytes."""


def encode(items: list[Any], dtype: str, rank: int) -> Chunk:
    """The items are numbers or arrays of this rank; or, if the dtype is "shape", shapes of this length."""
    if dtype == "shape":
        return np.empty(0, np.int64), np.array(items, np.int64).ravel()
    if not rank or not items:
        return np.array(items, dtype), np.empty(0, np.int64)
    return np.concatenate(items, None, dtype=dtype), np.array(
        [item.shape for item in items], np.int64
    ).ravel()


def decode(elements: np.ndarray, lengths: np.ndarray, dtype: str, rank: int) -> list[Any]:
    if not rank:
        return list(elements)
    shapes, items, start = [*map(tuple, lengths.reshape(-1, rank).tolist())], [], 0
    for shape in shapes if dtype != "shape" else ():
        items.append(elements[start : (start := start + math.prod(shape))].reshape(shape))
    return shapes if dtype == "shape" else items


class Tape:
    """It stands in for a list. Chunks are never written to, so copies can share them."""

    def __init__(self, dtype: str, rank: int, *chunks: Chunk) -> None:
        self.dtype, self.rank, self.chunks = dtype, rank, list(chunks)

    def copy(self) -> Tape:
        return Tape(self.dtype, self.rank, *self.chunks)

    def flat(self) -> Chunk:
        if len(self.chunks) != 1:
            elements, lengths = zip(encode([], self.dtype, self.rank), *self.chunks)
            self.chunks = [(np.concatenate(elements), np.concatenate(lengths))]
        return self.chunks[0]

    def append(self, item: Any) -> None:
        self.chunks.append(encode([item], self.dtype, self.rank))

    def pop(self) -> Any:
        elements, lengths = self.chunks.pop()
        while not len(lengths if self.rank else elements):
            elements, lengths = self.chunks.pop()
        shape = tuple(lengths[len(lengths) - self.rank :].tolist())
        start = len(elements) - (0 if self.dtype == "shape" else math.prod(shape))
        self.chunks.append((elements[:start], lengths[: len(lengths) - self.rank]))
        if self.dtype == "shape":
            return shape
        if self.rank:
            return elements[start:].reshape(shape)
        return elements[start].item() if self.dtype == "int64" else elements[start]
