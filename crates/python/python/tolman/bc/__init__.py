"""Behaviour cloning."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.offline_algorithm import Data, OfflineAlgorithm
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["BC", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class BC(OfflineAlgorithm):
    """Behaviour cloning, for any action space.

    It holds the share `held_out` of the episodes back, and keeps the policy that does best on those.
    `learn` returns early when more than `patience` checks in a row bring no better one.
    """

    _names = ("bc",)

    def __init__(
        self,
        policy: str | type,
        data: Data,
        learning_rate: Schedule = DEFAULT,
        *,
        batch_size: int = DEFAULT,
        held_out: float = DEFAULT,
        check_interval: int = DEFAULT,
        patience: int = DEFAULT,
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
