"""The objects that a script shares with its model, and may change while that learns."""

import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, cast

from gymnasium.vector.utils import CloudpickleWrapper

from . import _native
from ._settings import Functions, tabulate, value_at
from .common.noise import ActionNoise


class Schedules:
    """The schedules that are functions. Rust asks them at each update."""

    def __init__(self) -> None:
        self.functions: Functions = {}
        #: Each one's latest question and answer, so that a round of minibatches asks only once.
        self.answers: dict[str, tuple[float, float]] = {}

    def ask(self, name: str, remaining: float) -> float | None:
        if name not in self.functions:
            return None
        if name not in self.answers or self.answers[name][0] != remaining:
            self.answers[name] = remaining, value_at(name, self.functions[name], remaining)
        return self.answers[name][1]

    def as_data(self) -> dict[str, Any]:
        """What a file holds in place of each."""
        return {name: self._as_data(name, function) for name, function in self.functions.items()}

    def _as_data(self, name: str, function: Callable[[float], float]) -> Any:
        # A function may have state, which a thousand calls must not move.
        with suppress(Exception):
            function = pickle.loads(pickle.dumps(CloudpickleWrapper(cast(Any, function)))).fn
        try:
            if value_at(name, function, 1.0) != value_at(name, function, 1.0):
                raise ValueError("its value does not follow from the progress alone")
            return tabulate(name, function)
        except Exception as error:  # noqa: BLE001 (the model must still be saved)
            latest = self.answers[name][1] if name in self.answers else self.ask(name, 1.0)
            warnings.warn(f"{name} is saved as the constant {latest}: {error!r}", stacklevel=5)
            return latest


class Watched:
    """The arguments that can be changed in place, such as a noise's `_sigma`."""

    NAMES = ("action_noise", "curiosity", "policy_kwargs", "replay_buffer_kwargs")

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Any, Any]] = {}

    def get(self, name: str, make: Callable[[], Any]) -> Any:
        """The object that the script has under this name, or else a new one."""
        if name not in self._seen:
            self._watch(name, make())
        return self._seen[name][0]

    def note(self, arguments: Mapping[str, Any]) -> None:
        """Hears what the model was given. It keeps to a noise, and copies a dict."""
        for name in arguments.keys() & self.NAMES:
            self._seen.pop(name, None)
            if isinstance(arguments[name], ActionNoise):
                self._watch(name, arguments[name])

    def take_changes(self) -> dict[str, Any]:
        """The objects that were changed since they were last seen."""
        changed = {name: one for name, (one, was) in self._seen.items() if _content(one) != was}
        for name, one in changed.items():
            self._watch(name, one)
        return changed

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._seen.pop(name, None)

    def _watch(self, name: str, value: Any) -> None:
        self._seen[name] = value, _content(value)


def _content(value: Any) -> Any:
    return value._settings() if isinstance(value, ActionNoise) else repr(value)


class RecentEpisodes:
    """`ep_info_buffer` and `ep_success_buffer`, whose means the log shows."""

    def __init__(self, trainer: _native.Model, size: int) -> None:
        self._trainer, self._started = trainer, time.time()
        totals = ({"r": total, "l": length} for total, length in trainer.recent_episodes())
        self.infos: deque[dict[str, Any]] = deque(totals, size)
        self.successes: deque[Any] = deque(map(bool, trainer.recent_successes()), size)
        self._agreed = self._copies()

    def resize(self, size: int) -> None:
        if size != self.infos.maxlen:
            self.infos, self.successes = deque(self.infos, size), deque(self.successes, size)

    def fitted(self, given: Iterable[Any] | None) -> deque[Any]:
        """What the script assigned, as a buffer of the model's size."""
        if isinstance(given, deque) and given.maxlen != self.infos.maxlen:
            raise ValueError(f"its maxlen must be stats_window_size, which is {self.infos.maxlen}")
        return given if isinstance(given, deque) else deque(given or (), self.infos.maxlen)

    def clear(self) -> None:
        self.infos.clear()
        self.successes.clear()

    def fetch(self) -> None:
        """Adds the episodes that have just ended."""
        ended = self._trainer.take_episodes(self.infos.maxlen or 2**32)
        for total, length, success, info in ended:
            own = {"r": total, "l": length, "t": round(time.time() - self._started, 6)}
            reported = info and info.get("episode")
            self.infos.append({**own, **reported} if isinstance(reported, Mapping) else own)
            if success is not None:
                self.successes.append(info["is_success"] if info else bool(success))
        if ended:
            self._agreed = self._copies()

    def send_changes(self) -> None:
        if (self.infos, self.successes) != self._agreed:
            totals = [(float(info["r"]), int(info["l"])) for info in self.infos]
            self._trainer.set_recent_episodes(totals, list(map(float, self.successes)))
            self._agreed = self._copies()

    def _copies(self) -> tuple[deque[Any], deque[Any]]:
        return self.infos.copy(), self.successes.copy()
