"""The offline algorithms beside d3rlpy, on a data set of a half-trained Hopper.

Run with `scripts/python benches/offline.py PART`. The part `speed` needs an idle machine.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import seeds
from harness import ROOT, install_tolman, print_row, run

ENV = "Hopper-v5"
FOLDER = ROOT / "target/offline"
DATA, ARRAYS = FOLDER / "hopper-medium.tolman", FOLDER / "hopper-medium.npz"
UPDATES, SEEDS, EPISODES = 30_000, 3, 20


def record(tolman: Path) -> None:
    """As D4RL's medium sets were made: SAC is stopped early, and then acts at random."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as out:
        stop = ["--set", "eval.every=2000", "--set", "stop.score=1200"]
        run(tolman, "train", "auto", ENV, "--seed", 0, *stop, "--out", out, "--quiet", "--json")
        options = ["--stochastic", "--episodes", 300, "--save-episodes", DATA, "--json"]
        run(tolman, "eval", out, *options)
    episodes = list(import_module("tolman").Dataset.load(DATA))

    def flags(is_terminal: bool) -> Any:
        ends = [np.arange(len(one["rewards"]))[::-1] == 0 for one in episodes]
        pairs = zip(ends, episodes, strict=True)
        return np.concatenate([end & (one["terminated"] == is_terminal) for end, one in pairs])

    np.savez(
        ARRAYS,
        observations=np.concatenate([one["observations"][:-1] for one in episodes]),
        actions=np.concatenate([one["actions"] for one in episodes]),
        rewards=np.concatenate([one["rewards"] for one in episodes]),
        terminals=flags(True),
        timeouts=flags(False),
    )


def peer(algo: str, *options: object) -> dict[str, Any]:
    return run(
        ROOT / "scripts/python-d3rlpy", ROOT / "benches/d3rlpy_peer.py", algo, ARRAYS, *options
    )


def scores(tolman: Path) -> None:
    summary = run(tolman, "inspect", DATA, "--json")
    print(
        "{steps:,} steps in {episodes} episodes, with a mean return of {mean_return:.0f}\n".format(
            **summary
        )
    )
    print_row("Algorithm", "Library", "Mean", "Each seed")
    print_row("---", "---", "--:", "---")
    for algo in "bc", "td3-bc", "iql":
        with tempfile.TemporaryDirectory() as root:
            out = Path(root, "runs")
            seeds.train(
                tolman,
                [
                    algo,
                    ENV,
                    "--data",
                    DATA,
                    "--steps",
                    UPDATES,
                    "--set",
                    f"eval.every={UPDATES + 1}",
                ],
                SEEDS,
                out,
            )
            found = {
                "Tolman": [
                    seeds.score(tolman, out / f"seed_{s}", s, EPISODES) for s in range(SEEDS)
                ]
            }
        if algo != "bc":
            with ThreadPoolExecutor(2) as pool:
                options = ["--updates", UPDATES, "--env", ENV, "--episodes", EPISODES, "--seed"]
                runs = [pool.submit(peer, algo, *options, seed) for seed in range(2)]
            found["d3rlpy"] = [one.result()["mean_return"] for one in runs]
        for library, each in found.items():
            print_row(algo, library, f"{mean(each):.0f}", ", ".join(f"{one:.0f}" for one in each))


def speed(tolman: Path) -> None:
    """Updates a second, as the median of three rounds in which the two take turns."""
    print_row("Algorithm", "Threads", "Tolman", "d3rlpy", "Ratio")
    print_row("---", "--:", "--:", "--:", "--:")
    for algo, updates in ("td3-bc", 600), ("iql", 400), ("cql", 25):
        for threads in 1, 2:
            rounds = []
            for _ in range(3):
                with tempfile.TemporaryDirectory() as out:
                    options = ["--steps", updates, "--threads", threads, "--out", out, "--quiet"]
                    ours = run(tolman, "train", algo, "--data", DATA, *options, "--json")
                theirs = peer(algo, "--updates", updates, "--threads", threads)
                rounds.append([updates / one["train_seconds"] for one in (ours, theirs)])
            rates = [f"{median(each):.1f}" for each in zip(*rounds, strict=True)]
            print_row(algo, threads, *rates, f"{median(own / other for own, other in rounds):.1f}")


def main() -> None:
    parts = {part.__name__: part for part in (scores, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]

    tolman = install_tolman()
    if not ARRAYS.exists():
        record(tolman)
    part(tolman)


if __name__ == "__main__":
    main()
