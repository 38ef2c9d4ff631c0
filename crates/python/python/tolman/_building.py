"""A new model, from a constructor's arguments or from the zip of Stable-Baselines3."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from . import _files, _native, _networks
from ._environments import Environments
from ._live import Schedules
from ._model import Model
from ._networks import CLASS, KWARGS
from ._seeds import Seed
from ._settings import Settings, plain, updated
from ._tensor_order import NAMING
from .common.vec_env import as_vec_env, unwrap_vec_normalize
from .common.vec_env.vec_action_masks import bare_space
from .dataset import Dataset


def build(
    model: Model,
    settings: Settings,
    arguments: dict[str, Any],
    envs: Environments | None,
    device: str,
    saved: _native.Sb3Model | None = None,
    data: Dataset | None = None,
) -> None:
    """Sets `model` up from a run file, changed by `arguments`.

    Without `envs`, `saved` or `data` has the spaces.
    """
    settings, arguments = dict(settings), dict(arguments)
    if envs is not None:
        envs.check_for_hidden_normalizer()
        both = envs.inner.observation_space, envs.inner.action_space
        if envs.games is None:
            settings |= {"frame_stack": envs.frame_stack, "normalize": envs.normalize_settings({})}
        settings |= envs.settings()
    elif saved is not None:
        both = saved.spaces()
    elif data is not None:
        both = data.observation_space, data.action_space
    init = arguments.pop("init", None)
    seed = arguments.pop("seed", settings.get("seed"))
    model._seed = Seed(seed)
    settings["seed"] = plain("seed", model._seed.value)
    kwargs = _networks.as_dict("policy_kwargs", arguments.get("policy_kwargs"))
    arguments["policy_kwargs"] = _networks.translated(kwargs, settings, both[0])
    schedules = Schedules()
    settings = updated(settings, arguments, schedules.functions)
    if init is not None:
        settings = _native.shaped_for(settings, init)
        # What was asked for holds, and is refused if the weights do not fit it.
        asked = _networks.translated(kwargs, settings, both[0])
        settings = updated(settings, {"policy_kwargs": asked}, {})
        if envs is not None and envs.frame_stack not in (1, settings["frame_stack"]):
            raise ValueError(
                f"the VecFrameStack stacks {envs.frame_stack} frames, but the weights to start "
                f"from are for {settings['frame_stack']}"
            )

    naming, extractor = _order_of_keys(both[0], saved), None
    if kind := _networks.own_extractor(kwargs):
        from ._extractors import Extractor

        own = _networks.as_dict(KWARGS, kwargs.get(KWARGS))
        extractor = Extractor(kind, own, both[0], settings, saved.tensors() if saved else {})
        settings["policy"]["encoder_graph"] = extractor.graph
        naming |= extractor.naming
    native = _native.Model(settings, envs and envs.native, both, device, schedules)
    if naming:
        native.set_label(NAMING, json.dumps(naming))
    model._adopt(native, settings, schedules)
    model._watched.note(arguments)
    if extractor is not None:
        extractor.start(native, model._settings)
    if envs is not None:
        model._hold(envs)
        if envs.games is not None:
            model._play_in(envs)
    if data is not None:
        model._set_data(data)
    if saved is not None:
        native.restore(saved)
    if init is not None:
        native.start_from(init)
        model._statistics.give()
    if seed is not None:
        model._seed.value = model.seed
        model._seed_surroundings()


@contextmanager
def weights_file(source: Any) -> Iterator[Path | None]:
    """The file of a model or a policy, or the one that is named."""
    if source is None:
        yield None
        return
    if not hasattr(source, "save"):
        with _files.loading(source, _files.WEIGHTS) as found:
            yield found
        return
    source.save(stream := BytesIO())
    with _files.loading(stream, _files.WEIGHTS) as found:
        try:
            yield found
        except ValueError as error:
            error.args = (str(error).replace(str(found), "`init`"),)
            raise


def _order_of_keys(space: Any, saved: _native.Sb3Model | None) -> dict[str, Any]:
    space = bare_space(space) or space
    keys = saved.keys() if saved else list(space) if isinstance(space, spaces.Dict) else []
    return {} if keys == sorted(keys) else {"keys": keys}


def from_sb3(model: Model, path: Path, env: Any, device: str, changes: Mapping[str, Any]) -> None:
    """Sets `model` up as the one in a zip, with some of its arguments replaced."""
    saved = _native.Sb3Model(path)
    settings, unread = saved.settings()
    model._expect_algo(path, settings["algo"])
    changes = {"policy_kwargs": None, **changes}
    kwargs = changes["policy_kwargs"] = _networks.as_dict("policy_kwargs", changes["policy_kwargs"])
    if own := saved.own_extractor():
        name, arguments = own
        if CLASS not in kwargs or (KWARGS not in kwargs and '":object:"' in json.dumps(arguments)):
            needed = (
                f'"{CLASS}": {name.rpartition(".")[2]}'
                if CLASS not in kwargs
                else f'"{KWARGS}": ...'
            )
            raise ValueError(
                f"{path} has the feature extractor {name}, and Tolman runs no code from a file: "
                f"load it with policy_kwargs={{{needed}}}"
            )
        kwargs.setdefault(KWARGS, arguments)
    envs = None if env is None else Environments(as_vec_env(env), use_masks=saved.is_masked)
    notes = [
        *saved.warnings,
        *(
            f"{unread[name]}; give it again in custom_objects"
            for name in unread.keys() - changes.keys()
        ),
    ]
    if envs is not None:
        if unwrap_vec_normalize(envs.outer) is None and saved.normalizer_warning:
            notes.append(saved.normalizer_warning)
        actions = saved.spaces()[1], envs.outer.action_space
        if all(isinstance(one, spaces.Box) for one in actions) and not _have_same_bounds(*actions):
            raise ValueError(
                f"{path} acts in {saved.spaces()[1]}, but the environment in {envs.outer.action_space}"
            )
    for note in notes:
        warnings.warn(note, stacklevel=4)
    build(model, settings, changes, envs, device, saved)


def _have_same_bounds(first: Any, second: Any) -> bool:
    pairs = (first.low, second.low), (first.high, second.high)
    return first.shape == second.shape and all(np.allclose(*pair) for pair in pairs)
