"""The base of the algorithms that search for weights without a gradient."""

from .base_class import BaseAlgorithm
from .policies import LinearPolicy


class PopulationAlgorithm(BaseAlgorithm):
    """Draws a generation of candidates, scores each by whole episodes and moves toward the best.

    Each environment plays one candidate at a time. The policy is the search's mean, and always
    takes its most likely action. To `learn` and its callbacks, a generation is a rollout.
    """

    _policies = (*BaseAlgorithm._policies, LinearPolicy)
