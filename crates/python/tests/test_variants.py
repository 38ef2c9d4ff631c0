"""What is special to V-trace, IQN, ACER, SAC with choices, and curiosity."""

import numpy as np
import pytest
from support import Counter, EachStep, logged, small
from tolman import A2C, ACER, APPO, DQN, IMPALA, IQN, MAML, PEARL, PPO, SAC, CrossQ, MaskablePPO
from tolman.common.evaluation import evaluate_policy
from tolman.common.monitor import Monitor
from tolman.common.wrappers import Trials

CART_POLE = "tolman:CartPole-v1"


@pytest.mark.parametrize(("algorithm", "plain"), [(APPO, PPO), (IMPALA, A2C)])
def test_the_thresholds_of_vtrace_are_arguments_of_its_own_classes(algorithm, plain, tmp_path):
    model = small(algorithm, clip_rho_threshold=0.5)
    model.clip_c_threshold = 0.25
    model.learn(32).save(tmp_path / "model")
    assert model.policy.weights_hash() != small(algorithm).learn(32).policy.weights_hash()
    loaded = algorithm.load(tmp_path / "model")
    assert (loaded.clip_rho_threshold, loaded.clip_c_threshold) == (0.5, 0.25)
    with pytest.raises(ValueError, match="V-trace"):
        model.rollout_buffer.compute_returns_and_advantage()
    with pytest.raises(ValueError, match="cannot be loaded"):
        plain.load(tmp_path / "model")
    with pytest.raises(TypeError, match="vtrace"):
        small(plain, vtrace=True)
    with pytest.raises(AttributeError, match="IMPALA and APPO"):
        small(plain).vtrace = True


def test_iqn_has_an_implicit_head_and_acts_on_its_values():
    model, obs = small(IQN).learn(64), np.random.default_rng(0).normal(size=(20, 4))
    assert model.policy_kwargs["head"] == "implicit"
    values = model.predict_values(obs)
    assert np.allclose(values, model.policy.q_values(obs), atol=1e-5)
    assert (model.predict(obs, deterministic=True)[0] == values.argmax(1)).all()


def test_acers_buffer_has_the_probabilities_of_its_actions(tmp_path):
    model, taken = small(ACER, learning_rate=0.0, learning_starts=0), []
    model.learn(32, EachStep(lambda self: taken.append(self.locals["actions"].item())))
    buffer = model.replay_buffer
    assert buffer.actions["action"].ravel().tolist() == taken
    expected = model.policy.probabilities(buffer.observations[:, 0])
    assert np.allclose(buffer.actions["probabilities"][:, 0], expected)
    assert buffer.sample(5).actions["probabilities"].shape == (5, 2)
    small(DQN, replay_buffer_class=type(buffer)).learn(32).save_replay_buffer(tmp_path / "plain")
    with pytest.raises(ValueError, match="actions"):
        model.load_replay_buffer(tmp_path / "plain")


def test_none_lifts_acers_limit_for_good(tmp_path):
    model = small(ACER, delta=None)
    model.learn(32).save(tmp_path / "model")
    assert model.delta is None and ACER.load(tmp_path / "model").delta is None
    assert small(ACER).delta > 0


class Choosy(Counter):
    def action_masks(self):
        return [self.count % 2 == 0, self.count % 2 == 1]

    def draw_task(self):
        pass

    def step(self, action):
        assert self.action_masks()[action], "a forbidden action"
        return super().step(action)


@pytest.mark.parametrize("algorithm", [SAC, CrossQ, ACER, IQN, IMPALA, APPO])
def test_masks_are_obeyed(algorithm):
    model = small(algorithm, Choosy(), use_masks=True).learn(48)
    assert evaluate_policy(model, Monitor(Choosy()), 2)[0] == 3
    assert model.predict(np.zeros((9, 1)), action_masks=[[0, 1]] * 9)[0].all()


def test_maml_obeys_masks_as_it_adapts():
    model = small(MAML, Trials(Choosy(), 4), use_masks=True).learn(24)
    assert evaluate_policy(model.adapt(Choosy()), Monitor(Choosy()), 2)[0] == 3


@pytest.mark.parametrize("algorithm", [SAC, CrossQ, ACER])
def test_a_critic_of_each_choice_answers_through_the_model_alone(algorithm, tmp_path):
    model, obs = small(algorithm, CART_POLE), np.zeros((3, 4), np.float32)
    save = lambda: model.save(tmp_path / "model", include=["replay_buffer"])
    model.learn(64, EachStep(lambda self: self.n_calls != 37 or save()))
    resumed = algorithm.load(tmp_path / "model", CART_POLE).learn(27, reset_num_timesteps=False)
    assert np.array_equal(resumed.predict_values(obs), model.predict_values(obs))
    assert (model.predict_values(obs).shape, model.predict_values(obs[0]).shape) == ((3, 2), (2,))
    assert not model.policy.squash_output
    for ask in (model.policy.values, model.policy.q_values):
        with pytest.raises(ValueError, match="no critic"):
            ask(obs)
    with pytest.raises((TypeError, AttributeError), match=r"predict_values|in Rust"):
        model.critic(obs, np.zeros(3))


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        *((one, None, {}) for one in (IMPALA, IQN, MAML)),
        *((one, CART_POLE, {"curiosity": True}) for one in (DQN, PPO)),
    ],
)
def test_a_state_dict_moves_all_but_curiosity(algorithm, env, settings):
    source = small(algorithm, env, **settings).learn(64)
    target = small(algorithm, env, seed=1, **settings)
    target.policy.load_state_dict(source.policy.state_dict())
    ours, theirs = (model.get_parameters()["policy"] for model in (source, target))
    different = {name for name in ours if not np.array_equal(ours[name], theirs[name])}
    assert {name.partition(".")[0] for name in different} == settings.keys()


@pytest.mark.parametrize(("algorithm", "env"), [(SAC, CART_POLE), (ACER, None), (PEARL, None)])
def test_networks_that_sb3_has_no_like_of_move_by_their_own_names(algorithm, env):
    source, target = small(algorithm, env), small(algorithm, env, seed=1)
    assert source.policy.state_dict().keys() == source.get_parameters()["policy"].keys()
    target.policy.load_state_dict(source.policy.state_dict())
    assert target.policy.weights_hash() == source.policy.weights_hash()


@pytest.mark.parametrize("algorithm", [PPO, APPO, DQN, IQN])
def test_curiosity_changes_learning_but_not_the_logged_returns(algorithm, tmp_path):
    model = small(algorithm, CART_POLE, curiosity=True)
    rows, save = logged(model), lambda: model.save(tmp_path / "model", include=["replay_buffer"])
    model.learn(96, EachStep(lambda self: self.n_calls != 41 or save()), log_interval=1)
    assert rows[-1]["rollout/ep_rew_mean"] == rows[-1]["rollout/ep_len_mean"]
    resumed = algorithm.load(tmp_path / "model", CART_POLE).learn(55, reset_num_timesteps=False)
    plain = small(algorithm, CART_POLE).learn(96)
    assert plain.curiosity is None and resumed.curiosity == model.curiosity
    assert resumed.policy.weights_hash() == model.policy.weights_hash()
    assert model.policy.weights_hash() != plain.policy.weights_hash()


def test_curiosity_takes_a_dict_that_can_change_but_not_come_or_go():
    model = small(MaskablePPO, Choosy(), curiosity={"coef": 0.5, "net_arch": [4]})
    model.curiosity["coef"] = 0.25
    assert model.learn(16)._settings["params"]["curiosity"]["coef"] == 0.25
    for one, value in ((model, False), (small(DQN), True)):
        with pytest.raises(ValueError, match="other networks"):
            one.curiosity = value
    with pytest.raises(ValueError, match="coeff"):
        small(PPO, curiosity={"coeff": 1})
    with pytest.raises(TypeError, match="curiosity"):
        small(SAC, curiosity=True)
