"""Parallelised Q-learning."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["PQN", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class PQN(OnPolicyAlgorithm):
    """Q(λ) on the latest rollout, for a Discrete action. Give it 16 environments or more.

    `q_lambda` is how much a target rests on the rewards that followed. The `exploration_`
    arguments are `DQN`'s, and the others `PPO`'s.
    """

    _names = ("pqn",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        n_steps: int = DEFAULT,
        batch_size: int = DEFAULT,
        n_epochs: int = DEFAULT,
        gamma: float = DEFAULT,
        q_lambda: float = DEFAULT,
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
        use_masks: bool = False,
        **settings: Any,
    ) -> None:
        self._create(locals())

    @property
    def exploration_rate(self) -> float:
        """How often it takes a random action now."""
        return self._trainer.policy().epsilon

    @property
    def q_net(self) -> Any:
        """The policy's `q_net`."""
        return self.policy.q_net
