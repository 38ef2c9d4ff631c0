"""CrossQ."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..buffers import ReplayBuffer
from ..common.noise import ActionNoise
from ..common.off_policy_algorithm import OffPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy, SimbaPolicy

__all__ = ["CnnPolicy", "CrossQ", "MlpPolicy", "MultiInputPolicy", "SimbaPolicy"]


class CrossQ(OffPolicyAlgorithm):
    """SAC with batch renormalisation in place of target networks, for the actions that SAC takes.

    The arguments have the names, meanings and defaults of sb3-contrib.
    `policy_kwargs` also takes the keys of a run file's `[policy]`. With `use_masks`, it obeys
    the environment's action masks.
    """

    _names = ("crossq", "tqc")
    _lacks = ("tau", "target_update_interval")
    _policies = (*OffPolicyAlgorithm._policies, SimbaPolicy)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        buffer_size: int = DEFAULT,
        learning_starts: int = DEFAULT,
        batch_size: int = DEFAULT,
        gamma: float = DEFAULT,
        train_freq: int | tuple[int, str] = DEFAULT,
        gradient_steps: int = DEFAULT,
        action_noise: ActionNoise | None = DEFAULT,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = DEFAULT,
        ent_coef: str | float = DEFAULT,
        target_entropy: str | float = DEFAULT,
        policy_delay: int = DEFAULT,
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
        use_masks: bool = False,
        **settings: Any,
    ) -> None:
        self._create(locals())
