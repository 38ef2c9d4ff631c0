"""Stable-Baselines3's own wrappers as ours, so that a model can take them over."""

from contextlib import suppress
from typing import Any

import numpy as np

from ._batches import get_row, leaves, map_leaves
from ._foreign import TRANSLATIONS
from .vec_frame_stack import VecFrameStack
from .vec_normalize import VecNormalize


class SharedVecNormalize(VecNormalize):
    """Does the work of one of SB3's, which keeps the settings and the statistics."""

    def __init__(self, foreign: Any) -> None:
        self._links: dict[str, str] = {}
        super().__init__(foreign.venv, norm_obs_keys=foreign.norm_obs_keys)
        theirs = vars(foreign)
        # SB3 also normalises an image.
        self.is_faithful = not foreign.norm_obs or (self.is_standard and bool(self._obs_rms))
        names = ["training", "norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma"]
        names += ["epsilon", "old_obs", "old_reward", "ret_rms"]
        names += ["_obs_rms"] if "obs_rms" in theirs else []
        for name in names:
            theirs.setdefault(name.lstrip("_"), vars(self).pop(name))
        self._theirs, self._links = foreign, {name: name.lstrip("_") for name in names}

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_links", ()):
            return getattr(self._theirs, self._links[name])
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_links", ()):
            setattr(self._theirs, self._links[name], value)
        else:
            super().__setattr__(name, value)

    def has_just_given(self, frame: Any) -> bool:
        """Whether this is SB3's wrapper's latest batch, or a row of it. It marks none of them."""
        if not len(self.old_obs):
            return False
        space, latest = self.observation_space, self._theirs.normalize_obs(self.old_obs)

        def equals(given: Any) -> bool:
            same: list[bool] = []
            map_leaves(lambda _p, _l, a, b: same.append(np.array_equal(a, b)), space, given, frame)
            return all(same)

        return equals(latest) or any(
            equals(get_row(space, latest, i)) for i in range(self.num_envs)
        )


def _frame_stack(foreign: Any) -> VecFrameStack | None:
    def shapes(env: Any) -> dict[str, Any]:
        return {path: leaf.shape for path, leaf in leaves(env.observation_space).items()}

    with suppress(TypeError):
        stack = VecFrameStack(foreign.venv, foreign.stacked_obs.n_stack)
        return stack if shapes(stack) == shapes(foreign) else None
    return None


def _normalize(foreign: Any) -> VecNormalize | None:
    shared = SharedVecNormalize(foreign)
    return shared if shared.is_faithful else None


TRANSLATIONS.update({VecFrameStack: _frame_stack, VecNormalize: _normalize})
