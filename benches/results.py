"""Compares the scores of Tolman and Stable-Baselines3 on the classic-control presets.

Run with `scripts/python benches/results.py`. It prints the table of `docs/results.md` and draws
its curves. The exit status is 1 if an interval of ours lies below SB3's, or if over all presets
our seeds lose more often than chance explains.
"""

import argparse
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock

from harness import ROOT, build_tolman, print_row
from seeds import FEWEST_SEEDS, compare, describe
from summaries import chance_of_better, draw_curves
from trials import Preset, Shelf, presets, with_sb3, with_tolman

SEEDS = 10
CORES = os.cpu_count() or 1


def run_tolman(tolman: str, shelf: Shelf) -> None:
    for preset in presets():
        if len(shelf.of(preset)) < SEEDS:
            out = shelf.folder / preset.name
            for seed, trial in enumerate(with_tolman(tolman, preset, SEEDS, out)):
                shelf.put(preset, seed, trial)
            shutil.rmtree(out)


def run_sb3(shelf: Shelf, minutes: float) -> None:
    """Gives each next run to the preset that has had least time, until the minutes are spent.

    They are minutes of every core, so that a busy machine gets as many seeds as an idle one.
    """
    lock = Lock()
    running: set[str] = set()

    def take() -> tuple[Preset, int] | None:
        done = [(preset, shelf.of(preset)) for preset in presets()]
        spent = {p.name: sum(t.cpu_seconds for t in trials.values()) for p, trials in done}
        has_time = sum(spent.values()) < minutes * 60 * CORES
        wanted = [
            (preset, len(trials))
            for preset, trials in done
            if preset.name not in running and len(trials) < (SEEDS if has_time else 1)
        ]
        if turn := min(wanted, key=lambda turn: spent[turn[0].name], default=None):
            running.add(turn[0].name)
        return turn

    def work() -> None:
        while True:
            with lock:
                turn = take()
            if turn is None:
                return
            shelf.put(*turn, with_sb3(*turn))
            with lock:
                running.remove(turn[0].name)

    with ThreadPoolExecutor(CORES) as pool:
        for future in [pool.submit(work) for _ in range(CORES)]:
            future.result()


def print_table(tolman: str, ours: Shelf, theirs: Shelf) -> list[str]:
    """Returns where Tolman is worse: on some presets, or over all of them."""
    print_row("Preset", "Steps", "Tolman", "SB3", "SB3's seeds")
    print_row("---", *["--:"] * 4)
    below, pairs = [], []
    for preset in presets():
        own, peer = ([trial.score for trial in one.of(preset).values()] for one in (ours, theirs))
        pairs.append((own, peer))
        steps = f"{preset.settings['steps']:,}"
        mine, other = compare(tolman, own, peer)
        print_row(f"`{preset.name}`", steps, describe(mine), describe(other), len(peer))
        if len(peer) >= FEWEST_SEEDS and mine["high"] < other["low"]:
            below.append(preset.name)
    chance = chance_of_better(pairs)
    print(f"\nA seed of ours beats one of SB3's {chance.mean:.0%} of the time.")
    print(f"Equal libraries would get {chance.low:.0%} to {chance.high:.0%}.")
    return below + ["over all presets"] * int(chance.mean < chance.low)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="for SB3's runs")
    parser.add_argument(
        "--runs",
        type=Path,
        default=ROOT / "runs/results",
        help="runs kept here are not repeated: delete a library's folder after changing it",
    )
    args = parser.parse_args()

    ours, theirs = Shelf(args.runs / "tolman"), Shelf(args.runs / "sb3")
    tolman = build_tolman()
    run_tolman(tolman, ours)
    run_sb3(theirs, args.minutes)
    draw_curves({"Tolman": ours, "SB3": theirs}, ROOT / "docs/images/results.svg")
    if below := print_table(tolman, ours, theirs):
        raise SystemExit(f"below SB3: {', '.join(below)}")


if __name__ == "__main__":
    main()
