"""A small environment for trying out goals."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Observation = dict[str, Any]
Step = tuple[Observation, float, bool, bool, dict[str, Any]]


class BitFlippingEnv(gymnasium.Env[Observation, Any]):
    """Flip random bits until all are ones: the reward is 0 then, and -1 before.

    An action is the index of a bit or, if `continuous`, a vector whose positive entries flip
    theirs. Episodes are cut after `max_steps`, by default `n_bits`. The state and the goals are bit
    vectors, or with `discrete_obs_space` the numbers that they spell, or with `image_obs_space`
    36 x 36 images whose first pixels are the bits.
    """

    metadata = {"render_modes": ["human", "ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        n_bits: int = 10,
        continuous: bool = False,
        max_steps: int | None = None,
        discrete_obs_space: bool = False,
        image_obs_space: bool = False,
        channel_first: bool = True,
        render_mode: str | None = "human",
    ) -> None:
        if discrete_obs_space and image_obs_space:
            raise ValueError("choose either discrete_obs_space or image_obs_space")
        self.n_bits, self.continuous, self.render_mode = n_bits, continuous, render_mode
        self.max_steps = n_bits if max_steps is None else max_steps
        self._part: spaces.Space[Any] = spaces.MultiBinary(n_bits)
        if discrete_obs_space:
            self._part = spaces.Discrete(2**n_bits)
        elif image_obs_space:
            self._part = spaces.Box(0, 255, (1, 36, 36) if channel_first else (36, 36, 1), np.uint8)
        self.observation_space = spaces.Dict(
            dict.fromkeys(("observation", "achieved_goal", "desired_goal"), self._part)
        )
        self.action_space = (
            spaces.Box(-1.0, 1.0, (n_bits,)) if continuous else spaces.Discrete(n_bits)
        )
        self.state, self.current_step = np.zeros(n_bits, dtype=np.int8), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Draws new bits."""
        super().reset(seed=seed)
        self.state, self.current_step = (
            self.np_random.integers(2, size=self.n_bits, dtype=np.int8),
            0,
        )
        return self._observe(), {}

    def step(self, action: Any) -> Step:
        """Flips the chosen bits."""
        self.state[np.asarray(action) > 0 if self.continuous else action] ^= 1
        self.current_step += 1
        won, is_late = bool(self.state.all()), self.current_step >= self.max_steps
        return self._observe(), won - 1.0, won, is_late, {"is_success": won}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> NDArray[Any]:
        """The reward for a pair of goals, or for each pair in two batches."""
        axes = tuple(range(-len(self._part.shape or ()), 0))
        is_met = np.all(np.equal(achieved_goal, desired_goal), axis=axes)
        return np.asarray(is_met, dtype=np.float32) - np.float32(1)

    def render(self) -> Any:
        """Prints the bits or, in the mode "ansi", returns them as text."""
        text = "".join(map(str, self.state))
        if self.render_mode == "human":
            print(text)
        return text if self.render_mode == "ansi" else None

    def _observe(self) -> Observation:
        return {
            "observation": self._encode(self.state),
            "achieved_goal": self._encode(self.state),
            "desired_goal": self._encode(np.ones_like(self.state)),
        }

    def _encode(self, bits: NDArray[Any]) -> Any:
        if isinstance(self._part, spaces.Discrete):
            return sum(int(bit) << place for place, bit in enumerate(bits))
        if isinstance(self._part, spaces.Box):
            image = np.zeros(self._part.shape, dtype=np.uint8)
            image.flat[: self.n_bits] = np.where(bits, 255, 0)
            return image
        return bits.copy()
