"""Times PPO with the tests' six feature extractors, in Tolman and in SB3, on their own threads.

The environment only shows stored observations, so the networks take nearly all of the time. Run it
on an idle machine: `scripts/python benches/extractors.py`.
"""

import sys
import time
from importlib import import_module
from statistics import median
from typing import Any

from harness import ROOT, install_tolman, print_row

ROUNDS = 3
N_ENVS, N_STEPS = 8, 128


def seconds(library: str, styles: Any, kind: Any) -> tuple[float, float]:
    """How long it takes to make a model, and then to collect a rollout and learn from it."""
    make_vec_env = import_module(f"{library}.common.env_util").make_vec_env
    env = make_vec_env(lambda: styles.Slides(kind.space), N_ENVS)
    policy = "MultiInputPolicy" if hasattr(kind.space, "keys") else "MlpPolicy"
    kwargs = {"features_extractor_class": kind}
    started = time.perf_counter()
    model = import_module(library).PPO(policy, env, n_steps=N_STEPS, policy_kwargs=kwargs, seed=0)
    made = time.perf_counter()
    model.learn(N_ENVS * N_STEPS)
    return made - started, time.perf_counter() - made


def main() -> None:
    install_tolman()
    sys.path.insert(0, str(ROOT / "crates/python/tests"))
    styles = import_module("extractor_styles")
    print_row("Extractor", "Tolman (s)", "SB3 (s)", "Ratio", "Tracing (s)")
    print_row("---", *["--:"] * 4)
    for kind in styles.STYLES:
        libraries = "tolman", "stable_baselines3"
        turns = [[seconds(one, styles, kind) for one in libraries] for _ in range(ROUNDS)]
        ours, theirs = (median(turn[side][1] for turn in turns) for side in (0, 1))
        tracing = median(turn[0][0] for turn in turns)
        cells = f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×", f"{tracing:.1f}"
        print_row(f"`{kind.__name__}`", *cells)


if __name__ == "__main__":
    main()
