"""mpe2's simple_spread by itself, and under SB3 through SuperSuit.

Rates are the steps of all agents for each second of processor time.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from mpe2 import simple_spread_v4

GAMES = 8
#: Those of Tolman's preset, which also normalises rewards.
PARAMS = {"n_steps": 128, "batch_size": 256, "learning_rate": 1e-3, "gamma": 0.95}


def mean_return(act: Callable[[Any], Any]) -> float:
    """An agent's mean return over the same 500 games for everyone."""
    env, total = simple_spread_v4.parallel_env(), 0.0
    for seed in range(500):
        obs, _ = env.reset(seed=seed)
        while env.agents:
            actions = act(np.stack([obs[agent] for agent in env.agents]))
            obs, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
            total += float(np.mean(list(rewards.values())))
    return total / 500


def alone() -> dict[str, float]:
    envs = [simple_spread_v4.parallel_env() for _ in range(GAMES)]
    choices, started = np.random.default_rng(0).integers(5, size=(1000, 3)), time.process_time()
    for step, row in enumerate(choices.tolist()):
        for env in envs:
            if step == 0 or not env.agents:
                env.reset()
            env.step(dict(zip(env.agents, row, strict=True)))
    return {"rate": choices.size * GAMES / (time.process_time() - started)}


def train(steps: str, seed: str) -> dict[str, float]:
    suit, sb3 = import_module("supersuit"), import_module("stable_baselines3")
    import_module("torch").set_num_threads(1)
    # SuperSuit's vector has no `seed`, so the model cannot be given one.
    sb3.common.utils.set_random_seed(int(seed))
    env = suit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
    env = suit.concat_vec_envs_v1(env, GAMES, base_class="stable_baselines3")
    env = sb3.common.vec_env.VecNormalize(env, norm_obs=False, gamma=PARAMS["gamma"])
    model, started = sb3.PPO("MlpPolicy", env, device="cpu", **PARAMS), time.process_time()
    model.learn(int(steps))
    rate = model.num_timesteps / (time.process_time() - started)
    return {
        "rate": rate,
        "return": mean_return(lambda obs: model.predict(obs, None, None, True)[0]),
    }


def score(path: str) -> dict[str, float]:
    policy = import_module("tolman").Policy.load(path)
    return {"return": mean_return(lambda obs: policy.predict(obs, deterministic=True)[0])}


if __name__ == "__main__":
    parts: dict[str, Any] = {"alone": alone, "train": train, "score": score}
    print(json.dumps(parts[sys.argv[1]](*sys.argv[2:])))
