"""Observations in the forms that Stable-Baselines3 has them in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from . import _native
from .common.vec_env._batches import Space, is_image, map_leaves
from .common.vec_env.vec_action_masks import OBSERVATION, bare_space, batch_axes, put_mask

#: The key of a game's global state, beside an agent's own observation.
GLOBAL_STATE = "global_state"


def is_channels_last(leaf: Space) -> bool:
    return is_image(leaf) and _native.stack_axis(leaf) != 0


def channels_first(leaf: Space, array: Any) -> Any:
    return np.moveaxis(array, -1, -3) if is_channels_last(leaf) else array


def fit_images(space: Space, observation: Any, frame_stack: int) -> Any:
    """The observation with each image's channels moved to where the space has them, if need be."""

    def fit(_: str, leaf: Space, part: Any) -> Any:
        if not (isinstance(leaf, spaces.Box) and is_image(leaf)) or np.ndim(part) < 3:
            return part
        own, other = (-1, -3) if is_channels_last(leaf) else (-3, -1)
        stack = list(leaf.shape)
        stack[own] *= frame_stack
        shapes, moved = (leaf.shape, tuple(stack)), np.moveaxis(part, other, own)
        return moved if moved.shape[-3:] in shapes and np.shape(part)[-3:] not in shapes else part

    return map_leaves(fit, space, observation)


def with_blank_state(space: Any, observation: Any, masks: Any) -> Any:
    """An agent's own observation or a batch in the form of `space`, which has a global state."""
    if isinstance(observation, Mapping) and GLOBAL_STATE in observation:
        return observation
    own = spaces.Dict({key: part for key, part in space.items() if key != GLOBAL_STATE})
    is_dict = isinstance(observation, Mapping) and OBSERVATION in observation
    if own.keys() == {OBSERVATION} and not is_dict:
        observation = {OBSERVATION: observation}
    observation = put_mask(own, observation, masks)
    rows = batch_axes(own, observation)

    def blank(_: str, leaf: Any) -> Any:
        return np.zeros((*rows, *leaf.shape), leaf.dtype) + getattr(leaf, "start", 0)

    return {**observation, GLOBAL_STATE: map_leaves(blank, space[GLOBAL_STATE])}


def unencoded(space: Space, prepared: Any) -> Any:
    """A batch that a network reads, with indices for its one-hot choices, and without a mask."""

    def decode(_: str, leaf: Space, part: Any) -> Any:
        if isinstance(leaf, spaces.Discrete) and part.shape[1] == leaf.n:
            return part.argmax(1) + leaf.start
        if isinstance(leaf, spaces.MultiDiscrete) and part.shape[1] == leaf.nvec.sum():
            choices = [one.argmax(1) for one in np.split(part, leaf.nvec.cumsum()[:-1], 1)]
            return np.stack(choices, 1).reshape(-1, *leaf.shape) + leaf.start
        return part

    decoded = map_leaves(decode, space, prepared)
    return decoded if bare_space(space) is None else decoded[OBSERVATION]
