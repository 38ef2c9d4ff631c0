"""A policy's name and its `policy_kwargs` as a run file's `[policy]`."""

import warnings
from collections.abc import Mapping
from typing import Any

from gymnasium import Space, spaces

from . import _arguments
from ._settings import Settings
from .common.policies import CnnPolicy, LinearPolicy, MlpPolicy, Policy
from .common.vec_env._batches import is_image, leaves
from .common.vec_env.vec_action_masks import OBSERVATION, bare_space

# SB3's hidden layers after a `CnnPolicy`'s encoder. Algorithms that are not here have none.
_AFTER_CNN = dict.fromkeys(("ddpg", "td3", "sac", "tqc"), (256, 256))
_MEMORY_KEYS = {"lstm_hidden_size": "size", "n_lstm_layers": "layers"}


def find_policy(given: Any, known: tuple[type[Policy], ...]) -> type[Policy]:
    """The one of an algorithm's policies that was given, by name or as a class."""
    for policy in known:
        if given in (policy, policy.__name__):
            return policy
    *others, last = (repr(policy.__name__) for policy in known)
    raise ValueError(
        f"the policy {given!r} is not supported: use {', '.join(others)} or {last}, and shape it "
        "with policy_kwargs"
    )


def defaults(policy: type[Policy], kwargs: Any, algo: str, observations: Space[Any]) -> Settings:
    """The `[policy]` that a policy's name stands for, where that is not the algorithm's own."""
    table: Settings = {"memory": {}} if "memory" in _arguments.defaults(algo)["policy"] else {}
    if issubclass(policy, MlpPolicy) and _has_image(observations):
        table["encoder"] = "flatten"
    if issubclass(policy, LinearPolicy):
        table |= {"net_arch": [], "with_bias": False, "squash_output": False}
    if issubclass(policy, CnnPolicy):
        encoder = table["encoder"] = _as_dict("policy_kwargs", kwargs).get("encoder") or "nature"
        if encoder != "flatten":
            table["net_arch"] = list(_AFTER_CNN.get(algo, ()))
        if encoder == "nature":
            table["features_dim"] = 512
    return table


def translated(kwargs: Any, settings: Settings, observations: Space[Any]) -> Settings:
    """`policy_kwargs` in our names, as changes to `settings`. What is None stays as it is."""
    given, present = _as_dict("policy_kwargs", kwargs), settings.get("policy", {})
    _take_extractor_kwargs(given)
    if "memory" in given or "memory" in present:
        _take_memory(given, present.get("memory", {}))
    if isinstance(keys := given.get("critic_only_keys"), list | tuple):
        given["critic_only_keys"] = [_whole_path(key, observations) for key in keys]

    encoder = given.get("encoder", present.get("encoder"))
    has_cnn = encoder != "flatten" and _has_image(observations)
    # Flattening has no weights, so sharing it or not is the same.
    is_off_policy = "replay" in _arguments.defaults(settings["algo"])
    if is_off_policy and given.pop("share_features_extractor", False) and has_cnn:
        raise ValueError(
            "share_features_extractor=True is not supported off-policy: each network has its own CNN"
        )
    if "features_dim" in given and not has_cnn:
        warnings.warn("features_dim has no effect, as no CNN reads an image", stacklevel=4)
    # With this argument SB3 takes any Box with three axes for an image.
    if not given.get("normalize_images", True) and encoder not in ("flatten", "nature"):
        for path, leaf in leaves(observations).items():
            if (
                path
                and isinstance(leaf, spaces.Box)
                and len(leaf.shape) == 3
                and not is_image(leaf)
            ):
                warnings.warn(
                    f"{path!r} is flattened: a CNN reads only uint8 from 0 to 255", stacklevel=4
                )
    return given


def _whole_path(key: Any, observations: Space[Any]) -> Any:
    """A key of the environment's own observation, in one that has gained an action mask."""
    bare = bare_space(observations)
    is_own = bare is not None and any(f"{path}.".startswith(f"{key}.") for path in leaves(bare))
    return f"{OBSERVATION}.{key}" if is_own else key


def _has_image(observations: Space[Any]) -> bool:
    return any(map(is_image, leaves(observations).values()))


def _as_dict(name: str, values: Any) -> Settings:
    if not isinstance(values, Mapping | None):
        raise TypeError(f"{name} must be a dict, but is {values!r}")
    return {key: value for key, value in (values or {}).items() if value is not None}


def _set_once(table: Settings, key: str, value: Any, source: str) -> None:
    if table.setdefault(key, value) != value:
        raise ValueError(f"{source} makes {key} {value!r}, but it is also given as {table[key]!r}")


def _take_extractor_kwargs(given: Settings) -> None:
    argument = "features_extractor_kwargs"
    for name, value in _as_dict(argument, given.pop(argument, None)).items():
        if name in ("features_dim", "cnn_output_dim"):
            _set_once(given, "features_dim", value, argument)
        elif name == "normalized_image":
            if value:
                raise ValueError(
                    "normalized_image=True is not supported: give images as uint8 from 0 to 255"
                )
        # The arguments of a class of the script's own should not hide that it is refused.
        elif "features_extractor_class" not in given:
            raise ValueError(f"{argument} takes features_dim or cnn_output_dim, but not {name!r}")


def _take_memory(given: Settings, present: Settings) -> None:
    memory = _as_dict("memory", given.get("memory"))
    for name in given.keys() & _MEMORY_KEYS:
        _set_once(memory, _MEMORY_KEYS[name], given.pop(name), name)
    shared, own = given.pop("shared_lstm", None), given.pop("enable_critic_lstm", None)
    if shared and own:
        raise ValueError("shared_lstm and enable_critic_lstm cannot both be True")
    if shared:
        _set_once(memory, "critic", "shared", "shared_lstm")
    elif own is not None:
        _set_once(memory, "critic", "own" if own else "none", "enable_critic_lstm")
    elif shared is not None:
        _set_once(memory, "critic", "own", "shared_lstm")
    given["memory"] = {**present, **memory}
