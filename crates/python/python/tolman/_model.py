"""A model's state, kept in step with what a script does to its settings and environments."""

import difflib
import functools
import inspect
import json
import warnings
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar

from . import _arguments, _native, _networks
from ._arguments import OWN_ATTRIBUTES
from ._attributes import INSTEAD
from ._environments import Environments
from ._live import RecentEpisodes, Schedules, Watched
from ._rollout import RolloutBuffer
from ._seeds import Seed, draw
from ._settings import INITIAL, TABLES, SavedSchedule, Settings, updated
from ._statistics import Statistics
from ._tensor_order import NAMING
from .common.logger import Logger
from .common.noise import noise_of
from .common.policies import Policy
from .common.utils import ConstantSchedule, set_random_seed
from .common.vec_env import RayVecEnv
from .common.vec_env._games import TABLES as GAME_TABLES
from .common.vec_env._games import Players
from .dataset import Dataset


class Model:
    """What learning and saving work on. `BaseAlgorithm` adds SB3's methods to it."""

    #: The names that its files can record. The first is that of its defaults.
    _names: ClassVar[tuple[str, ...]]
    #: The settings that it shares with a relative in Rust, and that only the relative takes.
    _lacks: ClassVar[tuple[str, ...]] = ()

    #: What to do in place of using each attribute that it lacks.
    _instead: ClassVar[Mapping[str, str]] = INSTEAD

    _has_rollout: ClassVar[bool] = False

    _trainer: _native.Model
    _rollout: RolloutBuffer | None = None
    _settings: Settings
    _envs: Environments | None = None
    _data: Dataset | None = None
    _players = Players()
    # Copies of a model whose seed was drawn must not run alike.
    _seed: Seed
    # Whether it was loaded with a state of its environments that it has not tried yet.
    _may_resume = False
    #: From 1 up, `learn` prints its log.
    verbose = 0
    #: The folder in which `learn` writes for TensorBoard, if any.
    tensorboard_log: str | None = None
    #: Where the log goes.
    logger: Logger

    def _adopt(self, native: _native.Model, settings: Settings, schedules: Schedules) -> None:
        self._trainer, self._schedules, self._watched = native, schedules, Watched()
        self._settings = native.configure(settings, schedules)
        self._statistics = Statistics(native)
        if self._has_rollout:
            self._rollout = RolloutBuffer._of(native, self._settings)
        self._recent = RecentEpisodes(native, self._window)
        self._new_policy()
        self.logger = Logger(None, [])

    def _new_policy(self) -> None:
        seed, statistics = self.seed if self._seed.is_given else None, self._statistics
        # Games have no VecNormalize, so their observations are always raw.
        tells = None if "agents" in self._settings else statistics.is_normalized
        self._policy = Policy(statistics.policy, seed, tells, statistics.trainer)

    @classmethod
    def _expect_algo(cls, path: Path, algo: str) -> None:
        if algo not in cls._names:
            raise ValueError(
                f"{path} was saved by {algo.upper()}, and cannot be loaded as {cls.__name__}"
            )

    # Settings

    @property
    def _window(self) -> int:
        return int(self._settings["params"].get("stats_window_size", 1))

    def _configure(self, arguments: Mapping[str, Any] | None = None, **top_level: Any) -> None:
        changes = dict(arguments or {})
        for name in changes.keys() & INITIAL:
            if changes[name] != getattr(self, name):
                raise ValueError(
                    f"{name} only sets how a model starts: make a new one, and move any weights "
                    "to it with `set_parameters`"
                )
        if "policy_kwargs" in changes:
            kind = _networks.own_extractor(
                _networks.as_dict("policy_kwargs", changes["policy_kwargs"])
            )
            naming = json.loads(self._trainer.policy().labels.get(NAMING, "{}"))
            if kind and getattr(kind, "__name__", "") != naming.get("class"):
                raise ValueError(f"the model was not made with the feature extractor {kind!r}")
            changes["policy_kwargs"] = _networks.translated(
                changes["policy_kwargs"], self._settings, self._policy.observation_space
            )
        before = self._schedules.functions
        functions = dict(before)
        settings = {**updated(self._settings, changes, functions), **top_level}
        self._schedules.functions, self._schedules.answers = functions, {}
        try:
            self._apply(settings)
        except BaseException:
            self._schedules.functions = before
            raise

    def _apply(self, settings: Settings) -> None:
        if settings != self._settings:
            self._settings = self._trainer.configure(settings, self._schedules)
            self._recent.resize(self._window)
            if self._rollout is not None:
                self._rollout._follow(self._settings)

    def _send_changes(self) -> None:
        """Takes up what the script has changed in place."""
        self._recent.send_changes()
        if self._rollout is not None:
            self._rollout._send_changes()
        if changes := self._watched.take_changes():
            try:
                self._configure(changes)
            except Exception:
                self._watched.forget(changes)
                raise

    @classmethod
    @functools.cache
    def _named_arguments(cls) -> set[str]:
        """Those in the constructor's signature that can also be read and changed later."""
        ours = next(base for base in cls.__mro__ if "_names" in vars(base))
        apart = {"policy", "env", "seed", "device", "use_masks", "threads", "settings"}
        apart |= {"data", "normalize", "frame_stack"}
        return set(inspect.signature(ours).parameters) - apart - set(OWN_ATTRIBUTES)

    @classmethod
    def _is_argument(cls, name: str) -> bool:
        """Whether it is one of those, or any other setting of the algorithm."""
        if name.startswith("_") or name in cls._lacks:
            return False
        return name in cls._named_arguments() or _arguments.is_setting(cls._names[0], name)

    @classmethod
    def _unknown_argument(cls, taker: str, name: str) -> TypeError:
        known = {*cls._named_arguments(), *_arguments.defaults(cls._names[0])["params"]}
        nearest = difflib.get_close_matches(name, sorted(filter(cls._is_argument, known)), 1)
        hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
        return TypeError(f"{taker} got an unexpected keyword argument {name!r}{hint}")

    def __getattr__(self, name: str) -> Any:
        if not self._is_argument(name):
            advice = f": {self._instead[name]}" if name in self._instead else ""
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{advice}")
        if name in Watched.NAMES:
            return self._watched.get(name, lambda: self._argument(name))
        return self._argument(name)

    def _argument(self, name: str) -> Any:
        functions = self._schedules.functions
        if name in TABLES:
            own = deepcopy(self._settings[TABLES[name]])
            return {key: functions.get(key, value) for key, value in own.items()}
        algo, value = self._settings["algo"], _arguments.value_of(self._settings, name)
        if value is not None and _arguments.is_schedule(algo, ("params",), name):
            as_data = SavedSchedule if isinstance(value, dict | list) else ConstantSchedule
            return functions.get(name) or as_data(value)
        return noise_of(value) if name == "action_noise" and value is not None else deepcopy(value)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_argument(name):
            self._configure({name: value})
            self._watched.note({name: value})
        elif name in self._instead:
            raise AttributeError(f"setting {name} would have no effect: {self._instead[name]}")
        else:
            super().__setattr__(name, value)

    def _set_data(self, data: Dataset) -> None:
        self._trainer.set_data(data._native)
        self._data = data

    # Environments

    def _move_to(self, envs: Environments, keeps_state: bool = False) -> None:
        is_a_copy = self._envs is None or self._may_resume
        self._may_resume = self._trainer.set_envs(envs.native, keeps_state)
        if is_a_copy and not (self._seed.is_given or self._may_resume or envs.games):
            self._reseed(draw())
        self._hold(envs)
        if envs.games is not None:
            reason = self._play_in(envs)
            if not keeps_state:
                self._trainer.restart_episodes()
            elif reason:
                warnings.warn(f"The games start anew. {reason}", stacklevel=5)
            is_new = not self.num_timesteps or self._trainer.will_restart_episodes()
            if is_a_copy and is_new and not self._seed.is_given:
                self._reseed(draw())

    def _play_in(self, envs: Environments) -> str | None:
        """Returns the reason if games that were saved cannot go on."""
        assert envs.games is not None
        self._players = envs.games.players
        reason = self._trainer.play_in(envs.games.seating, self._settings)
        # The other learners come with the settings that they were saved with.
        self._trainer.configure(self._settings, self._schedules)
        envs.note_moves()
        return reason

    def _hold(self, envs: Environments) -> None:
        self._envs = envs
        self._statistics.move_to(None)
        normalize = envs.normalize_settings(self._settings["normalize"])
        own = {key: value for key, value in self._settings.items() if key not in GAME_TABLES}
        self._apply(own | {"normalize": normalize} | envs.settings())
        self._statistics.move_to(envs.normalize)
        if isinstance(envs.inner, RayVecEnv):
            self._configure(workers=envs.inner.settings)
            envs.transport = envs.inner._connect(self._settings["workers"])
            self._trainer.collect_on(envs.transport, self._settings)
        elif "workers" in self._settings:
            local = {key: value for key, value in self._settings.items() if key != "workers"}
            self._apply(local)

    def _resume_episodes(self, is_wanted: bool) -> None:
        """Brings the environments back to where they were saved, or else starts a run of its own."""
        may_resume, self._may_resume = self._may_resume, False
        if may_resume and is_wanted and self._envs is not None:
            if reason := self._trainer.restore_episodes():
                warnings.warn(f"The episodes start anew. {reason}", stacklevel=3)
            self._envs.note_moves()
        is_a_copy = may_resume and self._trainer.will_restart_episodes()
        if self._seed.renew() or (is_a_copy and not self._seed.is_given):
            self._reseed(draw())

    def _follow_script(self) -> Environments | None:
        """Catches up with whatever was done to the model and its environments since its last step."""
        envs = self._envs
        if envs is None:
            raise ValueError("the model has no environment: give one to `load` or to `set_env`")
        self._send_changes()
        if envs.were_moved():
            self._trainer.restart_episodes()
        if isinstance(envs.inner, RayVecEnv):
            envs.inner._serve(envs.transport)
        if envs.normalize is not None:
            normalize = envs.normalize_settings(self._settings["normalize"])
            if normalize != self._settings["normalize"]:
                self._configure(normalize=normalize)
                self._statistics.move_to(envs.normalize)
            self._statistics.reclaim_wrapper()
        self._trainer.freeze_statistics(envs.normalize is not None and not envs.normalize.training)
        return envs

    # Seeds and steps

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seeds the model, its environments' next reset, and Python's and NumPy's generators."""
        if seed is not None:
            self._reseed(int(seed))
            self._seed = Seed(self.seed)
            self._new_policy()
            self._seed_surroundings()

    def _reseed(self, seed: int) -> None:
        self._trainer.reseed(seed)
        self._settings = self._trainer.configure(self._settings, self._schedules)

    def _seed_surroundings(self) -> None:
        set_random_seed(self.seed)
        if self._envs is not None:
            self._envs.outer.action_space.seed(self.seed)
            self._envs.inner.unwrapped._reset_seeds()

    @property
    def seed(self) -> int:
        """The seed that was given, or else the one that was drawn."""
        return int(self._settings["seed"])

    @property
    def num_timesteps(self) -> int:
        """The steps so far, of all environments together."""
        return self._trainer.clock()[0]

    @property
    def _total_timesteps(self) -> int:
        return int(self._settings["steps"])

    @property
    def _current_progress_remaining(self) -> float:
        return max(0.0, 1 - self.num_timesteps / self._total_timesteps)
