"""Other libraries' vector environments, and Stable-Baselines3's own wrappers around them."""

import weakref
from contextlib import suppress
from typing import Any

import numpy as np

from ._batches import get_row, leaves, map_leaves
from ._namesakes import either, namesake
from .base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
from .vec_frame_stack import VecFrameStack
from .vec_normalize import VecNormalize

#: How a vector says that it lacks a part of the API.
_LACKING = (AttributeError, NotImplementedError)

#: Ours for each foreign object, by its `id`, so that all who are given it share one.
_adopted: "weakref.WeakValueDictionary[int, VecEnv]" = weakref.WeakValueDictionary()


def adopt(foreign: Any) -> VecEnv:
    """A `VecEnv` for an object with its API. SB3's wrappers become ones that a model takes over."""
    ours = _adopted.get(id(foreign)) or _translate(foreign) or ForeignVecEnv(foreign)
    # The `id` must stay taken for as long as ours lives.
    vars(ours)["_original"], _adopted[id(foreign)] = foreign, ours
    return ours


def _translate(foreign: Any) -> VecEnv | None:
    def shapes(env: Any) -> dict[str, Any]:
        return {path: leaf.shape for path, leaf in leaves(env.observation_space).items()}

    kind = type(foreign)
    if kind is namesake(VecFrameStack):
        with suppress(TypeError):
            stack = VecFrameStack(foreign.venv, foreign.stacked_obs.n_stack)
            return stack if shapes(stack) == shapes(foreign) else None
    if kind is namesake(VecNormalize):
        shared = SharedVecNormalize(foreign)
        return shared if shared.is_faithful else None
    return None


class SharedVecNormalize(VecNormalize):
    """Does the work of one of SB3's, which keeps the settings and the statistics."""

    def __init__(self, foreign: Any) -> None:
        self._links: dict[str, str] = {}
        super().__init__(foreign.venv, norm_obs_keys=foreign.norm_obs_keys)
        theirs = vars(foreign)
        # SB3 also normalises an image.
        self.is_faithful = not foreign.norm_obs or (self.is_standard and bool(self._obs_rms))
        names = ["training", "norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma"]
        names += ["epsilon", "old_obs", "old_reward", "_ret_rms"]
        names += ["_obs_rms"] if "obs_rms" in theirs else []
        for name in names:
            theirs.setdefault(name.lstrip("_"), vars(self).pop(name))
        self._theirs, self._links = foreign, {name: name.lstrip("_") for name in names}

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_links", ()):
            return getattr(self._theirs, self._links[name])
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_links", ()):
            setattr(self._theirs, self._links[name], value)
        else:
            super().__setattr__(name, value)

    def has_just_given(self, frame: Any) -> bool:
        """Whether this is SB3's wrapper's latest batch, or a row of it. It marks none of them."""
        if not len(self.old_obs):
            return False
        space, latest = self.observation_space, self._theirs.normalize_obs(self.old_obs)

        def equals(given: Any) -> bool:
            same: list[bool] = []
            map_leaves(lambda _p, _l, a, b: same.append(np.array_equal(a, b)), space, given, frame)
            return all(same)

        return equals(latest) or any(
            equals(get_row(space, latest, i)) for i in range(self.num_envs)
        )


class ForeignVecEnv(VecEnv):
    """Another library's object that has the `VecEnv` API, or as much of it as stepping needs."""

    def __init__(self, env: Any) -> None:
        super().__init__(env.num_envs, env.observation_space, env.action_space)
        self.foreign = env
        self.render_mode = getattr(env, "render_mode", None)
        self.metadata = getattr(env, "metadata", {})

    @property
    def _core(self) -> Any:
        """The foreign vector under all of its wrappers."""
        core = self.foreign
        while "venv" in getattr(core, "__dict__", ()):
            core = core.venv
        return core

    @property
    def _members(self) -> list[Any]:
        """Its Gymnasium environments, if it keeps them where a `DummyVecEnv` does."""
        members = getattr(self._core, "__dict__", {}).get("envs")
        return members if isinstance(members, list) else []

    def reset(self) -> VecEnvObs:
        seeds, options = self._take_starts()
        if seeds[0] is not None:
            with suppress(*_LACKING):
                self.foreign.seed(seeds[0])
        if any(options):
            self.foreign.set_options(options)
        self._take_over([self._core, *(getattr(one, "unwrapped", one) for one in self._members)])
        obs = self.foreign.reset()
        self.reset_infos = getattr(self.foreign, "reset_infos", None) or self.reset_infos
        return obs

    def step_wait(self) -> VecEnvStepReturn:
        self._moves += 1
        obs, rewards, dones, infos = self.foreign.step(self._actions)
        return obs, rewards, dones, list(infos) or [{} for _ in range(self.num_envs)]

    def close(self) -> None:
        self.foreign.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return list(self.foreign.get_attr(attr_name, indices))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.foreign.set_attr(attr_name, value, indices)

    def has_attr(self, attr_name: str) -> bool:
        with suppress(*_LACKING):
            return bool(getattr(self.foreign, "has_attr", super().has_attr)(attr_name))
        return False

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return list(self.foreign.env_method(method_name, *args, indices=indices, **kwargs))

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        with suppress(*_LACKING):
            answers = [self.foreign.env_is_wrapped(one, indices) for one in either(wrapper_class)]
            return [any(each) for each in zip(*answers, strict=True)]
        return super().env_is_wrapped(wrapper_class, indices)

    def get_images(self) -> list[Any]:
        return list(self.foreign.get_images())
