"""Trains d3rlpy with its defaults on episodes in an `.npz`, and prints its time and any score."""

import argparse
import json
import sys
import time
from contextlib import redirect_stdout
from typing import Any

import d3rlpy
import gymnasium as gym
import numpy as np
import torch

CONFIGS = {"td3-bc": "TD3PlusBCConfig", "iql": "IQLConfig", "cql": "CQLConfig"}


def score(model: Any, name: str, episodes: int, seed: int) -> float:
    env, total = gym.make(name), 0.0
    for episode in range(episodes):
        obs, is_over = env.reset(seed=10_000 + seed + episode)[0], False
        while not is_over:
            obs, reward, terminated, truncated, _ = env.step(model.predict(obs[None])[0])
            total, is_over = total + float(reward), terminated or truncated
    return total / episodes


def train(options: argparse.Namespace) -> dict[str, float]:
    torch.set_num_threads(options.threads)
    d3rlpy.seed(options.seed)
    data = d3rlpy.dataset.MDPDataset(**np.load(options.arrays))
    # Its own reproductions standardise the observations of TD3+BC, and Tolman does for all.
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    model = getattr(d3rlpy.algos, CONFIGS[options.algo])(observation_scaler=scaler).create("cpu")

    def fit(updates: int) -> float:
        started, quiet = time.perf_counter(), d3rlpy.logging.NoopAdapterFactory()
        model.fit(data, updates, updates, logger_adapter=quiet, show_progress=False)
        return time.perf_counter() - started

    # The first call also fits the scaler and builds the networks.
    fit(1)
    result = {"train_seconds": fit(options.updates)}
    if options.env:
        result["mean_return"] = score(model, options.env, options.episodes, options.seed)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algo", choices=CONFIGS)
    parser.add_argument("arrays")
    parser.add_argument("--env")
    for name, default in ("updates", 1000), ("seed", 0), ("threads", 1), ("episodes", 20):
        parser.add_argument(f"--{name}", type=int, default=default)
    with redirect_stdout(sys.stderr):
        outcome = train(parser.parse_args())
    print(json.dumps(outcome))
