"""Trust region policy optimisation."""

from typing import Any

from .._arguments import DEFAULT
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

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        n_steps: int = DEFAULT,
        batch_size: int = DEFAULT,
        gamma: float = DEFAULT,
        cg_max_steps: int = DEFAULT,
        cg_damping: float = DEFAULT,
        line_search_shrinking_factor: float = DEFAULT,
        line_search_max_iter: int = DEFAULT,
        n_critic_updates: int = DEFAULT,
        gae_lambda: float = DEFAULT,
        use_sde: bool = DEFAULT,
        sde_sample_freq: int = DEFAULT,
        rollout_buffer_class: None = None,
        rollout_buffer_kwargs: None = None,
        normalize_advantage: bool = DEFAULT,
        target_kl: float = DEFAULT,
        sub_sampling_factor: int = DEFAULT,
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
