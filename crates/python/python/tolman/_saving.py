"""A model to and from its file."""

import itertools
import json
import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from . import _building, _casting, _files, _native, _plain_data
from ._arguments import OWN_ATTRIBUTES
from ._attributes import INSTEAD
from ._environments import Environments
from ._live import Schedules
from ._model import Model
from ._networks import CLASS, KWARGS, as_dict
from ._seeds import Seed
from ._settings import Settings
from .common.vec_env._games import TABLES, Players

M = TypeVar("M", bound=Model)

_LABEL = "tolman.python"
_RUNS_POLICY = "policy.tolman"
#: What `exclude` can name besides the script's attributes: these are left out, or can be.
_OPTIONAL = {*OWN_ATTRIBUTES, "env", "logger", "device", "threads", "replay_buffer"}
_OPTIONAL |= {"rollout_buffer", "_logger", "_custom_logger", "_vec_normalize_env"}


def save(model: Model, path: _files.File, dropped: set[str], extra: set[str]) -> None:
    added = _added_attributes(model)
    refused = extra - {"replay_buffer", *OWN_ATTRIBUTES, *added}
    refused |= {name for name in dropped if _is_always_saved(model, name.partition(".")[0])}
    if refused:
        raise ValueError(
            f"cannot include or exclude {sorted(refused)}: a file holds the whole model, plain data "
            "that the script added, and perhaps its 'replay_buffer'; `model.policy.save` writes a "
            "smaller one"
        )
    dropped -= extra
    folder = model.tensorboard_log and os.fspath(model.tensorboard_log)
    own = {"verbose": int(model.verbose), "tensorboard_log": folder}
    own = {name: value for name, value in own.items() if name not in dropped}
    added = {name: text for name, text in added.items() if name not in dropped}
    label = {**own, "is_seeded": model._seed.is_given, "added": added}
    model._send_changes()
    model._apply(_with_tables(model._settings, model._schedules.as_data()))
    model._statistics.take()
    if model._envs is not None and model._envs.were_moved() and not model._may_resume:
        model._trainer.restart_episodes()
    held = {} if model._rollout is None else model._rollout._saved()
    model._trainer.set_label(_LABEL, json.dumps(label | held))
    try:
        with _files.saving(path, _files.MODEL) as found:
            _write(model, found, "replay_buffer" in extra)
    finally:
        # A policy file has no use for it.
        model._trainer.set_label(_LABEL, json.dumps(label))


def _write(model: Model, path: Path, with_replay_buffer: bool) -> None:
    try:
        model._trainer.save(path, with_replay_buffer)
    except FileExistsError as error:
        # The exception may well end the script, and hours of learning with it.
        names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
        spare = next(name for name in names if not name.exists())
        model._trainer.save(spare, with_replay_buffer)
        raise FileExistsError(f"{error}. The model was saved as {spare} instead") from None


def _with_tables(settings: Settings, tables: Mapping[str, Any]) -> Settings:
    def replaced(table: Settings) -> Settings:
        return {key: tables.get(key, value) for key, value in table.items()}

    return settings | {
        name: replaced(settings[name]) for name in settings.keys() & ("params", "policy", "replay")
    }


def _is_always_saved(model: Model, name: str) -> bool:
    is_ours = hasattr(type(model), name) or model._is_argument(name) or name in INSTEAD
    return is_ours and name not in _OPTIONAL


def _is_scripts(model: Model, name: str) -> bool:
    return not (name.startswith("_") or name in _OPTIONAL or _is_always_saved(model, name))


def _added_attributes(model: Model) -> dict[str, str]:
    """The script's own attributes that are plain data, as text."""
    added = {}
    for name, value in vars(model).items():
        if _is_scripts(model, name):
            with suppress(TypeError, RecursionError):
                added[name] = _plain_data.dumps(value).decode()
    return added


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
    def is_known(name: str) -> bool:
        own = (*OWN_ATTRIBUTES, CLASS, KWARGS, "lr_schedule", "seed")
        return name in own or cls._is_argument(name)

    casting = {name: kwargs[name] for name in TABLES if name in kwargs}
    kwargs = {name: value for name, value in kwargs.items() if name not in casting}
    for name in itertools.filterfalse(is_known, custom_objects):
        # SB3 takes such entries to get round old pickles, of which there are none here.
        warnings.warn(f"custom_objects[{name!r}] replaces nothing in the file", stacklevel=3)
    for name in itertools.filterfalse(is_known, kwargs):
        raise cls._unknown_argument(f"{cls.__name__}.load", name)
    changes = {
        name: value for name, value in {**custom_objects, **kwargs}.items() if is_known(name)
    }
    if of_extractor := {name: changes.pop(name) for name in (CLASS, KWARGS) if name in changes}:
        changes["policy_kwargs"] = (
            as_dict("policy_kwargs", changes.get("policy_kwargs")) | of_extractor
        )
    if "lr_schedule" in changes:
        changes["learning_rate"] = changes.pop("lr_schedule")
    attributes = {name: changes.pop(name) for name in OWN_ATTRIBUTES if name in changes}

    def expect_whole(policy: _native.Policy) -> None:
        if missing := lack(policy):
            raise ValueError(
                f"{found} has no {missing}, and cannot be loaded as {cls.__name__}: use PPO.load"
            )

    model = cls.__new__(cls)
    own: dict[str, Any] = {}
    with _files.loading(path, _files.MODEL) as found:
        if casting and (env is None or _native.is_sb3_zip(found)):
            raise ValueError(f"{' and '.join(casting)} need an `env`, and a model of Tolman's own")
        if _native.is_sb3_zip(found):
            _building.from_sb3(model, found, env, device, changes)
            expect_whole(model._trainer.policy())
        else:
            settings, policy = _native.checkpoint_settings(found)
            cls._expect_algo(found, settings["algo"])
            expect_whole(policy)
            model._players, envs = Players(beside=found.with_name(_RUNS_POLICY)), None
            if env is not None:
                held = _casting.vec_env_for(env, settings, model._players, casting)
                envs = Environments(held, policy)
            own = json.loads(policy.labels.get(_LABEL, "{}"))
            model._seed = Seed(int(settings["seed"]) if own.get("is_seeded", True) else None)
            _restore(model, found, settings, policy, envs, device, force_reset)
            model.set_random_seed(changes.pop("seed", None))
            model._configure(changes)
            model._watched.note(changes)

    for name in OWN_ATTRIBUTES:
        setattr(model, name, attributes.get(name, own.get(name, getattr(cls, name))))
    for name, text in own.get("added", {}).items():
        if _is_scripts(model, name):
            setattr(model, name, _plain_data.loads(text))
    if model._rollout is not None:
        model._rollout._restore(own)
    return model


def _restore(
    model: Model,
    path: Path,
    settings: Settings,
    policy: _native.Policy,
    envs: Environments | None,
    device: str,
    force_reset: bool | None,
) -> None:
    if envs is None:
        native = _native.Model.load(path, None, None, policy.spaces(), device)
        model._adopt(native, settings, Schedules())
        return
    envs.check_for_hidden_normalizer(policy)
    saved = {"env": settings["env"], "env_kwargs": settings.get("env_kwargs", {})}
    is_same = isinstance(envs.native, _native.BuiltinEnvs) and envs.settings() == saved
    restored = envs.native if is_same and not force_reset else None
    spaces = envs.inner.observation_space, envs.inner.action_space
    native = _native.Model.load(path, envs.inner.num_envs, restored, spaces, device)
    model._adopt(native, settings, Schedules())
    if restored is not None:
        model._hold(envs)
        return
    is_pythons = not isinstance(envs.native, _native.BuiltinEnvs)
    model._move_to(envs, keeps_state=is_pythons and not force_reset)
    if force_reset is False and envs.games is not None:
        if native.will_restart_episodes():
            raise ValueError("force_reset=False, but the games cannot go on where they were")
    elif force_reset is False:
        reason = native.restore_episodes() if model._may_resume else "No state of theirs was saved."
        if reason:
            raise ValueError(
                f"force_reset=False, but the environments cannot go on in mid-episode. {reason}"
            )
        envs.note_moves()
