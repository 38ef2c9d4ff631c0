"""Shows how time and memory grow with a run, and what sharing the cores costs.

Run it on an idle machine: `python3 benches/growth.py`.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from harness import build_tolman, print_row, run

WORKLOADS, ROUNDS = Path(__file__).parent / "workloads", 3
# A workload, and its settings with a place for the digits that grow.
GROWING = {
    "Steps": ("ppo-pendulum-small", "steps=3000{}", ["00", "000"]),
    "Environments and steps": ("ppo-pendulum-small", "n_envs=10{0} steps=20480{0}", ["0", "00"]),
    "Buffer and steps": (
        "sac-pendulum-small",
        "params.buffer_size=10000{0} steps=10000{0} params.train_freq=1000",
        ["00", "000"],
    ),
}
SHARED = {
    "ppo-cartpole": "steps=50000",
    "sac-pendulum-small": "steps=5000",
    "sac-pendulum": "steps=500",
}


def train(tolman: str, workload: str, settings: str, threads: int = 1) -> dict[str, Any]:
    changes = [word for setting in settings.split() for word in ("--set", setting)]
    with tempfile.TemporaryDirectory() as out:
        options = ["--seed", 0, "--threads", threads, "--out", out, "--quiet", "--json"]
        return run(tolman, "train", "--config", WORKLOADS / f"{workload}.toml", *changes, *options)


def print_growth(tolman: str) -> None:
    print_row("Ten times the", "Steps", "Seconds", "Ratio", "Memory (MB)")
    print_row("---", *["--:"] * 4)
    for name, (workload, settings, sizes) in GROWING.items():
        turns = [
            [train(tolman, workload, settings.format(size)) for size in sizes]
            for _ in range(ROUNDS)
        ]
        steps, seconds, memory = (
            [median(turn[side][key] for turn in turns) for side in (0, 1)]
            for key in ("steps", "train_seconds", "megabytes")
        )
        print_row(
            name,
            "{:,} to {:,}".format(*steps),
            "{:.2f} to {:.2f}".format(*seconds),
            f"{seconds[1] / seconds[0]:.1f}×",
            "{:.0f} to {:.0f}".format(*memory),
        )


def print_many_environments(tolman: str) -> None:
    settings = "n_envs=1024 params.n_steps=32 steps=1e6"
    for threads in (1, 2):
        runs = [train(tolman, "ppo-pendulum-small", settings, threads) for _ in range(ROUNDS)]
        rate = median(one["steps"] / one["train_seconds"] for one in runs)
        print(f"\n1,024 environments on {threads} thread(s): {rate:,.0f} steps/s\n")


def print_sharing(tolman: str) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    def pair(workload: str, threads: int) -> float:
        with ThreadPoolExecutor(2) as pool:
            both = pool.map(lambda _: train(tolman, workload, SHARED[workload], threads), range(2))
            return max(float(one["train_seconds"]) for one in both)

    print_row("Two runs on two cores", "One thread each (s)", "Two each (s)", "Ratio")
    print_row("---", *["--:"] * 3)
    for workload in SHARED:
        turns = [[pair(workload, threads) for threads in (1, 2)] for _ in range(ROUNDS)]
        one, two = map(median, zip(*turns, strict=True))
        print_row(f"`{workload}`", f"{one:.2f}", f"{two:.2f}", f"{two / one:.2f}×")


if __name__ == "__main__":
    command = build_tolman()
    print_growth(command)
    print_many_environments(command)
    print_sharing(command)
