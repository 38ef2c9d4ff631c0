"""Probabilistic embeddings for actor-critic meta-learning."""

from typing import Any

from .._arguments import DEFAULT
from .._settings import Schedule
from ..common.meta_algorithm import MetaAlgorithm
from ..common.type_aliases import GymEnv
from .policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["PEARL", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]


class PEARL(MetaAlgorithm):
    """SAC that infers a latent for its task, for continuous actions with finite bounds.

    After every `n_trials` trials it learns from `gradient_steps` minibatches. Each has `batch_size`
    steps from each of `meta_batch_size` trials, and infers their latents of `latent_length` numbers
    from `context_size` other steps. `kl_coef` draws those toward their prior. The other arguments
    are `SAC`'s.
    """

    _names = ("pearl",)

    def __init__(
        self,
        policy: str | type,
        env: GymEnv | str,
        learning_rate: Schedule = DEFAULT,
        n_trials: int = DEFAULT,
        gradient_steps: int = DEFAULT,
        buffer_size: int = DEFAULT,
        meta_batch_size: int = DEFAULT,
        batch_size: int = DEFAULT,
        context_size: int = DEFAULT,
        latent_length: int = DEFAULT,
        kl_coef: float = DEFAULT,
        tau: float = DEFAULT,
        gamma: float = DEFAULT,
        ent_coef: str | float = DEFAULT,
        target_entropy: str | float = DEFAULT,
        stats_window_size: int = DEFAULT,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: str = "auto",
        **settings: Any,
    ) -> None:
        self._create(locals())
