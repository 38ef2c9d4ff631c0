"""Files have SB3's names, and no save destroys another kind of file."""

import io
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from support import Counter, small
from tolman import PPO, SAC, Policy
from tolman.common.env_util import make_vec_env
from tolman.common.logger import read_csv
from tolman.common.monitor import LoadMonitorResultsError, Monitor, load_results
from tolman.common.vec_env import DummyVecEnv, VecNormalize


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_model_its_buffer_and_its_policy_can_share_a_name():
    model = small(SAC).learn(20)
    model.save("a")
    model.save_replay_buffer("a")
    model.policy.save("a")
    assert sorted(os.listdir()) == ["a.pkl", "a.tolman", "a.zip"]
    (loaded := SAC.load("a")).load_replay_buffer("a")
    assert (loaded.num_timesteps, loaded.replay_buffer.size()) == (20, 20)
    with pytest.raises(ValueError, match="a.tolman or a.zip"):
        Policy.load("a")


def test_the_zip_is_a_real_one_and_may_be_packed_again():
    small(PPO).learn(16).save("agent")
    with zipfile.ZipFile("agent.zip") as archive:
        assert archive.testzip() is None
        archive.extractall("unpacked")
    shutil.make_archive("again", "zip", base_dir="unpacked")
    for name in ("unpacked/checkpoint.tolman", "unpacked", "again"):
        assert PPO.load(name).num_timesteps == 16


def test_load_opens_exactly_what_is_named():
    model = small(PPO)
    model.save("best.zip")
    model.learn(16).save("best.tolman")
    model.learn(32).save("lr_0.5")
    os.mkdir("best")
    names = ["best.zip", "best.tolman", "lr_0.5"]
    assert [PPO.load(name).num_timesteps for name in names] == [0, 16, 32]
    with pytest.raises(ValueError, match="best.zip or best.tolman"):
        PPO.load("best")
    with pytest.raises(FileNotFoundError):
        PPO.load("best.pkl")


def test_a_stream_loads_where_saving_left_it():
    small(PPO).learn(16).save(stream := io.BytesIO())
    assert (
        zipfile.is_zipfile(io.BytesIO(stream.getvalue())) and PPO.load(stream).num_timesteps == 16
    )


def test_no_save_replaces_another_kind_of_file_and_none_loses_the_model():
    with zipfile.ZipFile("sb3.zip", "w") as archive:
        archive.writestr("policy.pth", "weights")
    model, env = small(SAC).learn(20), VecNormalize(make_vec_env("Pendulum-v1"))
    model.save("model")
    model.save_replay_buffer("buffer")
    env.save("statistics.pkl")
    saves = {
        "sb3.zip": None,
        "model.zip": model.save,
        "buffer.pkl": model.save_replay_buffer,
        "statistics.pkl": env.save,
    }
    for name, own in saves.items():
        before = Path(name).read_bytes()
        for save in {*saves.values(), model.policy.save} - {own, None}:
            with pytest.raises(FileExistsError):
                save(name)
        assert Path(name).read_bytes() == before
    assert SAC.load("sb3-2.zip").num_timesteps == 20


def test_monitors_that_share_a_file_lose_no_episode():
    os.mkdir("log")
    small(PPO, DummyVecEnv([lambda: Monitor(Counter(4), "log")] * 4)).learn(64)
    assert load_results("log")["l"].tolist() == [4] * 16


def test_logs_that_a_spreadsheet_saved_are_read_and_a_bad_cell_is_named(tmp_path):
    monitor = '\ufeff"#{""t_start"": 1.0}";;\r\nr;l;t\r\n1,5;10;0,5\r\n'
    (tmp_path / "monitor.csv").write_text(monitor, encoding="utf-8", newline="")
    (tmp_path / "progress.csv").write_text("time/total_timesteps\tloss\n5\t0,25\n")
    assert load_results(".")[["r", "l", "t"]].to_numpy().tolist() == [[1.5, 10, 0.5]]
    assert read_csv("progress.csv").to_dict("list") == {"time/total_timesteps": [5], "loss": [0.25]}
    (tmp_path / "monitor.csv").write_text(f"{monitor}#NAME?;3;1\r\n", encoding="utf-8", newline="")
    with pytest.raises(LoadMonitorResultsError, match=r'line 4 has "#NAME\?" under "r"'):
        load_results(".")
