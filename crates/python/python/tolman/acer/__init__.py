"""Actor-critic with experience replay."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.off_policy_algorithm import OffPolicyAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["ACER", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class ACER(OffPolicyAlgorithm):
    """Actor-critic with experience replay, for a Discrete action.

    Every `n_steps` steps it learns from those, and then from `replay_ratio` minibatches of
    `batch_size` earlier sequences. `q_coef` weighs the critic's loss, and `correction_term` is the
    greatest importance weight. `delta` limits how fast the policy moves away from an average of
    itself, which keeps the share `alpha` of its weights at each update; with None there is no limit.

    An action in its `replay_buffer` is a dict of the `action` and the `probabilities` that it was
    drawn with.
    """

    _names = ("acer",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        n_steps: int = DEFAULT,
        replay_ratio: int = DEFAULT,
        batch_size: int = DEFAULT,
        buffer_size: int = DEFAULT,
        learning_starts: int = DEFAULT,
        gamma: float = DEFAULT,
        ent_coef: float = DEFAULT,
        q_coef: float = DEFAULT,
        max_grad_norm: float | None = DEFAULT,
        correction_term: float = DEFAULT,
        delta: float | None = DEFAULT,
        alpha: float = DEFAULT,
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
