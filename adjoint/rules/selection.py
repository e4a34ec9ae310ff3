"""Choosing elements. Subscripts themselves belong to the language, not to this table."""

from typing import Any

import numpy as np

from adjoint.rules.registry import primitive


def chosen(d: Any, ans: Any, condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, d, 0)


def not_chosen(d: Any, ans: Any, condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, 0, d)


def no_effect(d: Any, ans: Any, condition: Any, x: Any, y: Any) -> Any:
    return np.zeros_like(d)


primitive(np.where, [no_effect, chosen, not_chosen], [no_effect, chosen, not_chosen], broadcasts=True)
