"""sb3-contrib's way to score the candidates of ARS in other processes."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ._core import VecEnv
from .dummy_vec_env import DummyVecEnv, Env
from .subproc_vec_env import SubprocVecEnv


class AsyncEval(SubprocVecEnv):
    """A process for each of `envs_fn`, which make one environment each with `make_vec_env`.

    The model that learns here chooses the actions, so `train_policy` is not copied to them.
    """

    def __init__(
        self,
        envs_fn: Iterable[Callable[[], VecEnv]],
        train_policy: Any,
        start_method: str | None = None,
        n_eval_episodes: int = 1,
    ) -> None:
        super().__init__([partial(_only_env, make) for make in envs_fn], start_method)
        self.n_eval_episodes = n_eval_episodes


def _only_env(make: Callable[[], VecEnv]) -> Env:
    envs = make()
    if type(envs) is not DummyVecEnv or envs.num_envs != 1:
        raise ValueError(
            "each function of an AsyncEval must make a bare DummyVecEnv of one environment; for "
            "anything else, give the model several environments, as in a SubprocVecEnv"
        )
    return envs.envs[0]
