"""The policies that this algorithm takes."""

from ..common.policies import CnnPolicy, LinearPolicy, MlpPolicy, MultiInputPolicy

__all__ = [
    "ARSLinearPolicy",
    "ARSPolicy",
    "CnnPolicy",
    "LinearPolicy",
    "MlpPolicy",
    "MultiInputPolicy",
]

ARSPolicy, ARSLinearPolicy = MlpPolicy, LinearPolicy
