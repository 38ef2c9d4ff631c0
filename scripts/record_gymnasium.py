"""Records Gymnasium's classic control tasks, for the tests of tolman-tasks.

Run `python scripts/record_gymnasium.py` with Gymnasium installed. It rewrites
crates/tasks/tests/fixtures/gymnasium.json.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

OUTPUT = Path(__file__).resolve().parents[1] / "crates/tasks/tests/fixtures/gymnasium.json"
TRAJECTORY_STEPS = 12
RECORDS_PER_SITUATION = 2
MAX_DRAWS = 100_000
STARTS = 20_000


@dataclass
class Step:
    """One step of a task, with the state before and after it."""

    state: list[float]
    action: float
    next: list[float]
    obs: list[float]
    reward: float
    terminated: bool


Situations = dict[str, Callable[[Step], bool]]


@dataclass
class Case:
    """A task with its options, and the rare situations that its records must include."""

    name: str
    # Random states are drawn within plus and minus these.
    reach: list[float]
    situations: Situations
    options: dict[str, float] = field(default_factory=dict)


MAX_ANGLE = math.radians(12)
CART_POLE: Situations = {
    "off the left": lambda s: s.next[0] < -2.4 and abs(s.next[2]) < MAX_ANGLE,
    "off the right": lambda s: s.next[0] > 2.4 and abs(s.next[2]) < MAX_ANGLE,
    "fallen left": lambda s: -0.212 < s.next[2] < -MAX_ANGLE and abs(s.next[0]) < 2.4,
    "fallen right": lambda s: MAX_ANGLE < s.next[2] < 0.212 and abs(s.next[0]) < 2.4,
    "nearly off": lambda s: abs(s.next[0]) > 2.39 and not s.terminated,
    "nearly fallen": lambda s: abs(s.next[2]) > 0.207 and not s.terminated,
}
PENDULUM: Situations = {
    "speed clipped below": lambda s: s.next[1] == -8,
    "speed clipped above": lambda s: s.next[1] == 8,
    "torque clipped below": lambda s: s.action < -2 and abs(s.next[1]) < 8,
    "torque clipped above": lambda s: s.action > 2 and abs(s.next[1]) < 8,
    "wound backwards": lambda s: s.state[0] < -3 * math.pi,
    "wound forwards": lambda s: s.state[0] > 3 * math.pi,
}


def tip_height(step: Step) -> float:
    """The height of the acrobot's tip after a step."""
    return -math.cos(step.next[0]) - math.cos(step.next[0] + step.next[1])


ACROBOT: Situations = {
    "just up": lambda s: s.terminated and tip_height(s) < 1.02,
    "nearly up": lambda s: not s.terminated and tip_height(s) > 0.98,
    "first speed clipped below": lambda s: s.next[2] == -4 * math.pi,
    "first speed clipped above": lambda s: s.next[2] == 4 * math.pi,
    "second speed clipped below": lambda s: s.next[3] == -9 * math.pi,
    "second speed clipped above": lambda s: s.next[3] == 9 * math.pi,
    "first angle wrapped": lambda s: s.state[0] > 2 and s.state[2] > 2 and s.next[0] < -2,
    "second angle wrapped": lambda s: s.state[1] < -2 and s.state[3] < -2 and s.next[1] > 2,
}


def mountain_car(goal: float) -> Situations:
    """The situations of either mountain car, given where its goal is."""
    return {
        "just arrived": lambda s: s.terminated and s.next[0] < goal + 0.01,
        "nearly arrived": lambda s: goal - 0.01 < s.next[0] < goal and s.next[1] > 0.04,
        "past the goal, backwards": lambda s: s.next[0] > goal and s.next[1] < 0,
        "past the goal, slowly": lambda s: s.next[0] > goal and 0 < s.next[1] < 0.03,
        "left wall": lambda s: s.next[0] < -1.199999 and s.next[1] == 0,
        "right end": lambda s: s.next[0] > 0.599999,
        "speed clipped below": lambda s: s.next[1] < -0.069999,
        "speed clipped above": lambda s: s.next[1] > 0.069999,
    }


THROTTLE: Situations = {
    "throttle clipped below": lambda s: s.action < -1 and 0 < abs(s.next[1]) < 0.06,
    "throttle clipped above": lambda s: s.action > 1 and 0 < abs(s.next[1]) < 0.06,
}
CASES = [
    Case("CartPole-v1", [2.4, 3, 0.21, 3], CART_POLE),
    Case("CartPole-v1", [2.4, 3, 0.21, 3], CART_POLE, {"sutton_barto_reward": 1}),
    Case("Pendulum-v1", [12, 8], PENDULUM),
    Case("Pendulum-v1", [12, 8], PENDULUM, {"g": 3.7, "max_episode_steps": 30}),
    Case("Acrobot-v1", [3.14, 3.14, 12.5, 28], ACROBOT),
    Case("MountainCar-v0", [1.2, 0.07], mountain_car(0.5)),
    Case("MountainCar-v0", [1.2, 0.07], mountain_car(0.5), {"goal_velocity": 0.03}),
    Case("MountainCarContinuous-v0", [1.2, 0.07], mountain_car(0.45) | THROTTLE),
    Case("MountainCarContinuous-v0", [1.2, 0.07], mountain_car(0.45), {"goal_velocity": 0.03}),
]


def short(numbers: Any) -> list[float]:
    """The shortest decimals that give the same float32 values."""
    return [float(str(x)) for x in np.asarray(numbers, dtype=np.float32)]


def take_step(task: Any, state: list[float], rng: np.random.Generator) -> Step:
    """Takes a random action from a state. Real actions reach beyond their bounds."""
    task.reset()
    task.state = np.array(state)
    if isinstance(task.action_space, gym.spaces.Discrete):
        action: float = int(rng.integers(task.action_space.n))
        obs, reward, terminated, _, _ = task.step(action)
    else:
        # Sixty-fourths are exact in float32; float64 keeps NumPy from rounding what follows.
        action = int(rng.integers(-96, 97)) / 64 * float(task.action_space.high[0])
        obs, reward, terminated, _, _ = task.step(np.array([action]))
    following = [float(x) for x in task.state]
    return Step(state, action, following, short(obs), float(reward), bool(terminated))


def trajectory(task: Any, rng: np.random.Generator) -> Iterator[Step]:
    """The first steps of an ordinary episode."""
    task.reset(seed=0)
    state = [float(x) for x in task.state]
    for _ in range(TRAJECTORY_STEPS):
        step = take_step(task, state, rng)
        yield step
        if step.terminated:
            return
        state = step.next


def search(task: Any, case: Case, situation: str, rng: np.random.Generator) -> Step:
    """A step from a random state that shows the situation."""
    for _ in range(MAX_DRAWS):
        state = [round(float(rng.uniform(-reach, reach)), 4) for reach in case.reach]
        step = take_step(task, state, rng)
        if case.situations[situation](step):
            return step
    raise RuntimeError(f"{case.name} never showed the situation {situation!r}")


def describe(space: Any) -> dict[str, Any]:
    """A space as JSON, with bounds as text because JSON has no infinity."""
    if isinstance(space, gym.spaces.Discrete):
        return {"discrete": int(space.n)}
    return {"box": [[str(x) for x in bounds] for bounds in (space.low, space.high)]}


def start_quantiles(task: Any) -> list[list[float]]:
    """For each part of the state, the least, the quartiles and the greatest of many starts."""
    task.reset(seed=0)
    starts = []
    for _ in range(STARTS):
        task.reset()
        starts.append(np.array(task.state, dtype=np.float64))
    quantiles = np.quantile(starts, [0, 0.25, 0.5, 0.75, 1], axis=0)
    return [[round(float(x), 5) for x in part] for part in quantiles.T]


def record(case: Case) -> dict[str, Any]:
    """Everything that the tests compare for one case."""
    options: dict[str, Any] = case.options
    env: Any = gym.make(case.name, **options)
    task, rng = env.unwrapped, np.random.default_rng(0)
    steps = [("trajectory", step) for step in trajectory(task, rng)]
    for situation in case.situations:
        for _ in range(RECORDS_PER_SITUATION):
            steps.append((situation, search(task, case, situation, rng)))
    return {
        "name": case.name,
        "options": case.options,
        "time_limit": env.spec.max_episode_steps,
        "observation_space": describe(task.observation_space),
        "action_space": describe(task.action_space),
        "start_quantiles": start_quantiles(task),
        "steps": [{"situation": situation, **vars(step)} for situation, step in steps],
    }


def main() -> None:
    """Writes the fixture, a step to a line."""
    fixture = {"gymnasium": gym.__version__, "cases": [record(case) for case in CASES]}
    text = json.dumps(fixture, separators=(",", ":"), allow_nan=False)
    for start in ('{"name"', '{"situation"'):
        text = text.replace(start, "\n" + start)
    OUTPUT.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
