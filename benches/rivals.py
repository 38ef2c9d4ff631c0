"""Sets two ways to train on a task side by side, with five seeds of each.

Run with `scripts/python benches/rivals.py PART`. The parts `unseen` and `pqn` need an idle machine.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import seeds
import tomli_w
from harness import ROOT, install_tolman, print_row, run

SEEDS = 5
# Tasks that the search for `auto` never ran, the usual algorithm for each, and the seconds of a run.
UNSEEN = [("InvertedDoublePendulum-v5", "sac", 30), ("ConnectFour-v0", "ppo", 5)]


def train(tolman: Path, arguments: list[Any], episodes: int) -> tuple[list[float], float, float]:
    """Each seed's score with its last policy, and the median steps and seconds of training."""
    with tempfile.TemporaryDirectory() as root:
        out = Path(root, "runs")
        results = seeds.train(tolman, arguments, SEEDS, out)
        policies = (out / f"seed_{seed}/policy.tolman" for seed in range(SEEDS))
        scores = [seeds.score(tolman, file, seed, episodes) for seed, file in enumerate(policies)]
    steps, seconds = (median(one[key] for one in results) for key in ("steps", "train_seconds"))
    return scores, steps, seconds


def print_runs(tolman: Path, runs: dict[str, list[Any]], episodes: int) -> None:
    for name, arguments in runs.items():
        scores, steps, seconds = train(tolman, arguments, episodes)
        each = ", ".join(f"{score:.2f}" for score in scores)
        print_row(name, f"{steps:,}", f"{seconds:.1f}", f"{median(scores):.2f}", each)


def unseen(tolman: Path) -> None:
    """`auto` beside SB3's defaults, for the same time."""
    for env, algo, seconds in UNSEEN:
        limits = ["--steps", 10**8, "--set", f"stop.seconds={seconds}"]
        with tempfile.TemporaryDirectory() as root:
            # A run file takes the defaults, where the command would take a preset.
            defaults = Path(root, "defaults.toml")
            defaults.write_text(tomli_w.dumps({"algo": algo, "env": env}))
            ways: dict[str, list[Any]] = {"auto": ["auto", env], algo: ["--config", defaults]}
            print_runs(tolman, {f"{name} {env}": way + limits for name, way in ways.items()}, 100)


def pqn(tolman: Path) -> None:
    """PQN's presets, and DQN's for the game."""
    names = ["pqn CartPole-v1", "pqn MiniBreakout-v0", "dqn MiniBreakout-v0"]
    print_runs(tolman, {name: name.split() for name in names}, 100)


def halfcheetah(tolman: Path) -> None:
    """Plain SAC beside two seeds of SB3's, which take it about half an hour of a core each."""
    run_file, episodes = ROOT / "benches/tasks/sac-halfcheetah.toml", 20
    print_runs(tolman, {"Tolman": ["--config", run_file]}, episodes)
    script = sys.executable, ROOT / "benches/script.py", "stable_baselines3", run_file
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda seed: run(*script, seed, "--episodes", episodes), range(2))
        print_row("SB3", "", "", "", ", ".join(f"{one['mean_return']:.2f}" for one in results))


def main() -> None:
    parts = {part.__name__: part for part in (unseen, pqn, halfcheetah)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]

    tolman = install_tolman()
    print_row("Run", "Steps", "Seconds", "Median", "Each seed")
    print_row("---", "--:", "--:", "--:", "---")
    part(tolman)


if __name__ == "__main__":
    main()
