"""`predict` never guesses, and weights travel with their normaliser."""

import copy
import multiprocessing
import pickle

import gymnasium as gym
import numpy as np
import pytest
from support import Counter, EachStep, small
from tolman import CEM, PPO, SAC, Policy
from tolman.buffers import ReplayBuffer
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import VecFrameStack, VecNormalize


def normalising(seed=0, **options):
    return small(PPO, VecNormalize(make_vec_env("Pendulum-v1", 2), **options), seed=seed)


def act(model, obs, **options):
    return model.predict(obs, deterministic=True, **options)[0]


def test_only_an_array_as_it_was_handed_out_says_what_it_is(tmp_path):
    model = normalising().learn(64)
    env = model.get_env()
    obs, raw = env.reset(), np.array(env.get_original_obs())
    model.policy.save(tmp_path / "policy")
    expected = pytest.approx(act(Policy.load(tmp_path / "policy"), raw), abs=1e-6)
    same = [obs, obs.copy(), list(obs), pickle.loads(pickle.dumps(obs)), env.get_original_obs()]
    for given in same:
        assert act(model, given) == expected
    assert np.array([act(model, row) for row in obs]) == expected
    assert act(model, np.array(obs), normalized=True) == expected
    assert act(model, raw, normalized=False) == expected

    written, added, filled = obs.copy(), obs.copy(), obs.copy()
    np.copyto(filled, raw)
    written[0][0] = 1
    np.add(added, 1, out=added)
    for given in [
        raw,
        np.array(obs),
        obs.tolist(),
        obs + 0,
        np.zeros_like(obs),
        written,
        added,
        filled,
    ]:
        for call in (model.predict, model.predict_values, copy.deepcopy(model.policy).predict):
            with pytest.raises(ValueError, match="normalized=False"):
                call(given)
    with pytest.raises(ValueError, match="handed out normalised"):
        model.predict(obs, normalized=False)


def test_what_an_unrelated_wrapper_has_normalised_is_refused(tmp_path):
    normalising().learn(16).save(tmp_path / "model")
    env = VecNormalize(make_vec_env("Pendulum-v1"), training=False)
    for policy in (PPO.load(tmp_path / "model"), Policy.load(tmp_path / "model")):
        with pytest.raises(ValueError, match="does not have the policy's statistics"):
            policy.predict(env.reset())
    model = PPO.load(tmp_path / "model", env)
    assert act(model, env.reset()) == pytest.approx(act(model, env.get_original_obs()), abs=1e-6)


def test_a_callback_can_act_on_its_observations():
    def check(callback):
        obs = callback.locals["new_obs"]
        assert (act(model, obs) == act(model, np.array(obs), normalized=False)).all()

    model = normalising()
    assert model.learn(32, EachStep(check)).num_timesteps == 32


def test_a_lone_frame_needs_a_state():
    model, frame = small(PPO, VecFrameStack(make_vec_env("Pendulum-v1", 1), 2)), np.ones(3)
    for call in (model.predict, model.predict_values):
        with pytest.raises(ValueError, match="stack"):
            call(frame)
    assert act(model, frame, state=None) == act(model, np.r_[0, 0, 0, frame])


def test_all_that_reset_returns_is_named():
    with pytest.raises(ValueError, match="obs, info = env.reset"):
        small(PPO).predict(gym.make("Pendulum-v1").reset())


@pytest.mark.parametrize("through_a_file", [False, True])
def test_weights_bring_their_normaliser(tmp_path, through_a_file):
    trained, fresh = normalising().learn(64), normalising(seed=1).learn(32)
    trained.save(tmp_path / "trained")
    fresh.set_parameters(tmp_path / "trained" if through_a_file else trained.get_parameters())
    raw = np.float32([0.5, -0.5, 3])
    assert act(fresh, raw, normalized=False) == act(trained, raw, normalized=False)
    assert (fresh.get_env().obs_rms.var == trained.get_env().obs_rms.var).all()


def test_weights_do_not_move_between_a_model_that_normalises_and_one_that_does_not():
    with pytest.raises(ValueError, match="no normaliser"):
        small(PPO).set_parameters(normalising().get_parameters())
    with pytest.raises(ValueError, match="without a 'normalizer'"):
        normalising().set_parameters(small(PPO).get_parameters())


def test_no_wrapper_replaces_the_statistics_that_weights_were_learned_with(tmp_path):
    model, raw = normalising().learn(64), np.float32([0.5, -0.5, 3])
    model.save(tmp_path / "early")
    early = act(model, raw, normalized=False)
    late = act(model.learn(256), raw, normalized=False)
    assert act(PPO.load(tmp_path / "early", model.get_env()), raw, normalized=False) == early
    assert act(model, raw, normalized=False) == late

    (used := VecNormalize(make_vec_env("Pendulum-v1", 2))).reset()
    used.seed(3)
    bare = make_vec_env("Pendulum-v1", 2, seed=3)
    assert evaluate_policy(model, used, 2) == evaluate_policy(model, bare, 2)


def test_a_copy_of_a_policy_keeps_its_weights():
    model, obs = small(SAC), np.float32([0.1, 0.2, 0.3])
    copies, before = [copy.deepcopy(model.policy), pickle.dumps(model.policy)], act(model, obs)
    assert act(model.learn(64), obs) != before
    assert act(copies[0], obs) == act(pickle.loads(copies[1]), obs) == before
    assert copies[0].predict(obs)[0] != pickle.loads(copies[1]).predict(obs)[0]


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_actions_lie_inside_a_float64_box(tmp_path, algorithm):
    env = Counter(actions=gym.spaces.Box(-0.1, 0.1, (1,), np.float64))
    model = small(algorithm, env).learn(64)
    weights = model.get_parameters()
    model.set_parameters({"policy": {k: v + 9 for k, v in weights["policy"].items()}})
    model.save(tmp_path / "model")
    loaded = [act(one, [1.0]) for one in (model, Policy.load(tmp_path / "model"))]
    assert all(env.action_space.contains(action) for action in [*env.actions, *loaded])
    assert [action.item() for action in loaded] == [0.1, 0.1]


def in_children(function):
    """What a function returns in each of two forked processes."""
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    for _ in range(2):
        context.Process(target=lambda: results.put(function()), daemon=True).start()
    return results.get(timeout=60), results.get(timeout=60)


@pytest.mark.parametrize("seed", [None, 0])
def test_forked_children_draw_alike_only_with_a_seed(seed):
    model, env = small(PPO, "tolman:Pendulum-v1", seed=seed), Counter()
    buffer = ReplayBuffer(99, env.observation_space, env.action_space, seed=seed)
    for count in range(99):
        buffer.add([count], 0, 0, [count], True, False)
    for draw in (
        lambda: model.predict(np.zeros((9, 3)))[0].tolist(),
        lambda: model.learn(16).policy.weights_hash(),
        lambda: buffer.sample(9).obs.tolist(),
    ):
        first, second = in_children(draw)
        assert (first == second) == (seed is not None)


def test_a_search_with_threads_goes_on_after_a_fork():
    options = {"policy_kwargs": {"net_arch": [512, 512]}, "threads": 2}
    env = make_vec_env("tolman:CartPole-v1", 4, env_kwargs={"max_episode_steps": 3})
    model = small(CEM, env, **options).learn(1)
    assert in_children(lambda: model.learn(1).num_timesteps) == (12, 12)
