"""Tests an environment by playing it."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from .. import _goals, _native
from ._old_gym import reset_outcome, step_refusal
from .vec_env._batches import Space, map_leaves
from .vec_env._core import MASK, has_mask
from .vec_env.dummy_vec_env import Env, not_an_env
from .vec_env.vec_action_masks import OBSERVATION, checked_mask, with_masks


def check_env(env: Env, warn: bool = True, skip_render_check: bool = True) -> None:
    """Plays random actions for up to 10,000 steps or 3 seconds, and raises on what is wrong.

    They obey an action mask in the observation, or else `action_masks()`.

    A broken API, an observation outside its space, a faulty mask, a reward that is not finite and
    one that `compute_reward` does not repeat are an `AssertionError`. The environment's own
    exceptions pass through. With `warn`, what tends to spoil training gives a warning.
    """
    _require(isinstance(env, gymnasium.Env), not_an_env(env, "a gymnasium.Env"))
    for name in ("observation_space", "action_space"):
        is_space = isinstance(getattr(env, name, None), gymnasium.Space)
        _require(is_space, f"the environment's {name} must be one of gymnasium.spaces")
    parameters = inspect.signature(env.unwrapped.reset).parameters.values()
    takes_seed = any(one.name == "seed" or one.kind is one.VAR_KEYWORD for one in parameters)
    _require(
        takes_seed,
        "reset must take a seed, unlike in the old Gym API: def reset(self, seed=None, options=None)",
    )

    errors, advice = _native.survey_env(_Checked(env))
    _require(not errors, "\n".join(errors))
    for text in advice if warn else ():
        warnings.warn(text, stacklevel=2)
    if not skip_render_check and env.render_mode is not None:
        picture = env.render()
        is_picture = getattr(picture, "ndim", 0) == 3
        _require(is_picture or env.render_mode != "rgb_array", "render must return an RGB array")


def _require(holds: bool, message: object) -> None:
    if not holds:
        raise AssertionError(str(message))


def _check_keys(space: Space, obs: Any, path: str = "") -> None:
    """Training would pass over what lies outside the space."""
    if isinstance(space, gymnasium.spaces.Dict) and isinstance(obs, Mapping):
        extra = [f"{path}{key}" for key in obs if key not in space.spaces]
        _require(not extra, f"the observation has the keys {extra}, which its space lacks")
        for key in obs:
            _check_keys(space[key], obs[key], f"{path}{key}.")
    elif isinstance(space, gymnasium.spaces.Tuple) and isinstance(obs, tuple | list):
        for index, (subspace, part) in enumerate(zip(space, obs, strict=False)):
            _check_keys(subspace, part, f"{path}{index}.")


class _Checked:
    """Checks the Python side of each call. Rust checks the numbers."""

    def __init__(self, env: Env) -> None:
        self.env, self.seed = env, 0
        self.observation_space, self.action_space = env.observation_space, env.action_space
        keys = getattr(env.observation_space, "spaces", ())
        self.has_goal = all(key in keys for key in _goals.GOAL_KEYS) and env.has_wrapper_attr(
            "compute_reward"
        )
        masks = env.has_wrapper_attr("action_masks") and env.get_wrapper_attr("action_masks")
        asks = callable(masks) and not has_mask(env.observation_space)
        self.mask_width = _native.mask_width(env.action_space) if asks else 0
        if self.mask_width:
            self.observation_space = with_masks(env.observation_space, self.mask_width)

    def _with_mask(self, result: Any) -> Any:
        _check_keys(self.env.observation_space, result[0])
        if not self.mask_width:
            return result
        given = self.env.get_wrapper_attr("action_masks")()
        try:
            mask = checked_mask(given, self.action_space, self.mask_width)
        except ValueError as error:
            raise AssertionError(str(error)) from None
        return {MASK: mask, OBSERVATION: result[0]}, *result[1:]

    def reset(self) -> Any:
        result = self.env.reset(seed=self.seed)
        self.seed += 1
        try:
            reset_outcome(self.env, lambda: result, {})
        except TypeError as refusal:
            raise AssertionError(str(refusal)) from None
        return self._with_mask(result)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        fits = isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], dict)
        _require(fits, step_refusal(self.env, result))
        obs, reward, terminated, truncated, info = result
        for name, flag in (("terminated", terminated), ("truncated", truncated)):
            _require(flag in (True, False), f"{name} must be True or False, but is {flag!r}")
        if self.has_goal:
            space = self.env.observation_space
            pair = map_leaves(lambda _path, _leaf, x: np.stack([x, x]), space, obs)
            achieved, desired = (pair[key] for key in _goals.GOAL_KEYS)
            rule = self.env.get_wrapper_attr("compute_reward")
            again, _ = _goals.ask("compute_reward", rule, achieved, desired, [info, info])
            _require(
                np.allclose(again, np.asarray(reward), atol=1e-6),
                f"compute_reward gives {again!r} for two copies of a step whose reward is {reward}",
            )
        return self._with_mask(result)
