"""One Stable-Baselines3 script, for any library with its API. It trains on a run file."""

import argparse
import json
import time
import tomllib
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

SB3 = "stable_baselines3"


def common(library: str, module: str) -> Any:
    """SBX has only the algorithms, and uses SB3 for the rest."""
    return import_module(f"{'tolman' if library == 'tolman' else SB3}.common.{module}")


def make_envs(library: str, run: dict[str, Any], n_envs: int, seed: int) -> Any:
    env_util, is_atari = common(library, "env_util"), "NoFrameskip" in run["env"]
    if is_atari:
        import_module("ale_py")
    make = env_util.make_atari_env if is_atari else env_util.make_vec_env
    # With a render mode, LunarLander simulates its exhaust and steps seven times as slowly.
    envs = make(run["env"], n_envs, seed, env_kwargs={"render_mode": None})
    return common(library, "vec_env").VecFrameStack(envs, run["frame_stack"]) if is_atari else envs


def make_model(library: str, run: dict[str, Any], seed: int, threads: int) -> Any:
    params, policy = dict(run.get("params", {})), dict(run.get("policy", {}))
    linear = partial(common(library, "utils").LinearSchedule, end_fraction=1.0)
    params |= {name: linear(**value) for name, value in params.items() if isinstance(value, dict)}
    if library == SB3:
        import_module("torch").set_num_threads(threads)
    if "activation" in policy and library != "tolman":
        name = policy.pop("activation")
        policy["activation_fn"] = (
            getattr(import_module("flax.linen"), name)
            if library == "sbx"
            else getattr(import_module("torch.nn"), {"relu": "ReLU", "tanh": "Tanh"}[name])
        )
    is_contrib = library == SB3 and run["algo"] in ("trpo", "ars")
    algorithm = getattr(
        import_module("sb3_contrib" if is_contrib else library), run["algo"].upper()
    )
    envs = make_envs(library, run, run.get("n_envs", 1), seed)
    name = "CnnPolicy" if "frame_stack" in run else "MlpPolicy"
    model = algorithm(name, envs, policy_kwargs=policy, seed=seed, device="cpu", **params)
    if library == "tolman":
        model.threads = threads
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=[SB3, "sbx", "tolman"])
    parser.add_argument("run_file", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("--threads", type=int, default=1, help="SBX takes every core")
    parser.add_argument("--episodes", type=int, help="then score this many deterministic episodes")
    args = parser.parse_args()

    run = tomllib.loads(args.run_file.read_text())
    model = make_model(args.library, run, args.seed, args.threads)
    started = time.perf_counter()
    model.learn(run["steps"])
    result = {"train_seconds": time.perf_counter() - started, "steps": model.num_timesteps}
    if args.episodes:
        fresh = make_envs(args.library, run, 1, 10_000 + args.seed)
        evaluate_policy = common(args.library, "evaluation").evaluate_policy
        result["mean_return"] = float(evaluate_policy(model, fresh, args.episodes)[0])
    print(json.dumps(result))


if __name__ == "__main__":
    main()
