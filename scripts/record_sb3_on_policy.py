"""Records what PPO, A2C and sb3-contrib's RecurrentPPO and TRPO compute, for the parity tests.

Each case is a few real rollouts and updates of a tiny network. Episodes are short, so that the
rollouts hold terminations and truncations.
Run with `scripts/python scripts/record_sb3_on_policy.py`.
"""

from itertools import cycle
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import TRPO, RecurrentPPO
from sb3_fixtures import Drift, flat_layers, numbers, write_fixture
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

ROUNDS = 3
N_ENVS = 2

ACTIONS = {
    "discrete": gym.spaces.Discrete(3),
    "multi_discrete": gym.spaces.MultiDiscrete([2, 3]),
    "multi_binary": gym.spaces.MultiBinary(2),
    "box": gym.spaces.Box(-1, 1, (2,)),
}
CLASSES = {
    "relu": torch.nn.ReLU,
    "elu": torch.nn.ELU,
    "silu": torch.nn.SiLU,
    "gelu": torch.nn.GELU,
    "mish": torch.nn.Mish,
    "adamw": torch.optim.AdamW,
    "rmsprop-tf-like": RMSpropTFLike,
}

# A minibatch is the whole rollout, because the two libraries shuffle differently.
PPO_BASE = {"n_steps": 6, "batch_size": 12, "n_epochs": 4, "learning_rate": 0.01, "ent_coef": 0.05}
A2C_BASE = {"n_steps": 6, "learning_rate": 0.002, "ent_coef": 0.05}
TRPO_BASE = {"n_steps": 6, "batch_size": 12, "n_critic_updates": 3}
BASES: dict[type, Any] = {A2C: A2C_BASE, TRPO: TRPO_BASE}
SDE = {"use_sde": True, "sde_sample_freq": 2}
# With memory, an epoch only moves its first row. These are where Tolman's start with seed 0, so the
# minibatches can be the same.
FIRST_ROWS = [9, 12]
LSTM = {"batch_size": 5, "n_steps": 7, "n_epochs": 2}
# Name, algorithm, action space, constructor arguments and policy arguments.
CASES: list[tuple[str, Any, str, dict[str, Any], dict[str, Any]]] = [
    ("ppo_categorical", PPO, "discrete", {"clip_range": 0.05}, {}),
    ("ppo_multi_categorical", PPO, "multi_discrete", {"clip_range_vf": 0.02}, {}),
    ("ppo_bernoulli", PPO, "multi_binary", {"normalize_advantage": False}, {"activation_fn": "elu"}),
    ("ppo_gaussian", PPO, "box", {"ent_coef": 0.0, "gamma": 0.9}, {"activation_fn": "relu"}),
    (
        "ppo_early_stop",
        PPO,
        "box",
        {"target_kl": 0.004, "max_grad_norm": 100.0},
        {"optimizer_kwargs": {"betas": [0.8, 0.9], "weight_decay": 0.1}},
    ),
    ("ppo_gelu_adamw", PPO, "box", {}, {"activation_fn": "gelu", "optimizer_class": "adamw"}),
    ("ppo_mish", PPO, "discrete", {}, {"activation_fn": "mish"}),
    ("ppo_sde", PPO, "box", SDE, {"log_std_init": -1.0}),
    ("ppo_sde_expln", PPO, "box", SDE, {"full_std": False, "use_expln": True, "log_std_init": 0.005}),
    ("ppo_sde_squashed", PPO, "box", SDE, {"squash_output": True, "log_std_init": -1.5}),
    ("ppo_lstm", RecurrentPPO, "discrete", LSTM, {"memory": {"size": 3, "layers": 2}}),
    ("ppo_lstm_shared", RecurrentPPO, "box", LSTM, {"memory": {"size": 3, "critic": "shared"}}),
    ("a2c_categorical", A2C, "discrete", {}, {}),
    ("a2c_gaussian_adam", A2C, "box", {"use_rms_prop": False, "normalize_advantage": True}, {}),
    (
        "a2c_sde_tf_like",
        A2C,
        "box",
        {**SDE, "gae_lambda": 0.9, "learning_rate": 0.1},
        {"optimizer_class": "rmsprop-tf-like", "optimizer_kwargs": {"eps": 1e-5}},
    ),
    ("trpo_categorical", TRPO, "discrete", {}, {}),
    ("trpo_multi_categorical", TRPO, "multi_discrete", {"cg_max_steps": 3}, {"activation_fn": "elu"}),
    ("trpo_bernoulli", TRPO, "multi_binary", {"normalize_advantage": False}, {}),
    ("trpo_gaussian", TRPO, "box", {"target_kl": 0.3, "cg_damping": 0.5}, {"activation_fn": "relu"}),
    ("trpo_silu", TRPO, "discrete", {}, {"activation_fn": "silu"}),
    ("trpo_sde", TRPO, "box", {**SDE, "cg_damping": 1.0}, {}),
]  # fmt: skip


class Recorder(BaseCallback):
    """Keeps each step as the environments gave it, and each rollout's estimates."""

    def __init__(self) -> None:
        super().__init__()
        self.rounds: list[dict[str, Any]] = []

    def _on_rollout_start(self) -> None:
        self.finish_round()
        self.rounds.append({"rewards": [], "endings": [], "final_obs": []})

    def _on_step(self) -> bool:
        record = self.rounds[-1]
        record["rewards"] += numbers(self.locals["rewards"])
        for done, info in zip(self.locals["dones"], self.locals["infos"], strict=True):
            ending = "truncated" if info["TimeLimit.truncated"] else "terminated"
            record["endings"].append(ending if done else None)
            record["final_obs"] += numbers(info.get("terminal_observation", np.zeros(3)))
        return True

    def _on_rollout_end(self) -> None:
        buffer, record = self.locals["rollout_buffer"], self.rounds[-1]
        for name in ("observations", "log_probs", "values", "advantages"):
            record[name] = numbers(getattr(buffer, name))
        squashed = self.model.policy.squash_output
        record["samples"] = numbers(np.arctanh(buffer.actions) if squashed else buffer.actions)
        record["next_obs"] = numbers(self.locals["new_obs"])

    def finish_round(self) -> None:
        if self.rounds:
            logged = self.logger.name_to_value.items()
            skipped = "train/explained_variance"
            metrics = {k: float(v) for k, v in logged if k.startswith("train/") and k != skipped}
            self.rounds[-1]["metrics"] = metrics


def weights(policy: Any) -> list[float]:
    """The actor's layers, the log standard deviations, the critic's layers, then any LSTMs."""
    actor = flat_layers(policy.mlp_extractor.policy_net, policy.action_net)
    log_std = numbers(policy.log_std) if hasattr(policy, "log_std") else []
    flat = actor + log_std + flat_layers(policy.mlp_extractor.value_net, policy.value_net)
    for lstm in (getattr(policy, name, None) for name in ("lstm_actor", "lstm_critic")):
        for to_input, to_hidden, of_input, of_hidden in lstm.all_weights if lstm else []:
            for array in (to_input.t(), of_input, to_hidden.t(), of_hidden):
                flat += numbers(array)
    return flat


def record(
    algorithm: Any, actions: str, params: dict[str, Any], policy: dict[str, Any]
) -> dict[str, Any]:
    params = {**BASES.get(algorithm, PPO_BASE), **params}
    policy = {"net_arch": {"pi": [6, 5], "vf": [4]}, **policy}
    kwargs = {k: CLASSES[v] if isinstance(v, str) else v for k, v in policy.items()}
    envs = make_vec_env(lambda: Drift(ACTIONS[actions]), N_ENVS, seed=0)
    if memory := kwargs.pop("memory", None):
        shared = memory.get("critic") == "shared"
        kwargs |= {"lstm_hidden_size": memory["size"], "n_lstm_layers": memory.get("layers", 1)}
        kwargs |= {"shared_lstm": shared, "enable_critic_lstm": not shared}
    name = "MlpLstmPolicy" if memory else "MlpPolicy"
    model = algorithm(name, envs, policy_kwargs=kwargs, seed=0, device="cpu", **params)
    first, recorder = weights(model.policy), Recorder()
    # Tolman's conjugate gradients start from 0, and sb3-contrib's from a little noise.
    no_noise = patch("torch.randn_like", torch.zeros_like)
    with patch("numpy.random.randint", side_effect=cycle(FIRST_ROWS)), no_noise:
        model.learn(ROUNDS * N_ENVS * params["n_steps"], callback=recorder, log_interval=None)
    recorder.finish_round()
    return {
        "actions": actions,
        "settings": {**params, "policy": policy},
        "first_weights": first,
        "rounds": recorder.rounds,
        "last_weights": weights(model.policy),
    }


if __name__ == "__main__":
    write_fixture("on_policy", {case[0]: record(*case[1:]) for case in CASES})
