"""Environments stepped one after another in this process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np

from .._old_gym import reset_outcome, step_refusal
from ._are_games import ONLY_FOR_MODELS, are_games
from ._batches import Space, conform, empty_batch, set_row, snapshot, split_actions
from ._core import (
    MASK,
    TERMINAL,
    TRUNCATED,
    Info,
    VecEnv,
    VecEnvIndices,
    VecEnvObs,
    VecEnvStepReturn,
)
from ._episode import Tape, is_simulator, restore_episode, save_episode

Env = gymnasium.Env[Any, Any]
#: One environment's observation, reward, done and info.
Row = tuple[Any, Any, bool, Info]


class DummyVecEnv(VecEnv):
    """Steps the environments that `env_fns` make, in turn. They are in `envs`."""

    #: The number by which errors name the first.
    _first = 0

    def __init__(self, env_fns: Iterable[Callable[[], Env]]) -> None:
        self.envs = [make() for make in check_factories(env_fns)]
        for env in self.envs:
            if not isinstance(env, gymnasium.Env):
                raise not_an_env(env, "a gymnasium.Env")
        if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
            raise ValueError(
                "two of the functions returned the same environment; each must make a new one"
            )
        pairs = [(env.observation_space, env.action_space) for env in self.envs]
        super().__init__(len(self.envs), *common_spaces(pairs))
        self._tapes: dict[int, Tape] = {}

    def reset(self) -> VecEnvObs:
        """Starts an episode in every environment, and returns the first observations."""
        self._take_over(env.unwrapped for env in self.envs)
        return _gather_obs(self, self._reset_rows())

    def step_wait(self) -> VecEnvStepReturn:
        """Takes the actions given to `step_async`."""
        actions = split_actions(self.action_space, self._actions, self.num_envs)
        self._moves += 1
        return _gather_step(self, self._step_rows(actions))

    def close(self) -> None:
        """Closes every environment."""
        for env in self.envs:
            env.close()

    def _apply(self, function: Callable[[Any], Any], indices: VecEnvIndices) -> list[Any]:
        return [function(self.envs[index]) for index in self._get_indices(indices)]

    def _save_episodes(self) -> list[Any]:
        return [save_episode(env, self._player(index)) for index, env in enumerate(self.envs)]

    def _restore_episodes(self, saved: list[Any]) -> None:
        self._take_over(env.unwrapped for env in self.envs)
        self._load_tapes()
        for index, (env, episode) in enumerate(zip(self.envs, saved, strict=True)):
            restore_episode(env, self._player(index), episode)
        self._take_starts()

    def _load_tapes(self) -> None:
        # Anew each time, since a script may have replaced or wrapped one of `envs`.
        self._tapes = {index: Tape(env) for index, env in enumerate(self.envs) if is_simulator(env)}

    def _reset_rows(self) -> Iterator[Any]:
        """Resets each environment in turn, and yields its observation uncopied."""
        self._load_tapes()
        for index, (seed, options) in enumerate(zip(*self._take_starts(), strict=True)):
            yield self._reset_one(index, seed=seed, **({"options": options} if options else {}))

    def _step_rows(self, actions: Sequence[Any]) -> Iterator[Row]:
        """Steps each environment in turn. A row's observation lasts until the next is asked for.

        The learner calls this at every step, in place of `step`.
        """
        for index, env in enumerate(self.envs):
            result = self._player(index).step(actions[index])
            try:
                obs, reward, terminated, truncated, info = result
                # A new dict, because the environment may use its own again.
                info = {**info, TRUNCATED: False}
            except (TypeError, ValueError):
                raise step_refusal(env, result) from None
            if terminated or truncated:
                info = snapshot(info)
                info[TRUNCATED] = not terminated
                has_masks = not terminated and env.has_wrapper_attr("action_masks")
                if has_masks and callable(masks := env.get_wrapper_attr("action_masks")):
                    # A target bootstraps from what was allowed here, which the reset forgets.
                    info[MASK] = np.array(masks())
                info[TERMINAL] = conform(self.observation_space, obs)
                yield self._reset_one(index), snapshot(reward), True, info
            else:
                yield obs, reward, False, info

    def _player(self, index: int) -> Env | Tape:
        """An environment, or the tape that plays and records it."""
        tape = self._tapes.get(index)
        return tape if tape is not None and tape.env is self.envs[index] else self.envs[index]

    def _reset_one(self, index: int, **arguments: Any) -> Any:
        obs, info = reset_outcome(self.envs[index], self._player(index).reset, arguments)
        self.reset_infos[index] = snapshot(info)
        return obs


def not_an_env(thing: Any, expected: str) -> TypeError:
    """The error for something that was given in place of an environment."""
    kind = type(thing)
    message = f"expected {expected}, but got {kind.__module__}.{kind.__qualname__}"
    if any(base.__module__.split(".")[0] == "gym" for base in kind.__mro__):
        message += ", which comes from the old gym package: port it to Gymnasium or use Shimmy"
    elif are_games(thing):
        message += f": {ONLY_FOR_MODELS}"
    return TypeError(message)


def check_factories(env_fns: Iterable[Callable[[], Env]]) -> list[Callable[[], Env]]:
    """The functions as a list, if there is at least one and all can be called."""
    factories: list[Any] = list(env_fns) if isinstance(env_fns, Iterable) else [None]
    if not factories:
        raise ValueError("a vector environment needs at least one environment")
    if not all(map(callable, factories)):
        raise TypeError("env_fns must be a list of functions, such as [lambda: gym.make(ID)]")
    return factories


def common_spaces(pairs: Sequence[tuple[Space, Space]]) -> tuple[Space, Space]:
    """The observation and action spaces that all environments have."""
    for index, pair in enumerate(pairs):
        for name, first, own in zip(("observation", "action"), pairs[0], pair, strict=True):
            if own is not first and own != first:
                raise ValueError(
                    f"environment {index} has the {name} space {own}, but environment 0 has {first}"
                )
    return pairs[0]


def _gather_obs(env: DummyVecEnv, rows: Iterable[Any]) -> VecEnvObs:
    """A batch of observations, each copied before the next is asked for."""
    batch = empty_batch(env.observation_space, env.num_envs)
    for index, obs in enumerate(rows):
        try:
            set_row(env.observation_space, batch, index, obs)
        except ValueError as error:
            raise ValueError(f"observation of environment {env._first + index}: {error}") from None
    return batch


def _gather_step(env: DummyVecEnv, rows: Iterable[Row]) -> VecEnvStepReturn:
    """One step's rows as batches."""
    rewards, dones, infos = np.zeros(env.num_envs), np.zeros(env.num_envs, dtype=bool), []

    def observations() -> Iterator[Any]:
        for index, (obs, reward, done, info) in enumerate(rows):
            dones[index] = done
            try:
                rewards[index] = float(np.asarray(reward).item())
            except (TypeError, ValueError):
                name = f"environment {env._first + index}"
                raise TypeError(f"{name}'s reward {reward!r} is no number") from None
            infos.append(snapshot(info))
            yield obs

    return _gather_obs(env, observations()), rewards, dones, infos
