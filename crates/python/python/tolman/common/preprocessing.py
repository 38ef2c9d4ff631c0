"""What a script's own networks need to know of a space."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from .vec_env._batches import NESTED, Space, is_image, map_leaves


def is_image_space_channels_first(observation_space: spaces.Box) -> bool:
    """Whether an image's first axis is its shortest, and so counts as its channels."""
    return observation_space.shape[0] == min(observation_space.shape)


def is_image_space(
    observation_space: Space, check_channels: bool = False, normalized_image: bool = False
) -> bool:
    """Whether it is a Box of `uint8` from 0 to 255 with three axes.

    `normalized_image` allows any type and bounds. `check_channels` needs 1, 3 or 4 channels.
    """
    if not (isinstance(observation_space, spaces.Box) and len(observation_space.shape) == 3):
        return False
    channels = observation_space.shape[0 if is_image_space_channels_first(observation_space) else 2]
    if check_channels and channels not in (1, 3, 4):
        return False
    return normalized_image or is_image(observation_space)


def maybe_transpose(observation: Any, observation_space: Space) -> Any:
    """An image or a batch of them with the channels moved first, if only that fits the space."""
    if not is_image(observation_space) or np.ndim(observation) < 3:
        return observation
    moved = np.moveaxis(observation, -1, -3)
    only_then = moved.shape[-3:] == observation_space.shape != np.shape(observation)[-3:]
    return moved if only_then else observation


def preprocess_obs(obs: Any, observation_space: Space, normalize_images: bool = True) -> Any:
    """Tensors of observations as floats: images from 0 to 1, and choices one-hot."""
    import torch

    def one_hot(choices: Any, start: Any, count: Any) -> Any:
        return torch.nn.functional.one_hot(choices.long() - int(start), int(count)).float()

    def encode(_path: str, leaf: Space, part: Any) -> Any:
        if isinstance(leaf, spaces.Discrete):
            return one_hot(part, leaf.start, leaf.n)
        if isinstance(leaf, spaces.MultiDiscrete):
            columns = part.reshape(-1, leaf.nvec.size).unbind(1)
            return torch.cat(list(map(one_hot, columns, leaf.start.flat, leaf.nvec.flat)), 1)
        return part.float() / 255 if normalize_images and is_image(leaf) else part.float()

    return map_leaves(encode, observation_space, obs)


def get_obs_shape(observation_space: Space) -> Any:
    """The shape of one observation, or a dict of them. That of a Discrete is `(1,)`."""
    return map_leaves(lambda _path, leaf: _shape(leaf), observation_space)


def get_flattened_obs_dim(observation_space: Space) -> int:
    """How many numbers an observation is, with its choices one-hot."""
    return spaces.flatdim(observation_space)


def get_action_dim(action_space: Space) -> int:
    """How many numbers an action is. A choice is one."""
    return math.prod(_shape(action_space))


def check_for_nested_spaces(obs_space: Space) -> None:
    """Refuses a Dict or Tuple within another, for code that cannot take one. Models can."""
    if isinstance(obs_space, NESTED):
        parts = obs_space.values() if isinstance(obs_space, spaces.Dict) else obs_space.spaces
        if any(isinstance(part, NESTED) for part in parts):
            raise NotImplementedError(f"{obs_space} has a Dict or Tuple within another")


def _shape(leaf: Space) -> tuple[int, ...]:
    if leaf.shape is None:
        raise NotImplementedError(f"{leaf} has no fixed shape")
    return (1,) if isinstance(leaf, spaces.Discrete) else leaf.shape
