"""The natural policy gradient."""

from typing import Any

from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["NPG", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class NPG(OnPolicyAlgorithm):
    """The natural policy gradient: `TRPO` without its line search, and with its other arguments.

    It takes the step that would reach `target_kl` if the divergence were quadratic.
    """

    _names = ("npg",)
    _log_interval = 1

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = 1e-3,
        n_steps: int = 2048,
        batch_size: int = 128,
        gamma: float = 0.99,
        cg_max_steps: int = 15,
        cg_damping: float = 0.1,
        n_critic_updates: int = 10,
        gae_lambda: float = 0.95,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        normalize_advantage: bool = True,
        target_kl: float = 0.01,
        sub_sampling_factor: int = 1,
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
