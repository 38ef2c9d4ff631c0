"""Asynchronous proximal policy optimisation."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["APPO", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class APPO(OnPolicyAlgorithm):
    """PPO with V-trace, which corrects for steps that older weights took.

    In a `RayVecEnv`, the learner goes on without the workers that are slow. The two thresholds are
    `IMPALA`'s, and the other arguments `PPO`'s.
    """

    _names = ("appo",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        n_steps: int = DEFAULT,
        batch_size: int = DEFAULT,
        n_epochs: int = DEFAULT,
        gamma: float = DEFAULT,
        gae_lambda: float = DEFAULT,
        clip_range: Schedule = DEFAULT,
        clip_range_vf: Schedule | None = DEFAULT,
        normalize_advantage: bool = DEFAULT,
        ent_coef: float = DEFAULT,
        vf_coef: float = DEFAULT,
        max_grad_norm: float = DEFAULT,
        use_sde: bool = DEFAULT,
        sde_sample_freq: int = DEFAULT,
        target_kl: float | None = DEFAULT,
        clip_rho_threshold: float = DEFAULT,
        clip_c_threshold: float = DEFAULT,
        stats_window_size: int = DEFAULT,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        *,
        curiosity: bool | dict[str, Any] | None = DEFAULT,
        use_masks: bool = False,
        **settings: Any,
    ) -> None:
        self._create(locals())
