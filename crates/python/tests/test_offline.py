"""Data sets, offline algorithms, demonstrations and starting from a clone."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from tolman import ARS, BC, CQL, DQN, IQL, PPO, SAC, TD3BC, Dataset, Policy, RecurrentPPO
from tolman.common.callbacks import EvalCallback
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.monitor import Monitor
from tolman.common.vec_env import VecFrameStack

SMALL = {"seed": 0, "batch_size": 16, "policy_kwargs": {"net_arch": [8]}}


def record(name, act, count):
    env, episodes = gym.make(name), []
    for seed in range(count):
        seen, actions, rewards, is_over = [env.reset(seed=seed)[0]], [], [], False
        while not is_over:
            actions.append(act(seen[-1]))
            obs, reward, terminated, truncated, _ = env.step(actions[-1])
            seen.append(obs)
            rewards.append(reward)
            is_over = terminated or truncated
        episodes.append(
            {"observations": seen, "actions": actions, "rewards": rewards, "terminated": terminated}
        )
    return episodes, env.observation_space, env.action_space


@pytest.fixture(scope="module")
def swings():
    return Dataset.from_episodes(*record("Pendulum-v1", lambda obs: np.tanh(obs[2:]), 3))


def test_episodes_come_back_with_their_numbers_from_every_form(tmp_path):
    space = spaces.Dict(seen=spaces.Box(-9, 9, (2,)), mode=spaces.Discrete(3, start=1))
    seen = {"seen": np.arange(6.0).reshape(3, 2), "mode": np.array([1, 3, 2])}
    episode = {"observations": seen, "actions": [1, 0], "rewards": [0.5, 2], "terminated": True}
    cut = episode | {"terminated": False}
    data = Dataset.from_episodes(iter([episode, cut]), space, spaces.Discrete(2))
    data.save(tmp_path / "own")
    data.save_minari(tmp_path / "theirs-v0")
    np.testing.assert_equal(list(pickle.loads(pickle.dumps(data[1:]))), [cut])
    for one in data, Dataset.load(tmp_path / "own.tolman"), Dataset.load(tmp_path / "theirs-v0"):
        assert (len(one), one.total_steps, one.observation_space) == (2, 4, space)
        np.testing.assert_equal(
            [list(one), one[-1], one.returns], [[episode, cut], cut, [2.5, 2.5]]
        )


def test_a_log_takes_its_columns_and_an_environments_spaces(tmp_path):
    (path := tmp_path / "log.csv").write_text("run;a;b;c;u\n1;0,5;0;1;0,25\n1;1;0;1;-3\n")
    columns = {"observations": ["a", "b", "c"], "actions": ["u"], "episode": "run"}
    assert Dataset.load(path, **columns).action_space == spaces.Box(-3, 0.25, (1,))
    with pytest.raises(ValueError, match="line 3"):
        Dataset.load(path, gym.make("Pendulum-v1"), **columns)
    with pytest.raises(FileNotFoundError):
        Dataset.load(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": [[0.0], [0.0]]}, "`observations` of episode 1"),
        ({"actions": [[0.0], [1.5]]}, "episode 1: step 1: the action is out of bounds"),
        ({"rewards": [np.nan, 0]}, "episode 1: step 0: reward"),
        ({"terminated": [False, True]}, "one bool"),
    ],
)
def test_a_bad_episode_is_named(change, message):
    good = {"observations": np.zeros((3, 1)), "actions": np.zeros((2, 1)), "rewards": [0, 0]}
    good["terminated"], box = False, spaces.Box(-1, 1, (1,))
    with pytest.raises(ValueError, match=message):
        Dataset.from_episodes([good, good | change], box, box)


def test_a_clone_of_a_balancing_rule_balances(tmp_path):
    rule = record("CartPole-v1", lambda obs: int(obs @ [0.1, 0.5, 10, 2] > 0), 10)
    clone = BC("MlpPolicy", Dataset.from_episodes(*rule), 0.01, **SMALL)
    env = Monitor(gym.make("CartPole-v1"))
    callback = EvalCallback(env, eval_freq=300, n_eval_episodes=2, verbose=0)
    assert clone.learn(600, callback).num_timesteps == 600
    assert callback.last_mean_reward > 400 and evaluate_policy(clone, env, 2)[0] > 400
    clone.policy.save(tmp_path / "clone")
    leaning = np.float32([[0, 0, -0.05, -0.3], [0, 0, 0.05, 0.3]])
    for policy in clone, Policy.load(tmp_path / "clone"):
        assert policy.predict(leaning, deterministic=True)[0].tolist() == [0, 1]

    tuned = DQN("MlpPolicy", "CartPole-v1", init=clone, seed=0).learn(300)
    assert tuned.exploration_rate < 0.03 and evaluate_policy(tuned, env, 2)[0] > 400


@pytest.mark.parametrize("algorithm", [BC, TD3BC, IQL, CQL])
def test_a_saved_model_goes_on_exactly_once_it_has_its_data_again(algorithm, swings, tmp_path):
    whole = algorithm("MlpPolicy", swings, **SMALL).learn(12)
    algorithm("MlpPolicy", swings, **SMALL).learn(5).save(tmp_path / "part")
    with pytest.raises(ValueError, match="has been given none"):
        algorithm.load(tmp_path / "part").learn(1)
    resumed = algorithm.load(tmp_path / "part", swings).learn(7, reset_num_timesteps=False)
    assert resumed.policy.weights_hash() == whole.policy.weights_hash()
    other = algorithm("MlpPolicy", swings, **SMALL)
    other.policy.load_state_dict(whole.policy.state_dict())
    assert other.policy.weights_hash() == whole.policy.weights_hash()
    resumed.learning_rate = 0.0
    seen = swings[0]["observations"]
    np.testing.assert_equal(
        *(one.predict(seen, deterministic=True) for one in (resumed.learn(3), whole))
    )


def test_demonstrations_change_what_is_learned_and_are_not_forgotten_in_silence(swings, tmp_path):
    plain, shown = (
        SAC("MlpPolicy", "Pendulum-v1", demonstrations=data, **SMALL).learn(110)
        for data in (None, swings)
    )
    assert plain.policy.weights_hash() != shown.policy.weights_hash()
    shown.save(tmp_path / "shown")
    with pytest.raises(ValueError, match="needs them again"):
        SAC.load(tmp_path / "shown", "Pendulum-v1").learn(1)
    assert SAC.load(tmp_path / "shown", "Pendulum-v1", demonstrations=swings).learn(1)
    with pytest.raises(ValueError, match="clone them with bc"):
        PPO("MlpPolicy", "Pendulum-v1", demonstrations=swings)


def test_a_model_takes_a_clone_safely_by_either_way(swings, tmp_path):
    clone = BC("MlpPolicy", swings, **SMALL).learn(20)
    clone.save(tmp_path / "clone")
    late = SAC("MlpPolicy", gym.make("Pendulum-v1"), batch_size=8, seed=0)
    late.set_parameters(tmp_path / "clone")
    seen = swings[0]["observations"]
    for model in late, SAC("MlpPolicy", "Pendulum-v1", batch_size=8, init=clone.policy):
        assert model.learn(130).fine_tuning["critic_warmup"] > 30
        actions = [one.predict(seen, deterministic=True)[0] for one in (model, clone)]
        np.testing.assert_allclose(*actions, atol=1e-6)


def test_a_clone_brings_its_memory_and_its_raw_observations_but_no_other_stack(swings):
    clone = BC("MlpPolicy", swings, policy_kwargs={"net_arch": [8], "memory": {"size": 3}})
    seen = swings[0]["observations"][:4]
    for algorithm, name in (RecurrentPPO, "MlpLstmPolicy"), (ARS, "MlpPolicy"):
        model = algorithm(name, "Pendulum-v1", init=clone)
        actions = [one.predict(seen, None, deterministic=True)[0] for one in (model, clone)]
        np.testing.assert_allclose(*actions, atol=1e-6)
    with pytest.raises(ValueError, match="stacks 2 frames"):
        PPO("MlpPolicy", VecFrameStack(make_vec_env("Pendulum-v1"), 2), init=clone)
    with pytest.raises(ValueError, match="from `init`: it was cloned with actions in"):
        PPO("MlpPolicy", gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -9, 9), init=clone)
