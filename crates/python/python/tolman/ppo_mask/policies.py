"""The policies that this algorithm takes."""

from ..common.policies import MlpPolicy, MultiInputPolicy

__all__ = ["MlpPolicy", "MultiInputPolicy"]
