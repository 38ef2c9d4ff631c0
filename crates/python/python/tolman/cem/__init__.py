"""The cross-entropy method."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.population_algorithm import PopulationAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, LinearPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["CEM", "CnnPolicy", "LinearPolicy", "MlpPolicy", "MultiInputPolicy"]


class CEM(PopulationAlgorithm):
    """The cross-entropy method, for any observation and action space.

    Each generation of `population_size` candidates is drawn from a Gaussian that is fitted to the
    best `elite_fraction` of the one before. Weights first spread by `init_std`, and `extra_std`
    keeps that from shrinking too soon. The other arguments are `ARS`'s.
    """

    _names = ("cem",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        population_size: int = DEFAULT,
        elite_fraction: float = DEFAULT,
        init_std: float = DEFAULT,
        extra_std: Schedule = DEFAULT,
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
