"""A write takes effect or is an error."""

import numpy as np
import pytest
from support import Counter, EachStep, logged, small
from tolman import DQN, PPO, SAC, TD3
from tolman.common.callbacks import BaseCallback
from tolman.common.monitor import Monitor
from tolman.common.noise import NormalActionNoise


@pytest.mark.parametrize("name", ["policy", "exploration_schedule", "q_net", "_last_obs"])
def test_an_attribute_of_sb3s_that_nothing_reads_cannot_be_set(name):
    model = small(DQN)
    with pytest.raises(AttributeError, match="no effect|cannot be replaced"):
        setattr(model, name, small(DQN).policy)
    with pytest.raises(AttributeError, match="would not change"):
        model.policy.optimizer = None


@pytest.mark.parametrize("name", ["rewards", "actions", "dones", "new_obs"])
def test_the_arrays_in_locals_are_read_only(name):
    with pytest.raises(ValueError, match="read-only"):
        small(SAC).learn(4, EachStep(lambda callback: callback.locals[name].__setitem__(0, 1)))


def test_a_function_is_asked_at_each_update_and_tabulated_only_for_saving(tmp_path):
    asked = []
    model = small(PPO, learning_rate=1e-3)
    model.learning_rate = schedule = lambda left: asked.append(left) or 1e-3 * left**2
    rows = logged(model)
    model.learn(64)
    assert asked == [1, 0.75, 0.5, 0.25, 0] and model.learning_rate is schedule
    rates = [row["train/learning_rate"] for row in rows]
    assert rates == pytest.approx([1e-3 * left**2 for left in asked[1:]])
    model.save(tmp_path / "model")
    assert PPO.load(tmp_path / "model").learning_rate(0.5) == pytest.approx(0.25e-3)


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_schedule_that_a_callback_changes_is_obeyed(algorithm):
    rate = [1e-2]
    model = small(algorithm, learning_rate=lambda _: rate[0])
    before = model.policy.weights_hash()
    model.learn(64, EachStep(lambda _: rate.insert(0, 0.0)))
    assert model.policy.weights_hash() == before


def test_a_schedule_that_fails_leaves_a_model_that_can_be_saved(tmp_path):
    model = small(PPO, learning_rate=lambda left: 1e-3 if left > 0.6 else np.nan)
    with pytest.raises(ValueError, match="learning_rate gives nan"):
        model.learn(64)
    model.save(tmp_path / "model")
    assert PPO.load(tmp_path / "model").num_timesteps == 32


def test_a_schedule_without_a_last_value_keeps_all_others(tmp_path):
    small(PPO, learning_rate=lambda left: 1e-6 / left).save(tmp_path / "model")
    assert list(map(PPO.load(tmp_path / "model").learning_rate, [0.5, 0])) == pytest.approx(
        [2e-6, 1e-3]
    )


def test_saving_does_not_move_a_schedule_that_has_state(tmp_path):
    rates = [1.0]
    model = small(PPO, learning_rate=lambda _: rates.append(rates[-1] / 2) or rates[-1]).learn(16)
    with pytest.warns(UserWarning, match="saved as the constant 0.25"):
        model.save(tmp_path / "model")
    assert rates == [1, 0.5, 0.25]


@pytest.mark.parametrize("through_the_model", [False, True])
def test_noise_that_is_changed_in_place_changes_the_actions(through_the_model):
    def silence(callback):
        if callback.num_timesteps == 10:
            (model.action_noise if through_the_model else noise)._sigma *= 0

    noise = NormalActionNoise(np.zeros(1), np.ones(1))
    env = Counter(1, actions=small(TD3).action_space)
    model = small(TD3, env, action_noise=noise, learning_starts=0, learning_rate=0.0)
    model.learn(20, EachStep(silence))
    assert len(np.unique(env.actions[:10])) > 2 and len(np.unique(env.actions[10:])) == 1


def test_a_change_inside_policy_kwargs_is_taken_up_or_refused(tmp_path):
    model = small(PPO)
    model.policy_kwargs["optimizer_kwargs"] = {"eps": 0.25}
    model.save(tmp_path / "model")
    assert PPO.load(tmp_path / "model").policy_kwargs["optimizer_kwargs"]["eps"] == 0.25
    model.policy_kwargs["net_arch"] = [3]
    with pytest.raises(ValueError, match="other networks"):
        model.learn(16)
    assert model.learn(16).num_timesteps == 16


class Ageing(Counter):
    """Each episode is a step longer than the one before."""

    def step(self, action):
        obs, reward, ended, *_ = super().step(action)
        self.length += ended
        return obs, reward, ended, False, {"is_success": self.length % 2 == 0, "team": "red"}


def test_recent_episodes_are_a_monitors_and_clearing_them_shows_in_the_log():
    model = small(PPO, Monitor(Ageing(1), info_keywords=("team",)))
    rows, infos = logged(model), model.ep_info_buffer
    model.learn(16)
    assert [(info["l"], info["team"]) for info in infos] == [(n, "red") for n in range(1, 6)]
    assert list(model.ep_success_buffer) == [True, False, True, False, True]
    infos.clear()
    model.learn(16, reset_num_timesteps=False)
    assert [row["rollout/ep_len_mean"] for row in rows] == [3, 6.5]


def test_saving_keeps_what_a_script_added_and_refuses_what_it_cannot_leave_out(tmp_path):
    model = small(PPO, verbose=1)
    model.level, model.secret = {"stage": (2, np.float32(0.5))}, "key"
    model.save(tmp_path / "model", exclude=["secret", "verbose", "env"])
    loaded = PPO.load(tmp_path / "model")
    assert (loaded.level, loaded.verbose, hasattr(loaded, "secret")) == (model.level, 0, False)
    for name in ("num_timesteps", "policy.optimizer", "ep_info_buffer", "_last_obs"):
        with pytest.raises(ValueError, match="cannot include or exclude"):
            model.save(tmp_path / "model", exclude=[name])


def test_a_callback_that_returns_nothing_lets_the_run_go_on():
    class Forgetful(BaseCallback):
        def _on_step(self):
            pass

    assert small(PPO).learn(32, [Forgetful(), lambda *_: None]).num_timesteps == 32
