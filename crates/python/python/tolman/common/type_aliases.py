"""Names that scripts use in annotations."""

from typing import Any, TypeAlias

import gymnasium

from .._settings import Schedule
from .vec_env import VecEnv

__all__ = ["GymEnv", "MaybeCallback", "Schedule"]

GymEnv: TypeAlias = gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv[Any, Any, Any] | VecEnv
#: A callback, a `function(locals, globals)`, a list of those or None.
MaybeCallback: TypeAlias = Any
