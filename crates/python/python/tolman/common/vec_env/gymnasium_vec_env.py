"""Gymnasium's vector environments behind the `VecEnv` API."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import concatenate

from ._batches import conform, empty_batch, get_row, set_row, snapshot, split_actions
from ._core import (
    FILLER,
    MASK,
    TERMINAL,
    TRUNCATED,
    Info,
    VecEnv,
    VecEnvIndices,
    VecEnvObs,
    VecEnvStepReturn,
    has_mask,
)


class GymnasiumVecEnv(VecEnv):
    """Adapts a `gymnasium.vector.VectorEnv` in any auto-reset mode.

    In the next-step mode, the step that ends an episode returns its last observation. That
    environment's next step ignores its action, returns the new episode's first observation, and has
    `info["filler"]` set. So that a policy has an action to give, any action mask in the returned
    observation allows everything; `info["terminal_observation"]` has the true one.
    """

    def __init__(self, vector_env: Any) -> None:
        self.vector_env, self._core = vector_env, vector_env.unwrapped
        super().__init__(
            vector_env.num_envs, vector_env.single_observation_space, vector_env.single_action_space
        )
        self.render_mode, self.metadata = vector_env.render_mode, vector_env.metadata
        # Some versions of Gymnasium write the mode into metadata that a whole class shares.
        self._mode = AutoresetMode(
            getattr(self._core, "autoreset_mode", None)
            or self.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        )
        #: Whether an episode's end is followed by a filler step.
        self.resets_later = self._mode is AutoresetMode.NEXT_STEP
        self._ended = np.zeros(self.num_envs, dtype=bool)

    def reset(self) -> VecEnvObs:
        """Starts an episode in every environment, and returns the first observations."""
        seeds, options = self._take_starts()
        if any(repr(one) != repr(options[0]) for one in options):
            raise ValueError(
                "a Gymnasium vector environment takes the same options for all its environments; "
                "use DummyVecEnv or SubprocVecEnv to give each its own"
            )
        takes_list = isinstance(self._core, SyncVectorEnv | AsyncVectorEnv)
        seed = seeds if takes_list and any(one is not None for one in seeds) else seeds[0]
        self._take_over([self._core])
        obs, infos = self.vector_env.reset(seed=seed, options=options[0] or None)
        self.reset_infos = self._split(infos)
        self._ended[:] = False
        return conform(self.observation_space, obs, (self.num_envs,))

    def step_wait(self) -> VecEnvStepReturn:
        """Takes the actions given to `step_async`."""
        space, actions = self.observation_space, self._actions
        if isinstance(actions, list):
            rows = split_actions(self.action_space, actions, self.num_envs)
            out = empty_batch(self.action_space, self.num_envs)
            actions = concatenate(
                self.action_space, [conform(self.action_space, row) for row in rows], out
            )
        self._moves += 1
        obs, rewards, terminated, truncated, merged = self.vector_env.step(actions)
        obs, infos = conform(space, obs, (self.num_envs,)), self._split(merged)
        rewards = np.array(rewards, dtype=np.float64)
        dones = np.logical_or(np.asarray(terminated), np.asarray(truncated))

        for index, info in enumerate(infos):
            if self._ended[index]:
                self.reset_infos[index] = dict(info)
                # A reward wrapper may have made something of the filler's zero.
                info[FILLER], rewards[index] = True, 0.0
            elif self._mode is AutoresetMode.SAME_STEP:
                last, last_info = info.pop("final_obs", None), info.pop("final_info", {})
                if dones[index]:
                    if last is None:
                        raise ValueError(f"{self.vector_env} ended an episode without 'final_obs'")
                    self.reset_infos[index] = dict(info)
                    info.update(last_info)
                    info[TERMINAL] = conform(space, last)
            elif dones[index]:
                info[TERMINAL] = conform(space, get_row(space, obs, index))
            info[TRUNCATED] = bool(dones[index] and not terminated[index])

        if self.resets_later:
            self._ended = dones.copy()
            if has_mask(space) and isinstance(obs[MASK], np.ndarray):
                obs[MASK][dones] = 1
        elif self._mode is AutoresetMode.DISABLED and dones.any():
            truncations = [index for index, info in enumerate(infos) if info[TRUNCATED]]
            if truncations and self.has_attr("action_masks"):
                # A target bootstraps from what was allowed here, which the reset forgets.
                masks = self.env_method("action_masks")
                for index in truncations:
                    infos[index][MASK] = np.array(masks[index])
            first, merged = self.vector_env.reset(options={"reset_mask": dones.copy()})
            for index, info in enumerate(self._split(merged)):
                if dones[index]:
                    set_row(space, obs, index, get_row(space, first, index))
                    self.reset_infos[index] = info
        return obs, rewards, dones, infos

    def close(self) -> None:
        """Closes the Gymnasium environment."""
        self.vector_env.close()

    def get_images(self) -> list[Any]:
        """Each environment's picture, if they were made with `render_mode="rgb_array"`."""
        if not self._renders("rgb_array"):
            return [None] * self.num_envs
        return list(self.vector_env.render())

    def has_attr(self, attr_name: str) -> bool:
        """Whether every environment has an attribute."""
        if isinstance(self._core, AsyncVectorEnv):
            return all(self._core.call("has_wrapper_attr", attr_name))
        return super().has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """An attribute of each chosen environment; if they are not separate, of the vector."""
        if isinstance(self._core, SyncVectorEnv):
            return super().get_attr(attr_name, indices)
        if isinstance(self._core, AsyncVectorEnv):
            return self._call("get_wrapper_attr", attr_name, indices=indices, needs=attr_name)
        return [getattr(self._core, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Sets an attribute in each chosen environment; if they are not separate, in the vector."""
        if isinstance(self._core, SyncVectorEnv | AsyncVectorEnv):
            self.env_method("set_wrapper_attr", attr_name, value, indices=indices)
        else:
            self._require_all(indices)
            setattr(self._core, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Calls a method of each chosen environment; if they are not separate, of the vector."""
        chosen = self._get_indices(indices)
        if isinstance(self._core, SyncVectorEnv):
            return super().env_method(method_name, *args, indices=chosen, **kwargs)
        # Hindsight replay asks one environment for rewards, and asking them all changes nothing.
        if method_name != "compute_reward":
            self._require_all(chosen)
        if isinstance(self._core, AsyncVectorEnv):
            return self._call(method_name, *args, indices=chosen, needs=method_name, **kwargs)
        return [getattr(self._core, method_name)(*args, **kwargs)] * len(chosen)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Whether each chosen environment has a Gymnasium wrapper of this class."""
        if isinstance(self._core, AsyncVectorEnv):
            # The workers can only describe their environments, as "<Outer<Inner<...>>>".
            names = self._call("__str__", indices=indices, needs="__str__")
            return [f"<{wrapper_class.__name__}<" in name for name in names]
        return super().env_is_wrapped(wrapper_class, indices)

    def _apply(self, function: Callable[[Any], Any], indices: VecEnvIndices) -> list[Any]:
        return [function(self._core.envs[index]) for index in self._get_indices(indices)]

    def _call(
        self, name: str, /, *args: Any, indices: VecEnvIndices, needs: str, **kwargs: Any
    ) -> list[Any]:
        # Gymnasium ends a worker that is asked for what it lacks.
        if not self.has_attr(needs):
            raise AttributeError(f"the environments have no attribute {needs!r}")
        results = self._core.call(name, *args, **kwargs)
        return [results[index] for index in self._get_indices(indices)]

    def _require_all(self, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) < self.num_envs:
            raise ValueError(
                f"{type(self._core).__name__} cannot single out environments; "
                "leave out indices, or use DummyVecEnv or SubprocVecEnv"
            )

    def _split(self, infos: Any) -> list[Info]:
        if isinstance(infos, list):
            return [snapshot(info) for info in infos]
        return [_info_of(infos, index) for index in range(self.num_envs)]


def _info_of(merged: Info, index: int) -> Info:
    """One environment's part of a dict of batches, in which "_key" says who has "key"."""
    info = {}
    for key, values in merged.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in merged
        mask = merged.get(f"_{key}")
        if is_mask or (mask is not None and not mask[index]):
            continue
        if isinstance(values, dict):
            info[key] = _info_of(values, index)
        elif isinstance(values, list | tuple) or np.ndim(values) > 0:
            info[key] = snapshot(values[index])
        else:
            info[key] = values
    return info
