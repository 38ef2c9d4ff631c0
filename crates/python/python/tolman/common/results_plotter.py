"""Learning curves from monitor files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tolman.common.logger import _Path, _require
from tolman.common.monitor import load_results

if TYPE_CHECKING:
    import pandas

__all__ = [
    "EPISODES_WINDOW",
    "POSSIBLE_X_AXES",
    "X_EPISODES",
    "X_TIMESTEPS",
    "X_WALLTIME",
    "load_results",
    "plot_curves",
    "plot_results",
    "rolling_window",
    "ts2xy",
    "window_func",
]

X_TIMESTEPS = "timesteps"
X_EPISODES = "episodes"
X_WALLTIME = "walltime_hrs"
POSSIBLE_X_AXES = [X_TIMESTEPS, X_EPISODES, X_WALLTIME]

EPISODES_WINDOW = 100
"""The episodes in each point of a plot's moving average."""

_Curve = tuple[NDArray[Any], NDArray[Any]]


def rolling_window(array: NDArray[Any], window: int) -> NDArray[Any]:
    """A view of every run of `window` neighbours along the last axis, on a new last axis."""
    length = np.shape(array)[-1]
    if not 1 <= window <= length:
        raise ValueError(f"window must be from 1 to the array's length, {length}, not {window}")
    return np.lib.stride_tricks.sliding_window_view(array, window, axis=-1)


def window_func(
    var_1: NDArray[Any], var_2: NDArray[Any], window: int, func: Callable[..., Any]
) -> _Curve:
    """Smooth the curve (`var_1`, `var_2`) with a function that takes `axis`, such as `np.mean`.

    Each window's value is placed at its last point.
    """
    return var_1[window - 1 :], func(rolling_window(var_2, window), axis=-1)


def ts2xy(data_frame: pandas.DataFrame, x_axis: str) -> _Curve:
    """For each episode from `load_results`, its place on `x_axis` and its return."""
    if x_axis == X_TIMESTEPS:
        x = data_frame["l"].to_numpy().cumsum()
    elif x_axis == X_EPISODES:
        x = np.arange(len(data_frame))
    elif x_axis == X_WALLTIME:
        x = data_frame["t"].to_numpy() / 3600
    else:
        raise ValueError(f"unknown x_axis {x_axis!r}; use one of {', '.join(POSSIBLE_X_AXES)}")
    return x, data_frame["r"].to_numpy()


def plot_curves(
    xy_list: Iterable[_Curve], x_axis: str, title: str, figsize: tuple[float, float] = (8, 2)
) -> None:
    """Draw each curve's episodes as dots, and its moving average as a line. Needs Matplotlib.

    They go in pyplot's figure named `title`, which is left for the caller to show or save.
    """
    figure = _require("matplotlib.pyplot").figure(title, figsize=figsize)
    axes = figure.gca()
    for x, y in xy_list:
        dots = axes.scatter(x, y, s=2)
        if len(x) >= EPISODES_WINDOW:
            average = window_func(x, y, EPISODES_WINDOW, np.mean)
            axes.plot(*average, color=dots.get_facecolor()[0])
    axes.set(title=title, xlabel=x_axis, ylabel="Episode return")
    axes.set_xlim(left=0)
    figure.tight_layout()


def plot_results(
    dirs: Iterable[_Path],
    num_timesteps: int | None,
    x_axis: str,
    task_name: str,
    figsize: tuple[float, float] = (8, 2),
) -> None:
    """Plot a curve per folder of monitor files, up to `num_timesteps` if that is given."""
    if isinstance(dirs, str | os.PathLike):
        raise TypeError(f"dirs must be a list of folders, such as [{dirs!r}]")
    curves = []
    for folder in dirs:
        episodes = load_results(folder)
        if num_timesteps is not None:
            episodes = episodes[episodes["l"].cumsum() <= num_timesteps]
        curves.append(ts2xy(episodes, x_axis))
    plot_curves(curves, x_axis, task_name, figsize)
