"""Python's environments go on in mid-episode, and a run can always be stopped and kept."""

import json
import os
import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
from support import Counter, EachStep, small, stored
from tolman import DQN, PPO, SAC, Policy
from tolman.common.env_util import make_atari_env, make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize


class Drift(Counter):
    """Its observations depend on its generator and on all actions of the episode."""

    def __init__(self):
        super().__init__(length=7)

    def step(self, action):
        _, *outcome = super().step(action)
        self.place = (self.place if self.count > 1 else 0) + action + self.np_random.random()
        return np.float32([self.place]), *outcome


class Simulated(Drift):
    is_simulator = True


class Stateful(Drift):
    def get_resume_state(self):
        return self.count, getattr(self, "place", None)

    def set_resume_state(self, state):
        self.count, self.place = state


BRIEF = {"max_episode_steps": 40, "render_mode": None}
ENVS = {
    "CartPole-v1": lambda: make_vec_env("CartPole-v1", 2),
    "Taxi": lambda: make_vec_env("Taxi-v4", 2, env_kwargs={"max_episode_steps": 9}),
    "Blackjack-v1": lambda: make_vec_env("Blackjack-v1", 2),
    "BipedalWalker": lambda: make_vec_env("BipedalWalker-v3", 2, env_kwargs=BRIEF),
    "normalised": lambda: VecNormalize(
        VecMonitor(DummyVecEnv([lambda: gym.make("Pendulum-v1")] * 2))
    ),
    "in processes": lambda: make_vec_env("CartPole-v1", 2, vec_env_cls=SubprocVecEnv),
    "Breakout": lambda: make_atari_env("ALE/Breakout-v5", 2, env_kwargs={"frameskip": 1}),
    "opted in": lambda: make_vec_env(Simulated, 2),
    "own state": lambda: make_vec_env(lambda: gym.wrappers.TimeLimit(Stateful(), 5), 2),
}


@pytest.mark.filterwarnings("error:The episodes start anew")
@pytest.mark.parametrize("make", ENVS.values(), ids=ENVS)
def test_a_run_that_is_saved_and_loaded_ends_as_an_unbroken_one(tmp_path, make):
    whole, model = small(PPO, make()).learn(320), small(PPO, make())
    for stop in (26, 150, 212, None):
        callback = EachStep(lambda callback, stop=stop: callback.num_timesteps != stop)
        model.learn(320 - model.num_timesteps, callback, reset_num_timesteps=False)
        model.save(tmp_path / "model")
        model.get_env().close()
        model = PPO.load(tmp_path / "model", make() if stop else None)
    whole.get_env().close()
    assert model.policy.weights_hash() == whole.policy.weights_hash()
    assert [info["r"] for info in model.ep_info_buffer] == [i["r"] for i in whole.ep_info_buffer]


class Rig(gym.Wrapper):
    """For all that Tolman knows, this drives a motor."""


@pytest.mark.parametrize("make", [Drift, lambda: Rig(Simulated())])
def test_actions_are_never_played_into_what_may_be_a_machine(tmp_path, make):
    class Drift(Simulated):
        pass

    small(PPO, Simulated() if isinstance(make(), Rig) else Drift()).learn(16).save(tmp_path / "a")
    model = PPO.load(tmp_path / "a", env := make())
    with pytest.warns(UserWarning, match="not known to be a simulator"):
        model.learn(16, reset_num_timesteps=False)
    assert len(env.unwrapped.actions) == 16


def test_an_episode_that_comes_out_differently_starts_anew_and_says_so(tmp_path):
    small(PPO).learn(16).save(tmp_path / "model")
    model = PPO.load(tmp_path / "model", gym.make("Pendulum-v1", g=3))
    with pytest.warns(UserWarning, match="came out differently"):
        model.learn(16, reset_num_timesteps=False)
    with pytest.raises(ValueError, match="came out differently"):
        PPO.load(tmp_path / "model", gym.make("Pendulum-v1", g=3), force_reset=False)


def by_hand(model, env):
    env.reset()
    env.step(0)


@pytest.mark.parametrize("evaluate", [by_hand, lambda model, env: evaluate_policy(model, env, 1)])
@pytest.mark.filterwarnings("ignore:the evaluation environment")
def test_evaluating_in_the_training_environment_stores_no_false_step(evaluate):
    env = Counter(10) if evaluate is not by_hand else gym.wrappers.TimeLimit(Counter(10), 99)
    model = small(DQN, env)
    model.learn(30, EachStep(lambda callback: callback.n_calls % 7 or evaluate(model, env) or 1))
    assert all(after == before + 1 for before, after, *_ in stored(model))


@pytest.mark.filterwarnings("ignore:the evaluation environment")
def test_an_evaluation_that_would_never_end_is_cut_and_says_so():
    envs = DummyVecEnv([lambda: Counter(None), lambda: Counter(3)])
    model = small(PPO, Counter())
    with pytest.warns(UserWarning, match="2 of the episodes had not ended after 50 steps"):
        returns, _ = evaluate_policy(
            model, envs, 4, return_episode_rewards=True, max_episode_steps=50
        )
    assert sorted(returns) == [3, 3, 50, 50]
    with pytest.warns(UserWarning, match="after 10000 steps"):
        assert evaluate_policy(model, Counter(None), 1) == (10_000, 0)


@pytest.fixture
def on_signal():
    """Installs a handler of SIGUSR1 for one test."""
    before = signal.getsignal(signal.SIGUSR1)
    yield lambda handler: signal.signal(signal.SIGUSR1, handler)
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("algorithm", [PPO, SAC])
@pytest.mark.parametrize("inside", ["a step", "an update"])
def test_a_handler_can_save_and_the_run_goes_on_unchanged(tmp_path, on_signal, algorithm, inside):
    def run(sends):
        def send(where, value):
            if sends and where == inside:
                os.kill(os.getpid(), signal.SIGUSR1)
            return value

        def rate(remaining):
            is_new = remaining not in asked and 0.5 <= remaining < 1
            asked.add(remaining)
            return send("an update" if is_new else None, 1e-3)

        def handler(*_):
            nonlocal sends
            sends = False
            model.save(tmp_path / "model")
            saved.append(algorithm.load(tmp_path / "model").num_timesteps)

        asked, options = set(), {"gradient_steps": 3} if algorithm is SAC else {}
        env = gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda r: send("a step", r))
        model = small(algorithm, env, learning_rate=rate, **options)
        on_signal(handler)
        model.learn(64)
        assert signal.getsignal(signal.SIGUSR1) is handler
        return model.policy.weights_hash()

    saved = []
    assert run(sends=True) == run(sends=False)
    assert saved == [1 if inside == "a step" else 16 + (algorithm is SAC)]


def test_ctrl_c_while_an_info_is_read_is_not_lost():
    class Interrupted:
        def __float__(self):
            raise KeyboardInterrupt

    class Telling(Counter):
        def step(self, action):
            return *super().step(action)[:4], {"score": Interrupted()}

    with pytest.raises(KeyboardInterrupt):
        small(PPO, Telling()).learn(16)


COMMAND = [sys.executable, "-m", "tolman"]
FAILING = """
import gymnasium as gym
import numpy as np

class Failing(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    steps = 0

    def __init__(self, how):
        self.how = how

    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        reward = 0.0 if self.steps < 50 else np.nan if self.how == "nan" else 1 / 0
        return np.zeros(1, np.float32), reward, False, False, {}

gym.register("Failing-v0", Failing)
"""


@pytest.mark.parametrize("how", ["nan", "error"])
def test_an_environments_failure_leaves_a_checkpoint_of_the_last_good_step(tmp_path, how):
    (tmp_path / "failing.py").write_text(FAILING)
    line = f"train a2c failing:Failing-v0 --set env_kwargs.how={how}_ --n-envs 1 --out run"
    line = line.replace("nan_", "'nan'")
    assert subprocess.run([*COMMAND, *line.split()], cwd=tmp_path, check=False).returncode == 1
    inspected = subprocess.check_output([*COMMAND, "inspect", tmp_path / "run", "--json"])
    assert json.loads(inspected)["steps"] == 49


def test_the_command_resumes_a_game_with_lives_to_the_files_of_an_unbroken_run(tmp_path):
    line = (
        "train a2c ALE/Breakout-v5 --steps 1200 --n-envs 2 --seed 0 --set checkpoint.every=300 "
        "--set env_kwargs.terminal_on_life_loss=true --set policy.encoder=flatten "
        "--set policy.net_arch=[2] --quiet --out"
    )
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    subprocess.run([*COMMAND, *line.split(), whole], check=True)
    with subprocess.Popen([*COMMAND, *line.split(), broken]) as process:
        while process.poll() is None and not (broken / "policy.tolman").exists():
            time.sleep(0.01)
        time.sleep(0.1)
        process.kill()
    resumed = json.loads(subprocess.check_output([*COMMAND, "resume", broken, "--quiet", "--json"]))
    assert not resumed["restarted_episodes"]
    assert Policy.load(broken).weights_hash() == Policy.load(whole).weights_hash()

    def games(folder):
        return [row.rpartition(",")[0] for row in (folder / "monitor.csv").read_text().split()[2:]]

    assert games(broken) == games(whole) != []
