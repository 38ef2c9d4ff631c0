"""How a model holds its environments.

Normalisation and frame stacking happen inside the model, so that they are saved with it. The
wrappers that ask for them are taken off, and the model steps what is left.
"""

import warnings
from typing import Any

from gymnasium.wrappers import TimeLimit

from . import _native
from ._atari import is_game
from ._observations import is_channels_last
from ._settings import Settings, plain
from .common.monitor import Monitor
from .common.vec_env import (
    BuiltinVecEnv,
    DummyVecEnv,
    RayVecEnv,
    VecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
)
from .common.vec_env._batches import is_image, leaves
from .common.vec_env._core import has_mask
from .common.vec_env._foreign import ForeignVecEnv
from .common.vec_env._games import GameVecEnv
from .common.vec_env._namesakes import either, layers
from .common.vec_env._sb3_wrappers import SharedVecNormalize
from .common.vec_env.base_vec_env import vec_wrappers
from .common.vec_env.builtin import native
from .common.vec_env.pools import Pool, pool_settings
from .common.vec_env.vec_action_masks import VecActionMasks
from .common.vec_env.vec_monitor import has_monitor
from .common.vec_env.vec_normalize import by_path


def reset(env: VecEnv, seeds: list[int]) -> Any:
    """What Rust calls to start episodes. Seeds that were asked for by name come before the run's."""
    innermost = env.unwrapped
    asked = getattr(innermost, "_seeds", [None] * len(seeds))
    innermost._seeds = [own if one is None else one for one, own in zip(asked, seeds, strict=True)]
    return env.reset()


def monitored(env: VecEnv) -> list[bool]:
    """What Rust calls to learn which environments have a monitor, whose episodes alone count."""
    try:
        return [bool(one) for one in has_monitor(env)]
    except (NotImplementedError, TypeError):
        # Training does not otherwise need `env_is_wrapped`, so some environments have only a stub.
        return [False] * env.num_envs


def has_time_limit(env: VecEnv) -> bool:
    """Whether every episode is sure to end, as those of Atari games are."""
    innermost = env.unwrapped
    if isinstance(innermost, BuiltinVecEnv):
        return innermost._envs.has_time_limit()
    if isinstance(innermost, Pool):
        return innermost.has_time_limit
    try:
        return all(env.env_is_wrapped(TimeLimit)) or env.has_attr("ale")
    except (NotImplementedError, TypeError):
        return False


def _step_counters(innermost: VecEnv) -> list[tuple[Any, str]]:
    """The wrappers' counts of steps, which also move when a script steps an environment itself."""
    members = innermost._members if isinstance(innermost, ForeignVecEnv) else []
    members = innermost.envs if isinstance(innermost, DummyVecEnv) else members
    counts = [((TimeLimit,), "_elapsed_steps"), (either(Monitor), "total_steps")]
    wrappers = [layer for member in members for layer in layers(member)]
    return [(one, name) for one in wrappers for kinds, name in counts if isinstance(one, kinds)]


class Environments:
    """The environments that a model was given, and the part of them that it steps."""

    def __init__(
        self, env: VecEnv, policy: _native.Policy | None = None, use_masks: bool = False
    ) -> None:
        """Takes off what a new model will do itself, or what a trained `policy` does."""
        self.outer = env
        #: What they stand for, if that is games of several agents.
        self.games = env if isinstance(env, GameVecEnv) else None
        self.frame_stack = 1 if policy is None else policy.frame_stack
        self.normalize: VecNormalize | None = None
        if (
            type(env) is VecFrameStack
            and env.is_standard
            and (policy is None or env.n_stack == policy.frame_stack)
        ):
            self.frame_stack, env = env.n_stack, env.venv
        if (
            (type(env) is VecNormalize or type(env) is SharedVecNormalize)
            and (env.is_standard or not env.norm_obs)
            and (policy is None or policy.normalizes or not _normalizes_obs(env))
        ):
            self.normalize, env = env, env.venv
        if policy is not None and _needs_transposing(env, policy):
            env = VecTransposeImage(env)
        self._use_masks = use_masks or (policy is not None and has_mask(policy.spaces()[0]))
        if any(one.norm_reward for one in vec_wrappers(env, VecNormalize)) and not any(
            monitored(env)
        ):
            # It reports the returns from before the scaling.
            env = VecMonitor(env)
        self.inner = self.masked(env)
        if isinstance(env.unwrapped, RayVecEnv) and env is not env.unwrapped:
            env.unwrapped.refuse()
        #: The model's way to the workers of a `RayVecEnv`.
        self.transport: Any = None
        self._innermost = env.unwrapped
        self._counters = _step_counters(self._innermost)
        self._moves = self._count_moves()

    def masked(self, env: VecEnv) -> VecEnv:
        """`env` with action masks in its observations, if the model needs them."""
        if not self._use_masks or has_mask(env.observation_space):
            return env
        if self.games is not None:
            raise ValueError(
                "the model needs action masks, but the game has no 'action_mask' in its "
                "observations, nor in its infos after `reset`"
            )
        return env._with_masks() if isinstance(env, RayVecEnv) else VecActionMasks(env)

    @property
    def native(self) -> Any:
        """What Rust steps."""
        return native(self.inner) if self.games is None else self.games.seating

    def check_for_hidden_normalizer(self, policy: _native.Policy | None = None) -> None:
        hidden = list(vec_wrappers(self.inner, VecNormalize))
        rule = (
            "A model takes over a VecNormalize that is the outermost wrapper or directly under "
            "VecFrameStack, and has the default norm_obs_keys"
        )
        if policy is not None and policy.normalizes and any(one.norm_obs for one in hidden):
            raise ValueError(f"the model and this VecNormalize would both normalise. {rule}")
        if hidden:
            warnings.warn(
                "this VecNormalize is not saved with the model, and `predict` needs observations "
                f"that it has normalised. {rule}, if it has been trained with one",
                stacklevel=4,
            )

    def were_moved(self) -> bool:
        """Whether anything has reset or stepped them since `note_moves`."""
        return self._count_moves() != self._moves

    def note_moves(self) -> None:
        self._moves = self._count_moves()

    def _count_moves(self) -> list[Any]:
        if self.games is not None:
            return self.games.whereabouts()
        return [self._innermost._moves, *[getattr(one, name) for one, name in self._counters]]

    def settings(self) -> Settings:
        """The name under which the `tolman` command can make them, or an empty one."""
        if self.games is not None:
            return self.games.settings
        inner = self.inner.example if isinstance(self.inner, RayVecEnv) else self.inner
        if type(inner) is BuiltinVecEnv:
            return {"env": inner.name, "env_kwargs": inner.kwargs}
        unnamed: Settings = {"env": "", "env_kwargs": {}}
        if (pooled := pool_settings(inner)) is not None:
            return {**pooled, "env_kwargs": plain("", pooled["env_kwargs"])}
        vector = inner.venv if type(inner) is VecActionMasks else inner
        if type(vector) is not DummyVecEnv:
            return unnamed
        env = vector.envs[0]
        spec = (env.env if isinstance(env, Monitor) else env).spec
        if spec is None or spec.additional_wrappers:
            return unnamed
        kwargs = {**spec.kwargs, "max_episode_steps": spec.max_episode_steps, "render_mode": None}
        if is_game(env):
            kwargs["preprocess"] = False
        if vector is not inner:
            kwargs["use_masks"] = True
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
            "obs": own.get("obs", _normalizes_obs(wrapper)),
            "reward": bool(wrapper.norm_reward),
            **{name: float(getattr(wrapper, name)) for name in names},
        }


def _normalizes_obs(wrapper: VecNormalize) -> bool:
    """It leaves images and choices as they are."""
    return bool(wrapper.norm_obs and by_path(wrapper.obs_rms))


def _needs_transposing(env: VecEnv, policy: _native.Policy) -> bool:
    """Whether its images have their channels last, and the policy's first, as SB3 saves them."""
    own, given = (
        [is_channels_last(leaf) for leaf in leaves(space).values() if is_image(leaf)]
        for space in (policy.spaces()[0], env.observation_space)
    )
    return bool(own and given) and all(given) and not any(own)
