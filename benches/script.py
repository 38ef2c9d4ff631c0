"""One Stable-Baselines3 script, for either library. It trains on a run file with one thread."""

import argparse
import json
import time
import tomllib
from functools import partial
from importlib import import_module
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["stable_baselines3", "tolman"])
    parser.add_argument("run_file", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("--episodes", type=int, help="then score this many deterministic episodes")
    args = parser.parse_args()

    library = import_module(args.library)
    env_util = import_module(f"{args.library}.common.env_util")
    evaluate_policy = import_module(f"{args.library}.common.evaluation").evaluate_policy
    linear = import_module(f"{args.library}.common.utils").LinearSchedule

    run = tomllib.loads(args.run_file.read_text())
    params, policy = run.get("params", {}), run.get("policy", {})
    for name, value in params.items():
        if isinstance(value, dict):
            params[name] = linear(value["start"], value["end"], end_fraction=1.0)
    if args.library == "stable_baselines3":
        import torch

        torch.set_num_threads(1)
        if "activation" in policy:
            activations = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}
            policy["activation_fn"] = activations[policy.pop("activation")]

    is_atari = "NoFrameskip" in run["env"]
    if is_atari:
        import_module("ale_py")
    make_envs = env_util.make_atari_env if is_atari else env_util.make_vec_env
    # With a render mode, LunarLander simulates its exhaust and steps seven times as slowly.
    make = partial(make_envs, run["env"], env_kwargs={"render_mode": None})
    envs = make(run.get("n_envs", 1), seed=args.seed)
    if is_atari:
        envs = import_module(f"{args.library}.common.vec_env").VecFrameStack(
            envs, run["frame_stack"]
        )
    algorithm = getattr(library, run["algo"].upper())
    name = "CnnPolicy" if is_atari else "MlpPolicy"
    model = algorithm(name, envs, policy_kwargs=policy, seed=args.seed, device="cpu", **params)
    started = time.perf_counter()
    model.learn(run["steps"])
    result = {"train_seconds": time.perf_counter() - started, "steps": model.num_timesteps}
    if args.episodes:
        fresh = make(seed=10_000 + args.seed)
        result["mean_return"] = float(evaluate_policy(model, fresh, args.episodes)[0])
    print(json.dumps(result))


if __name__ == "__main__":
    main()
