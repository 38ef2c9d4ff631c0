"""Builds and runs the programs that the benchmarks measure."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def build_tolman() -> str:
    """Makes a plain release build and returns the path of the command."""
    build = ["cargo", "build", "--release", "--quiet", "--bin", "tolman"]
    build.append("--message-format=json-render-diagnostics")
    lines = subprocess.check_output(build, cwd=ROOT, text=True).splitlines()
    return str(next(path for line in lines if (path := json.loads(line).get("executable"))))


def install_tolman() -> Path:
    """Builds the Python package, installs it beside the peers, and returns its command."""
    subprocess.check_call(
        [sys.executable, "-m", "pip", "install", "--quiet", ROOT], stdout=sys.stderr
    )
    return Path(sys.executable).with_name("tolman")


def run(*command: object) -> dict[str, Any]:
    """Returns the JSON object that a command prints, with its `megabytes` and `cpu_seconds`."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    # Linux counts in kibibytes, macOS in bytes.
    unit = 1 if os.uname().sysname == "Darwin" else 1024
    return {
        **json.loads(printed),
        "megabytes": usage.ru_maxrss * unit / 1e6,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
    }


def print_row(*cells: object) -> None:
    """Prints one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
