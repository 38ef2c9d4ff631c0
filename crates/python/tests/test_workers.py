"""Collecting on a Ray cluster of two nodes."""

import json
import os
import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import Counter, EachStep, logged, small, totals
from tolman import APPO, ARS, DQN, PPO, SAC, MaskablePPO, Policy
from tolman.buffers import PrioritizedReplayBuffer
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import RayVecEnv, VecCheckNan, VecFrameStack, VecNormalize

COMMAND = [sys.executable, "-m", "tolman"]


@pytest.fixture
def remote(cluster):
    made = []

    def make(env_id, n_envs, workers, **arguments):
        settings = {"workers": workers, **arguments.pop("settings", {})}
        made.append(
            make_vec_env(
                env_id, n_envs, vec_env_cls=RayVecEnv, vec_env_kwargs=settings, **arguments
            )
        )
        return made[-1]

    yield make
    for envs in made:
        envs.close()


def same_weights(first, second):
    ours, theirs = (model.get_parameters()["policy"] for model in (first, second))
    return all(np.array_equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "tolman:CartPole-v1"])
def test_ppo_has_the_weights_of_a_local_run_however_it_is_divided(remote, env_id):
    local = small(PPO, make_vec_env(env_id, 4)).learn(512)
    assert not same_weights(local, small(PPO, make_vec_env(env_id, 4)))
    for workers in (1, 3):
        envs = remote(env_id, 4, workers)
        assert same_weights(small(PPO, envs).learn(512), local)
        envs.close()


@pytest.mark.parametrize("env_id", ["CartPole-v1", "tolman:CartPole-v1"])
def test_a_seed_of_the_environments_reaches_the_workers(remote, env_id):
    def first_step(envs):
        model, seen = small(PPO, envs, seed=None), []
        model.learn(1, EachStep(lambda step: seen.append(step.locals["new_obs"].copy())))
        # A first step's position does not depend on its action.
        return seen[0][:, 0].tolist()

    assert first_step(remote(env_id, 4, 2, seed=3)) == first_step(make_vec_env(env_id, 4, seed=3))


def test_the_normaliser_counts_every_worker_and_the_model_moves_home(remote, tmp_path):
    normalized = VecNormalize(remote("Pendulum-v1", 4, 2))
    model = small(PPO, VecFrameStack(normalized, 2)).learn(256)
    assert round(normalized.obs_rms.count) == 256 + 4
    model.save(tmp_path / "model")
    assert PPO.load(tmp_path / "model", make_vec_env("Pendulum-v1", 2)).learn(32).n_envs == 2


def test_ppo_learns_cartpole(remote):
    settings = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
    schedules = {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}
    model = PPO("MlpPolicy", remote("CartPole-v1", 8, 4), seed=0, **settings, **schedules)
    model.learn(50_000)
    assert evaluate_policy(model, make_vec_env("CartPole-v1", 4, seed=1), 20)[0] >= 475


def train(*arguments, **options):
    command = [*COMMAND, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_dqn_learns_cartpole(cluster, tmp_path):
    # Which worker reports first differs from run to run, so this asks for less than is usual.
    changes = ["replay.kind=prioritized", "params.train_freq=64", "stop.score=400"]
    train(
        *("train", "dqn", "CartPole-v1", "--seed", 0, "--out", tmp_path, "--steps", 100_000),
        *("--n-envs", 4, "--workers", 4, "--ray-address", cluster.address),
        *(word for change in changes for word in ("--set", change)),
    )
    best = Policy.load(tmp_path / "best.tolman")
    assert evaluate_policy(best, make_vec_env("CartPole-v1", 4, seed=1), 20)[0] >= 300


class Tagged(gym.Env):
    """Shows its process, its episode's random tag and the steps so far."""

    observation_space, action_space = spaces.Box(0, 2**24, (3,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.float32([os.getpid(), self.np_random.random(), 0])
        return self.obs, {}

    def step(self, action):
        time.sleep(0.002)
        self.obs[2] += 1
        return self.obs, 1.0, self.obs[2] == 9, False, {}


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_training_outlives_a_worker_and_then_a_node(cluster, remote, algorithm):
    replay = {"replay_buffer_class": PrioritizedReplayBuffer, "buffer_size": 100_000}
    envs = remote(Tagged, 4, 4, settings={"segment_steps": 16})
    model = small(algorithm, envs, **(replay if algorithm is DQN else {}))
    rows, seen, processes = logged(model), [], [[] for _ in range(4)]
    replaced = lambda: sum(len(each) - 1 for each in processes)
    disasters = ["worker", "node"]

    def watch(step):
        for env, info in enumerate(step.locals["infos"]):
            if not info.get("filler"):
                process, *rest = info.get(
                    "terminal_observation", step.locals["new_obs"][env]
                ).tolist()
                assert process > 0
                seen.append(tuple(rest))
                if process not in processes[env]:
                    processes[env].append(process)
        if disasters == ["worker", "node"] and all(processes):
            disasters.pop(0)
            os.kill(int(processes[0][0]), signal.SIGKILL)
        elif disasters == ["node"] and replaced() == 1:
            disasters.pop(0)
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
            cluster.add_node(num_cpus=2)
        return replaced() < 3

    model.learn(10**6, EachStep(watch))
    model.learn(256, EachStep(lambda step: watch(step) or True), reset_num_timesteps=False)
    assert (replaced(), rows[-1]["workers/replaced"]) == (3, 3)
    assert len(set(seen)) == len(seen) == model.num_timesteps
    assert all(episode == {"r": 9, "l": 9} for episode in totals(model))
    if algorithm is DQN:
        assert model.replay_buffer.size() == model.num_timesteps
        batch = model.replay_buffer.sample(20_000)
        assert np.array_equal(batch.next_obs, batch.obs + [0, 0, 1])


def test_a_driver_that_is_stopped_or_killed_resumes_to_the_same_policy(cluster, tmp_path):
    start = ["train", "ppo", "CartPole-v1", "--seed", 1, "--steps", 20_000]
    start += ["--set", "checkpoint.every=1000", "--set", "params.n_epochs=2"]
    there, checkpoint = ["--ray-address", cluster.address], tmp_path / "a/checkpoint.tolman"
    first = [*start, "--out", tmp_path / "a", "--workers", 2]
    for arguments, how in ((first, signal.SIGKILL), (["resume", tmp_path / "a"], signal.SIGTERM)):
        saved = lambda: checkpoint.exists() and checkpoint.stat().st_mtime_ns
        before = saved()
        with subprocess.Popen([*COMMAND, *map(str, arguments), *there, "--quiet"]) as driver:
            while saved() == before and driver.poll() is None:
                time.sleep(0.005)
            driver.send_signal(how)
        assert driver.returncode == {signal.SIGKILL: -9, signal.SIGTERM: 143}[how]
    assert not train("resume", tmp_path / "a", *there)["restarted_episodes"]
    train(*start, "--out", tmp_path / "b")
    hashes = (train("inspect", tmp_path / name)["weights_hash"] for name in "ab")
    assert len(set(hashes)) == 1


def test_appo_goes_on_without_a_slow_worker_and_logs_its_lag(cluster):
    class Late(gym.Wrapper):
        def step(self, action):
            time.sleep(0.02)
            return self.env.step(action)

    makers = [lambda: gym.make("CartPole-v1"), lambda: Late(gym.make("CartPole-v1"))]
    envs, steps, ends = RayVecEnv(makers, max_lag=8), np.zeros(2), []

    class Watch(EachStep):
        def _on_rollout_end(self):
            ends.append((1 - self.model.rollout_buffer.fillers).sum(0))

    def count(step):
        steps[:] += [not info.get("filler") for info in step.locals["infos"]]

    model = small(APPO, envs, n_steps=8)
    rows, before = logged(model), model.policy.weights_hash()
    model.learn(400, Watch(count))
    envs.close()
    assert model.policy.weights_hash() != before
    assert steps[0] > steps[1] > 0
    assert sum(ends).tolist() == steps.tolist() and steps.sum() == model.num_timesteps
    assert {row["workers/reported"] for row in rows} == {1, 2}
    assert 2 <= max(row["workers/max_lag"] for row in rows) <= 8
    assert all(row["workers/mean_lag"] <= row["workers/max_lag"] for row in rows)


class Choosy(Counter):
    def action_masks(self):
        return [self.count % 2 == 0, self.count % 2 == 1]

    def step(self, action):
        assert self.action_masks()[action], "a forbidden action"
        return super().step(action)


def test_masks_hold_on_workers_and_an_exception_there_arrives_here(remote):
    gym.register("Choosy-v0", Choosy)
    assert small(MaskablePPO, remote("Choosy-v0", 2, 2)).learn(128).num_timesteps == 128
    model = small(PPO, remote("Choosy-v0", 2, 2))
    with pytest.raises(AssertionError, match="a forbidden action"):
        model.learn(128)
    model.set_env(make_vec_env(Counter, 2))
    assert model.learn(32).num_timesteps == 32


def test_models_take_turns_on_the_same_workers_and_closing_frees_them(cluster, remote):
    import ray

    envs = remote("CartPole-v1", 4, 4, settings={"queue": 1})
    models = [small(PPO, envs), small(DQN, envs)]
    for model in (*models, *models):
        model.learn(64, reset_num_timesteps=False)
    envs.close()
    models[1].learn(64, reset_num_timesteps=False)
    envs.close()
    assert models[0].num_timesteps == 128 and models[1].num_timesteps >= 192
    everything = ray.util.placement_group([{"CPU": 2}] * 2)
    assert everything.wait(60)
    ray.util.remove_placement_group(everything)


def test_a_driver_that_waits_for_processors_says_so_and_can_be_stopped(cluster, tmp_path):
    arguments = ["train", "ppo", "CartPole-v1", "--workers", "5", "--out", tmp_path]
    command = [*COMMAND, *arguments, "--ray-address", cluster.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
        assert any("processors are taken" in line for line in driver.stderr)
        driver.send_signal(signal.SIGINT)
        driver.communicate()
    assert driver.returncode == 130 and (tmp_path / "checkpoint.tolman").exists()


@pytest.mark.parametrize("address", ["127.0.0.1:1", "127.0.0.1"])
def test_an_address_without_a_cluster_is_refused(isolated, address):
    command = [*COMMAND, "train", "ppo", "CartPole-v1", "--workers", "1", "--ray-address", address]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "no Ray cluster answers" in done.stderr) == (2, True)


def test_sac_keeps_its_ratio_of_updates_to_steps(remote):
    model = small(SAC, remote("Pendulum-v1", 3, 3), learning_starts=0, gradient_steps=2)
    rows = logged(model)
    model.learn(900)
    assert rows[-1]["train/n_updates"] == model.num_timesteps // 3 * 2


def test_what_cannot_work_on_workers_is_refused(remote):
    envs = remote("CartPole-v1", 2, 2)
    for attempt, cause in [
        (envs.reset, "only a model's `learn` steps them"),
        (lambda: evaluate_policy(small(PPO, envs), envs), "Evaluate in local ones"),
        (lambda: small(PPO, VecCheckNan(envs)), "around each environment"),
        (lambda: small(ARS, envs), "cannot collect on workers"),
        (lambda: small(PPO, remote("CartPole-v1", 2, 3)), "one for each worker"),
        (lambda: small(PPO, remote("CartPole-v1", 2, 2, settings={"queu": 1})), "queue"),
        (
            lambda: small(PPO, remote("CartPole-v1", 2, 2, settings={"address": "localhost:1"})),
            "has joined",
        ),
    ]:
        with pytest.raises(ValueError, match=cause):
            attempt()


def test_without_an_address_a_cluster_starts_here(isolated, tmp_path):
    arguments = ["a2c", "gym:CartPole-v1", "--steps", 400, "--workers", 3, "--out", tmp_path]
    assert train("train", *arguments)["steps"] == 400


def test_without_ray_the_error_says_how_to_get_it(tmp_path):
    (tmp_path / "ray.py").write_text("raise ModuleNotFoundError('no ray')")
    (tmp_path / "sweep.toml").write_text(
        "algo = 'ppo'\nenv = 'CartPole-v1'\ntune.space.params.gamma.choice = [0.9]"
    )
    for arguments in (["train", "ppo", "CartPole-v1", "--workers", "2"], ["tune", "sweep.toml"]):
        done = subprocess.run(
            [*COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert (done.returncode, "pip install 'ray[tune]'" in done.stderr) == (2, True)
    assert not (tmp_path / "runs").exists()
