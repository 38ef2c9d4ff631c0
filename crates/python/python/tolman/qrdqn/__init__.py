"""Quantile-regression DQN."""

from typing import Any

from .._arguments import DEFAULT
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
        learning_rate: Schedule = DEFAULT,
        buffer_size: int = DEFAULT,
        learning_starts: int = DEFAULT,
        batch_size: int = DEFAULT,
        tau: float = DEFAULT,
        gamma: float = DEFAULT,
        train_freq: int | tuple[int, str] = DEFAULT,
        gradient_steps: int = DEFAULT,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = DEFAULT,
        target_update_interval: int = DEFAULT,
        exploration_fraction: float = DEFAULT,
        exploration_initial_eps: float = DEFAULT,
        exploration_final_eps: float = DEFAULT,
        max_grad_norm: float | None = DEFAULT,
        stats_window_size: int = DEFAULT,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        *,
        double_q: bool = DEFAULT,
        curiosity: bool | dict[str, Any] | None = DEFAULT,
        use_masks: bool = False,
        **settings: Any,
    ) -> None:
        self._create(locals())
