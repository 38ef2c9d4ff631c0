"""Times one action of a 64×64 policy in `tolman-policy` and in onnxruntime, on one thread.

The two take turns, and medians count. Run it on an idle machine: `scripts/python benches/runtime.py`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
from harness import ROOT, install_tolman, print_row, run

ROUNDS, CALLS = 5, 50_000
# A discrete action, and a continuous one from normalised observations.
RUNS = ["ppo CartPole-v1", "a2c Pendulum-v1"]


def time_onnxruntime(model: Path) -> float:
    """Binds input and output once, so that little of the time is Python's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    obs = np.full((1, session.get_inputs()[0].shape[1]), 0.1, np.float32)
    action = onnxruntime.OrtValue.ortvalue_from_numpy(session.run(None, {"obs": obs})[0])
    binding = session.io_binding()
    binding.bind_cpu_input("obs", obs)
    binding.bind_ortvalue_output("action", action)
    started = time.perf_counter()
    for _ in range(CALLS):
        session.run_with_iobinding(binding)
    return (time.perf_counter() - started) / CALLS


def main() -> None:
    install_tolman()
    tolman = sys.executable, "-m", "tolman"
    bench = ["cargo", "bench", "--quiet", "--manifest-path", ROOT / "crates/policy/Cargo.toml"]
    print_row("Policy", "Tolman (µs)", "onnxruntime (µs)", "Ratio")
    print_row("---", "--:", "--:", "--:")
    for arguments in RUNS:
        with tempfile.TemporaryDirectory() as out:
            policy, model = Path(out, "policy.tolman"), Path(out, "policy.onnx")
            run(
                *tolman,
                "train",
                *arguments.split(),
                "--steps",
                10_000,
                "--out",
                out,
                "--quiet",
                "--json",
            )
            subprocess.check_output([*tolman, "export", policy, "--onnx", model])
            rounds = [
                (run(*bench, "--bench", "act", "--", policy)["seconds"], time_onnxruntime(model))
                for _ in range(ROUNDS)
            ]
        ours, theirs = (1e6 * median(side) for side in zip(*rounds, strict=True))
        print_row(f"`{arguments}`", f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.1f}×")


if __name__ == "__main__":
    main()
