"""One entry of Dict observations."""

from operator import itemgetter

from gymnasium import spaces

from ._core import VecEnv, VecEnvObs, VecEnvStepReturn
from .base_vec_env import VecEnvWrapper, map_terminal


class VecExtractDictObs(VecEnvWrapper):
    """Keeps only the entry `key` of each observation."""

    def __init__(self, venv: VecEnv, key: str) -> None:
        super().__init__(venv)
        space = self.observation_space
        if not isinstance(space, spaces.Dict) or key not in space.spaces:
            raise ValueError(f"expected a Dict observation space with {key!r}, but got {space}")
        self.key, self.observation_space = key, space[key]

    def reset(self) -> VecEnvObs:
        """Resets the environments, and returns the entry of their observations."""
        return self.venv.reset()[self.key]

    def step_wait(self) -> VecEnvStepReturn:
        """Finishes a step, and keeps the entry of its observations, terminal ones too."""
        obs, rewards, dones, infos = self.venv.step_wait()
        return obs[self.key], rewards, dones, map_terminal(infos, itemgetter(self.key))
