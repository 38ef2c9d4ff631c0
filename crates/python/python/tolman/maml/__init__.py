"""Model-agnostic meta-learning."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.meta_algorithm import MetaAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["MAML", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class MAML(MetaAlgorithm):
    """First-order MAML: weights from which a few steps of the policy gradient solve any task.

    Within a trial it takes `adaptation_steps` steps of the size `inner_learning_rate`, which divide
    the episodes into equal parts. The weights that trials start from learn after every `n_trials`.
    """

    _names = ("maml",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        inner_learning_rate: float = DEFAULT,
        adaptation_steps: int = DEFAULT,
        n_trials: int = DEFAULT,
        gamma: float = DEFAULT,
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
