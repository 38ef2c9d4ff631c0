"""Plain data as JSON, which unlike a pickle runs no code when it is read.

Plain data are None, numbers, text, bytes, NumPy's arrays and scalars of numbers, and lists, tuples
and dicts of those. Each comes back with its type.
"""

import base64
import json
from collections.abc import Callable
from typing import Any

import numpy as np

#: The key that marks an object which stands for something that JSON lacks.
_TAG = "~"


def dumps(value: Any) -> bytes:
    """Raises `TypeError` for anything but plain data."""
    return json.dumps(_tagged(value), separators=(",", ":")).encode()


def loads(text: bytes | str) -> Any:
    return json.loads(text, object_hook=_untagged)


def _tagged(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        shape = value.shape if isinstance(value, np.ndarray) else None
        return {_TAG: ["numpy", [value.dtype.str, shape, value.ravel().tolist()]]}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_tagged(part) for part in value]
    if isinstance(value, tuple):
        return {_TAG: ["tuple", _tagged(list(value))]}
    if isinstance(value, bytes):
        return {_TAG: ["bytes", base64.b64encode(value).decode()]}
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != _TAG for key in value):
            return {key: _tagged(part) for key, part in value.items()}
        return {_TAG: ["dict", _tagged([list(pair) for pair in value.items()])]}
    raise TypeError(f"a {type(value).__name__} is not plain data")


def _numpy(content: list[Any]) -> Any:
    dtype, shape, numbers = content
    array = np.array(numbers, dtype)
    return array[0] if shape is None else array.reshape(shape)


_READERS: dict[str, Callable[[Any], Any]] = {
    "numpy": _numpy,
    "tuple": tuple,
    "bytes": base64.b64decode,
    "dict": dict,
}


def _untagged(fields: dict[str, Any]) -> Any:
    if _TAG not in fields:
        return fields
    kind, content = fields[_TAG]
    return _READERS[kind](content)
