"""Deep deterministic policy gradient."""

from typing import Any

from .._arguments import DEFAULT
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
    _lacks = ("policy_delay", "target_policy_noise", "target_noise_clip")

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        buffer_size: int = DEFAULT,
        learning_starts: int = DEFAULT,
        batch_size: int = DEFAULT,
        tau: float = DEFAULT,
        gamma: float = DEFAULT,
        train_freq: int | tuple[int, str] = DEFAULT,
        gradient_steps: int = DEFAULT,
        action_noise: ActionNoise | None = DEFAULT,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = DEFAULT,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        *,
        critic_learning_rate: Schedule | None = DEFAULT,
        stats_window_size: int = DEFAULT,
        **settings: Any,
    ) -> None:
        self._create(locals())
