"""The base of the algorithms that learn from their latest rollout."""

from .base_class import BaseAlgorithm


class OnPolicyAlgorithm(BaseAlgorithm):
    """Collects `n_steps` steps in each environment, learns from them and drops them."""
