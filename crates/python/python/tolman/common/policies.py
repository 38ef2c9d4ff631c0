"""Policies: all that it takes to get from an observation to an action."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from .. import _files, _native
from .._environments import Environments
from .._observations import GLOBAL_STATE, fit_images, with_blank_state
from .._seeds import Seed
from .._statistics import has_set_statistics
from .._torch_idioms import TorchIdioms
from .vec_env import VecEnv, VecNormalize
from .vec_env._batches import is_image, leaves, map_leaves
from .vec_env._core import has_mask
from .vec_env._marks import Mark, mark_of
from .vec_env.base_vec_env import vec_wrappers
from .vec_env.vec_action_masks import OBSERVATION, bare_space, put_mask
from .vec_env.vec_frame_stack import split_frames
from .vec_env.vec_normalize import by_path, is_unused, normalized_leaves


class _LeftOut:
    def __repr__(self) -> str:
        return "<left out>"


#: The default of `state`. Unlike None, it does not say that an episode begins.
LEFT_OUT: Any = _LeftOut()


class Policy(TorchIdioms):
    """A policy from a file, or a model's `policy`, which follows it as it learns.

    It normalises observations and stacks frames as it did in training. A copy or a pickle of it
    keeps the weights of that moment.
    """

    def __init__(
        self,
        latest: Callable[[], _native.Policy],
        seed: int | None = None,
        tells_normalized: Callable[[Any], bool | None] | None = None,
        trainer: Callable[[], _native.Model] | None = None,
    ) -> None:
        self._latest, self._trainer = latest, trainer
        # A model's policy has this, and so need not take an unmarked array for raw.
        self._tells_normalized = tells_normalized
        self._seed = Seed(seed)
        self._predictor = _native.Predictor(self._seed.value)
        self._spaces = latest().spaces()
        self._normalized_paths = normalized_leaves(self._spaces[0]).keys()
        self._has_images = any(map(is_image, leaves(self._spaces[0]).values()))
        self._ignores_state = _ignores_state(latest())

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(
                f"setting a policy's {name} would not change how it acts or learns: use the "
                "model's arguments, or its `set_parameters`"
            )
        super().__setattr__(name, value)

    def __reduce__(self) -> Any:
        seed = self._next_seed() if self._seed.is_given else None
        is_a_models = self._tells_normalized is not None and self._tells_normalized(None) is None
        return _frozen, (self._latest().to_bytes(), self._spaces, seed, is_a_models)

    @property
    def observation_space(self) -> Space[Any]:
        """The space of one raw observation."""
        return self._spaces[0]

    @property
    def action_space(self) -> Space[Any]:
        """The space of the actions."""
        return self._spaces[1]

    @classmethod
    def load(
        cls,
        path: _files.File,
        device: str = "auto",
        seed: int | None = None,
        with_critic: bool = False,
    ) -> Self:
        """Reads any policy file, checkpoint, run folder or zip of SB3's. `seed` is for its random actions.

        It takes raw observations, and acts on the CPU whichever `device` is named. `with_critic`
        takes a checkpoint's critic too, so that it can give values.
        """
        device_name(device)
        with _files.loading(path, _files.WEIGHTS if with_critic else _files.POLICY) as found:
            if with_critic and _native.file_kind(found) == "checkpoint":
                native = _native.Policy.load_with_critic(found)
            elif _native.is_sb3_zip(found):
                saved = _native.Sb3Model(found)
                native = saved.policy()
                for warning in filter(None, [*saved.warnings, saved.normalizer_warning]):
                    warnings.warn(warning, stacklevel=2)
            else:
                native = _native.Policy.load(found)
        return cls(lambda: native, seed)

    def save(self, path: _files.File, with_critic: bool = False) -> None:
        """Writes a policy file: small, and enough for acting but not for learning.

        `with_critic` adds a model's critic, so that the file can give values.
        """
        with _files.saving(path, _files.POLICY) as found:
            (self._with_critic() if with_critic else self._latest()).save(found)

    def export_onnx(self, path: _files.File, outputs: Sequence[str] = ()) -> None:
        """Writes the deterministic policy as an ONNX model, from raw observation to action.

        `outputs` adds any of "probabilities", "mean", "std", "log_prob", "entropy", "value" and
        "q_values".
        """
        names = [outputs] if isinstance(outputs, str) else list(outputs)
        policy = self._with_critic() if _native.Policy.needs_critic(names) else self._latest()
        with _files.saving(path, _files.ONNX) as found:
            policy.export_onnx(found, names)

    def export_c(self, path: _files.File) -> None:
        """Writes the deterministic policy as one C header, from raw observation to action.

        Its names begin with the file's stem, or for an open file with `stream`.
        """
        with _files.saving(path, _files.HEADER) as found:
            self._latest().export_c(found)

    def predict(
        self,
        observation: Any,
        state: Any = LEFT_OUT,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
        *,
        normalized: bool | None = None,
    ) -> tuple[Any, Any]:
        """The action for an observation, or the actions for a batch, and the policy's memory.

        Observations may be as `VecNormalize` and `VecFrameStack` hand them out, or rows of those.
        Of any other array, a model that normalises must be told whether it is `normalized`. A
        policy from `Policy.load` takes it for raw.

        Pass the state back in, with `episode_start` set where an episode begins; None begins them
        all. An LSTM's is `(h, c)` and a GRU's `(h,)`, each of shape (layers, environments, size). A
        policy that stacks frames and is given single ones also keeps the others there, and so needs
        the argument. With neither, the state is None.

        A policy that was trained with action masks takes only what `action_masks` allows. One from
        a game needs no global state, which only its critic read.
        """
        if self._seed.renew():
            self._predictor = _native.Predictor(self._seed.value)
        policy = self._latest()
        if self._ignores_state:
            observation = with_blank_state(self.observation_space, observation, action_masks)
        frames, normalized = self._frames(policy, observation, normalized, action_masks)
        keeps_frames, memory, starts = len(frames) < policy.frame_stack, None, []
        if state is LEFT_OUT:
            if keeps_frames:
                raise ValueError(
                    f"the policy acts on the latest {policy.frame_stack} frames, and this is one. Give "
                    "it the whole stack, or let it keep them: `action, state = predict(obs, state)`, "
                    "with state=None where an episode begins"
                )
            state = None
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

    def reset_noise(self, n_envs: int = 1) -> None:
        """Makes `predict` draw new gSDE noise, for however many environments it is then given."""
        self._predictor = _native.Predictor(self._next_seed())

    def _next_seed(self) -> int:
        self._seed.value = (self._seed.value + 1) % 2**64
        return self._seed.value

    def _keeper_of_frames(self, state: Any) -> _native.Predictor:
        if state is None:
            return _native.Predictor(self._next_seed())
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
        self, policy: _native.Policy, observation: Any, normalized: bool | None, masks: Any = None
    ) -> tuple[list[Any], bool]:
        """The frames of an observation that is a stack, and whether it is normalised already."""
        space = self.observation_space
        _expect_no_info(bare_space(space) or space, observation)
        observation = put_mask(space, observation, masks)
        if self._has_images:
            observation = fit_images(space, observation, policy.frame_stack)
        frames = [observation]
        if policy.frame_stack > 1:
            frames = split_frames(observation, space, policy.frame_stack) or frames
        if not policy.normalizes:
            return frames, False
        marked = self._mark_of(observation)
        if normalized is None and marked is None and self._tells_normalized is not None:
            latest = frames[-1] if bare_space(space) is None else frames[-1][OBSERVATION]
            if (normalized := self._tells_normalized(latest)) is None:
                raise ValueError(
                    "the model normalises observations, and this one is not as its VecNormalize "
                    "handed it out. Pass normalized=False if it is raw, or normalized=True"
                )
            return frames, normalized
        if marked is Mark.UNRELATED and normalized is None:
            raise ValueError(
                "the observation comes from a VecNormalize that does not have the policy's "
                "statistics. Give that wrapper to `load` before it is reset, or leave it out and "
                "pass raw observations with normalized=False"
            )
        is_normalized = marked in (Mark.NORMALIZED, Mark.UNRELATED)
        if marked is not None and normalized is not None and is_normalized != bool(normalized):
            raise ValueError(f"normalized={normalized}, but it was handed out {marked.value}")
        return frames, bool(normalized) or is_normalized

    def _mark_of(self, observation: Any) -> Mark | None:
        marks: dict[str, Any] = {}
        map_leaves(lambda path, _, part: marks.update({path: part}), self._spaces[0], observation)
        found = {mark_of(marks[path]) for path in self._normalized_paths}
        if len(found) > 1 and self._tells_normalized is None:
            # An imported policy may normalise only some keys.
            found.discard(None)
        return found.pop() if len(found) == 1 else None

    def _unwrap(self, env: VecEnv) -> VecEnv:
        """`env` to evaluate on: without what the policy does itself, and with any masks it needs."""
        policy = self._latest()
        envs = Environments(env, policy)
        is_kept = envs.normalize is not None and has_set_statistics(envs.normalize)
        inner = envs.masked(env) if is_kept else envs.inner
        hidden = [one for one in vec_wrappers(inner, VecNormalize) if one.norm_obs]
        moments = [each for one in hidden for each in by_path(one.obs_rms).values()]
        if policy.normalizes and any(map(is_unused, moments)):
            raise ValueError(
                "this VecNormalize has no statistics, and cannot give way to the policy's under "
                "other wrappers: leave it out, as the policy normalises by itself"
            )
        return inner

    @property
    def use_masks(self) -> bool:
        """Whether it was trained with action masks, and so obeys them."""
        return has_mask(self.observation_space)


def _frozen(data: bytes, its_spaces: Any, seed: int | None, is_a_models: bool) -> Policy:
    native = _native.Policy.from_bytes(data, its_spaces)
    return Policy(lambda: native, seed, (lambda _: None) if is_a_models else None)


def _ignores_state(policy: _native.Policy) -> bool:
    """Whether its observations have a game's global state, and not just a field of that name."""
    space = policy.spaces()[0]
    has_field = isinstance(space, spaces.Dict) and GLOBAL_STATE in space.spaces
    settings = policy.game_settings() if has_field else None
    return bool(settings and settings.get("agents", {}).get("global_state"))


def _expect_no_info(space: Space[Any], observation: Any) -> None:
    is_pair = isinstance(observation, tuple) and len(observation) == 2
    if is_pair and isinstance(observation[1], dict):
        parts = space.spaces if isinstance(space, spaces.Tuple) else ()
        if not (len(parts) == 2 and isinstance(parts[1], spaces.Dict)):
            raise ValueError(
                "this is the (obs, info) that a Gymnasium environment's `reset` returns: write "
                "`obs, info = env.reset()`, and pass obs alone"
            )


class _StateWithFrames(tuple[Any, ...]):
    """The state of recurrent layers, with the predictor that holds a stack's earlier frames."""

    predictor: _native.Predictor


class MlpPolicy(Policy):
    """Dense layers, which flatten any image. As an algorithm's `policy`, the same as "MlpPolicy"."""


class LinearPolicy(MlpPolicy):
    """One matrix from observations to actions, for a search. The same as "LinearPolicy"."""


class SimbaPolicy(MlpPolicy):
    """A residual block for each width of `net_arch`, as in SBX. The same as "SimbaPolicy"."""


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
