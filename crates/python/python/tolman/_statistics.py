"""Keeps the statistics of a `VecNormalize` and those of its model the same."""

from typing import Any

import numpy as np

from . import _native
from .common.running_mean_std import RunningMeanStd
from .common.vec_env import VecNormalize
from .common.vec_env._sb3_wrappers import SharedVecNormalize
from .common.vec_env.vec_action_masks import OBSERVATION
from .common.vec_env.vec_normalize import by_path, is_standard_normal, is_unused, keep


class SharedStatistics:
    """The model moves them while it learns. Anything else that changes the wrapper's reaches it.

    A wrapper that several models have holds the statistics of the one that took or used it last.
    """

    def __init__(self, trainer: _native.Model) -> None:
        self._trainer = trainer
        self._wrapper: VecNormalize | None = None
        self._agreed: list[Any] = []
        self._token = object()
        #: Whether `learn` is under way.
        self.learning = False
        # Whether an environment reads them, in the middle of a step, when they cannot be fetched.
        self._watched = False

    def share_with(self, wrapper: VecNormalize | None) -> None:
        """Moves to another wrapper. The model's statistics replace its own, unless those were set."""
        if self._wrapper is not None and self._owns_wrapper():
            self.exchange()
            self._wrapper._refresh = keep
        self._wrapper = wrapper
        if wrapper is not None:
            # SB3's wrapper cannot fetch them when they are read.
            self._watched = isinstance(wrapper, SharedVecNormalize)
            gives_way = not has_set_statistics(wrapper)
            for moments, own in self._pairs():
                if is_unused(moments) or (gives_way and not is_standard_normal(*own[:2])):
                    moments.mean, moments.var, moments.count = own
            self._agreed, wrapper._owner = [], self._token
        self.set_learning(self.learning)

    def set_learning(self, learning: bool) -> None:
        self.learning = learning
        self.exchange()

    def _owns_wrapper(self) -> bool:
        return self._wrapper is not None and self._wrapper._owner is self._token

    def has_just_given(self, frame: Any) -> bool:
        """Whether a wrapper that cannot mark its arrays has just handed this out."""
        return isinstance(self._wrapper, SharedVecNormalize) and self._wrapper.has_just_given(frame)

    def policy(self) -> _native.Policy:
        """The model's policy, with the latest statistics."""
        if not self.learning:
            self.send_changes()
        return self._trainer.policy()

    def between_steps(self) -> None:
        self.exchange() if self._watched or not self._owns_wrapper() else self.send_changes()

    def after_steps(self) -> None:
        if self._watched:
            self._refresh()

    def exchange(self) -> None:
        if self._wrapper is None:
            return
        self.send_changes()
        for moments, own in self._pairs():
            moments.mean, moments.var, moments.count = own
        self._wrapper._owner = self._token
        self._wrapper._refresh = self._refresh if self.learning else keep
        self._agreed = self._fingerprint()

    def send_changes(self) -> None:
        if not self._owns_wrapper() or (now := self._fingerprint()) == self._agreed:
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


def has_set_statistics(wrapper: VecNormalize) -> bool:
    """Whether a script chose them: they are frozen or written by hand, and no model's."""
    used = [one for one in by_path(wrapper._obs_rms).values() if not is_unused(one)]
    is_chosen = not wrapper.training or all(one.count < 1 for one in used)
    return bool(used) and is_chosen and wrapper._owner is None
