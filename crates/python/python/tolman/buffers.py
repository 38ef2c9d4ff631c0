"""Replay buffers, for a learner of your own. They work with NumPy alone."""

import math
import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, NDArray

from . import _files, _native
from ._seeds import Seed

__all__ = [
    "EpisodicReplayBuffer",
    "PrioritizedEpisodicReplayBuffer",
    "PrioritizedReplayBuffer",
    "ReplayBuffer",
    "Samples",
    "Sequences",
]

_ARRAYS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Transitions, with the batch axis first. A row's target is `reward + discount * V(next_obs)`."""

    obs: Any
    actions: Any
    #: The discounted sum of k rewards. k is `n_steps`, or less where the episode holds no more.
    rewards: NDArray[np.float32]
    #: `gamma` to the power k, or 0 after termination.
    discounts: NDArray[np.float32]
    next_obs: Any
    #: Importance weights; 1 without priorities.
    weights: NDArray[np.float32]
    #: What `update_priorities` takes.
    handles: NDArray[np.uint64]


@dataclass(frozen=True, kw_only=True)
class Sequences(Samples):
    """Runs of steps, of shape `(n, length, ...)` and padded with zeros.

    `weights`, `handles` and `lengths` have one entry for each run.
    """

    #: 1 for a real step and 0 for padding.
    mask: NDArray[np.float32]
    lengths: NDArray[np.int64]


class ReplayBuffer:
    """The latest `capacity` transitions, all equally likely to be drawn.

    Returns sum `n_steps` rewards, discounted by `gamma`. Each of `n_envs` environments has an even
    share of the capacity. Real numbers are stored as float32.
    """

    _kind: ClassVar[str] = "uniform"
    _alpha: float | None = None
    _seed: Seed | None = None

    def __init__(
        self,
        capacity: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        n_steps: int = 1,
        gamma: float = 0.99,
        n_envs: int = 1,
        seed: int | None = None,
    ) -> None:
        self._seed = Seed(seed)
        config = {"capacity": capacity, "n_steps": n_steps, "n_envs": n_envs}
        config["seed"] = self._seed.value
        self._buffer = _native.Buffer(
            observation_space,
            action_space,
            {
                **{name: _count(name, value) for name, value in config.items()},
                "kind": self._kind,
                "gamma": float(gamma),
                **({} if self._alpha is None else {"alpha": self._alpha}),
            },
        )

    def add(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        env: int = 0,
    ) -> None:
        """Adds one step of one environment. At an episode's end, `next_obs` is its last.

        If `obs` is not the previous `next_obs`, the open episode is cut off and another starts.
        """
        if isinstance(truncated, dict) or (
            isinstance(truncated, list | tuple) and any(isinstance(one, dict) for one in truncated)
        ):
            raise TypeError(
                "these look like SB3's (obs, next_obs, action, reward, done, infos), but the order "
                "here is (obs, action, reward, next_obs, terminated, truncated)"
            )
        values = (obs, action, reward, next_obs)
        self._buffer.add(_count("env", env), values, _flag(terminated), _flag(truncated))

    def end_episode(self, env: int = 0) -> None:
        """Cuts an open episode, as truncated."""
        self._buffer.end_episode(_count("env", env))

    def sample(self, batch_size: int, beta: float = 0.4) -> Samples:
        """Draws with replacement. `beta` is how fully the weights undo the bias of priorities."""
        return Samples(**self._sampler().sample(_count("batch_size", batch_size), beta))

    def _sampler(self) -> _native.Buffer:
        if self._seed is not None and self._seed.renew():
            self._buffer.reseed(self._seed.value)
        return self._buffer

    def __len__(self) -> int:
        return len(self._buffer)

    def size(self) -> int:
        """How many transitions it holds, of all environments together."""
        return len(self)

    @property
    def capacity(self) -> int:
        """The most transitions that it holds."""
        return int(self._buffer.config()["capacity"])

    @cached_property
    def n_envs(self) -> int:
        """How many environments it has steps of."""
        return int(self._buffer.config()["n_envs"])

    @property
    def buffer_size(self) -> int:
        """The most steps that it holds of each environment."""
        return self.capacity // self.n_envs

    @property
    def pos(self) -> int:
        """The place in SB3's arrays that the next step takes."""
        return self._buffer.added() % math.ceil(self.capacity / self.n_envs)

    @property
    def full(self) -> bool:
        """Whether new steps replace old ones."""
        return self._buffer.added() >= self.capacity / self.n_envs

    def __getattr__(self, name: str) -> Any:
        """A read-only copy of one of SB3's arrays, as far as it is filled: (steps, n_envs, ...)."""
        if name not in _ARRAYS:
            raise AttributeError(
                f"a replay buffer has no {name!r}; its arrays are {', '.join(_ARRAYS)}"
            )
        return _as_in_sb3(self._buffer.array(name), has_elements=name in _ARRAYS[:3])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ARRAYS:
            raise AttributeError(f"a replay buffer's {name} cannot be set: use `add`")
        super().__setattr__(name, value)

    @property
    def observation_space(self) -> Space[Any]:
        """The space of the observations."""
        return self._buffer.spaces()[0]

    @property
    def action_space(self) -> Space[Any]:
        """The space of the actions."""
        return self._buffer.spaces()[1]

    def episode_lengths(self) -> list[int]:
        """How much it holds of each episode: environment by environment, oldest first."""
        return self._buffer.episode_lengths()

    def save(self, path: _files.File) -> None:
        """Writes everything, atomically. A name without a suffix gets `.pkl`, as in SB3."""
        with _files.saving(path, _files.BUFFER) as found:
            self._buffer.save(found)

    @classmethod
    def load(
        cls,
        path: _files.File,
        *,
        capacity: int | None = None,
        n_steps: int | None = None,
        gamma: float | None = None,
    ) -> Self:
        """Reads a buffer of this kind, or the episodes that the `tolman` command wrote.

        Unless a setting is replaced, it goes on exactly as the saved one would have. A file of
        episodes is full: give a larger `capacity` to add to it.
        """
        counts = {"capacity": capacity, "n_steps": n_steps}
        changes: dict[str, Any] = {} if gamma is None else {"gamma": float(gamma)}
        changes |= {
            name: _count(name, value) for name, value in counts.items() if value is not None
        }
        with _files.loading(path, _files.BUFFER) as found:
            return cls._around(_native.Buffer.load(found, cls._kind, changes))

    @classmethod
    def _around(cls, native: _native.Buffer) -> Self:
        buffer = cls.__new__(cls)
        buffer._buffer = native
        return buffer


class PrioritizedReplayBuffer(ReplayBuffer):
    """Draws in proportion to priority to the power `alpha`. A new item gets the largest so far."""

    _kind = "prioritized"

    def __init__(
        self,
        capacity: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        alpha: float = 0.6,
        **options: Any,
    ) -> None:
        self._alpha = float(alpha)
        super().__init__(capacity, observation_space, action_space, **options)

    def update_priorities(self, handles: ArrayLike, priorities: ArrayLike) -> None:
        """Sets raw priorities; the buffer applies `alpha`. Items since overwritten are skipped."""
        self._buffer.update_priorities(np.ravel(handles), np.ravel(priorities))


class EpisodicReplayBuffer(ReplayBuffer):
    """Draws among whole episodes, all equally likely."""

    _kind = "episodic"

    def sample_episodes(self, n: int, beta: float = 0.4) -> Sequences:
        """Draws `n` whole episodes, padded to the longest."""
        return Sequences(**self._sampler().sample_sequences(_count("n", n), None, beta))

    def sample_sequences(self, n: int, length: int, beta: float = 0.4) -> Sequences:
        """Draws `n` runs of `length` steps. A shorter episode is given in full, and padded."""
        counts = _count("n", n), _count("length", length)
        return Sequences(**self._sampler().sample_sequences(*counts, beta))


class PrioritizedEpisodicReplayBuffer(PrioritizedReplayBuffer, EpisodicReplayBuffer):
    """Draws among whole episodes, each by its priority."""

    _kind = "prioritized-episodic"


def _as_in_sb3(array: Any, has_elements: bool) -> Any:
    if isinstance(array, dict):
        return {key: _as_in_sb3(part, has_elements) for key, part in array.items()}
    if isinstance(array, tuple):
        return tuple(_as_in_sb3(part, has_elements) for part in array)
    array.flags.writeable = False
    return array[..., None] if has_elements and array.ndim == 2 else array


def _count(name: str, value: Any) -> int:
    is_whole = isinstance(value, float) and value.is_integer()
    count = int(value) if is_whole else operator.index(value)
    if not 0 <= count < 2**64:
        raise ValueError(f"{name} is {value}, but must be a whole number from 0 up")
    return count


def _flag(value: Any) -> bool:
    flag = np.asarray(value)
    if flag.size != 1 or flag.item() not in (0, 1):
        raise TypeError(f"terminated and truncated must be True or False, but one is {value!r}")
    return bool(flag.item())
