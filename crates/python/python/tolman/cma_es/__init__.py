"""The covariance matrix adaptation evolution strategy."""

from typing import Any

from .._arguments import DEFAULT
from ..common.population_algorithm import PopulationAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, LinearPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["CMAES", "CnnPolicy", "LinearPolicy", "MlpPolicy", "MultiInputPolicy"]


class CMAES(PopulationAlgorithm):
    """CMA-ES, for any observation and action space.

    A generation has `population_size` candidates, by default 4 + 3 ln n for n weights, which first
    spread by `init_std`. With `diagonal`, which more than 1,000 weights need, it adapts only each
    weight's own variance. The other arguments are `ARS`'s.
    """

    _names = ("cma-es",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        population_size: int | None = DEFAULT,
        init_std: float = DEFAULT,
        diagonal: bool = DEFAULT,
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
