"""Times Tolman beside Stable-Baselines3, one thread each, on the run files in `workloads`.

The two take turns, and medians count. Run it on an idle machine: `scripts/python benches/speed.py`.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from harness import build_tolman, install_tolman, print_row, run

HERE = Path(__file__).parent


def time_ours(tolman: str | None, workload: Path, seed: int) -> dict[str, Any]:
    if tolman is None:
        return run(sys.executable, HERE / "script.py", "tolman", workload, seed)
    with tempfile.TemporaryDirectory() as out:
        options = ["--seed", seed, "--threads", 1, "--out", out, "--quiet", "--json"]
        return run(tolman, "train", "--config", workload, *options)


def compare(tolman: str | None, workload: Path, rounds: int) -> None:
    ours, theirs = [], []
    for seed in range(rounds):
        ours.append(time_ours(tolman, workload, seed))
        theirs.append(run(sys.executable, HERE / "script.py", "stable_baselines3", workload, seed))
        if ours[-1]["steps"] != theirs[-1]["steps"]:
            raise SystemExit(f"{workload.stem}: the two sides took different numbers of steps")
    fast, slow = (median(result["train_seconds"] for result in side) for side in (ours, theirs))
    memory = (f"{max(result['megabytes'] for result in side):.0f}" for side in (ours, theirs))
    print_row(f"`{workload.stem}`", f"{fast:.2f}", f"{slow:.1f}", f"{slow / fast:.1f}×", *memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="workloads, such as 'ppo-*'")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", action="store_true", help="run SB3's script and environments")
    parser.add_argument("--atari", action="store_true", help="the same on the run files in `atari`")
    args = parser.parse_args()
    args.python |= args.atari

    tolman = None if args.python else build_tolman()
    if args.python:
        install_tolman()
    print_row("Workload", "Tolman (s)", "SB3 (s)", "Ratio", "Tolman (MB)", "SB3 (MB)")
    print_row("---", *["--:"] * 5)
    for pattern in args.patterns:
        for workload in sorted(
            (HERE / ("atari" if args.atari else "workloads")).glob(f"{pattern}.toml")
        ):
            compare(tolman, workload, args.rounds)


if __name__ == "__main__":
    main()
