"""Simulators that step a whole vector on threads of their own: EnvPool's and ale-py's."""

import secrets
import warnings
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np

from ... import _native
from ..._atari import names_game
from ._convert import MAKERS
from ._core import Info, VecEnv, VecEnvObs, VecEnvStepReturn
from .base_vec_env import VecEnvWrapper, vec_wrappers
from .gymnasium_vec_env import GymnasiumVecEnv
from .vec_monitor import VecMonitor

ENVPOOL, ALE = "envpool:", "ale:"

#: Options that would make a step or a logged score mean something else.
_REFUSED = {
    "batch_size": "every environment takes each step",
    "episodic_life": "scores are those of whole games",
    "life_loss_info": "scores are those of whole games",
    "reward_clip": "use clip_reward",
    "reward_clipping": "use clip_reward",
    "stack_num": "use frame_stack or VecFrameStack, so that replay holds each frame once",
    "seed": "the seed is the model's or the run's",
}


def names_pool(env_id: object) -> bool:
    """Whether this is "envpool:ID" or "ale:ID"."""
    return isinstance(env_id, str) and env_id.startswith((ENVPOOL, ALE))


def make_pool(
    env_id: str,
    n_envs: int,
    kwargs: dict[str, Any],
    threads: int | None = None,
    monitor: dict[str, Any] | None = None,
) -> VecEnv:
    """Makes `n_envs` of "envpool:ID" or "ale:ID". `monitor` has the arguments of a `VecMonitor`."""
    options = {"num_threads": min(n_envs, threads or _native.cores()), **kwargs}
    for name in options.keys() & _REFUSED:
        raise ValueError(f"{env_id} does not take {name}: {_REFUSED[name]}")
    clips = options.pop("clip_reward", None)
    pool = (_EnvPool if env_id.startswith(ENVPOOL) else _AlePool)(env_id, n_envs, options)
    pool.settings = {"env": env_id, "env_kwargs": kwargs}
    if clips or (clips is None and pool.is_game):
        # The monitor keeps the score from before clipping.
        return _ClipRewards(VecMonitor(pool, **(monitor or {})))
    return pool if monitor is None else VecMonitor(pool, **monitor)


def pool_settings(envs: VecEnv) -> dict[str, Any] | None:
    """A run file's `env` and `env_kwargs`, if these are as `make_pool` made them."""
    wrappers = vec_wrappers(envs, VecEnvWrapper)
    is_plain = all(type(wrapper) in (VecMonitor, _ClipRewards) for wrapper in wrappers)
    return envs.unwrapped.settings if is_plain and isinstance(envs.unwrapped, Pool) else None


class Pool(GymnasiumVecEnv):
    """What both kinds have in common."""

    settings: dict[str, Any]
    is_game = True
    has_time_limit = True

    def _give_frames(self) -> None:
        """Gives a game's grey frames the shape that `AtariWrapper` gives them."""
        depth, *sides = self.observation_space.shape or ()
        if depth == 1:
            self.observation_space = gymnasium.spaces.Box(0, 255, (*sides, 1)[:3], np.uint8)

    def _split(self, infos: Any) -> list[Info]:
        # Every environment has every key, so whole columns can be converted at once.
        columns = {
            key: values.tolist() if values.ndim == 1 else list(values.copy())
            for key, values in infos.items()
            if isinstance(values, np.ndarray) and len(values) == self.num_envs
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class _AlePool(Pool):
    def __init__(self, env_id: str, n_envs: int, options: dict[str, Any]) -> None:
        name = "ALE/" + env_id.removeprefix(ALE).removeprefix("ALE/")
        if not names_game(name):
            raise ValueError(f"ale-py has no game {name!r}; its ids look like 'ale:Pong-v5'")
        if "render_mode" in options:
            raise ValueError(f"ale-py's vector draws nothing; {name!r} does, with the same policy")
        options = {**options, "reward_clipping": False, "stack_num": 1}
        super().__init__(gymnasium.make_vec(name, n_envs, "vector_entry_point", **options))
        self._give_frames()


class _EnvPool(Pool):
    def __init__(self, env_id: str, n_envs: int, options: dict[str, Any]) -> None:
        try:
            self._envpool = import_module("envpool")
        except ModuleNotFoundError as error:
            raise ImportError(
                f"{env_id} needs EnvPool: install Tolman with its `envpool` extra, or run "
                "pip install envpool"
            ) from error
        self._name = env_id.removeprefix(ENVPOOL)
        if self._name not in self._envpool.list_all_envs():
            raise ValueError(
                f"EnvPool has no environment {self._name!r}; envpool.list_all_envs() names them"
            )
        config = self._envpool.make_spec(self._name).config._asdict()
        if config["max_num_players"] != 1:
            raise ValueError(f"{env_id} has several players")
        for name in options.keys() - config.keys():
            if not name.startswith("render_"):
                raise ValueError(f"{env_id} has no option {name!r}; it has {', '.join(config)}")
        self.is_game = "episodic_life" in config
        self.has_time_limit = (config | options)["max_episode_steps"] < 2**31 - 1
        self._arguments = {**options, "num_envs": n_envs} | (
            {"stack_num": 1} if self.is_game else {}
        )
        super().__init__(self._make(secrets.randbits(30)))
        if self.is_game:
            self._give_frames()

    def _make(self, seed: int) -> Any:
        with warnings.catch_warnings():
            # Its own bounds are doubles, which is nothing that the caller could change.
            warnings.filterwarnings("ignore", ".*precision lowered")
            pool = self._envpool.make_gymnasium(self._name, seed=seed, **self._arguments)
            _ = pool.single_observation_space, pool.single_action_space
        return pool

    def reset(self) -> VecEnvObs:
        """Starts an episode in every environment, and returns the first observations."""
        if (seed := self._seeds[0]) is not None:
            # A pool takes a seed only as it is made, and adds each environment's index to it.
            self.vector_env.close()
            self.vector_env = self._core = self._make(seed % 2**30)
        self._reset_seeds()
        return super().reset()


class _ClipRewards(VecEnvWrapper):
    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        return obs, np.sign(rewards), dones, infos


MAKERS.update(dict.fromkeys((ENVPOOL, ALE), lambda env_id: make_pool(env_id, 1, {})))
