"""Seeds, schedules and versions."""

import platform
import random
from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from .._native import __version__


def set_random_seed(seed: int, using_cuda: bool = False) -> None:
    """Seeds Python's and NumPy's global generators. A model's own randomness is from its `seed`."""
    if using_cuda:
        raise ValueError("using_cuda is not supported: there is no PyTorch here; leave it out")
    random.seed(int(seed))
    np.random.seed(int(seed) % 2**32)


class ConstantSchedule(float):
    """The same value throughout. It also serves as that number."""

    def __call__(self, progress_remaining: float) -> float:
        return float(self)


@dataclass(frozen=True)
class LinearSchedule:
    """A straight line from `start` to `end`, which is reached after `end_fraction` of the run."""

    start: float
    end: float
    end_fraction: float

    def __call__(self, progress_remaining: float) -> float:
        places, values = [0, self.end_fraction], [self.start, self.end]
        return float(np.interp(1 - progress_remaining, places, values))


def get_schedule_fn(value_schedule: float | Callable[[float], float]) -> Callable[[float], float]:
    """A schedule from one, or from a number."""
    return value_schedule if callable(value_schedule) else ConstantSchedule(float(value_schedule))


FloatSchedule, constant_fn, get_linear_fn = get_schedule_fn, ConstantSchedule, LinearSchedule


def safe_mean(arr: Any) -> float:
    """The mean, or NaN of nothing."""
    return float("nan") if isinstance(arr, Sized) and len(arr) == 0 else float(np.mean(arr))


def get_system_info(print_info: bool = True) -> tuple[dict[str, str], str]:
    """The versions that a bug report needs, as a dict and as text."""
    versions = {
        "OS": platform.platform(),
        "Python": platform.python_version(),
        "Tolman": __version__,
        "NumPy": np.__version__,
        "Gymnasium": gymnasium.__version__,
    }
    text = "\n".join(f"- {name}: {version}" for name, version in versions.items())
    if print_info:
        print(text)
    return versions, text
