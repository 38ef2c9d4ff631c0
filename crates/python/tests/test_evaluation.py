"""`evaluate_policy`."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from test_vec_env import Counter, Painter, counters, gymnasium_vector
from tolman.common.evaluation import evaluate_policy
from tolman.common.monitor import Monitor
from tolman.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

episodes = partial(evaluate_policy, return_episode_rewards=True, warn=False)


class Idle:
    """Always takes the action 0, and notes what it is told."""

    def __init__(self):
        self.calls = []

    def predict(self, obs, state=None, episode_start=None, deterministic=False):
        self.calls.append((obs.tolist(), state, episode_start.tolist(), deterministic))
        return np.zeros(len(obs), int), len(self.calls)


@pytest.mark.parametrize("outer", [lambda env: env, VecMonitor, partial(VecFrameStack, n_stack=2)])
def test_rewards_are_raw_and_statistics_stay(outer):
    normalizer = VecNormalize(DummyVecEnv(counters(3, reward=100.0)))
    assert evaluate_policy(Idle(), outer(normalizer), 2, warn=False) == (300, 0)
    assert (normalizer.training, normalizer.obs_rms.count) == (True, 1e-4)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_environment_has_a_fixed_share(mode):
    env = gymnasium_vector(counters(1, 2, 9), mode)
    returns, lengths = episodes(Idle(), env, 7)
    assert sorted(returns) == sorted(lengths) == [1, 1, 2, 2, 9, 9, 9]
    assert episodes(Idle(), env, 1) == ([9], [9])


def test_the_monitors_episodes_count():
    class Lives(gym.Wrapper):
        """Hides the rewards, and reports an end at every step."""

        is_over = True

        def reset(self, **arguments):
            return self.env.reset(**arguments) if self.is_over else (np.zeros(1), {})

        def step(self, action):
            obs, _, self.is_over, _, info = self.env.step(action)
            return obs, 0.0, True, False, info

    assert episodes(Idle(), Lives(Monitor(Counter(3, 2.0))), 2) == ([6, 6], [3, 3])
    with pytest.warns(UserWarning, match="no Monitor"):
        evaluate_policy(Idle(), Counter())


def test_the_model_is_told_its_state_and_where_episodes_start():
    episodes(model := Idle(), gymnasium_vector(counters(2), AutoresetMode.NEXT_STEP), 2)
    assert model.calls == [
        ([[0]], None, [True], True),
        ([[1]], 1, [False], True),
        ([[2]], 2, [True], True),
        ([[0]], 3, [True], True),
        ([[1]], 4, [False], True),
    ]


def test_a_model_may_strip_wrappers():
    model = Idle()
    model._unwrap = lambda env: env.venv
    episodes(model, VecFrameStack(DummyVecEnv(counters(2)), 4), 1)
    assert [call[0] for call in model.calls] == [[[0]], [[1]]]


def test_the_callback_sees_each_counted_step():
    seen, names = [], {"observations", "actions", "env", "model", "reward"}

    def callback(step, _globals):
        seen.append((step["i"], step["info"]["count"], step["done"], names <= step.keys()))

    episodes(Idle(), DummyVecEnv(counters(1, 2)), 2, callback=callback)
    assert seen == [(0, 1, True, True), (1, 1, False, True), (1, 2, True, True)]


def test_rendering_and_limits():
    episodes(Idle(), env := Painter(0, "human"), 1, render=True, reward_threshold=2.9)
    assert env.drawn == 3
    with pytest.raises(AssertionError, match=r"3\.00 is not above 3\.00"):
        episodes(Idle(), Counter(), reward_threshold=3)
    with pytest.raises(ValueError, match="n_eval_episodes"):
        episodes(Idle(), Counter(), 0)
