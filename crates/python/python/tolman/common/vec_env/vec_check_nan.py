"""A watch for values that are not finite."""

import warnings
from typing import Any

import numpy as np

from ._batches import Space, get_row, map_leaves, split_actions
from ._core import TERMINAL, VecEnv, VecEnvObs, VecEnvStepReturn
from .base_vec_env import VecEnvWrapper


class VecCheckNan(VecEnvWrapper):
    """Warns of a NaN in an action, observation or reward, and says where it came from.

    `raise_exception` makes that a `ValueError`, `warn_once` keeps to the first warning, and
    `check_inf` looks for infinities too.
    """

    def __init__(
        self,
        venv: VecEnv,
        raise_exception: bool = False,
        warn_once: bool = True,
        check_inf: bool = True,
    ) -> None:
        super().__init__(venv)
        self.raise_exception, self.warn_once, self.check_inf = raise_exception, warn_once, check_inf
        self._has_warned = False

    def reset(self) -> VecEnvObs:
        """Resets the environments, and checks their observations."""
        obs = self.venv.reset()
        for index in range(self.num_envs):
            row = get_row(self.observation_space, obs, index)
            self._check(self.observation_space, row, "first observation", index)
        return obs

    def step_async(self, actions: Any) -> None:
        """Checks the actions, and starts a step."""
        for index, action in enumerate(split_actions(self.action_space, actions, self.num_envs)):
            self._check(self.action_space, action, "agent's action", index)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        """Finishes a step, and checks its observations and rewards."""
        obs, rewards, dones, infos = self.venv.step_wait()
        space = self.observation_space
        for index, info in enumerate(infos):
            self._check(space, get_row(space, obs, index), "observation", index)
            self._check(Space(), rewards[index], "reward", index)
            if TERMINAL in info:
                self._check(space, info[TERMINAL], "terminal observation", index)
        return obs, rewards, dones, infos

    def _check(self, space: Space, value: Any, name: str, index: int) -> None:
        def check(path: str, _leaf: Space, part: Any) -> None:
            has_nan = np.isnan(part).any()
            if not (has_nan or (self.check_inf and np.isinf(part).any())):
                return
            where = f"the {name} {path!r}" if path else f"the {name}"
            message = f"found {'nan' if has_nan else 'inf'} in {where} of environment {index}"
            if self.raise_exception:
                raise ValueError(message)
            if not (self.warn_once and self._has_warned):
                self._has_warned = True
                warnings.warn(message, stacklevel=2)

        map_leaves(check, space, value)
