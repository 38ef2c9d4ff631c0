"""A policy's name and its `policy_kwargs` as a run file's `[policy]`."""

import warnings
from collections.abc import Mapping
from typing import Any

from gymnasium import Space, spaces

from . import _arguments, _native
from ._settings import Settings, plain
from .common.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, Policy
from .common.preprocessing import is_image_space_channels_first
from .common.vec_env._batches import is_image, leaves
from .common.vec_env.vec_action_masks import OBSERVATION, bare_space

CLASS, KWARGS = "features_extractor_class", "features_extractor_kwargs"

_MEMORY_KEYS = ("lstm_hidden_size", "n_lstm_layers", "shared_lstm", "enable_critic_lstm")
_RENORM_KEYS = {
    "batch_norm_momentum": "momentum",
    "batch_norm_eps": "eps",
    "renorm_warmup_steps": "warmup_steps",
}
# The extractors that are built in, and the policy whose default each is.
_POLICY_OF = {
    "FlattenExtractor": MlpPolicy,
    "NatureCNN": CnnPolicy,
    "CombinedExtractor": MultiInputPolicy,
}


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


def own_extractor(kwargs: Mapping[str, Any]) -> Any:
    """The class of a feature extractor that has to be traced, if there is one."""
    kind = kwargs.get(CLASS)
    is_library = getattr(kind, "__module__", "").endswith(".common.torch_layers")
    return None if is_library and getattr(kind, "__name__", "") in _POLICY_OF else kind


def defaults(policy: type[Policy], kwargs: Any, algo: str, observations: Space[Any]) -> Settings:
    """The `[policy]` that a policy's name stands for, where that is not the algorithm's own."""
    given = as_dict("policy_kwargs", kwargs)
    table: Settings = {"memory": {}} if "memory" in _arguments.defaults(algo)["policy"] else {}
    if own_extractor(given):
        return table
    policy = _POLICY_OF[given[CLASS].__name__] if CLASS in given else policy
    if issubclass(policy, MlpPolicy) and _has_image(observations):
        table["encoder"] = "flatten"
    # A CnnPolicy stands for the Nature CNN only if no other network is described.
    if issubclass(policy, CnnPolicy) and given.get("extractors"):
        return table
    encoder = given.get("encoder")
    return table | _native.policy_defaults(policy.__name__, algo, encoder and str(encoder))


def translated(kwargs: Any, settings: Settings, observations: Space[Any]) -> Settings:
    """`policy_kwargs` in our names, as changes to `settings`. What is None stays as it is."""
    given, present = as_dict("policy_kwargs", kwargs), settings.get("policy", {})
    is_traced = bool(own_extractor(given))
    given.pop(CLASS, None)
    of_extractor = as_dict(KWARGS, given.pop(KWARGS, None))
    takes_planes = not given.get("normalize_images", True)
    if not is_traced:
        takes_planes |= bool(of_extractor.pop("normalized_image", False))
        _take_features_dim(given, of_extractor)
    if "memory" in given or "memory" in present:
        _take_memory(given, present.get("memory", {}))
    if settings["algo"] == "crossq":
        _take_crossq(given, present)
    if isinstance(keys := given.get("critic_only_keys"), list | tuple):
        given["critic_only_keys"] = [_whole_path(key, observations) for key in keys]
    if isinstance(extractors := given.get("extractors"), list | tuple):
        given["extractors"] = [_with_whole_paths(one, observations) for one in extractors]

    encoder = given.get("encoder", present.get("encoder"))
    planes: dict[str, Any] = {
        path: leaf for path, leaf in leaves(observations).items() if _is_planes(leaf)
    }
    # With either argument SB3's MultiInputPolicy takes any Box with three axes for an image.
    if (
        takes_planes
        and planes
        and encoder in (None, "auto")
        and not is_traced
        and not present.keys() & {"encoder_graph"}
    ):
        takes_cnn = not _has_image(observations) and planes.keys() != {""}
        read = {
            path
            for path, leaf in planes.items()
            if takes_cnn and is_image_space_channels_first(leaf)
        }
        for path in sorted(planes.keys() - read - {""}):
            warnings.warn(
                f"{path!r} is flattened: a CNN reads floats only with their channels first, and "
                "with no image of uint8 beside them",
                stacklevel=5,
            )
        if read and not given.get("extractors"):
            encoder = given["encoder"] = "nature"
    has_cnn = encoder not in (None, "auto", "flatten") or (
        encoder != "flatten" and _has_image(observations)
    )
    # Flattening has no weights, so sharing it or not is the same.
    has_weights = has_cnn or is_traced or given.get("extractors")
    is_off_policy = "replay" in _arguments.defaults(settings["algo"])
    if is_off_policy and given.pop("share_features_extractor", False) and has_weights:
        raise ValueError(
            "share_features_extractor=True is not supported off-policy: each network has its own CNN"
        )
    if "features_dim" in given and not has_cnn:
        warnings.warn("features_dim has no effect, as no CNN reads an image", stacklevel=5)
    return given


def _is_planes(leaf: Space[Any]) -> bool:
    return isinstance(leaf, spaces.Box) and len(leaf.shape) == 3 and not is_image(leaf)


def _with_whole_paths(extractor: Any, observations: Space[Any]) -> Any:
    if not isinstance(extractor, Mapping):
        return extractor
    own = {"key": "", **{name: value for name, value in extractor.items() if value is not None}}
    return own | {
        name: _whole_path(own[name], observations) for name in own.keys() & {"key", "mask"}
    }


def _whole_path(key: Any, observations: Space[Any]) -> Any:
    """A key of the environment's own observation, in one that has gained an action mask."""
    bare = bare_space(observations)
    is_own = bare is not None and any(f"{path}.".startswith(f"{key}.") for path in leaves(bare))
    return f"{OBSERVATION}.{key}".rstrip(".") if is_own else key


def _has_image(observations: Space[Any]) -> bool:
    return any(map(is_image, leaves(observations).values()))


def as_dict(name: str, values: Any) -> Settings:
    if not isinstance(values, Mapping | None):
        raise TypeError(f"{name} must be a dict, but is {values!r}")
    return {key: value for key, value in (values or {}).items() if value is not None}


def _take_features_dim(given: Settings, of_extractor: Settings) -> None:
    for name, value in of_extractor.items():
        if name not in ("features_dim", "cnn_output_dim"):
            raise ValueError(f"{KWARGS} takes features_dim or cnn_output_dim, but not {name!r}")
        if given.setdefault("features_dim", value) != value:
            raise ValueError(
                f"{KWARGS} makes features_dim {value!r}, but it is also given as {given['features_dim']!r}"
            )


def _take_memory(given: Settings, present: Settings) -> None:
    own = {name: given.pop(name) for name in _MEMORY_KEYS if name in given}
    memory = _native.memory_of(plain("", own | {"memory": as_dict("memory", given.get("memory"))}))
    # A model that was saved without SB3's linear layer must still take its script's arguments.
    if present.get("critic") == "none" and not own.get("enable_critic_lstm", True):
        memory["critic"] = "none"
    given["memory"] = {**present, **memory}


def _take_crossq(given: Settings, present: Settings) -> None:
    """In sb3-contrib's CrossQ, `batch_norm` is a renormalisation, and β₁ is 0.5 only by default."""
    renorm = {ours: given.pop(name) for name, ours in _RENORM_KEYS.items() if name in given}
    if not given.pop("batch_norm", True):
        given["batch_renorm"] = False
    elif renorm:
        given["batch_renorm"] = as_dict("batch_renorm", present.get("batch_renorm")) | renorm
    kind = given.get("optimizer_class", "adam")
    is_adam = getattr(kind, "__name__", str(kind)).lower() in ("adam", "adamw")
    if "optimizer_kwargs" in given:
        usual = {"betas": [0.9, 0.999] if is_adam else False}
        given["optimizer_kwargs"] = usual | as_dict("optimizer_kwargs", given["optimizer_kwargs"])
    elif not is_adam:
        given["optimizer_kwargs"] = False
