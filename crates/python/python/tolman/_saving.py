"""A model to and from its file."""

import json
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from . import _files, _native
from ._environments import Environments
from ._settings import Settings
from .common.vec_env import as_vec_env

if TYPE_CHECKING:
    from .common.base_class import BaseAlgorithm

M = TypeVar("M", bound="BaseAlgorithm")

#: The attributes that only Python knows. A file keeps them under a label.
OWN_ATTRIBUTES = ("verbose", "tensorboard_log")
_LABEL = "tolman.python"


def save(model: "BaseAlgorithm", path: _files.File, dropped: set[str], extra: set[str]) -> None:
    # Attributes that a script has added are never saved, so excluding them is honoured.
    refused = (extra - {"replay_buffer"}) | (dropped & {"policy", *model._arguments()})
    if refused:
        raise ValueError(
            f"cannot include or exclude {sorted(refused)}: a file holds the whole model, and "
            "perhaps its 'replay_buffer'; `model.policy.save` writes a smaller one"
        )
    folder = None if "tensorboard_log" in dropped else model.tensorboard_log
    own = {"verbose": int(model.verbose), "tensorboard_log": folder and os.fspath(folder)}
    model._trainer.set_label(_LABEL, json.dumps({**own, "is_seeded": model._is_seeded}))
    model._statistics.send_changes()
    if model._envs is not None and model._envs.were_moved():
        model._trainer.restart_episodes()
    with _files.saving(path) as found:
        model._trainer.save(found, bool(extra))


def load(
    cls: type[M],
    path: _files.File,
    env: Any,
    device: str,
    custom_objects: Mapping[str, Any],
    kwargs: Mapping[str, Any],
    force_reset: bool | None = None,
    lack: Callable[[_native.Policy], str | None] = lambda _: None,
) -> M:
    known = {*cls._arguments(), *OWN_ATTRIBUTES, "lr_schedule", "seed"}
    for name in custom_objects.keys() - known:
        # SB3 takes such entries to get round old pickles, of which there are none here.
        warnings.warn(f"custom_objects[{name!r}] replaces nothing in the file", stacklevel=3)
    changes = {name: value for name, value in custom_objects.items() if name in known}
    changes.update(kwargs)
    for name in kwargs.keys() - known:
        raise TypeError(f"{cls.__name__}.load cannot set {name!r}; it takes {sorted(known)}")

    model = cls.__new__(cls)
    with _files.loading(path, "checkpoint.tolman") as found:
        settings, policy = _native.checkpoint_settings(found)
        if settings["algo"] not in cls._names:
            saver = settings["algo"].upper()
            raise ValueError(
                f"{found} was saved by {saver}, and cannot be loaded as {cls.__name__}"
            )
        if missing := lack(policy):
            raise ValueError(
                f"{found} has no {missing}, and cannot be loaded as {cls.__name__}: use PPO.load"
            )
        envs = None if env is None else Environments(as_vec_env(env), policy)
        own = json.loads(policy.labels.get(_LABEL, "{}"))
        model._is_seeded = own.get("is_seeded", True)
        _restore(model, found, settings, policy, envs, device, force_reset)

    for name in OWN_ATTRIBUTES:
        setattr(model, name, changes.pop(name, own.get(name, getattr(cls, name))))
    model.set_random_seed(changes.pop("seed", None))
    if "lr_schedule" in changes:
        changes["learning_rate"] = changes.pop("lr_schedule")
    model._configure(changes)
    return model


def _restore(
    model: "BaseAlgorithm",
    path: Path,
    settings: Settings,
    policy: _native.Policy,
    envs: Environments | None,
    device: str,
    force_reset: bool | None,
) -> None:
    if envs is None:
        native = _native.Model.load(path, settings["n_envs"], None, policy.spaces(), device)
        model._adopt(native, settings)
        return
    envs.check_for_hidden_normalizer(policy)
    saved = {"env": settings["env"], "env_kwargs": settings.get("env_kwargs", {})}
    is_same = isinstance(envs.native, _native.BuiltinEnvs) and envs.settings() == saved
    if force_reset is False and not is_same:
        raise ValueError(
            "force_reset=False is not supported here: only the built-in environments that were "
            "saved can go on in mid-episode"
        )
    restored = envs.native if is_same and not force_reset else None
    spaces = envs.inner.observation_space, envs.inner.action_space
    model._adopt(_native.Model.load(path, envs.inner.num_envs, restored, spaces, device), settings)
    if restored is None:
        model._move_to(envs)
    else:
        model._hold(envs)
