"""Times `tolman train auto` to the scores that SAC is published to reach, beside SB3's time.

Run with `scripts/python benches/time_to_score.py` on an idle machine. It prints the table of
`docs/results.md` and draws its picture. The exit status is 1 unless four tasks take a tenth of
SB3's time or less.
"""

import argparse
import csv
import json
import os
import shutil
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

import seeds
import tomli_w
from harness import ROOT, install_tolman, print_row, run
from matplotlib.figure import Figure
from summaries import save_svg


class Task(NamedTuple):
    """An environment, a score, and the steps after which SAC is published to have it."""

    env: str
    score: int
    sac_steps: int


TASKS = [
    Task("HalfCheetah-v5", 6000, 100_000),
    Task("Hopper-v5", 2100, 300_000),
    Task("Walker2d-v5", 2400, 300_000),
    Task("Ant-v5", 3500, 300_000),
    Task("BipedalWalker-v3", 290, 500_000),
]
SEEDS = 5
TARGET = 10
# SB3's rate is measured over so many steps.
RATE_STEPS = 2000


def sb3_rate(task: Task, folder: Path) -> float:
    """The steps a second of SB3's SAC, on one thread or on all, whichever is faster."""
    run_file = folder / "sb3.toml"
    run_file.write_text(tomli_w.dumps({"algo": "sac", "env": task.env, "steps": RATE_STEPS}))
    script = sys.executable, ROOT / "benches/script.py", "stable_baselines3", run_file, 0
    results = (run(*script, "--threads", threads) for threads in {1, os.cpu_count()})
    return float(max(result["steps"] / result["train_seconds"] for result in results))


def measure(tolman: Path, task: Task, folder: Path) -> None:
    """Trains one seed after another, so that each has every core."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    rate, fresh = sb3_rate(task, folder), []
    for seed in range(SEEDS):
        out = folder / f"seed_{seed}"
        options = ["--seed", seed, "--set", f"stop.score={task.score}", "--out", out]
        run(tolman, "train", "auto", task.env, *options, "--quiet", "--json")
        fresh.append(seeds.score(tolman, out / "best.tolman", seed, episodes=20))
    (folder / "measured.json").write_text(json.dumps({"sb3_rate": rate, "fresh": fresh}))


def sb3_seconds(task: Task, folder: Path) -> float:
    return float(task.sac_steps / json.loads((folder / "measured.json").read_text())["sb3_rate"])


def print_task(tolman: Path, task: Task, folder: Path) -> bool:
    """Returns whether the task meets the target."""
    (group,) = run(tolman, "compare", folder, "--score", task.score, "--json")["groups"]
    ours, theirs = group["seconds_to_score"], sb3_seconds(task, folder)
    fresh = median(json.loads((folder / "measured.json").read_text())["fresh"])
    found = ["-"] * 3
    if ours:
        found = [f"{group['steps_to_score']:,.0f}", f"{ours:.0f}", f"{theirs / ours:.0f}×"]
    reached = f"{group['reached']} of {SEEDS}"
    print_row(task.env, f"{task.score:,}", f"{theirs:,.0f}", reached, *found, f"{fresh:,.0f}")
    return bool(ours) and theirs >= TARGET * ours


def draw(runs: Path, file: Path) -> None:
    figure = Figure(figsize=(2.6 * len(TASKS), 2.8), layout="constrained")
    for task, axes in zip(TASKS, figure.subplots(1, len(TASKS)), strict=True):
        for log in sorted((runs / task.env).glob("seed_*/progress.csv")):
            rows = csv.DictReader(log.read_text().splitlines())
            points = [
                (float(row["time/time_elapsed"]), float(row["eval/mean_reward"]))
                for row in rows
                if row["eval/mean_reward"]
            ]
            axes.plot(*zip(*points, strict=True), color="C0", alpha=0.7, lw=1)
        axes.axhline(task.score, color="gray", ls=":")
        axes.axvline(sb3_seconds(task, runs / task.env) / TARGET, color="C1", ls="--")
        axes.set_xlim(left=0)
        axes.set_title(task.env, fontsize=10)
    figure.supxlabel("Seconds of training. The dashed line is a tenth of SB3's time.", fontsize=10)
    figure.supylabel("Evaluation return", fontsize=10)
    save_svg(figure, file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs",
        type=Path,
        default=ROOT / "runs/time-to-score",
        help="tasks that are finished here are not repeated",
    )
    runs = parser.parse_args().runs

    tolman, met = install_tolman(), 0
    print_row("Task", "Score", "SB3 (s)", "Reached", "Steps", "Tolman (s)", "Ratio", "Rescored")
    print_row("---", *["--:"] * 7)
    for task in TASKS:
        if not (runs / task.env / "measured.json").exists():
            measure(tolman, task, runs / task.env)
        met += print_task(tolman, task, runs / task.env)
    draw(runs, ROOT / "docs/images/time-to-score.svg")
    raise SystemExit(met < len(TASKS) - 1)


if __name__ == "__main__":
    main()
