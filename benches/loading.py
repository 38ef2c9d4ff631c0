"""Shows how the time and the memory to load a CSV log grow with its rows.

Run it on an idle machine: `python3 benches/loading.py`.
"""

import random
import tempfile
import time
from pathlib import Path

from harness import build_tolman, print_row, run

ROWS, EPISODE_ROWS = (1_000_000, 10_000_000), 1000
OBSERVATIONS, ACTIONS = 8, 2
# With the reward.
NUMBERS = OBSERVATIONS + ACTIONS + 1


def write_log(path: Path, rows: int) -> None:
    """Writes one random episode again and again, each time under a new id."""
    rng = random.Random(0)
    steps = [
        ",".join(f"{rng.uniform(-1, 1):.6f}" for _ in range(NUMBERS)) for _ in range(EPISODE_ROWS)
    ]
    names = [f"obs_{i}" for i in range(OBSERVATIONS)] + [f"action_{i}" for i in range(ACTIONS)]
    with path.open("w") as log:
        print(*names, "reward", "episode", sep=",", file=log)
        for episode in range(rows // EPISODE_ROWS):
            ending = f",{episode}\n"
            log.write(ending.join(steps) + ending)


def main() -> None:
    tolman = build_tolman()
    print_row("Rows", "Seconds", "Seconds per million rows", "Memory (MB)", "Ratio to one copy")
    print_row(*["--:"] * 5)
    for rows in ROWS:
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder) / "log.csv"
            write_log(log, rows)
            start = time.perf_counter()
            megabytes = run(tolman, "inspect", log, "--json")["megabytes"]
            seconds = time.perf_counter() - start
        one_copy = 4 * NUMBERS * rows / 1e6
        print_row(
            f"{rows:,}",
            f"{seconds:.1f}",
            f"{seconds * 1e6 / rows:.2f}",
            f"{megabytes:.0f}",
            f"{megabytes / one_copy:.2f}",
        )


if __name__ == "__main__":
    main()
