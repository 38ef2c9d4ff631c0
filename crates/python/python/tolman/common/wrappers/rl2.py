"""A trial as one episode."""

from collections.abc import Mapping
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces

from ..vec_env._batches import conform, leaves
from ..vec_env._core import TRIAL, Info
from ..vec_env.dummy_vec_env import Env, not_an_env
from ..vec_env.vec_action_masks import OBSERVATION

_ADDED = ("last_action", "last_reward", "episode_ended")


class RL2(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Joins each trial into one episode, so that a policy's memory can learn the task.

    It wraps `Trials`. The observation is a Dict: the fields of the task's own if that is a Dict, and
    otherwise all of it as `observation`, beside three Boxes that are zeros at a trial's start.
    `last_action` is the latest action with its choices one-hot, `last_reward` its reward, and
    `episode_ended` 1 if it ended an episode. Unless that was the trial's last, the task's fields and
    the `info` are then those of the next one's start.

    The joined episode terminates, with the `info` of the trial's last episode.
    """

    def __init__(self, env: Env) -> None:
        if not isinstance(env, gymnasium.Env):
            raise not_an_env(env, "a gymnasium.Env")
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        own = env.observation_space
        self._is_dict = isinstance(own, spaces.Dict)
        fields = dict(own.spaces) if isinstance(own, spaces.Dict) else {OBSERVATION: own}
        for key in sorted(fields.keys() & _ADDED):
            raise ValueError(f"an RL2 adds the key {key!r}, but the tasks observe {own}")
        added = _flat_space(env.action_space), spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(0, 1)
        self.observation_space = spaces.Dict(fields | dict(zip(_ADDED, added, strict=True)))
        #: The return and the length that a monitor within has reported for the trial so far.
        self._totals = 0.0, 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Starts a trial."""
        obs, info = self.env.reset(seed=seed, options=options)
        self._totals = 0.0, 0
        return self._observe(obs, np.zeros(spaces.flatdim(self.action_space)), 0.0, False), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        """Steps the task, and starts its next episode if that ends one but not the trial."""
        # Before the step, in which the environment may change the array.
        taken = _flattened(self.action_space, action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        has_ended, is_over = bool(terminated or truncated), False
        if has_ended:
            info = dict(info)
            is_over = self._end_episode(info)
            if not is_over:
                obs, info = self.env.reset()
        return self._observe(obs, taken, reward, has_ended), reward, is_over, False, info

    def get_resume_state(self) -> Any:
        """What it has added up of the trial."""
        return self._totals

    def set_resume_state(self, state: Any) -> None:
        """Takes that back."""
        self._totals = state

    def compute_reward(self, *arguments: Any) -> Any:
        """Refuses, since hindsight could not change the rewards that were observed."""
        raise ValueError("an RL2 observes its rewards, so hindsight replay cannot change them")

    def _end_episode(self, info: Info) -> bool:
        """Makes `info` that of the trial so far, and returns whether that is over."""
        if not isinstance(place := info.pop(TRIAL, None), Mapping):
            raise ValueError(  # noqa: TRY004 (the environment is of the right type)
                f"an RL2 needs an environment that sets info[{TRIAL!r}], but an episode ended "
                "without it: wrap a family of tasks in `Trials`, with any `TimeLimit` inside"
            )
        if isinstance(own := info.get("episode"), Mapping):
            self._totals = self._totals[0] + own["r"], self._totals[1] + own["l"]
            info["episode"] = {**own, "r": self._totals[0], "l": self._totals[1]}
        return bool(place["episode"] + 1 >= place["episodes"])

    def _observe(self, obs: Any, action: Any, reward: Any, has_ended: bool) -> dict[str, Any]:
        added = (np.ravel(one).astype(np.float32) for one in (action, reward, has_ended))
        own = obs if self._is_dict else {OBSERVATION: obs}
        return {**own, **dict(zip(_ADDED, added, strict=True))}


def _flat_space(actions: spaces.Space[Any]) -> spaces.Box:
    """Boxes lose their bounds, which may exclude zero, and which a raw action may pass."""
    parts = leaves(actions).values()
    is_real = np.repeat(
        [isinstance(part, spaces.Box) for part in parts], list(map(spaces.flatdim, parts))
    )
    low, high = (np.where(is_real, *pair).astype("f4") for pair in ((-np.inf, 0), (np.inf, 1)))
    return spaces.Box(low, high)


def _flattened(actions: spaces.Space[Any], action: Any) -> Any:
    return spaces.flatten(actions, conform(actions, action))
