"""Times one everyday script on a real simulator, with the library's own default threads."""

import argparse
import json
import time
import tomllib
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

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


def time_calls(envs: Any, spent: list[float]) -> None:
    """Adds the time of each step and reset of what `gymnasium.make` made, under any monitor."""

    def timed(method: Any, *arguments: Any, **keywords: Any) -> Any:
        started = time.perf_counter()
        result = method(*arguments, **keywords)
        spent[0] += time.perf_counter() - started
        return result

    for made in (monitor.env for monitor in envs.unwrapped.envs):
        made.step, made.reset = partial(timed, made.step), partial(timed, made.reset)


def train(library: str, run: dict[str, Any], way: str) -> dict[str, float]:
    algorithm = getattr(import_module(library), run["algo"].upper())
    policy = "CnnPolicy" if "frame_stack" in run else "MlpPolicy"
    envs = make_envs(library, run, way)
    model = algorithm(policy, envs, seed=0, **run.get("params", {}))
    if run["algo"] == "sac":
        # Up to here it only collects. JAX then compiles, which is not timed.
        model.learn(model.learning_starts + 20)
    in_envs = [0.0]
    if library == "tolman" and way == "serial":
        time_calls(envs, in_envs)
    started, before = time.perf_counter(), model.num_timesteps
    model.learn(run["steps"], reset_num_timesteps=False)
    seconds = time.perf_counter() - started
    envs.close()
    return {"rate": (model.num_timesteps - before) / seconds, "in_envs": in_envs[0] / seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=[SB3, "sbx", "tolman"])
    parser.add_argument("name", choices=[file.stem for file in FOLDER.glob("*.toml")])
    parser.add_argument("way", choices=WAYS, nargs="?", default=WAYS[0])
    args = parser.parse_args()

    run = tomllib.loads((FOLDER / f"{args.name}.toml").read_text())
    if "frame_stack" in run:
        import_module("ale_py")
    print(json.dumps(train(args.library, run, args.way)))


if __name__ == "__main__":
    main()
