"""The importance-weighted actor-learner architecture."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["IMPALA", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class IMPALA(OnPolicyAlgorithm):
    """A2C with V-trace, which corrects for steps that older weights took.

    In a `RayVecEnv`, the learner goes on without the workers that are slow. `clip_rho_threshold`
    is the greatest weight of a step's own error, and `clip_c_threshold` the greatest share of later
    errors that passes back through it. The other arguments are `A2C`'s.
    """

    _names = ("impala",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        n_steps: int = DEFAULT,
        gamma: float = DEFAULT,
        gae_lambda: float = DEFAULT,
        ent_coef: float = DEFAULT,
        vf_coef: float = DEFAULT,
        max_grad_norm: float = DEFAULT,
        rms_prop_eps: float = DEFAULT,
        use_rms_prop: bool = DEFAULT,
        use_sde: bool = DEFAULT,
        sde_sample_freq: int = DEFAULT,
        normalize_advantage: bool = DEFAULT,
        clip_rho_threshold: float = DEFAULT,
        clip_c_threshold: float = DEFAULT,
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
