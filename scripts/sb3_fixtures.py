"""What the scripts that record Stable-Baselines3 share."""

import json
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

FIXTURES = Path(__file__).parent.parent / "crates/algos/src/parity/fixtures"


class Drift(gym.Env):
    """Three random numbers a step. Episodes terminate at random or are truncated after 3 steps."""

    def __init__(self, action_space: Any) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (3,))
        self.action_space = action_space
        self.elapsed = 0

    def observe(self) -> Any:
        return self.np_random.uniform(-1, 1, 3).astype(np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.elapsed = 0
        return self.observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.elapsed += 1
        obs = self.observe()
        reward = float(obs[0] + np.sum(action))
        return obs, reward, bool(obs[1] > 0.6), self.elapsed == 3, {}


def numbers(array: Any) -> list[float]:
    """An array or tensor as a flat list, each number in the fewest digits that keep its float32."""
    if isinstance(array, torch.Tensor):
        array = array.detach().numpy()
    return [float(str(x)) for x in np.asarray(array, dtype=np.float32).ravel()]


def flat_layers(*modules: Any) -> list[float]:
    """Layers and norms in Tolman's layout: each one's weights, a row per input, then its bias."""
    layers = [part for module in modules for part in module.modules() if hasattr(part, "bias")]
    pairs = [(one.scale if hasattr(one, "scale") else one.weight.t(), one.bias) for one in layers]
    return [x for weights, bias in pairs for x in numbers(weights) + numbers(bias)]


def write_fixture(name: str, cases: dict[str, Any]) -> None:
    """Writes one case a line."""
    lines = [f'"{key}":{json.dumps(case, separators=(",", ":"))}' for key, case in cases.items()]
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
