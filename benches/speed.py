"""Times Tolman beside its peers on the run files of a folder here.

All take turns, and medians count. Run it on an idle machine: `scripts/python benches/speed.py`.
"""

import argparse
import sys
import tempfile
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from arithmetic import flops, peak_flops
from harness import build_tolman, install_tolman, print_row, run

HERE = Path(__file__).parent
SB3, ONE, TWO = "SB3", "Tolman", "Two threads"
Result = dict[str, Any]
#: Takes a run file and a seed.
Side = Callable[[Path, int], Result]


def command(tolman: str, threads: int, workload: Path, seed: int) -> Result:
    with tempfile.TemporaryDirectory() as out:
        options = ["--seed", seed, "--threads", threads, "--out", out, "--quiet", "--json"]
        result = run(tolman, "train", "--config", workload, *options)
        return result | {"weights": run(tolman, "inspect", out, "--json")["weights_hash"]}


def script(library: str, workload: Path, seed: int) -> Result:
    return run(sys.executable, HERE / "script.py", library, workload, seed)


def rltools(workload: Path, seed: int) -> Result:
    return run(sys.executable, HERE / "rltools_peer.py", workload, seed)


def measure(sides: dict[str, Side], workload: Path, rounds: int) -> dict[str, Result]:
    """Each side's median run."""
    if not workload.stem.endswith("-small"):
        sides = {name: side for name, side in sides.items() if side is not rltools}
    turns = []
    for seed in range(rounds):
        turn = {name: side(workload, seed) for name, side in sides.items()}
        if TWO in turn and turn[ONE]["weights"] != turn[TWO]["weights"]:
            raise SystemExit(f"{workload.stem}: the weights depend on the threads")
        steps = turn[ONE]["steps"]
        for name, result in turn.items():
            # A search ends with its generation, so there the time is scaled to the same steps.
            share = result.get("steps", steps) / steps
            if share != 1 and not workload.stem.startswith("ars"):
                raise SystemExit(f"{workload.stem}: {name} took another number of steps")
            result["train_seconds"] /= share
        turns.append(turn)
        print(
            workload.stem,
            {k: round(v["train_seconds"], 3) for k, v in turn.items()},
            file=sys.stderr,
        )
    return {
        name: turns[0][name]
        | {"train_seconds": median(turn[name]["train_seconds"] for turn in turns)}
        for name in sides
    }


def print_times(names: list[str], results: dict[Path, dict[str, Result]]) -> None:
    others = [name for name in names if name != SB3]
    print_row("Workload", "SB3 (s)", *others, "Memory (MB)")
    print_row("---", *["--:"] * (len(names) + 1))
    for workload, sides in results.items():
        seconds = {name: result["train_seconds"] for name, result in sides.items()}
        cells = (f"{seconds[SB3] / seconds[name]:.1f}×" if name in sides else "" for name in others)
        memory = f"{sides[ONE]['megabytes']:.0f} to SB3's {sides[SB3]['megabytes']:.0f}"
        print_row(f"`{workload.stem}`", f"{seconds[SB3]:.1f}", *cells, memory)


def print_shares(results: dict[Path, dict[str, Result]]) -> None:
    peak = peak_flops()
    print(f"\nA core's peak is {peak / 1e9:.0f} GFLOP/s.\n")
    print_row("Workload", "GFLOP", "One thread", "Two threads")
    print_row("---", *["--:"] * 3)
    for workload, sides in results.items():
        work = flops(
            tomllib.loads(workload.read_text()), sides[ONE]["steps"], sides[ONE]["updates"]
        )
        shares = (
            work / sides[name]["train_seconds"] / (n * peak) for n, name in ((1, ONE), (2, TWO))
        )
        print_row(f"`{workload.stem}`", f"{work / 1e9:.0f}", *(f"{share:.0%}" for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="run files, such as 'ppo-*'")
    parser.add_argument("--folder", choices=["workloads", "contrib"], default="workloads")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", action="store_true", help="add SB3's script run on Tolman")
    parser.add_argument("--peers", action="store_true", help="add SBX and RLtools")
    args = parser.parse_args()

    if args.python:
        install_tolman()
    tolman = build_tolman()
    sides: dict[str, Side] = {
        SB3: partial(script, "stable_baselines3"),
        ONE: partial(command, tolman, 1),
        TWO: partial(command, tolman, 2),
    }
    if args.python:
        sides |= {"In Python": partial(script, "tolman")}
    if args.peers:
        sides |= {"SBX": partial(script, "sbx"), "RLtools": rltools}
    files = [
        file for one in args.patterns for file in sorted((HERE / args.folder).glob(f"{one}.toml"))
    ]
    results = {workload: measure(sides, workload, args.rounds) for workload in files}
    print_times(list(sides), results)
    if args.folder == "workloads":
        print_shares(results)


if __name__ == "__main__":
    main()
