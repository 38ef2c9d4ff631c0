"""PettingZoo environments whose every step is known. An observation is the time and a random walk."""

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv


class Toy:
    """With `masked`, the infos allow only the action `time % 3`, and any other is an error."""

    state_space = gym.spaces.Box(0, 9, (1,))

    def __init__(self, masked=False, drift=0.0, render_mode=None):
        print("noise from the simulator")
        self.masked, self.drift, self.render_mode = masked, drift, render_mode
        self.metadata = {"render_fps": 5}

    def observation_space(self, agent):
        return gym.spaces.Box(-99, 99, (2,))

    def action_space(self, agent):
        return gym.spaces.Discrete(3)

    def start(self, seed):
        assert 0 <= seed < 2**31
        self.time, self.rng, self.place = 0, np.random.default_rng(seed), self.drift

    def move(self, actions):
        assert not self.masked or set(actions) == {self.time % 3}, "the mask was not obeyed"
        self.time += 1
        self.place += self.rng.normal() + sum(actions) / 10

    def view(self):
        return np.array([self.time, self.place], np.float32)

    def info(self):
        return {"action_mask": np.eye(3, dtype=np.int8)[self.time % 3]} if self.masked else {}

    def state(self):
        return np.array([self.time], np.float32)

    def render(self):
        picture = np.full((4, 6, 3), 40 * self.time, np.uint8)
        return f"the time is {self.time}" if self.render_mode == "ansi" else picture


class Relay(Toy, AECEnv):
    """The move at time t pays 2**t to all who are there.

    Agent 2 joins at time 2. Agent 0 is terminated at time 3, and leaves 100 to agent 1. At time 6,
    agent 1 is terminated and agent 2 truncated.
    """

    possible_agents = (0, 1, 2)
    TURNS = (0, 1, 0, 2, 1, 2, 1)

    def reset(self, seed=None, options=None):
        self.start(seed)
        self.agents, self.agent_selection = [], 0
        self.rewards, self._cumulative_rewards, self.infos = {}, {}, {}
        self.terminations, self.truncations = {}, {}
        self.join(0)
        self.join(1)

    def join(self, agent):
        self.agents.append(agent)
        self.rewards[agent] = self._cumulative_rewards[agent] = 0
        self.terminations[agent] = self.truncations[agent] = False
        self.infos[agent] = self.info()

    def observe(self, agent):
        assert agent in self.agents
        return self.view()

    def state(self):
        assert self.agents
        return super().state()

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            stale = dict(self.rewards)
            self._was_dead_step(action)
            self.rewards = {one: stale[one] for one in self.agents}
            if agent == 0:
                self._cumulative_rewards[1] += 100
            return
        self._cumulative_rewards[agent] = 0
        self.rewards = dict.fromkeys(self.agents, 2**self.time)
        self._accumulate_rewards()
        self.move([action])
        self.infos = dict.fromkeys(self.agents, self.info())
        if self.time == 2:
            self.join(2)
        elif self.time == 3:
            self.terminations[0] = True
        elif self.time == 6:
            self.terminations[1] = self.truncations[2] = True
        self.agent_selection = self.TURNS[self.time]
        self._deads_step_first()


class Crowd(Toy, ParallelEnv):
    """The step that leads to time t pays 10 * N + t to walker_N.

    walker_2 joins at time 1, and walker_0 is terminated at time 2. At time 4, walker_1 is truncated
    and walker_2 terminated.
    """

    possible_agents = ("walker_0", "walker_1", "walker_2")
    PRESENT = ((0, 1), (0, 1, 2), (1, 2), (1, 2), ())

    def reset(self, seed=None, options=None):
        self.start(seed)
        return self.gather([])

    def gather(self, acted):
        self.agents = [f"walker_{number}" for number in self.PRESENT[self.time]]
        seen = [*acted, *self.agents]
        return dict.fromkeys(seen, self.view()), dict.fromkeys(seen, self.info())

    def step(self, actions):
        assert list(actions) == self.agents
        self.move(actions.values())
        observations, infos = self.gather(actions)
        rewards = {agent: 10 * int(agent[-1]) + self.time for agent in actions}
        left = [agent for agent in actions if agent not in self.agents]
        terminations = {agent: agent in left and agent != "walker_1" for agent in observations}
        truncations = {agent: agent in left and agent == "walker_1" for agent in observations}
        return observations, rewards, terminations, truncations, infos


env = Relay


def parallel_env(**kwargs):
    raise AssertionError("a relay cannot be run in parallel")
