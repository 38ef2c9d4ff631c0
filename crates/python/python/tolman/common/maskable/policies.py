"""sb3-contrib's names for the policies."""

from ..policies import CnnPolicy, MlpPolicy, MultiInputPolicy

MaskableActorCriticPolicy, MaskableMultiInputActorCriticPolicy = MlpPolicy, MultiInputPolicy
MaskableActorCriticCnnPolicy = CnnPolicy
