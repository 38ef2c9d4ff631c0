"""Checks on what `reset` and `step` return, which name the old Gym API where they meet it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

_ADVICE = "as in the old Gym API: port it to Gymnasium's, or wrap it with Shimmy"


def step_refusal(env: Any, result: Any) -> TypeError:
    """The error for a result of `step` that is not five values."""
    message = f"{env}.step must return (obs, reward, terminated, truncated, info dict)"
    is_old = isinstance(result, tuple | list) and len(result) == 4
    return TypeError(f"{message}, but returns four values, {_ADVICE}" if is_old else message)


def reset_outcome(env: Any, reset: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """The observation and the info that `reset(**arguments)` gives for `env`."""
    try:
        result = reset(**arguments)
    except TypeError as error:
        parameters = inspect.signature(env.unwrapped.reset).parameters.values()
        if any(one.name == "seed" or one.kind is one.VAR_KEYWORD for one in parameters):
            raise
        raise TypeError(f"{env}.reset must take a seed, but takes none, {_ADVICE}") from error
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise TypeError(
            f"{env}.reset must return (obs, info dict). It may return the observation alone, {_ADVICE}"
        )
    return result
