"""Trains and scores seeds of one classic-control preset, in Tolman or Stable-Baselines3."""

import csv
import json
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import seeds
import tomli_w
from harness import ROOT, run

ALGORITHMS = ["ppo", "a2c", "dqn", "sac", "td3"]
ENVS = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "Pendulum-v1", "MountainCarContinuous-v0"]
EPISODES = 100
# One whole run of this preset takes SB3 over an hour. It has no schedule, so this is its start.
SHORTENED = {"td3 MountainCarContinuous-v0": 20_000}


class Preset(NamedTuple):
    """A preset's name, and its settings as a run file."""

    name: str
    settings: dict[str, Any]


class Trial(NamedTuple):
    """What one run leaves: its score, its cost, and each training episode's return and length."""

    score: float
    cpu_seconds: float
    returns: list[float]
    lengths: list[int]


def presets() -> list[Preset]:
    found = []
    for algo in ALGORITHMS:
        tables = tomllib.loads((ROOT / f"crates/tolman/presets/{algo}.toml").read_text())
        for env in filter(tables.__contains__, ENVS):
            name = f"{algo} {env}"
            steps = SHORTENED.get(name, tables[env]["steps"])
            found.append(Preset(name, {"algo": algo, "env": env, **tables[env], "steps": steps}))
    return found


def with_tolman(tolman: str, preset: Preset, count: int, out: Path) -> list[Trial]:
    """Trains `count` seeds side by side. A run that was stopped goes on from `out`."""
    arguments = [*preset.name.split(), "--steps", preset.settings["steps"]]
    policy = "best.tolman" if "eval" in preset.settings else "policy.tolman"
    trials = []
    for seed, result in enumerate(seeds.train(tolman, arguments, count, out)):
        folder = out / f"seed_{seed}"
        result["mean_return"] = seeds.score(tolman, folder / policy, seed, EPISODES)
        trials.append(_trial(result, folder / "monitor.csv"))
    return trials


def with_sb3(preset: Preset, seed: int) -> Trial:
    with tempfile.TemporaryDirectory() as out:
        run_file, monitor = Path(out, "run.toml"), Path(out, "monitor.csv")
        run_file.write_text(tomli_w.dumps(preset.settings))
        script = sys.executable, ROOT / "benches/script.py", "stable_baselines3"
        result = run(*script, run_file, seed, "--episodes", EPISODES, "--monitor", monitor)
        return _trial(result, monitor)


def _trial(result: dict[str, Any], monitor: Path) -> Trial:
    episodes = list(csv.DictReader(monitor.read_text().splitlines()[1:]))
    returns, lengths = [float(row["r"]) for row in episodes], [int(row["l"]) for row in episodes]
    return Trial(result["mean_return"], result["cpu_seconds"], returns, lengths)


class Shelf:
    """One library's finished trials, kept in a folder so that a stopped comparison goes on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def of(self, preset: Preset) -> dict[int, Trial]:
        files = sorted(self.folder.glob(f"{preset.name} *.json"))
        return {int(file.stem.split()[-1]): Trial(*json.loads(file.read_text())) for file in files}

    def put(self, preset: Preset, seed: int, trial: Trial) -> None:
        unfinished = self.folder / f"{preset.name} {seed}.part"
        unfinished.write_text(json.dumps(trial))
        unfinished.rename(unfinished.with_suffix(".json"))
        print(f"{self.folder.name} {preset.name} seed {seed}: {trial.score:.1f}", file=sys.stderr)
