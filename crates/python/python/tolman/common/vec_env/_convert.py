"""Whatever is given as an environment, as a `VecEnv`."""

from typing import Any

import gymnasium

from ..monitor import Monitor
from .base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn, is_wrapped
from .dummy_vec_env import DummyVecEnv, not_an_env
from .gymnasium_vec_env import GymnasiumVecEnv


def as_vec_env(env: Any, monitor: bool = True) -> VecEnv:
    """A `VecEnv` from one, an id, a Gymnasium environment or vector, or an object with the API.

    A single Gymnasium environment gets a `Monitor` if `monitor` is set and it has none.
    """
    if isinstance(env, VecEnv):
        return env
    if isinstance(env, str):
        from ..env_util import make_vec_env  # which needs this package

        return make_vec_env(env, 1)
    if isinstance(env, gymnasium.vector.VectorEnv):
        return GymnasiumVecEnv(env)
    if isinstance(env, gymnasium.Env):
        single = Monitor(env) if monitor and not is_wrapped(env, Monitor) else env
        return DummyVecEnv([lambda: single])
    has_api = all(hasattr(env, name) for name in ("num_envs", "action_space", "reset", "step"))
    if has_api and isinstance(getattr(env, "observation_space", None), gymnasium.Space):
        return _ForeignVecEnv(env)
    raise not_an_env(env, "an environment id, a Gymnasium environment or a VecEnv")


class _ForeignVecEnv(VecEnv):
    """Another library's object that has the `VecEnv` API."""

    def __init__(self, env: Any) -> None:
        super().__init__(env.num_envs, env.observation_space, env.action_space)
        self.foreign = env
        self.render_mode = getattr(env, "render_mode", None)
        self.metadata = getattr(env, "metadata", {})

    def reset(self) -> VecEnvObs:
        seeds, options = self._take_starts()
        if seeds[0] is not None:
            self.foreign.seed(seeds[0])
        if any(options):
            self.foreign.set_options(options)
        self._moves += 1
        obs = self.foreign.reset()
        self.reset_infos = getattr(self.foreign, "reset_infos", self.reset_infos)
        return obs

    def step_wait(self) -> VecEnvStepReturn:
        self._moves += 1
        obs, rewards, dones, infos = self.foreign.step(self._actions)
        return obs, rewards, dones, list(infos)

    def close(self) -> None:
        self.foreign.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return list(self.foreign.get_attr(attr_name, indices))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.foreign.set_attr(attr_name, value, indices)

    def has_attr(self, attr_name: str) -> bool:
        return bool(getattr(self.foreign, "has_attr", super().has_attr)(attr_name))

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return list(self.foreign.env_method(method_name, *args, indices=indices, **kwargs))

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        ask = getattr(self.foreign, "env_is_wrapped", super().env_is_wrapped)
        return list(ask(wrapper_class, indices))

    def get_images(self) -> list[Any]:
        return list(self.foreign.get_images())
