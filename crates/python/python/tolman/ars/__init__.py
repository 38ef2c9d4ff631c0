"""Augmented random search."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any, Self

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.population_algorithm import PopulationAlgorithm
from ..common.type_aliases import GymEnv, MaybeCallback
from ..common.vec_env import AsyncEval, VecEnv
from .policies import CnnPolicy, LinearPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["ARS", "CnnPolicy", "LinearPolicy", "MlpPolicy", "MultiInputPolicy"]


class ARS(PopulationAlgorithm):
    """Augmented random search, for any observation and action space.

    The arguments have the names, meanings and defaults of sb3-contrib.
    `policy_kwargs` also takes the keys of a run file's `[policy]`. With `use_masks`, it obeys
    the environment's action masks.
    """

    _names = ("ars",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        n_delta: int = DEFAULT,
        n_top: int | None = DEFAULT,
        learning_rate: Schedule = DEFAULT,
        delta_std: Schedule = DEFAULT,
        zero_policy: bool = DEFAULT,
        alive_bonus_offset: float = DEFAULT,
        n_eval_episodes: int = DEFAULT,
        policy_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = DEFAULT,
        tensorboard_log: str | None = None,
        seed: int | None = None,
        verbose: int = 0,
        device: str = "cpu",
        *,
        use_masks: bool = False,
        threads: int | None = None,
        **settings: Any,
    ) -> None:
        self._create(locals())

    def learn(  # type: ignore[override]  # sb3-contrib has `async_eval` before `progress_bar`
        self,
        total_timesteps: float,
        callback: MaybeCallback = None,
        log_interval: int | None = -1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        async_eval: AsyncEval | None = None,
        progress_bar: bool = False,
    ) -> Self:
        """Trains as any model does: in `async_eval`'s environments if given, which it closes."""
        with nullcontext() if async_eval is None else self._borrowing(async_eval):
            return super().learn(
                total_timesteps,
                callback,
                log_interval,
                tb_log_name,
                reset_num_timesteps,
                progress_bar,
            )

    @contextmanager
    def _borrowing(self, workers: AsyncEval) -> Iterator[None]:
        with closing(workers):
            if workers.n_eval_episodes != self.n_eval_episodes:
                raise ValueError(
                    f"n_eval_episodes is {workers.n_eval_episodes} for the AsyncEval and "
                    f"{self.n_eval_episodes} for the model: give both the same"
                )
            if self.get_vec_normalize_env() is not None:
                raise ValueError(
                    "async_eval is not supported with VecNormalize: give the model a "
                    "VecNormalize around a SubprocVecEnv instead"
                )
            own = self.get_env()
            self._reload(workers)
            try:
                yield
            finally:
                self._reload(own)

    def _reload(self, env: VecEnv | None) -> None:
        """Moves to any number of environments, which only loading can do."""
        self.save(file := io.BytesIO())
        moved = self.load(file, env, "auto", self._schedules.functions, threads=self.threads)
        vars(self).update(vars(moved), _envs=moved._envs, logger=self.logger)
