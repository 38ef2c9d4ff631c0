"""The games that a name such as `pettingzoo:mpe2.simple_spread_v4` stands for."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ._are_games import is_pettingzoo
from ._pettingzoo import Adaptor, adapt

PETTINGZOO = "pettingzoo:"
#: The parts of PettingZoo that can be named without it.
_FAMILIES = ("atari.", "butterfly.", "classic.", "sisl.")
#: The command imports these on the word of a policy file.
_TRUSTED = ("pettingzoo.", "mpe2.")


def make_games(name: str, count: int, kwargs: dict[str, Any]) -> list[Adaptor]:
    """`count` of a module's `parallel_env` if that works, or else of its `env`."""
    path = name.removeprefix(PETTINGZOO)
    path = f"pettingzoo.{path}" if path.startswith(_FAMILIES) else path
    with _search_path(has_working_directory=not path.startswith(_TRUSTED)):
        module = _import(path)
        makers = [getattr(module, one) for one in ("parallel_env", "env") if hasattr(module, one)]
        if not makers:
            raise ValueError(f"the module {path} has neither `parallel_env` nor `env`")
        for make in makers[:-1]:
            # Some games in turns have one that only refuses. A true fault will recur.
            with suppress(Exception):
                return [_made(make, kwargs) for _ in range(count)]
        return [_made(makers[-1], kwargs) for _ in range(count)]


def _made(make: Any, kwargs: dict[str, Any]) -> Adaptor:
    if not is_pettingzoo(env := make(**kwargs)):
        raise TypeError(f"the module made a {type(env).__name__}, not a PettingZoo environment")
    return adapt(env)


def _import(path: str) -> ModuleType:
    try:
        return import_module(path)
    except ModuleNotFoundError as error:
        missing = error.name or ""
        if path.startswith("pettingzoo.") and not missing.startswith("pettingzoo."):
            package = f"'pettingzoo[{path.split('.')[1]}]'"
        elif missing in ("pettingzoo", "mpe2"):
            package = missing
        else:
            raise
        raise ModuleNotFoundError(f"{error}: run `pip install {package}`") from error


@contextmanager
def _search_path(has_working_directory: bool) -> Iterator[None]:
    """Lets a user's own module lie in the working directory, or keeps all that lies there out."""
    if has_working_directory:
        # It stays, as the module may import its neighbours later.
        sys.path += [] if "" in sys.path else [""]
        yield
        return
    before, here = sys.path[:], Path.cwd().resolve()
    if here != Path(__file__).resolve().parents[3]:  # where the packages are installed
        sys.path[:] = [entry for entry in before if Path(entry).resolve() != here]
    try:
        yield
    finally:
        sys.path[:] = before
