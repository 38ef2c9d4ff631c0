"""Trains presets on several seeds, and scores each policy on 100 deterministic episodes.

Run with `python3 benches/learning.py`. The exit status is 1 if a median misses its target.
"""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from statistics import median
from typing import NamedTuple

from harness import build_tolman, print_row, run


class Case(NamedTuple):
    """Arguments of `tolman train`, and the median that they should reach."""

    arguments: str
    target: float


CASES = [
    Case("ppo CartPole-v1", 475),
    Case("ppo Acrobot-v1", -100),
    Case("ppo Pendulum-v1", -230),
    Case("a2c CartPole-v1", 450),
]


def score(tolman: str, case: Case, seed: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        options = ["--seed", seed, "--threads", 1, "--out", out, "--quiet", "--json"]
        run(tolman, "train", *case.arguments.split(), *options)
        return float(run(tolman, "eval", out, "--episodes", 100, "--json")["mean_return"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="cases, such as 'ppo *'")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()

    tolman, missed = build_tolman(), False
    print_row("Run", "Median", "Target", "Each seed")
    print_row("---", "--:", "--:", "---")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        chosen = [c for c in CASES if any(fnmatch(c.arguments, p) for p in args.patterns)]
        runs = [pool.map(partial(score, tolman, case), range(args.seeds)) for case in chosen]
        for case, scores in zip(chosen, map(list, runs), strict=True):
            each = ", ".join(f"{value:.1f}" for value in scores)
            print_row(f"`{case.arguments}`", f"{median(scores):.1f}", case.target, each)
            missed |= median(scores) < case.target
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
