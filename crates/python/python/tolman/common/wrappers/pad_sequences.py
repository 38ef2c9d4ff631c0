"""Observations with a varying number of items."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..vec_env._batches import Space, map_leaves, map_space
from ..vec_env._core import SEQUENCE_ITEMS, SEQUENCE_MASK
from ..vec_env.dummy_vec_env import Env


class PadSequences(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Gives each `Sequence` in the observation room for `max_length` items. A longer one is an error.

    It becomes a Dict of "sequence_items", with a row of numbers for each item, and "sequence_mask",
    which says which rows are present. A model reads that as a set, whatever the items' order.
    """

    def __init__(self, env: Env, max_length: int) -> None:
        super().__init__(env)
        if isinstance(max_length, bool) or int(max_length) != max_length or max_length < 1:
            raise ValueError(f"max_length is {max_length!r}, but must be a whole number from 1 up")
        self.max_length = int(max_length)
        self.observation_space = map_space(self._padded_space, env.observation_space)

    def observation(self, observation: Any) -> Any:
        """The observation with its sequences padded by zeros."""
        return map_leaves(self._pad, self.env.observation_space, observation)

    def _padded_space(self, _: str, leaf: Space) -> Space:
        if not isinstance(leaf, spaces.Sequence):
            return leaf
        item = spaces.flatten_space(leaf.feature_space)
        if not isinstance(item, spaces.Box):
            raise TypeError(
                f"the items of a sequence must have a fixed size, unlike {leaf.feature_space}"
            )
        low, high = (np.tile(one, (self.max_length, 1)) for one in (item.low, item.high))
        rows = spaces.Box(np.float32(np.minimum(low, 0)), np.float32(np.maximum(high, 0)))
        return spaces.Dict(
            {SEQUENCE_ITEMS: rows, SEQUENCE_MASK: spaces.MultiBinary(self.max_length)}
        )

    def _pad(self, path: str, leaf: Space, part: Any) -> Any:
        if not isinstance(leaf, spaces.Sequence):
            return part
        given = list(
            gymnasium.vector.utils.iterate(leaf.stacked_feature_space, part) if leaf.stack else part
        )
        if len(given) > self.max_length:
            name = f"the sequence {path!r}" if path else "the sequence"
            raise ValueError(f"{name} has {len(given)} items, but max_length is {self.max_length}")
        rows = np.zeros((self.max_length, spaces.flatdim(leaf.feature_space)), np.float32)
        for index, item in enumerate(given):
            rows[index] = np.asarray(spaces.flatten(leaf.feature_space, item))
        mask = (np.arange(self.max_length) < len(given)).astype(np.int8)
        return {SEQUENCE_ITEMS: rows, SEQUENCE_MASK: mask}
