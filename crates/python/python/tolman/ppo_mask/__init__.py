"""PPO with action masks."""

from typing import Any, Self

from .. import _native
from .._settings import Schedule
from ..common.maskable.utils import check_masking
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from ..common.vec_env.vec_action_masks import has_mask
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["CnnPolicy", "MaskablePPO", "MlpPolicy", "MultiInputPolicy"]


class MaskablePPO(OnPolicyAlgorithm):
    """PPO that obeys the environment's `action_masks()`, or else its `info["action_mask"]`.

    The arguments have the names, meanings and defaults of sb3-contrib.
    `policy_kwargs` also takes the keys of a run file's `[policy]`.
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
        rollout_buffer_class: None = None,
        rollout_buffer_kwargs: None = None,
        target_kl: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
    ) -> None:
        self._create({**locals(), "use_masks": True})

    @staticmethod
    def _lack(policy: _native.Policy) -> str | None:
        return None if has_mask(policy.spaces()[0]) else "action masks"

    def learn(self, *arguments: Any, use_masking: bool = True, **keywords: Any) -> Self:
        """Trains as any model does."""
        check_masking(use_masking)
        return super().learn(*arguments, **keywords)
