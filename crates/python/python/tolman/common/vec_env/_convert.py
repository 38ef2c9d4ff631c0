"""Whatever is given as an environment, as a `VecEnv`."""

import warnings
from collections.abc import Callable
from typing import Any

import gymnasium

from ..._atari import register_games
from ..monitor import Monitor
from ._are_games import ONLY_FOR_MODELS, are_games
from ._core import VecEnv, is_wrapped
from ._foreign import adopt
from .builtin import BuiltinVecEnv
from .dummy_vec_env import DummyVecEnv, Env, not_an_env
from .gymnasium_vec_env import GymnasiumVecEnv

#: What the id of a built-in environment starts with.
BUILTIN = "tolman:"
#: What makes one environment of an id with each other prefix. `pools` enters its own.
MAKERS: dict[str, Callable[[str], VecEnv]] = {}


def as_vec_env(env: Any, monitor: bool = True) -> VecEnv:
    """A `VecEnv` from one, an id, a Gymnasium environment or vector, or an object with the API.

    A single Gymnasium environment gets a `Monitor` if `monitor` is set and it has none.
    """
    if isinstance(env, VecEnv):
        return env
    if are_games(env):
        raise TypeError(ONLY_FOR_MODELS)
    if isinstance(env, str):
        if env.startswith(BUILTIN):
            return BuiltinVecEnv(env.removeprefix(BUILTIN))
        for prefix, make in MAKERS.items():
            if env.startswith(prefix):
                return make(env)
        return DummyVecEnv([lambda: Monitor(make_env(env, {}))])
    if isinstance(env, gymnasium.vector.VectorEnv):
        return GymnasiumVecEnv(env)
    if isinstance(env, gymnasium.Env):
        single = Monitor(env) if monitor and not is_wrapped(env, Monitor) else env
        return DummyVecEnv([lambda: single])
    has_api = all(hasattr(env, name) for name in ("num_envs", "action_space", "reset", "step"))
    if has_api and isinstance(getattr(env, "observation_space", None), gymnasium.Space):
        return adopt(env)
    raise not_an_env(env, "an environment id, a Gymnasium environment or a VecEnv")


def make_env(env_id: str | Callable[..., Env], kwargs: dict[str, Any]) -> Env:
    """One Gymnasium environment, from its id or from a function."""
    if not isinstance(env_id, str):
        env = env_id(**kwargs)
        if not isinstance(env, gymnasium.Env):
            raise not_an_env(env, "a gymnasium.Env")
        return env
    register_games(env_id)
    if "render_mode" not in kwargs:
        try:
            with warnings.catch_warnings():
                # The caller did not ask for this mode, so its absence is not worth a warning.
                warnings.filterwarnings("ignore", message=".*render_mode")
                return gymnasium.make(env_id, render_mode="rgb_array", **kwargs)
        except TypeError as error:
            if "argument 'render_mode'" not in str(error) and "no arguments" not in str(error):
                raise
    return gymnasium.make(env_id, **kwargs)
