"""Proximal policy optimisation."""

from typing import Any

from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["PPO", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class PPO(OnPolicyAlgorithm):
    """Proximal policy optimisation, for any observation and action space.

    The arguments have the names, meanings and defaults of Stable-Baselines3.
    `policy_kwargs` also takes the keys of a run file's `[policy]`. With `use_masks`, it obeys
    the environment's action masks.
    """

    _names = ("ppo",)
    _log_interval = 1

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = 3e-4,
        n_steps: int = 2048,
        batch_size: int = 64,
        n_epochs: int = 10,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        clip_range: Schedule = 0.2,
        clip_range_vf: Schedule | None = None,
        normalize_advantage: bool = True,
        ent_coef: float = 0.0,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        rollout_buffer_class: None = None,
        rollout_buffer_kwargs: None = None,
        target_kl: float | None = None,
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
