"""The multi-task wrapper, and task-embedding PPO."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import Counter, logged, point_goals, small
from tolman import DQN, PPO, TEPPO, HerReplayBuffer
from tolman.common.env_util import make_vec_env
from tolman.common.envs import BitFlippingEnv
from tolman.common.monitor import Monitor
from tolman.common.wrappers import ActionMasker, MultiTask

KEYED = {"space": spaces.Dict(a=spaces.Discrete(9)), "shape": lambda count: {"a": count}}


def results(env, steps):
    """What training logs about episodes."""
    model = small(PPO, env, n_steps=steps)
    rows = logged(model)
    model.learn(1)
    return {key: value for key, value in rows[0].items() if key.startswith("rollout/")}


@pytest.mark.parametrize("task", range(4))
def test_observations_and_logs_are_those_of_rust(task):
    ours, rust = (
        make_vec_env(name, env_kwargs={"task": task})
        for name in ("PointGoals-v0", "tolman:PointGoals-v0")
    )
    assert ours.observation_space == rust.observation_space
    for envs in (ours, rust):
        envs.reset()
        obs = envs.step(np.float32([[1, -1]]))[0]
        assert (obs["task"], *obs["observation"]) == (task, pytest.approx([0.1, -0.1]))
    expected = results(rust, 60)
    assert f"rollout/task_{task}/success_rate" in expected
    assert results(ours, 60) == pytest.approx(expected, rel=1e-5)


def test_each_task_has_its_own_results_and_a_monitors_score_counts():
    class Reports(Counter):
        def step(self, action):
            return *super().step(action)[:4], {"coins": self.length, "ep_len_mean": 0, "id": "a"}

    tasks = [gym.wrappers.TransformReward(Monitor(Reports(n)), lambda r: -r) for n in (2, 5)]
    found = {key: value for key, value in results(MultiTask(tasks), 100).items() if "task" in key}
    assert found == {
        f"rollout/task_{task}/{name}": length
        for task, length in enumerate((2, 5))
        for name in ("ep_rew_mean", "ep_len_mean", "coins")
    }


def test_a_seed_fixes_the_draws_and_reaches_each_task_once():
    def run(seed):
        env = MultiTask(Counter(**KEYED) for _ in range(3))
        draws = [env.reset(seed=None if i else seed)[0] for i in range(600)]
        assert all(obs in env.observation_space for obs in draws)
        assert [set(task.seeds[1:]) for task in env.tasks] == [{None}] * 3
        return [obs["task"] for obs in draws], {task.seeds[0] for task in env.tasks}

    draws, seeds = run(0)
    assert (draws, seeds) == run(0) and draws != run(1)[0]
    assert len((seeds | run(1)[1]) - {None}) == 6
    assert np.bincount(draws) == pytest.approx([200] * 3, abs=50)


def test_masks_are_the_present_tasks_and_attributes_reach_all():
    tasks = [ActionMasker(Counter(), lambda _, own=own: [own == 0, own == 1]) for own in (0, 1)]
    envs = make_vec_env(lambda: MultiTask(tasks))
    envs.set_attr("length", 2)
    model = small(PPO, envs, use_masks=True).learn(64)
    assert [set(map(int, task.unwrapped.actions)) for task in tasks] == [{0}, {1}]
    assert {episode["l"] for episode in model.ep_info_buffer} == {2}


def test_hindsight_needs_to_know_whose_reward_it_is():
    def learn(only):
        env = MultiTask([BitFlippingEnv(3), BitFlippingEnv(3)], only)
        small(DQN, env, replay_buffer_class=HerReplayBuffer).learn(64)

    learn(1)
    with pytest.raises(ValueError, match="not told the task"):
        learn(None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[]], "at least one"),
        ([["CartPole-v1"]], "gymnasium.Env"),
        ([[Counter(), Counter(**KEYED)]], "1 has the observation space"),
        ([[Counter(), Counter(actions=spaces.Discrete(3))]], "1 has the action space"),
        ([[point_goals()]], "adds the key 'task'"),
        ([[Counter(), Monitor(Counter())]], "all or to none"),
        ([[Counter(), Counter()], 2], "from 0 to 1"),
    ],
)
def test_tasks_that_do_not_fit_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MultiTask(*arguments)


def test_the_embeddings_settings_are_attributes(tmp_path):
    model = small(TEPPO, latent_length=3, inference_net_arch=[5])
    model.inference_ce_coef = 0.5
    with pytest.raises(ValueError, match="other networks"):
        model.latent_length = 2
    model.save(tmp_path / "model")
    for one in (model, TEPPO.load(tmp_path / "model")):
        assert (one.latent_length, one.inference_net_arch, one.inference_ce_coef) == (3, [5], 0.5)
    rows = logged(model)
    assert model.learn(16).get_parameters()["policy"]["actor.0.weight"].shape == (2 + 3, 8)
    assert "train/task_accuracy" in rows[0]
    with pytest.raises(ValueError, match="saved by TE-PPO"):
        PPO.load(tmp_path / "model")
