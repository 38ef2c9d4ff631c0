"""The base of the algorithms that learn from their latest rollout."""

from .._rollout import RolloutBuffer
from .base_class import BaseAlgorithm


class OnPolicyAlgorithm(BaseAlgorithm):
    """Collects `n_steps` steps in each environment, learns from them and drops them."""

    _has_rollout = True
    _rollout: RolloutBuffer

    @property
    def rollout_buffer(self) -> RolloutBuffer:
        """Those steps, for a callback to read and to change before the update."""
        self._rollout._is_watched = True
        return self._rollout
