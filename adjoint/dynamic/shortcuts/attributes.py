"""The shortcuts for attributes that run none of the user's code. What a class makes of a name is looked up once."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from adjoint.dynamic.calls import Calls
from adjoint.dynamic.indices import may_be_sealed
from adjoint.dynamic.lazy_keys import assigned_unseen
from adjoint.dynamic.shortcuts.table import shortcut
from adjoint.dynamic.ties.replay import REPLAY
from adjoint.frontend.callees import class_attribute, python_method
from adjoint.frontend.data_model import Via, attribute_read, attribute_write
from adjoint.ops.hooks import attribute_hook
from adjoint.ops.registry import ATTRIBUTES, Constant, rule_for
from adjoint.runtime.sparse import STORAGE
from adjoint.runtime.trees import NUMBERS


@shortcut(getattr)
def attribute(calls: Calls, x: object, name: str) -> Any:
    key = type(x), name
    if (is_plain := calls.plain_reads.get(key)) is None:
        is_plain = calls.plain_reads[key] = calls.is_direct and _reads_plainly(*key)
    return getattr(x, name) if is_plain else calls.resolve(getattr, x, name)


@shortcut(setattr)
def set_attribute(calls: Calls, x: object, name: str, value: object) -> None:
    key = type(x), name
    if (is_plain := calls.plain_writes.get(key)) is None:
        is_plain = calls.plain_writes[key] = calls.is_direct and _writes_plainly(*key)
    if not is_plain:
        return calls.resolve(setattr, x, name, value)
    if (replay := REPLAY.get()) is not None:
        replay.changing(x)
    return setattr(x, name, value)


def _reads_plainly(cls: type, name: str) -> bool:
    if cls in (np.ndarray, np.float64, float):
        if name in ATTRIBUTES:
            return isinstance(rule_for(ATTRIBUTES[name]), Constant) or (cls is np.ndarray and name == "T")
        return type(class_attribute(cls, name)) is types.MethodDescriptorType
    if issubclass(cls, (type, types.ModuleType)):
        return True
    if issubclass(cls, NUMBERS) or cls is super or name in STORAGE or may_be_sealed(cls):
        return False
    via, found, _ = attribute_read(cls, name)
    if via is Via.DESCRIPTOR:
        return python_method(type(found), "__get__") is None and attribute_hook(found) is None
    return via in (Via.INSTANCE, Via.CLASS, Via.SLOT)


def _writes_plainly(cls: type, name: str) -> bool:
    is_special = issubclass(cls, (type, np.ndarray)) or assigned_unseen(cls)
    return not is_special and attribute_write(cls, name).via in (Via.INSTANCE, Via.SLOT)
