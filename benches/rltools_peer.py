"""Trains RLtools' PPO or SAC on a run file for Pendulum, in its own compiled environment.

It needs a C++ compiler, and Debian's libopenblas-dev for its full speed.
"""

import json
import os
import sys
import time
import tomllib
from importlib import import_module
from pathlib import Path
from typing import Any

HEADER = """#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
template <typename T, typename TI>
using ENVIRONMENT_FACTORY =
    rl_tools::rl::environments::Pendulum<rl_tools::rl::environments::pendulum::Specification<T, TI>>;
"""


def settings(run: dict[str, Any]) -> dict[str, Any]:
    params = run["params"]
    width, batch = run["policy"]["net_arch"][0], params["batch_size"]
    both = {
        "ACTOR_HIDDEN_DIM": width,
        "CRITIC_HIDDEN_DIM": width,
        "OPTIMIZER_ALPHA": params["learning_rate"],
    }
    if run["algo"] == "sac":
        return both | {
            "ACTOR_BATCH_SIZE": batch,
            "CRITIC_BATCH_SIZE": batch,
            "STEP_LIMIT": run["steps"],
        }
    return both | {
        "BATCH_SIZE": batch,
        "GAMMA": params["gamma"],
        "N_EPOCHS": params["n_epochs"],
        "N_ENVIRONMENTS": run["n_envs"],
        "ON_POLICY_RUNNER_STEPS_PER_ENV": params["n_steps"],
        "STEP_LIMIT": -(-run["steps"] // (run["n_envs"] * params["n_steps"])),
    }


def main() -> None:
    run_file, seed = Path(sys.argv[1]), int(sys.argv[2])
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Its C++ prints too.
    result = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    run, rltools = tomllib.loads(run_file.read_text()), import_module("rltools")
    folder = Path(rltools.CACHE_PATH) / "pendulum"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "environment.h").write_text(HEADER)
    env = {"path": str(folder), "action_dim": 1, "observation_dim": 3}
    build = getattr(rltools, run["algo"].upper())
    name = run_file.stem.replace("-", "_")
    state = build(env, enable_evaluation=False, interface_name=name, **settings(run)).State(seed)
    started = time.perf_counter()
    while not state.step():
        pass
    print(json.dumps({"train_seconds": time.perf_counter() - started}), file=result, flush=True)


if __name__ == "__main__":
    main()
