"""Conservative Q-learning."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.offline_algorithm import Data, OfflineAlgorithm
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["CQL", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class CQL(OfflineAlgorithm):
    """Conservative Q-learning, for a Discrete action or continuous ones with finite bounds."""

    _names = ("cql",)

    def __init__(
        self,
        policy: str | type,
        data: Data,
        learning_rate: Schedule = DEFAULT,
        *,
        critic_learning_rate: Schedule = DEFAULT,
        batch_size: int = DEFAULT,
        tau: float = DEFAULT,
        gamma: float = DEFAULT,
        n_steps: int = DEFAULT,
        conservative_weight: float | None = DEFAULT,
        n_action_samples: int = DEFAULT,
        normalize: bool | dict[str, Any] = True,
        frame_stack: int = 1,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        **settings: Any,
    ) -> None:
        self._create(locals())
