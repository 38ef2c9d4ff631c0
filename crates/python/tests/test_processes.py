"""Environments in several processes give what they give in one."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_equal
from tolman import _native
from tolman._named_envs import make_envs
from tolman.common.env_util import make_vec_env
from tolman.common.vec_env import DummyVecEnv, SubprocVecEnv

COMMAND = [sys.executable, "-m", "tolman"]
SLOW = """
import os, time
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Slow(CartPoleEnv):
    def __init__(self, is_simulator=True):
        super().__init__()
        self.is_simulator = is_simulator
        print("made")

    def step(self, action):
        time.sleep(0.002)
        open(f"stepped-{os.getpid()}", "w").close()
        return super().step(action)

gym.register("Slow-v0", Slow, max_episode_steps=20)
"""
TRAIN = "train ppo slow:Slow-v0 --seed 1 --json --set n_envs=3 --set params.n_steps=16"


class Own(gym.Wrapper):
    pass


def cart_pole():
    return gym.make("CartPole-v1")


def process_ids(envs):
    return envs._apply(lambda _: os.getpid(), None)


@pytest.mark.parametrize("name", ["Pendulum-v1", "Blackjack-v1", "LunarLander-v3"])
@pytest.mark.parametrize("with_main", [False, True])
def test_uneven_shares_step_as_one_process_does(name, with_main):
    options = {"processes": 2, "with_main": with_main}
    apart = make_vec_env(name, 5, 3, vec_env_cls=SubprocVecEnv, vec_env_kwargs=options)
    together = make_vec_env(name, 5, 3)
    ids = process_ids(apart)
    assert [ids.count(one) for one in ids] == [2, 2, 3, 3, 3]
    assert ids.count(os.getpid()) == 2 * with_main
    first = apart.reset()
    expected = together.reset()
    ends = 0
    for _ in range(210):
        actions = np.array([together.action_space.sample() for _ in range(5)])
        steps = apart.step(actions), together.step(actions)
        for info in steps[0][3] + steps[1][3]:
            info.get("episode", {}).pop("t", None)
        assert_equal(*steps)
        assert_equal(apart.reset_infos, together.reset_infos)
        ends += steps[0][2].sum()
    assert ends >= 5
    assert_equal(first, expected, "a later step wrote over an observation that was handed out")
    apart.set_attr("mark", 7, [4, 0])
    apart.set_attr("mark", 8, 3)
    assert apart.get_attr("mark", [3, 0, 3, -1]) == [8, 7, 8, 7]
    apart.close()


def test_only_gymnasiums_own_share_a_process_unasked(monkeypatch):
    monkeypatch.setattr(_native, "cores", lambda: 1)
    factories = [cart_pole, cart_pole, *[lambda: Own(cart_pole())] * 2, cart_pole]
    envs, plain = SubprocVecEnv(factories, "fork"), DummyVecEnv(factories)
    ids = process_ids(envs)
    assert [ids.count(one) for one in ids] == [3, 3, 3, 1, 1]
    envs.seed(0), plain.seed(0)
    assert_equal(envs.reset(), plain.reset())
    envs.close()
    with pytest.raises(ValueError, match="processes must be"):
        SubprocVecEnv(factories, processes=0)


def test_an_error_names_the_environment_by_its_place_in_the_whole():
    def make(reward):
        return gym.wrappers.TransformReward(cart_pole(), lambda _: reward)

    envs = SubprocVecEnv([partial(make, one) for one in (0, 0, 0, "no")], "fork", processes=2)
    envs.reset()
    with pytest.raises(TypeError, match="environment 3's reward 'no'"):
        envs.step([0] * 4)
    envs.close()


@pytest.mark.parametrize("bad", [300, -1, 0.7, np.nan])
@pytest.mark.parametrize("vector", [DummyVecEnv, partial(SubprocVecEnv, start_method="fork")])
def test_an_observation_that_its_space_cannot_hold_is_refused(vector, bad):
    def make(value):
        space = gym.spaces.Box(0, 255, (2,), np.uint8)
        return gym.wrappers.TransformObservation(
            cart_pole(), lambda _: np.array([2.0, value]), space
        )

    envs = vector([partial(make, 255), partial(make, bad)])
    with pytest.raises(ValueError, match=f"environment 1: the value holds {bad}"):
        envs.reset()
    envs.close()


def test_a_script_that_forgets_to_close_ends_and_leaves_nothing(tmp_path):
    script = """
import os
from tolman.common.env_util import make_vec_env
from tolman.common.vec_env import SubprocVecEnv
envs = make_vec_env("CartPole-v1", 2, vec_env_cls=SubprocVecEnv)
print(os.path.exists("/dev/shm/" + envs._obs.name), *envs._apply(lambda _: os.getpid(), None))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=120
    )
    is_named, *workers = done.stdout.split()
    assert (is_named, done.stderr) == ("False", "")
    for worker in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(int(worker), 0)


def test_quick_environments_stay_in_the_commands_process():
    assert type(make_envs("CartPole-v1", 2, {}, cores=2)) is DummyVecEnv


def train(folder, options, steps=96):
    """The weights of a short run, and how many processes stepped its environments."""
    folder.mkdir()
    (folder / "slow.py").write_text(SLOW)
    line = f"{TRAIN} --steps {steps} --out run {options}"
    json.loads(subprocess.check_output([*COMMAND, *line.split()], cwd=folder))
    return weights(folder), len(list(folder.glob("stepped-*")))


def weights(folder):
    inspected = subprocess.check_output([*COMMAND, "inspect", folder / "run", "--json"])
    return json.loads(inspected)["weights_hash"]


def test_the_command_spreads_slow_simulators_and_nothing_else(tmp_path):
    alone, spread = (train(tmp_path / str(n), f"--threads {n}") for n in (1, 2))
    unknown = train(tmp_path / "unknown", "--threads 2 --set env_kwargs.is_simulator=false")
    assert alone == unknown == (spread[0], 1)
    assert spread[1] == 2


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_signal_to_the_whole_job_loses_nothing(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    line = f"{TRAIN} --steps 960 --threads 2 --out run".split()
    with subprocess.Popen([*COMMAND, *line], cwd=tmp_path, start_new_session=True) as process:
        while len(list(tmp_path.glob("stepped-*"))) < 2 and process.poll() is None:
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGTERM)
    assert process.returncode == 128 + signal.SIGTERM
    subprocess.run([*COMMAND, "resume", "run", "--threads", "1"], cwd=tmp_path, check=True)
    assert weights(tmp_path) == train(tmp_path / "whole", "", 960)[0]
