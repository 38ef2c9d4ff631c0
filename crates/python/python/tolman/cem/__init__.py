"""The cross-entropy method."""

from typing import Any

from .._settings import Schedule
from ..common.population_algorithm import PopulationAlgorithm
from ..common.type_aliases import GymEnv
from ..common.utils import LinearSchedule
from .policies import CnnPolicy, LinearPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["CEM", "CnnPolicy", "LinearPolicy", "MlpPolicy", "MultiInputPolicy"]

_FADING = LinearSchedule(0.1, 0.0, 1.0)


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
        population_size: int = 50,
        elite_fraction: float = 0.2,
        init_std: float = 0.5,
        extra_std: Schedule = _FADING,
        zero_policy: bool = False,
        alive_bonus_offset: float = 0.0,
        n_eval_episodes: int = 1,
        policy_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        seed: int | None = None,
        verbose: int = 0,
        device: str = "cpu",
        *,
        use_masks: bool = False,
        threads: int | None = None,
    ) -> None:
        self._create(locals())
