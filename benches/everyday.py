"""Times one everyday script on a real simulator, with the library's own default threads.

The library "none" only steps the environments, with random actions and no vector around them.
"""

import argparse
import json
import time
import tomllib
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from script import SB3, common

FOLDER = Path(__file__).parent / "everyday"
WAYS = ("serial", "processes", "envpool")


def make_envs(library: str, run: dict[str, Any], way: str) -> Any:
    env_util, vec_env = common(library, "env_util"), common(library, "vec_env")
    name, n_envs = run["env"], run["n_envs"]
    if way == "envpool" and library == "tolman":
        envs = env_util.make_vec_env(f"envpool:{name}", n_envs, 0)
    elif way == "envpool":
        envs = import_module("envpool_peer").Pool(name, n_envs)
    else:
        make = env_util.make_atari_env if "frame_stack" in run else env_util.make_vec_env
        vector = vec_env.SubprocVecEnv if way == "processes" else None
        if vector and library == "tolman":
            vector = partial(vector, with_main=True)
        # With a render mode, LunarLander simulates its exhaust.
        envs = make(name, n_envs, 0, env_kwargs={"render_mode": None}, vec_env_cls=vector)
    if "frame_stack" in run:
        return vec_env.VecFrameStack(envs, run["frame_stack"])
    return vec_env.VecNormalize(envs) if run.get("normalize") else envs


def train(library: str, run: dict[str, Any], way: str) -> float:
    algorithm = getattr(import_module(library), run["algo"].upper())
    policy = "CnnPolicy" if "frame_stack" in run else "MlpPolicy"
    model = algorithm(policy, make_envs(library, run, way), seed=0, **run.get("params", {}))
    if run["algo"] == "sac":
        # Up to here it only collects. JAX then compiles, which is not timed.
        model.learn(model.learning_starts + 20)
    started, before = time.perf_counter(), model.num_timesteps
    model.learn(run["steps"], reset_num_timesteps=False)
    rate = (model.num_timesteps - before) / (time.perf_counter() - started)
    model.get_env().close()
    return float(rate)


def step_alone(run: dict[str, Any]) -> float:
    envs = [gym.make(run["env"]) for _ in range(run["n_envs"])]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    space = envs[0].action_space
    space.seed(0)
    actions = np.array([space.sample() for _ in range(run["steps"])])
    started = time.perf_counter()
    for step, action in enumerate(actions):
        env = envs[step % len(envs)]
        if any(env.step(action)[2:4]):
            env.reset()
    return len(actions) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=[SB3, "sbx", "tolman", "none"])
    parser.add_argument("name", choices=[file.stem for file in FOLDER.glob("*.toml")])
    parser.add_argument("way", choices=WAYS, nargs="?", default=WAYS[0])
    args = parser.parse_args()

    run = tomllib.loads((FOLDER / f"{args.name}.toml").read_text())
    if "frame_stack" in run:
        import_module("ale_py")
    rate = step_alone(run) if args.library == "none" else train(args.library, run, args.way)
    print(json.dumps({"steps_per_second": rate}))


if __name__ == "__main__":
    main()
