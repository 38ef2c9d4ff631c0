"""Soft actor-critic."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..buffers import ReplayBuffer
from ..common.noise import ActionNoise
from ..common.off_policy_algorithm import OffPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy, SimbaPolicy

__all__ = ["SAC", "CnnPolicy", "MlpPolicy", "MultiInputPolicy", "SimbaPolicy"]


class SAC(OffPolicyAlgorithm):
    """Soft actor-critic, for continuous actions with finite bounds or a Discrete one.

    The arguments have the names, meanings and defaults of Stable-Baselines3.
    `policy_kwargs` also takes the keys of a run file's `[policy]`. With `use_masks`, it obeys
    the environment's action masks.
    """

    _names = ("sac", "tqc", "crossq", "droq")
    _policies = (*OffPolicyAlgorithm._policies, SimbaPolicy)
    _lacks = ("top_quantiles_to_drop_per_net",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        buffer_size: int = DEFAULT,
        learning_starts: int = DEFAULT,
        batch_size: int = DEFAULT,
        tau: float = DEFAULT,
        gamma: float = DEFAULT,
        train_freq: int | tuple[int, str] = DEFAULT,
        gradient_steps: int = DEFAULT,
        action_noise: ActionNoise | None = DEFAULT,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = DEFAULT,
        ent_coef: str | float = DEFAULT,
        target_update_interval: int = DEFAULT,
        target_entropy: str | float = DEFAULT,
        use_sde: bool = DEFAULT,
        sde_sample_freq: int = DEFAULT,
        use_sde_at_warmup: bool = DEFAULT,
        stats_window_size: int = DEFAULT,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        *,
        critic_learning_rate: Schedule | None = DEFAULT,
        policy_delay: int = DEFAULT,
        use_masks: bool = False,
        **settings: Any,
    ) -> None:
        self._create(locals())
