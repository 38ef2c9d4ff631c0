"""Identity environments that forbid some wrong answers, for trying out action masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from .identity_env import IdentityEnv


class _Masked(IdentityEnv):
    """Its action is a choice among each of `sizes`, whose options the mask lists in a row."""

    def __init__(
        self, space: Space[Any], sizes: Sequence[int], ep_length: int, n_invalid_actions: int
    ) -> None:
        if not 0 <= n_invalid_actions <= (wrong := sum(sizes) - len(sizes)):
            raise ValueError(
                f"n_invalid_actions is {n_invalid_actions}, but must be from 0 to {wrong}"
            )
        self.n_invalid_actions = n_invalid_actions
        self.possible_actions = np.arange(sum(sizes))
        self._starts = np.cumsum([0, *sizes[:-1]])
        super().__init__(space=space, ep_length=ep_length)

    def action_masks(self) -> list[bool]:
        """Whether each option is allowed now. The right ones always are."""
        allowed: list[bool] = np.isin(
            self.possible_actions, self.invalid_actions, invert=True
        ).tolist()
        return allowed

    def _draw(self) -> None:
        super()._draw()
        wrong = np.delete(self.possible_actions, self._starts + self.state)
        self.invalid_actions = self.np_random.choice(wrong, self.n_invalid_actions, replace=False)


class InvalidActionEnvDiscrete(_Masked):
    """Repeat one choice among `dim`. Each step forbids `n_invalid_actions` of the wrong ones."""

    def __init__(
        self, dim: int | None = None, ep_length: int = 100, n_invalid_actions: int = 0
    ) -> None:
        size = 1 if dim is None else dim
        super().__init__(spaces.Discrete(size), [size], ep_length, n_invalid_actions)


class InvalidActionEnvMultiDiscrete(_Masked):
    """Repeat a choice among each of `dims`, with `n_invalid_actions` options forbidden in all."""

    def __init__(
        self, dims: list[int] | None = None, ep_length: int = 100, n_invalid_actions: int = 0
    ) -> None:
        sizes = [1, 1] if dims is None else dims
        super().__init__(spaces.MultiDiscrete(sizes), sizes, ep_length, n_invalid_actions)


class InvalidActionEnvMultiBinary(_Masked):
    """Repeat `dims` bits, of which `n_invalid_actions` have their wrong value forbidden."""

    def __init__(
        self, dims: int | None = None, ep_length: int = 100, n_invalid_actions: int = 0
    ) -> None:
        bits = 1 if dims is None else dims
        super().__init__(spaces.MultiBinary(bits), [2] * bits, ep_length, n_invalid_actions)
