"""A model and its `VecNormalize` hand one set of statistics back and forth."""

import numpy as np
import pytest
from numpy.testing import assert_equal
from support import Counter, EachStep, small
from tolman import PPO, MaskablePPO
from tolman.common.env_util import make_vec_env
from tolman.common.vec_env import VecNormalize, sync_envs_normalization
from tolman.common.wrappers import ActionMasker


def counting(make=Counter, **options):
    return VecNormalize(make_vec_env(make), **options)


def mean_in(model):
    """The model's mean, read back through a wrapper that has none."""
    model.set_env(fresh := counting())
    return fresh.obs_rms.mean.item()


def test_statistics_that_a_script_holds_on_to_stay_the_models():
    env, counts = counting(), []
    held = env.obs_rms
    model = small(PPO, env).learn(16, EachStep(lambda _: counts.append(round(held.count))))
    assert counts == list(range(2, 18))
    model.predict(env.get_original_obs())
    held.mean[:] = 7
    assert mean_in(model) == 7


def test_a_callback_syncs_the_statistics_of_its_own_step():
    env, other, counts = counting(), counting(), []

    def sync(_):
        sync_envs_normalization(env, other)
        counts.append((round(other.obs_rms.count), round(other.ret_rms.count)))

    small(PPO, env).learn(16, EachStep(sync))
    assert counts == [(step + 1, step) for step in range(1, 17)]


def test_what_an_environment_writes_in_mid_step_reaches_the_model():
    class Writes(Counter):
        def step(self, action):
            if len(self.actions) == 5:
                env.obs_rms.mean, env.obs_rms.count = np.array([50.0]), 1e9
            return super().step(action)

    model = small(PPO, env := counting(Writes)).learn(32)
    assert round(env.ret_rms.count) == 32
    assert mean_in(model) == pytest.approx(50)


def test_an_exception_loses_no_statistics():
    class Fails(Counter):
        def step(self, action):
            if len(self.actions) == 5:
                raise KeyError("broken")
            return super().step(action)

    with pytest.raises(KeyError):
        small(PPO, env := counting(Fails)).learn(16)
    assert round(env.obs_rms.count) == 6


def test_models_that_take_turns_on_a_wrapper_each_go_on_with_their_own():
    first = small(PPO, env := counting()).learn(16)
    small(PPO, env).learn(64)
    first.learn(16)
    assert round(env.obs_rms.count) == 2 * 17


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("mean", np.zeros(2), "2 numbers, but needs 1"), ("var", [-1], "variance")],
)
def test_unusable_statistics_are_refused_until_they_are_mended(name, value, message):
    model = small(PPO, env := counting())
    setattr(env.obs_rms, name, value)
    for use in (lambda: model.learn(16), lambda: model.predict([0], normalized=False)):
        with pytest.raises(ValueError, match=message):
            use()
    setattr(env.obs_rms, name, np.ones(1))
    assert model.learn(16).num_timesteps == 16


def test_the_wrapper_shows_the_latest_step_without_its_mask():
    env = counting(lambda: ActionMasker(Counter(), lambda _: [1, 1]))
    small(MaskablePPO, env).learn(16)
    assert_equal((env.get_original_obs(), env.get_original_reward()), ([[1]], [1]))


def test_the_wrapper_normalises_to_the_bit_as_the_model_does():
    env = VecNormalize(make_vec_env("Pendulum-v1"), clip_obs=2.0)
    model = small(PPO, env).learn(64)
    raw = np.random.default_rng(0).normal(size=(99, 3)).astype(np.float32)
    assert_equal(
        model.predict_values(env.normalize_obs(raw)), model.predict_values(raw, normalized=False)
    )


def test_normalising_takes_any_layout_and_hides_no_nan():
    env = VecNormalize(make_vec_env("Pendulum-v1"), epsilon=0.0)
    env.obs_rms.mean = np.array([1e9, 0, 0])
    batch = np.array([[1e9 + 1, 1e9], [np.nan, 2], [np.inf, -99]]).T
    assert_equal(env.normalize_obs(batch), [[1, np.nan, 10], [0, 2, -10]])
    assert isinstance(env.normalize_reward(2), float)
    with pytest.raises(ValueError, match="shape"):
        env.normalize_obs(np.zeros(2))
