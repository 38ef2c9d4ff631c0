"""Successive halving that remembers its scores when a sweep goes on in another process."""

import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from . import _ray

_JOURNAL = "rungs.jsonl"


class Halving(_ray.load("ray.tune.schedulers").ASHAScheduler):  # type: ignore[misc]
    """Tune restores a scheduler as it was before the first trial, so this keeps a journal."""

    def __init__(self, min_steps: int, reduction_factor: float) -> None:
        super().__init__(
            time_attr="steps",
            # A run ends by itself, at the end of a rollout.
            max_t=2**62,
            grace_period=min_steps,
            reduction_factor=reduction_factor,
            # Otherwise a trial that has passed a rung fills earlier ones with its later scores.
            stop_last_trials=False,
        )
        self._journal: Path | None = None

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> Any:
        if self._journal is None:
            self._journal = Path(trial.path).parent / _JOURNAL
            self._read_journal(self._journal)
        with self._journal.open("a", encoding="utf-8") as file:
            # The line begins anew, in case a kill tore the one before it.
            file.write("\n" + json.dumps([trial.trial_id, result["steps"], result["score"]]))
        return super().on_trial_result(tune_controller, trial, result)

    def _read_journal(self, journal: Path) -> None:
        lines = journal.read_text(encoding="utf-8").splitlines() if journal.exists() else []
        for trial_id, steps, score in (json.loads(line) for line in lines if line.endswith("]")):
            trial = SimpleNamespace(trial_id=trial_id)
            self.on_trial_add(None, trial)
            super().on_trial_result(None, trial, {"steps": steps, "score": score})
