"""Relative entropy policy search."""

from typing import Any

from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["REPS", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class REPS(OnPolicyAlgorithm):
    """Relative entropy policy search, for any observation and action space.

    It reweights each rollout's samples within a KL divergence of `epsilon`, and fits the policy
    to them. `l2_reg_dual` is the penalty on the dual's weights. The other arguments are `PPO`'s.
    """

    _names = ("reps",)
    _log_interval = 1

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        epsilon: float = 0.5,
        l2_reg_dual: float = 1.0,
        learning_rate: Schedule = 3e-4,
        n_steps: int = 2048,
        batch_size: int = 64,
        n_epochs: int = 10,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        ent_coef: float = 0.0,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        *,
        use_masks: bool = False,
    ) -> None:
        self._create(locals())
