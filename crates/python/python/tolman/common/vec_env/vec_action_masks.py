"""Action masks as part of the observation, which is where the learner looks for them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ... import _native
from ._batches import Space, leaves, map_leaves
from ._core import MASK, TERMINAL, Info, VecEnv, VecEnvObs, VecEnvStepReturn, has_mask
from .base_vec_env import VecEnvWrapper

#: The key of the environment's own observation, beside its mask.
OBSERVATION = "observation"


class VecActionMasks(VecEnvWrapper):
    """Adds each environment's `action_masks()`, or else its `info["action_mask"]`."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self._width = _native.mask_width(self.action_space)
        if self._width == 0:
            raise ValueError(f"action masks need discrete actions, not {self.action_space}")
        self.observation_space = with_masks(self.observation_space, self._width)
        self._has_method = self.venv.has_attr("action_masks")

    def reset(self) -> VecEnvObs:
        """Resets the environments, and returns their observations and masks."""
        obs = self.venv.reset()
        return {MASK: np.stack(self._masks(self.unwrapped.reset_infos)), OBSERVATION: obs}

    def step_wait(self) -> VecEnvStepReturn:
        """Finishes a step, and adds the masks to its observations, terminal ones too."""
        obs, rewards, dones, infos = self.venv.step_wait()
        infos, anything = list(infos), np.ones(self._width, np.int8)
        # Such a vector ignores the action that follows an episode's end.
        resets_later = getattr(self.unwrapped, "resets_later", False)
        ended, latest = np.flatnonzero(dones).tolist(), list(infos)
        for index in ended if not resets_later else ():
            latest[index] = self.unwrapped.reset_infos[index]
        masks = self._masks(latest)
        for index in ended:
            last = self._checked(infos[index].get(MASK, anything))
            if resets_later:
                last, masks[index] = masks[index], anything
            if TERMINAL in infos[index]:
                terminal = {MASK: last, OBSERVATION: infos[index][TERMINAL]}
                infos[index] = {**infos[index], TERMINAL: terminal}
        return {MASK: np.stack(masks), OBSERVATION: obs}, rewards, dones, infos

    def _masks(self, infos: list[Info]) -> list[Any]:
        if self._has_method:
            return [self._checked(mask) for mask in self.venv.env_method("action_masks")]
        if not all(MASK in info for info in infos):
            raise ValueError(
                "action masks need an environment with an `action_masks()` method, or with "
                f"info[{MASK!r}] from every `reset` and `step`"
            )
        return [self._checked(info[MASK]) for info in infos]

    def _checked(self, mask: Any) -> Any:
        return checked_mask(mask, self.action_space, self._width)


def with_masks(space: Space, width: int) -> Space:
    """The space in which `VecActionMasks` puts observations of `space`."""
    return spaces.Dict({MASK: spaces.MultiBinary(width), OBSERVATION: space})


def checked_mask(mask: Any, actions: Space, width: int) -> Any:
    """What an environment gave as its mask, as a row of `width` bits."""
    entries = np.ravel(mask)
    if entries.size != width:
        raise ValueError(f"the action mask has {entries.size} entries, but {actions} needs {width}")
    return _bits(entries)


def _bits(entries: Any) -> Any:
    bits = entries.astype(bool).astype(np.int8)
    # A mask of logits, in which 0 allows, would be read the wrong way round.
    if (wrong := entries[bits != entries]).size:
        raise ValueError(f"an action mask holds 0 (forbidden) or 1 (allowed), but not {wrong[0]}")
    return bits


def bare_space(space: Space) -> Space | None:
    """The reverse of `with_masks`, or None for a space of another form."""
    if isinstance(space, spaces.Dict) and space.keys() == {MASK, OBSERVATION}:
        return space[OBSERVATION]
    return None


def batch_axes(space: Space, obs: Mapping[str, Any]) -> list[int]:
    """The axes that an observation of a Dict has beyond its space's, going by all but its mask."""

    def note(path: str, leaf: Space, part: Any) -> None:
        if path != MASK:
            rows[:] = np.shape(part)[: np.ndim(part) - len(leaf.shape or ())]

    rows: list[int] = []
    map_leaves(note, space, {**obs, MASK: None})
    return rows


def put_mask(space: Space, obs: Any, masks: Any) -> Any:
    """An observation or a batch in the form of `space`, with `masks` in place of its own.

    With neither, everything is allowed.
    """
    if not has_mask(space):
        if masks is not None:
            raise ValueError("action_masks were given, but the policy was not trained with masks")
        return obs
    # No environment whose own observation has a mask is wrapped, so the key tells the two apart.
    is_whole = isinstance(obs, Mapping) and MASK in obs
    if not is_whole and bare_space(space) is not None:
        obs = {OBSERVATION: obs}
    elif masks is None or not isinstance(obs, Mapping):
        return obs
    shape = (*batch_axes(space, obs), *(leaves(space)[MASK].shape or ()))
    entries = np.ones(shape) if masks is None else np.asarray(masks)
    if entries.size != math.prod(shape):
        raise ValueError(
            f"action_masks has the shape {entries.shape}, but must have {shape}: a mask for each "
            "observation"
        )
    return {**obs, MASK: _bits(entries).reshape(shape)}
