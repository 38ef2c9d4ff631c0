"""Trust region policy optimisation."""

from typing import Any

from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["TRPO", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class TRPO(OnPolicyAlgorithm):
    """Trust region policy optimisation, for any observation and action space.

    The arguments have the names, meanings and defaults of sb3-contrib.
    `policy_kwargs` also takes the keys of a run file's `[policy]`. With `use_masks`, it obeys
    the environment's action masks.
    """

    _names = ("trpo", "npg")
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
        line_search_shrinking_factor: float = 0.8,
        line_search_max_iter: int = 10,
        n_critic_updates: int = 10,
        gae_lambda: float = 0.95,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        rollout_buffer_class: None = None,
        rollout_buffer_kwargs: None = None,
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
