"""What all algorithms have in common."""

import math
import operator
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from .. import _arguments, _building, _casting, _files, _learning, _native, _networks, _saving
from .._arguments import DEFAULT, OWN_ATTRIBUTES
from .._environments import Environments
from .._model import Model
from .._settings import MAX_COUNT, plain
from .._torch_idioms import arrays_of
from ..buffers import EpisodicReplayBuffer
from ..dataset import as_dataset
from .callbacks import as_callback
from .logger import Logger, logger_for_run
from .policies import LEFT_OUT, CnnPolicy, MlpPolicy, MultiInputPolicy, Policy, device_name
from .type_aliases import GymEnv, MaybeCallback
from .utils import get_schedule_fn, get_system_info
from .vec_env import VecEnv, VecNormalize, unwrap_vec_normalize
from .vec_env._games import TABLES, GameVecEnv

# The methods of SB3's that subclasses replace to change how it learns.
_NEVER_CALLED = {
    "train",
    "evaluate_candidates",
    "_do_one_update",
    "collect_rollouts",
    "_setup_model",
    "_sample_action",
    "_store_transition",
}
_NORMALIZER = "normalizer"
_VALUE_EACH_CHOICE = ("dqn", "pqn", "cql", "acer", "sac", "crossq", "droq")
# The arguments that only a game of several agents takes.
_FOR_GAMES = (*TABLES, "normalize", "frame_stack")


class BaseAlgorithm(Model):
    """A model that learns in Rust.

    Its constructor takes SB3's arguments, and as keywords the other keys of a run file's
    `[params]`. All are attributes too. Setting one, such as `model.ent_coef`, takes effect at the
    next step.

    `init` is a model, a policy or a file to take the networks and their weights from. If an offline
    algorithm learned those, they are fine-tuned safely.

    `env` may be a game of several agents: a PettingZoo environment, a game's name, or a list of
    either. Agents whose spaces agree then share one policy, unless `agents` or `self_play` say
    otherwise. Those two, `normalize` and `frame_stack` are as in a run file, and a player in `agents`
    may also be a model, a policy or a function from an observation to an action.
    """

    _policies: ClassVar[tuple[type[Policy], ...]] = (CnnPolicy, MlpPolicy, MultiInputPolicy)

    _is_offline: ClassVar[bool] = False
    _is_learning = False
    _own_logger = False
    _threads: int | None
    replay_buffer: Any = None

    def _create(self, arguments: dict[str, Any]) -> None:
        """Sets a new model up from its constructor's `locals()`."""
        for_games = () if self._is_offline else _FOR_GAMES
        for name in arguments["settings"]:
            if not (self._is_argument(name) or name in ("init", "demonstrations", *for_games)):
                raise self._unknown_argument(type(self).__name__, name)
        rest = {
            name: value
            for name, value in (arguments | arguments["settings"]).items()
            if name not in ("self", "__class__", "settings") and value is not DEFAULT
        }
        device, threads = device_name(rest.pop("device")), rest.pop("threads", None)
        policy = _networks.find_policy(rest.pop("policy"), self._policies)
        for name in OWN_ATTRIBUTES:
            setattr(self, name, rest.pop(name))
        with _building.weights_file(rest.pop("init", None)) as init:
            self._build(policy, rest | {"init": init}, device)
        self.threads = threads

    def _build(self, policy: type[Policy], arguments: dict[str, Any], device: str) -> None:
        env, given = arguments.pop("env"), arguments.pop("demonstrations", None)
        if env is None:
            raise ValueError(f"{type(self).__name__} needs an environment, for its spaces")
        algo = self._names[0]
        for_games = {name: arguments.pop(name, None) for name in _FOR_GAMES}
        for_games = {name: value for name, value in for_games.items() if value is not None}
        held = _casting.vec_env_for(env, {"algo": algo}, self._players, for_games)
        envs = Environments(held, use_masks=arguments.pop("use_masks", False))
        observations = envs.inner.observation_space
        table = _networks.defaults(policy, arguments["policy_kwargs"], algo, observations)
        settings = {"algo": algo, "policy": table}
        if envs.games is not None:
            settings = _casting.for_new_model(settings, envs.games, for_games)
        data = None if given is None else as_dataset(given)
        _building.build(self, settings, arguments, envs, device, data=data)

    def __init_subclass__(cls) -> None:
        if "_names" in vars(cls):
            _arguments.show_defaults(cls.__init__, cls._names[0])
        for name in vars(cls).keys() & _NEVER_CALLED:
            raise TypeError(
                f"{cls.__name__}.{name} would never be called, as collecting and updating are in "
                "Rust: use a callback, or a wrapper around the environment"
            )

    def __reduce__(self) -> Any:
        raise TypeError("a model cannot be pickled or copied: use `save` and `load`")

    # Learning

    def learn(
        self,
        total_timesteps: float,
        callback: MaybeCallback = None,
        log_interval: int | None = -1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Trains for `total_timesteps` steps of all environments together, and returns the model.

        It goes on to the end of a rollout. `log_interval` counts rollouts on-policy and episodes
        off-policy; None logs nothing, and -1 is the algorithm's default. `tb_log_name` names the
        folder in `tensorboard_log`. Unless `reset_num_timesteps` is False, steps count from 0
        again, and episodes, schedules and the warm-up start anew.

        After an exception, Ctrl-C included, the model can be saved and can learn on.
        """
        if not total_timesteps >= 0:
            raise ValueError(f"total_timesteps is {total_timesteps}, but must be 0 or more")
        if self._is_learning:
            raise RuntimeError("the model is learning already")
        callbacks = None if callback is None else as_callback(callback)
        if total_timesteps > 0:
            self._resume_episodes(not reset_num_timesteps)
        envs = self._follow_script()
        if total_timesteps == 0:
            return self
        first = 0 if reset_num_timesteps else self.num_timesteps
        total = math.ceil(min(first + total_timesteps, MAX_COUNT))
        usual = _arguments.defaults(self._names[0])["params"]["log_interval"]
        interval = usual if log_interval in (-1, None) else log_interval
        self._configure({"log_interval": interval}, steps=total)
        self._trainer.begin(total, reset_num_timesteps)
        if reset_num_timesteps:
            self._recent.clear()
        if not self._own_logger:
            self.logger.close()
            name = tb_log_name or type(self).__name__
            self.logger = logger_for_run(
                self.verbose, self.tensorboard_log, name, reset_num_timesteps
            )

        variables = {
            "self": self,
            "total_timesteps": total,
            "callback": callbacks,
            "log_interval": interval,
            "tb_log_name": tb_log_name,
            "reset_num_timesteps": reset_num_timesteps,
            "env": envs and envs.outer,
        }
        if not reset_num_timesteps and self._trainer.will_restart_episodes():
            self.logger.info(
                "The environments could not be restored, so their episodes start anew."
            )
        learning = _learning.Learning(self, log_interval is not None, progress_bar)
        try:
            self._is_learning = True
            learning.run(callbacks, variables)
        finally:
            self._is_learning = False
        return self

    def set_logger(self, logger: Logger) -> None:
        """Sends the log there, whatever `verbose` and `tensorboard_log` say."""
        self.logger, self._own_logger = logger, True

    def dump_logs(self) -> None:
        """Writes a row of the log now."""
        self._send_changes()
        _learning.dump(self, _learning.record(self, self._trainer.take_rows(True)[-1]))

    # Acting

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
        """The action for an observation, or the actions for a batch: see `Policy.predict`."""
        return self.policy.predict(
            observation, state, episode_start, deterministic, action_masks, normalized=normalized
        )

    def predict_values(
        self, observation: Any, *, normalized: bool | None = None
    ) -> NDArray[np.float32]:
        """V(s) for an observation, or for each of a batch. A critic of each choice gives Q(s, ·).

        `normalized` is as for `predict`, and a model that stacks frames needs a whole stack. A model
        with memory takes each observation for the first of an episode.
        """
        policy = self._statistics.policy()
        frames, normalized = self.policy._stack(policy, observation, normalized)
        values, axes = self._trainer.predict_values(frames, normalized)
        algo, chooses = self._settings["algo"], isinstance(self.action_space, Discrete)
        return values.reshape([*axes, -1] if chooses and algo in _VALUE_EACH_CHOICE else axes)

    # Environments

    def get_env(self) -> VecEnv | None:
        """The environments, with all their wrappers."""
        return None if self._envs is None else self._envs.outer

    def get_vec_normalize_env(self) -> VecNormalize | None:
        """The environments' `VecNormalize`, if they have one."""
        return None if self._envs is None else unwrap_vec_normalize(self._envs.outer)

    def set_env(self, env: GymEnv | str, force_reset: bool = True) -> None:
        """Moves to other environments, of the same spaces and number.

        Their episodes start anew. `force_reset=False` is for the environments that it already has.
        """
        if not force_reset:
            if env is self.get_env():
                return
            raise ValueError("force_reset=False is not supported for other environments")
        held = _casting.vec_env_for(env, self._settings, self._players)
        envs = Environments(held, self._trainer.policy())
        envs.check_for_hidden_normalizer(self._trainer.policy())
        self._move_to(envs)
        self.threads = self.threads  # for any other learners, which are made anew

    def _unwrap(self, env: VecEnv) -> VecEnv:
        return self.policy._unwrap(env)

    # Files and weights

    def save(
        self,
        path: _files.File,
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Writes a checkpoint, atomically. A name without a suffix gets `.zip`.

        The normaliser is part of it. The replay buffer is only with `include=["replay_buffer"]`.
        Attributes that the script added are saved if they are plain data.
        """
        _saving.save(self, path, set(exclude or ()), set(include or ()))

    @classmethod
    def load(
        cls,
        path: _files.File,
        env: GymEnv | str | None = None,
        device: str = "auto",
        custom_objects: Mapping[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool | None = None,
        threads: int | None = None,
        **kwargs: Any,
    ) -> Self:
        """Reads a checkpoint, a run's folder or a zip of SB3's. It needs an `env` only to learn on.

        `custom_objects` and `kwargs` replace the constructor's arguments, but for the networks'
        shape. There may be another number of environments than was saved. The same ones go on in
        mid-episode if they can, unless `force_reset` is True; with False, they must. A model that had
        `demonstrations` needs them again to learn on, and so does one whose `agents` had players
        that were objects.

        No code in a zip is run, so the class of its own feature extractor must be given again, as
        `policy_kwargs={"features_extractor_class": ...}`.
        """
        if print_system_info:
            print(get_system_info(print_info=False)[1])
        objects = custom_objects or {}
        device, demonstrations = device_name(device), kwargs.pop("demonstrations", None)
        model = _saving.load(cls, path, env, device, objects, kwargs, force_reset, cls._lack)
        if demonstrations is not None:
            model._set_data(as_dataset(demonstrations))
        model.threads = threads
        return model

    @staticmethod
    def _lack(policy: _native.Policy) -> str | None:
        """What a saved policy lacks that the class promises, if anything."""
        return None

    def get_parameters(self) -> dict[str, dict[str, NDArray[np.float32]]]:
        """Copies of all weights, as `{"policy": {name: array}}`. A layer's has a row per input.

        A model that normalises also has the group "normalizer", which belongs with them.
        """
        self._statistics.take()
        groups: dict[str, dict[str, NDArray[np.float32]]] = {"policy": {}}
        for name, array in self._trainer.weights().items():
            group = _NORMALIZER if name.startswith(f"{_NORMALIZER}.") else "policy"
            groups.setdefault(group, {})[name] = array
        return groups

    def set_parameters(
        self,
        load_path_or_dict: _files.File | Mapping[str, Mapping[str, Any]],
        exact_match: bool = True,
        device: str = "auto",
    ) -> None:
        """Takes the weights of `get_parameters`, of a `state_dict` under "policy", or of any file.

        With `exact_match`, a dict must have all. A policy file has only the actor's.
        They go to the model's own device, whichever `device` is named. An online model that has
        not learned yet takes a clone as it would through `init`.
        """
        device_name(device)
        given = load_path_or_dict
        if not isinstance(given, Mapping):
            self._statistics.take()
            with _files.loading(given, _files.WEIGHTS) as found:
                is_fresh = not self._is_offline and self._trainer.clock() == (0, 0, 0)
                if is_fresh and _native.is_clone(found):
                    self._restart_from(found)
                    return
                self._trainer.start_from(found)
                is_raw = _native.is_sb3_zip(found) and not self._trainer.policy().normalizes
                if is_raw and (warning := _native.Sb3Model(found).normalizer_warning):
                    warnings.warn(warning, stacklevel=2)
            self._statistics.give()
            return
        own, theirs = self.get_parameters()["policy"].keys(), given.get("policy", {})
        may_be_sb3s = given.keys() == {"policy"}
        if may_be_sb3s and theirs.keys() - own & self._trainer.state_dict().keys():
            self._trainer.load_state_dict(arrays_of(theirs), exact_match)
            return
        if given.keys() - {"policy", _NORMALIZER}:
            raise ValueError(
                f"the groups are 'policy' and {_NORMALIZER!r}, but got {list(given)}. Of SB3's "
                "parameters pass the 'policy' alone, or `load` its zip with the optimizers"
            )
        weights = {
            name: np.asarray(array, np.float32)
            for group in given.values()
            for name, array in group.items()
        }
        missing = own - weights.keys()
        if exact_match and missing:
            raise ValueError(f"{sorted(missing)} are missing; pass exact_match=False to keep them")
        has_normalizer = f"{_NORMALIZER}.observations" in weights
        if exact_match and self._trainer.policy().normalizes and not has_normalizer:
            raise ValueError(
                f"this model normalises observations, and the weights come without a {_NORMALIZER!r}. "
                "If they were learned behind this model's, pass them with exact_match=False"
            )
        self._trainer.set_weights(weights)
        self._statistics.give()

    def _restart_from(self, clone: Path) -> None:
        before, threads = dict(vars(self)), self.threads
        arguments = {**self._schedules.functions, "init": clone}
        arguments["seed"] = self.seed if self._seed.is_given else None
        try:
            if self._envs is None:
                raise ValueError("the model needs an environment to start from a clone")
            _building.build(
                self, self._settings, arguments, self._envs, self.device, data=self._data
            )
        except BaseException:
            vars(self).update(before)
            raise
        self.threads = threads

    # What can be read

    @property
    def policy(self) -> Policy:
        """The policy, which follows the model as it learns."""
        return self._policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        if policy is not self._policy:
            raise AttributeError(
                "a model's policy cannot be replaced: move the weights with "
                "`model.set_parameters(other.get_parameters())`"
            )

    @property
    def policies(self) -> dict[str, Policy]:
        """In games, each learner's policy by its name. The first is `policy`, the rest are copies."""
        names = self._games("policies").seating.learners()
        others = map(self._copy_of, self._trainer.other_policies())
        return dict(zip(names, [self.policy, *others], strict=True))

    @property
    def pool(self) -> list[Policy]:
        """The earlier policies that it meets in self-play, oldest first."""
        self._games("pool")
        return list(map(self._copy_of, self._trainer.pool()))

    def _copy_of(self, policy: _native.Policy) -> Policy:
        return Policy(lambda: policy, self.seed if self._seed.is_given else None)

    def _games(self, wanted: str) -> GameVecEnv:
        if self._envs is None or self._envs.games is None:
            raise ValueError(
                f"a model has its {wanted} only with a game of several agents: give one to `load` "
                "or to `set_env`. The first learner's `policy` needs none"
            )
        return self._envs.games

    @property
    def env(self) -> VecEnv | None:
        """The same as `get_env`."""
        return self.get_env()

    @env.setter
    def env(self, env: GymEnv) -> None:
        self.set_env(env)

    @property
    def observation_space(self) -> Space[Any]:
        """That of the environments, or without any that of raw observations."""
        return (self.get_env() or self.policy).observation_space

    @property
    def action_space(self) -> Space[Any]:
        """The space of the actions."""
        return self.policy.action_space

    @property
    def use_masks(self) -> bool:
        """Whether it obeys action masks. That is settled when a model is made."""
        return self.policy.use_masks

    @use_masks.setter
    def use_masks(self, value: bool) -> None:
        if bool(value) != self.use_masks:
            raise ValueError(
                "use_masks cannot change: make a new model, and move the weights to it with "
                "`set_parameters`"
            )

    @property
    def device(self) -> str:
        """Where it learns: "cpu", "wgpu" or "cuda". It always acts on the CPU."""
        return self._trainer.device

    @property
    def threads(self) -> int | None:
        """The most threads on which it learns; None for as many as help, up to the cores.

        It is not saved, and no result depends on it.
        """
        return self._threads

    @threads.setter
    def threads(self, count: int | None) -> None:
        if count is not None and operator.index(count) < 1:
            raise ValueError(f"threads is {count}, but must be at least 1, or None")
        self._trainer.set_threads(count)
        self._threads = count

    @property
    def n_envs(self) -> int:
        """How many environments step together. In games, each agent of the first learner is one."""
        return self._trainer.n_envs

    @property
    def lr_schedule(self) -> Callable[[float], float]:
        """The learning rate as a function of the share of the run that remains."""
        return get_schedule_fn(self.learning_rate)

    @lr_schedule.setter
    def lr_schedule(self, schedule: Callable[[float], float]) -> None:
        self._configure({"learning_rate": schedule})

    @property
    def ep_info_buffer(self) -> deque[dict[str, Any]]:
        """The latest `stats_window_size` episodes as a `Monitor` reports them. The log has their mean."""
        return self._recent.infos

    @ep_info_buffer.setter
    def ep_info_buffer(self, infos: deque[dict[str, Any]] | None) -> None:
        self._recent.infos = self._recent.fitted(infos)

    @property
    def ep_success_buffer(self) -> deque[Any]:
        """`is_success` of the latest episodes that reported it."""
        return self._recent.successes

    @ep_success_buffer.setter
    def ep_success_buffer(self, successes: deque[Any] | None) -> None:
        self._recent.successes = self._recent.fitted(successes)

    @property
    def store_episodes(self) -> int:
        """How many of the latest episodes the model keeps, and saves; 0 at first."""
        return int(self._settings.get("checkpoint", {}).get("store_episodes", 0))

    @store_episodes.setter
    def store_episodes(self, count: int) -> None:
        others = self._settings.get("checkpoint", {})
        self._configure(checkpoint={**others, "store_episodes": plain("store_episodes", count)})

    def stored_episodes(self) -> EpisodicReplayBuffer:
        """A copy of those episodes, raw and oldest first."""
        return EpisodicReplayBuffer._around(self._trainer.stored_episodes())
