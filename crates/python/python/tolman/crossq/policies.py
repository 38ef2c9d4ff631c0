"""The policies that this algorithm takes."""

from ..common.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, SimbaPolicy

__all__ = ["CnnPolicy", "MlpPolicy", "MultiInputPolicy", "SimbaPolicy"]
