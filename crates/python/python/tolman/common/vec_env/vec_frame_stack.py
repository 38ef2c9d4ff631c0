"""Stacks of the latest observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ... import _native
from ._batches import Space, get_row, leaves, map_leaves, map_space
from ._core import MASK, TERMINAL, VecEnv, VecEnvObs, VecEnvStepReturn, fillers
from ._marks import mark, mark_of
from .base_vec_env import VecEnvWrapper

ChannelsOrder = str | Mapping[str, str | None] | None


class VecFrameStack(VecEnvWrapper):
    """Joins the last `n_stack` observations, oldest first, with zeros before an episode's first.

    Images are joined along their channels and other Boxes along their last axis, unless
    `channels_order` is "first" or "last", or a dict of those by key. `is_standard` says whether the
    axes are the default ones, which a model can take over and save with itself. Of an action mask
    there is only the latest.
    """

    def __init__(self, venv: VecEnv, n_stack: int, channels_order: ChannelsOrder = None) -> None:
        super().__init__(venv)
        if not isinstance(n_stack, int | np.integer) or n_stack < 1:
            raise ValueError(f"n_stack must be a whole number from 1, but is {n_stack!r}")
        self.n_stack, self._frame_space = int(n_stack), self.observation_space
        self._axes = _axes(self._frame_space, channels_order)
        self.is_standard = self._axes == _axes(self._frame_space)
        self.observation_space = stacked_space(self._frame_space, self.n_stack, channels_order)
        # The frames that the next stack starts with.
        self._past = map_leaves(self._no_past, self._frame_space)

    def reset(self) -> VecEnvObs:
        """Resets the environments, and returns stacks that hold only their first observations."""
        return self._push(self.venv.reset(), slice(None))

    def step_wait(self) -> VecEnvStepReturn:
        """Finishes a step, and stacks its observations, terminal ones too."""
        obs, rewards, dones, infos = self.venv.step_wait()
        infos = list(infos)
        for index, info in enumerate(infos):
            if TERMINAL in info:
                past = get_row(self._frame_space, self._past, index)
                infos[index] = {**info, TERMINAL: self._join(past, info[TERMINAL])}
        return self._push(obs, np.logical_or(dones, fillers(infos))), rewards, dones, infos

    def _no_past(self, path: str, box: spaces.Box) -> Any:
        shape = [self.num_envs, *box.shape]
        shape[self._axes[path]] *= _depth(path, self.n_stack) - 1
        return np.zeros(shape, dtype=box.dtype)

    def _join(self, past: Any, frame: Any) -> Any:
        def join(path: str, _leaf: Space, old: Any, new: Any) -> Any:
            # The newest frame alone decides the type, and whether the stack counts as normalised.
            frames = [np.asarray(old, dtype=np.asarray(new).dtype), np.asarray(new)]
            return mark(np.concatenate(frames, self._axes[path]), mark_of(new))

        return map_leaves(join, self._frame_space, past, frame)

    def _push(self, obs: VecEnvObs, restarted: Any) -> VecEnvObs:
        def drop_oldest(path: str, box: spaces.Box, stack: Any) -> Any:
            axis = self._axes[path]
            return np.split(np.asarray(stack), [box.shape[axis]], axis)[1].copy()

        map_leaves(lambda _p, _l, old: old.__setitem__(restarted, 0), self._frame_space, self._past)
        stacks = self._join(self._past, obs)
        self._past = map_leaves(drop_oldest, self._frame_space, stacks)
        return stacks


def _can_stack(path: str, leaf: Space) -> bool:
    return (isinstance(leaf, spaces.Box) or path == MASK) and bool(leaf.shape)


def _depth(path: str, n_stack: int) -> int:
    """How many frames of a leaf a stack holds."""
    return 1 if path == MASK else n_stack


def _axes(space: Space, channels_order: ChannelsOrder = None) -> dict[str, int]:
    """Each leaf's axis, counted from the end so that it also holds for batches."""
    boxes = leaves(space)
    orders = (
        channels_order
        if isinstance(channels_order, Mapping)
        else dict.fromkeys(boxes, channels_order)
    )
    if unknown := [key for key in orders if key not in boxes]:
        raise ValueError(f"channels_order has {unknown}, but the keys are {list(boxes)}")
    axes = {}
    for path, box in boxes.items():
        if not _can_stack(path, box):
            raise TypeError(
                f"only Box spaces with an axis can be stacked, but {path or 'the observation'} is "
                f"{box}; gymnasium.wrappers.FlattenObservation makes one"
            )
        if path == MASK:
            axes[path] = -1
            continue
        assert isinstance(box, spaces.Box)
        order = orders.get(path)
        if order not in (None, "first", "last"):
            raise ValueError(f"channels_order must be 'first', 'last' or None, not {order!r}")
        is_first = _native.stack_axis(box) == 0 if order is None else order == "first"
        axes[path] = -len(box.shape) if is_first else -1
    return axes


def stacked_space(space: Space, n_stack: int, channels_order: ChannelsOrder = None) -> Space:
    """The space of stacks of `n_stack` observations of `space`."""
    if n_stack == 1:
        return space
    axes = _axes(space, channels_order)

    def stack(path: str, box: Any) -> Any:
        if path == MASK:
            return box
        low, high = (np.concatenate([bound] * n_stack, axes[path]) for bound in (box.low, box.high))
        return spaces.Box(low, high, dtype=box.dtype)

    return map_space(stack, space)


def split_frames(obs: Any, space: Space, n_stack: int) -> list[Any] | None:
    """The frames, oldest first, of a stack of observations of `space` or of a batch of stacks.

    None if `obs` has any other shape.
    """
    if not all(_can_stack(*leaf) for leaf in leaves(space).items()):
        return None
    axes = _axes(space)

    def split(path: str, box: spaces.Box, stack: Any) -> list[Any]:
        if path == MASK:
            return [stack] * n_stack
        stack, shape = np.asarray(stack), list(box.shape)
        shape[axes[path]] *= n_stack
        if tuple(shape) not in (stack.shape, stack.shape[1:]):
            raise ValueError("not a stack")
        return np.split(stack, n_stack, axes[path])

    try:
        frames = map_leaves(split, space, obs)
    except ValueError:
        return None
    return [get_row(space, frames, index) for index in range(n_stack)]
