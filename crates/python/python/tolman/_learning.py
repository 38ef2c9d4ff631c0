"""One call of `learn`. Rust takes the steps, and hands back for callbacks, logs and signals."""

import inspect
import warnings
from typing import Any

import numpy as np

from . import _native
from ._model import Model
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

    def run(self, callback: BaseCallback | None, variables: dict[str, Any]) -> None:
        self.trainer.take_rows(False)  # what an interrupted call left
        try:
            if callback is None:
                while not self._turn():
                    pass
            else:
                callback.init_callback(self.model)
                callback.on_training_start(variables, globals())
                self._run_with(callback)
                callback.on_training_end()
        finally:
            if self.bar is not None:
                self.bar.finish()
            self.signals.close()

    def _turn(self) -> bool:
        *_, finished = self._advance(once=False)
        self._dump(self._record())
        return finished

    def _run_with(self, callback: BaseCallback) -> None:
        round_ended, finished = True, False
        while not finished:
            if round_ended:
                callback.on_rollout_start()
            has_stepped, round_ended, finished = self._advance(once=True)
            if not has_stepped:
                continue
            row = self._record()
            callback.update_locals(self._latest_step())
            if not goes_on(callback.on_step()):
                finished = True
            elif round_ended:
                callback.on_rollout_end()
            self._dump(row)

    def _latest_step(self) -> dict[str, Any]:
        """The model has already learned from it, so a write must fail."""
        step = self.step
        for name in ("actions", "rewards", "dones"):
            step[name] = _read_only(step[name], None)
        normalizes = self.model._settings["normalize"].get("obs")
        return {**step, "new_obs": _read_only(step["new_obs"], Mark.RAW if normalizes else None)}

    def _advance(self, once: bool) -> tuple[bool, bool, bool]:
        envs = self.model._follow_script()
        try:
            self.signals.hold(inspect.currentframe())
            outcome = self.trainer.advance(once, self.model._statistics.home())
            self.signals.has_paused = not outcome[0]
            envs.note_moves()
            if once or envs.normalize is not None:
                self.step = self.trainer.latest_step()
                self.model._statistics.note_step(self.step)
        finally:
            self.model._recent.fetch()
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
