"""Bringing one Gymnasium environment back to the middle of an episode, with no pickle.

A simulator plays the episode's actions again. Any other environment may be a machine, so it is
never stepped: it hands over its state as plain data, or its episode starts anew.
"""

import hashlib
from importlib import import_module
from typing import Any

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from ... import _plain_data
from ..._atari import is_game
from ..monitor import Monitor
from ._batches import conform, map_leaves
from ._namesakes import either, layers

Env = gymnasium.Env[Any, Any]

#: An episode that goes on for longer is not kept.
_MOST_STEPS = 200_000
#: The wrappers that touch nothing but what they wrap.
_HARMLESS = ("gymnasium.wrappers.", "tolman.common.", "stable_baselines3.common.")


class NotRestored(Exception):
    """An environment did not return to its saved state."""


def is_simulator(env: Env) -> bool:
    """Whether stepping it is known to move nothing real."""
    for layer in layers(env):
        if (vouched := getattr(layer, "is_simulator", None)) is not None:
            return bool(vouched)
        if not _is_stock_layer(layer):
            return False
    return True


def is_stock(env: Env) -> bool:
    """Whether it is one of Gymnasium's own simulators or an Atari game, in harmless wrappers."""
    return all(map(_is_stock_layer, layers(env)))


def _is_stock_layer(layer: Any) -> bool:
    if isinstance(layer, gymnasium.Wrapper):
        # One with tasks switches between environments.
        return type(layer).__module__.startswith(_HARMLESS) and not hasattr(layer, "tasks")
    return type(layer).__module__.startswith("gymnasium.envs.") or is_game(layer)


class Tape:
    """How a simulator's episode began, and each action since.

    A game of several lives, or a trial, counts as one episode. None stands for a reset within it.
    """

    def __init__(self, env: Env) -> None:
        self.env = env
        self._emulator: Any = getattr(env.unwrapped, "ale", None) if is_game(env) else None
        self._lives: Any = next((one for one in layers(env) if hasattr(one, "was_real_done")), None)
        self._trials: Any = next((one for one in layers(env) if hasattr(one, "_goes_on")), None)
        self._start: tuple[dict[str, Any], Any, Any] | None = None
        self._actions: list[Any] = []
        self._latest: tuple[Any, Any] = None, None

    def reset(self, **arguments: Any) -> Any:
        has_lives = self._lives is not None and not self._lives.was_real_done
        goes_on = has_lives or (self._trials is not None and self._trials._goes_on)
        if not goes_on or arguments.get("seed") is not None:
            machine = self._emulator and self._emulator.cloneState(include_rng=True)
            self._start, self._actions = (arguments, _generator_state(self.env), machine), []
        else:
            self._actions.append(None)
        _renew_world(self.env.unwrapped)
        result = self.env.reset(**arguments)
        self._latest = result, None
        return result

    def step(self, action: Any) -> Any:
        if len(self._actions) >= _MOST_STEPS:
            self._start, self._actions = None, []
        self._actions.append(action)
        result = self.env.step(action)
        self._latest = None, result
        return result

    def save(self) -> dict[str, Any] | None:
        if self._start is None:
            return None
        arguments, generator, machine = self._start
        return {
            "arguments": arguments,
            "generator": generator,
            "emulator": machine and machine.serialize(),
            "actions": self._actions,
            "outcome": self._digest(),
        }

    def play(self, saved: dict[str, Any]) -> None:
        _set_generator_state(self.env, saved["generator"])
        if self._emulator is not None:
            self._emulator.restoreState(import_module("ale_py").ALEState(saved["emulator"]))
        if self._lives is not None:
            self._lives.was_real_done = True
        if self._trials is not None:
            self._trials._goes_on = False
        self.reset(**saved["arguments"])
        has_ended = False
        for action in saved["actions"]:
            if has_ended != (action is None):
                raise NotRestored("its episode ended elsewhere when it was played again")
            if action is None:
                self.reset()
            has_ended = action is not None and any(self.step(action)[2:4])
        if self._digest() != saved["outcome"]:
            raise NotRestored("its episode came out differently when it was played again")

    def _digest(self) -> str:
        """Sums up the latest observation, reward and generator."""
        started, stepped = self._latest
        space, digest = self.env.observation_space, hashlib.sha256()
        obs = conform(space, (started or stepped)[0])
        map_leaves(lambda _path, _leaf, array: digest.update(array.tobytes()), space, obs)
        digest.update(_plain_data.dumps([stepped and stepped[1], _generator_state(self.env)]))
        return digest.hexdigest()


def _renew_world(env: Any) -> None:
    """BipedalWalker keeps one Box2D world, whose order of contacts depends on all earlier episodes.

    LunarLander makes a new one at each reset by itself.
    """
    if type(env).__module__ == "gymnasium.envs.box2d.bipedal_walker":
        env._destroy()
        env.world = type(env.world)()


def save_episode(env: Env, player: Env | Tape) -> dict[str, Any] | None:
    """What `restore_episode` needs, as plain data, unless there is no way back."""
    kind = type(env.unwrapped).__name__
    if hasattr(env.unwrapped, "get_resume_state"):
        states = [_layer_state(layer) for layer in layers(env)]
        if all(state is not None for state in states):
            return {"class": kind, "layers": states, "generator": _generator_state(env)}
    played = player.save() if isinstance(player, Tape) else None
    return {"class": kind, **played} if played else None


def restore_episode(env: Env, player: Env | Tape, saved: dict[str, Any]) -> None:
    if saved["class"] != type(env.unwrapped).__name__:
        raise NotRestored(f"a {saved['class']} was saved")
    if "layers" in saved:
        _restore_layers(env, saved["layers"])
        _set_generator_state(env, saved["generator"])
    elif isinstance(player, Tape):
        player.play(saved)
    else:
        raise NotRestored("it is not known to be a simulator")


def _fields(layer: object) -> tuple[str, ...] | None:
    """The attributes in which a common wrapper keeps its place in an episode."""
    if type(layer) in either(Monitor):
        return "rewards", "needs_reset"
    known: dict[type, tuple[str, ...]] = {
        TimeLimit: ("_elapsed_steps",),
        OrderEnforcing: ("_has_reset",),
        PassiveEnvChecker: (),
    }
    return known.get(type(layer))


def _layer_state(layer: Any) -> list[Any] | None:
    if hasattr(layer, "get_resume_state"):
        return [type(layer).__name__, layer.get_resume_state()]
    fields = _fields(layer)
    return (
        None if fields is None else [type(layer).__name__, [getattr(layer, one) for one in fields]]
    )


def _restore_layers(env: Env, states: list[Any]) -> None:
    own: list[Any] = layers(env)
    if [type(layer).__name__ for layer in own] != [name for name, _ in states]:
        raise NotRestored("it was saved with other wrappers")
    for layer, (_, state) in zip(own, states, strict=True):
        if hasattr(layer, "get_resume_state"):
            layer.set_resume_state(state)
        elif type(layer) is PassiveEnvChecker:
            # It would compare its first step with a reset that it has not seen.
            vars(layer).update(checked_step=True, checked_data_reuse=True)
        else:
            vars(layer).update(zip(_fields(layer) or (), state, strict=True))


def _generator_state(env: Env) -> Any:
    return getattr(getattr(env.unwrapped.np_random, "bit_generator", None), "state", None)


def _set_generator_state(env: Env, state: Any) -> None:
    if state is not None:
        env.unwrapped.np_random.bit_generator.state = state
