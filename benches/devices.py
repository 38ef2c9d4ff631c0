"""Compares devices on PPO's update of a wide MLP and of the Nature encoder, beside PyTorch's.

Run it on an idle machine: `scripts/python benches/devices.py --features wgpu`. PyTorch is eager, as
Stable-Baselines3 runs it, on one thread of the CPU and on CUDA if it has that.
"""

import argparse
import time
from collections.abc import Iterable
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from harness import ROOT, print_row, run
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

# These are the sizes in update.rs.
N_ENVS, EPOCHS = 64, 10
CASES = {
    "mlp": ("MlpPolicy", gym.spaces.Box(-1, 1, (256,)), [1024, 1024], 1024),
    "nature": ("CnnPolicy", gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), [], 256),
}


class Noise(gym.Env):
    def __init__(self, space: Any) -> None:
        self.observation_space, self.action_space = space, gym.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.observation_space.sample(), self.np_random.random(), False, False, {}


def time_pytorch(case: str, device: str, rounds: int) -> float:
    """The median milliseconds of a minibatch. `train` reads its losses, so it waits for a GPU."""
    policy, space, widths, batch_size = CASES[case]
    sizes = {"n_steps": batch_size // N_ENVS, "batch_size": batch_size, "n_epochs": EPOCHS}
    envs = make_vec_env(lambda: Noise(space), N_ENVS, seed=0)
    model = PPO(policy, envs, policy_kwargs={"net_arch": widths}, device=device, **sizes).learn(1)
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        model.train()
        times.append((time.perf_counter() - started) * 1e3 / EPOCHS)
    return median(times)


def time_tolman(rounds: int, threads: int, *more: str, cargo: Iterable[str] = ()) -> dict[str, Any]:
    """The milliseconds of a minibatch, under each case's name and device."""
    bench = ["--manifest-path", ROOT / "benches/Cargo.toml", *cargo, "--bench", "update"]
    return run("cargo", "bench", "--quiet", *bench, "--", rounds, threads, *more)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", default="", help="wgpu, cuda or both, with a comma")
    parser.add_argument("--profile", default="bench", help="cargo's profile")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    torch.set_num_threads(1)
    ours = time_tolman(
        args.rounds, 1, cargo=["--profile", args.profile, "--features", args.features]
    )
    if torch.cuda.is_available():
        print(f"The GPU is a {torch.cuda.get_device_name()}.\n")
    print_row("Network", "Device", "Tolman (ms)", "PyTorch (ms)", "Ratio")
    print_row("---", "---", *["--:"] * 3)
    for key, fast in ours.items():
        case, _, device = key.partition(" ")
        if case in CASES and (device == "cpu" or torch.cuda.is_available()):
            slow = time_pytorch(case, "cpu" if device == "cpu" else "cuda", args.rounds)
            print_row(case, device, f"{fast:.1f}", f"{slow:.1f}", f"{slow / fast:.2f}×")
        elif case in CASES:
            print_row(case, device, f"{fast:.1f}", "no GPU", "")


if __name__ == "__main__":
    main()
