"""The base of the algorithms that learn to adapt to a task."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._attributes import INSTEAD
from .._environments import Environments
from .._seeds import Seed
from .base_class import BaseAlgorithm
from .evaluation import _frozen
from .policies import Policy
from .type_aliases import GymEnv
from .vec_env import RayVecEnv, as_vec_env

_BUFFER = ("replay_buffer", "save_replay_buffer", "load_replay_buffer")


class MetaAlgorithm(BaseAlgorithm):
    """Learns in `Trials` of a family of tasks, to fit its policy to a new task in a few episodes.

    `policy` and `predict` are those before adapting. To callbacks, the trials between two rounds of
    updates are a rollout.
    """

    _instead = INSTEAD | dict.fromkeys(_BUFFER, "it keeps whole trials, which `save` writes too")

    def adapt(self, env: GymEnv | str, seed: int | None = None) -> Policy:
        """Plays one trial, and returns the policy for that task. The model does not change.

        An environment that forms no trials is one task, and is played for as many episodes as a
        trial had in training. One that does draws its task from `seed`, and has moved on to
        another when this returns. Of a vector, the first environment counts.
        """
        with self._visit(env, seed) as (envs, own):
            adapted = self._statistics.trainer().adapt(envs, own)
        is_seeded = seed is not None or self._seed.is_given
        return Policy(lambda: adapted, own if is_seeded else None, self._statistics.is_normalized)

    def evaluate_adaptation(
        self,
        env: GymEnv | str,
        n_trials: int = 10,
        deterministic: bool = True,
        seed: int | None = None,
        *,
        max_episode_steps: int | None = None,
    ) -> dict[str, float]:
        """The mean returns of the first and the last episodes of trials on new tasks.

        They are under "before/reward" and "after/reward". An environment that reports `is_success`
        also has "before/success_rate" and "after/success_rate". `deterministic` holds for the last
        episodes alone, as the earlier ones must explore.
        """
        return self._play_trials(env, n_trials, deterministic, max_episode_steps, seed)[2]

    def _play_trials(
        self,
        env: GymEnv | str,
        n_trials: int,
        deterministic: bool,
        max_steps: int | None,
        seed: int | None = None,
    ) -> tuple[list[float], list[int], dict[str, float]]:
        """The return and the length of each trial's last episode, and the means of both phases."""
        if n_trials < 1:
            raise ValueError(f"n_trials must be at least 1, but is {n_trials}")
        with self._visit(env, seed) as (envs, own):
            returns, lengths, means = self._statistics.trainer().play_trials(
                envs, n_trials, bool(deterministic), max_steps, own
            )
        return returns, lengths, dict(means)

    @contextmanager
    def _visit(self, env: GymEnv | str, seed: int | None) -> Iterator[tuple[Any, int]]:
        """What Rust steps of `env`, which is without what the model does itself, and a seed for it."""
        self._send_changes()
        policy = self._trainer.policy()
        envs = Environments(as_vec_env(env, monitor=False), policy)
        innermost = envs.inner.unwrapped
        if isinstance(innermost, RayVecEnv):
            innermost.refuse()
        if policy.normalizes:
            envs.check_for_hidden_normalizer(policy)
        if seed is not None:
            innermost._reset_seeds()
        innermost._moves += 1
        with _frozen(envs.inner):
            yield envs.native, self.policy._next_seed() if seed is None else Seed(seed).value

    @property
    def replay_buffer(self) -> Any:
        """There is none, not even an empty one."""
        raise AttributeError
