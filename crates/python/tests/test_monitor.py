"""Monitors, their files, and the curves drawn from those."""

import csv
import json
import multiprocessing
import os
import pickle

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
import pytest
from tolman.common.monitor import (
    LoadMonitorResultsError,
    Monitor,
    ResultsWriter,
    get_monitor_files,
    load_results,
)
from tolman.common.results_plotter import (
    X_EPISODES,
    X_TIMESTEPS,
    X_WALLTIME,
    plot_results,
    rolling_window,
    ts2xy,
    window_func,
)


class ThreeSteps(gymnasium.Env):
    """Pays `reward` three times, and returns the same `info` at every step."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, reward=0.5, **info):
        self.reward, self.info = reward, info

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, self.reward, False, self.steps == 3, self.info


def play(env, **kwargs):
    """The infos of one episode."""
    env.reset(**kwargs)
    return [env.step(0)[4] for _ in range(3)]


def read(path):
    """The header and the rows of a monitor file."""
    with open(path, newline="") as file:
        assert file.read(1) == "#"
        return json.loads(file.readline()), list(csv.DictReader(file))


@pytest.mark.parametrize("reward", [0.5, np.float32(0.5), np.array(0.5), np.array([0.5])])
def test_finished_episodes_are_reported(reward):
    env = Monitor(ThreeSteps(reward))
    env.reset()
    env.step(0)
    play(env)
    infos = play(env)
    times = env.get_episode_times()
    assert infos == [{}, {}, {"episode": {"r": 1.5, "l": 3, "t": round(times[1], 6)}}]
    assert type(infos[2]["episode"]["r"]) is float
    assert 0 <= times[0] <= times[1]
    assert (env.get_episode_rewards(), env.get_episode_lengths()) == ([1.5, 1.5], [3, 3])
    assert pickle.loads(pickle.dumps(env)).get_total_steps() == 7


def test_misuse_names_the_cause():
    env = Monitor(ThreeSteps(), allow_early_resets=False)
    with pytest.raises(RuntimeError, match="call reset"):
        env.step(0)
    env.reset()
    with pytest.raises(RuntimeError, match="allow_early_resets"):
        env.reset()
    with pytest.raises(ValueError, match="'seed'.*reset_keywords"):
        Monitor(ThreeSteps(), reset_keywords=("seed",)).reset()
    with pytest.raises(KeyError, match="'won' is in info_keywords"):
        play(Monitor(ThreeSteps(), info_keywords=("won",)))
    with pytest.raises(ValueError, match=r"reward.*shape \(2,\)"):
        play(Monitor(ThreeSteps(np.zeros(2))))


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("", "monitor.csv"),
        (".", "monitor.csv"),
        ("new/", "new/monitor.csv"),
        ("new/0", "new/0.monitor.csv"),
        ("my_monitor.csv", "my_monitor.csv"),
    ],
)
def test_file_names_and_the_header(tmp_path, monkeypatch, given, written):
    monkeypatch.chdir(tmp_path)
    env = Monitor(gymnasium.make("CartPole-v1"), given)
    assert read(written) == ({"t_start": env.t_start, "env_id": "CartPole-v1"}, [])


@pytest.mark.parametrize(("override", "rows"), [(True, 3), (False, 5)])
@pytest.mark.parametrize("empty_file", [True, False])
def test_it_overwrites_or_appends_with_one_header(tmp_path, override, rows, empty_file):
    if empty_file:
        (tmp_path / "monitor.csv").touch()
    for episodes in (2, 3):
        with Monitor(ThreeSteps(), tmp_path, override_existing=override) as env:
            for _ in range(episodes):
                play(env)
    assert [row["r"] for row in read(tmp_path / "monitor.csv")[1]] == ["1.5"] * rows
    assert load_results(tmp_path)["index"].tolist() == list(range(rows))


def test_keywords_become_columns_and_text_stays_text(tmp_path):
    info = {"b,c": 'x,"y"\r\nz', "sum": "=1+1", "won": np.bool_(True), "none": None}
    for _ in range(2):
        env = Monitor(ThreeSteps(**info), tmp_path, True, ("seed",), tuple(info), False)
        episode = play(env, seed=0)[2]["episode"]
    assert episode.items() >= {"seed": 0, **info}.items()
    expected = {"seed": "0", "b,c": 'x,"y"\r\nz', "sum": "'=1+1", "won": "True", "none": ""}
    rows = read(tmp_path / "monitor.csv")[1]
    assert [{key: row[key] for key in expected} for row in rows] == [expected] * 2
    loaded = load_results(tmp_path)
    assert loaded.loc[1, ["b,c", "sum", "won"]].tolist() == ['x,"y"\r\nz', "=1+1", True]


def play_and_die(folder):
    env = Monitor(ThreeSteps(), folder)
    play(env)
    os._exit(0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_worker_that_never_cleans_up_loses_no_episode(tmp_path):
    worker = multiprocessing.get_context("fork").Process(target=play_and_die, args=(tmp_path,))
    worker.start()
    worker.join()
    assert [row["l"] for row in read(tmp_path / "monitor.csv")[1]] == ["3"]


def test_the_writer_refuses_rows_and_files_that_do_not_fit(tmp_path):
    writer = ResultsWriter(tmp_path, extra_keys=("won",))
    row = {"r": np.float32(0.1), "l": np.int32(2), "t": 3}
    writer.write_row(row)
    with pytest.raises(ValueError, match="lacks l, t"):
        writer.write_row({"r": 1})
    with pytest.raises(ValueError, match="lost"):
        writer.write_row({**row, "lost": 1})
    writer.close()
    with pytest.raises(ValueError, match="closed"):
        writer.write_row(row)
    with pytest.raises(ValueError, match="line 2 is not r,l,t;"):
        ResultsWriter(tmp_path, override_existing=False)
    with pytest.raises(ValueError, match='already a column "r"'):
        ResultsWriter(tmp_path, extra_keys=("r",))
    assert read(tmp_path / "monitor.csv")[1] == [{"r": "0.1", "l": "2", "t": "3.0", "won": ""}]


@pytest.fixture
def folder(tmp_path):
    """Three monitor files, whose episodes interleave."""
    folder = tmp_path / "x[1]"
    folder.mkdir()
    for rank, (start, rows) in enumerate([(1e3, "1,10,900\n3,30,3600\n"), (1900, "2,20,900\n")]):
        (folder / f"{rank}.monitor.csv").write_text(f'#{{"t_start": {start}}}\nr,l,t\n{rows}')
    (folder / "2.monitor.csv").write_text('#{"t_start": 5000}\nr,l,t\n')
    return folder


@pytest.mark.parametrize(
    ("axis", "expected"),
    [(X_TIMESTEPS, [10, 30, 60]), (X_EPISODES, [0, 1, 2]), (X_WALLTIME, [0.25, 0.5, 1.0])],
)
def test_files_are_merged_in_order_of_time(folder, axis, expected):
    assert get_monitor_files(folder) == [str(folder / f"{rank}.monitor.csv") for rank in range(3)]
    x, y = ts2xy(load_results(folder), axis)
    assert (x.tolist(), y.tolist()) == (expected, [1, 2, 3])


def test_loading_before_the_first_episode(tmp_path):
    with pytest.raises(LoadMonitorResultsError, match=r"no \*monitor.csv"):
        load_results(tmp_path)
    Monitor(ThreeSteps(), tmp_path)
    assert [len(values) for values in ts2xy(load_results(tmp_path), X_TIMESTEPS)] == [0, 0]


@pytest.mark.parametrize("content", ["", "r,l,t\n", "#{}\nr,l,t\n", '#{"t_start":1}\na,b\n'])
def test_a_bad_file_is_named(tmp_path, content):
    (tmp_path / "bad.monitor.csv").write_text(content)
    with pytest.raises(LoadMonitorResultsError, match="bad.monitor.csv"):
        load_results(tmp_path)


def test_windows():
    values = np.array([1, 3, 8])
    assert rolling_window(values, 2).tolist() == [[1, 3], [3, 8]]
    x, y = window_func(np.array([10, 20, 30]), values, 2, np.mean)
    assert (x.tolist(), y.tolist()) == ([20, 30], [2, 5.5])
    with pytest.raises(ValueError, match="length, 3, not 4"):
        rolling_window(values, 4)


def test_a_plot_has_dots_up_to_the_limit_and_an_average_of_100(folder, tmp_path):
    writer = ResultsWriter(tmp_path)
    for episode in range(200):
        writer.write_row({"r": episode, "l": 1, "t": episode})
    plot_results([folder, tmp_path], 101, X_TIMESTEPS, "Task")
    axes = plt.gca()
    plt.close()
    assert (axes.get_title(), axes.get_xlabel()) == ("Task", "timesteps")
    assert [len(dots.get_offsets()) for dots in axes.collections] == [3, 101]
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[100, 49.5], [101, 50.5]]]
    with pytest.raises(ValueError, match="timesteps, episodes, walltime_hrs"):
        plot_results([folder], None, "steps", "Task")
    with pytest.raises(TypeError, match="list of folders"):
        plot_results(str(folder), None, X_TIMESTEPS, "Task")
