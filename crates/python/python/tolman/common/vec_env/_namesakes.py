"""Stable-Baselines3's own classes, which a script may mix with ours."""

import sys

import gymnasium


def namesake(ours: type) -> type | None:
    """SB3's class of the same module and name, if the script has imported it."""
    package, _, rest = ours.__module__.partition(".")
    module = sys.modules.get(f"stable_baselines3.{rest}") if package == "tolman" else None
    return getattr(module, ours.__name__, None)


def either(ours: type) -> tuple[type, ...]:
    """A class, and any namesake of it."""
    theirs = namesake(ours)
    return (ours,) if theirs is None else (ours, theirs)


def layers(env: object) -> list[object]:
    """A Gymnasium environment's wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]
