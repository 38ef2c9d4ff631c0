"""Several tasks as one environment."""

from collections.abc import Iterable, Mapping
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces

from ..monitor import Monitor
from ..vec_env._core import Info, is_wrapped
from ..vec_env.dummy_vec_env import Env, common_spaces, not_an_env
from ..vec_env.vec_action_masks import OBSERVATION

_TASK = "task"


class MultiTask(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Plays one of several `tasks` in each episode, drawn uniformly, and tells the agent which.

    The observation is a Dict with the task's index under `task`. Beside it are the fields of the
    task's own observation if that is a Dict, and otherwise all of it as `observation`.

    The last `info` of an episode of task I also has `task_I/ep_rew_mean`, `task_I/ep_len_mean`,
    `task_I/success_rate` for `is_success` and `task_I/NAME` for its other entries.

    With `only`, it plays just the task of that index. `env` is the task that is being played.
    """

    def __init__(self, tasks: Iterable[Env], only: int | None = None) -> None:
        self.tasks = list(tasks)
        if not self.tasks:
            raise ValueError("a MultiTask needs at least one task")
        for task in self.tasks:
            if not isinstance(task, gymnasium.Env):
                raise not_an_env(task, "a gymnasium.Env")
        own, _ = common_spaces([(one.observation_space, one.action_space) for one in self.tasks])
        self._is_dict = isinstance(own, spaces.Dict)
        fields = dict(own.spaces) if isinstance(own, spaces.Dict) else {OBSERVATION: own}
        if _TASK in fields:
            raise ValueError(f"a MultiTask adds the key {_TASK!r}, but the tasks observe {own}")
        # Where there is a monitor, the episodes that it does not report are left out of the log.
        if len({is_wrapped(task, Monitor) for task in self.tasks}) > 1:
            raise ValueError("only some of the tasks have a Monitor: give one to all or to none")
        indices = range(len(self.tasks))
        if only is not None and only not in indices:
            raise ValueError(f"only is {only!r}, but must be from 0 to {indices[-1]}")

        self._played = list(indices) if only is None else [int(only)]
        self._index, self._return, self._length = self._played[0], 0.0, 0
        self._rng = np.random.default_rng()
        self._seeds: dict[int, int] = {}
        super().__init__(self.tasks[self._index])
        self.observation_space = spaces.Dict({**fields, _TASK: spaces.Discrete(len(indices))})

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Starts an episode of a new draw. A `seed` reaches each task when that is next played."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
            self._seeds = {index: int(self._rng.integers(2**31)) for index in self._played}
        self._index, self._return, self._length = int(self._rng.choice(self._played)), 0.0, 0
        self.env = self.tasks[self._index]
        obs, info = self.env.reset(seed=self._seeds.pop(self._index, None), options=options)
        return self._observe(obs), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        """Steps the present task, and reports its results if that ends the episode."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._return += float(np.asarray(reward).item())
        self._length += 1
        if (terminated or truncated) and ("episode" in info or not is_wrapped(self.env, Monitor)):
            info = {**info, **self._results(info)}
        return self._observe(obs), reward, terminated, truncated, info

    def compute_reward(self, *arguments: Any) -> Any:
        """That of the one task that is played. Hindsight replay does not say which it means."""
        if len(self._played) > 1:
            raise ValueError(
                "compute_reward is not told the task: if all tasks reward goals alike, define it "
                "in a subclass of MultiTask"
            )
        return self.env.get_wrapper_attr("compute_reward")(*arguments)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Sets an attribute of every task, unless it is the wrapper's own."""
        if hasattr(self, name):
            return super().set_wrapper_attr(name, value, force=force)
        were_set = [task.set_wrapper_attr(name, value, force=force) for task in self.tasks]
        return any(were_set)

    def close(self) -> None:
        """Closes every task."""
        for task in self.tasks:
            task.close()

    def _observe(self, obs: Any) -> dict[str, Any]:
        return {**(obs if self._is_dict else {OBSERVATION: obs}), _TASK: np.int64(self._index)}

    def _results(self, info: Info) -> Info:
        results, totals = dict(info), {"r": self._return, "l": self._length}
        # A monitor under a wrapper that changes rewards has the task's own score.
        if isinstance(results.get("episode"), Mapping):
            totals |= results.pop("episode")
        results |= {"ep_rew_mean": totals["r"], "ep_len_mean": totals["l"]}
        if "is_success" in results:
            results["success_rate"] = results.pop("is_success")
        return {f"task_{self._index}/{name}": value for name, value in results.items()}
