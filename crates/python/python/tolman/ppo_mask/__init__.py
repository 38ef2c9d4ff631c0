"""PPO with action masks."""

from typing import Any, Self

from .. import _native
from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.maskable.utils import check_masking
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from ..common.vec_env._core import has_mask
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["CnnPolicy", "MaskablePPO", "MlpPolicy", "MultiInputPolicy"]


class MaskablePPO(OnPolicyAlgorithm):
    """PPO that obeys the environment's `action_masks()`, or else its `info["action_mask"]`.

    The arguments have the names, meanings and defaults of sb3-contrib.
    `policy_kwargs` also takes the keys of a run file's `[policy]`.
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
        **settings: Any,
    ) -> None:
        self._create({**locals(), "use_masks": True})

    @staticmethod
    def _lack(policy: _native.Policy) -> str | None:
        return None if has_mask(policy.spaces()[0]) else "action masks"

    def learn(self, *arguments: Any, use_masking: bool = True, **keywords: Any) -> Self:
        """Trains as any model does."""
        check_masking(use_masking)
        return super().learn(*arguments, **keywords)
