"""Making vector environments."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium

from .._atari import register_games
from .atari_wrappers import AtariWrapper
from .monitor import Monitor
from .vec_env import BuiltinVecEnv, DummyVecEnv, RayVecEnv, VecEnv, VecMonitor
from .vec_env._convert import BUILTIN, make_env
from .vec_env._core import is_wrapped, unwrap_wrapper
from .vec_env.dummy_vec_env import Env
from .vec_env.pools import make_pool, names_pool

__all__ = ["is_wrapped", "make_atari_env", "make_vec_env", "unwrap_wrapper"]


def make_vec_env(
    env_id: str | Callable[..., Env],
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: str | os.PathLike[str] | None = None,
    wrapper_class: Callable[..., Env] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: Callable[..., VecEnv] | None = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    monitor_kwargs: dict[str, Any] | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
) -> VecEnv:
    """Makes `n_envs` environments from a function, a Gymnasium id, "tolman:NAME", "envpool:ID" or "ale:ID".

    Each gets a `Monitor`, and then `wrapper_class`. They are numbered from `start_index`. The
    number names the file in `monitor_dir`, and is added to `seed`. `vec_env_cls` is
    `DummyVecEnv` by default. Each `*_kwargs` goes to the constructor that it names.
    """
    if not (isinstance(env_id, str) or callable(env_id)):
        raise TypeError(
            f"env_id must be an id or a function that makes an environment, but is {env_id!r}"
        )
    if n_envs < 1:
        raise ValueError(f"n_envs must be at least 1, but is {n_envs}")
    if wrapper_kwargs and wrapper_class is None:
        raise ValueError("wrapper_kwargs needs a wrapper_class")
    if monitor_dir is not None:
        os.makedirs(monitor_dir, exist_ok=True)

    def monitor_file(rank: int) -> str | None:
        return None if monitor_dir is None else os.path.join(monitor_dir, str(rank))

    # Ray's workers have not run the script that registered an id.
    is_remote = vec_env_cls is RayVecEnv
    spec = gymnasium.registry.get(env_id) if is_remote and isinstance(env_id, str) else None

    def make(rank: int) -> Env:
        if spec is not None:
            gymnasium.registry.setdefault(spec.id, spec)
        env = make_env(env_id, env_kwargs or {})
        if seed is not None:
            env.action_space.seed(int(seed) + rank)
        env = Monitor(env, monitor_file(rank), **(monitor_kwargs or {}))
        return env if wrapper_class is None else wrapper_class(env, **(wrapper_kwargs or {}))

    vec_env: VecEnv
    if isinstance(env_id, str) and env_id.startswith(BUILTIN):
        name = env_id.removeprefix(BUILTIN)
        if wrapper_class or ((vec_env_cls or vec_env_kwargs) and not is_remote):
            raise ValueError(
                f"{env_id} runs in Rust, so it takes no wrapper_class, and no vec_env_cls but "
                f"RayVecEnv; use Gymnasium's id, {name!r}"
            )
        vec_env = built_in = BuiltinVecEnv(name, n_envs, env_kwargs or {})
        if is_remote:
            vec_env = RayVecEnv(built_in, **(vec_env_kwargs or {}))
        if monitor_dir is not None or monitor_kwargs:
            vec_env = VecMonitor(vec_env, monitor_file(start_index), **(monitor_kwargs or {}))
    elif isinstance(env_id, str) and names_pool(env_id):
        if wrapper_class or vec_env_cls or vec_env_kwargs:
            raise ValueError(
                f"{env_id} is a vector by itself, so it takes no wrapper_class and no vec_env_cls"
            )
        monitor = {"filename": monitor_file(start_index), **(monitor_kwargs or {})}
        is_asked = monitor_dir is not None or monitor_kwargs
        vec_env = make_pool(env_id, n_envs, env_kwargs or {}, monitor=monitor if is_asked else None)
    else:
        factories = [partial(make, start_index + index) for index in range(n_envs)]
        vec_env = (vec_env_cls or DummyVecEnv)(factories, **(vec_env_kwargs or {}))
    if seed is not None:
        vec_env.seed(seed + start_index)
    return vec_env


def make_atari_env(
    env_id: str | Callable[..., Env],
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: str | os.PathLike[str] | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: Callable[..., VecEnv] | None = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    monitor_kwargs: dict[str, Any] | None = None,
) -> VecEnv:
    """`make_vec_env` with `AtariWrapper`, which gets `wrapper_kwargs`.

    The `Monitor` lies under the wrapper, so it reports whole games: their scores before clipping,
    and their lengths in frames.
    """
    if names_pool(env_id):
        raise ValueError(f"{env_id} preprocesses its frames itself; use make_vec_env")
    if isinstance(env_id, str):
        register_games(env_id, expected=True)
    return make_vec_env(
        env_id,
        n_envs,
        seed,
        start_index,
        monitor_dir,
        AtariWrapper,
        env_kwargs,
        vec_env_cls,
        vec_env_kwargs,
        monitor_kwargs,
        wrapper_kwargs,
    )
