"""Sweeps on Ray Tune. Rust draws the trials and runs each; Tune places, stops and restarts them."""

import csv
import json
import os
import shutil
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native, _ray
from ._settings import plain

_PLAN = "sweep.json"
_RETRIES = 3


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """What a sweep found."""

    #: The sweep's folder.
    out: Path
    #: The winner as a run file, without a seed.
    run_file: Path
    #: What was drawn for it: dotted keys, and values as TOML.
    changes: dict[str, str]
    #: Its last evaluation in the search, which being chosen flatters.
    search_return: float
    #: The last evaluation of each run on a fresh seed.
    fresh_returns: list[float]
    #: Their mean: what to expect of the run file.
    mean_return: float
    #: How many trials ran to their end.
    finished: int
    #: How many were stopped early.
    stopped: int
    #: How many failed.
    failed: int


def tune(
    run_file: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    verbose: bool = False,
) -> SweepResult:
    """Searches a run file's `[tune.space]`, and runs the winner again on fresh seeds.

    `run_file` is a path, or the content as a dict. If `out` holds the same sweep, that goes on
    where it stopped. `address` names a Ray cluster to join.
    """
    source = plain("run_file", run_file) if isinstance(run_file, Mapping) else run_file
    plan = _native.plan_sweep(source)
    _ray.connect(address, plan["cpus"])
    return carry_out(plan, out, verbose)


def carry_out(
    plan: dict[str, Any], out: str | os.PathLike[str] | None, verbose: bool
) -> SweepResult:
    """Runs what `plan_sweep` drew, on the cluster that this process has joined."""
    from ._rungs import Halving  # which needs Ray

    folder = _claim(Path(out or _native.create_numbered_folder("runs", "tune")).absolute(), plan)
    scheduler = None
    if plan["early_stopping"]:
        scheduler = Halving(plan["min_steps"], plan["reduction_factor"])
    runs = [(text, seed) for _, text, seed in plan["trials"]]
    results = _run_all(runs, folder / "search", plan["cpus"], scheduler, verbose)
    _write_table(folder / "trials.csv", plan["trials"], results)
    # A score from a shorter run cannot be compared.
    finished = [index for index, result in enumerate(results) if _state(result) == "finished"]
    if not finished:
        raise RuntimeError(f"no trial ran to its end. {_first_error(results)}")
    winner = max(finished, key=lambda index: results[index].metrics["score"])
    changes, text, _ = plan["trials"][winner]
    (folder / "best.toml").write_text(text, encoding="utf-8")

    seeds = plan["fresh_seeds"]
    experiment = folder / f"reruns_of_{winner}"
    reruns = _run_all([(text, seed) for seed in seeds], experiment, plan["cpus"], None, verbose)
    if any(_state(result) != "finished" for result in reruns):
        raise RuntimeError(f"the winner failed on a fresh seed. {_first_error(reruns)}")
    shutil.rmtree(folder / "best", ignore_errors=True)
    for index, seed in enumerate(seeds):
        shutil.copytree(_run_folder(experiment, index), folder / "best" / f"seed_{seed}")
    returns = [result.metrics["score"] for result in reruns]
    states = [_state(result) for result in results]
    return SweepResult(
        out=folder,
        run_file=folder / "best.toml",
        changes=dict(changes),
        search_return=results[winner].metrics["score"],
        fresh_returns=returns,
        mean_return=statistics.fmean(returns),
        **{state: states.count(state) for state in ("finished", "stopped", "failed")},
    )


def _claim(folder: Path, plan: dict[str, Any]) -> Path:
    """Takes a folder that is empty or holds this very sweep."""
    text, marker = json.dumps(plan, indent=1), folder / _PLAN
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        marker.write_text(text)
    elif not marker.is_file() or marker.read_text() != text:
        raise FileExistsError(
            f"{folder} holds something other than this sweep; choose another folder"
        )
    return folder


def _run_folder(experiment: Path, index: int) -> Path:
    return experiment / "runs" / str(index)


def _train(
    config: dict[str, Any], runs: list[tuple[str, int]], threads: int, home: str, experiment: Path
) -> None:
    """One trial, which goes on from its own run folder.

    Tune's checkpoints are not used: it deletes one before its record names the next, so a kill in
    between would lose the trial.
    """
    ray_tune = _ray.load("ray.tune")
    # Tune moves elsewhere, but the run file may have relative paths.
    if os.path.isdir(home):
        os.chdir(home)
    text, seed = runs[config["trial"]]
    trial = _native.Trial(text, seed, _run_folder(experiment, config["trial"]), threads)
    try:
        is_over = False
        while not is_over:
            steps, score, is_over = trial.advance()
            ray_tune.report({"steps": steps, "score": score, "finished": is_over})
    finally:
        # A traceback would keep the folder locked against the next attempt.
        del trial


def _has_record(experiment: Path) -> bool:
    """Whether Tune can go on from its own record. One that a kill has cut is removed."""
    records = sorted(experiment.glob("experiment_state-*.json"))
    try:
        return bool(records and json.loads(records[-1].read_bytes()))
    except ValueError:
        for record in records:
            record.unlink()
        return False


def _run_all(
    runs: list[tuple[str, int]], folder: Path, cpus: int, scheduler: Any, verbose: bool
) -> list[Any]:
    """Tune's result for each run, in order."""
    ray_tune = _ray.load("ray.tune")
    given = {"runs": runs, "threads": cpus, "home": os.getcwd(), "experiment": folder}
    trainable = ray_tune.with_resources(ray_tune.with_parameters(_train, **given), {"cpu": cpus})
    space = {"trial": ray_tune.grid_search(list(range(len(runs))))}
    if _has_record(folder) and ray_tune.Tuner.can_restore(str(folder)):
        tuner = ray_tune.Tuner.restore(
            str(folder), trainable, resume_errored=True, param_space=space
        )
    else:
        tuner = ray_tune.Tuner(
            trainable,
            param_space=space,
            tune_config=ray_tune.TuneConfig(
                metric="score",
                mode="max",
                scheduler=scheduler,
                # Starting a process can take longer than a small run.
                reuse_actors=True,
                trial_dirname_creator=lambda trial: f"trial_{trial.config['trial']}",
            ),
            run_config=ray_tune.RunConfig(
                name=folder.name,
                storage_path=str(folder.parent),
                verbose=int(verbose),
                failure_config=ray_tune.FailureConfig(max_failures=_RETRIES),
            ),
        )
    with _ray.environment(
        TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S="0",
        RAY_AIR_NEW_OUTPUT=str(int(verbose)),
    ):
        results = {result.config["trial"]: result for result in tuner.fit() if result.config}
    # After Ctrl-C, Tune saves and returns what it has.
    trials = ray_tune.ExperimentAnalysis(str(folder)).trials
    if sum(trial.is_finished() for trial in trials) < len(runs):
        raise KeyboardInterrupt(f"The sweep was interrupted. It can go on in {folder.parent}.")
    return [results[index] for index in range(len(runs))]


def _state(result: Any) -> str:
    if result.error is not None:
        return "failed"
    return "finished" if result.metrics.get("finished") else "stopped"


def _first_error(results: list[Any]) -> str:
    errors = (f"The first error was: {result.error}" for result in results if result.error)
    return next(errors, "")


def _write_table(path: Path, trials: list[Any], results: list[Any]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["trial", "state", "steps", "score", "seed", *dict(trials[0][0])])
        for index, ((changes, _, seed), result) in enumerate(zip(trials, results, strict=True)):
            reached = [result.metrics.get(key) for key in ("steps", "score")]
            table.writerow([index, _state(result), *reached, seed, *dict(changes).values()])
