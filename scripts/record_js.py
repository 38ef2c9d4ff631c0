"""Writes policies for the JavaScript package's tests, and what the native runtime makes of an episode.

Usage: scripts/python scripts/record_js.py

The golden files' layers are too narrow to fill a vector, and their spaces are plain. These are not.
"""

import json
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from tolman import PPO, Policy

FOLDER = Path(__file__).parents[1] / "crates/js/tests/recorded"
VECTOR, FORCES = spaces.Box(-np.inf, np.inf, (5,)), spaces.Box(-9, 9, (2,))
NESTED = spaces.Dict(
    {
        "action_mask": spaces.MultiBinary(5),
        "camera": spaces.Box(0, 255, (8, 10, 3), np.uint8),
        # JavaScript's objects put these two in the other order.
        "10": spaces.Discrete(3, start=-1),
        "9": spaces.Tuple([spaces.Box(-1, 1, (2, 3)), spaces.MultiDiscrete([2, 4])]),
        'a "key"\n': spaces.MultiBinary(2),
    }
)
COMMANDS = spaces.Dict({"move": FORCES, "use": spaces.Tuple([spaces.Discrete(3, start=1)])})
ACTIVATIONS = ["tanh", "relu", "leaky_relu", "elu", "silu", "gelu", "mish", "sigmoid"]
CASES: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    **{name: (VECTOR, FORCES, {"activation": name}) for name in ACTIVATIONS},
    "lstm": (VECTOR, FORCES, {"memory": {"size": 18}}),
    "gru": (VECTOR, FORCES, {"memory": {"size": 18, "kind": "gru"}}),
    "nested": (NESTED, spaces.MultiDiscrete([2, 3]), {"features_dim": 4}),
    "commands": (spaces.Discrete(4), COMMANDS, {}),
}


class Spaces(gym.Env[Any, Any]):
    """Nothing is learnt, so a model needs only these."""

    def __init__(self, observations: Any, actions: Any) -> None:
        self.observation_space, self.action_space = observations, actions

    def reset(self, **_: Any) -> Any:
        return draw(self.observation_space), {}


def draw(space: Any) -> Any:
    observation = space.sample()
    if space is NESTED:
        observation["action_mask"][[0, 4]] = 1
    return observation


def record(name: str, observations: Any, actions: Any, network: dict[str, Any]) -> str:
    # A width of 20 ends in a vector that overlaps the one before. SB3's initialisation would make
    # every action nearly 0.
    network = {"net_arch": [32, 20], "ortho_init": False, **network}
    kind = "MultiInputPolicy" if observations is NESTED else "MlpPolicy"
    path = FOLDER / f"{name}.tolman"
    model = PPO(kind, Spaces(observations, actions), policy_kwargs=network, seed=0)
    model.policy.save(path, with_critic=name == "commands")

    policy, state, steps = Policy.load(path), None, []
    observations.seed(0)
    for _ in range(4):
        step = {"observation": draw(observations)}
        if observations is NESTED:
            step["probabilities"] = policy.probabilities(step["observation"])
        step["action"], state = policy.predict(step["observation"], state, deterministic=True)
        steps.append(step)
    return f'"{name}": {json.dumps(steps, default=lambda array: array.tolist())}'


if __name__ == "__main__":
    lines = [record(name, *case) for name, case in CASES.items()]
    (FOLDER / "episodes.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
