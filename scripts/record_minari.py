"""Writes tiny data sets with Minari, and the numbers that Minari reads back from them.

It needs `minari[hdf5,arrow,create]` in a virtual environment: `python scripts/record_minari.py`.
"""

import json
import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

FIXTURES = Path(__file__).resolve().parent.parent / "crates/data/tests/fixtures"

# Gymnasium takes a Box of booleans, but its annotations do not.
BOOL: Any = np.bool_
# The keys are out of order on purpose: Minari keeps that order, and Tolman sorts them.
NESTED = spaces.Dict(
    [
        ("speed", spaces.Box(-np.inf, np.inf, (2,), np.float64)),
        ("lights", spaces.MultiBinary(3)),
        ("doors", spaces.Box(0, 1, (2,), BOOL)),
        ("cell", spaces.Tuple([spaces.Discrete(4, start=-1), spaces.Box(-9, 9, (2,), np.int16)])),
        ("view", spaces.Box(0, 255, (2, 2, 3), np.uint8)),
    ]
)
MIXED = spaces.Tuple(
    [spaces.Box(-1, 1, (2,), np.float16), spaces.MultiDiscrete([2, 3], start=[0, 5])]
)


def sample(space: Any, rows: int) -> Any:
    """Returns random values as Minari takes them: a space's nesting around arrays of rows."""
    if isinstance(space, spaces.Dict):
        return {key: sample(field, rows) for key, field in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(sample(field, rows) for field in space)
    return np.stack([space.sample() for _ in range(rows)])


def episode(observations: Any, actions: Any, steps: int, terminates: bool) -> Any:
    is_last = np.arange(steps) == steps - 1
    return EpisodeBuffer(
        observations=observations,
        actions=actions,
        rewards=[0.1 * step - 1 for step in range(steps)],
        terminations=list(is_last & terminates),
        truncations=list(is_last & (not terminates)),
    )


def record(name: str, data_format: str, observations: Any, actions: Any, episodes: Any) -> Any:
    """Writes a data set, and returns it as Minari reads it."""
    minari.create_dataset_from_buffers(
        f"{name}-{data_format}-v0",
        episodes,
        observation_space=observations,
        action_space=actions,
        data_format=data_format,
    )
    return minari.load_dataset(f"{name}-{data_format}-v0")


def matrix(values: Any) -> Any:
    """Returns a row of elements for each value, with a Dict's keys sorted."""
    if isinstance(values, dict):
        values = tuple(values[key] for key in sorted(values))
    if isinstance(values, tuple):
        return np.hstack([matrix(field) for field in values])
    return values.reshape(len(values), -1).astype(np.float32)


def record_nested(data_format: str) -> None:
    NESTED.seed(0)
    MIXED.seed(1)
    episodes = [
        episode(sample(NESTED, steps + 1), sample(MIXED, steps), steps, terminates)
        for steps, terminates in [(3, True), (1, False)]
    ]
    data = record("nested", data_format, NESTED, MIXED, episodes)
    expected = [
        {
            "observations": matrix(read.observations).tolist(),
            "actions": matrix(read.actions).tolist(),
            "rewards": read.rewards.tolist(),
            "terminated": bool(read.terminations[-1]),
        }
        for read in data
    ]
    (FIXTURES / data.id / "expected.json").write_text(json.dumps(expected) + "\n")


def record_images(data_format: str, frames: dict[str, Any]) -> None:
    fields: dict[str, Any] = {
        key: spaces.Box(0, 255, pair.shape[1:], np.uint8) for key, pair in frames.items()
    }
    episodes = [episode(frames, np.array([1]), 1, True)]
    data = record("images", data_format, spaces.Dict(fields), spaces.Discrete(2), episodes)
    matrix(data[0].observations).astype(np.uint8).tofile(FIXTURES / data.id / "expected.bin")


def main() -> None:
    # Minari asks for an author, a link and an environment.
    warnings.simplefilter("ignore", UserWarning)
    shutil.rmtree(FIXTURES, ignore_errors=True)
    os.environ["MINARI_DATASETS_PATH"] = str(FIXTURES)
    y, x = np.mgrid[:32, :34]
    grey = (3 * x + 4 * y).astype(np.uint8)
    colour = np.stack([7 * x, 8 * y, 255 * (x > y)], axis=-1).astype(np.uint8)[:, :32]
    for data_format in ["hdf5", "arrow"]:
        record_nested(data_format)
    # In HDF5, JPEGs of one length make a matrix, and others an array of variable length.
    record_images("hdf5", {"grey": np.stack([grey, grey]), "rgb": np.stack([colour, colour // 3])})
    record_images("arrow", {"grey": np.stack([grey, 255 - grey])})
    # What people take for a data set, and Tolman must refuse clearly.
    np.savez(FIXTURES / "arrays.npz", rewards=np.zeros(1))


if __name__ == "__main__":
    main()
