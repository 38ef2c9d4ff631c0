"""The policies that this algorithm takes."""

from ..common.policies import CnnPolicy, LinearPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["CnnPolicy", "LinearPolicy", "MlpPolicy", "MultiInputPolicy"]
