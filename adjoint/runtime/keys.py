"""Gives numbers to texts and to the keys of dicts, so that compiled code can keep what goes with them in lists."""

from __future__ import annotations

from collections.abc import Hashable, Iterable


def new_texts() -> tuple[dict[str, int], list[str]]:
    return {}, []


def code_of(texts: tuple[dict[str, int], list[str]], text: str) -> int:
    """Equal texts get equal codes, in whatever order they are asked for."""
    codes, known = texts
    if text not in codes:
        codes[text] = len(known)
        known.append(text)
    return codes[text]


def codes_of(texts: tuple[dict[str, int], list[str]], items: list[str]) -> list[int]:
    codes = {text: code_of(texts, text) for text in dict.fromkeys(items)}
    return list(map(codes.__getitem__, items))


def text_of(texts: tuple[dict[str, int], list[str]], code: int) -> str:
    return texts[1][code]


class Identity:
    """Begins the key that stands for an object in a pool."""


def new_slots() -> dict[Hashable, int]:
    """For each key of a dict, its position. Keys are only added, so an old length gives the old dict."""
    return {}


find, claim = dict.get, dict.setdefault
"""Each takes the slots, a key, and the position that the key would get."""


def slots_of(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    return {key: slot for slot, key in enumerate(keys)}
