"""How a model holds its environments.

Normalisation and frame stacking happen inside the model, so that they are saved with it. The
wrappers that ask for them are taken off, and the model steps what is left.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _native
from ._settings import Settings, plain
from .common.monitor import Monitor
from .common.running_mean_std import RunningMeanStd
from .common.vec_env import (
    BuiltinVecEnv,
    DummyVecEnv,
    VecEnv,
    VecFrameStack,
    VecNormalize,
    unwrap_vec_normalize,
)
from .common.vec_env.vec_normalize import keep


def reset(env: VecEnv, seeds: list[int]) -> Any:
    """What Rust calls to start episodes. Seeds that were asked for by name come before the run's."""
    innermost = env.unwrapped
    asked = getattr(innermost, "_seeds", [None] * len(seeds))
    innermost._seeds = [own if one is None else one for one, own in zip(asked, seeds, strict=True)]
    return env.reset()


class Environments:
    """The environments that a model was given, and the part of them that it steps."""

    def __init__(self, env: VecEnv, policy: _native.Policy | None = None) -> None:
        """Takes off what a new model will do itself, or what a trained `policy` does."""
        self.outer = env
        self.frame_stack = 1 if policy is None else policy.frame_stack
        self.normalize: VecNormalize | None = None
        if (
            type(env) is VecFrameStack
            and env.is_standard
            and (policy is None or env.n_stack == policy.frame_stack)
        ):
            self.frame_stack, env = env.n_stack, env.venv
        if (
            type(env) is VecNormalize
            and env.is_standard
            and (policy is None or policy.normalizes or not env.norm_obs)
        ):
            self.normalize, env = env, env.venv
        self.inner = env
        self._innermost = env.unwrapped
        self._moves = self._count_moves()

    @property
    def native(self) -> Any:
        """What Rust steps."""
        return self.inner._envs if type(self.inner) is BuiltinVecEnv else self.inner

    def warn_of_hidden_normalizer(self) -> None:
        if unwrap_vec_normalize(self.inner) is not None:
            warnings.warn(
                "this VecNormalize is not saved with the model, and `predict` needs observations "
                "that it has normalised. A new model takes over one that is the outermost wrapper "
                "or directly under VecFrameStack, and has the default norm_obs_keys",
                stacklevel=4,
            )

    def were_moved(self) -> bool:
        """Whether anything has reset or stepped them since `note_moves`."""
        return self._count_moves() != self._moves

    def note_moves(self) -> None:
        self._moves = self._count_moves()

    def _count_moves(self) -> int:
        return getattr(self._innermost, "_moves", 0)

    def settings(self) -> Settings:
        """The name under which the `tolman` command can make them, or an empty one."""
        if type(self.inner) is BuiltinVecEnv:
            return {"env": self.inner.name, "env_kwargs": self.inner.kwargs}
        unnamed: Settings = {"env": "", "env_kwargs": {}}
        if type(self.inner) is not DummyVecEnv:
            return unnamed
        env = self.inner.envs[0]
        spec = (env.env if isinstance(env, Monitor) else env).spec
        if spec is None or spec.additional_wrappers:
            return unnamed
        kwargs = {**spec.kwargs, "max_episode_steps": spec.max_episode_steps, "render_mode": None}
        try:
            kwargs = plain("", {key: value for key, value in kwargs.items() if value is not None})
        except TypeError:
            return unnamed
        return {"env": f"gym:{spec.id}", "env_kwargs": kwargs}

    def normalize_settings(self, own: Settings) -> Settings:
        """A run file's `normalize`: the model's `own`, changed as the wrapper asks."""
        wrapper = self.normalize
        if wrapper is None:
            return own
        names = ("clip_obs", "clip_reward", "gamma", "epsilon")
        return {
            # A policy that has learned on normalised observations cannot do without.
            "obs": own.get("obs", bool(wrapper.norm_obs)),
            "reward": bool(wrapper.norm_reward),
            **{name: float(getattr(wrapper, name)) for name in names},
        }

    def fetch_statistics(self, model: _native.Model, only_unused: bool = False) -> None:
        """Copies the model's statistics to the wrapper."""
        for moments, own in self._pairs(model):
            if not only_unused or (np.all(moments.mean == 0) and np.all(moments.var == 1)):
                moments.mean, moments.var, moments.count = own

    @contextmanager
    def lending_statistics(self, model: _native.Model) -> Iterator[None]:
        """Lets the model move the wrapper's statistics, which can be read there meanwhile."""
        wrapper = self.normalize
        if wrapper is None:
            model.freeze_statistics(False)
            yield
            return
        self.fetch_statistics(model, only_unused=True)
        model.set_statistics(
            [
                (mean, var, moments.count)
                for moments, _ in self._pairs(model)
                for mean, var in zip(np.ravel(moments.mean), np.ravel(moments.var), strict=True)
            ]
        )

        def refresh() -> None:
            self.fetch_statistics(model)
            step = model.latest_step()
            wrapper.old_obs, wrapper.old_reward = step["new_obs"], step["rewards"]

        wrapper._refresh = refresh
        try:
            yield
        finally:
            wrapper._refresh = keep
            refresh()

    def _pairs(self, model: _native.Model) -> list[tuple[RunningMeanStd, Any]]:
        """Each of the wrapper's statistics that the model has too, with the model's."""
        if self.normalize is None:
            return []
        observed, returns = model.statistics()
        by_path = self.normalize._obs_rms
        pairs = [(by_path[path] if path else by_path, own) for path, own in observed]
        return pairs if returns is None else [*pairs, (self.normalize._ret_rms, returns)]
