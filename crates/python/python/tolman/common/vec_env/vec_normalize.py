"""Normalisation of observations and rewards by running statistics."""

import json
import os
from collections.abc import Callable, Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ... import _native
from ..running_mean_std import RunningMeanStd
from ._batches import NESTED, Space, is_image, leaves, map_leaves, map_space, snapshot
from ._core import MASK, SEQUENCE_ITEMS, VecEnv, VecEnvObs, VecEnvStepReturn, fillers
from ._marks import Mark, mark, mark_raw
from .base_vec_env import VecEnvWrapper, map_terminal, unwrap_vec_wrapper, vec_wrappers

_FORMAT = "tolman.VecNormalize 1"
_SETTINGS = (
    "training",
    "norm_obs",
    "norm_reward",
    "clip_obs",
    "clip_reward",
    "gamma",
    "epsilon",
    "norm_obs_keys",
)


class VecNormalize(VecEnvWrapper):
    """Standardises observations, and scales rewards by the spread of the discounted return.

    The statistics move only while `training` is set. Every Box but an image, a mask or a sequence is normalised,
    unless `norm_obs_keys` names the parts of a Dict or Tuple space to normalise. `is_standard` says
    whether that choice is the default one, which a model can take over and save with itself.
    """

    def __init__(
        self,
        venv: VecEnv,
        training: bool = True,
        norm_obs: bool = True,
        norm_reward: bool = True,
        clip_obs: float = 10.0,
        clip_reward: float = 10.0,
        gamma: float = 0.99,
        epsilon: float = 1e-8,
        norm_obs_keys: Iterable[str] | None = None,
    ) -> None:
        super().__init__(venv)
        if not (clip_obs > 0 and clip_reward > 0 and 0 <= gamma <= 1 and epsilon >= 0):
            raise ValueError(
                "clip_obs and clip_reward must be positive, gamma from 0 to 1 and epsilon at least "
                f"0, but they are {clip_obs}, {clip_reward}, {gamma} and {epsilon}"
            )
        self.training, self.norm_obs, self.norm_reward = training, norm_obs, norm_reward
        self.clip_obs, self.clip_reward = clip_obs, clip_reward
        self.gamma, self.epsilon = gamma, epsilon
        self.norm_obs_keys = None if norm_obs_keys is None else list(norm_obs_keys)

        space = self.observation_space
        standard, chosen = (
            normalized_leaves(space, None),
            normalized_leaves(space, self.norm_obs_keys),
        )
        self.is_standard = chosen.keys() == standard.keys()
        if norm_obs and not self.is_standard:
            self.observation_space = map_space(
                lambda path, leaf: (
                    spaces.Box(-clip_obs, clip_obs, leaf.shape)
                    if path in chosen and is_image(leaf)
                    else leaf
                ),
                space,
            )
        moments = {path: RunningMeanStd(shape=box.shape) for path, box in chosen.items()}
        self._obs_rms: Any = moments if isinstance(space, NESTED) else moments.get("", {})
        #: The discounted return's statistics.
        self.ret_rms = RunningMeanStd()
        # Stands for the model whose statistics these are, of all that were given the wrapper.
        self._keeps_for: object = None
        self._was_assigned = False
        self.returns = np.zeros(self.num_envs)
        self.old_obs: VecEnvObs = np.array([])
        self.old_reward: NDArray[Any] = np.array([])

    @property
    def obs_rms(self) -> Any:
        """The observations' statistics: for a Dict or Tuple space, a dict by dotted path."""
        return self._obs_rms

    @obs_rms.setter
    def obs_rms(self, moments: Any) -> None:
        given, own = _shapes(moments), _shapes(self._obs_rms)
        if given != own:
            raise ValueError(f"the statistics have shape {given}, but the observations have {own}")
        self._obs_rms, self._was_assigned = moments, True

    def reset(self) -> VecEnvObs:
        """Resets the environments, and returns their normalised observations."""
        self.returns = np.zeros(self.num_envs)
        return self._observe(self.venv.reset(), slice(None))

    def step_wait(self) -> VecEnvStepReturn:
        """Finishes a step, and normalises its observations and rewards."""
        obs, rewards, dones, infos = self.venv.step_wait()
        self.old_reward, real = np.array(rewards), ~fillers(infos)
        obs = self._observe(obs, real)
        if self.training:
            self.returns[real] = self.returns[real] * self.gamma + self.old_reward[real]
            self.ret_rms.update(self.returns[real])
        self.returns[np.asarray(dones, dtype=bool)] = 0.0
        return obs, self.normalize_reward(rewards), dones, map_terminal(infos, self.normalize_obs)

    def normalize_obs(self, obs: Any) -> Any:
        """A raw observation or batch, normalised. The statistics stay as they are."""

        def normalize(moments: RunningMeanStd, x: Any) -> Any:
            clipped = _native.standardize(x, moments.mean, moments.var, self.epsilon, self.clip_obs)
            return mark(clipped.astype(np.float32), self._mark_for(moments))

        return self._map(normalize, obs)

    def unnormalize_obs(self, obs: Any) -> Any:
        """The raw form of a normalised observation or batch, but for what was clipped."""
        return self._map(
            lambda moments, x: _native.unstandardize(x, moments.mean, moments.var, self.epsilon)[
                ()
            ],
            obs,
        )

    def normalize_reward(self, reward: Any) -> Any:
        """Raw rewards, scaled. The statistics stay as they are."""
        if not self.norm_reward:
            return reward
        return _native.standardize(reward, 0, self.ret_rms.var, self.epsilon, self.clip_reward)[()]

    def unnormalize_reward(self, reward: Any) -> Any:
        """The raw form of scaled rewards, but for what was clipped."""
        if not self.norm_reward:
            return reward
        return _native.unstandardize(reward, 0, self.ret_rms.var, self.epsilon)[()]

    def get_original_obs(self) -> VecEnvObs:
        """The raw observations of the latest step or reset."""
        obs = snapshot(self.old_obs)
        return mark_raw(self.observation_space, obs) if len(obs) else obs

    def get_original_reward(self) -> NDArray[Any]:
        """The raw rewards of the latest step."""
        return self.old_reward.copy()

    def set_venv(self, venv: VecEnv) -> None:
        """Wraps other environments, whose observations have the same shapes."""
        fresh = VecNormalize(venv, **self._settings())
        fresh.obs_rms, fresh.ret_rms = self.obs_rms, self.ret_rms
        vars(self).update(vars(fresh), _keeps_for=self._keeps_for)

    def save(self, save_path: str | os.PathLike[str]) -> None:
        """Writes the settings and statistics as JSON, at exactly this path."""
        content = {
            "format": _FORMAT,
            "settings": self._settings(),
            "obs_rms": {path: _to_json(one) for path, one in by_path(self.obs_rms).items()},
            "ret_rms": _to_json(self.ret_rms),
        }
        text = json.dumps(content, default=lambda number: number.item())
        path = Path(save_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(200)
            if start and _FORMAT.encode() not in start:
                raise FileExistsError(f"{path} holds another kind of file; choose another name")
        _native.write_bytes(path, text.encode())

    @staticmethod
    def load(load_path: str | os.PathLike[str], venv: VecEnv) -> "VecNormalize":
        """Wraps `venv` with the settings and statistics that `save` wrote, here or in SB3.

        Nothing in a pickle of SB3's is run.
        """
        data = Path(load_path).read_bytes()
        if data.startswith(b"\x80"):
            return _from_pickle(load_path, venv)
        try:
            content = json.loads(data)
            if content["format"] != _FORMAT:
                raise ValueError(f"its format is {content['format']!r}")
            settings = {name: content["settings"][name] for name in _SETTINGS}
            moments = {path: _from_json(**one) for path, one in content["obs_rms"].items()}
            ret_rms = _from_json(**content["ret_rms"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{load_path} is damaged or no VecNormalize file: {error}") from None
        env = VecNormalize(venv, **settings)
        env.obs_rms, env.ret_rms = moments.get("", moments), ret_rms
        return env

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS}

    def _mark_for(self, moments: RunningMeanStd) -> Mark:
        is_by_hand = moments.count < 1 and not is_unused(moments)
        is_related = self._keeps_for is not None or self._was_assigned or is_by_hand
        return Mark.NORMALIZED if is_related else Mark.UNRELATED

    def _observe(self, obs: VecEnvObs, counted: Any) -> VecEnvObs:
        self.old_obs = obs
        if self.training and self.norm_obs:
            self._map(lambda moments, batch: moments.update(batch[counted]), obs)
        return self.normalize_obs(obs)

    def _map(self, function: Callable[[RunningMeanStd, Any], Any], obs: Any) -> Any:
        """Applies `function` to the parts that are normalised, and copies the others."""
        moments = by_path(self.obs_rms) if self.norm_obs else {}
        return map_leaves(
            lambda path, _leaf, x: (
                function(moments[path], np.asarray(x)) if path in moments else snapshot(x)
            ),
            self.observation_space,
            obs,
        )


def normalized_leaves(space: Space, keys: list[str] | None = None) -> dict[str, spaces.Box]:
    """The leaves to normalise, by path."""
    boxes = {path: leaf for path, leaf in leaves(space).items() if isinstance(leaf, spaces.Box)}
    if keys is None:
        numbers = {path: box for path, box in boxes.items() if not path.endswith(SEQUENCE_ITEMS)}
        return {path: box for path, box in numbers.items() if path != MASK and not is_image(box)}
    if not isinstance(space, NESTED):
        raise TypeError(f"norm_obs_keys needs a Dict or Tuple observation space, not {space}")
    if MASK in keys:
        raise ValueError(f"norm_obs_keys has {MASK!r}, but an action mask must stay 0 and 1")
    chosen = {}
    for key in keys:
        under = {path: box for path, box in boxes.items() if f"{path}.".startswith(f"{key}.")}
        if not under:
            raise ValueError(f"norm_obs_keys has {key!r}, but the Box spaces are {list(boxes)}")
        chosen.update(under)
    return chosen


def is_unused(moments: RunningMeanStd) -> bool:
    """Whether statistics are still those that they start as."""
    return bool(np.all(moments.mean == 0) and np.all(moments.var == 1))


def by_path(moments: Any) -> dict[str, RunningMeanStd]:
    """An `obs_rms` as a dict, whatever the space."""
    return moments if isinstance(moments, dict) else {"": moments}


def _shapes(moments: Any) -> Any:
    shapes = {path: np.shape(one.mean) for path, one in by_path(moments).items()}
    return shapes.get("", shapes)


def _to_json(moments: RunningMeanStd) -> dict[str, Any]:
    fields = {name: np.asarray(getattr(moments, name)) for name in ("mean", "var", "count")}
    if not all(np.isfinite(value).all() for value in fields.values()):
        raise ValueError("the statistics are not finite, so they were not saved")
    return {name: value.tolist() for name, value in fields.items()}


def _from_json(mean: Any, var: Any, count: float) -> RunningMeanStd:
    moments = RunningMeanStd(float(count))
    moments.mean, moments.var = np.array([mean, var], dtype=np.float64)
    return moments


def _from_pickle(path: str | os.PathLike[str], venv: VecEnv) -> VecNormalize:
    def moments(saved: dict[str, Any]) -> RunningMeanStd:
        mean, var = (np.reshape(saved[name], saved["shape"]) for name in ("mean", "var"))
        return _from_json(mean, var, saved["count"])

    settings = _native.read_vec_normalize(path)
    observed = {key: moments(one) for key, one in settings.pop("obs_rms").items()}
    returns, space = moments(settings.pop("ret_rms")), venv.observation_space
    if settings["norm_obs"] and "" in observed and is_image(space):
        raise ValueError(f"{path} normalises an image, which Tolman keeps as bytes")
    keys = list(observed) if observed and isinstance(space, NESTED) else None
    env = VecNormalize(venv, **settings, norm_obs_keys=None if keys == [""] else keys)
    if settings["norm_obs"]:
        env.obs_rms = observed.get("", observed)
    env.ret_rms = returns
    return env


def unwrap_vec_normalize(env: VecEnv) -> VecNormalize | None:
    """A vector environment's outermost `VecNormalize`, if it has one."""
    return unwrap_vec_wrapper(env, VecNormalize)


def sync_envs_normalization(env: VecEnv, eval_env: VecEnv) -> None:
    """Copies the statistics of each `VecNormalize` in `env` to its counterpart in `eval_env`."""
    sources, targets = (list(vec_wrappers(one, VecNormalize)) for one in (env, eval_env))
    if sources and len(sources) != len(targets):
        raise ValueError(
            f"the training environment has {len(sources)} VecNormalize wrappers and the evaluation "
            f"environment {len(targets)}; wrap both in the same way"
        )
    for source, target in zip(sources, targets, strict=False):
        if source is not target:
            target.obs_rms, target.ret_rms = deepcopy(source.obs_rms), source.ret_rms.copy()


def raw_rewards(env: VecEnv, rewards: NDArray[Any]) -> NDArray[Any]:
    """The `rewards` of `env`'s latest step, as they were before any `VecNormalize`."""
    scalers = [one for one in vec_wrappers(env, VecNormalize) if one.norm_reward]
    return scalers[-1].get_original_reward() if scalers else rewards
