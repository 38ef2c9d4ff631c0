"""One call of `learn`. Rust takes the steps, and hands back for callbacks, logs and signals."""

import inspect
import warnings
from typing import Any

import numpy as np

from . import _native
from ._model import Model
from ._rollout import Locals, RolloutBuffer
from ._signals import Deferral
from .common.callbacks import BaseCallback, goes_on
from .common.vec_env._marks import Mark, mark


class Learning:
    """Drives a model to the end of its run."""

    def __init__(self, model: Model, logs: bool, progress_bar: bool) -> None:
        self.model, self.trainer, self.logs = model, model._trainer, logs
        total = model._total_timesteps
        self.bar = _native.ProgressBar(model.num_timesteps, total) if progress_bar else None
        self.has_warned = False
        self.step: dict[str, Any] = {}
        self.signals = Deferral(self.trainer)
        self.rollout = model._rollout
        #: Whether a full rollout waits for the callbacks before it is learned from.
        self.holds = False

    def run(self, callback: BaseCallback | None, variables: dict[str, Any]) -> None:
        self.trainer.take_rows(False)  # what an interrupted call left
        try:
            if callback is None:
                while not self._turn():
                    pass
            else:
                if self.rollout is not None:
                    variables = Locals(variables, self.rollout)
                    self.rollout._is_watched |= callback._ends_rollouts()
                callback.init_callback(self.model)
                callback.on_training_start(variables, globals())
                self._run_with(callback)
                callback.on_training_end()
        finally:
            self._enter("")
            self._hold_updates(False)
            if self.bar is not None:
                self.bar.finish()
            self.signals.close()

    def _turn(self) -> bool:
        *_, finished = self._advance(once=False)
        self._dump(self._record())
        return finished

    def _run_with(self, callback: BaseCallback) -> None:
        rollout, round_ended, finished = self.rollout, True, False
        while not finished:
            if rollout is not None and rollout._waiting is not None:
                round_ended, finished = True, self._end_round(callback, rollout)
                continue
            if round_ended:
                self._enter("start")
                callback.on_rollout_start()
            self._hold_updates(rollout is not None and rollout._is_watched)
            has_stepped, round_ended, finished = self._advance(once=True)
            if rollout is not None and self.holds and not has_stepped and rollout._is_due():
                has_stepped, rollout._waiting = True, dict(self.step)
            if not has_stepped:
                continue
            row = self._record()
            self._enter("step")
            callback.update_locals(self._as_locals(self.step))
            if not goes_on(callback.on_step()):
                finished = True
            elif round_ended:
                self._enter("")
                callback.on_rollout_end()
            self._dump(row)

    def _end_round(self, callback: BaseCallback, rollout: RolloutBuffer) -> bool:
        """Lets the callbacks at a rollout that waits, and learns from it. True if the run is over."""
        self._enter("")
        if step := rollout._waiting:
            # A model that a callback saves from here on must not add its bonuses twice.
            rollout._waiting = {}
            callback.update_locals(self._as_locals(step))
            callback.on_rollout_end()
        has_updated, finished = not rollout._is_due(), False
        while not has_updated:
            has_updated, _, finished = self._advance(once=True)
        rollout._waiting = None
        self._dump(self._record())
        return finished

    def _enter(self, phase: str) -> None:
        if self.rollout is not None and self.rollout._phase != phase:
            self.rollout._phase = phase

    def _hold_updates(self, holds: bool) -> None:
        if self.rollout is not None and holds != self.holds:
            self.rollout._rust.hold_updates(holds)
            self.holds = holds

    def _as_locals(self, step: dict[str, Any]) -> dict[str, Any]:
        """The model has already stored the step, so a write must fail. Offline there is none."""
        if not step:
            return step
        arrays = {name: _read_only(step[name], None) for name in ("actions", "rewards", "dones")}
        normalizes = self.model._settings["normalize"].get("obs")
        new_obs = _read_only(step["new_obs"], Mark.RAW if normalizes else None)
        return {**step, **arrays, "new_obs": new_obs}

    def _advance(self, once: bool) -> tuple[bool, bool, bool]:
        envs = self.model._follow_script()
        try:
            self.signals.hold(inspect.currentframe())
            outcome = self.trainer.advance(once, self.model._statistics.home())
            self.signals.has_paused = not outcome[0]
            if envs is not None:
                envs.note_moves()
                if once or envs.normalize is not None:
                    self.step = self.trainer.latest_step()
                    self.model._statistics.note_step(self.step)
        finally:
            self.model._recent.fetch()
            if self.rollout is not None:
                self.rollout._note_step()
            self.signals.release()
        if not self.has_warned and (stall := self.trainer.stall()):
            self.has_warned = True
            warnings.warn(stall, stacklevel=5)
        if self.bar is not None:
            self.bar.set_position(min(self.model.num_timesteps, self.model._total_timesteps))
        return outcome

    def _record(self) -> dict[str, Any] | None:
        """Gives the logger any row that is due, so that callbacks can read it and add to it."""
        rows = self.trainer.take_rows(False)
        return record(self.model, rows[-1]) if rows and self.logs else None

    def _dump(self, row: dict[str, Any] | None) -> None:
        if row is not None:
            dump(self.model, row)


def _read_only(value: Any, kind: Mark | None) -> Any:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
        return mark(value, kind)
    if isinstance(value, dict):
        return {key: _read_only(part, kind) for key, part in value.items()}
    return tuple(_read_only(part, kind) for part in value)


def record(model: Model, row: dict[str, Any]) -> dict[str, Any]:
    for key, value in row.items():
        model.logger.record(key, value)
    model.logger.record("time/total_timesteps", model.num_timesteps, exclude="tensorboard")
    return row


def dump(model: Model, row: dict[str, Any]) -> None:
    model.logger.dump(model.num_timesteps)
    # As in SB3, the latest losses can be read until the next ones.
    model.logger.name_to_value.update((k, v) for k, v in row.items() if k.startswith("train/"))
