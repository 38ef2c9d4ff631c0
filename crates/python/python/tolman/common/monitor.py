"""Measures episodes, writes them to monitor files and reads those back."""

from __future__ import annotations

import glob
import io
import os
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.core import ActType, ObsType

from tolman import _native
from tolman.common._old_gym import step_refusal
from tolman.common.logger import _as_tuple, _Path, _plain, _require, read_csv

if TYPE_CHECKING:
    import pandas

__all__ = [
    "LoadMonitorResultsError",
    "Monitor",
    "ResultsWriter",
    "get_monitor_files",
    "load_results",
]


class Monitor(gymnasium.Wrapper[ObsType, ActType, ObsType, ActType]):
    """Reports each episode's return `r`, length `l` and end time `t` in its last `info["episode"]`.

    Args:
        env: The environment to measure.
        filename: Where to write the episodes as well; see `ResultsWriter`.
        allow_early_resets: Whether `reset` may abandon an episode, which is then not reported.
        reset_keywords: Arguments that every `reset` must get, to report with the episode.
        info_keywords: Keys of the episode's last `info` to report with it.
        override_existing: Whether to start the file afresh, rather than add to it. A file that
            another monitor still has open is shared with that one.
    """

    EXT = "monitor.csv"

    def __init__(
        self,
        env: gymnasium.Env[ObsType, ActType],
        filename: _Path | None = None,
        allow_early_resets: bool = True,
        reset_keywords: Iterable[str] = (),
        info_keywords: Iterable[str] = (),
        override_existing: bool = True,
    ) -> None:
        super().__init__(env)
        self.allow_early_resets = allow_early_resets
        self.reset_keywords = _as_tuple(reset_keywords)
        self.info_keywords = _as_tuple(info_keywords)
        self.t_start = time.time()
        self.needs_reset = True
        self.total_steps = 0
        self.rewards: list[float] = []
        self.episode_returns: list[float] = []
        self.episode_lengths: list[int] = []
        self.episode_times: list[float] = []
        self.current_reset_info: dict[str, Any] = {}
        self.results_writer: ResultsWriter | None = None
        if filename is not None:
            header = {"t_start": self.t_start, "env_id": env.spec.id if env.spec else None}
            columns = self.reset_keywords + self.info_keywords
            self.results_writer = ResultsWriter(filename, header, columns, override_existing)

    def reset(self, **kwargs: Any) -> tuple[ObsType, dict[str, Any]]:
        """Start an episode."""
        if not (self.needs_reset or self.allow_early_resets):
            raise RuntimeError(
                "reset was called in the middle of an episode; "
                "create the Monitor with allow_early_resets=True to permit that"
            )
        for key in self.reset_keywords:
            if kwargs.get(key) is None:
                raise ValueError(f"reset needs the argument {key!r}, which is in reset_keywords")
        outcome = self.env.reset(**kwargs)
        self.current_reset_info = {key: kwargs[key] for key in self.reset_keywords}
        self.rewards = []
        self.needs_reset = False
        return outcome

    def step(self, action: ActType) -> tuple[ObsType, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take a step, and report the episode if that ends it."""
        if self.needs_reset:
            raise RuntimeError("no episode is running; call reset before step")
        result = self.env.step(action)
        try:
            obs, reward, terminated, truncated, info = result
        except (TypeError, ValueError):
            raise step_refusal(self.env, result) from None
        self.rewards.append(_only(reward) if type(reward) is np.ndarray else float(reward))
        self.total_steps += 1
        if terminated or truncated:
            # A copy, since an environment may return the same dictionary at every step.
            info = {**info, "episode": self._end_episode(info)}
        return obs, reward, terminated, truncated, info

    def close(self) -> None:
        """Close the file and the environment."""
        if self.results_writer is not None:
            self.results_writer.close()
        super().close()

    def get_total_steps(self) -> int:
        """The steps taken, in finished episodes or not."""
        return self.total_steps

    def get_episode_rewards(self) -> list[float]:
        """The return of each finished episode."""
        return self.episode_returns

    def get_episode_lengths(self) -> list[int]:
        """The steps of each finished episode."""
        return self.episode_lengths

    def get_episode_times(self) -> list[float]:
        """The seconds from the monitor's creation to the end of each episode."""
        return self.episode_times

    def _end_episode(self, info: dict[str, Any]) -> dict[str, Any]:
        self.needs_reset = True
        total, length, seconds = sum(self.rewards), len(self.rewards), time.time() - self.t_start
        episode = {"r": round(total, 6), "l": length, "t": round(seconds, 6)}
        episode.update(self.current_reset_info)
        for key in self.info_keywords:
            if key not in info:
                raise KeyError(f"{key!r} is in info_keywords but not in the episode's last info")
            episode[key] = info[key]
        self.episode_returns.append(total)
        self.episode_lengths.append(length)
        self.episode_times.append(seconds)
        if self.results_writer is not None:
            self.results_writer.write_row(episode)
        return episode


class ResultsWriter:
    """Writes a monitor file, with each row on disk as soon as it is written.

    Args:
        filename: A name that ends in `monitor.csv`, a folder to hold a file of that name, or a
            prefix for `PREFIX.monitor.csv`. Missing folders are created.
        header: What the first line of a new file says. It gets a `t_start` if it has none.
        extra_keys: The columns after `r`, `l` and `t`.
        override_existing: Whether to start the file afresh, rather than add to it. A file that
            another monitor still has open is shared with that one.
    """

    def __init__(
        self,
        filename: _Path = "",
        header: Mapping[str, Any] | None = None,
        extra_keys: Iterable[str] = (),
        override_existing: bool = True,
    ) -> None:
        path = os.fspath(filename)
        if os.path.isdir(path) or not os.path.basename(path):
            path = os.path.join(path, Monitor.EXT)
        elif not path.endswith(Monitor.EXT):
            path = f"{path}.{Monitor.EXT}"
        fields = {key: _plain(value) for key, value in (header or {}).items()}
        self._writer = _native.MonitorWriter(
            path, fields, _as_tuple(extra_keys), bool(override_existing)
        )

    def write_row(self, epinfo: Mapping[str, Any]) -> None:
        """Add an episode. It needs `r`, `l` and `t`; an extra key that it lacks is left empty."""
        row: dict[str, Any] = {k: _plain(value) for k, value in epinfo.items() if value is not None}
        if missing := [key for key in "rlt" if key not in row]:
            raise ValueError(f"an episode needs r, l and t, but this lacks {', '.join(missing)}")
        self._writer.write(row.pop("r"), row.pop("l"), row.pop("t"), row)

    def close(self) -> None:
        """Close the file."""
        self._writer.close()


class LoadMonitorResultsError(Exception):
    """A folder has no monitor file, or has one that cannot be read."""


def get_monitor_files(path: _Path) -> list[str]:
    """The files in the folder `path` whose names end in `monitor.csv`, hidden ones aside."""
    pattern = os.path.join(glob.escape(os.fspath(path)), f"*{Monitor.EXT}")
    return sorted(glob.glob(pattern))


def load_results(path: _Path) -> pandas.DataFrame:
    """The episodes of every monitor file in the folder `path`, in order of their end. Needs pandas.

    `t` counts from the start of the earliest file, and `index` is an episode's place in its own.
    """
    names = get_monitor_files(path)
    if not names:
        raise LoadMonitorResultsError(f"there is no *{Monitor.EXT} in {os.fspath(path)}")
    files = [_read_monitor_file(name) for name in names]
    earliest = min(start for start, _ in files)
    tables = [table.assign(t=table["t"] + (start - earliest)) for start, table in files]
    # The columns of an empty table have no type, and would take that from the others too.
    tables = [table for table in tables if not table.empty] or tables
    return _require("pandas").concat(tables).sort_values("t", kind="stable").reset_index()


def _read_monitor_file(name: str) -> tuple[float, pandas.DataFrame]:
    """The Unix time at which a file was begun, and its episodes."""
    try:
        rows, start = _native.read_sheet(name, True)
        if start is None:
            raise ValueError("its first line has no t_start")
        table = read_csv(io.StringIO(rows.decode(errors="replace")))
        return start, table.astype({"r": float, "l": int, "t": float})
    except (KeyError, ValueError) as error:
        raise LoadMonitorResultsError(f"{name} is not a monitor file: {error}") from error


def _only(reward: np.ndarray[Any, Any]) -> float:
    if reward.size != 1:
        raise ValueError(f"a reward must be one number, not an array of shape {reward.shape}")
    return float(reward.item())
