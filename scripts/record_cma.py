"""Prints how many evaluations pycma needs on the functions that test tolman-algos' CMA-ES.

Each is the median over 21 seeds, in 10 dimensions, from 0 with a spread of 0.5, to a cost of 1e-10.
Run with `scripts/python scripts/record_cma.py`.
"""

from statistics import median
from typing import Any

import cma


def evaluations(cost: Any, diagonal: bool, seed: int) -> int:
    options = {"seed": seed, "CMA_diagonal": diagonal, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy([0.0] * 10, 0.5, options)
    for _ in range(2000):
        points = strategy.ask()
        costs = [cost(point) for point in points]
        strategy.tell(points, costs)
        if min(costs) <= 1e-10 or strategy.stop().get("tolx"):
            break
    return int(strategy.countevals) if min(costs) <= 1e-10 else 2000 * strategy.popsize


if __name__ == "__main__":
    for name, cost, diagonal in [
        ("Rosenbrock", cma.ff.rosen, False),
        ("Ellipsoid, diagonal", lambda x: cma.ff.elli(x - 1), True),
    ]:
        print(name, median(evaluations(cost, diagonal, seed) for seed in range(1, 22)))
