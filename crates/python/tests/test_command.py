"""The `tolman` command with Gymnasium's environments, and files that pass between the languages."""

import json
import signal
import subprocess
import sys
import time
from statistics import mean

import gymnasium as gym
import pytest
import stable_baselines3 as sb3
from PIL import Image, ImageSequence
from tolman import ARS, CEM, CMAES, DQN, NPG, PPO, REPS, TEPPO, TRPO, Policy
from tolman.buffers import EpisodicReplayBuffer, PrioritizedReplayBuffer, ReplayBuffer
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import VecNormalize
from tolman.common.wrappers import ActionMasker

COMMAND = [sys.executable, "-m", "tolman"]
MODULE = """
import gymnasium as gym
import numpy as np
from tolman.common.wrappers import MultiTask

class Fixed(gym.Env):
    '''Always starts alike, and pays its action, so that a return sums a policy's actions.'''
    observation_space = gym.spaces.Box(-1e3, 1e3, (2,))
    action_space = gym.spaces.Box(-9, 9, (1,))

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def render(self):
        return np.full((4, 6, 3), (40 * self.t, 0, 255), np.uint8)

    def __init__(self, scale=(1, 1), fails_at=None, render_mode=None):
        self.render_mode = render_mode
        print("noise from the simulator")
        self.scale, self.fails_at = np.array(scale, np.float32), fails_at

    def reset(self, seed=None, options=None):
        self.t = 0
        return self.scale * 10, {}

    def step(self, action):
        self.t += 1
        if self.t == self.fails_at:
            raise OSError("lost the simulator")
        return self.scale * (10 + self.t), action[0], False, False, {}

gym.register("Fixed-v0", Fixed, max_episode_steps=5)
gym.register("Tasks-v0", lambda: MultiTask(gym.make("Fixed-v0", scale=(x, 1)) for x in (1, 2)))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "my_envs.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def run(line):
    return subprocess.run([*COMMAND, *line.split()], check=False, capture_output=True, text=True)


def result(line):
    done = run(f"{line} --json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_gymnasium_id_takes_its_preset_and_resumes(tmp_path):
    assert result("train ppo gym:CartPole-v1 --steps 256 --out run")["steps"] == 256
    assert "n_envs = 8" in (tmp_path / "run/run.toml").read_text()
    resumed = run("resume run --steps 512")
    assert "start anew" not in resumed.stderr and "Reached step 512" in resumed.stdout
    assert PPO.load("run", "CartPole-v1").learn(32, reset_num_timesteps=False).num_timesteps == 544


def test_seeds_of_your_own_environment_train_by_a_recipe_and_compare_with_sb3s(tmp_path):
    trained = result("train auto my_envs:Fixed-v0 --steps 200 --seeds 2 --out ours")
    assert [one["finished"] for one in trained["runs"]] == [True, True]
    for seed in range(2):
        model = sb3.PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, seed=seed, device="cpu")
        model.set_logger(sb3.common.logger.configure(f"theirs/PPO_{seed + 1}", ["csv"]))
        model.learn(128)
    ours, theirs = result("compare ours theirs --score 1")["groups"]
    assert (ours["seeds"], theirs["seeds"], theirs["reached"]) == (2, 2, 2)
    assert theirs["scores"][1] == pytest.approx(mean(one["r"] for one in model.ep_info_buffer))


@pytest.mark.parametrize(
    ("name", "algorithm"),
    {
        "trpo": TRPO,
        "npg": NPG,
        "reps": REPS,
        "te-ppo": TEPPO,
        "cem": CEM,
        "cma-es": CMAES,
        "ars": ARS,
    }.items(),
)
def test_a_run_on_several_tasks_passes_between_the_command_and_python(name, algorithm, tmp_path):
    result(f"train {name} my_envs:Tasks-v0 --steps 1 --out run")
    assert "rollout/task_1/ep_rew_mean" in (tmp_path / "run/progress.csv").read_text()
    model = algorithm.load("run", "my_envs:Tasks-v0").learn(1, reset_num_timesteps=False)
    model.save("model")
    assert model.policy.weights_hash() != Policy.load("run").weights_hash()
    assert result("eval model.zip --env my_envs:Tasks-v0")["mean_length"] == 5


def test_a_model_with_masks_from_python_is_evaluated_with_them():
    taxi = next(name for name in gym.registry if name.startswith("Taxi"))
    PPO("MlpPolicy", taxi, use_masks=True).save("model")
    # An illegal pick-up or drop-off would cost 10, and any other of the 200 steps costs 1.
    assert result("eval model.zip --episodes 2")["mean_return"] >= -200
    PPO("MlpPolicy", ActionMasker(gym.make("CartPole-v1"), lambda _: [1, 1]), use_masks=True).save(
        "own"
    )
    assert "needs action masks" in run("eval own.zip --env gym:CartPole-v1").stderr


def test_the_command_warns_if_no_episode_ends():
    done = run("train dqn CueRecall-v0 --steps 2 --n-envs 1 --set params.learning_starts=0")
    assert done.stderr.count("nothing is being learned") == 1


def test_a_normalised_policy_from_the_command_acts_the_same_in_python(tmp_path):
    (tmp_path / "run.toml").write_text("""
        algo = "ppo"
        env = "my_envs:Fixed-v0"
        env_kwargs = { scale = [3, -20] }
        normalize = true
        steps = 2048
        eval = { every = 1024, episodes = 2 }
    """)
    result("train --config run.toml --out run")
    env = make_vec_env("my_envs:Fixed-v0", env_kwargs={"scale": [3, -20]})
    assert "if you trust it" in run("eval run").stderr
    expected = result("eval run --env my_envs:Fixed-v0")["mean_return"]
    assert abs(expected) > 0.1
    for model in (Policy.load("run"), PPO.load("run")):
        assert evaluate_policy(model, env, 2)[0] == pytest.approx(expected, abs=1e-5)


def test_a_normalised_model_from_python_acts_the_same_in_the_command():
    env = VecNormalize(make_vec_env("my_envs:Fixed-v0"))
    model = PPO("MlpPolicy", env, seed=0).learn(2048)
    model.save("model")
    expected = evaluate_policy(model, env, 2)[0]
    assert abs(expected) > 0.1
    scores = result("eval model.zip --env my_envs:Fixed-v0")
    assert scores["mean_return"] == pytest.approx(expected, abs=1e-5)
    assert result("inspect model.zip")["weights_hash"] == model.policy.weights_hash()


def test_a_saved_model_names_its_environment_and_options():
    envs = make_vec_env("Pendulum-v1", env_kwargs={"max_episode_steps": 7})
    PPO("MlpPolicy", envs).save("model")
    scores = result("eval model.zip")
    assert (scores["env"], scores["mean_length"]) == ("gym:Pendulum-v1", 7)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("Pendulumm-v1", 2, "Did you mean: `Pendulum`"),
        ("no_module:A-v0", 2, "no_module"),
        ("my_envs:Fixed-v0 --set env_kwargs.size=3", 2, "size"),
        ("my_envs:Fixed-v0 --set env_kwargs.fails_at=2", 1, "my_envs.py"),
    ],
)
def test_failures_have_their_status_and_cause(arguments, status, message, tmp_path):
    done = run(f"train ppo {arguments} --out run")
    assert done.returncode == status and message in done.stderr
    assert (tmp_path / "run").exists() == (status == 1)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_saves_a_checkpoint(tmp_path):
    line = "train ppo my_envs:Fixed-v0 --steps 1e9 --out run --quiet"
    with subprocess.Popen([*COMMAND, *line.split()]) as process:
        while not (tmp_path / "run/monitor.csv").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert result("inspect run/checkpoint.tolman")["steps"] > 0


def test_episodes_from_an_evaluation_load_into_any_buffer():
    result("train ppo CartPole-v1 --steps 256 --out run")
    scores = result("eval run --episodes 3 --save-episodes episodes.tolman")
    for kind in (ReplayBuffer, PrioritizedReplayBuffer, EpisodicReplayBuffer):
        buffer = kind.load("episodes", capacity=5000, gamma=0.5)
        assert (len(buffer.episode_lengths()), buffer.capacity) == (3, 5000)
        assert len(buffer) == pytest.approx(3 * scores["mean_length"])
        assert buffer.sample(100).discounts.max() == 0.5
    model = DQN("MlpPolicy", "CartPole-v1")
    model.load_replay_buffer("episodes")
    assert len(model.replay_buffer) == len(buffer)


def test_an_episode_of_a_gymnasium_environment_is_recorded():
    result("train ppo my_envs:Fixed-v0 --steps 1 --out run")
    assert "Wrote 5 steps" in run("record run --env my_envs:Fixed-v0 -o run.gif").stdout
    frames = ImageSequence.all_frames(Image.open("run.gif"), lambda frame: frame.convert("RGB"))
    assert [frame.getpixel((5, 3)) for frame in frames] == [(40 * t, 0, 255) for t in range(5)]
