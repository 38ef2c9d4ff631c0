"""What callbacks read of a rollout, and their changes to it."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from support import Counter, EachStep, logged, small
from tolman import A2C, DQN, PPO, PQN, TRPO
from tolman.common.callbacks import BaseCallback, CheckpointCallback
from tolman.common.env_util import make_vec_env


class AtEnd(BaseCallback):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.function(self.model.rollout_buffer, self.locals)


def test_the_arrays_follow_their_definitions():
    model = A2C("MlpPolicy", make_vec_env(Counter, 2), n_steps=4, gamma=0.5, gae_lambda=0.8, seed=0)
    steps, ends = [], []

    def note(step):
        buffer, obs = model.rollout_buffer, model.rollout_buffer.observations
        steps.append(buffer.pos)
        assert_allclose(
            step.locals["values"][:, 0], model.policy.values(obs[buffer.pos]), atol=1e-6
        )
        expected = model.policy.log_prob(obs[buffer.pos], step.locals["actions"])
        assert_allclose(step.locals["log_probs"], expected, atol=1e-6)
        assert_equal(buffer.actions[buffer.pos, :, 0], step.locals["actions"])

    def check(buffer, variables):
        ends.append(buffer.observations[:, 0, 0].tolist())
        assert buffer.full and buffer.rewards.tolist() == [[1, 1]] * 4
        assert_equal(buffer.episode_starts, buffer.observations[..., 0] == 0)
        following = model.policy.values(variables["new_obs"])
        assert_allclose(variables["values"][:, 0], following, atol=1e-6)
        later = 0
        for step in reversed(range(4)):
            goes_on = buffer.observations[step, :, 0] < 2
            later = 1 + 0.5 * goes_on * (following + 0.8 * later) - buffer.values[step]
            following = buffer.values[step]
            assert_allclose(buffer.advantages[step], later, atol=1e-6)
        assert_allclose(buffer.returns, buffer.advantages + buffer.values, atol=1e-6)

    model.learn(16, [EachStep(note), AtEnd(check)])
    assert (steps, ends) == ([0, 1, 2, 3] * 2, [[0, 1, 2, 0], [1, 2, 0, 1]])


def test_pqn_learns_pengs_returns():
    envs, losses = make_vec_env(Counter, 2), []
    model = PQN("MlpPolicy", envs, n_steps=4, n_epochs=1, gamma=0.5, q_lambda=0.8, seed=0)
    model.exploration_final_eps = 1

    def work_out(buffer, variables):
        best = later = model.policy.q_values(variables["new_obs"]).max(1)
        errors = []
        for obs, actions in zip(buffer.observations[::-1], buffer.actions[::-1], strict=True):
            later = 1 + 0.5 * (obs[:, 0] < 2) * (0.2 * best + 0.8 * later)
            values = model.policy.q_values(obs)
            errors.append(values[[0, 1], actions[:, 0].astype(int)] - later)
            best = values.max(1)
        losses.append(np.mean(np.square(errors)) / 2)

    rows = logged(model)
    model.learn(24, AtEnd(work_out), log_interval=1)
    assert len(losses) == 3
    assert_allclose([row["train/loss"] for row in rows], losses, rtol=1e-5)


def add_to_rewards(buffer, _):
    buffer.rewards += 2


def add_and_estimate(buffer, variables):
    buffer.rewards[:] += 2
    buffer.compute_returns_and_advantage(variables["values"], variables["dones"])


def add_at_each_step(step):
    buffer = step.locals["rollout_buffer"]
    buffer.rewards[buffer.pos] += 2


@pytest.mark.parametrize("algorithm", [PPO, A2C, TRPO])
def test_a_bonus_counts_as_the_environments_reward_would(algorithm):
    def weights(callback, bonus=0):
        env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: reward + bonus)
        return small(algorithm, env).learn(80, callback).policy.weights_hash()

    expected = weights(None, 2)
    for callback in AtEnd(add_to_rewards), AtEnd(add_and_estimate), EachStep(add_at_each_step):
        assert weights(callback) == expected
    assert weights(AtEnd(lambda buffer, _: buffer.advantages)) == weights(None) != expected


def test_a_bonus_reaches_advantages_that_are_changed_after_it():
    def clip(buffer, _):
        np.clip(buffer.advantages, -5, 5, out=buffer.advantages)

    def read(buffer, _):
        assert buffer.advantages.any()

    def weights(hooks, bonus=0):
        env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: reward + bonus)
        return small(PPO, env).learn(40, [AtEnd(hook) for hook in hooks]).policy.weights_hash()

    expected = weights([clip], 2)
    assert weights([add_to_rewards, clip]) == weights([read, add_to_rewards, clip]) == expected
    with pytest.warns(UserWarning, match="change the rewards first"):
        assert weights([clip, add_to_rewards]) == weights([clip]) != expected


def test_advantages_and_returns_of_a_scripts_own_count():
    def nothing_to_learn(buffer, _):
        buffer.advantages *= 0
        buffer.returns = buffer.values

    model = small(A2C)
    before, rows = model.policy.weights_hash(), logged(model)
    model.learn(10, AtEnd(nothing_to_learn), log_interval=1)
    assert [row["train/policy_loss"] for row in rows] == [0, 0]
    assert max(row["train/value_loss"] for row in rows) < 1e-12
    assert small(A2C).learn(10).policy.weights_hash() != before


def test_a_checkpoint_at_a_rollouts_end_resumes_exactly(tmp_path):
    def bonus(buffer, variables):
        buffer.advantages += variables["new_obs"][0, 0]
        if variables["self"].num_timesteps == 32:
            variables["self"].save(tmp_path / "within")

    whole = small(PPO).learn(48, [CheckpointCallback(16, tmp_path), AtEnd(bonus)])
    for name in "within", "rl_model_16_steps", "rl_model_32_steps":
        model = PPO.load(tmp_path / name, "Pendulum-v1")
        model.learn(48 - model.num_timesteps, AtEnd(bonus), reset_num_timesteps=False)
        assert model.policy.weights_hash() == whole.policy.weights_hash()


def test_a_write_that_could_not_count_fails():
    kept = []
    model = small(PPO).learn(
        16, EachStep(lambda step: kept.append(step.model.rollout_buffer.rewards))
    )
    buffer = model.rollout_buffer
    for array in kept[0], buffer.rewards, buffer.advantages, buffer.values, buffer.observations:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(ValueError, match="already learned"):
        buffer.compute_returns_and_advantage()
    with pytest.raises(AttributeError, match="not actions"):
        buffer.actions = 0
    with pytest.raises(ValueError, match="rewards is NaN"):
        model.learn(16, AtEnd(lambda buffer, _: buffer.rewards.fill(np.nan)))


def test_a_replay_buffers_arrays_are_a_ring():
    envs = make_vec_env(lambda: Counter(truncates=True), 2)
    model = small(DQN, envs, buffer_size=8, train_freq=1)
    buffer = model.learn(4).replay_buffer
    assert (buffer.pos, buffer.full, buffer.rewards.shape) == (2, False, (2, 2))
    model.learn(6, reset_num_timesteps=False)
    assert (buffer.pos, buffer.full, buffer.buffer_size) == (1, True, 4)
    assert buffer.observations[:, 1, 0].tolist() == [1, 1, 2, 0]
    assert buffer.next_observations[:, 1, 0].tolist() == [2, 2, 3, 1]
    assert buffer.dones[:, 0].tolist() == buffer.timeouts[:, 0].tolist() == [0, 0, 1, 0]
    taken = envs.get_attr("actions")[1]
    assert buffer.actions[:, 1, 0].tolist() == [taken[4], *taken[1:4]]
    with pytest.raises(ValueError, match="read-only"):
        buffer.rewards[0] = 1
