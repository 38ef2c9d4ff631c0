"""Runs of episodes that share a task."""

import operator
from collections.abc import Mapping
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from ..vec_env._core import PHASES, TRIAL, Info
from ..vec_env.dummy_vec_env import Env, not_an_env


class Trials(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Keeps a task for a trial of several `episodes`, and then draws the next.

    `env` has a method `draw_task()`, by which it becomes a new task that depends on nothing but its
    `np_random`. The task lasts through `reset`. A reset with a seed, or while an episode is open,
    starts a new trial. So any `TimeLimit` goes inside: an episode that is cut from outside is
    still open here.

    An episode's last `info` has `trial`, a dict of its index `episode` and of `episodes`. That of a
    trial's last episode also has the returns of its first and last as `before/reward` and
    `after/reward`, and any `is_success` of theirs as `before/success_rate` and `after/success_rate`.
    """

    def __init__(self, env: Env, episodes: int) -> None:
        if not isinstance(env, gymnasium.Env):
            raise not_an_env(env, "a gymnasium.Env")
        if not env.has_wrapper_attr("draw_task"):
            raise TypeError(f"Trials needs an environment with a `draw_task()` method, not {env}")
        if operator.index(episodes) < 1:
            raise ValueError(f"episodes is {episodes}, but a trial needs at least one")
        gymnasium.utils.RecordConstructorArgs.__init__(self, episodes=episodes)
        super().__init__(env)
        self.episodes = operator.index(episodes)
        self._episode, self._return = 0, 0.0
        #: Whether the next reset stays in this trial.
        self._goes_on = False
        #: The score of the trial's first episode, once that has ended.
        self._before: dict[str, Any] = {}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Starts the trial's next episode, or the first of a new task."""
        goes_on, self._goes_on, self._return = self._goes_on and seed is None, False, 0.0
        self._episode = self._episode + 1 if goes_on else 0
        if seed is not None:
            # Another stream than the reset's, or the first start would give the task away.
            self.unwrapped.np_random = np.random.default_rng([seed, 1])
        if not goes_on:
            self.env.get_wrapper_attr("draw_task")()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        """Steps the task, and reports the episode's place if that ends it."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._return += float(np.asarray(reward).item())
        if terminated or truncated:
            self._goes_on = self._episode + 1 < self.episodes
            if self._episode == 0:
                self._before = self._score(info)
            info = {**info, TRIAL: {"episode": self._episode, "episodes": self.episodes}}
            if not self._goes_on:
                for phase, score in zip(PHASES, (self._before, self._score(info)), strict=True):
                    info |= {phase + name: value for name, value in score.items()}
        return obs, reward, terminated, truncated, info

    def get_resume_state(self) -> Any:
        """Its place in the trial. The task is part of the environment's own state."""
        return self.episodes, self._episode, self._return, self._goes_on, self._before

    def set_resume_state(self, state: Any) -> None:
        """Returns to that place."""
        if state[0] != self.episodes:
            raise ValueError(f"the state is for trials of {state[0]} episodes, not {self.episodes}")
        _, self._episode, self._return, self._goes_on, self._before = state

    def _score(self, info: Info) -> dict[str, Any]:
        # A monitor under a wrapper that changes rewards has the task's own score.
        totals = info.get("episode")
        score = {"reward": float(totals["r"]) if isinstance(totals, Mapping) else self._return}
        if (success := info.get("is_success")) is not None:
            score["success_rate"] = float(np.asarray(success).item())
        return score
