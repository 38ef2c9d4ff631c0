"""Asking environments for their action masks."""

from typing import Any

import numpy as np

from ..vec_env import VecEnv


def get_action_masks(env: Any) -> Any:
    """The `action_masks()` of an environment, or a row for each of a `VecEnv`."""
    if isinstance(env, VecEnv):
        return np.stack(env.env_method("action_masks"))
    return env.get_wrapper_attr("action_masks")()


def is_masking_supported(env: Any) -> bool:
    """Whether `get_action_masks` works."""
    has = env.has_attr if isinstance(env, VecEnv) else env.has_wrapper_attr
    return bool(has("action_masks"))


def check_masking(use_masking: bool) -> None:
    """Refuses to let a masked model do without its masks."""
    if not use_masking:
        raise ValueError("use_masking=False is not supported: train a plain PPO instead")


def check_masked(model: Any) -> None:
    """Refuses to evaluate a model that would ignore the masks."""
    if not getattr(model, "use_masks", False):
        raise ValueError(
            "the model was not trained with action masks, and would ignore them: train a "
            "MaskablePPO, or use tolman.common's `evaluate_policy` or `EvalCallback`"
        )
