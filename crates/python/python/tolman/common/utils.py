"""Helpers for scripts. Those that make tensors import PyTorch when they are called."""

import os
import platform
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from .._native import __version__
from .logger import Logger, logger_for_run

Space = gymnasium.Space[Any]


def set_random_seed(seed: int, using_cuda: bool = False) -> None:
    """Seeds Python's and NumPy's global generators, and PyTorch's if the script has imported it.

    `using_cuda` also makes PyTorch's cuDNN repeatable. A model's own randomness is from its `seed`.
    """
    random.seed(int(seed))
    np.random.seed(int(seed) % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(int(seed))
        if using_cuda:
            torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False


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


def explained_variance(y_pred: Any, y_true: Any) -> float:
    """1 - Var(y_true - y_pred) / Var(y_true) of two vectors, or NaN if `y_true` is constant."""
    guess, truth = np.asarray(y_pred), np.asarray(y_true)
    if truth.ndim != 1 or guess.shape != truth.shape:
        raise ValueError(f"the shapes must be one (n,), but are {guess.shape} and {truth.shape}")
    spread = truth.var()
    return float(1 - (truth - guess).var() / spread) if spread else float("nan")


def zip_strict(*iterables: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    """`zip`, for which unequal lengths are an error."""
    return zip(*iterables, strict=True)


def get_latest_run_id(log_path: str | os.PathLike[str] = "", log_name: str = "") -> int:
    """The highest N of any `<log_name>_N` in the folder `log_path`, or 0."""
    numbered = re.compile(re.escape(Path(log_name).name) + "_([0-9]+)")
    paths = Path(log_path, Path(log_name).parent).glob("*")
    return max((int(run[1]) for one in paths if (run := numbered.fullmatch(one.name))), default=0)


def configure_logger(
    verbose: int = 0,
    tensorboard_log: str | None = None,
    tb_log_name: str = "",
    reset_num_timesteps: bool = True,
) -> Logger:
    """The logger that `learn` makes from these arguments."""
    return logger_for_run(verbose, tensorboard_log, tb_log_name, reset_num_timesteps)


def check_for_correct_spaces(env: Any, observation_space: Space, action_space: Space) -> None:
    """Raises a ValueError unless these are the environment's spaces."""
    for name, wanted in (("observation_space", observation_space), ("action_space", action_space)):
        if (own := getattr(env, name)) != wanted:
            raise ValueError(f"the environment's {name} is {own}, but should be {wanted}")


def check_shape_equal(space1: Space, space2: Space) -> None:
    """Raises a ValueError unless two spaces have the same keys and shapes."""
    if _shapes(space1) != _shapes(space2):
        raise ValueError(f"{space1} and {space2} differ in shape")


def _shapes(space: Space) -> Any:
    if isinstance(space, gymnasium.spaces.Dict):
        return {key: _shapes(part) for key, part in space.items()}
    return list(map(_shapes, space)) if isinstance(space, gymnasium.spaces.Tuple) else space.shape


def is_vectorized_observation(observation: Any, observation_space: Space) -> bool:
    """Whether it is a batch of observations, and not a single one. Anything else is an error."""
    if isinstance(observation_space, gymnasium.spaces.Dict):
        parts = observation_space.items()
        answers = {is_vectorized_observation(observation[key], part) for key, part in parts}
        if len(answers) > 1:
            raise ValueError("only some parts of the observation are batches")
        return True in answers
    shape, single = np.shape(observation), observation_space.shape
    if single not in (shape, shape[1:]):
        raise ValueError(f"the shape {shape} is not {single}, nor that of a batch of it")
    return bool(shape != single)


def get_device(device: Any = "auto") -> Any:
    """A `torch.device` for a script's own tensors. "auto" and "cuda" fall back to the CPU."""
    import torch

    found = torch.device("cuda" if device == "auto" else device)
    return torch.device("cpu") if found.type == "cuda" and not torch.cuda.is_available() else found


def obs_as_tensor(obs: Any, device: Any) -> Any:
    """An array as a tensor on `device`, or a dict of arrays as a dict of tensors."""
    import torch

    if isinstance(obs, Mapping):
        return {key: obs_as_tensor(part, device) for key, part in obs.items()}
    return torch.as_tensor(obs, device=device)


def polyak_update(params: Iterable[Any], target_params: Iterable[Any], tau: float) -> None:
    """Moves each target tensor, in place, the share `tau` of the way to its partner."""
    for source, target in zip_strict(params, target_params):
        target.detach().lerp_(source.detach(), tau)


def update_learning_rate(optimizer: Any, learning_rate: float) -> None:
    """Sets the rate of a PyTorch optimizer. For a model's, set its `learning_rate`."""
    for group in optimizer.param_groups:
        group["lr"] = learning_rate


def get_parameters_by_name(model: Any, included_names: Iterable[str]) -> list[Any]:
    """The tensors in a module's `state_dict` whose names contain any of these."""
    parts = list(included_names)
    return [one for name, one in model.state_dict().items() if any(p in name for p in parts)]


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
