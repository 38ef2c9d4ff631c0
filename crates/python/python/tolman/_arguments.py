"""Which settings an algorithm has, and their defaults. Rust alone knows both."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from . import _native


class _Default:
    def __repr__(self) -> str:
        return "<default>"


#: In a constructor's signature, it leaves the setting as Rust has it.
DEFAULT: Any = _Default()
#: The attributes that only Python knows. A file keeps them under a label.
OWN_ATTRIBUTES = ("verbose", "tensorboard_log")

# The tables within `[params]` that make another algorithm. Its arguments are their keys.
_INNER_TABLES = ("task_embedding", "vtrace")
# Keys of `[params]` that Python gives otherwise: to `learn`, key by key, and under another name.
_NO_ARGUMENTS = ("log_interval", *_INNER_TABLES, "qf_learning_rate")


@cache
def defaults(algo: str) -> Mapping[str, Any]:
    """The run file of an algorithm for which nothing was set."""
    return _native.default_settings(algo)


def table_of(algo: str, name: str) -> tuple[str, ...]:
    """The path of the table in which a run file has an argument."""
    inner = (("params", table) for table in _INNER_TABLES if table in defaults(algo)["params"])
    return next((path for path in inner if _has_key(algo, path, name)), ("params",))


def table_at(settings: Mapping[str, Any], path: tuple[str, ...]) -> Mapping[str, Any]:
    return table_at(settings[path[0]], path[1:]) if path else settings


def value_of(settings: Mapping[str, Any], name: str) -> Any:
    """An argument as a run file has it, or None if it is turned off."""
    value = table_at(settings, table_of(settings["algo"], name)).get(name)
    return None if value == "none" else value


def is_setting(algo: str, name: str) -> bool:
    # A run file takes other spellings too, under which the value could not be read back.
    is_plain = name.isidentifier() and name.islower()
    return is_plain and name not in _NO_ARGUMENTS and _has_key(algo, table_of(algo, name), name)


@cache
def is_schedule(algo: str, table: tuple[str, ...], name: str) -> bool:
    return _native.is_schedule(algo, ".".join(table), name)


@cache
def _has_key(algo: str, table: tuple[str, ...], name: str) -> bool:
    # A run file leaves out what is turned off.
    is_written = name in table_at(defaults(algo), table)
    return is_written or _native.is_optional(algo, ".".join(table), name)


def show_defaults(constructor: Callable[..., None], algo: str) -> None:
    """Lets `help` and `inspect` see the value that each `DEFAULT` stands for."""
    signature = inspect.signature(constructor)
    parameters = [
        one.replace(default=value_of(defaults(algo), name)) if one.default is DEFAULT else one
        for name, one in signature.parameters.items()
    ]
    vars(constructor)["__signature__"] = signature.replace(parameters=parameters)
