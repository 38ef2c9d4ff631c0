"""The usual preprocessing of Atari games, which gives the same frames as Stable-Baselines3's."""

import warnings
from collections.abc import Iterator
from typing import Any, SupportsFloat, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from numpy.typing import NDArray

from .._atari import is_game, require
from .monitor import Monitor

__all__ = [
    "AtariWrapper",
    "ClipRewardEnv",
    "EpisodicLifeEnv",
    "FireResetEnv",
    "MaxAndSkipEnv",
    "NoopResetEnv",
    "StickyActionEnv",
    "WarpFrame",
]

_Env: TypeAlias = gymnasium.Env[Any, Any]
_Start: TypeAlias = tuple[Any, dict[str, Any]]
_Step: TypeAlias = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]

_NOOP, _FIRE = 0, 1


class StickyActionEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """With `action_repeat_probability`, a step takes the previous action instead of the given one.

    Before an episode's first step, the previous action is the no-op.
    """

    def __init__(self, env: _Env, action_repeat_probability: float) -> None:
        super().__init__(env)
        _check_action(env, _NOOP, "NOOP")
        if not 0 <= action_repeat_probability <= 1:
            raise ValueError(
                f"action_repeat_probability must be from 0 to 1, but is {action_repeat_probability}"
            )
        self.action_repeat_probability = action_repeat_probability
        self._previous = _NOOP

    def reset(self, **kwargs: Any) -> _Start:
        """Starts an episode with no button held."""
        self._previous = _NOOP
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> _Step:
        """Takes this action or the previous one."""
        sticks = self.np_random.random() < self.action_repeat_probability
        self._previous = self._previous if sticks else action
        return self.env.step(self._previous)


class NoopResetEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Varies the start by waiting from 1 to `noop_max` steps, or `override_num_noops` if set."""

    def __init__(self, env: _Env, noop_max: int = 30) -> None:
        super().__init__(env)
        _check_action(env, _NOOP, "NOOP")
        self.noop_max = _count("noop_max", noop_max, 1)
        self.noop_action = _NOOP
        self.override_num_noops: int | None = None

    def reset(self, **kwargs: Any) -> _Start:
        """Starts a game and waits. If the game ends meanwhile, the wait goes on in a new one."""
        start = self.env.reset(**kwargs)
        wait = self.override_num_noops
        if wait is None:
            wait = int(self.np_random.integers(1, self.noop_max, endpoint=True))
        for _ in range(wait):
            frame, _, terminated, truncated, info = self.env.step(self.noop_action)
            start = self.env.reset(**kwargs) if terminated or truncated else (frame, info)
        return start


class FireResetEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Begins each episode with FIRE and then action 2, which some games wait for."""

    def __init__(self, env: _Env) -> None:
        super().__init__(env)
        _check_action(env, _FIRE, "FIRE")
        if len(meanings := _meanings(env)) < 3:
            raise ValueError(f"FireResetEnv needs three actions, but the game has {meanings}")

    def reset(self, **kwargs: Any) -> _Start:
        """Starts an episode, and returns the frame after both presses."""
        self.env.reset(**kwargs)
        for action in (_FIRE, 2):
            frame, _, terminated, truncated, _ = self.env.step(action)
            if terminated or truncated:
                self.env.reset(**kwargs)
        return frame, {}


class EpisodicLifeEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes each life an episode. `was_real_done` says whether the game itself has ended."""

    def __init__(self, env: _Env) -> None:
        super().__init__(env)
        game: Any = env.unwrapped
        if not hasattr(game, "ale"):
            raise TypeError(f"{game} is no Atari game: it has no `ale` to ask for its lives")
        self._game = game
        self.lives = 0
        self.was_real_done = True

    def reset(self, **kwargs: Any) -> _Start:
        """Goes on with a no-op step, unless the game is over or there is a `seed` for a new one."""
        is_new = self.was_real_done or kwargs.get("seed") is not None
        if not is_new:
            frame, _, terminated, truncated, info = self.env.step(_NOOP)
            is_new = terminated or truncated
        if is_new:
            frame, info = self.env.reset(**kwargs)
        self.lives = self._game.ale.lives()
        return frame, info

    def step(self, action: Any) -> _Step:
        """Takes a step, which is terminal if it costs a life."""
        frame, reward, terminated, truncated, info = self.env.step(action)
        self.was_real_done = terminated or truncated
        before, self.lives = self.lives, self._game.ale.lives()
        # Some games run on for a moment with no lives, so the last one is left to the game's end.
        return frame, reward, terminated or 0 < self.lives < before, truncated, info


class MaxAndSkipEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Holds each action for `skip` frames, and shows the brighter of the last two at each pixel.

    Rewards are summed. A step that the game's end cuts short shows older frames in place of the
    ones that it did not reach.
    """

    def __init__(self, env: _Env, skip: int = 4) -> None:
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, spaces.Box):
            raise TypeError(f"MaxAndSkipEnv needs Box observations, not {space}")
        self._skip = _count("skip", skip, 1)
        self._frames = [np.zeros(space.shape, space.dtype) for _ in range(2)]
        self._game: Any = env.unwrapped if _only_reader_of_screens(env) else None

    def step(self, action: Any) -> _Step:
        """Takes the action `skip` times, or until the game ends."""
        if self._game is None:
            return self._hold(action)
        # ale-py converts every screen to RGB, which takes almost half as long as emulating it. For
        # this step it hands out an old one instead, and `_hold` fetches the two that count.
        self._game._get_obs = self._old_frame
        try:
            return self._hold(action)
        finally:
            del self._game._get_obs

    def _old_frame(self) -> NDArray[Any]:
        return self._frames[0]

    def _hold(self, action: Any) -> _Step:
        total = 0.0
        # The last two frames have the places 0 and 1.
        for place in range(2 - self._skip, 2):
            frame, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if place >= 0 and self._game is None:
                self._frames[place][...] = frame
            elif place >= 0:
                self._game.ale.getScreenRGB(self._frames[place])
            if terminated or truncated:
                break
        return np.maximum(*self._frames), total, terminated, truncated, info


class ClipRewardEnv(gymnasium.RewardWrapper[Any, Any]):
    """Replaces each reward with its sign."""

    def reward(self, reward: SupportsFloat) -> float:
        """-1, 0 or 1."""
        return float(np.sign(float(reward)))


class WarpFrame(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Turns RGB frames grey and scales them to the shape (`height`, `width`, 1). Needs OpenCV."""

    def __init__(self, env: _Env, width: int = 84, height: int = 84) -> None:
        super().__init__(env)
        space = env.observation_space
        if not (isinstance(space, spaces.Box) and space.shape[2:] in ((3,), (4,))):
            raise ValueError(f"WarpFrame needs RGB frames with their channels last, not {space}")
        require("cv2")
        self.width, self.height = _count("width", width, 1), _count("height", height, 1)
        self.observation_space = spaces.Box(
            0, 255, (self.height, self.width, 1), np.dtype(space.dtype).type
        )

    def observation(self, frame: Any) -> Any:
        """The small grey form of a frame. Each pixel is the mean of the area that it covers."""
        cv2 = require("cv2")
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        small = cv2.resize(grey, (self.width, self.height), interpolation=cv2.INTER_AREA)
        return small[..., np.newaxis]


class AtariWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """All the wrappers of this module, for a game that skips no frames itself.

    A game that has a FIRE action also gets `FireResetEnv`.

    Args:
        env: The game, such as "PongNoFrameskip-v4".
        noop_max: The most frames to wait at the start of a game; 0 for none.
        frame_skip: The frames in a step.
        screen_size: The height and width of an observation.
        terminal_on_life_loss: Whether each life is an episode.
        clip_reward: Whether to replace rewards with their signs.
        action_repeat_probability: The chance that a frame takes the previous frame's action.
    """

    def __init__(
        self,
        env: _Env,
        noop_max: int = 30,
        frame_skip: int = 4,
        screen_size: int = 84,
        terminal_on_life_loss: bool = True,
        clip_reward: bool = True,
        action_repeat_probability: float = 0.0,
    ) -> None:
        can_fire = "FIRE" in _meanings(env)
        size = _count("screen_size", screen_size, 1)
        if action_repeat_probability != 0:
            env = StickyActionEnv(env, action_repeat_probability)
        if _count("noop_max", noop_max, 0) > 0:
            env = NoopResetEnv(env, noop_max)
        if _count("frame_skip", frame_skip, 1) > 1:
            _warn_of_own_skip(env, frame_skip)
            env = MaxAndSkipEnv(env, frame_skip)
        if terminal_on_life_loss:
            env = EpisodicLifeEnv(env)
        env = WarpFrame(FireResetEnv(env) if can_fire else env, size, size)
        super().__init__(ClipRewardEnv(env) if clip_reward else env)


#: Wrappers that work as well when a step's observation is an old one.
_BLIND = (Monitor, NoopResetEnv, OrderEnforcing, PassiveEnvChecker, StickyActionEnv, TimeLimit)


def _only_reader_of_screens(env: _Env) -> bool:
    """Whether `env` gives ale-py's RGB screens, and nothing in it looks at them."""
    return (
        is_game(env)
        and all(type(wrapper) in _BLIND for wrapper in _wrappers(env))
        and len(env.observation_space.shape or ()) == 3
    )


def _wrappers(env: _Env) -> Iterator[_Env]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _warn_of_own_skip(env: _Env, frame_skip: int) -> None:
    own = getattr(env.unwrapped, "_frameskip", 1)
    if own != 1:
        warnings.warn(
            f"frames are skipped twice: the game has frameskip={own}, and AtariWrapper has "
            f"frame_skip={frame_skip}; make the game with frameskip=1, or use a NoFrameskip id",
            stacklevel=3,
        )


def _meanings(env: _Env) -> list[str]:
    game: Any = env.unwrapped
    if not hasattr(game, "get_action_meanings"):
        raise TypeError(f"{game} is no Atari game: it has no get_action_meanings()")
    if not isinstance(env.action_space, spaces.Discrete):
        raise TypeError(f"the Atari wrappers need Discrete actions, not {env.action_space}")
    return list(game.get_action_meanings())


def _check_action(env: _Env, action: int, meaning: str) -> None:
    meanings = _meanings(env)
    if meanings[action : action + 1] != [meaning]:
        raise ValueError(f"action {action} must be {meaning}, but the game's are {meanings}")


def _count(name: str, value: int, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number from {least}, but is {value!r}")
    return int(value)
