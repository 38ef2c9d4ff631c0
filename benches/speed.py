"""Times Tolman beside Stable-Baselines3, one thread each, on the run files in `workloads`.

The two take turns, and medians count. Run it on an idle machine: `scripts/python benches/speed.py`.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import build_tolman, print_row, run

HERE = Path(__file__).parent


def compare(tolman: str, workload: Path, rounds: int) -> None:
    ours, theirs = [], []
    for seed in range(rounds):
        with tempfile.TemporaryDirectory() as out:
            options = ["--seed", seed, "--threads", 1, "--out", out, "--quiet", "--json"]
            ours.append(run(tolman, "train", "--config", workload, *options))
        theirs.append(run(sys.executable, HERE / "sb3.py", workload, seed))
        if ours[-1]["steps"] != theirs[-1]["steps"]:
            raise SystemExit(f"{workload.stem}: the two sides took different numbers of steps")
    fast, slow = (median(result["train_seconds"] for result in side) for side in (ours, theirs))
    memory = (f"{max(result['megabytes'] for result in side):.0f}" for side in (ours, theirs))
    print_row(f"`{workload.stem}`", f"{fast:.2f}", f"{slow:.1f}", f"{slow / fast:.1f}×", *memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="workloads, such as 'ppo-*'")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    tolman = build_tolman()
    print_row("Workload", "Tolman (s)", "SB3 (s)", "Ratio", "Tolman (MB)", "SB3 (MB)")
    print_row("---", *["--:"] * 5)
    for pattern in args.patterns:
        for workload in sorted((HERE / "workloads").glob(f"{pattern}.toml")):
            compare(tolman, workload, args.rounds)


if __name__ == "__main__":
    main()
