"""ARS, CEM and CMA-ES."""

import multiprocessing
import os

import numpy as np
import pytest
from support import SEARCHES, Counter, EachStep, logged, small
from tolman import ARS, CEM, CMAES, PPO
from tolman.ars import LinearPolicy
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import AsyncEval, VecNormalize


def test_ars_learns_gymnasiums_cart_pole():
    model = ARS("LinearPolicy", "CartPole-v1", seed=0).learn(50_000)
    assert evaluate_policy(model, model.get_env())[0] > 400


@pytest.mark.parametrize("algorithm", SEARCHES)
def test_a_linear_policy_is_one_clipped_matrix(algorithm):
    model = algorithm(LinearPolicy, "Pendulum-v1")
    matrix = np.float32([[1], [-2], [0.5]])
    model.set_parameters({"policy": {"actor.0.weight": matrix}})
    obs = np.random.default_rng(0).normal(size=(50, 3))
    assert model.predict(obs)[0] == pytest.approx((obs @ matrix).clip(-2, 2), abs=1e-5)
    with pytest.raises(ValueError, match="no values"):
        model.predict_values(obs)
    with pytest.raises(ValueError, match="'LinearPolicy' is not supported"):
        PPO("LinearPolicy", "Pendulum-v1")


@pytest.mark.parametrize("algorithm", SEARCHES)
def test_a_generation_is_a_rollout_to_logs_and_callbacks(algorithm):
    model, ends = small(algorithm, Counter(), alive_bonus_offset=0.5), []
    callback, rows = EachStep(lambda _: None), logged(model)
    callback._on_rollout_end = lambda: ends.append(model.num_timesteps)
    model.learn(40, callback, log_interval=2)
    assert (ends, callback.n_calls) == ([12, 24, 36, 48], 48)
    assert [(row["step"], row["train/best_fitness"]) for row in rows] == [(24, 4.5), (48, 4.5)]


@pytest.mark.parametrize("algorithm", [CEM, CMAES])
def test_the_population_can_change(algorithm):
    model = small(algorithm, Counter()).learn(1)
    before, model.population_size = model.policy.weights_hash(), 10
    assert model.policy.weights_hash() == before
    assert model.learn(1).num_timesteps == 30
    assert not hasattr(model, "lr_schedule")


def test_functions_are_schedules_of_the_spread():
    model = small(ARS, Counter(), delta_std=lambda remaining: remaining**2)
    rows = logged(model)
    model.learn(24)
    assert [row["train/delta_std"] for row in rows] == pytest.approx([1, 0.25])
    assert small(CEM).extra_std(0.5) == pytest.approx(0.05)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads as Linux does")
def test_threads_start_once_in_a_process_and_change_no_result(tmp_path):
    def learn(model):
        weights = model.learn(1).policy.weights_hash()
        return weights, len(os.listdir("/proc/self/task")) - 1

    def new(threads):
        envs = make_vec_env("tolman:Pendulum-v1", 4)
        return small(ARS, envs, threads=threads, policy_kwargs={"net_arch": [400, 400]})

    def in_child():
        loaded = ARS.load(tmp_path / "model", make_vec_env("tolman:Pendulum-v1", 4), threads=4)
        results.put([*map(learn, [new(1), many, new(3), loaded]), loaded.threads])

    many = new(3)
    many.save(tmp_path / "model")
    expected, _ = learn(new(3))
    # A fork has only the thread that made it, so every other one there is a helper.
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=in_child, daemon=True).start()
    assert results.get(timeout=300) == [*((expected, helpers) for helpers in (0, 2, 2, 3)), 4]
    assert ARS.load(tmp_path / "model").threads is None


def test_async_eval_lends_its_processes_for_one_call():
    model = small(ARS, own := Counter(), threads=1)
    rows = logged(model)
    workers = AsyncEval([lambda: make_vec_env(Counter, env_kwargs={"length": 5})] * 2, model.policy)
    model.learn(1, async_eval=workers)
    assert (model.num_timesteps, rows[0]["rollout/ep_len_mean"], own.actions) == (20, 5, [])
    with pytest.raises(RuntimeError, match="have ended"):
        workers.reset()
    model.learn(1, reset_num_timesteps=False)
    assert (model.num_timesteps, len(own.actions), model.threads, len(rows)) == (32, 12, 1, 2)


def test_what_async_eval_cannot_do_is_refused():
    with pytest.raises(ValueError, match="one environment"):
        AsyncEval([lambda: make_vec_env(Counter, 2)], None)
    for model, message in [
        (small(ARS, Counter(), n_eval_episodes=2), "give both the same"),
        (small(ARS, VecNormalize(make_vec_env(Counter))), "around a SubprocVecEnv"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.learn(1, async_eval=AsyncEval([lambda: make_vec_env(Counter)], model.policy))
