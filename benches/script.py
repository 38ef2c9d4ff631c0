"""One Stable-Baselines3 script, for any library with its API. It trains on a run file."""

import argparse
import json
import tempfile
import time
import tomllib
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

SB3 = "stable_baselines3"
NOISES = {"normal": "NormalActionNoise", "ornstein-uhlenbeck": "OrnsteinUhlenbeckActionNoise"}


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


def training_envs(library: str, run: dict[str, Any], seed: int, monitor: str | None) -> Any:
    envs, vec_env = make_envs(library, run, run.get("n_envs", 1), seed), common(library, "vec_env")
    if monitor:
        # Each environment has a monitor already, but only this one writes a file.
        warnings.filterwarnings("ignore", ".*VecMonitor")
        envs = vec_env.VecMonitor(envs, monitor)
    if run.get("normalize"):
        envs = vec_env.VecNormalize(envs, gamma=run.get("params", {}).get("gamma", 0.99))
    return envs


def make_model(library: str, run: dict[str, Any], envs: Any, seed: int, threads: int) -> Any:
    params, policy = dict(run.get("params", {})), dict(run.get("policy", {}))
    noise = params.pop("action_noise", None)
    linear = partial(common(library, "utils").LinearSchedule, end_fraction=1.0)
    params |= {name: linear(**value) for name, value in params.items() if isinstance(value, dict)}
    if noise:
        ones, kind = np.ones(envs.action_space.shape), NOISES[noise["kind"]]
        params["action_noise"] = getattr(common(library, "noise"), kind)(
            0 * ones, noise["sigma"] * ones
        )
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
    name = "CnnPolicy" if "frame_stack" in run else "MlpPolicy"
    model = algorithm(name, envs, policy_kwargs=policy, seed=seed, device="cpu", **params)
    if library == "tolman":
        model.threads = threads
    return model


def learn(library: str, run: dict[str, Any], model: Any, seed: int) -> None:
    """With an `eval` table, the model ends with its best-evaluated weights."""
    if "eval" not in run:
        model.learn(run["steps"])
        return
    with tempfile.TemporaryDirectory() as folder:
        callback = common(library, "callbacks").EvalCallback(
            make_envs(library, run, 1, 5_000 + seed),
            n_eval_episodes=run["eval"]["episodes"],
            eval_freq=run["eval"]["every"] // model.n_envs,
            best_model_save_path=folder,
            verbose=0,
        )
        model.learn(run["steps"], callback)
        model.set_parameters(f"{folder}/best_model")


def score(library: str, run: dict[str, Any], model: Any, seed: int, episodes: int) -> float:
    fresh = make_envs(library, run, 1, 10_000 + seed)
    if trained := model.get_vec_normalize_env():
        fresh = common(library, "vec_env").VecNormalize(fresh, training=False, norm_reward=False)
        fresh.obs_rms = trained.obs_rms
    return float(common(library, "evaluation").evaluate_policy(model, fresh, episodes)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=[SB3, "sbx", "tolman"])
    parser.add_argument("run_file", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("--threads", type=int, default=1, help="SBX takes every core")
    parser.add_argument("--episodes", type=int, help="then score this many deterministic episodes")
    parser.add_argument("--monitor", help="write the training episodes to this monitor.csv")
    args = parser.parse_args()

    run = tomllib.loads(args.run_file.read_text())
    envs = training_envs(args.library, run, args.seed, args.monitor)
    model = make_model(args.library, run, envs, args.seed, args.threads)
    started = time.perf_counter()
    learn(args.library, run, model, args.seed)
    result = {"train_seconds": time.perf_counter() - started, "steps": model.num_timesteps}
    if args.episodes:
        result["mean_return"] = score(args.library, run, model, args.seed, args.episodes)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
