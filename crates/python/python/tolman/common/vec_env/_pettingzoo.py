"""Either of PettingZoo's APIs in the one form that Rust steps. Nothing here imports PettingZoo."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np

from ... import _native
from ._batches import Space
from ._core import MASK, has_mask
from .vec_action_masks import OBSERVATION, checked_mask, with_masks

#: What came of a step, with each agent as its index: those who act next and what they see, the
#: rewards, and those who left, with any last observation and whether they were terminated.
Turn: TypeAlias = tuple[list[tuple[int, Any]], list[tuple[int, Any]], list[tuple[int, Any, bool]]]

#: The adaptor that last reset an environment, by the `id` of that environment.
_users: "weakref.WeakValueDictionary[int, Adaptor]" = weakref.WeakValueDictionary()


def adapt(env: Any) -> "Adaptor":
    return _InTurns(env) if hasattr(env, "observe") else _AtOnce(env)


@dataclass
class Seat:
    """An agent as Rust sees it."""

    index: int
    name: str
    observation_space: Space
    action_space: Space
    #: The width of a mask that could come in its infos, or 0 if it can use none from there.
    mask_width: int


class _Seats(dict[Hashable, Seat]):
    def __missing__(self, agent: Hashable) -> NoReturn:
        raise ValueError(f"the agent {agent!r} is not among the possible_agents, {list(self)}")


class Adaptor(ABC):
    """One environment. Making it resets that, as only then do its infos show any masks."""

    def __init__(self, env: Any) -> None:
        self.env, self._resets = env, 0
        infos = self._reset(0)[1]
        if not (agents := list(getattr(env, "possible_agents", None) or ())):
            raise ValueError(
                f"{env} has no possible_agents: list every agent that can ever take part there"
            )
        self._lifts_masks = any(_mask_of(infos, agent) is not None for agent in agents)
        self._seats = _Seats({one: self._seat(index, one) for index, one in enumerate(agents)})
        self.seats = list(self._seats.values())
        self.state_space = getattr(env, "state_space", None)
        self.frames_per_second = float(getattr(env, "metadata", {}).get("render_fps") or 30)
        self.may_replay = bool(getattr(env, "is_simulator", True))
        _users[id(env)] = self

    def _seat(self, index: int, agent: Hashable) -> Seat:
        observations, actions = self.env.observation_space(agent), self.env.action_space(agent)
        width = 0 if has_mask(observations) else _native.mask_width(actions)
        if width and self._lifts_masks:
            observations = with_masks(observations, width)
        return Seat(index, str(agent), observations, actions, width)

    def reset(self, seed: int) -> Turn:
        _users[id(self.env)] = self
        self._resets += 1
        return self._first_turn(*self._reset(seed))

    @abstractmethod
    def _reset(self, seed: int) -> tuple[Any, Any]:
        """Returns any observations, and the infos."""

    @abstractmethod
    def _first_turn(self, observations: Any, infos: Any) -> Turn: ...

    @abstractmethod
    def step(self, actions: list[Any]) -> Turn:
        """Takes an action for each of those who act, in the order of the latest turn."""

    def state(self) -> Any:
        return self.env.state()

    def render(self, mode: str) -> Any:
        return self.env.render() if getattr(self.env, "render_mode", None) == mode else None

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def whereabouts(self) -> Any:
        """Changes when an adaptor resets the environment, or a script plays a game out in it."""
        return _users.get(id(self.env)) is self, self._resets, list(self.env.agents)

    def _seen(self, agent: Hashable, obs: Any, infos: Any) -> tuple[int, Any]:
        """An agent's index, and its observation with any mask from its info."""
        seat = self._seats[agent]
        if not seat.mask_width or obs is None:
            return seat.index, obs
        mask = _mask_of(infos, agent)
        if self._lifts_masks:
            return seat.index, {MASK: _as_row(mask, seat), OBSERVATION: obs}
        if mask is not None:
            raise ValueError(
                f"infos[{agent!r}] has an {MASK}, but no info had one after `reset`: give one "
                "there too, so that the policy is made to obey them"
            )
        return seat.index, obs

    def _by_index(self, rewards: Mapping[Hashable, Any]) -> list[tuple[int, Any]]:
        return [(self._seats[agent].index, reward) for agent, reward in rewards.items()]


def _mask_of(infos: Any, agent: Hashable) -> Any:
    info = infos.get(agent) if infos else None
    return info.get(MASK) if info else None


def _as_row(mask: Any, seat: Seat) -> Any:
    if mask is None:
        return np.ones(seat.mask_width, np.int8)
    # Gymnasium has one array for each of a MultiDiscrete's choices.
    entries = np.hstack(mask) if isinstance(mask, tuple) else mask
    return checked_mask(entries, seat.action_space, seat.mask_width)


class _AtOnce(Adaptor):
    """The parallel API."""

    def _reset(self, seed: int) -> tuple[Any, Any]:
        result = self.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError("a parallel environment's `reset` must return (observations, infos)")
        return result

    def _first_turn(self, observations: Any, infos: Any) -> Turn:
        return self._ask(list(self.env.agents), observations, infos), [], []

    def step(self, actions: list[Any]) -> Turn:
        acted = self._acting
        observations, rewards, terminations, truncations, infos = self.env.step(
            dict(zip(acted, actions, strict=True))
        )
        live = [
            one for one in self.env.agents if not (terminations.get(one) or truncations.get(one))
        ]
        ended = []
        for agent in acted if live != acted else ():
            if agent not in live:
                is_terminated = bool(terminations.get(agent) or not truncations.get(agent))
                ended.append((*self._seen(agent, observations.get(agent), infos), is_terminated))
        return self._ask(live, observations, infos), self._by_index(rewards), ended

    def _ask(self, agents: list[Hashable], observations: Any, infos: Any) -> list[tuple[int, Any]]:
        self._acting = agents
        return [self._seen(agent, observations.get(agent), infos) for agent in agents]


class _InTurns(Adaptor):
    """The AEC API. An agent leaves on the turn on which `last` would tell it so."""

    _is_state_read = False
    _last_state: Any = None

    def _reset(self, seed: int) -> tuple[Any, Any]:
        self.env.reset(seed=seed)
        return None, self.env.infos

    def _first_turn(self, observations: Any, infos: Any) -> Turn:
        return self._next_turn([])

    def step(self, actions: list[Any]) -> Turn:
        self.env.step(actions[0])
        return self._next_turn(self._by_index(self.env.rewards))

    def _next_turn(self, rewards: list[tuple[int, Any]]) -> Turn:
        """Steps those who have left, until someone must act."""
        env, state, self._last_state = self.env, None, None
        ended: list[tuple[int, Any, bool]] = []
        while env.agents:
            agent = env.agent_selection
            seen = self._seen(agent, env.observe(agent), env.infos)
            is_terminated = bool(env.terminations[agent])
            if not (is_terminated or env.truncations[agent]):
                return [seen], rewards, ended
            if any(index == seen[0] for index, *_ in ended):
                raise ValueError(
                    f"{agent!r} is done, but step(None) did not remove it from `agents`: call "
                    "`self._was_dead_step(action)` there"
                )
            if self._is_state_read and not ended:
                state = deepcopy(env.state())
            # The steps that follow may write into the same arrays.
            ended.append((seen[0], deepcopy(seen[1]), is_terminated))
            rewards += self._step_dead()
        # Once its agents are gone, an environment may have no state.
        self._last_state = state
        return [], rewards, ended

    def _step_dead(self) -> list[tuple[int, Any]]:
        """Returns what others gain by it. `rewards` may still hold those of the step before."""
        before = dict(self.env._cumulative_rewards)
        self.env.step(None)
        after = self.env._cumulative_rewards
        gains = {one: after[one] - before.get(one, 0) for one in self.env.agents}
        return self._by_index(gains)

    def state(self) -> Any:
        self._is_state_read = True
        return self.env.state() if self._last_state is None else self._last_state
