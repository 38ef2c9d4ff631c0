"""Task-embedding PPO."""

from collections.abc import Sequence
from typing import Any

from .._settings import Schedule
from ..common.on_policy_algorithm import OnPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["TEPPO", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class TEPPO(OnPolicyAlgorithm):
    """PPO that learns a latent for each of several tasks, and acts on that.

    Observations must be a Dict whose key `task` is Discrete, as those of `MultiTask` are. Any
    action mask must be in that Dict too.

    A latent has `latent_length` numbers, each with `latent_std_init` as its first standard
    deviation. An inference network with the layers `inference_net_arch` guesses it from the latest
    `inference_window` states. `encoder_ent_coef` weighs a bonus for the latents' entropy, and
    `inference_ce_coef` one for good guesses. The other arguments are `PPO`'s.
    """

    _names = ("te-ppo",)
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
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        target_kl: float | None = None,
        latent_length: int = 4,
        latent_std_init: float = 0.3,
        encoder_ent_coef: float = 1e-3,
        inference_ce_coef: float = 1e-2,
        inference_window: int = 4,
        inference_net_arch: Sequence[int] = (64, 64),
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
    ) -> None:
        self._create(locals())
