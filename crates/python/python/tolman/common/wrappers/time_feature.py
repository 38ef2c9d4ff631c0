"""The time that an episode has left, as part of the observation."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces

from ..vec_env._core import Info
from ..vec_env.dummy_vec_env import Env
from ..vec_env.vec_action_masks import OBSERVATION


class TimeFeatureWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Appends the share of the episode that remains to a vector, or to a Dict's `observation`.

    The episode's length is that of the environment's `spec`, or else `max_steps`. In `test_mode`
    the share stays 1, which shows whether a policy has come to depend on it.
    """

    def __init__(self, env: Env, max_steps: int = 1000, test_mode: bool = False) -> None:
        super().__init__(env)
        space = env.observation_space
        fields = space.spaces if isinstance(space, spaces.Dict) else None
        box = space if fields is None else fields.get(OBSERVATION)
        if not (isinstance(box, spaces.Box) and len(box.shape) == 1):
            raise ValueError(
                f"{space} must be a Box with one axis, or a Dict with one under {OBSERVATION!r}"
            )
        # Whole numbers could not hold the share.
        self._dtype = np.result_type(box.dtype, np.float32).type
        longer = spaces.Box(self._append(box.low, 0), self._append(box.high, 1), dtype=self._dtype)
        self.observation_space = (
            longer if fields is None else spaces.Dict([*{**fields, OBSERVATION: longer}.items()])
        )
        self._max_steps = getattr(env.spec, "max_episode_steps", None) or max_steps
        self._is_dict, self._test_mode, self._steps = fields is not None, test_mode, 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Starts an episode, with all its time ahead."""
        self._steps = 0
        obs, info = self.env.reset(seed=seed, options=options)
        return self._observe(obs), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        """Takes a step, and counts it."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        return self._observe(obs), reward, terminated, truncated, info

    def _observe(self, obs: Any) -> Any:
        share = 1.0 if self._test_mode else 1 - self._steps / self._max_steps
        if self._is_dict:
            return {**obs, OBSERVATION: self._append(obs[OBSERVATION], share)}
        return self._append(obs, share)

    def _append(self, vector: Any, last: float) -> Any:
        return np.append(vector, last).astype(self._dtype)
