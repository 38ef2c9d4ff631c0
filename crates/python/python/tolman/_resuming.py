"""The state of a vector of Python's environments, which Rust keeps in a checkpoint."""

import warnings
from typing import Any

from . import _plain_data
from .common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecMonitor,
    VecTransposeImage,
)
from .common.vec_env._episode import NotRestored
from .common.vec_env.base_vec_env import vec_wrappers
from .common.vec_env.vec_action_masks import VecActionMasks

#: The wrappers that can be resumed, with the arrays that they carry from step to step.
_CARRIED: dict[type, tuple[str, ...]] = {
    VecActionMasks: (),
    VecCheckNan: (),
    VecExtractDictObs: (),
    VecMonitor: ("episode_returns", "episode_lengths"),
    VecTransposeImage: (),
}


def save(envs: VecEnv) -> bytes | None:
    """None if any environment or wrapper has no way back to where it is."""
    if (parts := _parts(envs)) is None:
        return None
    innermost, arrays = parts
    try:
        episodes = innermost._save_episodes()
        return None if None in episodes else _plain_data.dumps([episodes, arrays])
    except Exception as error:  # noqa: BLE001 (the rest of the checkpoint must still be written)
        warnings.warn(
            f"the environments' state was not saved, so their episodes will start anew: {error!r}",
            stacklevel=4,
        )
        return None


def restore(envs: VecEnv, state: bytes) -> str | None:
    """Returns the reason if that fails."""
    try:
        episodes, saved = _plain_data.loads(state)
        if (parts := _parts(envs)) is None or len(parts[1]) != len(saved):
            return "They were saved with other vector wrappers."
        innermost, arrays = parts
        innermost._restore_episodes(episodes)
        for array, values in zip(arrays, saved, strict=True):
            array[:] = values
    except NotRestored as reason:
        return f"An environment did not return to its saved state: {reason}."
    except Exception as error:  # noqa: BLE001 (new episodes can still start)
        return f"An environment did not return to its saved state: {error!r}."
    return None


def _parts(envs: VecEnv) -> tuple[DummyVecEnv | SubprocVecEnv, list[Any]] | None:
    innermost, wrappers = envs.unwrapped, list(vec_wrappers(envs, VecEnvWrapper))
    # What Rust holds may be a proxy, which only `__class__` sees through.
    is_known = all(wrapper.__class__ in _CARRIED for wrapper in wrappers)
    if not (is_known and (type(innermost) is DummyVecEnv or type(innermost) is SubprocVecEnv)):
        return None
    arrays = [getattr(one, name) for one in wrappers for name in _CARRIED[one.__class__]]
    return innermost, arrays
