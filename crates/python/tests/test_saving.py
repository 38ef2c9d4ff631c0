"""Files, and the normaliser and frame stack that they hold."""

import io
from pathlib import Path

import numpy as np
import pytest
from gymnasium.vector.utils import batch_space
from support import ALGORITHMS, OFF_POLICY, SEARCHES, Counter, EachStep, small, stored, task_for
from tolman import DQN, PPO, SAC, HerReplayBuffer, Policy
from tolman.buffers import PrioritizedReplayBuffer
from tolman.common.env_util import make_vec_env
from tolman.common.envs import BitFlippingEnv
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

RAW = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)


def act(model, obs=None):
    options = {"observation": RAW, "normalized": False} if obs is None else {"observation": obs}
    return model.predict(deterministic=True, **options)[0]


def networks_of(model):
    """A model with the same weights and no normaliser."""
    plain = small(PPO)
    plain.set_parameters({"policy": model.get_parameters()["policy"]})
    return plain


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_built_in_environments_go_on_bit_for_bit(algorithm, tmp_path):
    env = f"tolman:{task_for(algorithm)}"
    model = small(algorithm, env)
    model.learn(
        160,
        EachStep(
            lambda self: (
                self.n_calls != 77 or self.model.save(tmp_path / "a", include=["replay_buffer"])
            )
        ),
    )
    # Passing through a model without environments loses nothing.
    algorithm.load(tmp_path / "a").save(tmp_path / "b", include=["replay_buffer"])
    resumed = algorithm.load(tmp_path / "b", env).learn(160 - 77, reset_num_timesteps=False)
    assert resumed.policy.weights_hash() == model.policy.weights_hash()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_loaded_model_acts_the_same_and_learns_in_more_environments(algorithm, tmp_path):
    name, steps = ("alive_bonus_offset", 800) if algorithm in SEARCHES else ("gamma", 80)
    model = small(algorithm, verbose=0, **{name: 0.9}).learn(80)
    model.save(tmp_path / "model")
    obs = batch_space(model.observation_space, 9).sample()
    bare = algorithm.load(tmp_path / "model")
    assert (act(bare, obs) == act(model, obs)).all()
    assert (getattr(bare, name), bare.num_timesteps, bare.observation_space) == (
        0.9,
        steps,
        model.observation_space,
    )
    with pytest.raises(ValueError, match="set_env"):
        bare.learn(1)
    wider = algorithm.load(tmp_path / "model", make_vec_env(task_for(algorithm), 3)).learn(96)
    assert wider.n_envs == 3 and wider.policy.weights_hash() != model.policy.weights_hash()


def test_names_get_a_suffix_and_are_found_without_it(tmp_path):
    model = small(PPO)
    for name in ("deep/plain", "lr0.5", "old.zip"):
        model.save(tmp_path / name)
    assert {path.name for path in tmp_path.rglob("*.*")} == {"plain.zip", "lr0.5", "old.zip"}
    for name in ("deep/plain", "deep/plain.zip", "lr0.5", "old.zip", "old"):
        assert (act(PPO.load(str(tmp_path / name))) == act(model)).all()
    model.save(stream := io.BytesIO())
    assert (act(PPO.load(io.BytesIO(stream.getvalue()))) == act(model)).all()


def test_a_wrong_file_is_named(tmp_path):
    model = small(SAC)
    model.save(tmp_path / "sac.tolman")
    model.policy.save(tmp_path / "policy")
    whole = (tmp_path / "sac.tolman").read_bytes()
    (tmp_path / "cut").write_bytes(whole[:-20])
    for algorithm, name, error, message in [
        (PPO, "sac", ValueError, "saved by SAC, and cannot be loaded as PPO"),
        (SAC, "policy", ValueError, "Policy.load"),
        (SAC, "cut", ValueError, "damaged"),
        (SAC, "none", FileNotFoundError, "none"),
    ]:
        with pytest.raises(error, match=message):
            algorithm.load(tmp_path / name)
    assert (act(Policy.load(tmp_path / "policy")) == act(model)).all()


def test_loading_can_change_settings(tmp_path):
    small(PPO).learn(16).save(tmp_path / "model")
    changes = {"custom_objects": {"lr_schedule": lambda _: 0.0}, "n_steps": 50, "seed": 7}
    model = PPO.load(tmp_path / "model", "Pendulum-v1", **changes)
    before = model.policy.weights_hash()
    assert (model.learn(1).num_timesteps, model.seed) == (50, 7)
    assert model.policy.weights_hash() == before
    with pytest.raises(TypeError, match="n_step"):
        PPO.load(tmp_path / "model", n_step=3)


@pytest.mark.parametrize("algorithm", OFF_POLICY)
def test_the_replay_buffer_has_a_file_of_its_own(algorithm, tmp_path):
    model = small(algorithm).learn(64)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = algorithm.load(tmp_path / "model", make_vec_env(task_for(algorithm), 2))
    assert loaded.replay_buffer.size() == 0
    loaded.load_replay_buffer(tmp_path / "buffer.pkl")
    assert stored(loaded) == stored(model)
    assert len(loaded.learn(16).replay_buffer) == 80


def test_a_buffer_that_does_not_fit_is_refused(tmp_path):
    small(DQN).learn(64).save_replay_buffer(tmp_path / "buffer")
    for model, message in [
        (small(SAC), "observations"),
        (small(DQN, buffer_size=50), "64 transitions"),
        (small(DQN, replay_buffer_class=PrioritizedReplayBuffer), "uniform.*prioritized"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.load_replay_buffer(tmp_path / "buffer")


def test_a_hindsight_model_loads_with_and_without_its_environment(tmp_path):
    model = small(DQN, BitFlippingEnv(4), replay_buffer_class=HerReplayBuffer).learn(64)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = DQN.load(tmp_path / "model")
    loaded.load_replay_buffer(tmp_path / "buffer")
    loaded.set_env(BitFlippingEnv(4))
    assert (
        loaded.learn(8, reset_num_timesteps=False).policy.weights_hash()
        != model.policy.weights_hash()
    )


def test_the_wrapper_shows_the_models_statistics():
    env, seen = VecNormalize(make_vec_env(Counter), gamma=0.5), []
    note = EachStep(lambda _: seen.append((env.obs_rms.count, env.get_original_obs().item())))
    small(PPO, env, n_steps=4).learn(4, note)
    # The observations are 0, 1, 2, 0, 1, and the running returns 1, 1.5, 1.75, 1.
    assert np.array(seen) == pytest.approx(np.array([(2, 1), (3, 2), (4, 0), (5, 1)]), abs=1e-3)
    assert (env.obs_rms.mean.item(), env.obs_rms.var.item()) == pytest.approx((0.8, 0.56), abs=1e-3)
    assert env.ret_rms.mean == pytest.approx(1.3125, abs=1e-3)


def test_frozen_statistics_stay_as_they_were_given():
    env = VecNormalize(make_vec_env("Pendulum-v1"), training=False)
    env.obs_rms.mean, env.obs_rms.var = np.ones(3), np.full(3, 4.0)
    model = small(PPO, env).learn(32)
    plain = networks_of(model)
    assert act(model) == pytest.approx(act(plain, (RAW - 1) / 2), abs=1e-6)


def test_the_normaliser_is_saved_and_never_applied_twice(tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1", 2))
    model = small(PPO, env, learning_rate=0.01).learn(256)
    model.save(tmp_path / "model")
    env.save(tmp_path / "stats.pkl")
    plain = networks_of(model)
    expected = act(
        plain, ((RAW - env.obs_rms.mean) / np.sqrt(env.obs_rms.var + 1e-8)).clip(-10, 10)
    )
    assert abs(expected - act(plain)).max() > 0.01

    again = VecNormalize.load(tmp_path / "stats.pkl", make_vec_env("Pendulum-v1"))
    fresh = VecNormalize(make_vec_env("Pendulum-v1"))
    path = tmp_path / "model"
    for loaded in (
        model,
        PPO.load(path),
        PPO.load(path, again),
        PPO.load(path, fresh),
        Policy.load(path),
    ):
        assert act(loaded) == pytest.approx(expected, abs=1e-5)
        assert act(loaded, again.normalize_obs(RAW)) == pytest.approx(expected, abs=1e-5)
    assert (fresh.obs_rms.mean == env.obs_rms.mean).all()
    assert model.predict_values(env.normalize_obs(RAW)) == pytest.approx(
        model.predict_values(RAW, normalized=False), abs=1e-5
    )


def test_a_normaliser_that_cannot_be_saved_says_so():
    with pytest.warns(UserWarning, match="not saved with the model"):
        small(PPO, VecEnvWrapper(VecNormalize(make_vec_env("Pendulum-v1"))))


def test_stacks_from_the_wrapper_and_from_the_state_give_the_same_actions(tmp_path):
    normalize = VecNormalize(make_vec_env("Pendulum-v1", 2, env_kwargs={"max_episode_steps": 5}))
    env = VecFrameStack(normalize, 3)
    small(PPO, env, learning_rate=0.01).learn(64).save(tmp_path / "model")
    policy, normalize.training = Policy.load(tmp_path / "model"), False
    assert policy.observation_space.shape == (3,)

    stacks, state, starts = env.reset(), None, None
    for _ in range(12):
        actions, state = policy.predict(normalize.get_original_obs(), state, starts, True)
        assert act(policy, stacks) == pytest.approx(actions, abs=1e-5)
        stacks, _, starts, _ = env.step(actions)


def test_whatever_changes_the_wrappers_statistics_reaches_the_model(tmp_path):
    def expected(model, mean):
        return pytest.approx(act(networks_of(model), RAW - mean), abs=1e-6)

    def wrapper(mean):
        env = VecNormalize(make_vec_env("Pendulum-v1"), training=False)
        env.obs_rms.mean += mean
        return env

    model = small(PPO, env := wrapper(1))
    assert act(model) == expected(model, 1)
    env.obs_rms.mean[:] = 2
    model.save(tmp_path / "model")
    assert act(PPO.load(tmp_path / "model")) == expected(model, 2)
    model.learn(16, EachStep(lambda self: self.training_env.obs_rms.mean.fill(3)))
    assert act(model) == expected(model, 3)
    model.learn(16, EachStep(lambda self: self.n_calls != 5 or self.model.set_env(wrapper(4))))
    assert act(model) == expected(model, 4)


def test_a_fresh_wrapper_from_a_callback_carries_the_count_on():
    first, second = (VecNormalize(make_vec_env("Pendulum-v1")) for _ in range(2))
    swap = EachStep(lambda self: self.n_calls != 10 or self.model.set_env(second))
    small(PPO, first).learn(32, swap)
    # Each start adds an observation.
    assert (first.obs_rms.count, second.obs_rms.count) == pytest.approx((11, 34), abs=1e-3)


def test_evaluation_uses_a_wrappers_own_statistics_if_it_has_any():
    model = small(PPO, VecNormalize(make_vec_env("Pendulum-v1")), learning_rate=0.01).learn(64)

    def score(wrap):
        return evaluate_policy(model, wrap(make_vec_env("Pendulum-v1", seed=0)), 1)[0]

    def shifted(env):
        env = VecNormalize(env)
        env.obs_rms.mean += 5
        return env

    assert score(lambda env: env) == score(VecNormalize) != score(shifted)


def test_normalising_twice_is_noticed(tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1", 2))
    model = small(PPO, env).learn(16)
    obs = env.reset()
    for copy in (np.array(obs), obs[1].tolist()):
        with pytest.raises(ValueError, match="normalized=True"):
            model.predict(copy)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="would both normalise"):
        PPO.load(tmp_path / "model", VecEnvWrapper(env))


@pytest.mark.parametrize(("seed", "distinct"), [(0, 1), (None, 2)])
def test_copies_of_a_model_run_alike_only_if_it_was_seeded(seed, distinct, tmp_path):
    small(PPO, seed=seed).save(path := tmp_path / "model")
    assert len({PPO.load(path).predict(RAW[0])[0].item() for _ in range(2)}) == distinct
    runs = {PPO.load(path, "Pendulum-v1").learn(16).policy.weights_hash() for _ in range(2)}
    assert len(runs) == distinct


def test_custom_objects_that_replace_nothing_say_so(tmp_path):
    small(SAC).save(tmp_path / "model")
    with pytest.warns(UserWarning, match="clip_range"):
        model = SAC.load(tmp_path / "model", custom_objects={"clip_range": 0, "gamma": 0.5})
    assert model.gamma == 0.5


def test_a_replay_buffer_is_copied_between_models():
    source, model = small(DQN).learn(32), small(DQN)
    model.replay_buffer = source.replay_buffer
    assert (len(model.learn(8).replay_buffer), len(source.replay_buffer)) == (40, 32)


def test_stored_episodes_are_saved_and_a_restart_is_announced(tmp_path, capfd):
    model = small(PPO, Counter(), verbose=1)
    model.store_episodes = 2
    model.learn(16).save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model", Counter(length=7))
    assert loaded.stored_episodes().sample_episodes(1).obs.ravel().tolist() == [0, 1, 2]
    assert "start anew" not in capfd.readouterr().out
    assert loaded.learn(16, reset_num_timesteps=False).stored_episodes().episode_lengths() == [7, 7]
    assert "start anew" in capfd.readouterr().out


def test_environments_that_an_evaluation_moved_are_not_saved_as_the_runs(tmp_path, capsys):
    model = small(PPO, "tolman:Pendulum-v1").learn(16)
    evaluate_policy(model, model.get_env(), 1)
    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model", "tolman:Pendulum-v1", print_system_info=True)
    assert "Gymnasium" in capsys.readouterr().out
    hashes = {
        one.learn(16, reset_num_timesteps=False).policy.weights_hash() for one in (model, loaded)
    }
    assert len(hashes) == 1


def test_sac_loads_its_own_file_with_quantiles(tmp_path):
    model = SAC("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": [4], "n_quantiles": 5})
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(act(SAC.load(tmp_path / "model")), act(model))


def test_what_each_release_saved_from_python_is_whole(tmp_path):
    files = sorted(Path(__file__).parents[2].glob("tolman/tests/golden/*/python/nested.tolman"))
    assert files
    for file in files:
        model = PPO.load(file)
        assert (model.num_timesteps, model.n_steps, model.verbose) == (16, 8, 1)
        assert model.observation_space[1].start.tolist() == [0, 4]
        assert model.predict((np.zeros(4, np.float32), np.array([1, 5])))[0] in (0, 1)
    model.save(tmp_path / "again.tolman")
    assert (tmp_path / "again.tolman").read_bytes() == files[-1].read_bytes()
