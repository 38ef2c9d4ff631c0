"""Whatever is given as an environment, as a `VecEnv`."""

from typing import Any

import gymnasium

from ..monitor import Monitor
from ._foreign import adopt
from .base_vec_env import VecEnv, is_wrapped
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
        return adopt(env)
    raise not_an_env(env, "an environment id, a Gymnasium environment or a VecEnv")
