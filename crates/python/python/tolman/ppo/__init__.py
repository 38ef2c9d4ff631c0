"""Proximal policy optimisation."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["PPO", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class PPO(OnPolicyAlgorithm):
    """Proximal policy optimisation, for any observation and action space.

    The arguments have the names, meanings and defaults of Stable-Baselines3.
    `policy_kwargs` also takes the keys of a run file's `[policy]`. With `use_masks`, it obeys
    the environment's action masks. `curiosity`, which is True or a dict of the keys of
    `params.curiosity`, adds a bonus for observations that are new.
    """

    _names = ("ppo",)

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
        rollout_buffer_class: None = None,
        rollout_buffer_kwargs: None = None,
        target_kl: float | None = DEFAULT,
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
