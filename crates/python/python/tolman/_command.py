"""The `tolman` command, which here also takes Gymnasium's environments, and can use Ray."""

import dataclasses
import inspect
import json
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium

from . import _native, _ray, _sweep
from ._atari import names_game
from .common.atari_wrappers import AtariWrapper
from .common.monitor import Monitor
from .common.vec_env import DummyVecEnv, VecEnv
from .common.vec_env._core import has_mask
from .common.vec_env._workers import Transport
from .common.vec_env.ray_vec_env import built_in
from .common.vec_env.vec_action_masks import VecActionMasks


def make_envs(env_id: str, n_envs: int, kwargs: dict[str, Any]) -> VecEnv:
    """What the command calls for a name that is not built in."""
    # As with `python -m`, the module of `module:Id` may lie in the working directory.
    if ":" in env_id and "" not in sys.path:
        sys.path.append("")
    make = _make_game if names_game(env_id) else gymnasium.make
    use_masks = kwargs.pop("use_masks", False)
    envs = DummyVecEnv([lambda: make(env_id, **kwargs)] * n_envs)
    return VecActionMasks(envs) if use_masks and not has_mask(envs.observation_space) else envs


def _make_game(env_id: str, /, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    """An Atari game in `AtariWrapper`, which gets those of `kwargs` that it has a name for."""
    if not kwargs.pop("preprocess", kwargs.get("obs_type", "rgb") == "rgb"):
        return gymnasium.make(env_id, **kwargs)
    if kwargs.setdefault("frameskip", 1) != 1:
        raise ValueError(
            "frameskip would skip frames twice: set frame_skip instead, or preprocess = false"
        )
    names = inspect.signature(AtariWrapper).parameters.keys() & kwargs.keys()
    options = {"terminal_on_life_loss": False} | {name: kwargs.pop(name) for name in names}
    # The monitor keeps the score from before clipping.
    return AtariWrapper(Monitor(gymnasium.make(env_id, **kwargs)), **options)


def _make_share(env_id: str, kwargs: dict[str, Any], first: int, last: int) -> VecEnv:
    return make_envs(env_id, last - first, dict(kwargs))


connect = _ray.connect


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
