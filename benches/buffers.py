"""Times Tolman's replay buffers beside cpprb's, on the shapes of crates/buffers/benches/replay.rs.

The two take turns, and medians count. Run it on an idle machine: `scripts/python benches/buffers.py`.
Tolman is called from Rust and cpprb from Python, so cpprb's times include the cost of its calls.
"""

import argparse
import json
import subprocess
import sys
from statistics import median
from time import perf_counter
from typing import Any

from harness import ROOT, print_row, run

OBS, ACTION, EPISODE, BATCH, DRAWS = 64, 4, 200, 256, 2000
TIMED_ADDS = 20_000
KINDS = ("uniform", "prioritized")


def build_bench() -> str:
    """Builds the Rust side and returns its path."""
    build = ["cargo", "bench", "--quiet", "--no-run", "-p", "tolman-buffers", "--bench", "replay"]
    build.append("--message-format=json-render-diagnostics")
    lines = subprocess.check_output(build, cwd=ROOT, text=True).splitlines()
    return str(next(path for line in lines if (path := json.loads(line).get("executable"))))


def time_cpprb(kind: str, capacity: int) -> dict[str, float]:
    """Times a full buffer in cpprb's default form, which stores next observations apart."""
    import cpprb
    import numpy as np

    rng = np.random.default_rng(0)
    obs = rng.standard_normal((EPISODE + 1, OBS), dtype=np.float32)
    actions = rng.standard_normal((EPISODE, ACTION), dtype=np.float32)
    priorities = rng.uniform(0.01, 2.0, (16, BATCH)).astype(np.float32)
    ones, zeros = np.ones(EPISODE, np.float32), np.zeros(EPISODE, np.float32)
    fields = {"obs": OBS, "act": ACTION, "rew": 1, "next_obs": OBS, "done": 1}
    shapes = {name: {"shape": width} for name, width in fields.items()}
    if kind == "prioritized":
        buffer = cpprb.PrioritizedReplayBuffer(capacity, shapes, alpha=0.6)
    else:
        buffer = cpprb.ReplayBuffer(capacity, shapes)
    for _ in range(0, capacity, EPISODE):
        buffer.add(obs=obs[:-1], act=actions, rew=ones, next_obs=obs[1:], done=zeros)
        buffer.on_episode_end()

    steps = list(zip(obs[:-1], actions, obs[1:], strict=True))
    start = perf_counter()
    for _ in range(TIMED_ADDS // EPISODE):
        for before, action, after in steps:
            buffer.add(obs=before, act=action, rew=1.0, next_obs=after, done=0.0)
        buffer.on_episode_end()
    added = perf_counter()
    for draw in range(DRAWS):
        if kind == "prioritized":
            buffer.update_priorities(buffer.sample(BATCH, 0.4)["indexes"], priorities[draw % 16])
        else:
            buffer.sample(BATCH)
    sampled = perf_counter()
    return {
        "add_seconds": (added - start) / TIMED_ADDS,
        "sample_seconds": (sampled - added) / DRAWS,
    }


def compare(bench: str, capacity: int, rounds: int) -> list[list[object]]:
    """Prints the times for one capacity, and returns the rows of the memory table."""
    ours: list[dict[str, Any]] = []
    theirs: list[dict[str, Any]] = []
    for _ in range(rounds):
        ours.append(run(bench, capacity))
        theirs.append(run(sys.executable, __file__, "--cpprb", capacity))
    memory: list[list[object]] = []
    for kind in KINDS:
        key = f"{kind} {capacity}"
        draw = f"sample {BATCH}" + (" and update" if kind == "prioritized" else "")
        for operation, figure in (("add", "add_seconds"), (draw, "sample_seconds")):
            us, them = (median(r[key][figure] for r in side) * 1e6 for side in (ours, theirs))
            ratio = f"{them / us:.1f}×"
            print_row(f"{capacity:,}", kind, operation, f"{us:.2f}", f"{them:.2f}", ratio)
        last = ours[-1][key]
        held = f"{last['memory_ratio']:.3f}×" if last["memory_ratio"] else "unknown"
        allocations = last["add_allocations"] + last["sample_allocations"]
        memory.append([f"{capacity:,}", kind, allocations, held])
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capacities", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpprb", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.cpprb:
        print(json.dumps({f"{kind} {args.cpprb}": time_cpprb(kind, args.cpprb) for kind in KINDS}))
        return

    bench = build_bench()
    print_row("Items", "Kind", "Operation", "Tolman (µs)", "cpprb (µs)", "Ratio")
    print_row("--:", "---", "---", *["--:"] * 3)
    memory = [row for capacity in args.capacities for row in compare(bench, capacity, args.rounds)]
    print()
    print_row("Items", "Kind", "Allocations", "Resident memory over the data's size")
    print_row("--:", "---", "--:", "--:")
    for row in memory:
        print_row(*row)


if __name__ == "__main__":
    main()
