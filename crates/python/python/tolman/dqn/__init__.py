"""Deep Q-learning."""

from typing import Any, ClassVar

from .._settings import Schedule
from ..buffers import ReplayBuffer
from ..common.off_policy_algorithm import OffPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["DQN", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class DQN(OffPolicyAlgorithm):
    """Deep Q-learning, for a Discrete action.

    The arguments have the names, meanings and defaults of Stable-Baselines3.
    `policy_kwargs` also takes the keys of a run file's `[policy]`. With `use_masks`, it obeys
    the environment's action masks.
    """

    _names: ClassVar[tuple[str, ...]] = ("dqn",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = 1e-4,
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
        exploration_fraction: float = 0.1,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.05,
        max_grad_norm: float | None = 10.0,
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

    @property
    def exploration_rate(self) -> float:
        """How often it takes a random action now."""
        return self._trainer.policy().epsilon
