"""Scoring a policy."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import _game_scores, _native
from .._environments import has_time_limit
from .policies import Policy
from .vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecNormalize, as_vec_env
from .vec_env._are_games import are_games
from .vec_env._batches import map_leaves
from .vec_env._core import fillers
from .vec_env._marks import Mark, mark
from .vec_env.base_vec_env import vec_wrappers
from .vec_env.vec_monitor import has_monitor
from .vec_env.vec_normalize import raw_rewards

_UNADAPTED = "tolman.unadapted"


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
    *,
    max_episode_steps: int | None = None,
) -> tuple[Any, Any]:
    """The mean and standard deviation of the raw return, over `n_eval_episodes` episodes.

    `model` is anything with `predict`. Each environment runs a fixed share of the episodes, so that
    short ones are not favoured. Where there is a monitor, its episodes count; without one, `warn`
    says so. No `VecNormalize`'s statistics move.

    An episode is cut after `max_episode_steps`, with a warning. By default one with a time limit
    never is, and any other after 10,000 steps or twice the model's longest recent episode.

    `callback(locals, globals)` is called for each environment's step. A mean that is not above
    `reward_threshold` is an `AssertionError`. With `return_episode_rewards`, the result is the list
    of returns and the list of lengths.

    In a game of several agents, a return is the mean of the first learner's agents, among the
    model's other learners and players. After self-play it takes each side against random play.

    MAML and PEARL play a whole trial for each episode, and the scores are those of the trials' last
    episodes, after adapting. An episode that reaches `max_episode_steps` is then an error.
    """
    if n_eval_episodes < 1:
        raise ValueError(f"n_eval_episodes must be at least 1, but is {n_eval_episodes}")
    if are_games(env):
        if render or callback is not None:
            raise ValueError("a game of several agents is evaluated without render or callback")
        returns, lengths, _ = _game_scores.play(
            model, env, n_eval_episodes, deterministic, max_episode_steps
        )
        return _result(returns, lengths, reward_threshold, return_episode_rewards)
    if adapts(model):
        if render or callback is not None:
            raise ValueError(
                "a model that adapts is evaluated without render or callback: give those with "
                "the policy that its `adapt` returns"
            )
        returns, lengths, _ = model._play_trials(
            env, n_eval_episodes, deterministic, max_episode_steps
        )
        return _result(returns, lengths, reward_threshold, return_episode_rewards)
    if isinstance(model, Policy) and _UNADAPTED in model._latest().labels:
        warnings.warn(
            "this is the policy before adapting: evaluate its model, or what `adapt` returns",
            stacklevel=2,
        )
    env = as_vec_env(env, monitor=False)
    if is_ours := hasattr(model, "_unwrap"):
        env = model._unwrap(env)
    is_normalized = any(wrapper.norm_obs for wrapper in vec_wrappers(env, VecNormalize))
    step_limit = _step_limit(model, env) if max_episode_steps is None else max_episode_steps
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
    # A vector resets only as a whole, so an environment that was cut waits for the others.
    is_waiting, cut_episodes = np.ones(n_envs, dtype=bool), 0

    def marked(_path: str, _leaf: Any, array: Any) -> Any:
        return mark(array, Mark.NORMALIZED if is_normalized else Mark.RAW)

    with _frozen(env):
        while len(episode_rewards) < n_eval_episodes:
            if (is_waiting | (episode_counts >= episode_count_targets)).all():
                env.unwrapped._moves += 1
                observations, is_waiting[:] = env.reset(), False
                states, episode_starts = None, np.ones(n_envs, dtype=bool)
            if is_ours:
                observations = map_leaves(marked, env.observation_space, observations)
            actions, states = model.predict(
                observations,
                state=states,
                episode_start=episode_starts,
                deterministic=deterministic,
            )
            new_observations, rewards, dones, infos = env.step(actions)
            rewards, is_filler = raw_rewards(env, rewards), fillers(infos)
            counts = (episode_counts < episode_count_targets) & ~is_filler & ~is_waiting
            for i in np.flatnonzero(counts).tolist():
                reward, done, info = rewards[i], dones[i], infos[i]
                current_rewards[i] += reward
                current_lengths[i] += 1
                own = {"r": current_rewards[i], "l": current_lengths[i]}
                # A wrapper may report an end that the monitor has not seen, such as a lost life.
                episode = (info.get("episode") if monitored[i] else own) if done else None
                if episode is None and current_lengths[i] >= step_limit:
                    episode, is_waiting[i], cut_episodes = own, True, cut_episodes + 1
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

    if cut_episodes:
        warnings.warn(
            f"{cut_episodes} of the episodes had not ended after {step_limit} steps, and were cut "
            "there (see max_episode_steps)",
            stacklevel=2,
        )
    return _result(episode_rewards, episode_lengths, reward_threshold, return_episode_rewards)


def adapts(model: Any) -> bool:
    """Whether a model fits its policy to each task, and so must be scored in whole trials."""
    return hasattr(model, "_play_trials")


def _result(
    returns: list[float], lengths: list[int], threshold: float | None, lists_them: bool
) -> tuple[Any, Any]:
    mean, std = np.mean(returns), np.std(returns)
    if threshold is not None and not mean > threshold:
        raise AssertionError(f"the mean return {mean:.2f} is not above {threshold:.2f}")
    return (returns, lengths) if lists_them else (mean, std)


def _step_limit(model: Any, env: VecEnv) -> float:
    lengths = [int(info["l"]) for info in getattr(model, "ep_info_buffer", None) or ()]
    return np.inf if has_time_limit(env) else _native.cut_after(max(lengths, default=0))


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
