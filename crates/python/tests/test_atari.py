"""Atari preprocessing: each rule on a scripted game, and the whole on real ones."""

import functools
import json
import subprocess
import sys
import zlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import small
from tolman import A2C, DQN, PPO
from tolman._command import make_envs
from tolman.common.atari_wrappers import (
    AtariWrapper,
    ClipRewardEnv,
    EpisodicLifeEnv,
    FireResetEnv,
    MaxAndSkipEnv,
    NoopResetEnv,
    StickyActionEnv,
    WarpFrame,
)
from tolman.common.env_util import make_atari_env, make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

PONG = "PongNoFrameskip-v4"


class Game(gym.Env):
    """Frame t pays 5, is white only at pixel t, and leaves `lives[t]`. The last one ends it."""

    observation_space = spaces.Box(0, 255, (1, 64, 3), np.uint8)

    def __init__(self, lives=(1,) * 64, meanings=("NOOP", "FIRE", "UP")):
        self.script, self.meanings, self.ale = lives, meanings, self
        self.action_space = spaces.Discrete(len(meanings))
        self.log = []

    def get_action_meanings(self):
        return self.meanings

    def lives(self):
        return self.script[self.t]

    def screen(self):
        frame = np.zeros((1, 64, 3), np.uint8)
        frame[0, self.t] = 255
        return frame

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.log.append("reset")
        return self.screen(), {}

    def step(self, action):
        self.t += 1
        self.log.append(action)
        return self.screen(), 5.0, self.t == len(self.script) - 1, False, {}


def lit(frame):
    return np.flatnonzero(frame[0, :, 0]).tolist()


def test_a_game_starts_after_one_to_noop_max_noops():
    env = NoopResetEnv(game := Game(), noop_max=3)
    assert {lit(env.reset(seed=seed)[0])[0] for seed in range(40)} == {1, 2, 3}
    assert set(game.log) == {"reset", 0}


def test_noops_go_on_in_a_new_game():
    env = NoopResetEnv(game := Game(lives=[1, 1, 0]))
    env.override_num_noops = 3
    assert lit(env.reset()[0]) == [1]
    assert game.log == ["reset", 0, 0, "reset", 0]


@pytest.mark.parametrize(
    ("frames", "log"), [(9, ["reset", 1, 2]), (2, ["reset", 1, "reset", 2, "reset"])]
)
def test_fire_is_pressed_at_the_start(frames, log):
    FireResetEnv(game := Game(lives=[1] * frames)).reset()
    assert game.log == log


def test_a_lost_life_ends_the_episode_but_not_the_game():
    env = EpisodicLifeEnv(game := Game(lives=[2, 3, 2, 2, 0, 0]))
    env.reset()
    assert [env.step(2)[2] for _ in range(2)] == [False, True]
    assert lit(env.reset()[0]) == [3]
    assert [env.step(2)[2] for _ in range(2)] == [False, True]
    env.reset()
    assert game.log == ["reset", 2, 2, 0, 2, 2, "reset"]


@pytest.mark.parametrize(("lives", "seed"), [([2, 1, 0], None), ([2, 1, 1, 1], 0)])
def test_a_new_game_follows_a_lost_life_if_the_noop_ends_it_or_there_is_a_seed(lives, seed):
    env = EpisodicLifeEnv(Game(lives))
    env.reset()
    assert env.step(2)[2]
    assert lit(env.reset(seed=seed)[0]) == [0]


def test_skipping_sums_rewards_and_joins_the_last_two_frames():
    env = MaxAndSkipEnv(Game(lives=[1] * 11))
    env.reset()
    steps = [env.step(2) for _ in range(3)]
    assert [lit(step[0]) for step in steps[:2]] == [[3, 4], [7, 8]]
    assert [step[1:3] for step in steps] == [(20, False), (20, False), (10, True)]


def test_rewards_become_their_signs():
    assert list(map(ClipRewardEnv(Game()).reward, [-7, -0.1, 0, 0.1, 400])) == [-1, -1, 0, 1, 1]


def test_warping_takes_the_mean_luma_of_each_area():
    env = WarpFrame(Game(), width=4, height=1)
    frame = np.zeros((1, 64, 3), np.uint8)
    frame[0, :16, 0] = frame[0, 16:32, 1] = frame[0, 32:48, 2] = frame[0, 48:52] = 200
    # BT.601 weighs red, green and blue by 0.299, 0.587 and 0.114.
    assert env.observation(frame).tolist() == [[[60], [117], [23], [50]]]
    assert env.observation_space == spaces.Box(0, 255, (1, 4, 1), np.uint8)


@pytest.mark.parametrize("probability", [0, 0.25, 1])
def test_actions_stick_with_their_probability(probability):
    env = StickyActionEnv(game := Game(), probability)
    env.reset(seed=0)
    for _ in range(1000):
        env.reset()
        env.step(2)
    assert game.log.count(0) / 1000 == pytest.approx(probability, abs=0.04)


def test_a_game_without_fire_starts_without_it():
    AtariWrapper(game := Game(meanings=["NOOP", "UP"]), noop_max=0).reset()
    assert game.log == ["reset"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AtariWrapper(gym.make("CartPole-v1")), "no Atari game"),
        (lambda: EpisodicLifeEnv(gym.make("CartPole-v1")), "no Atari game"),
        (lambda: WarpFrame(gym.make("CartPole-v1")), "needs RGB frames"),
        (lambda: AtariWrapper(Game(), frame_skip=0), "frame_skip must be"),
        (lambda: AtariWrapper(Game(), noop_max=-1), "noop_max must be"),
        (lambda: AtariWrapper(Game(), screen_size=8.5), "screen_size must be"),
        (lambda: AtariWrapper(Game(), action_repeat_probability=2), "from 0 to 1"),
        (lambda: NoopResetEnv(Game(meanings=["UP"])), "action 0 must be NOOP"),
        (lambda: FireResetEnv(Game(meanings=["NOOP", "UP"])), "action 1 must be FIRE"),
        (lambda: FireResetEnv(Game(meanings=["NOOP", "FIRE"])), "three actions"),
        (lambda: make_envs("ALE/Pong-v5", 1, {"frameskip": 4}), "set frame_skip instead"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    ("module", "make"),
    [
        ("ale_py", lambda: make_atari_env("Unknown-v4")),
        ("ale_py", lambda: make_envs("ALE/Unknown-v5", 1, {})),
        ("cv2", lambda: WarpFrame(Game())),
    ],
)
def test_a_missing_package_comes_with_advice(module, make, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match="pip install ale-py opencv-python-headless"):
        make()


# Recorded from the make_atari_env of Stable-Baselines3 2.9.2, with ale-py 0.12.1 and OpenCV 5.1.
@pytest.mark.parametrize(
    ("env_id", "steps", "expected"),
    [
        (PONG, 1000, (2995002355, -20, 1, [(-20, 3842)])),
        ("BreakoutNoFrameskip-v4", 400, (2274745908, 1, 16, [(1, 631), (0, 523), (0, 542)])),
    ],
)
def test_real_games_go_as_in_sb3(env_id, steps, expected):
    env = make_atari_env(env_id, seed=7)
    checksum, total, endings, games = zlib.crc32(env.reset().tobytes()), 0, 0, []
    for t in range(steps):
        obs, [reward], [done], [info] = env.step(np.array([t * t // 7 % env.action_space.n]))
        checksum = zlib.crc32(obs.tobytes(), checksum)
        total, endings = total + reward, endings + done
        if "episode" in info:
            games.append((info["episode"]["r"], info["episode"]["l"]))
    assert (checksum, total, endings, games) == expected


def test_a_wrapper_under_the_skip_sees_every_screen():
    def watch(frame):
        seen.append(np.array_equal(frame, game.unwrapped.ale.getScreenRGB()))
        return frame

    seen, game = [], gym.make(f"ale_py:{PONG}")
    env = MaxAndSkipEnv(gym.wrappers.TransformObservation(game, watch, None))
    env.reset()
    env.step(0)
    assert seen == [True] * 5


def test_skipping_twice_is_warned_of():
    with pytest.warns(UserWarning, match="skipped twice"):
        make_atari_env("ALE/Pong-v5")


def test_scores_are_those_of_the_game():
    # Eight frames pay 40, though the two presses at the start take two and the rest are clipped.
    options = {"noop_max": 0, "frame_skip": 1, "screen_size": 4}
    env = make_atari_env(lambda: Game(lives=[1] * 9), wrapper_kwargs=options)
    model = small(PPO, env).learn(16)
    assert {(episode["r"], episode["l"]) for episode in model.ep_info_buffer} == {(40, 8)}
    env = make_atari_env(lambda: Game(lives=[2] * 4 + [1] * 9), wrapper_kwargs=options)
    assert evaluate_policy(model, env, 2) == (60, 0)


@pytest.mark.parametrize("algorithm", [PPO, DQN])
@pytest.mark.parametrize("vector", [DummyVecEnv, SubprocVecEnv])
def test_a_lost_life_is_not_logged_as_a_game(algorithm, vector):
    options = {"noop_max": 0, "frame_skip": 1, "screen_size": 4}
    game = functools.partial(Game, lives=[2] * 4 + [1] * 9)
    env = make_atari_env(game, 2, wrapper_kwargs=options, vec_env_cls=vector)
    model = small(algorithm, env).learn(64)
    games = [score for scores in env.env_method("get_episode_rewards") for score in scores]
    assert [episode["r"] for episode in model.ep_info_buffer] == games == [60] * len(games)
    assert model._trainer.clock()[1] >= 2 * len(games) > 0
    env.close()


def test_the_documented_atari_script_runs(tmp_path):
    env = VecFrameStack(make_atari_env(PONG, n_envs=2, seed=0), n_stack=4)
    A2C("CnnPolicy", env).learn(20).save(tmp_path / "model")
    action, _ = A2C.load(tmp_path / "model").predict(env.reset(), deterministic=False)
    assert env.step(action)[0].shape == (2, 84, 84, 4)


def test_replay_holds_each_frame_once(tmp_path):
    env = VecFrameStack(make_atari_env(PONG), 4)
    model = small(DQN, env, buffer_size=100, learning_starts=1000).learn(100)
    model.save_replay_buffer(tmp_path / "buffer.tolman")
    assert (tmp_path / "buffer.tolman").stat().st_size < 1.2 * 100 * 84 * 84


@pytest.mark.parametrize("env_id", [PONG, "ALE/Pong-v5", "ale_py:ALE/Pong-v5"])
def test_the_command_skips_frames_once(env_id):
    env = make_envs(env_id, 1, {"screen_size": 42, "full_action_space": True})
    assert (env.reset().shape, env.action_space.n) == ((1, 42, 42, 1), 18)
    first, second = (env.step(np.array([0]))[3][0]["episode_frame_number"] for _ in range(2))
    assert second - first == 4


def test_the_command_leaves_ram_as_it_is():
    assert make_envs("ALE/Pong-v5", 1, {"obs_type": "ram"}).observation_space.shape == (128,)


def result(line):
    command = [sys.executable, "-m", "tolman", *line.split(), "--json"]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_command_scores_whole_games_unclipped(tmp_path):
    # Every target in Asterix is worth 50, and a game has three lives.
    env = VecFrameStack(make_atari_env("AsterixNoFrameskip-v4"), 4)
    small(PPO, env).save(tmp_path / "model")
    line = f"eval {tmp_path}/model.zip --env AsterixNoFrameskip-v4 --episodes 1 --stochastic"
    score = result(line)["mean_return"]
    assert score > 0 and score % 50 == 0


def test_the_command_logs_and_evaluates_whole_games_when_lives_are_episodes(tmp_path):
    # Asterix has three lives. Clipped, each of its targets would be worth 1.
    result(
        f"train a2c AsterixNoFrameskip-v4 --steps 1000 --n-envs 1 --seed 0 --out {tmp_path}/run "
        "--set env_kwargs.terminal_on_life_loss=true --set env_kwargs.screen_size=4"
    )
    scores = np.loadtxt(tmp_path / "run/monitor.csv", delimiter=",", skiprows=2, ndmin=2)[:, 0]
    assert scores.size and (scores % 50 == 0).all()
    score = result(f"eval {tmp_path}/run --episodes 1 --stochastic")
    assert score["mean_return"] % 50 == 0 and score["mean_length"] > 500


def test_the_command_remakes_a_game_that_had_no_preprocessing(tmp_path):
    env = make_vec_env("ALE/Pong-v5", env_kwargs={"max_episode_steps": 3})
    small(PPO, env).save(tmp_path / "model")
    assert result(f"eval {tmp_path}/model.zip --episodes 1")["mean_length"] == 3
