"""Times Tolman beside its peers on real simulators and wide networks, each on its own threads.

All take turns, and medians count. Run it on an idle machine: `scripts/python benches/real.py`.
"""

import argparse
import os
import platform
import re
import sys
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch
from arithmetic import flops, flops_of_a_step, peak_flops
from devices import time_pytorch, time_tolman
from everyday import FOLDER, WAYS
from harness import build_tolman, install_tolman, print_row, run
from script import SB3
from speed import ONE, Side, command, measure, rltools

HERE = Path(__file__).parent
#: The cores for which the longest chain of an update's parts is timed.
MANY = 8


def in_turns(sides: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    turns = [{name: side() for name, side in sides.items()} for _ in range(rounds)]
    print(turns, file=sys.stderr)
    return {name: median(turn[name] for turn in turns) for name in sides}


def rate(library: str, name: str, way: str = WAYS[0], shares: list[float] | None = None) -> float:
    """Steps a second. The share of the time that was the environments' is added to `shares`."""
    result = run(sys.executable, HERE / "everyday.py", library, name, way)
    if shares is not None:
        shares.append(result["in_envs"])
    return float(result["rate"])


def scripts(rounds: int, peak: float) -> None:
    print_row(
        "Script", "Tolman", "SB3", "Ratio", "Over SBX", "In the simulator", "Share of the peak"
    )
    print_row("---", *["--:"] * 6)
    for name in ("ppo-pong", "sac-halfcheetah", "ppo-hopper-16", "ppo-lunarlander"):
        shares: list[float] = []
        sides: dict[str, Callable[[], float]] = {
            "tolman": partial(rate, "tolman", name, shares=shares)
        }
        for peer in (SB3, "sbx") if name.startswith("sac") else (SB3,):
            sides[peer] = partial(rate, peer, name)
        rates = in_turns(sides, rounds)
        ours = rates["tolman"]
        ratios = [f"{ours / rates[peer]:.1f}×" if peer in rates else "" for peer in (SB3, "sbx")]
        work = flops_of_a_step(tomllib.loads((FOLDER / f"{name}.toml").read_text()))
        cells = f"{ours:,.0f}", f"{rates[SB3]:,.0f}", *ratios, f"{median(shares):.0%}"
        print_row(f"`{name}`", *cells, f"{ours * work / peak:.0%}")


def ways(rounds: int, peak: float) -> None:
    sides: dict[str, Callable[[], float]] = {
        f"{library} {way}": partial(rate, library, "ppo-hopper-16", way)
        for way in WAYS
        for library in ("tolman", SB3)
    }
    rates = in_turns(sides, rounds)
    print_row("16 Hoppers", "Tolman", "SB3", "Ratio")
    print_row("---", *["--:"] * 3)
    for way in WAYS:
        ours, theirs = rates[f"tolman {way}"], rates[f"{SB3} {way}"]
        print_row(way, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}×")


def wide(rounds: int, peak: float) -> None:
    # Two networks of 256, 1,024 and 1,024 units on 1,024 rows. The input needs no gradient.
    work = 2 * 2 * 1024 * (2 * 256 * 1024 + 3 * 1024 * 1024)
    print_row("Threads", "Tolman (ms)", "PyTorch (ms)", "Ratio", "Share of the peak")
    print_row(*["--:"] * 5)
    for threads in (1, 2):
        torch.set_num_threads(threads)
        sides: dict[str, Callable[[], float]] = {
            "ours": partial(update_time, "wide", threads),
            "theirs": partial(time_pytorch, "wide", "cpu", 1),
        }
        ours, theirs = in_turns(sides, rounds).values()
        share = 1e3 * work / ours / (peak * threads / cores())
        print_row(threads, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}×", f"{share:.0%}")


def update_time(case: str, threads: int, *more: str) -> float:
    return float(time_tolman(1, threads, case, *more)[f"{case} cpu"])


def unsplit(rounds: int, peak: float) -> None:
    print_row("Update", "One thread (ms)", "Two (ms)", f"Chain of {MANY} (ms)", "Unsplit", "Gain")
    print_row("---", *["--:"] * 5)
    for case in ("nature", "sac"):
        sides: dict[str, Callable[[], float]] = {
            "one": partial(update_time, case, 1),
            "two": partial(update_time, case, 2),
            "chain": partial(update_time, case, MANY, "rehearse"),
        }
        times = in_turns(sides, rounds)
        gain = times["one"] / times["chain"]
        # Amdahl's law, solved for the share that one thread does alone.
        share = (MANY / gain - 1) / (MANY - 1)
        print_row(case, *(f"{one:.2f}" for one in times.values()), f"{share:.1%}", f"{gain:.1f}×")


def small(rounds: int, peak: float) -> None:
    print_row("One thread", "Tolman (s)", "RLtools (s)", "Ratio", "Share of the peak")
    print_row("---", *["--:"] * 4)
    tolman = build_tolman()
    for workload in sorted((HERE / "workloads").glob("*-small.toml")):
        sides: dict[str, Side] = {ONE: partial(command, tolman, 1), "RLtools": rltools}
        ours, theirs = measure(sides, workload, rounds).values()
        work = flops(tomllib.loads(workload.read_text()), ours["steps"], ours["updates"])
        fast, slow = ours["train_seconds"], theirs["train_seconds"]
        cells = f"{fast:.2f}", f"{slow:.2f}", f"{slow / fast:.2f}×"
        print_row(f"`{workload.stem}`", *cells, f"{work / fast / (peak / cores()):.0%}")


def cores() -> int:
    return os.cpu_count() or 1


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor()


def main() -> None:
    tables = {table.__name__: table for table in (scripts, ways, wide, small, unsplit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    install_tolman()
    peak = peak_flops() * cores()
    print(f"{processor()}, {cores()} cores, with a peak of {peak / 1e9:.0f} GFLOP/s in all")
    for name in args.only:
        print()
        tables[name](args.rounds, peak)


if __name__ == "__main__":
    main()
