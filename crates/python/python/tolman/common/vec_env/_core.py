"""`VecEnv`, and the keys and types in which it reports a step."""

import secrets
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from . import _rendering
from ._batches import Space
from ._namesakes import either, layers

Info: TypeAlias = dict[str, Any]
VecEnvIndices: TypeAlias = int | Iterable[int] | None
#: An array with the environments along its first axis, or dicts and tuples of such arrays.
VecEnvObs: TypeAlias = Any
#: Observations, rewards, dones and infos.
VecEnvStepReturn: TypeAlias = tuple[VecEnvObs, NDArray[Any], NDArray[Any], list[Info]]

#: The info key that marks a step which only reset its environment. It belongs to no episode.
FILLER = "filler"
MASK = "action_mask"
#: The keys of a padded sequence's items, and of the bits that say which are present.
SEQUENCE_ITEMS, SEQUENCE_MASK = "sequence_items", "sequence_mask"
TERMINAL = "terminal_observation"
#: The info key of an ended episode's place in its trial.
TRIAL = "trial"
#: What starts the info keys about a trial's first episode, and about its last.
PHASES = ("before/", "after/")
TRUNCATED = "TimeLimit.truncated"

W = TypeVar("W")

#: The vector that last reset an environment, by the `id` of that environment.
_users: "weakref.WeakValueDictionary[int, VecEnv]" = weakref.WeakValueDictionary()


class VecEnv(ABC):
    """Environments that step together.

    One whose episode ends is reset in the same step. The step then returns the new episode's first
    observation, and the info holds the old one's last as "terminal_observation".
    """

    # What each environment gets at the next reset.
    _seeds: list[int | None]
    _options: list[Info]
    # Resets and steps so far, by which a model notices that somebody else made some.
    _moves = 0

    def __init__(self, num_envs: int, observation_space: Space, action_space: Space) -> None:
        self.num_envs = num_envs
        self.observation_space = observation_space
        self.action_space = action_space
        self.reset_infos: list[Info] = [{} for _ in range(num_envs)]
        self._reset_seeds()
        self._reset_options()

    @abstractmethod
    def reset(self) -> VecEnvObs:
        """Starts an episode in every environment, and returns the first observations."""

    def step_async(self, actions: Any) -> None:
        """Starts a step, which `step_wait` finishes."""
        self._actions = actions

    @abstractmethod
    def step_wait(self) -> VecEnvStepReturn:
        """Finishes the step that `step_async` started."""

    def step(self, actions: Any) -> VecEnvStepReturn:
        """Takes one action in each environment."""
        innermost = self.unwrapped
        # A script's own class does not count its moves.
        moves = innermost._moves + 1
        self.step_async(actions)
        outcome = self.step_wait()
        innermost._moves = max(innermost._moves, moves)
        return outcome

    def close(self) -> None:  # noqa: B027 (there may be nothing to release)
        """Releases the environments."""

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Gives each environment `seed` plus its index at the next reset, and returns those."""
        first = secrets.randbits(32) if seed is None else int(seed)
        self._seeds = [first + index for index in range(self.num_envs)]
        return self._seeds

    def set_options(self, options: list[Info] | Info | None = None) -> None:
        """Sets the options of the next reset: one dict for all, or a list with one for each."""
        each = options if isinstance(options, list) else [options or {}] * self.num_envs
        if len(each) != self.num_envs:
            raise ValueError(f"got {len(each)} sets of options for {self.num_envs} environments")
        self._options = [deepcopy(one) for one in each]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """An attribute of each chosen environment, looked up through its wrappers."""
        return self._apply(lambda env: env.get_wrapper_attr(attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Sets an attribute in each chosen environment, on the wrapper that has it."""
        self._apply(lambda env: env.set_wrapper_attr(attr_name, value), indices)

    def has_attr(self, attr_name: str) -> bool:
        """Whether every environment has an attribute."""
        try:
            self.get_attr(attr_name)
        except AttributeError:
            return False
        return True

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Calls a method of each chosen environment, and returns the results."""
        return self._apply(lambda env: env.get_wrapper_attr(method_name)(*args, **kwargs), indices)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Whether each chosen environment has a Gymnasium wrapper of this class."""
        try:
            return self._apply(lambda env: is_wrapped(env, wrapper_class), indices)
        except AttributeError:
            return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        """Each environment's picture, if they were made with `render_mode="rgb_array"`."""
        return self.env_method("render") if self._renders("rgb_array") else [None] * self.num_envs

    def render(self, mode: str | None = None) -> NDArray[Any] | None:
        """Draws the environments: "rgb_array" returns a grid of pictures; "human" shows it."""
        mode = mode or self.render_mode
        if self.render_mode == "rgb_array" and mode in ("rgb_array", "human"):
            grid = _rendering.tile_images(self.get_images())
            if mode == "rgb_array":
                return grid
            _rendering.show(grid)
        elif self._renders(mode or "rgb_array"):
            self.env_method("render")
        return None

    @cached_property
    def render_mode(self) -> str | None:
        """The mode that the environments were made with."""
        mode: str | None = self._attr_of_first("render_mode", None)
        return mode

    @cached_property
    def metadata(self) -> Info:
        """The first environment's metadata."""
        metadata: Info = self._attr_of_first("metadata", {})
        return metadata

    @property
    def unwrapped(self) -> "VecEnv":
        """The vector environment under all wrappers."""
        return self

    def _apply(self, function: Callable[[Any], Any], indices: VecEnvIndices) -> list[Any]:
        """The results of `function` for the chosen Gymnasium environments."""
        raise AttributeError(f"{type(self).__name__} has no separate environments to reach into")

    def _attr_of_first(self, name: str, default: Any) -> Any:
        # A simulator that is a vector by itself answers `get_attr` from its own attributes.
        vars(self)[name] = default
        return self.get_attr(name, 0)[0] if self.has_attr(name) else default

    def _take_over(self, envs: Iterable[object]) -> None:
        """Counts a reset, also for any other vector around the same environments."""
        self._moves += 1
        for env in envs:
            if (other := _users.get(id(env), self)) is not self:
                other._moves += 1
            _users[id(env)] = self

    def _get_indices(self, indices: VecEnvIndices) -> list[int]:
        every = range(self.num_envs)
        if indices is None:
            return list(every)
        chosen = list(indices) if isinstance(indices, Iterable) else [indices]
        try:
            return [every[index] for index in chosen]
        except IndexError:
            raise IndexError(f"indices is {chosen}, with {self.num_envs} environments") from None

    def _renders(self, mode: str) -> bool:
        if mode != self.render_mode:
            warnings.warn(
                f"nothing is drawn: the environments' render_mode is {self.render_mode!r}; "
                f"make them with render_mode={mode!r}",
                stacklevel=3,
            )
        return mode == self.render_mode

    def _reset_seeds(self) -> None:
        self._seeds = [None] * self.num_envs

    def _reset_options(self) -> None:
        self._options = [{} for _ in range(self.num_envs)]

    def _take_starts(self) -> tuple[list[int | None], list[Info]]:
        """The seeds and options for this reset, which the next will not get."""
        starts = self._seeds, self._options
        self._reset_seeds()
        self._reset_options()
        return starts


def fillers(infos: Sequence[Info]) -> NDArray[np.bool_]:
    """Which environments' steps were fillers."""
    return np.array([info.get(FILLER, False) for info in infos], dtype=bool)


def has_mask(space: Space) -> bool:
    """Whether observations of this space hold an action mask. Rust checks its form."""
    return isinstance(space, spaces.Dict) and MASK in space.spaces


def unwrap_wrapper(env: Any, wrapper_class: type[W]) -> W | None:
    """A Gymnasium environment's outermost wrapper of this class, if it has one."""
    found: list[Any] = [one for one in layers(env)[:-1] if isinstance(one, either(wrapper_class))]
    return found[0] if found else None


def is_wrapped(env: Any, wrapper_class: type) -> bool:
    """Whether a Gymnasium environment has a wrapper of this class."""
    return unwrap_wrapper(env, wrapper_class) is not None
