"""Trains, scores and compares seeds with the `tolman` command."""

import tempfile
from pathlib import Path
from typing import Any

from harness import run

#: Fewer seeds than this give no interval worth the name.
FEWEST_SEEDS = 3


def train(tolman: object, arguments: list[Any], seeds: int, out: Path) -> list[dict[str, Any]]:
    """Trains seeds from 0 up side by side, or goes on with those in `out`. Returns their results."""
    command = ["train", *arguments, "--seed", 0, "--seeds", seeds, "--out", out]
    done = run(tolman, *(["resume", out] if out.exists() else command), "--quiet", "--json")
    return [{**result, "cpu_seconds": done["cpu_seconds"] / seeds} for result in done["runs"]]


def score(tolman: object, policy: Path, seed: int, episodes: int) -> float:
    """The mean return over deterministic episodes that training with `seed` never met."""
    options = ["--episodes", episodes, "--seed", 10_000 + seed, "--json"]
    return float(run(tolman, "eval", policy, *options)["mean_return"])


def compare(tolman: object, *scores: list[float]) -> list[dict[str, Any]]:
    """What `tolman compare` finds for groups of scores. Each is given as a log of one row."""
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, f"group{index}") for index in range(len(scores))]
        for folder, group in zip(folders, scores, strict=True):
            for seed, value in enumerate(group):
                log = folder / f"seed_{seed}/progress.csv"
                log.parent.mkdir(parents=True)
                log.write_text(f"time/total_timesteps,eval/mean_reward\n1,{value}\n")
        return list(run(tolman, "compare", *folders, "--json")["groups"])


def describe(group: dict[str, Any]) -> str:
    """A group's interquartile mean and its interval, or its scores if they are too few for one."""
    if group["seeds"] < FEWEST_SEEDS:
        return " and ".join(f"{value:.1f}" for value in group["scores"])
    return "{iqm:.1f} ({low:.1f} to {high:.1f})".format(**group)
