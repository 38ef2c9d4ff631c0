"""Relative entropy policy search."""

from typing import Any

from .._arguments import DEFAULT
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

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        epsilon: float = DEFAULT,
        l2_reg_dual: float = DEFAULT,
        learning_rate: Schedule = DEFAULT,
        n_steps: int = DEFAULT,
        batch_size: int = DEFAULT,
        n_epochs: int = DEFAULT,
        gamma: float = DEFAULT,
        gae_lambda: float = DEFAULT,
        ent_coef: float = DEFAULT,
        vf_coef: float = DEFAULT,
        max_grad_norm: float = DEFAULT,
        use_sde: bool = DEFAULT,
        sde_sample_freq: int = DEFAULT,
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
