"""Trains presets on several seeds, and scores each policy on 100 deterministic episodes.

These are the presets that `results.py` leaves out. Run with `python3 benches/learning.py`.
The exit status is 1 if a median misses its target.
"""

import argparse
import os
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from statistics import fmean, median
from typing import NamedTuple

from harness import build_tolman, print_row, run


class Case(NamedTuple):
    """Arguments of `tolman train`, and the median that they should reach."""

    arguments: str
    target: float
    policy: str = "policy.tolman"
    metric: str = "mean_return"
    # Three where runs take over two minutes, or the target asks for no more.
    seeds: int = 5
    # A control, which should stay at or below its target.
    is_control: bool = False
    episodes: int = 100


def thompson_sampling(trials: int, arms: int = 5, pulls: int = 100) -> float:
    """Its mean return on Bernoulli bandits whose chances are uniform, as in `Bandits-v0`."""
    rng = random.Random(0)

    def trial() -> int:
        chances, wins, losses = [rng.random() for _ in range(arms)], [0] * arms, [0] * arms
        for _ in range(pulls):
            arm = max(range(arms), key=lambda one: rng.betavariate(wins[one] + 1, losses[one] + 1))
            (wins if rng.random() < chances[arm] else losses)[arm] += 1
        return sum(wins)

    return fmean(trial() for _ in range(trials))


BEST, SUCCESS, RUN = "best.tolman", "success_rate", "checkpoint.tolman"
NEW = "before/success_rate"
CASES = [
    Case("ppo ConnectFour-v0", 0.9, metric=SUCCESS, seeds=3),
    Case("ppo-lstm CartPoleNoVel-v1", 450, seeds=3),
    Case("ppo-lstm CartPoleNoVel-v1 --set policy.memory=false", 100, seeds=3, is_control=True),
    Case("ppo-lstm PendulumNoVel-v1", -300, seeds=3),
    # Five times what random play scores.
    Case("ppo MiniBreakout-v0", 2, seeds=3),
    Case("dqn MiniBreakout-v0", 2, seeds=3),
    Case("dqn CueRecall-v0", 0.95, metric=SUCCESS, seeds=3),
    Case(
        "dqn CueRecall-v0 --set policy.memory=false", 0.4, metric=SUCCESS, seeds=3, is_control=True
    ),
    Case("dqn BitFlipping-v0", 0.9, metric=SUCCESS),
    Case("dqn BitFlipping-v0 --set replay.kind=uniform", 0.1, metric=SUCCESS, is_control=True),
    Case("dqn CartPole-v1 --set params.n_steps=3", 475, BEST),
    Case("rainbow CartPole-v1", 475, BEST),
    Case("ddpg Pendulum-v1", -185),
    Case("tqc Pendulum-v1", -185, seeds=3),
    *(Case(f"{algo} CartPole-v1", 475) for algo in ("trpo", "npg", "cem", "cma-es", "ars")),
    Case("reps CartPole-v1", 195),
    Case("trpo Pendulum-v1", -230),
    Case("te-ppo PointGoals-v0", 1, metric=SUCCESS),
    *(Case(f"{algo} CartPole-v1", 475) for algo in ("appo", "impala", "iqn", "acer", "sac")),
    *(Case(f"{algo} PendulumNoVel-v1", -250) for algo in ("sac", "td3")),
    Case("sac PendulumNoVel-v1 --set policy.memory=false", -800, is_control=True),
    Case("ppo SparseMaze-v0", 1, metric=SUCCESS),
    Case("ppo SparseMaze-v0 --set params.curiosity=false", 0, metric=SUCCESS, is_control=True),
    Case("dqn SparseMaze-v0", 1, BEST, SUCCESS),
    Case("dqn SparseMaze-v0 --set params.curiosity=false", 0, BEST, SUCCESS, is_control=True),
    Case("ppo-lstm Bandits-v0", 0.9 * thompson_sampling(5000), episodes=5000),
    *(Case(f"{algo} PointNavigation-v0", 0.7, RUN, SUCCESS) for algo in ("maml", "pearl")),
]


def score(tolman: str, case: Case, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        options = ["--seed", seed, "--threads", 1, "--out", out, "--quiet", "--json"]
        run(tolman, "train", *case.arguments.split(), *options)
        return dict(
            run(tolman, "eval", f"{out}/{case.policy}", "--episodes", case.episodes, "--json")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="cases, such as 'ppo *'")
    args = parser.parse_args()

    tolman, missed = build_tolman(), False
    print_row("Run", "Median", "Target", "Each seed")
    print_row("---", "--:", "--:", "---")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        chosen = [c for c in CASES if any(fnmatch(c.arguments, p) for p in args.patterns)]
        runs = [pool.map(partial(score, tolman, case), range(case.seeds)) for case in chosen]
        for case, results in zip(chosen, map(list, runs), strict=True):
            scores = [result[case.metric] for result in results]
            form = ".0%" if case.metric == SUCCESS else ".1f"
            middle, each = median(scores), ", ".join(format(value, form) for value in scores)
            target = f"{'≤' if case.is_control else '≥'} {case.target:{form}}"
            print_row(f"`{case.arguments}`", format(middle, form), target, each)
            missed |= middle > case.target if case.is_control else middle < case.target
            if NEW in results[0]:
                before = [result[NEW] for result in results]
                each = ", ".join(format(value, form) for value in before)
                print_row("The same before adapting", format(median(before), form), "≤ 10%", each)
                missed |= median(before) > 0.1
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
