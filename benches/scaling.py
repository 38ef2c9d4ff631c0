"""Times collection on a Ray cluster of two nodes on this machine, and sizes larger ones from that.

Run it on an idle Linux machine: `scripts/python benches/scaling.py [PART ...]`, where a part is
`speeds`, `sizing` or `straggler`. It goes on in a network namespace that has only loopback.
"""

import logging
import os
import socket
import sys
import time
import tomllib
from collections import Counter
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import gymnasium as gym
from harness import ROOT, install_tolman, print_row

N_ENVS, N_STEPS, WAIT = 8, 128, 0.005
STRAGGLERS_WAIT = 0.025
SETTINGS = {
    "PPO": {"n_steps": N_STEPS, "batch_size": 256},
    "DQN": {"train_freq": N_STEPS, "gradient_steps": N_STEPS, "learning_starts": 0},
}


class Slow(gym.Wrapper):
    def __init__(self, env: Any, wait: float = WAIT) -> None:
        super().__init__(env)
        self.wait = wait

    def step(self, action: Any) -> Any:
        time.sleep(self.wait)
        return self.env.step(action)


class Round(NamedTuple):
    """What `N_STEPS` of every environment cost, the update included."""

    seconds: float
    learner_seconds: float
    sizes: dict[str, float]


def count_bytes(transport: Any, totals: Counter[str]) -> None:
    publish, send, receive = transport.publish, transport.send, transport.receive

    def counted_receive(wait: bool) -> Any:
        news = receive(wait)
        totals.update(replies=sum(len(reply) for _, reply in news))
        return news

    def counted(call: Any, name: str) -> Any:
        def counted_call(*arguments: Any) -> None:
            totals[name] += len(arguments[-1])
            call(*arguments)

        return counted_call

    transport.publish, transport.send = counted(publish, "policy"), counted(send, "orders")
    transport.receive = counted_receive


def warm_up(model: Any, envs: Any, steps: int) -> None:
    """Learns until every worker has started, and what any collected meanwhile is used up."""
    import ray

    model.learn(1)
    ray.get([actor.__ray_ready__.remote() for actor in envs._transport.actors.values()])
    model.learn(steps, reset_num_timesteps=False)


def measure(algo: str, workers: int, is_slow: bool, rounds: int) -> Round:
    import tolman
    from tolman.common.env_util import make_vec_env
    from tolman.common.vec_env import RayVecEnv

    remote: Any = {"vec_env_cls": RayVecEnv, "vec_env_kwargs": {"workers": workers}}
    envs: Any = make_vec_env(
        "CartPole-v1", N_ENVS, wrapper_class=Slow if is_slow else None, **remote
    )
    model = getattr(tolman, algo)("MlpPolicy", envs, seed=0, **SETTINGS[algo])
    warm_up(model, envs, 2 * N_ENVS * N_STEPS)

    totals: Counter[str] = Counter()
    count_bytes(envs._transport, totals)
    before = time.perf_counter(), time.process_time(), model.num_timesteps
    model.learn(rounds * N_ENVS * N_STEPS, reset_num_timesteps=False)
    done = (model.num_timesteps - before[2]) / (N_ENVS * N_STEPS)
    times = (time.perf_counter() - before[0]) / done, (time.process_time() - before[1]) / done
    envs.close()
    return Round(*times, {name: total / done for name, total in totals.items()})


def print_speeds() -> None:
    print_row("Algorithm", "1 worker (steps/s)", "8 workers (steps/s)", "Ratio")
    print_row("---", *["--:"] * 3)
    for algo in SETTINGS:
        pairs = [(measure(algo, 1, True, 2), measure(algo, 8, True, 12)) for _ in range(3)]
        one, eight = (
            N_ENVS * N_STEPS / median(r.seconds for r in side) for side in zip(*pairs, strict=True)
        )
        print_row(algo, f"{one:,.0f}", f"{eight:,.0f}", f"{eight / one:.1f}×")


def print_sizing() -> None:
    one, eight = (measure("PPO", workers, False, 200) for workers in (1, 8))
    per_worker = (eight.learner_seconds - one.learner_seconds) / 7
    per_step = (one.learner_seconds - per_worker) / (N_ENVS * N_STEPS)
    policy, order, reply = (
        eight.sizes["policy"],
        eight.sizes["orders"] / 8,
        eight.sizes["replies"] / 8,
    )
    print(f"\nc = {per_worker * 1e3:.2f} ms, s = {per_step * 1e6:.1f} µs")
    print(f"policy {policy:,.0f} B, order {order:,.0f} B, reply {reply:,.0f} B\n")
    print_row("Workers", "Learner (s)", "Traffic (MB)", "Steps/s at 5 ms", "Steps/s at 50 ms")
    print_row(*["--:"] * 5)
    for workers in (1, 8, 64, 256, 1000):
        learner = workers * (per_worker + N_STEPS * per_step)
        rates = (f"{workers * N_STEPS / (N_STEPS * wait + learner):,.0f}" for wait in (0.005, 0.05))
        traffic = workers * (policy + order + reply) / 1e6
        print_row(f"{workers:,}", f"{learner:.3f}", f"{traffic:.2f}", *rates)


def with_a_straggler() -> Any:
    from tolman.common.vec_env import RayVecEnv

    def make(wait: float) -> Any:
        return Slow(gym.make("CartPole-v1"), wait)

    return RayVecEnv(partial(make, wait) for wait in [STRAGGLERS_WAIT, *[WAIT] * (N_ENVS - 1)])


def rate_with_a_straggler(algorithm: Any, settings: dict[str, Any], rollouts: int) -> float:
    envs, steps = with_a_straggler(), N_ENVS * settings["n_steps"]
    model = algorithm("MlpPolicy", envs, seed=0, **settings)
    warm_up(model, envs, 4 * steps)
    started, first = time.perf_counter(), model.num_timesteps
    model.learn(rollouts * steps, reset_num_timesteps=False)
    rate: float = (model.num_timesteps - first) / (time.perf_counter() - started)
    envs.close()
    return rate


def print_straggler() -> None:
    from tolman import APPO, PPO
    from tolman.common.env_util import make_vec_env
    from tolman.common.evaluation import evaluate_policy
    from tolman.common.logger import KVWriter, Logger

    lags = []

    class Lags(KVWriter):
        def write(self, key_values: Any, key_excluded: Any, step: int = 0) -> None:
            lags.append(key_values["workers/max_lag"])

        def close(self) -> None:
            pass

    preset = tomllib.loads((ROOT / "crates/tolman/presets/appo.toml").read_text())["CartPole-v1"]
    if unread := preset.keys() - {"steps", "n_envs", "params", "policy"}:
        raise SystemExit(f"this would not follow the preset's {sorted(unread)}")
    params = preset.get("params", {})
    envs, policy = with_a_straggler(), preset.get("policy")
    model = APPO(
        "MlpPolicy", envs, seed=0, policy_kwargs=policy, **params.pop("vtrace", {}), **params
    )
    model.set_logger(Logger(None, [Lags()]))
    model.learn(preset["steps"])
    envs.close()
    score, _ = evaluate_policy(model, make_vec_env("CartPole-v1", 4, seed=1), 20)

    alike = {name: getattr(model, name) for name in ("n_steps", "batch_size", "n_epochs")}
    ppo, appo = (
        median(rate_with_a_straggler(algorithm, alike, rollouts) for _ in range(3))
        for algorithm, rollouts in ((PPO, 10), (APPO, 50))
    )
    print()
    print_row("PPO (steps/s)", "APPO (steps/s)", "Ratio", "Greatest lag", "APPO's return")
    print_row(*["--:"] * 5)
    print_row(f"{ppo:,.0f}", f"{appo:,.0f}", f"{appo / ppo:.1f}×", max(lags), f"{score:.0f}")
    print(f"\nRollouts: {alike}. The lag and the return are of {model.num_timesteps:,} steps.")


PARTS = {"speeds": print_speeds, "sizing": print_sizing, "straggler": print_straggler}


def main() -> None:
    names = sys.argv[1:] or list(PARTS)
    if not PARTS.keys() >= set(names):
        raise SystemExit(f"the parts are {', '.join(PARTS)}")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        install_tolman()
        again = ["loopback-only", sys.executable, __file__, *names]
        os.execv(ROOT / "scripts/loopback-only", again)
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray
    from ray.cluster_utils import Cluster

    nodes: Any = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 4, "include_dashboard": False}
    )
    try:
        nodes.add_node(num_cpus=4)
        ray.init(nodes.address, logging_level=logging.WARNING)
        for name in names:
            PARTS[name]()
    finally:
        ray.shutdown()
        nodes.shutdown()


if __name__ == "__main__":
    main()
