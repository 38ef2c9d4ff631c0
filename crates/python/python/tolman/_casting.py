"""The arguments `agents` and `self_play` as a run file's tables, and the players that it cannot hold."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from ._networks import as_dict
from ._settings import Settings, plain
from .common.policies import Policy
from .common.vec_env import VecEnv, as_vec_env
from .common.vec_env._are_games import are_games
from .common.vec_env._games import TABLES, GameVecEnv, Players, as_games

#: What a run file has in the place of a player that is an object.
_OBJECT = "<given in Python>"


def vec_env_for(
    env: Any, settings: Settings, players: Players, arguments: Mapping[str, Any] | None = None
) -> VecEnv:
    """What a model of these settings holds for `env`. `arguments` change who plays in games."""
    arguments = arguments or {}
    if not are_games(env):
        if arguments:
            raise TypeError(
                f"only a game of several agents takes {' or '.join(arguments)}. Other environments "
                "are normalised by VecNormalize, and stacked by VecFrameStack"
            )
        return as_vec_env(env)
    return seated(env, settings, players, arguments)


def seated(
    env: Any, settings: Settings, players: Players, arguments: Mapping[str, Any]
) -> GameVecEnv:
    """The same for what is known to be games."""
    tables = {name: settings[name] for name in ("algo", *TABLES) if name in settings}
    changes = as_dict("agents", arguments.get("agents"))
    given = {
        str(name): one for name, one in as_dict("players", changes.pop("players", None)).items()
    }
    if "groups" in changes:
        changes["groups"] = {
            group: [str(one) for one in members] if isinstance(members, list | tuple) else members
            for group, members in as_dict("groups", changes["groups"]).items()
        }
    # Unlike the command, a script gets self-play only by asking for it.
    agents = {"shared": True} | tables.get("agents", {}) | plain("agents", changes)
    names = agents["players"] = dict(agents.get("players", {}))
    objects = {name: one for name, one in players.given.items() if name not in given}
    for name, one in given.items():
        if isinstance(one, str | os.PathLike):
            names[name] = os.fspath(one)
        else:
            names[name], objects[name] = _OBJECT, _player(name, one)
    if missing := [name for name in names if names[name] == _OBJECT and name not in objects]:
        raise ValueError(
            f"the players of {missing} were objects, which no file holds: give them again, as in "
            f"load(path, env, agents=dict(players={{{missing[0]!r}: ...}}))"
        )

    self_play = arguments.get("self_play")
    if self_play is False:
        tables.pop("self_play", None)
    elif self_play is not None:
        own = {} if self_play is True else plain("self_play", as_dict("self_play", self_play))
        tables["self_play"] = tables.get("self_play", {}) | own
    players = Players(objects, None if given else players.beside)
    return GameVecEnv(as_games(env), tables | {"agents": agents}, players)


def for_new_model(settings: Settings, games: GameVecEnv, arguments: Mapping[str, Any]) -> Settings:
    """`settings` with what wrappers would ask for elsewhere, and with what only critics read."""
    normalize = plain("normalize", arguments.get("normalize", {}))
    if isinstance(normalize, bool):
        normalize = {"obs": normalize, "reward": normalize}
    policy = dict(settings["policy"])
    if hidden := games.seating.settings()["policy"].get("critic_only_keys"):
        policy["critic_only_keys"] = hidden
    frame_stack = plain("frame_stack", arguments.get("frame_stack", 1))
    return settings | {"policy": policy, "normalize": normalize, "frame_stack": frame_stack}


def _player(name: str, given: Any) -> Any:
    """A model or a policy as it is now, or a function in a form that can be weakly referred to."""
    policy = getattr(given, "policy", given)
    if isinstance(policy, Policy):
        return policy._latest()
    if not callable(given):
        raise TypeError(
            f"the player of {name!r} is a {type(given).__name__}, but must be 'random', a path, a "
            "policy, a model or a function from an observation to an action"
        )
    return partial(given)
