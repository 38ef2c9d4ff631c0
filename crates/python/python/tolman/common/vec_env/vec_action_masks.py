"""Action masks as part of the observation, which is where the learner looks for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ... import _native
from .base_vec_env import MASK, TERMINAL, Info, VecEnv, VecEnvObs, VecEnvStepReturn, VecEnvWrapper
from .batches import Space, leaves, map_leaves

#: The key of the environment's own observation, beside its mask.
OBSERVATION = "observation"


class VecActionMasks(VecEnvWrapper):
    """Adds each environment's `action_masks()`, or else its `info["action_mask"]`."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self._width = _native.mask_width(self.action_space)
        if self._width == 0:
            raise ValueError(f"action masks need discrete actions, not {self.action_space}")
        fields = {MASK: spaces.MultiBinary(self._width), OBSERVATION: self.observation_space}
        self.observation_space = spaces.Dict(fields)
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
            infos[index] = {
                **infos[index],
                TERMINAL: {MASK: last, OBSERVATION: infos[index][TERMINAL]},
            }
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
        entries = np.ravel(mask)
        if entries.size != self._width:
            raise ValueError(
                f"the action mask has {entries.size} entries, but {self.action_space} needs {self._width}"
            )
        return entries.astype(bool).astype(np.int8)


def has_mask(space: Space) -> bool:
    """Whether observations of this space hold an action mask."""
    mask = space.spaces.get(MASK) if isinstance(space, spaces.Dict) else None
    return isinstance(mask, spaces.MultiBinary) and len(mask.shape) == 1


def take_mask(space: Space, obs: Any) -> tuple[Space, Any, Any]:
    """Undoes `VecActionMasks`: the environment's own space and observation, and any mask."""
    if not (
        isinstance(space, spaces.Dict) and has_mask(space) and space.keys() == {MASK, OBSERVATION}
    ):
        return space, obs, None
    if isinstance(obs, Mapping) and obs.keys() == {MASK, OBSERVATION}:
        return space[OBSERVATION], obs[OBSERVATION], obs[MASK]
    return space[OBSERVATION], obs, None


def put_mask(space: Space, own: Space, obs: Any, masks: Any) -> Any:
    """The reverse of `take_mask`. Without `masks`, everything is allowed."""
    if own is space:
        if masks is not None and not has_mask(space):
            raise ValueError("action_masks were given, but the policy was not trained with masks")
        return obs if masks is None else {**obs, MASK: np.asarray(masks, dtype=bool)}

    def batch_axes(_path: str, leaf: Space, part: Any) -> None:
        rows[:] = np.shape(part)[: np.ndim(part) - len(leaf.shape or ())]

    rows: list[int] = []
    map_leaves(batch_axes, own, obs)
    if masks is None:
        masks = np.ones([*rows, *(leaves(space)[MASK].shape or ())])
    return {MASK: np.asarray(masks, dtype=bool).reshape(*rows, -1), OBSERVATION: obs}
