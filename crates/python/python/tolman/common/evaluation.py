"""Scoring a policy."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecNormalize, as_vec_env
from .vec_env.base_vec_env import fillers, vec_wrappers
from .vec_env.vec_monitor import has_monitor
from .vec_env.vec_normalize import raw_rewards


def evaluate_policy(
    model: Any,
    env: Any,
    n_eval_episodes: int = 10,
    deterministic: bool = True,
    render: bool = False,
    callback: Callable[[dict[str, Any], dict[str, Any]], None] | None = None,
    reward_threshold: float | None = None,
    return_episode_rewards: bool = False,
    warn: bool = True,
) -> tuple[Any, Any]:
    """The mean and standard deviation of the raw return, over `n_eval_episodes` episodes.

    `model` is anything with `predict`. Each environment runs a fixed share of the episodes, so that
    short ones are not favoured. Where there is a monitor, its episodes count; without one, `warn`
    says so. No `VecNormalize`'s statistics move.

    `callback(locals, globals)` is called for each environment's step. A mean that is not above
    `reward_threshold` is an `AssertionError`. With `return_episode_rewards`, the result is the list
    of returns and the list of lengths.
    """
    if n_eval_episodes < 1:
        raise ValueError(f"n_eval_episodes must be at least 1, but is {n_eval_episodes}")
    env = as_vec_env(env, monitor=False)
    if hasattr(model, "_unwrap"):
        env = model._unwrap(env)
    n_envs = env.num_envs
    monitored = has_monitor(env)
    if warn and not monitored.all() and isinstance(env.unwrapped, DummyVecEnv | SubprocVecEnv):
        warnings.warn(
            "the evaluation environment has no Monitor, so returns and lengths include whatever "
            "its wrappers do to them; wrap it in Monitor first",
            stacklevel=2,
        )

    episode_count_targets = (n_eval_episodes + np.arange(n_envs)) // n_envs
    episode_counts = np.zeros(n_envs, dtype=int)
    current_rewards, current_lengths = np.zeros(n_envs), np.zeros(n_envs, dtype=int)
    episode_rewards: list[float] = []
    episode_lengths: list[int] = []
    states, episode_starts = None, np.ones(n_envs, dtype=bool)

    with _frozen(env):
        observations = env.reset()
        while len(episode_rewards) < n_eval_episodes:
            actions, states = model.predict(
                observations,
                state=states,
                episode_start=episode_starts,
                deterministic=deterministic,
            )
            new_observations, rewards, dones, infos = env.step(actions)
            rewards, is_filler = raw_rewards(env, rewards), fillers(infos)
            for i in np.flatnonzero((episode_counts < episode_count_targets) & ~is_filler).tolist():
                reward, done, info = rewards[i], dones[i], infos[i]
                current_rewards[i] += reward
                current_lengths[i] += 1
                own = {"r": current_rewards[i], "l": current_lengths[i]} if done else None
                # A wrapper may report an end that the monitor has not seen, such as a lost life.
                episode = info.get("episode") if done and monitored[i] else own
                if callback is not None:
                    callback(locals(), globals())
                if episode is not None:
                    episode_rewards.append(float(episode["r"]))
                    episode_lengths.append(int(episode["l"]))
                    episode_counts[i] += 1
                    current_rewards[i], current_lengths[i] = 0.0, 0
            observations, episode_starts = new_observations, np.logical_or(dones, is_filler)
            if render:
                env.render()

    mean, std = np.mean(episode_rewards), np.std(episode_rewards)
    if reward_threshold is not None and not mean > reward_threshold:
        raise AssertionError(f"the mean return {mean:.2f} is not above {reward_threshold:.2f}")
    return (episode_rewards, episode_lengths) if return_episode_rewards else (mean, std)


@contextmanager
def _frozen(env: VecEnv) -> Iterator[None]:
    moving = [wrapper for wrapper in vec_wrappers(env, VecNormalize) if wrapper.training]
    for wrapper in moving:
        wrapper.training = False
    try:
        yield
    finally:
        for wrapper in moving:
            wrapper.training = True
