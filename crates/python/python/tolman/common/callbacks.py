"""Code that runs during `learn`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import _game_scores, _native
from .evaluation import adapts, evaluate_policy
from .logger import Logger
from .vec_env import VecEnv, as_vec_env, sync_envs_normalization, unwrap_vec_normalize
from .vec_env._are_games import are_games
from .vec_env._core import PHASES
from .vec_env._games import as_games

Variables = dict[str, Any]
Folder = str | os.PathLike[str]


def goes_on(verdict: Any) -> bool:
    """A callback that returns nothing has not asked to stop."""
    return verdict is None or bool(verdict)


class BaseCallback(ABC):
    """The base of callbacks. Override `_on_step`, and any other hook that starts with `_on`.

    `n_calls` counts steps of the vector environment, and `num_timesteps` those of all its
    environments. `locals` holds `self` (the model), `total_timesteps`, and the latest step's
    `actions`, `rewards`, `dones`, `infos` and `new_obs`, which are read-only. On-policy it also has
    `values`, `log_probs` and the `rollout_buffer`. `parent` is the event callback that triggers
    this one, if any.
    """

    #: The model that is learning, from `init_callback` on.
    model: Any

    def __init__(self, verbose: int = 0) -> None:
        self.verbose = verbose
        self.n_calls = 0
        self.num_timesteps = 0
        self.locals: Variables = {}
        self.globals: Variables = {}
        self.parent: Any = None

    @property
    def training_env(self) -> VecEnv:
        """The model's environments."""
        env: VecEnv = self.model.get_env()
        return env

    @property
    def logger(self) -> Logger:
        """The model's logger."""
        logger: Logger = self.model.logger
        return logger

    def init_callback(self, model: Any) -> None:
        """Attaches the callback to a model."""
        self.model = model
        for child in self._children():
            child.init_callback(model)
        self._init_callback()

    def on_training_start(self, locals_: Variables, globals_: Variables) -> None:
        """Called before the first step of each `learn`."""
        self.locals, self.globals = locals_, globals_
        self.num_timesteps = self.model.num_timesteps
        for child in self._children():
            child.on_training_start(locals_, globals_)
        self._on_training_start()

    def on_rollout_start(self) -> None:
        """Called before the steps that lead to an update."""
        self._on_rollout_start()

    def update_locals(self, locals_: Variables) -> None:
        """Takes in the latest step's variables."""
        self.locals.update(locals_)
        self.update_child_locals(locals_)

    def update_child_locals(self, locals_: Variables) -> None:
        """Passes the latest step's variables to the callbacks within this one."""
        for child in self._children():
            child.update_locals(locals_)

    def on_step(self) -> bool:
        """Called after each step. Training stops if the result is False."""
        self.n_calls += 1
        self.num_timesteps = self.model.num_timesteps
        return goes_on(self._on_step())

    def on_rollout_end(self) -> None:
        """Called after the steps that lead to an update: before it on-policy, and else after it."""
        self._on_rollout_end()

    def on_training_end(self) -> None:
        """Called at the end of each `learn`."""
        self._on_training_end()

    @abstractmethod
    def _on_step(self) -> bool:
        """Whether training goes on."""

    def _init_callback(self) -> None:
        return

    def _on_training_start(self) -> None:
        return

    def _on_rollout_start(self) -> None:
        return

    def _on_rollout_end(self) -> None:
        return

    def _on_training_end(self) -> None:
        return

    def _children(self) -> Iterable["BaseCallback"]:
        return ()

    def _ends_rollouts(self) -> bool:
        """Whether it, or a callback in its list, has a hook of a script's own for a rollout's end."""
        hooks = self.on_rollout_end, self._on_rollout_end
        is_own = any(getattr(hook, "__module__", None) != __name__ for hook in hooks)
        listed = self.callbacks if isinstance(self, CallbackList) else []
        return is_own or any(child._ends_rollouts() for child in listed)

    def _say(self, message: str, level: int = 1) -> None:
        if self.verbose >= level:
            print(message)


def as_callback(callback: Any) -> BaseCallback:
    """A callback from one, a `function(locals, globals)`, a list of those or None."""
    if isinstance(callback, BaseCallback):
        return callback
    if callback is None or isinstance(callback, list | tuple):
        return CallbackList(callback or [])
    if isinstance(callback, type):
        raise TypeError(f"expected a callback, but got the class {callback.__name__}: call it")
    if callable(callback):
        return ConvertCallback(callback)
    kind = type(callback)
    raise TypeError(
        "expected a tolman.common.callbacks.BaseCallback, a function or a list of those, "
        f"but got {kind.__module__}.{kind.__qualname__}"
    )


class CallbackList(BaseCallback):
    """Runs callbacks in order. Each sees every step, and any of them can stop training."""

    def __init__(self, callbacks: Iterable[Any]) -> None:
        super().__init__()
        self.callbacks = [as_callback(callback) for callback in callbacks]

    def _children(self) -> Iterable[BaseCallback]:
        return self.callbacks

    def init_callback(self, model: Any) -> None:
        """Attaches the callbacks to a model, and to whatever triggers the list."""
        for callback in self.callbacks:
            callback.parent = self.parent
        super().init_callback(model)

    def _on_step(self) -> bool:
        verdicts = [goes_on(callback.on_step()) for callback in self.callbacks]
        return all(verdicts)

    def _on_rollout_start(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_start()

    def _on_rollout_end(self) -> None:
        for callback in self.callbacks:
            callback.on_rollout_end()

    def _on_training_end(self) -> None:
        for callback in self.callbacks:
            callback.on_training_end()


class ConvertCallback(BaseCallback):
    """Calls `callback(locals, globals)` at each step. Training stops if it returns False."""

    def __init__(
        self, callback: Callable[[Variables, Variables], bool] | None, verbose: int = 0
    ) -> None:
        super().__init__(verbose)
        self.callback = callback

    def _on_step(self) -> bool:
        return self.callback is None or self.callback(self.locals, self.globals)


class EventCallback(BaseCallback):
    """The base of callbacks that trigger another, `callback`, by calling `_on_event`."""

    def __init__(self, callback: Any = None, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.callback = self._adopt(callback)

    def _adopt(self, callback: Any) -> BaseCallback | None:
        if callback is None:
            return None
        child = as_callback(callback)
        child.parent = self
        return child

    def _children(self) -> Iterable[BaseCallback]:
        return () if self.callback is None else (self.callback,)

    def _on_event(self) -> bool:
        return self.callback is None or goes_on(self.callback.on_step())

    def _on_step(self) -> bool:
        return True


class EveryNTimesteps(EventCallback):
    """Triggers `callback` whenever `n_steps` more timesteps have passed."""

    def __init__(self, n_steps: int, callback: Any) -> None:
        super().__init__(callback)
        self.n_steps = n_steps
        self.last_time_trigger = 0

    def _on_training_start(self) -> None:
        # A new run may count from zero again.
        self.last_time_trigger = min(self.last_time_trigger, self.num_timesteps)

    def _on_step(self) -> bool:
        if self.num_timesteps < self.last_time_trigger + self.n_steps:
            return True
        self.last_time_trigger = self.num_timesteps
        return self._on_event()


class LogEveryNTimesteps(EveryNTimesteps):
    """Writes the model's logs whenever `n_steps` more timesteps have passed."""

    def __init__(self, n_steps: int) -> None:
        super().__init__(n_steps, None)

    def _on_event(self) -> bool:
        self.model.dump_logs()
        return True


class CheckpointCallback(BaseCallback):
    """Saves the model as `PREFIX_N_steps.zip` in `save_path`, every `save_freq` calls.

    If asked, and if the model has them, it also saves `PREFIX_replay_buffer_N_steps.pkl` and
    `PREFIX_vecnormalize_N_steps.pkl`. Scripts look for those names, but neither is a pickle.
    """

    def __init__(
        self,
        save_freq: int,
        save_path: Folder,
        name_prefix: str = "rl_model",
        save_replay_buffer: bool = False,
        save_vecnormalize: bool = False,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        if save_freq < 1:
            raise ValueError(f"save_freq must be at least 1, but is {save_freq}")
        self.save_freq, self.save_path, self.name_prefix = save_freq, save_path, name_prefix
        self.save_replay_buffer, self.save_vecnormalize = save_replay_buffer, save_vecnormalize

    def _init_callback(self) -> None:
        os.makedirs(self.save_path, exist_ok=True)

    def _on_step(self) -> bool:
        if self.n_calls % self.save_freq == 0:
            self._save(self.model.save, "", "zip")
            if self.save_replay_buffer and getattr(self.model, "replay_buffer", None) is not None:
                self._save(self.model.save_replay_buffer, "replay_buffer_", "pkl")
            if self.save_vecnormalize and (env := self.model.get_vec_normalize_env()) is not None:
                self._save(env.save, "vecnormalize_", "pkl")
        return True

    def _save(self, save: Callable[[str], Any], kind: str, suffix: str) -> None:
        name = f"{self.name_prefix}_{kind}{self.num_timesteps}_steps.{suffix}"
        save(path := os.path.join(self.save_path, name))
        self._say(f"Saved {path}", level=2)


class EvalCallback(EventCallback):
    """Evaluates the model on `eval_env` every `eval_freq` calls, and logs the result under `eval/`.

    It keeps every result in `log_path/evaluations.npz`, and the best model in
    `best_model_save_path/best_model.zip`. It triggers `callback_on_new_best` when the mean
    return beats `best_mean_reward`, and then `callback_after_eval` in any case.
    `max_episode_steps` is that of `evaluate_policy`. In trials of a family of tasks, it also logs
    the `before/` and `after/` numbers.
    """

    def __init__(
        self,
        eval_env: Any,
        callback_on_new_best: Any = None,
        callback_after_eval: Any = None,
        n_eval_episodes: int = 5,
        eval_freq: int = 10000,
        log_path: Folder | None = None,
        best_model_save_path: Folder | None = None,
        deterministic: bool = True,
        render: bool = False,
        verbose: int = 1,
        warn: bool = True,
        *,
        max_episode_steps: int | None = None,
    ) -> None:
        super().__init__(callback_after_eval, verbose)
        self.callback_on_new_best = self._adopt(callback_on_new_best)
        self.eval_env: Any = (
            as_games(eval_env) if are_games(eval_env) else as_vec_env(eval_env, monitor=False)
        )
        self.n_eval_episodes, self.eval_freq = n_eval_episodes, eval_freq
        self.log_path = None if log_path is None else os.path.join(log_path, "evaluations")
        self.best_model_save_path = best_model_save_path
        self.deterministic, self.render, self.warn = deterministic, render, warn
        self.max_episode_steps = max_episode_steps
        self.best_mean_reward = self.last_mean_reward = -np.inf
        self.evaluations_timesteps: list[int] = []
        self.evaluations_results: list[list[float]] = []
        self.evaluations_length: list[list[int]] = []
        self.evaluations_successes: list[list[bool]] = []

    def _children(self) -> Iterable[BaseCallback]:
        return [child for child in (self.callback_on_new_best, self.callback) if child is not None]

    def _init_callback(self) -> None:
        for folder in (self.best_model_save_path, self.log_path and os.path.dirname(self.log_path)):
            if folder:
                os.makedirs(folder, exist_ok=True)

    def _on_step(self) -> bool:
        if self.eval_freq <= 0 or self.n_calls % self.eval_freq != 0:
            return True
        self._report(*self._evaluate())
        if self.last_mean_reward > self.best_mean_reward:
            self.best_mean_reward = self.last_mean_reward
            self._say("That is the best so far.")
            if self.best_model_save_path is not None:
                self.model.save(os.path.join(self.best_model_save_path, "best_model.zip"))
            on_best = self.callback_on_new_best
            if on_best is not None and not goes_on(on_best.on_step()):
                return False
        return self._on_event()

    def _evaluate(self) -> tuple[list[float], list[int], list[bool]]:
        """Each episode's return, length and success; no successes if no episode reports any."""
        if are_games(self.eval_env):
            return self._evaluate_in_games()
        # A model that does its own normalising needs no VecNormalize to be evaluated.
        envs = self.model._envs
        if envs and (unwrap_vec_normalize(self.eval_env) or unwrap_vec_normalize(envs.inner)):
            sync_envs_normalization(self.training_env, self.eval_env)
        if adapts(self.model):
            return self._evaluate_in_trials()
        outcomes = []

        def note_outcome(step: Variables, _globals: Variables) -> None:
            if step["episode"] is not None:
                outcomes.append(step["info"].get("is_success"))
                for name, value in step["info"].items():
                    if isinstance(name, str) and name.startswith(PHASES):
                        self.logger.record_mean(f"eval/{name}", value)

        returns, lengths = evaluate_policy(
            self.model,
            self.eval_env,
            self.n_eval_episodes,
            self.deterministic,
            self.render,
            callback=note_outcome,
            return_episode_rewards=True,
            warn=self.warn,
            max_episode_steps=self.max_episode_steps,
        )
        is_reported = self.evaluations_successes or any(one is not None for one in outcomes)
        return returns, lengths, [bool(one) for one in outcomes] if is_reported else []

    def _evaluate_in_games(self) -> tuple[list[float], list[int], list[bool]]:
        if self.render:
            raise ValueError("a game of several agents is evaluated without render")
        returns, lengths, win_rate = _game_scores.play(
            self.model,
            self.eval_env,
            self.n_eval_episodes,
            self.deterministic,
            self.max_episode_steps,
        )
        if win_rate is not None:
            self.logger.record("eval/success_rate", win_rate)
        return returns, lengths, []

    def _evaluate_in_trials(self) -> tuple[list[float], list[int], list[bool]]:
        if self.render:
            raise ValueError("a model that adapts is evaluated without render")
        returns, lengths, means = self.model._play_trials(
            self.eval_env, self.n_eval_episodes, self.deterministic, self.max_episode_steps
        )
        for name, mean in means.items():
            self.logger.record(f"eval/{name}", mean)
        if (rate := means.get("after/success_rate")) is not None:
            self.logger.record("eval/success_rate", rate)
        return returns, lengths, []

    def _report(self, returns: list[float], lengths: list[int], successes: list[bool]) -> None:
        self.last_mean_reward = float(np.mean(returns))
        self.evaluations_timesteps.append(self.num_timesteps)
        self.evaluations_results.append(returns)
        self.evaluations_length.append(lengths)
        summary = (
            f"Evaluation at {self.num_timesteps} steps: "
            f"return {self.last_mean_reward:.2f} +/- {np.std(returns):.2f}, "
            f"length {np.mean(lengths):.2f} +/- {np.std(lengths):.2f}"
        )
        arrays: dict[str, Any] = {
            "timesteps": self.evaluations_timesteps,
            "results": self.evaluations_results,
            "ep_lengths": self.evaluations_length,
        }
        self.logger.record("eval/mean_reward", self.last_mean_reward)
        self.logger.record("eval/mean_ep_length", float(np.mean(lengths)))
        if successes:
            # An environment may mention success only when there is one.
            silent = self.evaluations_results[len(self.evaluations_successes) : -1]
            self.evaluations_successes += [*([False] * len(row) for row in silent), successes]
            arrays["successes"] = self.evaluations_successes
            self.logger.record("eval/success_rate", float(np.mean(successes)))
            summary += f", success rate {np.mean(successes):.0%}"
        if self.log_path is not None:
            np.savez(self.log_path, **arrays)
        self._say(summary)
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)


def _best_mean_reward(callback: BaseCallback) -> float:
    if not hasattr(callback.parent, "best_mean_reward"):
        raise TypeError(
            f"{type(callback).__name__} must be given to an EvalCallback, as its "
            "callback_on_new_best or callback_after_eval"
        )
    return float(callback.parent.best_mean_reward)


class StopTrainingOnRewardThreshold(BaseCallback):
    """Within an `EvalCallback`: stops when the best mean return reaches `reward_threshold`."""

    def __init__(self, reward_threshold: float, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.reward_threshold = reward_threshold

    def _on_step(self) -> bool:
        best = _best_mean_reward(self)
        if best < self.reward_threshold:
            return True
        self._say(f"Stopping: the mean return {best:.2f} has reached {self.reward_threshold}.")
        return False


class StopTrainingOnNoModelImprovement(BaseCallback):
    """As an `EvalCallback`'s `callback_after_eval`: stops when the best return no longer rises.

    That is after more than `max_no_improvement_evals` evaluations in a row without a new best. The
    first `min_evals` do not count.
    """

    def __init__(self, max_no_improvement_evals: int, min_evals: int = 0, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.max_no_improvement_evals, self.min_evals = max_no_improvement_evals, min_evals
        self.last_best_mean_reward = -np.inf
        self.no_improvement_evals = 0

    def _on_step(self) -> bool:
        best = _best_mean_reward(self)
        is_stale = self.n_calls > self.min_evals and best <= self.last_best_mean_reward
        self.no_improvement_evals = self.no_improvement_evals + 1 if is_stale else 0
        self.last_best_mean_reward = best
        if self.no_improvement_evals <= self.max_no_improvement_evals:
            return True
        self._say(f"Stopping: no new best in {self.no_improvement_evals} evaluations.")
        return False


class StopTrainingOnMaxEpisodes(BaseCallback):
    """Stops when the environments have finished `max_episodes` episodes each, on average."""

    def __init__(self, max_episodes: int, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.max_episodes = max_episodes
        self.n_episodes = 0

    def _on_step(self) -> bool:
        dones = self.locals["dones"]
        self.n_episodes += int(np.count_nonzero(dones))
        if self.n_episodes < self.max_episodes * len(dones):
            return True
        self._say(f"Stopping: {self.n_episodes} episodes in {self.num_timesteps} steps.")
        return False


class ProgressBarCallback(BaseCallback):
    """Shows the run's progress on standard error."""

    def __init__(self) -> None:
        super().__init__()

    def _on_training_start(self) -> None:
        self._bar = _native.ProgressBar(self.num_timesteps, self.model._total_timesteps)

    def _on_step(self) -> bool:
        self._bar.set_position(self.num_timesteps)
        return True

    def _on_training_end(self) -> None:
        self._bar.finish()
