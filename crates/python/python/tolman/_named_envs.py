"""The environments that the `tolman` command makes for a name that is not built in."""

import inspect
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import gymnasium

from ._atari import names_game
from .common.atari_wrappers import AtariWrapper
from .common.monitor import Monitor
from .common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv
from .common.vec_env._core import has_mask
from .common.vec_env._episode import is_simulator
from .common.vec_env.dummy_vec_env import Env
from .common.vec_env.pools import make_pool, names_pool
from .common.vec_env.vec_action_masks import VecActionMasks
from .common.wrappers import RL2, PadSequences, TimeFeatureWrapper, Trials

#: The seconds that other processes add to a step of the vector, and for each environment in it.
_EXCHANGE, _EXCHANGE_EACH = 250e-6, 15e-6


def make_envs(env_id: str, n_envs: int, kwargs: dict[str, Any], cores: int = 1) -> VecEnv:
    """`n_envs` of them, on as many of `cores` as help."""
    # As with `python -m`, the module of `module:Id` may lie in the working directory.
    if ":" in env_id and "" not in sys.path:
        sys.path.append("")
    use_masks = kwargs.pop("use_masks", False)
    if names_pool(env_id):
        envs = make_pool(env_id, n_envs, kwargs, cores)
    else:
        envs = _vector(partial(_make, env_id, kwargs), n_envs, min(cores, n_envs))
    return VecActionMasks(envs) if use_masks and not has_mask(envs.observation_space) else envs


def _vector(make: Callable[[], Env], n_envs: int, processes: int) -> VecEnv:
    first = make()
    # Anything else may be a machine, which must not be stepped for a trial, or share state with
    # its neighbours, so that the result would depend on the processes.
    if processes < 2 or not is_simulator(first):
        return DummyVecEnv([lambda: first, *[make] * (n_envs - 1)])
    saved = _step_seconds(first) * (n_envs - math.ceil(n_envs / processes))
    first.close()
    if saved < _EXCHANGE + _EXCHANGE_EACH * n_envs:
        return DummyVecEnv([make] * n_envs)
    return SubprocVecEnv(
        [partial(_make_quietly, make)] * n_envs, processes=processes, with_main=True
    )


def _step_seconds(env: Env) -> float:
    """How long a step takes, from a short trial."""
    times: list[float] = []
    try:
        env.reset(seed=0)
        env.action_space.seed(0)
        while len(times) < 25 and sum(times) < 0.1:
            action, started = env.action_space.sample(), time.perf_counter()
            has_ended = any(env.step(action)[2:4])
            times.append(time.perf_counter() - started)
            if has_ended:
                break
    except Exception:  # noqa: BLE001 (a random action may be illegal; a true fault will recur)
        return median(times or [0.0])
    return median(times)


def _make_quietly(make: Callable[[], Env]) -> Env:
    # Whatever an environment prints must stay out of the result of `--json`.
    sys.stdout = sys.stderr
    return make()


def _make(env_id: str, kwargs: dict[str, Any]) -> Env:
    kwargs = dict(kwargs)
    max_length, has_time = (
        kwargs.pop("max_sequence_length", None),
        kwargs.pop("time_feature", False),
    )
    episodes, is_joined = kwargs.pop("trial_episodes", None), kwargs.pop("rl2", False)
    env = (_make_game if names_game(env_id) else gymnasium.make)(env_id, **kwargs)
    env = env if max_length is None else PadSequences(env, max_length)
    env = TimeFeatureWrapper(env) if has_time else env
    env = env if episodes is None else Trials(env, episodes)
    return RL2(env) if is_joined else env


def _make_game(env_id: str, /, **kwargs: Any) -> Env:
    """An Atari game in `AtariWrapper`, which gets those of `kwargs` that it has a name for."""
    if not kwargs.pop("preprocess", kwargs.get("obs_type", "rgb") == "rgb"):
        return gymnasium.make(env_id, **kwargs)
    if kwargs.setdefault("frameskip", 1) != 1:
        raise ValueError(
            "frameskip would skip frames twice: set frame_skip instead, or preprocess = false"
        )
    names = inspect.signature(AtariWrapper).parameters.keys() & kwargs.keys()
    options = {"terminal_on_life_loss": False} | {name: kwargs.pop(name) for name in names}
    # The monitor keeps the score from before clipping.
    return AtariWrapper(Monitor(gymnasium.make(env_id, **kwargs)), **options)
