"""Small environments and models for the tests."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from tolman import A2C, DDPG, DQN, PPO, QRDQN, SAC, TD3, TQC
from tolman.common.callbacks import BaseCallback

ALGORITHMS = [PPO, A2C, DQN, QRDQN, TD3, DDPG, SAC, TQC]
OFF_POLICY = ALGORITHMS[2:]


def task_for(algorithm):
    return "CartPole-v1" if issubclass(algorithm, DQN) else "Pendulum-v1"


def small(algorithm, env=None, **arguments):
    """A model that has updated several times after 64 steps."""
    defaults = {"seed": 0, "policy_kwargs": {"net_arch": [8]}}
    if algorithm is PPO:
        defaults |= {"n_steps": 16, "batch_size": 8, "n_epochs": 2}
    elif algorithm is not A2C:
        defaults |= {"learning_starts": 16, "batch_size": 8, "buffer_size": 1000}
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


class EachStep(BaseCallback):
    """Calls a function of itself after each step, which stops training by returning False."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def _on_step(self):
        return self.function(self) is not False


def stored(model, key=lambda obs: obs):
    """Each distinct transition in a model's buffer, as (obs, next obs, reward, discount)."""
    batch = model.replay_buffer.sample(2000)
    firsts = (key(obs).reshape(2000, -1)[:, 0] for obs in (batch.obs, batch.next_obs))
    columns = (column.tolist() for column in (*firsts, batch.rewards, batch.discounts))
    return sorted(set(zip(*columns, strict=True)))
