"""Images with their channels first."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ... import _native
from ._batches import Space, is_image, leaves, map_leaves, map_space
from ._core import VecEnv, VecEnvObs, VecEnvStepReturn
from .base_vec_env import VecEnvWrapper, map_terminal


class VecTransposeImage(VecEnvWrapper):
    """Moves each image's channels from last to first, unless `skip` is set.

    Models take images in either order, so they do not need this.
    """

    def __init__(self, venv: VecEnv, skip: bool = False) -> None:
        super().__init__(venv)
        space, self.skip = self.observation_space, skip
        self._images = {path for path, leaf in leaves(space).items() if is_image(leaf) and not skip}
        if not (self._images or skip):
            raise ValueError(f"{space} has no image: a Box of uint8 from 0 to 255 with three axes")
        self.observation_space = map_space(self._transpose_space, space)

    def reset(self) -> VecEnvObs:
        """Resets the environments, and transposes their observations."""
        return self.transpose_observations(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        """Finishes a step, and transposes its observations, terminal ones too."""
        obs, rewards, dones, infos = self.venv.step_wait()
        transpose = self.transpose_observations
        return transpose(obs), rewards, dones, map_terminal(infos, transpose)

    def transpose_observations(self, observations: Any) -> Any:
        """An observation or a batch of them, with its images transposed."""
        return map_leaves(
            lambda path, _leaf, x: np.moveaxis(x, -1, -3) if path in self._images else x,
            self.observation_space,
            observations,
        )

    def _transpose_space(self, path: str, leaf: spaces.Box) -> Space:
        if path not in self._images:
            return leaf
        if _native.stack_axis(leaf) == 0:
            raise ValueError(f"an image of shape {leaf.shape} already has its channels first")
        height, width, channels = leaf.shape
        return spaces.Box(0, 255, (channels, height, width), np.uint8)
