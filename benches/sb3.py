"""Trains Stable-Baselines3 on a run file with one thread, and prints how long `learn` took."""

import json
import sys
import time
import tomllib
from pathlib import Path

import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule

ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}


def main(run_file: Path, seed: int) -> None:
    torch.set_num_threads(1)
    run = tomllib.loads(run_file.read_text())
    params, policy = run.get("params", {}), run.get("policy", {})
    for name, value in params.items():
        if isinstance(value, dict):
            params[name] = LinearSchedule(value["start"], value["end"], end_fraction=1.0)
    if "activation" in policy:
        policy["activation_fn"] = ACTIVATIONS[policy.pop("activation")]

    envs = make_vec_env(run["env"], run.get("n_envs", 1), seed=seed)
    algorithm = getattr(stable_baselines3, run["algo"].upper())
    model = algorithm("MlpPolicy", envs, policy_kwargs=policy, seed=seed, device="cpu", **params)
    started = time.perf_counter()
    model.learn(run["steps"])
    print(
        json.dumps({"train_seconds": time.perf_counter() - started, "steps": model.num_timesteps})
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
