"""Keeps the statistics of a `VecNormalize` and those of its model the same."""

from typing import Any

import numpy as np

from . import _native
from .common.running_mean_std import RunningMeanStd
from .common.vec_env import VecNormalize
from .common.vec_env.vec_action_masks import OBSERVATION
from .common.vec_env.vec_normalize import by_path, keep


class SharedStatistics:
    """The model moves them while it learns. Anything else that changes the wrapper's reaches it."""

    def __init__(self, trainer: _native.Model) -> None:
        self._trainer = trainer
        self._wrapper: VecNormalize | None = None
        self._agreed: list[Any] = []
        #: Whether `learn` is under way.
        self.learning = False
        # Whether an environment reads them, in the middle of a step, when they cannot be fetched.
        self._watched = False

    def share_with(self, wrapper: VecNormalize | None) -> None:
        """Moves to another wrapper. One that has seen nothing yet takes the model's statistics."""
        if self._wrapper is not None:
            self.exchange()
            self._wrapper._refresh = keep
        self._wrapper = wrapper
        if wrapper is not None:
            for moments, own in self._pairs():
                if is_unused(moments):
                    moments.mean, moments.var, moments.count = own
            self._agreed = []
            self.exchange()
        self.set_learning(self.learning)

    def set_learning(self, learning: bool) -> None:
        self.learning = learning
        if self._wrapper is not None:
            self._wrapper._refresh = self._refresh if learning else keep
            self.exchange()

    def policy(self) -> _native.Policy:
        """The model's policy, with the latest statistics."""
        if not self.learning:
            self.send_changes()
        return self._trainer.policy()

    def between_steps(self) -> None:
        self.exchange() if self._watched else self.send_changes()

    def exchange(self) -> None:
        self.send_changes()
        for moments, own in self._pairs():
            moments.mean, moments.var, moments.count = own
        self._agreed = self._fingerprint()

    def send_changes(self) -> None:
        if self._wrapper is None or (now := self._fingerprint()) == self._agreed:
            return
        flat = [
            (mean, var, moments.count)
            for moments, _ in self._pairs()
            for mean, var in zip(np.ravel(moments.mean), np.ravel(moments.var), strict=True)
        ]
        self._trainer.set_statistics(flat)
        self._agreed = now

    def _refresh(self) -> None:
        if self._trainer.is_in_this_threads_step():
            self._watched = True
        elif self._wrapper is not None:
            self.exchange()
            step = self._trainer.latest_step()
            self._wrapper.old_obs, self._wrapper.old_reward = step["new_obs"], step["rewards"]

    def _fingerprint(self) -> list[Any]:
        if self._wrapper is None:
            return []
        every = [*by_path(self._wrapper._obs_rms).values(), self._wrapper._ret_rms]
        return [np.asarray(x).tobytes() for one in every for x in (one.mean, one.var, one.count)]

    def _pairs(self) -> list[tuple[RunningMeanStd, Any]]:
        """Each of the wrapper's statistics that the model has too, with the model's."""
        if self._wrapper is None:
            return []
        observed, returns = self._trainer.statistics()
        theirs = by_path(self._wrapper._obs_rms)
        # A model with action masks has the wrapper's observation as one field of its own.
        theirs = {
            **{f"{OBSERVATION}.{path}".rstrip("."): one for path, one in theirs.items()},
            **theirs,
        }
        pairs = [(theirs[path], own) for path, own in observed]
        return pairs if returns is None else [*pairs, (self._wrapper._ret_rms, returns)]


def is_unused(moments: RunningMeanStd) -> bool:
    return bool(np.all(moments.mean == 0) and np.all(moments.var == 1))
