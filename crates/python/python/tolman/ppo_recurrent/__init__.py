"""PPO with memory."""

from typing import Any

from .. import _native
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
    _log_interval = 1

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = 3e-4,
        n_steps: int = 128,
        batch_size: int | None = 128,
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
        if batch_size is None:
            self.batch_size = self.n_steps * self.n_envs

    @staticmethod
    def _lack(policy: _native.Policy) -> str | None:
        return None if policy.has_memory else "memory"
