"""A small environment for trying out Dict observations."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from .bit_flipping_env import Observation, Step


class SimpleMultiObsEnv(gymnasium.Env[Observation, Any]):
    """Walk around the edge of a grid to its bottom right corner, within 100 steps.

    The column is seen as a vector, "vec", and the row as an image, "img". The actions are left,
    down, right and up; without `discrete_actions`, the largest of four numbers picks one. The
    reward is 1 at the goal and -0.1 elsewhere. The walk starts at the top left, or with
    `random_start` anywhere on the edge.
    """

    _MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))

    def __init__(
        self,
        num_col: int = 4,
        num_row: int = 4,
        random_start: bool = True,
        discrete_actions: bool = True,
        channel_last: bool = True,
    ) -> None:
        if min(num_col, num_row) < 1 or num_col * num_row < 2:
            raise ValueError(f"a grid of {num_row} x {num_col} has no room for a walk")
        self.random_start, self.discrete_actions = random_start, discrete_actions
        shape = (64, 64, 1) if channel_last else (1, 64, 64)
        self.observation_space = spaces.Dict(
            vec=spaces.Box(0.0, 1.0, (5,), np.float64), img=spaces.Box(0, 255, shape, np.uint8)
        )
        self.action_space = spaces.Discrete(4) if discrete_actions else spaces.Box(0.0, 1.0, (4,))
        # Every instance has the same codes, so that a policy carries over between them.
        codes = np.random.default_rng(0)
        self._vectors = codes.random((num_col, 5))
        self._images = codes.integers(256, size=(num_row, *shape), dtype=np.uint8)
        self._cells = [
            (row, column)
            for row in range(num_row)
            for column in range(num_col)
            if row in (0, num_row - 1) or column in (0, num_col - 1)
        ]
        self._cell, self.count, self.max_count = (0, 0), 0, 100

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Goes back to a start."""
        super().reset(seed=seed)
        start = int(self.np_random.integers(len(self._cells) - 1)) if self.random_start else 0
        self._cell, self.count = self._cells[start], 0
        return self._observe(), {}

    def step(self, action: Any) -> Step:
        """Moves one cell, unless that would leave the edge."""
        down, right = self._MOVES[int(action if self.discrete_actions else np.argmax(action))]
        if (target := (self._cell[0] + down, self._cell[1] + right)) in self._cells:
            self._cell = target
        self.count += 1
        won, is_late = self._cell == self._cells[-1], self.count >= self.max_count
        return self._observe(), 1.0 if won else -0.1, won, is_late, {"got_to_end": won}

    def _observe(self) -> Observation:
        row, column = self._cell
        return {"vec": self._vectors[column].copy(), "img": self._images[row].copy()}
