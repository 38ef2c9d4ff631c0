"""Policies: all that it takes to get from an observation to an action."""

import secrets
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from gymnasium import Space

from .. import _files, _native
from .._environments import Environments
from .._statistics import is_unused
from .vec_env import VecEnv
from .vec_env._normalized import is_normalized, lost_its_mark
from .vec_env.vec_action_masks import OBSERVATION, bare_space, has_mask, put_mask
from .vec_env.vec_frame_stack import split_frames
from .vec_env.vec_normalize import by_path


class Policy:
    """A policy from a file, or a model's `policy`, which follows it as it learns.

    It normalises observations and stacks frames as it did in training.
    """

    def __init__(self, latest: Callable[[], _native.Policy], seed: int | None = None) -> None:
        self._latest = latest
        self._seed = secrets.randbits(53) if seed is None else seed
        self._predictor = _native.Predictor(self._seed)
        self.observation_space: Space[Any]
        self.action_space: Space[Any]
        self.observation_space, self.action_space = latest().spaces()

    @classmethod
    def load(cls, path: _files.File, device: str = "auto", seed: int | None = None) -> Self:
        """Reads any policy file, checkpoint or run folder. `seed` is for its random actions.

        It acts on the CPU, whichever `device` is named.
        """
        device_name(device)
        with _files.loading(path, "policy.tolman") as found:
            native = _native.Policy.load(found)
        return cls(lambda: native, seed)

    def save(self, path: _files.File) -> None:
        """Writes a policy file: small, and enough for acting but not for learning."""
        with _files.saving(path) as found:
            self._latest().save(found)

    def export_onnx(self, path: _files.File) -> None:
        """Writes the deterministic policy as an ONNX model, from raw observation to action."""
        with _files.saving(path, ".onnx") as found:
            self._latest().export_onnx(found)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action for an observation, or the actions for a batch, and the policy's memory.

        Observations are raw, or as `VecNormalize` and `VecFrameStack` hand them out.

        Pass the state back in, with `episode_start` set where an episode begins; None begins them
        all. An LSTM's is `(h, c)` and a GRU's `(h,)`, each of shape (layers, environments, size). A
        policy that stacks frames and is given single ones also keeps the others there. With
        neither, the state is None.

        A policy that was trained with action masks takes only what `action_masks` allows.
        """
        policy = self._latest()
        frames, normalized = self._frames(policy, observation, action_masks)
        keeps_frames, memory, starts = len(frames) < policy.frame_stack, None, []
        predictor = self._keeper_of_frames(state) if keeps_frames else self._predictor
        if episode_start is not None and (keeps_frames or policy.has_memory):
            starts = np.ravel(episode_start).astype(bool).tolist()
        if state is not None and policy.has_memory:
            memory = np.asarray(state, np.float32)
        actions, memory = predictor.predict(
            policy, frames, normalized, starts, memory, bool(deterministic)
        )
        if memory is None:
            return actions, predictor if keeps_frames else None
        if not keeps_frames:
            return actions, tuple(memory)
        state = _StateWithFrames(memory)
        state.predictor = predictor
        return actions, state

    def _keeper_of_frames(self, state: Any) -> _native.Predictor:
        if state is None:
            self._seed = (self._seed + 1) % 2**64
            return _native.Predictor(self._seed)
        predictor = state.predictor if isinstance(state, _StateWithFrames) else state
        if not isinstance(predictor, _native.Predictor):
            raise TypeError(
                "state must be None or what `predict` returned for single frames, which holds the "
                f"earlier ones, but is of type {type(state).__name__}"
            )
        # The caller may use the state again.
        return predictor.fork()

    def weights_hash(self) -> str:
        """The SHA-256 of the acting network's weights, as `tolman inspect` shows it."""
        return self._latest().weights_hash()

    def _frames(
        self, policy: _native.Policy, observation: Any, masks: Any = None
    ) -> tuple[list[Any], bool]:
        """The frames of an observation that is a stack, and whether it is normalised already."""
        space = self.observation_space
        observation = put_mask(space, observation, masks)
        frames = [observation]
        if policy.frame_stack > 1:
            frames = split_frames(observation, space, policy.frame_stack) or frames
        latest = frames[-1] if bare_space(space) is None else frames[-1].get(OBSERVATION)
        normalized = policy.normalizes and is_normalized(observation)
        if policy.normalizes and not normalized and lost_its_mark(latest):
            warnings.warn(
                "this observation is a copy of a normalised one, and is normalised again: pass it "
                "as VecNormalize returned it, or pass the raw one",
                stacklevel=4,
            )
        return frames, normalized

    def _unwrap(self, env: VecEnv) -> VecEnv:
        """`env` to evaluate on, with any masks that the policy needs."""
        envs = Environments(env, self._latest())
        own = by_path(envs.normalize.obs_rms).values() if envs.normalize else ()
        # A `VecNormalize` with no statistics gives way to the policy's.
        return envs.inner if all(map(is_unused, own)) else envs.masked(env)

    @property
    def use_masks(self) -> bool:
        """Whether it was trained with action masks, and so obeys them."""
        return has_mask(self.observation_space)


class _StateWithFrames(tuple[Any, ...]):
    """The state of recurrent layers, with the predictor that holds a stack's earlier frames."""

    predictor: _native.Predictor


class MlpPolicy(Policy):
    """Dense layers, which flatten any image. As an algorithm's `policy`, the same as "MlpPolicy"."""


class LinearPolicy(MlpPolicy):
    """One matrix from observations to actions, for a search. The same as "LinearPolicy"."""


class CnnPolicy(Policy):
    """The Nature CNN on an image. The same as "CnnPolicy"."""


class MultiInputPolicy(Policy):
    """A CNN on each image, and dense layers over all parts. The same as "MultiInputPolicy"."""


def device_name(device: Any) -> str:
    """Rust's name for a device, such as "cuda" for `torch.device("cuda:0")`."""
    name, colon, index = str(device).partition(":")
    _native.check_device(name)
    if colon and index != "0":
        raise ValueError(
            f"device={device!r} is not supported: use {name!r}, and choose among NVIDIA GPUs with "
            "CUDA_VISIBLE_DEVICES"
        )
    return name
