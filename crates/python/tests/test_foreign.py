"""What trains in SB3 trains here, and what cannot is named."""

import sys
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from support import Counter, small
from tolman import DQN, PPO
from tolman.buffers import ReplayBuffer
from tolman.common.env_checker import check_env
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import VecEnv, VecMonitor, VecNormalize


class Arena:
    """A vector as game engines make them: no seed, no last observations, and no infos."""

    num_envs, observation_space, action_space = 2, spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def reset(self):
        self.t = 0
        return np.zeros((2, 1))

    def step(self, actions):
        self.t = (self.t + 1) % 4
        return np.full((2, 1), self.t), np.ones(2), np.full(2, self.t == 0), []

    def seed(self, seed):
        raise NotImplementedError


@pytest.mark.parametrize("wrap", [lambda env: env, VecMonitor, VecNormalize])
@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_a_game_engines_vector_trains(algorithm, wrap):
    model = small(algorithm, wrap(Arena())).learn(64)
    assert [info["r"] for info in model.ep_info_buffer] == [4] * 16


def test_a_vector_may_answer_for_its_environments_itself():
    class Own(VecEnv):
        reset, step_wait = Arena.reset, lambda self: Arena.step(self, None)

        def get_attr(self, name, indices=None):
            return [getattr(self, name)] * 2

    env = Own(2, Arena.observation_space, Arena.action_space)
    assert (env.metadata, small(PPO, env).learn(32).ep_info_buffer[-1]["r"]) == ({}, 4)


def test_a_row_of_a_data_frame_is_an_observation():
    table = pd.DataFrame({"price": [1.5, 2.5, 3.5, 4.5], "volume": 7, "open": True})
    env = Counter(shape=lambda count: table.iloc[count], space=spaces.Box(0, 9, (3,)))
    batch = small(DQN, env).learn(8).replay_buffer.sample(99)
    assert np.unique(batch.obs, axis=0).tolist() == [[price, 7, 1] for price in (1.5, 2.5, 3.5)]


def test_an_offset_that_float32_cannot_carry_is_refused():
    def clock(start, tick):
        space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        return Counter(99, shape=lambda count: np.array([start + tick * count]), space=space)

    with pytest.raises(ValueError, match="element 0 .* float32 cannot tell apart"):
        small(PPO, clock(1.7e9, 1)).learn(64)
    for start, tick in [(1.7e9, 3601), (1.0, 1e-12), (1e9 + 0.5, 0)]:
        assert small(PPO, clock(start, tick)).learn(64).num_timesteps == 64


def test_vec_normalize_around_images_scales_only_the_rewards():
    image = spaces.Box(0, 255, (4, 4, 1), np.uint8)
    env = VecNormalize(make_vec_env(lambda: Counter(shape=lambda _: image.high, space=image)))
    model = small(PPO, env).learn(16)
    assert model.predict(image.low)[0] in (0, 1) and env.ret_rms.count > 16


def test_masks_that_are_no_method_do_not_trouble_a_plain_model():
    env = Counter(truncates=True)
    env.action_masks = np.ones(2)
    assert small(PPO, env).learn(16).num_timesteps == 16


class OldStep(Counter):
    def step(self, action):
        return self.shape(0), 0.0, False, {}


class OldReset(Counter):
    def reset(self):
        return self.shape(0)


class BareReset(Counter):
    def reset(self, seed=None, options=None):
        return self.shape(0)


@pytest.mark.parametrize("old", [OldStep, OldReset, BareReset])
def test_the_old_gym_api_is_named(old):
    with pytest.raises(TypeError, match="old Gym API"):
        small(PPO, old()).learn(16)
    with pytest.raises(AssertionError, match="old Gym API"):
        check_env(old())


def test_sb3s_order_of_arguments_for_add_is_named():
    env = gym.make("CartPole-v1")
    obs, _ = env.reset()
    with pytest.raises(TypeError, match="SB3's"):
        ReplayBuffer(9, env.observation_space, env.action_space).add(obs, obs, 0, 1.0, False, [{}])


def test_the_checker_finds_keys_outside_the_space():
    space = spaces.Dict({"arm": spaces.Dict({"angle": spaces.Discrete(9)})})
    env = Counter(shape=lambda count: {"arm": {"angle": count, "speed": 0}}, space=space)
    with pytest.raises(AssertionError, match="arm.speed"):
        check_env(env)


class TheirNormalize:
    """As much of SB3's `VecNormalize` as the tests need: it divides rewards by 10."""

    training = norm_obs = norm_reward = True
    norm_obs_keys = None

    def __init__(self, venv):
        self.venv, self.num_envs = venv, venv.num_envs
        self.observation_space, self.action_space = venv.observation_space, venv.action_space
        self.obs_rms = SimpleNamespace(mean=np.zeros(1), var=np.ones(1), count=1e-4)

    def normalize_obs(self, obs):
        return (obs - self.obs_rms.mean) / np.sqrt(self.obs_rms.var + 1e-8)

    def reset(self):
        self.old_obs = self.venv.reset()
        return self.normalize_obs(self.old_obs)

    def step(self, actions):
        self.old_obs, rewards, dones, infos = self.venv.step(actions)
        return self.normalize_obs(self.old_obs), rewards / 10, dones, infos


def test_sb3s_normaliser_is_taken_over_and_kept_up_to_date(monkeypatch):
    module = SimpleNamespace(VecNormalize=TheirNormalize)
    monkeypatch.setitem(sys.modules, "stable_baselines3.common.vec_env.vec_normalize", module)
    model = small(PPO, env := TheirNormalize(Arena())).learn(32)
    # Each environment has seen 0, 1, 2 and 3 four times, and one more 0.
    assert (env.obs_rms.count, env.obs_rms.mean.item()) == pytest.approx((34, 24 / 17), abs=1e-3)
    assert evaluate_policy(model, env, 2) == (4, 0)
    assert model.predict_values(env.reset()) == pytest.approx(
        model.predict_values(np.zeros((2, 1)), normalized=False), abs=1e-6
    )


def test_sb3s_monitor_counts_as_one(monkeypatch):
    class TheirMonitor(gym.Wrapper):
        total_steps = 0

        def step(self, action):
            *outcome, info = super().step(action)
            return *outcome, {**info, "episode": {"r": 30, "l": 3}}

    module = SimpleNamespace(Monitor=TheirMonitor)
    monkeypatch.setitem(sys.modules, "stable_baselines3.common.monitor", module)
    assert evaluate_policy(small(PPO, Counter()), TheirMonitor(Counter()), 1) == (30, 0)
