"""What environments may look like and return."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from support import Counter, EachStep, small, stored, totals
from tolman import DQN, PPO, SAC, HerReplayBuffer
from tolman.common.env_checker import check_env
from tolman.common.env_util import make_vec_env
from tolman.common.envs import BitFlippingEnv
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper

# Three steps that count from 0, with gamma 0.5.
TRUNCATED = [(0, 1, 1, 0.5), (1, 2, 1, 0.5), (2, 3, 1, 0.5)]
TERMINATED = [*TRUNCATED[:2], (2, 3, 1, 0)]
SHARED = np.zeros(1)


def reused(count):
    SHARED[0] = count
    return SHARED


def unaligned(count):
    array = np.zeros(5, np.uint8)[1:].view(np.float32)
    array[0] = count
    return array


@pytest.mark.parametrize(
    "shape",
    [
        lambda count: np.array([count], np.float64),
        lambda count: np.array([count], np.float16),
        lambda count: np.array([count], ">f4"),
        lambda count: np.array([[count]], np.int32),
        lambda count: [count],
        lambda count: (float(count),),
        float,
        np.float32,
        reused,
        unaligned,
    ],
)
def test_observations_come_in_any_form(shape):
    envs = make_vec_env(lambda: Counter(truncates=True, shape=shape), 2)
    assert stored(small(DQN, envs, gamma=0.5).learn(24)) == TRUNCATED


@pytest.mark.parametrize("arrange", [np.asfortranarray, lambda x: x[::-1].copy()[::-1]])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_arrays_that_are_not_contiguous_keep_their_order(arrange, dtype):
    grid = np.arange(6, dtype=dtype).reshape(2, 3)
    env = Counter(shape=lambda _: arrange(grid), space=spaces.Box(0, 9, (2, 3), dtype))
    assert (small(DQN, env).learn(4).replay_buffer.sample(1).obs[0] == grid).all()


@pytest.mark.parametrize("reward", [2, np.float32(2), np.int8(2), np.array(2.0), np.array([2.0])])
def test_rewards_and_flags_come_in_any_form(reward):
    class Odd(Counter):
        def step(self, action):
            obs, _, over, _, info = super().step(action)
            return obs, reward, np.bool_(over), int(over), info

    # Termination wins a tie.
    expected = [(obs, next_obs, 2, discount) for obs, next_obs, _, discount in TERMINATED]
    assert stored(small(DQN, Odd(), gamma=0.5).learn(12)) == expected


def test_every_kind_of_space_goes_in_and_comes_out():
    space = spaces.Dict(
        {
            "z": spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary((2, 2))]),
            "real": spaces.Box(-1, 1, (2,), np.float64),
            "whole": spaces.Box(-5, 5, (), np.int16),
            "choices": spaces.MultiDiscrete([[2, 3], [4, 5]]),
        }
    )
    env = Counter(shape=lambda _: space.sample(), space=space, actions=space)
    model = small(PPO, env).learn(32)
    assert all(action in space for action in env.actions)
    assert env.actions[0]["real"].dtype == np.float64
    assert model.predict(space.sample())[0] in space


def test_a_discrete_environment_gets_actions_that_it_can_look_up():
    assert small(DQN, "FrozenLake-v1").learn(32).num_timesteps == 32


def truncating():
    return Counter(truncates=True)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize(("make", "expected"), [(Counter, TERMINATED), (truncating, TRUNCATED)])
def test_no_auto_reset_mode_stores_or_counts_a_filler(mode, vector, make, expected):
    envs = vector([make] * 2, autoreset_mode=mode)
    model = small(DQN, envs, gamma=0.5, train_freq=1).learn(24)
    assert stored(model) == expected
    assert model.num_timesteps == len(model.replay_buffer) == 24
    assert totals(model) == [{"r": 3, "l": 3}] * 8
    assert totals(small(PPO, envs).learn(64))[-1] == {"r": 3, "l": 3}
    envs.close()


def test_subprocesses_and_wrappers_give_the_same_run():
    def trained(envs):
        weights = small(PPO, envs).learn(600).policy.weights_hash()
        envs.close()
        return weights

    plain = trained(make_vec_env("Pendulum-v1", 2))
    assert trained(make_vec_env("Pendulum-v1", 2, vec_env_cls=SubprocVecEnv)) == plain
    assert trained(VecEnvWrapper(make_vec_env("Pendulum-v1", 2))) == plain


def test_a_vector_need_not_say_whether_it_has_monitors():
    class Silent(DummyVecEnv):
        def env_is_wrapped(self, wrapper_class, indices=None):
            raise NotImplementedError

    assert totals(small(PPO, Silent([Counter])).learn(16)) == [{"r": 3, "l": 3}] * 5


def test_a_native_vector_trains():
    envs = gym.make_vec("CartPole-v1", 4, vectorization_mode="vector_entry_point")
    episodes = small(PPO, envs).learn(500).ep_info_buffer
    assert episodes and all(episode["r"] == episode["l"] > 7 for episode in episodes)


@pytest.mark.parametrize("env", ["CartPole-v1", "tolman:CartPole-v1"])
def test_a_callback_sees_each_step(env):
    steps = []
    small(PPO, make_vec_env(env, 2)).learn(
        128, EachStep(lambda self: steps.append({**self.locals}))
    )
    assert len(steps) == 64
    assert [steps[0][name].shape for name in ("actions", "rewards", "dones", "new_obs")] == [
        (2,),
        (2,),
        (2,),
        (2, 4),
    ]
    first = next(index for index, step in enumerate(steps) if step["dones"][1])
    info = steps[first]["infos"][1]
    assert info["episode"]["l"] == first + 1
    assert abs(info["terminal_observation"][2]) > 0.2 > abs(steps[first]["new_obs"][1, 2])


def test_moving_the_environments_between_calls_starts_new_episodes():
    model = small(DQN, Counter(length=50), gamma=0.5, train_freq=1).learn(2)
    model.get_env().step([0])
    model.learn(1, reset_num_timesteps=False)
    assert stored(model) == TRUNCATED[:2]


def test_an_environment_can_ask_the_model_that_it_trains():
    seen = []

    class SelfPlay(Counter):
        def step(self, action):
            model.predict(self.shape(self.count))
            seen.append((model.num_timesteps, model.policy.weights_hash()))
            with pytest.raises(RuntimeError, match="middle of a step"):
                model.get_parameters()
            return super().step(action)

    model = small(PPO, SelfPlay())
    model.learn(32)
    assert [steps for steps, _ in seen] == list(range(32))
    assert len({weights for _, weights in seen}) == 2


def test_set_env_needs_the_same_spaces_and_number():
    model, other = small(PPO, Counter()), Counter()
    with pytest.raises(ValueError, match="n_envs cannot change"):
        model.set_env(make_vec_env(Counter, 2))
    with pytest.raises(ValueError, match="observation space"):
        model.set_env("CartPole-v1")
    model.set_env(other)
    model.learn(16)
    assert len(other.actions) == 16


@pytest.mark.parametrize("vector", [DummyVecEnv, SubprocVecEnv])
def test_hindsight_learns_to_flip_bits(vector):
    envs = make_vec_env(lambda: BitFlippingEnv(8, max_steps=8), 2, vec_env_cls=vector)
    model = DQN(
        "MultiInputPolicy",
        envs,
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs={"n_sampled_goal": 4, "goal_selection_strategy": "future"},
        learning_rate=2e-3,
        gamma=0.9,
        batch_size=128,
        train_freq=1,
        target_update_interval=300,
        seed=0,
    ).learn(10_000)
    _, lengths = evaluate_policy(model, envs, 50, return_episode_rewards=True)
    # Random play takes all 8 steps nearly always, and perfect play 4 on average.
    assert np.mean(lengths) < 5.5
    envs.close()


def test_hindsight_needs_compute_reward():
    space = spaces.Dict({key: spaces.Box(0, 1, (1,)) for key in ("achieved_goal", "desired_goal")})
    with pytest.raises(ValueError, match="compute_reward"):
        small(
            SAC,
            Counter(space=space, actions=space["desired_goal"]),
            replay_buffer_class=HerReplayBuffer,
        )


def test_the_checker_passes_sound_environments():
    check_env(gym.make("CartPole-v1"))
    check_env(BitFlippingEnv(4))
    with pytest.warns(UserWarning, match="RescaleAction"):
        check_env(gym.make("Pendulum-v1"))


class OldStep(Counter):
    def step(self, action):
        return super().step(action)[:4]


class NoSeed(Counter):
    def reset(self):
        return super().reset()


class WrongGoal(BitFlippingEnv):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + 1, *rest


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Counter(shape=lambda count: [-count]), "outside its space"),
        (Counter(shape=lambda count: [np.nan]), "not finite"),
        (Counter(shape=lambda count: [0, 0]), r"shape \(2,\)"),
        (OldStep(), "terminated, truncated"),
        (NoSeed(), "seed"),
        (WrongGoal(4), "compute_reward"),
        ("CartPole-v1", "gymnasium.Env"),
    ],
)
def test_the_checker_names_the_fault(env, message):
    with pytest.raises((AssertionError, ValueError), match=message):
        check_env(env)
