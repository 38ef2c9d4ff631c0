"""Environments that live on Ray workers."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NoReturn

from ... import _ray
from ..._settings import plain
from ._core import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
from ._workers import Transport
from .builtin import BuiltinVecEnv, native
from .dummy_vec_env import DummyVecEnv, Env, check_factories
from .vec_action_masks import VecActionMasks

_ELSEWHERE = (
    "the environments of a RayVecEnv are on workers, where only a model's `learn` steps them. "
    "Evaluate in local ones. Only VecNormalize, and outside that VecFrameStack, can go around it: "
    "put other wrappers around each environment"
)


class RayVecEnv(VecEnv):
    """The environments that `env_fns` make, shared among Ray workers that each act for a model.

    `env_fns` may also be a `BuiltinVecEnv`. There is a worker for each environment unless `workers`
    is given. `address` names a cluster to join; without it, any that this process has joined is
    used, or one is started here. `settings` are the other keys of a run file's `[workers]`,
    such as `max_lag`: the most rollouts by which a worker of IMPALA or APPO may fall behind.

    One more environment is made here, for its spaces and its `compute_reward`.
    """

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Env]] | BuiltinVecEnv,
        workers: int | None = None,
        address: str | None = None,
        **settings: float,
    ) -> None:
        self._make: Callable[[int, int], VecEnv]
        if isinstance(env_fns, BuiltinVecEnv):
            n_envs, self._make = env_fns.num_envs, partial(built_in, env_fns.name, env_fns.kwargs)
        else:
            factories = check_factories(env_fns)
            n_envs, self._make = len(factories), partial(_made_by, factories)
        self.address = address
        self.settings = plain(
            "workers", {**settings, "count": n_envs if workers is None else workers}
        )
        self.example = self._make(0, 1)
        #: That of the model that learned here last. Only it has workers.
        self._transport: Any = None
        self._owner: RayVecEnv | None = None
        super().__init__(n_envs, self.example.observation_space, self.example.action_space)

    @property
    def unwrapped(self) -> "RayVecEnv":
        """Itself, as it was made."""
        return self._owner or self

    @property
    def _example_for_workers(self) -> Any:
        """What Rust asks for spaces and goals."""
        return native(self.example)

    def _with_masks(self) -> "RayVecEnv":
        masked = copy.copy(self)
        masked._make, masked.example = partial(_masked, self._make), VecActionMasks(self.example)
        masked.observation_space, masked._owner = masked.example.observation_space, self
        return masked

    def _connect(self, workers: dict[str, Any]) -> Any:
        """The way to new workers, with these settings."""
        _ray.connect(self.address, workers["cpus"] * workers["count"])
        return Transport(self._make, workers["cpus"], self.unwrapped._take_seed)

    def _serve(self, transport: Any) -> None:
        """Stops any other model's workers. To that model, the episodes have moved on."""
        owner = self.unwrapped
        if owner._transport is not transport:
            if owner._transport is not None:
                owner._transport.close()
                owner._moves += 1
            owner._transport = transport

    def _take_seed(self, first: int, last: int) -> int | None:
        """What `seed` asked for some of the environments, once."""
        seed = self._seeds[first]
        self._seeds[first:last] = [None] * (last - first)
        # Built-in environments all get the same seed, and each takes its own stream of it.
        return seed - first if seed is not None and type(self.example) is BuiltinVecEnv else seed

    def set_options(self, options: Any = None) -> None:
        """Refuses: give the options in a wrapper around each environment."""
        self.refuse()

    def reset(self) -> VecEnvObs:
        """Refuses: only a model can."""
        self.refuse()

    def step_wait(self) -> VecEnvStepReturn:
        """Refuses: only a model can."""
        self.refuse()

    def refuse(self) -> NoReturn:
        """Says why the environments cannot be stepped from here."""
        raise ValueError(_ELSEWHERE)

    def close(self) -> None:
        """Stops the workers."""
        self._serve(None)
        self.example.close()

    def _apply(self, function: Callable[[Any], Any], indices: VecEnvIndices) -> list[Any]:
        raise AttributeError(_ELSEWHERE)


def built_in(name: str, kwargs: dict[str, Any], first: int, last: int) -> VecEnv:
    """A worker's share of built-in environments."""
    return BuiltinVecEnv(name, last - first, kwargs)


def _made_by(factories: list[Callable[[], Env]], first: int, last: int) -> VecEnv:
    return DummyVecEnv(factories[first:last])


def _masked(make: Callable[[int, int], VecEnv], first: int, last: int) -> VecEnv:
    return VecActionMasks(make(first, last))
