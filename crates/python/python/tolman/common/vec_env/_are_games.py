"""Telling a game of several agents from other environments, without importing PettingZoo."""

import sys
from typing import Any

from ... import _native

ONLY_FOR_MODELS = (
    "a game of several agents goes as it is, or in a list, to a model, `evaluate_policy` or "
    "`EvalCallback`. No vector, wrapper or worker can take it: give the model normalize=True or "
    "frame_stack=N for those"
)


def are_games(env: Any) -> bool:
    """Whether it is a PettingZoo environment, the name of a game, or a list or holder of such."""
    if isinstance(env, list | tuple):
        return any(map(are_games, env))
    if isinstance(env, str):
        return _native.is_game(env)
    return hasattr(type(env), "_holds_games") or is_pettingzoo(env)


def is_pettingzoo(env: Any) -> bool:
    """Whether it has either API, even without their base classes."""
    module = sys.modules.get("pettingzoo")
    if module is not None and isinstance(env, module.AECEnv | module.ParallelEnv):
        return True
    names = ("observation_space", "action_space", "reset", "step")
    return all(callable(getattr(type(env), one, None)) for one in names)
