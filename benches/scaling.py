"""Times collection on a Ray cluster of two nodes on this machine, and sizes larger ones from that.

Run it on an idle Linux machine: `scripts/python benches/scaling.py`. It goes on in a network
namespace that has only loopback.
"""

import logging
import os
import socket
import sys
import time
from collections import Counter
from statistics import median
from typing import Any, NamedTuple

import gymnasium as gym
from harness import ROOT, install_tolman, print_row

N_ENVS, N_STEPS, WAIT = 8, 128, 0.005
SETTINGS = {
    "PPO": {"n_steps": N_STEPS, "batch_size": 256},
    "DQN": {"train_freq": N_STEPS, "gradient_steps": N_STEPS, "learning_starts": 0},
}


class Slow(gym.Wrapper):
    def step(self, action: Any) -> Any:
        time.sleep(WAIT)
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


def measure(algo: str, workers: int, is_slow: bool, rounds: int) -> Round:
    import ray
    import tolman
    from tolman.common.env_util import make_vec_env
    from tolman.common.vec_env import RayVecEnv

    remote: Any = {"vec_env_cls": RayVecEnv, "vec_env_kwargs": {"workers": workers}}
    envs: Any = make_vec_env(
        "CartPole-v1", N_ENVS, wrapper_class=Slow if is_slow else None, **remote
    )
    model = getattr(tolman, algo)("MlpPolicy", envs, seed=0, **SETTINGS[algo])
    # Until every worker has started, and what any collected meanwhile is used up.
    model.learn(1)
    ray.get([actor.__ray_ready__.remote() for actor in envs._transport.actors.values()])
    model.learn(2 * N_ENVS * N_STEPS, reset_num_timesteps=False)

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


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        install_tolman()
        os.execv(ROOT / "scripts/loopback-only", ["loopback-only", sys.executable, __file__])
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray
    from ray.cluster_utils import Cluster

    nodes: Any = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 4, "include_dashboard": False}
    )
    try:
        nodes.add_node(num_cpus=4)
        ray.init(nodes.address, logging_level=logging.WARNING)
        print_speeds()
        print_sizing()
    finally:
        ray.shutdown()
        nodes.shutdown()


if __name__ == "__main__":
    main()
