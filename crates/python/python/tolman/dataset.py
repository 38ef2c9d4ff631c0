"""Recorded episodes to learn from."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, overload

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from . import _files, _native
from ._settings import plain

_KEYS = ("observations", "actions", "rewards", "terminated")


class Dataset:
    """Episodes that never change. Every number is finite, and every action lies in its space.

    Models that are given it share its memory. As a sequence, it has a dict for each episode, in the
    form that `from_episodes` takes, and a slice is a copy of those episodes.
    """

    def __init__(self, native: _native.Dataset) -> None:
        self._native = native

    @classmethod
    def load(cls, path: str | os.PathLike[str], env: Any = None, **columns: Any) -> Self:
        """Reads a file of episodes, a Minari data set or a CSV log.

        The spaces are those of `env` if there is one, and else the data's own. `columns` are the keys
        of a run file's `[data]`, such as `observations=["angle", "speed"]`.
        """
        spaces = None if env is None else (env.observation_space, env.action_space)
        given = {key: plain(key, value) for key, value in columns.items() if value is not None}
        return cls(_native.Dataset.load(path, {"data": given}, spaces))

    @classmethod
    def from_episodes(
        cls,
        episodes: Iterable[Mapping[str, Any]],
        observation_space: Space[Any],
        action_space: Space[Any],
    ) -> Self:
        """Copies episodes that are dicts of arrays, each with the steps along its first axis.

        An episode has `observations` (one more than the steps), `actions`, `rewards`, and one bool,
        `terminated`. If that is False, it was cut off.
        """
        parts = [_parts(index, episode) for index, episode in enumerate(episodes)]
        return cls(_native.Dataset(parts, (observation_space, action_space)))

    def save(self, path: _files.File) -> None:
        """Writes a file of episodes, which `load` and every replay buffer read."""
        with _files.saving(path, _files.EPISODES) as found:
            self._native.save(found)

    def save_minari(self, folder: str | os.PathLike[str]) -> None:
        """Writes a new folder that Minari loads, in its Arrow format."""
        self._native.write_minari(folder)

    @property
    def observation_space(self) -> Space[Any]:
        """The space of its observations."""
        return self._native.spaces()[0]

    @property
    def action_space(self) -> Space[Any]:
        """The space of its actions."""
        return self._native.spaces()[1]

    @property
    def total_steps(self) -> int:
        """The steps of all episodes together."""
        return self._native.steps()

    @property
    def returns(self) -> NDArray[np.float64]:
        """The sum of each episode's rewards."""
        return self._native.returns()

    def __len__(self) -> int:
        return self._native.episodes()

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> dict[str, Any] | Self:
        if isinstance(index, slice):
            episodes = map(self._native.episode, range(len(self))[index])
            return self.from_episodes(episodes, *self._native.spaces())
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no episode {index} among {len(self)}")
        return self._native.episode(index % len(self))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._native.episode, range(len(self)))

    def __reduce__(self) -> Any:
        return self.from_episodes, (list(self), *self._native.spaces())

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} episodes and {self.total_steps} steps>"


def _parts(index: int, episode: Mapping[str, Any]) -> tuple[Any, Any, NDArray[np.float32], bool]:
    if not isinstance(episode, Mapping):
        raise TypeError(f"episode {index} is a {type(episode).__name__}, but must be a dict")
    if missing := [key for key in _KEYS if key not in episode]:
        raise ValueError(f"episode {index} lacks {missing}; it needs {list(_KEYS)}")
    observations, actions, rewards, terminated = (episode[key] for key in _KEYS)
    rewards = np.asarray(rewards, np.float32)
    if rewards.ndim == 0 or rewards.size != len(rewards):
        raise ValueError(f"episode {index} needs one reward for each step, not {rewards.shape}")
    if np.size(terminated) != 1 or np.asarray(terminated).dtype.kind not in "biuf":
        raise ValueError(f"`terminated` of episode {index} must be one bool, for its last step")
    return observations, actions, rewards.reshape(-1), bool(terminated)


def as_dataset(data: Any) -> Dataset:
    """A data set, or the one at a path."""
    if isinstance(data, str | os.PathLike):
        return Dataset.load(data)
    if not isinstance(data, Dataset):
        raise TypeError(f"the data must be a tolman.Dataset or a path, but are {data!r}")
    return data
