"""sb3-contrib's names for the policies."""

from ..policies import MlpPolicy, MultiInputPolicy

MaskableActorCriticPolicy, MaskableMultiInputActorCriticPolicy = MlpPolicy, MultiInputPolicy
