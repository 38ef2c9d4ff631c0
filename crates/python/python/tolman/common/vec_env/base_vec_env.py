"""The base classes of vector environments and of their wrappers."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from numpy.typing import NDArray

from ._batches import Space
from ._convert import as_vec_env
from ._core import TERMINAL, Info, VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
from ._namesakes import either
from ._rendering import tile_images

__all__ = [
    "CloudpickleWrapper",
    "VecEnv",
    "VecEnvIndices",
    "VecEnvObs",
    "VecEnvStepReturn",
    "VecEnvWrapper",
    "tile_images",
]

W = TypeVar("W")


class VecEnvWrapper(VecEnv):
    """A vector environment around another, `venv`, to which it passes whatever it lacks."""

    def __init__(
        self, venv: Any, observation_space: Space | None = None, action_space: Space | None = None
    ) -> None:
        # The base class's state stays with the innermost environment.
        self.venv = inner = as_vec_env(venv, monitor=False)
        self.num_envs = inner.num_envs
        self.observation_space = (
            inner.observation_space if observation_space is None else observation_space
        )
        self.action_space = inner.action_space if action_space is None else action_space
        self.render_mode = inner.render_mode
        self.metadata = inner.metadata

    def __getattr__(self, name: str) -> Any:
        if name == "venv" or name.startswith("__"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.venv, name)

    # These pass each call on, and so keep the base class's documentation.

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_async(self, actions: Any) -> None:
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()

    def close(self) -> None:
        self.venv.close()

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return self.venv.seed(seed)

    def set_options(self, options: list[Info] | Info | None = None) -> None:
        self.venv.set_options(options)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.venv.get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.venv.set_attr(attr_name, value, indices)

    def has_attr(self, attr_name: str) -> bool:
        return self.venv.has_attr(attr_name)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return self.venv.env_method(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return self.venv.env_is_wrapped(wrapper_class, indices)

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        return self.venv.get_images()

    def render(self, mode: str | None = None) -> NDArray[Any] | None:
        return self.venv.render(mode)

    @property
    def unwrapped(self) -> VecEnv:
        return self.venv.unwrapped


class CloudpickleWrapper:
    """Holds `var`, which may be a lambda or a closure, so that it can go to another process."""

    def __init__(self, var: Any) -> None:
        self.var = var

    def __reduce__(self) -> Any:
        import cloudpickle  # Gymnasium depends on it.

        return _unpickled, (cloudpickle.dumps(self.var),)


def _unpickled(data: bytes) -> CloudpickleWrapper:
    return CloudpickleWrapper(pickle.loads(data))


def map_terminal(infos: Sequence[Info], function: Callable[[Any], Any]) -> list[Info]:
    """The infos, with `function` applied to their terminal observations."""
    return [
        {**info, TERMINAL: function(info[TERMINAL])} if TERMINAL in info else info for info in infos
    ]


def vec_wrappers(env: Any, wrapper_class: type[W]) -> Iterator[W]:
    """A vector environment's wrappers of one class or of SB3's namesake, outermost first."""
    classes = either(wrapper_class)
    while env is not None:
        own: dict[str, Any] = getattr(env, "__dict__", {})
        if "venv" in own and isinstance(env, classes):
            wrapper: Any = env
            yield wrapper
        env = own.get("venv", own.get("foreign"))


def unwrap_vec_wrapper(env: VecEnv, vec_wrapper_class: type[W]) -> W | None:
    """A vector environment's outermost wrapper of this class, if it has one."""
    return next(vec_wrappers(env, vec_wrapper_class), None)


def is_vecenv_wrapped(env: VecEnv, vec_wrapper_class: type) -> bool:
    """Whether a vector environment has a wrapper of this class."""
    return unwrap_vec_wrapper(env, vec_wrapper_class) is not None
