"""Values of nested spaces, and batches of them.

A leaf is any space but a Dict or a Tuple. Its path is the keys and positions that lead to it,
joined by dots: "a.0". A space that is itself a leaf has the path "".
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

Space = spaces.Space[Any]
NESTED = (spaces.Dict, spaces.Tuple)


def map_leaves(function: Callable[..., Any], space: Space, *values: Any, path: str = "") -> Any:
    """The results of `function(path, leaf, *parts of values)`, nested as `space` is."""
    if not isinstance(space, NESTED):
        return function(path, space, *values)

    def child(key: Any, subspace: Space) -> Any:
        subpath = f"{path}.{key}" if path else str(key)
        try:
            parts = [value[key] for value in values]
        except (KeyError, IndexError, TypeError):
            raise ValueError(f"the value lacks {subpath!r}, which its space has") from None
        return map_leaves(function, subspace, *parts, path=subpath)

    if isinstance(space, spaces.Dict):
        return {key: child(key, subspace) for key, subspace in space.spaces.items()}
    return tuple(child(index, subspace) for index, subspace in enumerate(space.spaces))


def leaves(space: Space) -> dict[str, Space]:
    """The leaves of a space, by path."""
    found: dict[str, Space] = {}
    map_leaves(found.__setitem__, space)
    return found


def map_space(function: Callable[[str, Any], Space], space: Space) -> Space:
    """The space with each leaf replaced by `function(path, leaf)`."""

    def build(node: Any) -> Any:
        if isinstance(node, dict):
            return spaces.Dict([(key, build(part)) for key, part in node.items()])
        return spaces.Tuple(map(build, node)) if isinstance(node, tuple) else node

    built: Space = build(map_leaves(function, space))
    return built


def is_image(leaf: Space) -> bool:
    """Whether a leaf is a Box of bytes from 0 to 255 with three axes."""
    return (
        isinstance(leaf, spaces.Box)
        and leaf.dtype == np.uint8
        and len(leaf.shape) == 3
        and bool((leaf.low == 0).all() and (leaf.high == 255).all())
    )


def snapshot(value: Any) -> Any:
    """A copy that later writes to the value's arrays and containers do not reach."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) is dict:
        return {key: snapshot(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(snapshot, value))
    return value


def _as_array(path: str, leaf: Space, value: Any, batch: tuple[int, ...] = ()) -> Any:
    if leaf.shape is None:
        advice = ": use PadSequences" if isinstance(leaf, spaces.Sequence) else ""
        raise TypeError(f"{leaf} has no fixed shape, so it cannot be batched{advice}")
    name, shape = f"the value of {path!r}" if path else "the value", batch + leaf.shape
    given = np.asarray(value)
    if given.dtype == leaf.dtype or np.dtype(leaf.dtype).kind == "f":
        array = np.array(given, dtype=leaf.dtype, order="C")
    else:
        with np.errstate(invalid="ignore"):
            array = np.array(given, dtype=leaf.dtype, order="C")
        if (lost := given[array != given]).size:
            raise ValueError(f"{name} holds {lost[0]}, which its space's {leaf.dtype} cannot")
    if array.shape == shape:
        return array
    # Only axes of length 1 may differ: any other reshape could hide swapped axes.
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"{name} has shape {array.shape}, but its space needs {shape}")
    return array.reshape(shape)


def conform(space: Space, value: Any, batch: tuple[int, ...] = ()) -> Any:
    """A copy of a value, or of a batch of them, with the types and shapes of `space`."""
    return map_leaves(lambda path, leaf, part: _as_array(path, leaf, part, batch)[()], space, value)


def empty_batch(space: Space, size: int) -> Any:
    """A batch of zeros."""
    return create_empty_array(space, size)


def get_row(space: Space, batch: Any, index: int) -> Any:
    """One value of a batch."""
    return map_leaves(lambda _path, _leaf, rows: rows[index], space, batch)


def set_row(space: Space, batch: Any, index: int, value: Any) -> None:
    """Copies one value into a batch."""

    def write(path: str, leaf: Space, rows: Any, part: Any) -> None:
        rows[index] = _as_array(path, leaf, part)

    map_leaves(write, space, batch, value)


def split_actions(space: Space, actions: Any, num_envs: int) -> list[Any]:
    """Each environment's action, from a batch or from a list that has one for each."""

    def check(_path: str, _leaf: Space, rows: Any) -> Any:
        is_scalar = not hasattr(rows, "__len__") or getattr(rows, "ndim", 1) == 0
        if is_scalar or len(rows) != num_envs:
            given = "a scalar" if is_scalar else len(rows)
            raise ValueError(
                f"step needs one action for each of {num_envs} environments, but got {given}"
            )
        return rows

    if isinstance(actions, list) or not isinstance(space, NESTED):
        return list(check("", space, actions))
    map_leaves(check, space, actions)
    return [get_row(space, actions, index) for index in range(num_envs)]
