"""Sweeps on a Ray cluster of two nodes."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import tolman
from gymnasium import spaces

COMMAND = [sys.executable, "-m", "tolman"]


class Bandit(gym.Env):
    """Pays `bonus`, and 1 more for the second arm. Each step adds a byte to the file `tally`, and
    the one that makes it `dies_at` long ends the process.
    """

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, bonus=0, tally=os.devnull, dies_at=None, wait=0):
        self.bonus, self.tally, self.dies_at, self.wait = bonus, tally, dies_at, wait

    def reset(self, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        time.sleep(self.wait)
        with open(self.tally, "ab") as file:
            if file.write(b".") and file.tell() == self.dies_at:
                file.flush()
                os._exit(1)
        return np.ones(1, np.float32), self.bonus + float(action), True, False, {}


gym.register("Bandit-v0", Bandit)
RUN = {
    "algo": "ppo",
    "env": "test_sweeps:Bandit-v0",
    "steps": 400,
    "params": {"n_steps": 20, "batch_size": 20, "learning_rate": 0.01},
    "eval": {"every": 100, "episodes": 1},
}


def trials(folder):
    with (folder / "trials.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_laggards_stop_early_and_the_winner_runs_again_on_fresh_seeds(cluster, tmp_path):
    search = {"trials": 10, "seeds": 2, "space": {"env_kwargs.bonus": {"uniform": [0, 1000]}}}
    result = tolman.tune({**RUN, "tune": search}, tmp_path)
    table = trials(tmp_path)
    best = max(float(trial["env_kwargs.bonus"]) for trial in table)
    assert result.fresh_returns == pytest.approx([best + 1] * 2)
    assert (result.finished + result.stopped, result.failed) == (10, 0)
    assert result.stopped == sum(int(trial["steps"]) < 400 for trial in table) > 0

    winner = tomllib.loads(result.run_file.read_text())
    assert (winner["env_kwargs"], "seed" in winner) == ({"bonus": best}, False)
    seeds = {folder.name.removeprefix("seed_") for folder in (tmp_path / "best").iterdir()}
    assert len(seeds - {trial["seed"] for trial in table}) == 2
    for folder in (tmp_path / "best").iterdir():
        assert tolman.Policy.load(folder).predict([1.0], deterministic=True)[0] == 1
    subprocess.run([*COMMAND, "train", "--config", result.run_file], cwd=tmp_path, check=True)

    with pytest.raises(FileExistsError, match="something other than this sweep"):
        tolman.tune({**RUN, "steps": 500, "tune": search}, tmp_path)


def test_a_trial_that_dies_goes_on_from_its_checkpoint(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"tally": "tally", "dies_at": 350}
    search = {"trials": 1, "seeds": 1, "space": {"params.gamma": {"choice": [0.9]}}}
    result = tolman.tune({**RUN, "env_kwargs": options, "tune": search}, tmp_path / "sweep")
    assert (result.finished, result.failed) == (1, 0)
    # Two runs with four evaluations each, and the 47 steps since the third before the death.
    assert (tmp_path / "tally").stat().st_size == 2 * 404 + 47

    # A kill can leave Tune's own record empty. At most the last evaluation is then repeated.
    for record in (tmp_path / "sweep/search").glob("experiment_state-*.json"):
        record.write_text("")
    assert tolman.tune({**RUN, "env_kwargs": options, "tune": search}, tmp_path / "sweep") == result
    assert (tmp_path / "tally").stat().st_size <= 2 * 404 + 47 + 1


def test_a_sweep_in_which_every_trial_fails_says_why(cluster, tmp_path):
    search = {"trials": 1, "space": {"env_kwargs.colour": {"choice": ["red"]}}}
    with pytest.raises(RuntimeError, match=r"(?s)no trial ran to its end.*colour"):
        tolman.tune({**RUN, "tune": search}, tmp_path)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_command_goes_on_with_a_sweep_that_was_cut_off(cluster, tmp_path, how):
    tally, file = tmp_path / "tally", tmp_path / "sweep.toml"
    file.write_text(f"""
        algo = "ppo"
        env = "test_sweeps:Bandit-v0"
        steps = 1000
        env_kwargs = {{ tally = "{tally}", wait = 0.004 }}
        params = {{ n_steps = 20, batch_size = 20, learning_rate = 0.01 }}
        eval = {{ every = 100, episodes = 1 }}
        [tune]
        trials = 2
        seeds = 1
        early_stopping = false
        space.env_kwargs.bonus.integer = [0, 1000]
    """)
    command = [*COMMAND, "tune", file, "--out", tmp_path / "out", "--ray-address", cluster.address]
    with subprocess.Popen([*command, "--quiet"]) as driver:
        while driver.poll() is None and not (tally.exists() and tally.stat().st_size > 1200):
            time.sleep(0.01)
        driver.send_signal(how)
    assert driver.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9}[how]
    assert not (tmp_path / "out/best.toml").exists()

    result = json.loads(subprocess.check_output([*command, "--json"]))
    table = trials(tmp_path / "out")
    assert [(trial["state"], trial["steps"]) for trial in table] == [("finished", "1000")] * 2
    assert result["mean_return"] == 1 + max(int(trial["env_kwargs.bonus"]) for trial in table)
    # Starting again would repeat over 1,200 steps.
    assert tally.stat().st_size < 3 * 1010 + 800


def test_a_scheduler_that_is_restored_keeps_its_rungs(tmp_path):
    from tolman._rungs import Halving

    def scheduler():
        made = Halving(min_steps=100, reduction_factor=2)
        made.set_search_properties("score", "max")
        return made

    def report(to, name, steps, score):
        trial = SimpleNamespace(trial_id=name, path=tmp_path / name)
        to.on_trial_add(None, trial)
        return to.on_trial_result(None, trial, {"steps": steps, "score": score})

    first, restored = scheduler(), scheduler()
    for steps in (100, 200, 300):
        report(first, "old", steps, score=steps)
    for steps in (350, 400, 450):
        report(restored, "old", steps, score=steps)
    assert report(restored, "good", 100, score=150) == "CONTINUE"
    assert report(restored, "poor", 100, score=50) == "STOP"


def test_the_cluster_that_the_environment_names_is_joined(cluster):
    script = "import ray, tolman._ray as r; r.connect(None, 1); print(len(ray.nodes()))"
    environment = {**os.environ, "RAY_ADDRESS": cluster.address}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment).split()[-1] == b"2"
    )
