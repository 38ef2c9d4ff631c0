"""The order in which Stable-Baselines3's policies list their tensors."""

import json
from collections.abc import Iterable, Mapping

#: The label that says how a model's weights map to a `state_dict`.
NAMING = "tolman.sb3"

_EXTRACTOR = "features_extractor."
# Of the parts of names that can follow the same ones, each comes here in its place.
_PARTS = (
    "features_extractor pi_features_extractor vf_features_extractor mlp_extractor policy_net "
    "latent_pi mu action_net value_net lstm_actor actor actor_target critic critic_target "
    "lstm_critic log_std weight bias weight_ih weight_hh bias_ih bias_hh"
)
_RANKS = {part: rank for rank, part in enumerate(_PARTS.split())}


def _naming(labels: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The parameters of any traced module, and the keys of a Dict if they are not in order."""
    naming = json.loads(labels.get(NAMING, "{}"))
    return (naming.get("extractor") or {}).get("parameters", []), naming.get("keys", [])


def is_parameter(name: str, labels: Mapping[str, str]) -> bool:
    """Whether a tensor is no buffer. `labels` are those of its policy."""
    traced, own = _naming(labels)[0], name.partition(_EXTRACTOR)[2]
    return own in traced if traced and own else not name.endswith(("running_mean", "running_var"))


def in_sb3s_order(names: Iterable[str], labels: Mapping[str, str]) -> list[str]:
    """The names of a `state_dict`, sorted."""
    traced, keys = _naming(labels)

    def of_part(part: str) -> tuple[int, int, str]:
        stem = part.rstrip("0123456789")
        number, stem = int(part[len(stem) :] or 0), stem.removesuffix("_l")
        rank = keys.index(part) if part in keys else _RANKS.get(stem, len(_RANKS))
        return number, rank, part

    def key(name: str) -> list[tuple[int, int, str]]:
        *modules, tensor = parts = name.split(".")
        own = name.partition(_EXTRACTOR)[2]
        if traced and own:
            place = traced.index(own) if own in traced else len(traced)
            return [*map(of_part, parts[: -own.count(".") - 1]), (place, 0, own)]
        # A module's own tensors come before those of the modules within it.
        return [*map(of_part, modules), (-1, 0, ""), of_part(tensor)]

    return sorted(names, key=key)
