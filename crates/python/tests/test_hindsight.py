"""Hindsight replay uses the task's own rules."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from tolman import SAC, HerReplayBuffer
from tolman._goals import ask
from tolman.common.env_checker import check_env
from tolman.common.vec_env import SubprocVecEnv


class Walk(gym.Env):
    """Moves 1 a step toward a goal that is too far. Step t costs t, which only `info` tells."""

    keys = ("observation", "achieved_goal", "desired_goal")
    observation_space = spaces.Dict({key: spaces.Box(0, 99, (1,)) for key in keys})
    action_space = spaces.Box(-1, 1, (1,))
    crashes = False

    def observe(self):
        return dict(zip(self.keys, np.float32([[self.t], [self.t], [99]]), strict=True))

    def reset(self, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        info = {"cost": np.float32(self.t), "view": np.zeros(9999)}
        over = self.t == 5
        return self.observe(), -self.t, over and self.crashes, over, info

    def compute_reward(self, achieved, desired, infos):
        return 100.0 * (achieved == desired)[:, 0] - [info["cost"] for info in infos]

    def compute_terminated(self, achieved, desired, infos):
        return (achieved == desired)[:, 0]


class Unbatched(Walk):
    def compute_reward(self, achieved, desired, info):
        return 100.0 * np.array_equal(achieved, desired) - info["cost"]

    def compute_terminated(self, achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) == 0)


class AxisForgotten(Unbatched):
    """For a batch, it gives as many answers as it should, and wrong ones."""

    def compute_terminated(self, achieved, desired, info):
        return np.linalg.norm(achieved - desired) + 0 * achieved[..., 0] == 0


class Crashing(Walk):
    crashes = True


def learner(env):
    options = {"learning_starts": 10, "batch_size": 8, "policy_kwargs": {"net_arch": [4]}}
    options["seed"] = 0
    return SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, gamma=0.5, **options)


@pytest.mark.parametrize("task", [Walk, Unbatched, AxisForgotten, Crashing])
@pytest.mark.parametrize("way", ["direct", "saved", "in a process"])
def test_rewards_see_the_info_and_a_goal_that_is_reached_terminates(tmp_path, task, way):
    model = learner(SubprocVecEnv([task], "fork") if way == "in a process" else task()).learn(20)
    if way == "saved":
        model.save(tmp_path / "model", include=["replay_buffer"])
        model = SAC.load(tmp_path / "model", task())
    batch = model.replay_buffer.sample(300)
    place, goal = (batch.next_obs[key][:, 0] for key in ("achieved_goal", "desired_goal"))
    assert 0 < np.sum(place == goal) < np.sum(goal < 99)
    assert (batch.rewards == 100 * (place == goal) - place).all()
    assert ((batch.discounts == 0) == ((place == goal) | (task.crashes & (place == 5)))).all()
    model.get_env().close()


@pytest.mark.parametrize("gap", [0, 3])
def test_a_rule_for_single_steps_is_found_out_when_all_its_answers_agree(gap):
    achieved = np.arange(4.0)[:, None]
    rule = AxisForgotten().compute_terminated
    answers, took_batch = ask("compute_terminated", rule, achieved, achieved + gap, [{}] * 4)
    assert (answers.tolist(), took_batch) == ([gap == 0] * 4, False)


def test_an_entry_that_was_too_large_to_keep_says_so():
    class Looking(Walk):
        def compute_reward(self, achieved, desired, infos):
            return np.array([np.sum(info["view"]) for info in infos])

    with pytest.raises(TypeError, match=r"did not keep info\['view'\]"):
        learner(Looking()).learn(20)


@pytest.mark.parametrize("task", [Walk, Unbatched])
def test_the_checker_asks_in_the_same_way(task):
    check_env(task(), warn=False)
