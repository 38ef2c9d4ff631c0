"""Quantile-regression DQN."""

from typing import Any

from .._settings import Schedule
from ..buffers import ReplayBuffer
from ..common.type_aliases import GymEnv
from ..dqn import DQN
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["QRDQN", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class QRDQN(DQN):
    """Quantile-regression DQN, for a Discrete action.

    The arguments have the names, meanings and defaults of sb3-contrib.
    `policy_kwargs` also takes the keys of a run file's `[policy]`. With `use_masks`, it obeys
    the environment's action masks.
    """

    _names = ("qrdqn", "dqn")

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = 5e-5,
        buffer_size: int = 1_000_000,
        learning_starts: int = 100,
        batch_size: int = 32,
        tau: float = 1.0,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 4,
        gradient_steps: int = 1,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 1,
        target_update_interval: int = 10_000,
        exploration_fraction: float = 0.005,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.01,
        max_grad_norm: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        *,
        double_q: bool = False,
        use_masks: bool = False,
    ) -> None:
        self._create(locals())
