"""Counts the arithmetic of a workload's matrix products, and measures what a core can do."""

from itertools import pairwise
from typing import Any

from harness import run

# The numbers in an observation, in the actor's output and in an action.
WIDTHS = {
    "CartPole-v1": (4, 2, 1),
    "HalfCheetah-v5": (17, 6, 6),
    "Hopper-v5": (11, 3, 3),
    "LunarLander-v3": (8, 4, 1),
    "Pendulum-v1": (3, 1, 1),
}
# The multiplications in each layer of the Nature encoder: places, filters and a patch's numbers.
NATURE = [400 * 32 * 256, 81 * 64 * 512, 49 * 64 * 576, 512 * 3136]


def peak_flops() -> float:
    """One core's rate of fused multiply-adds, at two operations each."""
    peak = run("cargo", "bench", "--quiet", "--package", "tolman-kernels", "--bench", "peak")
    return float(peak["flops"])


def flops(workload: dict[str, Any], steps: int, updates: int) -> float:
    """Two for each weight and row of a forward pass, and of each gradient that is needed."""
    algo, params = workload["algo"], workload.get("params", {})
    hidden: list[int] = workload.get("policy", {}).get(
        "net_arch", [256, 256] if algo == "sac" else [64, 64]
    )
    obs, head, action = WIDTHS[workload["env"]]

    def forward(inputs: int, outputs: int) -> int:
        return 2 * sum(a * b for a, b in pairwise([inputs, *hidden, outputs]))

    def training(inputs: int, outputs: int) -> int:
        return 3 * forward(inputs, outputs) - 2 * inputs * hidden[0]

    rows: int = updates * params.get("batch_size", 256 if algo == "sac" else 64)
    if algo == "ppo":
        return sum(steps * forward(obs, n) + rows * training(obs, n) for n in (head, 1))
    if algo == "dqn":
        return steps * forward(obs, head) + rows * (training(obs, head) + forward(obs, head))
    # Each critic also gives a target, and judges the actor with a gradient for the action.
    critic = training(obs + action, 1) + 3 * forward(obs + action, 1)
    actor = forward(obs, 2 * head)
    return steps * actor + rows * (training(obs, 2 * head) + actor + 2 * critic)


def flops_of_a_step(workload: dict[str, Any]) -> float:
    """The same for one step of an environment, with its share of PPO's or SAC's updates."""
    params = workload.get("params", {})
    epochs: int = params.get("n_epochs", 10)
    if "frame_stack" in workload:
        return 2 * (sum(NATURE) + epochs * (3 * sum(NATURE) - NATURE[0]))
    if workload["algo"] == "sac":
        return flops(workload, 1, 1)
    rows: int = params.get("batch_size", 64)
    return flops(workload, rows, epochs) / rows
