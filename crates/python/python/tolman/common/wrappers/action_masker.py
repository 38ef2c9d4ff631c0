"""Action masks for an environment that has them under another name."""

from collections.abc import Callable
from typing import Any

import gymnasium

from ..vec_env.dummy_vec_env import Env


class ActionMasker(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives `env` an `action_masks()` from a function of it, or from the name of its method."""

    def __init__(self, env: Env, action_mask_fn: str | Callable[[Env], Any]) -> None:
        super().__init__(env)
        if isinstance(action_mask_fn, str):
            self._masks = env.get_wrapper_attr(action_mask_fn)
        else:
            self._masks = lambda: action_mask_fn(env)

    def action_masks(self) -> Any:
        """Which actions are allowed now."""
        return self._masks()
