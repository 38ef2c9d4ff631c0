"""Trains on Gymnasium's tasks with one script for Tolman and for Stable-Baselines3.

Each policy is scored on 20 deterministic episodes. Run with `scripts/python benches/tasks.py`.
The exit status is 1 if the median of ours misses its target.
"""

import argparse
import sys
from pathlib import Path
from statistics import median

from harness import install_tolman, print_row, run

HERE = Path(__file__).parent
# The target and the number of seeds of each run file in `tasks`.
CASES = {
    "ppo-lunarlander": (200, 3),
    "ppo-invertedpendulum": (950, 3),
    "sac-halfcheetah": (3000, 1),
}


def scores(library: str, name: str, seeds: int) -> list[float]:
    script = sys.executable, HERE / "script.py", library, HERE / "tasks" / f"{name}.toml"
    return [run(*script, seed, "--episodes", 20)["mean_return"] for seed in range(seeds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="leave Stable-Baselines3 out")
    libraries = ["tolman"] if parser.parse_args().alone else ["tolman", "stable_baselines3"]

    install_tolman()
    print_row("Run file", "Target", *libraries)
    print_row("---", "--:", *["---"] * len(libraries))
    missed = False
    for name, (target, seeds) in CASES.items():
        results = [scores(library, name, seeds) for library in libraries]
        print_row(f"`{name}`", target, *(", ".join(f"{x:.0f}" for x in one) for one in results))
        missed |= median(results[0]) < target
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
