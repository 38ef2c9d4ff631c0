"""Games of several agents, as a script gives them and as a model holds them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from ... import _native
from ..._settings import Settings
from ._are_games import ONLY_FOR_MODELS, is_pettingzoo
from ._core import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
from ._named_games import PETTINGZOO, make_games
from ._pettingzoo import Adaptor, adapt

#: The tables of a run file that say who plays.
TABLES = ("agents", "self_play")


class Games:
    """Some games of one kind."""

    _holds_games = True

    def __init__(self, given: Any) -> None:
        each = list(given) if isinstance(given, list | tuple) else [given]
        self.count = len(each)
        #: That under which the `tolman` command can make them, or an empty one.
        self.name = each[0] if isinstance(each[0], str) else ""
        #: There are none for built-in games.
        self.adaptors: list[Adaptor] = []
        if not all(one == self.name if self.name else is_pettingzoo(one) for one in each):
            raise TypeError("a list of games must hold PettingZoo environments, or repeat one name")
        if self.name.startswith(PETTINGZOO):
            self.adaptors = make_games(self.name, self.count, {})
        elif not self.name:
            if len(set(map(id, each))) < self.count:
                raise ValueError("the list has one environment twice: make one for each game")
            self.adaptors = list(map(adapt, each))


def as_games(env: Any) -> Games:
    """The games that anything for which `are_games` holds stands for."""
    if isinstance(env, GameVecEnv):
        return env.games
    return env if isinstance(env, Games) else Games(env)


@dataclass(frozen=True)
class Players:
    """Those who do not learn, and whom a name does not suffice to find."""

    #: Policies and functions, by the name of a group or an agent.
    given: dict[str, Any] = field(default_factory=dict)
    #: The policy file of a run's folder, beside which that keeps copies of its players.
    beside: Path | None = None


class GameVecEnv(VecEnv):
    """Stands for a model's games. It has the first learner's spaces, and a row for each agent."""

    _holds_games = True

    def __init__(self, games: Games, settings: Settings, players: Players) -> None:
        """`settings` has the algorithm and any of the `TABLES`."""
        self.games, self.players = games, players
        own = {"env": games.name, "env_kwargs": {}, "n_envs": games.count}
        self.seating = _native.Seating(
            settings | own, games.adaptors, players.given, players.beside
        )
        spelt_out = self.seating.settings()
        self.settings = own | {name: spelt_out[name] for name in TABLES if name in spelt_out}
        super().__init__(self.seating.rows, *self.seating.spaces)

    def whereabouts(self) -> list[Any]:
        """Changes when anything is seen to have moved the games."""
        return [adaptor.whereabouts() for adaptor in self.games.adaptors]

    def reset(self) -> VecEnvObs:
        """Refuses: only a model can."""
        _refuse()

    def step_wait(self) -> VecEnvStepReturn:
        """Refuses: only a model can."""
        _refuse()

    def close(self) -> None:
        """Closes the environments."""
        for adaptor in self.games.adaptors:
            adaptor.close()

    def _apply(self, function: Callable[[Any], Any], indices: VecEnvIndices) -> list[Any]:
        raise AttributeError(ONLY_FOR_MODELS)


def _refuse() -> NoReturn:
    raise ValueError(ONLY_FOR_MODELS)
