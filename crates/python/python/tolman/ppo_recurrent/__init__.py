"""PPO with memory."""

from typing import Any

from .. import _native
from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnLstmPolicy, MlpLstmPolicy, MultiInputLstmPolicy

__all__ = ["CnnLstmPolicy", "MlpLstmPolicy", "MultiInputLstmPolicy", "RecurrentPPO"]


class RecurrentPPO(OnPolicyAlgorithm):
    """PPO with an LSTM. Pass the state that `predict` returns back to it.

    The arguments have the names, meanings and defaults of sb3-contrib.
    `policy_kwargs` also takes the keys of a run file's `[policy]`. With `use_masks`, it obeys
    the environment's action masks.
    """

    _names = ("ppo-lstm", "ppo")
    _policies = (MlpLstmPolicy, CnnLstmPolicy, MultiInputLstmPolicy)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        n_steps: int = DEFAULT,
        batch_size: int | None = DEFAULT,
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
        if batch_size is None:
            self.batch_size = self.n_steps * self.n_envs

    @staticmethod
    def _lack(policy: _native.Policy) -> str | None:
        return None if policy.has_memory else "memory"
