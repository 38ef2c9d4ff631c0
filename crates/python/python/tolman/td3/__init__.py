"""Twin delayed DDPG."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..buffers import ReplayBuffer
from ..common.noise import ActionNoise
from ..common.off_policy_algorithm import OffPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["TD3", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class TD3(OffPolicyAlgorithm):
    """Twin delayed DDPG, for continuous actions with finite bounds.

    The arguments have the names, meanings and defaults of Stable-Baselines3.
    `policy_kwargs` also takes the keys of a run file's `[policy]`.
    """

    _names = ("td3", "ddpg")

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
        policy_delay: int = DEFAULT,
        target_policy_noise: float = DEFAULT,
        target_noise_clip: float = DEFAULT,
        stats_window_size: int = DEFAULT,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        *,
        critic_learning_rate: Schedule | None = DEFAULT,
        **settings: Any,
    ) -> None:
        self._create(locals())
