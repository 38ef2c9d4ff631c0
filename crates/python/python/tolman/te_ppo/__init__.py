"""Task-embedding PPO."""

from collections.abc import Sequence
from typing import Any

from .._arguments import DEFAULT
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
        use_sde: bool = DEFAULT,
        sde_sample_freq: int = DEFAULT,
        target_kl: float | None = DEFAULT,
        latent_length: int = DEFAULT,
        latent_std_init: float = DEFAULT,
        encoder_ent_coef: float = DEFAULT,
        inference_ce_coef: float = DEFAULT,
        inference_window: int = DEFAULT,
        inference_net_arch: Sequence[int] = DEFAULT,
        stats_window_size: int = DEFAULT,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        **settings: Any,
    ) -> None:
        self._create(locals())
