"""Callbacks, driven by real models."""

import os

import numpy as np
import pytest
from numpy.testing import assert_equal
from test_vec_env import Counter
from tolman import A2C, DQN
from tolman.common.callbacks import (
    BaseCallback,
    CallbackList,
    CheckpointCallback,
    EvalCallback,
    EveryNTimesteps,
    LogEveryNTimesteps,
    ProgressBarCallback,
    StopTrainingOnMaxEpisodes,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
    as_callback,
)
from tolman.common.env_util import make_vec_env
from tolman.common.logger import configure
from tolman.common.monitor import Monitor
from tolman.common.vec_env import VecNormalize


class Sturdy(Counter):
    """Takes any action."""

    def step(self, action):
        return super().step(0)


class Scripted(Sturdy):
    """One-step episodes with the given rewards. Those above 1 are reported as successes."""

    def __init__(self, *rewards):
        super().__init__(1)
        self.rewards = iter(rewards)

    def step(self, action):
        reward = next(self.rewards)
        return super().step(0)[0], reward, True, False, {"is_success": True} if reward > 1 else {}


class Recorder(BaseCallback):
    def __init__(self):
        super().__init__()
        self.events, self.steps = [], []

    def _on_training_start(self):
        self.events.append("start")

    def _on_rollout_start(self):
        self.events.append("(")

    def _on_step(self):
        self.events.append(self.num_timesteps)
        self.steps.append(self.num_timesteps)
        return True

    def _on_rollout_end(self):
        self.events.append(")")

    def _on_training_end(self):
        self.events.append("end")


def a2c(env=None):
    return A2C("MlpPolicy", env or make_vec_env(Sturdy, 2), n_steps=2, seed=0)


def evaluation(*rewards, episodes=1, **settings):
    env = Monitor(Scripted(*rewards))
    return EvalCallback(env, n_eval_episodes=episodes, eval_freq=2, verbose=0, **settings)


def test_hooks_run_in_order():
    model = a2c().learn(8, callback=[recorder := Recorder()])
    assert recorder.events == ["start", "(", 2, 4, ")", "(", 6, 8, ")", "end"]
    assert (recorder.n_calls, recorder.training_env) == (4, model.get_env())
    assert (recorder.locals["self"], recorder.locals["total_timesteps"]) == (model, 8)
    assert_equal(recorder.locals["new_obs"], [[1], [1]])


def test_any_callback_stops_training_and_all_see_the_step():
    def until_done(step, _globals):
        return not step["dones"].any()

    model = a2c().learn(100, callback=[until_done, recorder := Recorder()])
    assert (model.num_timesteps, recorder.steps) == (6, [2, 4, 6])


def test_other_things_are_no_callbacks():
    with pytest.raises(TypeError, match=r"builtins\.int"):
        as_callback([3])
    with pytest.raises(TypeError, match="class Recorder"):
        as_callback(Recorder)


def test_events_every_so_many_timesteps(monkeypatch):
    model, dumps = a2c(), []
    monkeypatch.setattr(model, "dump_logs", lambda: dumps.append(model.num_timesteps))
    every = EveryNTimesteps(3, recorder := Recorder())
    model.learn(12, callback=[every, LogEveryNTimesteps(6)], log_interval=None)
    assert (recorder.steps, recorder.parent, dumps) == ([4, 8, 12], every, [6, 12])
    model.learn(4, callback=every)
    assert recorder.steps == [4, 8, 12, 4]


def test_checkpoints(tmp_path):
    def checkpoint(folder):
        return CheckpointCallback(3, tmp_path / folder, "v1.5", True, True)

    a2c().learn(12, callback=checkpoint("a2c"))
    assert set(os.listdir(tmp_path / "a2c")) == {"v1.5_6_steps.zip", "v1.5_12_steps.zip"}
    assert A2C.load(tmp_path / "a2c/v1.5_6_steps.zip").num_timesteps == 6

    env = VecNormalize(make_vec_env(Sturdy))
    DQN("MlpPolicy", env, buffer_size=100).learn(4, callback=checkpoint("dqn"))
    names = {"v1.5_3_steps.zip", "v1.5_replay_buffer_3_steps.pkl"}
    assert set(os.listdir(tmp_path / "dqn")) == {*names, "v1.5_vecnormalize_3_steps.pkl"}
    saved = VecNormalize.load(tmp_path / "dqn/v1.5_vecnormalize_3_steps.pkl", env.venv)
    assert saved.obs_rms.count > 3


def test_evaluations_are_logged_and_the_best_is_kept(tmp_path, capfd):
    best, after, model = Recorder(), Recorder(), a2c()
    model.set_logger(configure(str(tmp_path), ["csv"]))
    capfd.readouterr()
    callback = evaluation(
        *(0, 1, 1, 3, 1, 1),
        episodes=2,
        callback_on_new_best=best,
        callback_after_eval=after,
        log_path=tmp_path / "logs",
        best_model_save_path=tmp_path / "best",
    )
    model.learn(12, callback=callback)

    assert (best.steps, after.steps) == ([4, 8], [4, 8, 12])
    assert (callback.best_mean_reward, callback.last_mean_reward) == (2, 1)
    assert A2C.load(tmp_path / "best/best_model").num_timesteps == 8
    with np.load(tmp_path / "logs/evaluations.npz") as saved:
        assert {key: value.tolist() for key, value in saved.items()} == {
            "timesteps": [4, 8, 12],
            "results": [[0, 1], [1, 3], [1, 1]],
            "ep_lengths": [[1, 1]] * 3,
            "successes": [[False, False], [False, True], [False, False]],
        }
    log = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True, deletechars="")
    assert_equal(log["eval/mean_reward"], [0.5, 2, 1])
    assert_equal(log["eval/success_rate"], [np.nan, 0.5, 0])
    assert capfd.readouterr() == ("", "")


def test_evaluation_gets_the_training_statistics():
    train, test = (VecNormalize(make_vec_env(Sturdy)) for _ in range(2))
    a2c(train).learn(4, callback=(callback := EvalCallback(test, eval_freq=4, verbose=0)))
    assert callback.last_mean_reward == 3
    assert test.obs_rms.count > 4
    a2c(train).learn(4, callback=(callback := EvalCallback(test.venv, eval_freq=4, verbose=0)))
    assert callback.last_mean_reward == 3


def test_evaluation_does_not_change_training():
    def values(callback):
        model = a2c(VecNormalize(make_vec_env("CartPole-v1", 2))).learn(40, callback=callback)
        return model.predict_values(np.ones((1, 4), np.float32), normalized=False)

    env = make_vec_env("CartPole-v1")
    assert_equal(values(EvalCallback(env, eval_freq=3, deterministic=False)), values(None))


def test_stopping_at_a_reward():
    stop = CallbackList([StopTrainingOnRewardThreshold(5)])
    model = a2c().learn(100, callback=evaluation(1, 4, 5, callback_on_new_best=stop))
    assert model.num_timesteps == 12
    with pytest.raises(TypeError, match="EvalCallback"):
        a2c().learn(4, callback=StopTrainingOnRewardThreshold(5))


def test_stopping_without_improvement():
    stop = StopTrainingOnNoModelImprovement(max_no_improvement_evals=1, min_evals=3)
    model = a2c().learn(100, callback=evaluation(1, 1, 1, 1, 2, 2, 0, callback_after_eval=stop))
    assert model.num_timesteps == 7 * 4


def test_stopping_after_some_episodes(capfd):
    model = a2c().learn(100, callback=StopTrainingOnMaxEpisodes(2, verbose=1))
    assert model.num_timesteps == 12
    assert "4 episodes" in capfd.readouterr().out


def test_the_progress_bar_follows_the_run(monkeypatch):
    calls = []

    class Bar:
        def __init__(self, done, total):
            calls.append((done, total))

        set_position = calls.append

        def finish(self):
            calls.append("finished")

    monkeypatch.setattr("tolman._native.ProgressBar", Bar)
    a2c().learn(4).learn(4, callback=ProgressBarCallback(), reset_num_timesteps=False)
    assert calls == [(4, 8), 6, 8, "finished"]
