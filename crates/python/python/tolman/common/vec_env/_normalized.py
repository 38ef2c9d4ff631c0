"""The mark on normalised observations, which keeps a model from normalising them again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .base_vec_env import MASK


class Normalized(np.ndarray[Any, Any]):
    """An array that `VecNormalize` has normalised.

    Real arrays computed from it are marked too. `np.array` and `np.asarray` drop the mark.
    """

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return _mark(plain) if plain.ndim else plain[()]

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _mark(super().__array_function__(func, types, args, kwargs))


def _mark(result: Any) -> Any:
    is_real = type(result) is np.ndarray and result.ndim > 0 and result.dtype.kind == "f"
    return result.view(Normalized) if is_real else result


def is_normalized(obs: Any) -> bool:
    """Whether any array in an observation, or in a batch of them, is marked as normalised."""
    if isinstance(obs, np.ndarray):
        return isinstance(obs, Normalized)
    if isinstance(obs, Mapping):
        return any(map(is_normalized, obs.values()))
    return isinstance(obs, tuple | list) and any(map(is_normalized, obs))


# The first arrays of the latest batch that any `VecNormalize` took and gave, as bytes.
_latest = [b"", b""]


def remember(raw: Any, normalized: Any) -> Any:
    """Notes a batch for `lost_its_mark`, and returns `normalized`."""
    _latest[:] = _first_bytes(raw), _first_bytes(normalized)
    return normalized


def lost_its_mark(obs: Any) -> bool:
    """Whether an unmarked observation is a copy of one that has just been normalised."""
    if not _latest[1]:
        return False
    raw, normalized = _latest
    given = _first_bytes(obs)
    return any(given) and given in normalized and given not in raw


def _first_bytes(obs: Any) -> bytes:
    parts = [obs[key] for key in sorted(obs) if key != MASK] if isinstance(obs, Mapping) else [obs]
    try:
        real = next(array for array in map(np.asarray, parts) if array.dtype.kind == "f")
    except (StopIteration, ValueError):
        return b""
    return real.astype(np.float32).tobytes()
