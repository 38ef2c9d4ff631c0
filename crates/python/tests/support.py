"""Small environments and models for the tests."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from tolman import (
    A2C,
    ACER,
    APPO,
    ARS,
    CEM,
    CMAES,
    DDPG,
    DQN,
    IMPALA,
    IQN,
    MAML,
    NPG,
    PEARL,
    PPO,
    PQN,
    QRDQN,
    REPS,
    SAC,
    TD3,
    TEPPO,
    TQC,
    TRPO,
    CrossQ,
    MaskablePPO,
)
from tolman.common.callbacks import BaseCallback
from tolman.common.logger import KVWriter, Logger
from tolman.common.wrappers import MultiTask, Trials

OFF_POLICY = [DQN, QRDQN, IQN, ACER, TD3, DDPG, SAC, TQC, CrossQ]
SEARCHES = [ARS, CEM, CMAES]
META = [MAML, PEARL]
ALGORITHMS = [PPO, APPO, A2C, IMPALA, TRPO, NPG, REPS, TEPPO, PQN, *OFF_POLICY, *SEARCHES, *META]


def task_for(algorithm):
    if algorithm is TEPPO:
        return "PointGoals-v0"
    if algorithm in META:
        return "Bandits-v0" if algorithm is MAML else "PointNavigation-v0"
    return "CartPole-v1" if issubclass(algorithm, DQN | PQN | ACER) else "Pendulum-v1"


def small(algorithm, env=None, **arguments):
    """A model that has updated after 64 steps, or a search with four candidates."""
    defaults = {"seed": 0, "policy_kwargs": {"net_arch": [8]}}
    if algorithm in (PPO, APPO, MaskablePPO, REPS, TEPPO, PQN):
        defaults |= {"n_steps": 16, "batch_size": 8, "n_epochs": 2}
    elif algorithm in (TRPO, NPG):
        defaults |= {"n_steps": 16, "batch_size": 8, "n_critic_updates": 2}
    elif algorithm in SEARCHES:
        defaults |= {"n_delta": 2} if algorithm is ARS else {"population_size": 4}
        defaults |= {"elite_fraction": 0.5} if algorithm is CEM else {}
    elif algorithm in META:
        defaults |= {"n_trials": 1}
        defaults |= {"gradient_steps": 2, "meta_batch_size": 2} if algorithm is PEARL else {}
    elif algorithm not in (A2C, IMPALA):
        defaults |= {"learning_starts": 16, "batch_size": 8, "buffer_size": 1000}
    defaults |= {"n_steps": 8} if algorithm in (IMPALA, ACER) else {}
    return algorithm("MlpPolicy", env or task_for(algorithm), **defaults | arguments)


class Counter(gym.Env):
    """Counts its steps from 0, with a reward of 1 for each. `shape` turns a count into what it returns."""

    def __init__(self, length=3, truncates=False, shape=None, space=None, actions=None):
        self.observation_space = space or spaces.Box(0, 100, (1,))
        self.action_space = actions or spaces.Discrete(2)
        self.length, self.truncates = length, truncates
        self.shape = shape or (lambda count: np.array([count], dtype=np.float32))
        self.actions, self.seeds = [], []

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        self.seeds.append(seed)
        return self.shape(0), {}

    def step(self, action):
        self.count += 1
        self.actions.append(action)
        over = self.count == self.length
        ends = over and not self.truncates, over and self.truncates
        return self.shape(self.count), 1.0, *ends, {}


class PointGoal(gym.Env):
    """A task of the built-in PointGoals-v0."""

    observation_space, action_space = spaces.Box(-2, 2, (2,)), spaces.Box(-1, 1, (2,))

    def __init__(self, goal):
        self.goal = np.float32(goal)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = np.zeros(2, np.float32), 0
        return self.position, {}

    def step(self, action):
        self.position, self.steps = (self.position + 0.1 * action).clip(-2, 2), self.steps + 1
        distance = float(np.linalg.norm(self.position - self.goal))
        return self.position, -distance, False, self.steps == 30, {"is_success": distance < 0.15}


def point_goals(task=None):
    return MultiTask(map(PointGoal, [(1, 0), (0, 1), (-1, 0), (0, -1)]), only=task)


gym.register("PointGoals-v0", point_goals)


class PointNavigation(PointGoal):
    """The family of the built-in PointNavigation-v0, with episodes of five steps."""

    is_simulator = True

    def __init__(self, angle=None):
        self.angle = angle

    def draw_task(self):
        angle = self.np_random.uniform(0, 2 * np.pi) if self.angle is None else self.angle
        self.goal = np.float32([np.cos(angle), np.sin(angle)])

    def step(self, action):
        obs, reward, *_ = super().step(action)
        return obs, reward, False, self.steps == 5, {"is_success": reward > -0.2}


class Coin(gym.Env):
    """One step that pays 1 for the task's side. It hands over its state, and is never replayed."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def draw_task(self):
        self.side = int(self.np_random.integers(2))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([self.np_random.random()]), {}

    def step(self, action):
        return np.float32([0]), float(action == self.side), True, False, {}

    def get_resume_state(self):
        return self.side

    def set_resume_state(self, state):
        self.side = state


gym.register("Bandits-v0", lambda: Trials(Coin(), 6))
gym.register("PointNavigation-v0", lambda angle=None: Trials(PointNavigation(angle), 4))
gym.register("PointFamily-v0", PointNavigation)


class Rows(KVWriter):
    def __init__(self):
        self.rows = []

    def write(self, key_values, key_excluded, step=0):
        self.rows.append({"step": step, **key_values})

    def close(self):
        pass


def logged(model):
    rows = Rows()
    model.set_logger(Logger(None, [rows]))
    return rows.rows


class EachStep(BaseCallback):
    """Calls a function of itself after each step, which stops training by returning False."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def _on_step(self):
        return self.function(self) is not False


def totals(model):
    """The return and the length of each recent episode."""
    return [{key: info[key] for key in "rl"} for info in model.ep_info_buffer]


def stored(model, key=lambda obs: obs):
    """Each distinct transition in a model's buffer, as (obs, next obs, reward, discount)."""
    batch = model.replay_buffer.sample(2000)
    firsts = (key(obs).reshape(2000, -1)[:, 0] for obs in (batch.obs, batch.next_obs))
    columns = (column.tolist() for column in (*firsts, batch.rewards, batch.discounts))
    return sorted(set(zip(*columns, strict=True)))
