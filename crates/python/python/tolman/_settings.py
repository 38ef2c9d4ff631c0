"""Stable-Baselines3's arguments as the content of a run file, which Rust checks."""

import enum
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

import numpy as np

from ._arguments import is_schedule, table_of
from .common.noise import ActionNoise
from .common.utils import ConstantSchedule, LinearSchedule

Settings: TypeAlias = dict[str, Any]
#: A number, or a function of the share of the run that remains: from 1 down to 0.
Schedule: TypeAlias = float | Callable[[float], float]
#: The schedules that are functions, by name.
Functions: TypeAlias = dict[str, Callable[[float], float]]

#: The arguments that hold a whole table of a run file.
TABLES = {"policy_kwargs": "policy", "replay_buffer_kwargs": "replay"}
#: The arguments that only shape a model's first state.
INITIAL = ("zero_policy", "init_std", "latent_std_init")
#: TOML's integers end here.
MAX_COUNT = 2**63 - 1

_TABLE_POINTS = 1001
_OWN_NAMES = {"activation_fn": "activation", "dropout_rate": "critic_dropout"}

# Arguments that we take with one value alone, and what to say of any other.
_FIXED: dict[str, tuple[Any, str]] = {
    "rollout_buffer_class": (
        None,
        "the rollout buffer is in Rust; change `model.rollout_buffer` in a callback",
    ),
    "rollout_buffer_kwargs": (None, "the rollout buffer is in Rust, and has no options"),
    "lstm_kwargs": (None, "the LSTM is in Rust; use lstm_hidden_size and n_lstm_layers"),
    "handle_timeout_termination": (
        True,
        "a truncated episode always bootstraps; let the environment return terminated instead",
    ),
}


def updated(settings: Settings, arguments: Mapping[str, Any], functions: Functions) -> Settings:
    """The settings with a constructor's arguments put in. None stands for a default.

    Schedules that are functions go into `functions`, and others take theirs out of it.
    """
    new = deepcopy(settings)
    for name, value in arguments.items():
        if name in TABLES:
            if not isinstance(value, Mapping | None):
                raise TypeError(f"{name} must be a dict, but is {value!r}")
            for key, part in (value or {}).items():
                _put(new, (TABLES[name],), key, part, functions)
        elif name == "replay_buffer_class":
            _put(new, ("replay",), "kind", _replay_kind(value), functions)
        # Each observation is always stored once, so both values are honoured.
        elif name != "optimize_memory_usage":
            _put(new, table_of(new["algo"], name), name, value, functions)
    return new


def _put(
    settings: Settings, table: tuple[str, ...], name: str, value: Any, functions: Functions
) -> None:
    # Hindsight replay always keeps infos, so both values are honoured.
    if name == "copy_info_dict":
        return
    if name == "rollout_buffer_class" and "_kind" in getattr(value, "__dict__", ()):
        return
    if name in _FIXED:
        allowed, reason = _FIXED[name]
        if (value or None) != (allowed or None):
            raise ValueError(f"{name}={value!r} is not supported: {reason}")
        return
    entries = settings
    for key in table:
        entries = entries.setdefault(key, {})
    name = _OWN_NAMES.get(name, name)
    if name == "max_grad_norm" and value is None:
        value = math.inf
    elif name == "delta" and value is None:
        value = False  # ACER's, whose default is a limit
    functions.pop(name, None)
    if value is None:
        entries.pop(name, None)
    elif isinstance(value, SavedSchedule):
        entries[name] = value.data
    elif type(value) is LinearSchedule:
        entries[name] = plain(name, asdict(value))
    elif isinstance(value, type):
        entries[name] = value.__name__  # such as torch.nn.ReLU
    elif _is_function(value) and is_schedule(settings["algo"], table, name):
        # A list, because Rust takes up the function only if the settings differ from a number's.
        functions[name], entries[name] = value, [value_at(name, value, 1.0)] * 2
    elif name == "net_arch":
        entries[name] = plain(name, _net_arch(value))
    else:
        entries[name] = plain(name, value)


def _is_function(value: Any) -> bool:
    return callable(value) and type(value) is not ConstantSchedule


def plain(name: str, value: Any) -> Any:
    """A value in the types that a run file has."""
    if isinstance(value, ActionNoise):
        return value._settings()
    if type(value).__module__ == "stable_baselines3.common.noise":
        raise TypeError(f"{name} is SB3's: import {type(value).__name__} from tolman.common.noise")
    if isinstance(value, enum.Enum):
        return value.name.lower()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(f"{name}.{key}", part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(name, part) for part in value]
    if isinstance(value, int) and abs(value) > MAX_COUNT:
        return str(value)
    if isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"{name} is {value!r}, but a setting must be a number, text, a list or a dict")


def value_at(name: str, schedule: Callable[[float], float], remaining: float) -> float:
    value = np.asarray(schedule(remaining))
    if not (value.size == 1 and value.dtype.kind in "biuf" and 0 <= value.item() < math.inf):
        raise ValueError(f"the schedule of {name} gives {value} for {remaining}")
    return float(value.item())


def tabulate(name: str, schedule: Callable[[float], float]) -> Any:
    """A function of the remaining progress as data, so that it can be saved."""
    places, known = np.linspace(0, 1, _TABLE_POINTS), {}
    for remaining in places.tolist():
        # One such as 1 / remaining has no value at the end, and takes its neighbour's there.
        with suppress(ArithmeticError, ValueError):
            known[remaining] = value_at(name, schedule, remaining)
    values = np.interp(places, list(known), list(known.values()))[::-1]
    line = np.linspace(values[0], values[-1], _TABLE_POINTS)
    if not np.allclose(values, line, rtol=0, atol=1e-12 * np.abs(values).max()):
        return values.tolist()
    start, end = values[[0, -1]].tolist()
    return start if start == end else {"start": start, "end": end}


@dataclass(frozen=True)
class SavedSchedule:
    """A line or a table of a run file's, as a function of the remaining progress."""

    data: Any

    def __call__(self, progress_remaining: float) -> float:
        if isinstance(self.data, dict):
            return LinearSchedule(**self.data)(progress_remaining)
        places = np.linspace(0, 1, len(self.data))
        return float(np.interp(1 - progress_remaining, places, self.data))


def _net_arch(arch: Any) -> Any:
    """Also takes a table that leaves a network out, and the older list that ends in a table."""
    if isinstance(arch, list | tuple) and arch and isinstance(arch[-1], Mapping):
        arch = {"shared": arch[:-1], **arch[-1]}
    if isinstance(arch, Mapping):
        return {"pi": [], "qf" if "qf" in arch else "vf": [], **arch}
    return arch


def _replay_kind(buffer_class: Any) -> str | None:
    if buffer_class is None:
        return None
    # A subclass's own methods would never be called.
    if isinstance(buffer_class, type) and "_kind" in vars(buffer_class):
        return str(vars(buffer_class)["_kind"])
    raise TypeError(
        f"replay_buffer_class={buffer_class!r} is not supported, as replay is in Rust: "
        "use tolman.HerReplayBuffer or one of the classes in tolman.buffers"
    )
