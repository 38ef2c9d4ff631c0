"""Deep deterministic policy gradient."""

from typing import Any

from .._settings import Schedule
from ..buffers import ReplayBuffer
from ..common.noise import ActionNoise
from ..common.off_policy_algorithm import OffPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["DDPG", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class DDPG(OffPolicyAlgorithm):
    """Deep deterministic policy gradient, for continuous actions with finite bounds.

    The arguments have the names, meanings and defaults of Stable-Baselines3.
    `policy_kwargs` also takes the keys of a run file's `[policy]`.
    """

    _names = ("ddpg",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = 1e-3,
        buffer_size: int = 1_000_000,
        learning_starts: int = 100,
        batch_size: int = 256,
        tau: float = 0.005,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 1,
        gradient_steps: int = 1,
        action_noise: ActionNoise | None = None,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        *,
        critic_learning_rate: Schedule | None = None,
        stats_window_size: int = 100,
    ) -> None:
        self._create(locals())
