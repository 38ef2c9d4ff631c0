"""Who has the statistics of a model that took over a `VecNormalize`.

The wrapper has them, so a script reads and writes them as in SB3. The model takes them whenever it
needs them, and gives them back after the steps in which it moves them.
"""

from typing import Any

from . import _native
from .common.running_mean_std import RunningMeanStd
from .common.vec_env import VecNormalize
from .common.vec_env._core import MASK, has_mask
from .common.vec_env._sb3_wrappers import SharedVecNormalize
from .common.vec_env.vec_action_masks import OBSERVATION
from .common.vec_env.vec_normalize import by_path, is_unused

#: The labels of policies whose statistics were fitted to data, and so never came from a wrapper.
_FITTED = {"tolman.from_data", "tolman.from_clone"}


class Statistics:
    """A model's side of that.

    A wrapper that several models have keeps the statistics of the one that took or used it last.
    The others keep their own meanwhile.
    """

    def __init__(self, trainer: _native.Model) -> None:
        self._trainer = trainer
        self._wrapper: VecNormalize | None = None
        self._token = object()

    def move_to(self, wrapper: VecNormalize | None) -> None:
        """Moves to another wrapper. The model's statistics replace its own, unless those were set."""
        self.take()
        self._wrapper = wrapper
        if wrapper is None:
            return
        gives_way = not has_set_statistics(wrapper)
        wrapper._keeps_for = self._token
        for path, theirs in self.home().items():
            self._trainer.give_statistics({path: (own := RunningMeanStd())})
            if is_unused(theirs) or (gives_way and not is_unused(own)):
                self._trainer.give_statistics({path: theirs})
        self.take()

    def home(self) -> dict[str | None, RunningMeanStd]:
        """Those that the wrapper keeps for this model, by path. The return's are under None."""
        wrapper = self._wrapper
        if wrapper is None or wrapper._keeps_for is not self._token:
            return {}
        home: dict[str | None, RunningMeanStd] = {None: wrapper.ret_rms}
        for path, moments in by_path(wrapper.obs_rms).items():
            home[path] = moments
            # A model with action masks has the wrapper's observation as one field of its own.
            home.setdefault(f"{OBSERVATION}.{path}".rstrip("."), moments)
        return home

    def take(self) -> None:
        """Readies the model to act or to be saved."""
        if home := self.home():
            self._trainer.take_statistics(home)

    def give(self) -> None:
        """Puts the model's statistics in the wrapper, in place of whichever it has."""
        if self._wrapper is not None:
            self._wrapper._keeps_for = self._token
            self._trainer.give_statistics(self.home())

    def reclaim_wrapper(self) -> None:
        """Readies the model to step, if another has used its wrapper."""
        if self._wrapper is not None and self._wrapper._keeps_for is not self._token:
            self.give()

    def note_step(self, step: dict[str, Any]) -> None:
        """Shows the wrapper the raw step that the model took past it."""
        if (wrapper := self._wrapper) is not None:
            obs = step["new_obs"]
            if isinstance(obs, dict) and MASK in obs and not has_mask(wrapper.observation_space):
                obs = obs[OBSERVATION]
            wrapper.old_obs, wrapper.old_reward = obs, step["rewards"]

    def is_normalized(self, frame: Any) -> bool | None:
        """Whether an array without a mark is, or None if that cannot be told, or there is none."""
        if isinstance(self._wrapper, SharedVecNormalize) and frame is not None:
            return self._wrapper.has_just_given(frame) or None
        if self._wrapper is None and not _FITTED.isdisjoint(self._trainer.policy().labels):
            return False
        return None

    def policy(self) -> _native.Policy:
        """The model's policy, with the latest statistics."""
        return self.trainer().policy()

    def trainer(self) -> _native.Model:
        """The model, with the latest statistics."""
        self.take()
        return self._trainer


def has_set_statistics(wrapper: VecNormalize) -> bool:
    """Whether a script chose them: they are frozen or written by hand, and no model's."""
    used = [one for one in by_path(wrapper.obs_rms).values() if not is_unused(one)]
    is_chosen = not wrapper.training or all(one.count < 1 for one in used)
    return bool(used) and is_chosen and wrapper._keeps_for is None
