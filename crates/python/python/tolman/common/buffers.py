"""Tolman's buffers with Stable-Baselines3's signatures, for a learner in PyTorch."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .. import buffers
from .._rollout import RolloutBuffer
from .preprocessing import get_action_dim, get_obs_shape
from .type_aliases import ReplayBufferSamples
from .utils import get_device, obs_as_tensor
from .vec_env._batches import Space, conform, get_row, map_leaves

__all__ = ["DictReplayBuffer", "ReplayBuffer", "RolloutBuffer"]


class ReplayBuffer(buffers.ReplayBuffer):
    """The latest `buffer_size` transitions, added for `n_envs` environments at a time.

    With `handle_timeout_termination`, a step whose info has "TimeLimit.truncated" does not count as
    done. Each observation is stored once, whatever `optimize_memory_usage` says. The seed comes from
    NumPy's global generator. Only `sample` needs PyTorch.
    """

    _kind = "uniform"
    # What a buffer from `load` has.
    device: Any = "auto"
    handle_timeout_termination = True

    def __init__(
        self,
        buffer_size: int,
        observation_space: Space,
        action_space: Space,
        device: Any = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
    ) -> None:
        self.device, self.handle_timeout_termination = device, handle_timeout_termination
        self._start(buffer_size, observation_space, action_space, n_envs)

    def _start(self, capacity: int, observations: Space, actions: Space, n_envs: int) -> None:
        seed = np.random.randint(2**31)
        super().__init__(capacity, observations, actions, n_envs=n_envs, seed=seed)

    def size(self) -> int:
        """How many steps it holds of each environment."""
        return len(self) // self.n_envs

    def reset(self) -> None:
        """Forgets everything."""
        self._start(self.capacity, self.observation_space, self.action_space, self.n_envs)

    def add(  # type: ignore[override]
        self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Any
    ) -> None:
        """Adds a step of each environment. Where an episode ends, `next_obs` is its last."""
        observations, actions = self._spaces
        cut = [False] * self.n_envs
        if self.handle_timeout_termination:
            if isinstance(infos, Mapping):
                raise TypeError(
                    "infos must be a list with a dict for each environment; if `done` leaves out "
                    "truncation, as a Gymnasium vector's `terminated` does, pass "
                    "handle_timeout_termination=False"
                )
            cut = [bool(info.get("TimeLimit.truncated")) for info in infos]
        steps = zip(
            self._rows(observations, obs),
            self._rows(actions, action),
            np.reshape(np.asarray(reward), self.n_envs).tolist(),
            self._rows(observations, next_obs),
            np.reshape(np.asarray(done, bool), self.n_envs).tolist(),
            cut,
            strict=True,
        )
        for env, (before, choice, gain, after, ended, is_cut) in enumerate(list(steps)):
            super().add(before, choice, gain, after, ended and not is_cut, ended and is_cut, env)

    def extend(self, *arguments: Any) -> None:
        """Calls `add` with each row of its arguments."""
        for step in zip(*arguments, strict=True):
            self.add(*step)

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:  # type: ignore[override]
        """Draws tensors with replacement. `env` is a `VecNormalize` to apply to them.

        Actions have the shape (batch_size, numbers), and rewards and dones (batch_size, 1).
        """
        batch, (observations, actions) = super().sample(batch_size), self._spaces
        obs, next_obs, rewards = batch.obs, batch.next_obs, batch.rewards
        if env is not None:
            obs, next_obs = env.normalize_obs(obs), env.normalize_obs(next_obs)
            rewards = env.normalize_reward(rewards)

        def shaped(_path: str, leaf: Space, rows: Any) -> Any:
            return np.reshape(rows, (-1, *get_obs_shape(leaf)))

        arrays = (
            map_leaves(shaped, observations, obs),
            np.reshape(batch.actions, (-1, get_action_dim(actions))),
            map_leaves(shaped, observations, next_obs),
            (batch.discounts == 0).astype(np.float32)[:, None],
            np.asarray(rewards, np.float32)[:, None],
        )
        device = get_device(self.device)
        return ReplayBufferSamples(*(obs_as_tensor(one, device) for one in arrays))

    @cached_property
    def _spaces(self) -> tuple[Space, Space]:
        return self.observation_space, self.action_space

    def _rows(self, space: Space, batch: Any) -> list[Any]:
        """Each environment's value. Axes of length 1 may be missing or extra."""
        whole = conform(space, batch, (self.n_envs,))
        return [get_row(space, whole, env) for env in range(self.n_envs)]


class DictReplayBuffer(ReplayBuffer):
    """The same, as any buffer here takes Dict observations."""

    _kind = "uniform"
