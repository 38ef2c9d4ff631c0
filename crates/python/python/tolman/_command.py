"""The `tolman` command, which here also takes Gymnasium's environments."""

import signal
import sys
from typing import Any

import gymnasium

from . import _native
from .common.vec_env import DummyVecEnv


def make_envs(env_id: str, n_envs: int, kwargs: dict[str, Any]) -> DummyVecEnv:
    """What the command calls for a name that is not built in."""
    # As with `python -m`, the module of `module:Id` may lie in the working directory.
    if ":" in env_id and "" not in sys.path:
        sys.path.append("")
    return DummyVecEnv([lambda: gymnasium.make(env_id, **kwargs)] * n_envs)


def main() -> None:
    """Runs the command line, and exits with its status."""
    # The command finishes its step and saves. Python's handler would raise inside an environment.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Whatever an environment prints must stay out of the result of `--json`.
    sys.stdout = sys.stderr
    sys.exit(_native.run_command(["tolman", *sys.argv[1:]]))
