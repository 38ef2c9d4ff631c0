"""One call of `learn`. Rust takes the steps, and hands back for callbacks, logs and signals."""

import warnings
from typing import TYPE_CHECKING, Any

from . import _native
from .common.callbacks import BaseCallback

if TYPE_CHECKING:
    from .common.base_class import BaseAlgorithm


class Learning:
    """Drives a model to the end of its run."""

    def __init__(self, model: "BaseAlgorithm", logs: bool, progress_bar: bool) -> None:
        self.model, self.trainer, self.logs = model, model._trainer, logs
        total = model._total_timesteps
        self.bar = _native.ProgressBar(model.num_timesteps, total) if progress_bar else None
        self.has_warned = False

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

    def _turn(self) -> bool:
        _, finished = self._advance(once=False)
        self._dump(self._record())
        return finished

    def _run_with(self, callback: BaseCallback) -> None:
        round_ended, finished = True, False
        while not finished:
            if round_ended:
                callback.on_rollout_start()
            round_ended, finished = self._advance(once=True)
            row = self._record()
            callback.update_locals(self.trainer.latest_step())
            if not callback.on_step():
                finished = True
            elif round_ended:
                callback.on_rollout_end()
            self._dump(row)

    def _advance(self, once: bool) -> tuple[bool, bool]:
        envs = self.model._follow_environments()
        outcome = self.trainer.advance(once)
        envs.note_moves()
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


def record(model: "BaseAlgorithm", row: dict[str, Any]) -> dict[str, Any]:
    for key, value in row.items():
        model.logger.record(key, value)
    model.logger.record("time/total_timesteps", model.num_timesteps, exclude="tensorboard")
    return row


def dump(model: "BaseAlgorithm", row: dict[str, Any]) -> None:
    model.logger.dump(model.num_timesteps)
    # As in SB3, the latest losses can be read until the next ones.
    model.logger.name_to_value.update((k, v) for k, v in row.items() if k.startswith("train/"))
