"""Environments whose observations are drawn at random, whatever the agent does."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces


class _RandomStates(gymnasium.Env[Any, Any]):
    """Shows a new random state at each step, and is cut after `ep_length` of them."""

    def __init__(self, observations: Space[Any], actions: Space[Any], ep_length: int) -> None:
        self.observation_space, self.action_space = observations, actions
        self.ep_length, self.current_step = ep_length, 0
        # A copy, so that a script's own samples neither move nor foretell the states.
        self._states = deepcopy(observations)
        self._draw()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts the count anew, and draws a state."""
        super().reset(seed=seed)
        self._states.seed(int(self.np_random.integers(2**31)))
        self.current_step = 0
        self._draw()
        return self.state, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Rewards the answer to the present state, and draws another."""
        reward = float(self._is_right(action))
        self.current_step += 1
        self._draw()
        return self.state, reward, False, self.current_step >= self.ep_length, {}

    def render(self) -> None:
        """There is nothing to show."""

    def _draw(self) -> None:
        self.state = self._states.sample()

    def _is_right(self, action: Any) -> bool:
        return False


class IdentityEnv(_RandomStates):
    """Repeat the observation for a reward of 1. Both are of `space`, or else `Discrete(dim)`."""

    def __class_getitem__(cls, _state: Any) -> type:
        return cls

    def __init__(
        self, dim: int | None = None, space: Space[Any] | None = None, ep_length: int = 100
    ) -> None:
        if space is None:
            space = spaces.Discrete(1 if dim is None else dim)
        elif dim is not None:
            raise ValueError("give either dim or space")
        super().__init__(space, space, ep_length)

    def _is_right(self, action: Any) -> bool:
        return bool(np.all(self.state == action))


class IdentityEnvBox(IdentityEnv):
    """Repeat a number from `low` to `high`, to within `eps`."""

    def __init__(
        self, low: float = -1.0, high: float = 1.0, eps: float = 0.05, ep_length: int = 100
    ) -> None:
        super().__init__(space=spaces.Box(low, high, (1,)), ep_length=ep_length)
        self.eps = eps

    def _is_right(self, action: Any) -> bool:
        return bool(np.all(np.abs(self.state - action) <= self.eps))


class IdentityEnvMultiDiscrete(IdentityEnv):
    """Repeat two choices, each among `dim`."""

    def __init__(self, dim: int = 1, ep_length: int = 100) -> None:
        super().__init__(space=spaces.MultiDiscrete([dim, dim]), ep_length=ep_length)


class IdentityEnvMultiBinary(IdentityEnv):
    """Repeat `dim` bits."""

    def __init__(self, dim: int = 1, ep_length: int = 100) -> None:
        super().__init__(space=spaces.MultiBinary(dim), ep_length=ep_length)


class FakeImageEnv(_RandomStates):
    """Images of noise, in episodes of 10 steps with no reward.

    An action is one of `action_dim` or, without `discrete`, five numbers from -1 to 1.
    """

    def __init__(
        self,
        action_dim: int = 6,
        screen_height: int = 84,
        screen_width: int = 84,
        n_channels: int = 1,
        discrete: bool = True,
        channel_first: bool = False,
    ) -> None:
        size = (screen_height, screen_width)
        shape = (n_channels, *size) if channel_first else (*size, n_channels)
        actions = spaces.Discrete(action_dim) if discrete else spaces.Box(-1.0, 1.0, (5,))
        super().__init__(spaces.Box(0, 255, shape, np.uint8), actions, 10)
