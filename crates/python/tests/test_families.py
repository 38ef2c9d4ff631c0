"""Families of tasks: `Trials`, `RL2`, and the models that adapt."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import META, Coin, Counter, EachStep, PointNavigation, logged, small
from tolman import MAML, PEARL, PPO, Policy, RecurrentPPO
from tolman.common.callbacks import CheckpointCallback, EvalCallback
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.monitor import Monitor
from tolman.common.vec_env import SubprocVecEnv, VecFrameStack, VecMonitor, VecNormalize
from tolman.common.wrappers import RL2, Trials

PHASES = {"before/reward", "after/reward", "before/success_rate", "after/success_rate"}


def joined(**options):
    return RL2(gym.make("PointNavigation-v0", **options))


def built_in(n_envs=1, **options):
    short = {"episodes": 4, "max_episode_steps": 5}
    return make_vec_env("tolman:PointNavigation-v0", n_envs, env_kwargs=short | options)


def recurrent(env):
    shape = {"net_arch": [8], "lstm_hidden_size": 8}
    sizes = {"n_steps": 32, "batch_size": 32, "n_epochs": 1}
    return RecurrentPPO("MultiInputLstmPolicy", env, seed=0, policy_kwargs=shape, **sizes)


@pytest.mark.parametrize("rl2", [False, True])
def test_the_wrappers_give_what_rusts_do(rl2):
    ours = make_vec_env(joined if rl2 else "PointNavigation-v0", env_kwargs={"angle": 1.0})
    rusts = built_in(angle=1.0, rl2=rl2)
    assert ours.observation_space == rusts.observation_space
    flat = lambda obs: np.hstack([obs[key] for key in sorted(obs)]) if rl2 else obs
    assert np.array_equal(flat(ours.reset()), flat(rusts.reset()))
    ends = []
    for action in np.random.default_rng(0).uniform(0, 0.9, (40, 1, 2)).astype("f4"):
        (obs, reward, done, [info]), theirs = ours.step(action), rusts.step(action)
        assert np.allclose(flat(obs), flat(theirs[0]), atol=1e-5)
        assert (reward, done) == (pytest.approx(theirs[1], abs=1e-5), theirs[2])
        if done:
            [other] = theirs[3]
            assert info.keys() == other.keys() and info.get("trial") == other.get("trial")
            assert info["TimeLimit.truncated"] == other["TimeLimit.truncated"] != rl2
            for name in PHASES & info.keys():
                assert info[name] == pytest.approx(other[name], abs=1e-4)
            ends.append(info.keys() >= PHASES)
    assert ends == ([True] if rl2 else [False, False, False, True]) * 2


def test_a_task_lasts_for_its_trial_and_a_seed_or_an_open_episode_starts_another():
    env = Trials(PointNavigation(), 2)

    def goal(steps, seed=None):
        env.reset(seed=seed)
        for _ in range(steps):
            env.step(np.zeros(2))
        return tuple(env.unwrapped.goal)

    goals = [goal(5, seed=0), goal(5), goal(2), goal(5), goal(5, seed=0), goal(0, seed=1)]
    assert goals[0] == goals[1] == goals[4] and len(set(goals)) == 4


def test_rl2_shows_choices_one_hot_and_adds_up_a_monitor_within():
    env = RL2(Trials(gym.wrappers.TransformReward(Monitor(Coin()), lambda paid: 10 * paid), 3))
    env.reset(seed=0)
    side = env.unwrapped.side
    steps = [env.step(action) for action in (1 - side, side, side)]
    assert [obs["last_action"].argmax() for obs, *_ in steps] == [1 - side, side, side]
    assert [obs["last_reward"].item() for obs, *_ in steps] == [0, 10, 10]
    assert all(obs in env.observation_space for obs, *_ in steps)
    *others, last = (info for *_, info in steps)
    assert others == [{}, {}] and (last["episode"]["r"], last["episode"]["l"]) == (2, 3)
    assert (last["before/reward"], last["after/reward"]) == (0, 1)


def test_what_is_no_family_is_refused():
    cut = gym.wrappers.TimeLimit(Trials(PointNavigation(), 4), 3)
    for attempt, error, message in [
        (lambda: Trials(Counter(), 2), TypeError, "draw_task"),
        (lambda: Trials(Coin(), 0), ValueError, "at least one"),
        (lambda: RL2(joined()), ValueError, "adds the key"),
        (lambda: recurrent(RL2(Counter())).learn(8), ValueError, "`TimeLimit` inside"),
        (lambda: small(MAML, cut).learn(8), ValueError, "form no trials"),
        (lambda: small(PEARL, Trials(Coin(), 2)), ValueError, "pearl"),
        (lambda: small(MAML).evaluate_adaptation("Bandits-v0", 0), ValueError, "n_trials"),
        (lambda: small(MAML).adapt("CartPole-v1"), ValueError, "observation space"),
    ]:
        with pytest.raises(error, match=message):
            attempt()


@pytest.mark.parametrize(
    ("make", "env"),
    [
        (lambda env: small(MAML, env), "PointNavigation-v0"),
        (lambda env: small(PEARL, env), "PointNavigation-v0"),
        (lambda env: small(MAML, env), "Bandits-v0"),
        (recurrent, joined),
        (recurrent, lambda: RL2(Trials(Coin(), 6))),
    ],
)
def test_a_run_goes_on_exactly_from_the_middle_of_a_trial(make, env, tmp_path):
    model, path = make(make_vec_env(env, 2)), tmp_path / "model"
    model.learn(128, EachStep(lambda self: self.n_calls != 33 or self.model.save(path)))
    resumed = type(model).load(path, make_vec_env(env, 2), force_reset=False)
    assert resumed.policy.weights_hash() != model.policy.weights_hash()
    resumed.learn(128 - 2 * 33, reset_num_timesteps=False)
    assert resumed.policy.weights_hash() == model.policy.weights_hash()


def test_trials_cross_processes_and_vector_wrappers():
    def learned(envs):
        model = small(MAML, envs)
        rows = logged(model)
        model.learn(80).get_env().close()
        assert {f"rollout/{name}" for name in PHASES} <= rows[-1].keys()
        return model.policy.weights_hash()

    make = lambda: Trials(PointNavigation(), 4)
    forked = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    assert learned(make_vec_env(make, 2, **forked)) == learned(make_vec_env(make, 2))
    assert learned(VecMonitor(built_in(2))) != small(MAML, built_in()).policy.weights_hash()


@pytest.mark.parametrize("algorithm", META)
def test_adapting_gives_a_plain_policy_and_leaves_the_model(algorithm, tmp_path):
    def wrapped(env):
        return VecFrameStack(VecNormalize(make_vec_env(env)), 2)

    model = small(algorithm, wrapped("PointNavigation-v0")).learn(40)
    before, task = model.policy.weights_hash(), PointNavigation(angle=2.0)
    task.draw_task()
    policy = model.adapt(task, seed=1)
    hashes = [model.adapt(wrapped(lambda: task), seed).weights_hash() for seed in (1, 2)]
    assert hashes[0] == policy.weights_hash() != hashes[1]
    assert before == model.policy.weights_hash() != policy.weights_hash()

    policy.save(tmp_path / "task.tolman")
    policy.export_c(tmp_path / "task.h")
    policy.export_onnx(tmp_path / "task.onnx")
    assert len(list(tmp_path.iterdir())) == 3
    loaded = Policy.load(tmp_path / "task.tolman")
    assert evaluate_policy(loaded, Monitor(task), 1) == evaluate_policy(policy, Monitor(task), 1)
    with pytest.raises(ValueError, match="normalized"):
        policy.predict(np.zeros(2), None)


def test_evaluations_score_a_model_after_it_has_adapted(tmp_path):
    trials = lambda: Trials(Coin(), 20)
    model = small(MAML, trials(), inner_learning_rate=2.0)
    scores = model.evaluate_adaptation(make_vec_env(trials, 3), 40, seed=0)
    assert scores == model.evaluate_adaptation(make_vec_env(trials, 3, seed=5), 40, seed=0)
    assert scores["before/reward"] < 0.7 and scores["after/reward"] > 0.9
    assert evaluate_policy(model, trials(), 40)[0] > 0.9
    with pytest.warns(UserWarning, match="before adapting"):
        assert evaluate_policy(model.policy, Monitor(Trials(Coin(), 1)), 40)[0] < 0.7
    with pytest.raises(ValueError, match="without render or callback"):
        evaluate_policy(model, trials(), callback=print)

    rows = logged(model)
    evaluation = EvalCallback(trials(), eval_freq=20, best_model_save_path=tmp_path, verbose=0)
    model.learn(20, evaluation)
    assert rows[0]["eval/mean_reward"] == rows[0]["eval/after/reward"] == 1
    assert evaluate_policy(MAML.load(tmp_path / "best_model"), trials(), 40)[0] > 0.9


def test_an_evaluation_of_rl2_logs_both_phases():
    model = recurrent(joined())
    rows = logged(model)
    model.learn(1, EvalCallback(Monitor(joined()), n_eval_episodes=2, eval_freq=32, verbose=0))
    assert {f"eval/{name}" for name in PHASES} <= rows[0].keys()


def test_an_evaluation_in_the_models_own_environments_starts_new_trials():
    model = small(MAML, built_in()).learn(27)
    assert model.evaluate_adaptation(model.get_env(), 2).keys() == PHASES
    model.learn(20, reset_num_timesteps=False)
    assert [info["l"] for info in model.ep_info_buffer] == [5] * 9


@pytest.mark.parametrize("algorithm", META)
def test_a_round_is_a_rollout_to_callbacks_and_there_is_no_buffer(algorithm, tmp_path):
    events = []

    class Rounds(EachStep):
        def _on_rollout_start(self):
            events.append(("start", self.model.num_timesteps))

        def _on_rollout_end(self):
            events.append(("end", self.model.num_timesteps))

    saving = CheckpointCallback(30, tmp_path, save_replay_buffer=True)
    model = small(algorithm, built_in())
    model.learn(45, [Rounds(lambda self: "values" not in self.locals), saving])
    assert events == [("start", 0), ("end", 20), ("start", 20), ("end", 40), ("start", 40)]
    assert [path.name for path in tmp_path.iterdir()] == ["rl_model_30_steps.zip"]
    for name in ("replay_buffer", "save_replay_buffer", "rollout_buffer", "q_net", "critic"):
        with pytest.raises(AttributeError, match=f"no attribute '{name}': "):
            getattr(model, name)
    with pytest.raises(ValueError, match="no values"):
        model.predict_values(np.zeros(2))


@pytest.mark.parametrize("name", ["Bandits-v0", "SparseMaze-v0"])
def test_the_other_built_in_tasks_are_at_hand(name):
    model = small(PPO, f"tolman:{name}").learn(112)
    assert model.ep_info_buffer and model.action_space == model.get_env().action_space


def test_the_command_forms_trials_of_a_registered_family(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "tolman", *map(str, arguments), "--json"]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    family = ["support:PointFamily-v0", "--steps", 40, "--set", "env_kwargs.trial_episodes=4"]
    run("train", "maml", *family, "--out", tmp_path / "a", "--set", "params.n_trials=1")
    scores = run("adapt", tmp_path / "a", "--env", family[0], "--output", tmp_path / "task.tolman")
    assert scores.keys() >= PHASES
    short = ["--set", "params.n_steps=40", "--set", "params.n_epochs=1"]
    run("train", "ppo", *family, "--out", tmp_path / "b", "--set", "env_kwargs.rl2=true", *short)
    assert "last_reward" in Policy.load(tmp_path / "b").observation_space.spaces
