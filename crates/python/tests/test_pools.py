"""EnvPool and ale-py's vector against Gymnasium's environments, on the same actions."""

import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from tolman import PPO
from tolman.common.env_util import make_atari_env, make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import VecFrameStack

COMMAND = [sys.executable, "-m", "tolman"]


def assert_same_episode(pool, first, reference, tolerance):
    """Plays the first episode of a pool of one beside an environment that is in the same state."""
    reference.action_space.seed(0)
    for _ in range(1000):
        action = reference.action_space.sample()
        obs, rewards, dones, infos = pool.step(np.array([action]))
        expected, reward, terminated, truncated, _ = reference.step(action)
        assert_allclose(obs[0], expected, atol=tolerance)
        assert_allclose(rewards[0], reward, atol=tolerance)
        assert (dones[0], infos[0]["TimeLimit.truncated"]) == (terminated or truncated, truncated)
        if dones[0]:
            assert_allclose(infos[0]["terminal_observation"], expected, atol=tolerance)
            break
    assert infos[0]["elapsed_step"] > 5
    obs, rewards, dones, infos = pool.step(np.array([action]))
    assert (infos[0]["filler"], rewards[0], dones[0]) == (True, 0, False)
    assert np.abs(obs - first).max() < 0.11


@pytest.mark.parametrize("limit", [1000, 8])
def test_envpools_hopper_is_gymnasiums(limit):
    options = {"reset_noise_scale": 0.0, "max_episode_steps": limit}
    pool = make_vec_env("envpool:Hopper-v5", env_kwargs=options)
    reference = gym.make("Hopper-v5", **options)
    assert_equal((first := pool.reset())[0], reference.reset()[0])
    assert_same_episode(pool, first, reference, 1e-4)


def test_envpools_cart_pole_is_gymnasiums():
    pool, reference = make_vec_env("envpool:CartPole-v1", seed=0), gym.make("CartPole-v1")
    reference.reset()
    reference.unwrapped.state = (first := pool.reset())[0].astype(float)
    assert_same_episode(pool, first, reference, 1e-4)


@pytest.mark.parametrize("kind", ["ale", "envpool"])
def test_a_game_has_gymnasiums_rewards_and_logs_them_unclipped(kind):
    fixed = {"repeat_action_probability": 0.0}
    options = {**fixed, "noop_max": 0 if kind == "ale" else 1, "use_fire_reset": False}
    pool = make_vec_env(f"{kind}:SpaceInvaders-v5", env_kwargs=options)
    game = gym.make("ale_py:ALE/SpaceInvaders-v5", frameskip=1, **fixed)
    reference = gym.wrappers.AtariPreprocessing(game, noop_max=0)
    pool.reset(), reference.reset()
    if kind == "envpool":
        game.step(0)  # It always waits at least one frame.
    reference.action_space.seed(0)
    score, has_ended = 0, False
    while not has_ended:
        action = reference.action_space.sample()
        obs, rewards, dones, infos = pool.step(np.array([action]))
        frame, reward, has_ended, _, _ = reference.step(action)
        assert (rewards[0], dones[0]) == (np.sign(reward), has_ended)
        # The last step stops after fewer frames.
        assert has_ended or np.abs(obs[0, :, :, 0] - frame.astype(int)).max() <= 1
        score += reward
    assert infos[0]["episode"]["r"] == score > 20


def test_a_seed_decides_the_run_and_threads_do_not():
    def trained(seed, threads):
        envs = make_vec_env("envpool:CartPole-v1", 4, env_kwargs={"num_threads": threads})
        model = PPO("MlpPolicy", envs, n_steps=32, seed=seed).learn(256)
        return model.policy.weights_hash()

    assert trained(0, 1) == trained(0, 3) != trained(1, 1)
    starts = [make_vec_env("envpool:CartPole-v1", seed=seed).reset() for seed in (0, 1, None, None)]
    assert len({start.tobytes() for start in starts}) == 4


def test_the_command_trains_resumes_and_evaluates_and_so_does_python(tmp_path):
    def run(line):
        command = [*COMMAND, *line.split(), "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    run("train ppo envpool:CartPole-v1 --seed 0 --steps 20000 --set n_envs=4 --quiet --out run")
    run("resume run --steps 30000 --quiet")
    # Random actions score 22.
    assert run("eval run --episodes 5")["mean_return"] > 100
    model = PPO("MlpPolicy", "envpool:CartPole-v1", n_steps=64).learn(64)
    model.save(tmp_path / "model")
    assert 8 <= run("eval model.zip --episodes 2")["mean_return"] <= 500
    assert 8 <= evaluate_policy(model, make_vec_env("envpool:CartPole-v1", 2), 3)[0] <= 500


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("envpool:Hoper-v5", {}, "EnvPool has no environment 'Hoper-v5'"),
        ("ale:Png-v5", {}, "no game 'ALE/Png-v5'"),
        ("envpool:CartPole-v1", {"env_kwargs": {"batch_size": 1}}, "does not take batch_size"),
        ("envpool:CartPole-v1", {"env_kwargs": {"colour": 1}}, "colour"),
        ("ale:Pong-v5", {"env_kwargs": {"stack_num": 4}}, "use frame_stack"),
        ("ale:Pong-v5", {"env_kwargs": {"render_mode": "rgb_array"}}, "'ALE/Pong-v5' does"),
        ("ale:Pong-v5", {"wrapper_class": gym.Wrapper}, "no wrapper_class"),
    ],
)
def test_mistakes_are_named(name, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_vec_env(name, **arguments)


def test_a_policy_from_a_pool_plays_gymnasiums_game(tmp_path):
    envs = VecFrameStack(make_vec_env("ale:Pong-v5", 2), 4)
    PPO("CnnPolicy", envs, n_steps=4, batch_size=8, n_epochs=1).learn(8).save(tmp_path / "model")
    line = "record model.zip --env ALE/Pong-v5 --max-steps 3 -o pong.gif"
    subprocess.run([*COMMAND, *line.split()], cwd=tmp_path, check=True)
    assert (tmp_path / "pong.gif").read_bytes().startswith(b"GIF")


def test_a_pool_is_not_preprocessed_twice():
    with pytest.raises(ValueError, match="use make_vec_env"):
        make_atari_env("ale:Pong-v5")
