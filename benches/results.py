"""Compares the scores of Tolman and Stable-Baselines3 on the classic-control presets.

Run with `scripts/python benches/results.py`. It prints the table of `docs/results.md` and draws
its curves. The exit status is 1 if an interval of ours lies below SB3's.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from threading import Lock

from harness import ROOT, build_tolman, print_row
from summaries import draw_curves, interval
from trials import Preset, Shelf, presets, with_sb3, with_tolman

SEEDS = 10
CORES = os.cpu_count() or 1


def run_tolman(tolman: str, shelf: Shelf) -> None:
    def one(preset: Preset, seed: int) -> None:
        if seed not in shelf.of(preset):
            shelf.put(preset, seed, with_tolman(tolman, preset, seed))

    with ThreadPoolExecutor(CORES) as pool:
        for future in [pool.submit(one, *pair) for pair in product(presets(), range(SEEDS))]:
            future.result()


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


def print_table(ours: Shelf, theirs: Shelf) -> list[str]:
    """Returns the presets on which our interval lies below SB3's."""
    print_row("Preset", "Steps", "Tolman", "95% interval", "SB3", "95% interval", "SB3's seeds")
    print_row("---", *["--:"] * 6)
    below = []
    for preset in presets():
        scores = [[trial.score for trial in shelf.of(preset).values()] for shelf in (ours, theirs)]
        a, b = map(interval, scores)
        cells = [cell for x in (a, b) for cell in (f"{x.mean:.1f}", f"{x.low:.1f} to {x.high:.1f}")]
        if len(scores[1]) == 1:
            cells[-1] = ""
        print_row(f"`{preset.name}`", f"{preset.settings['steps']:,}", *cells, len(scores[1]))
        if a.high < b.low:
            below.append(preset.name)
    return below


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
    run_tolman(build_tolman(), ours)
    run_sb3(theirs, args.minutes)
    draw_curves({"Tolman": ours, "SB3": theirs}, ROOT / "docs/images/results.svg")
    if below := print_table(ours, theirs):
        raise SystemExit(f"below SB3: {', '.join(below)}")


if __name__ == "__main__":
    main()
