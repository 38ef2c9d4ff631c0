"""The `tolman` command, which here also takes Gymnasium's and PettingZoo's environments, and can use Ray."""

import dataclasses
import json
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Any

from . import _native, _ray, _sweep
from ._named_envs import make_envs
from .common.vec_env import VecEnv
from .common.vec_env._named_games import make_games
from .common.vec_env._workers import Transport
from .common.vec_env.ray_vec_env import built_in

__all__ = ["make_games"]


def _make_share(env_id: str, kwargs: dict[str, Any], first: int, last: int) -> VecEnv:
    return make_envs(env_id, last - first, dict(kwargs))


connect = _ray.connect


def command() -> list[str]:
    """What starts this command again. No file in the working directory may stand in for a module."""
    return [sys.executable, "-P", "-m", "tolman"]


def make_transport(
    env_id: str, is_built_in: bool, kwargs: dict[str, Any], cpus: float
) -> Transport:
    """What the command calls for a run with workers."""
    return Transport(partial(built_in if is_built_in else _make_share, env_id, kwargs), cpus)


def tune(plan: dict[str, Any], out: Path | None, verbose: bool) -> str | None:
    """What the command calls for a sweep. Returns the result as JSON, unless it was interrupted."""
    try:
        return json.dumps(dataclasses.asdict(_sweep.carry_out(plan, out, verbose)), default=str)
    except KeyboardInterrupt as interruption:
        print(interruption, file=sys.stderr)
        return None


def main() -> None:
    """Runs the command line, and exits with its status."""
    # The command finishes its step and saves. Python's handler would raise inside an environment.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Whatever an environment prints must stay out of the result of `--json`.
    sys.stdout = sys.stderr
    sys.exit(_native.run_command(["tolman", *sys.argv[1:]]))
