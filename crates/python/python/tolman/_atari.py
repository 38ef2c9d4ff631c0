"""Finding Atari games, whose packages are optional."""

from importlib import import_module
from typing import Any

import gymnasium

_PACKAGES = {"ale_py": "ale-py", "cv2": "opencv-python-headless"}
_GAME_CLASS = "ale_py.env:AtariEnv"


def require(module: str) -> Any:
    """One of the modules of the `atari` extra."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"Atari games need {_PACKAGES[module]}: install Tolman with its `atari` extra, or run "
            f"pip install {' '.join(_PACKAGES.values())}"
        ) from error


def register_games(env_id: str, expected: bool = False) -> None:
    """Has ale-py register its games, if Gymnasium does not know `env_id` without them.

    Its absence is an error only if a game is `expected`, or the id has the form of one.
    """
    if ":" in env_id or env_id in gymnasium.registry:
        return
    try:
        require("ale_py")
    except ImportError:
        if expected or env_id.startswith("ALE/") or "NoFrameskip" in env_id:
            raise


def names_game(env_id: str) -> bool:
    """Whether this is the id of one of ale-py's games, with or without its version."""
    name = env_id.removeprefix("ale_py:")
    register_games(name, expected=name != env_id)
    return any(
        spec.entry_point == _GAME_CLASS and name in (spec.id, spec.id.rpartition("-v")[0])
        for spec in gymnasium.registry.values()
    )


def is_game(env: gymnasium.Env[Any, Any]) -> bool:
    """Whether ale-py's own class, and no subclass of it, lies under the wrappers."""
    kind = type(env.unwrapped)
    return f"{kind.__module__}:{kind.__name__}" == _GAME_CLASS
