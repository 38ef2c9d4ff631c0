"""Other libraries' vector environments."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ._core import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
from ._namesakes import either, namesake

#: How a vector says that it lacks a part of the API.
_LACKING = (AttributeError, NotImplementedError)

#: Ours for each foreign object, by its `id`, so that all who are given it share one.
_adopted: "weakref.WeakValueDictionary[int, VecEnv]" = weakref.WeakValueDictionary()

#: By our wrapper's class, what makes one of its namesake in SB3, or None if they would differ.
#: Wrappers adopt what they wrap, so they are built on this module and enter themselves here.
TRANSLATIONS: dict[type, Callable[[Any], VecEnv | None]] = {}


def adopt(foreign: Any) -> VecEnv:
    """A `VecEnv` for an object with its API. SB3's wrappers become ones that a model takes over."""
    ours = _adopted.get(id(foreign)) or _translate(foreign) or ForeignVecEnv(foreign)
    # The `id` must stay taken for as long as ours lives.
    vars(ours)["_original"], _adopted[id(foreign)] = foreign, ours
    return ours


def _translate(foreign: Any) -> VecEnv | None:
    for ours, translate in TRANSLATIONS.items():
        if type(foreign) is namesake(ours):
            return translate(foreign)
    return None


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
