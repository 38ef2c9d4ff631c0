"""TD3 with behaviour cloning."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.offline_algorithm import Data, OfflineAlgorithm
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["TD3BC", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class TD3BC(OfflineAlgorithm):
    """TD3+BC, for continuous actions with finite bounds. The defaults are d3rlpy's.

    `actor_beta`, `critic_beta` and `critic_layer_norm` in `policy_kwargs` make it ReBRAC.
    """

    _names = ("td3-bc",)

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
        alpha: float = DEFAULT,
        actor_beta: float | None = DEFAULT,
        critic_beta: float = DEFAULT,
        policy_delay: int = DEFAULT,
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
