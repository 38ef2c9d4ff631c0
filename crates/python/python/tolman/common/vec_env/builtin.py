"""The environments that are written in Rust."""

from typing import Any

from ... import _native
from ..._seeds import Seed
from ..._settings import plain
from ._core import VecEnv, VecEnvObs, VecEnvStepReturn


class BuiltinVecEnv(VecEnv):
    """`n_envs` of a built-in environment, such as "CartPole-v1", with options in `kwargs`.

    A model steps them without Python, and saves their state so that it can go on exactly.
    """

    def __init__(self, name: str, n_envs: int = 1, kwargs: dict[str, Any] | None = None) -> None:
        self.name, self.kwargs = name, plain("env_kwargs", kwargs or {})
        settings = {
            "env": f"tolman:{name}",
            "env_kwargs": self.kwargs,
            "n_envs": plain("n_envs", n_envs),
        }
        self._own_seed = Seed(None)
        self._envs = _native.BuiltinEnvs({"algo": "ppo", **settings})
        super().__init__(int(n_envs), *self._envs.spaces())

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Gives each environment its own stream of `seed` at the next reset."""
        first = super().seed(seed)[0]
        self._envs.seed(first)
        return [first] * self.num_envs

    def reset(self) -> VecEnvObs:
        """Starts an episode in every environment, and returns the first observations."""
        seeds, options = self._take_starts()
        if any(options):
            raise ValueError(f"the built-in {self.name} takes no options at a reset")
        if seeds[0] is not None:
            self._own_seed = Seed(seeds[0])
        if seeds[0] is not None or self._own_seed.renew():
            self._envs.seed(self._own_seed.value)
        self._moves += 1
        return self._envs.reset()

    def step_wait(self) -> VecEnvStepReturn:
        """Takes the actions given to `step_async`."""
        self._moves += 1
        obs, rewards, dones, infos = self._envs.step(self._actions)
        return obs, rewards, dones, infos

    def _reset_seeds(self) -> None:
        super()._reset_seeds()
        self._envs.seed(None)


def native(envs: VecEnv) -> Any:
    """What Rust steps."""
    return envs._envs if type(envs) is BuiltinVecEnv else envs
