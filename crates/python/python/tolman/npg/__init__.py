"""The natural policy gradient."""

from typing import Any

from .._arguments import DEFAULT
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
    _lacks = ("line_search_max_iter", "line_search_shrinking_factor")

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
        n_critic_updates: int = DEFAULT,
        gae_lambda: float = DEFAULT,
        use_sde: bool = DEFAULT,
        sde_sample_freq: int = DEFAULT,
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
