"""Policies with recurrent layers."""

import copy

import numpy as np
import pytest
from gymnasium import spaces
from support import Counter, EachStep, small
from tolman import A2C, DQN, PPO, SAC, MaskablePPO, Policy, RecurrentPPO, _native
from tolman.buffers import EpisodicReplayBuffer
from tolman.common.callbacks import EvalCallback
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.recurrent.policies import RecurrentActorCriticPolicy
from tolman.common.vec_env import VecFrameStack, VecNormalize
from tolman.common.wrappers import ActionMasker
from tolman.ppo_recurrent import MlpLstmPolicy


class Recall(Counter):
    """Shows -1 or 1, then zeros, and at its last step pays for the action that names the sign."""

    def __init__(self):
        super().__init__(space=spaces.Box(-1, 1, (1,)))

    def reset(self, **arguments):
        super().reset(**arguments)
        self.cue = self.np_random.integers(2)
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        over = super().step(action)[2]
        return np.float32([0]), float(over and action == self.cue), over, False, {}


def recurrent(env="CartPole-v1", **policy_kwargs):
    kwargs = {"lstm_hidden_size": 5, "net_arch": [], **policy_kwargs}
    return RecurrentPPO(MlpLstmPolicy, env, n_steps=16, n_epochs=2, seed=0, policy_kwargs=kwargs)


def test_the_defaults_are_those_of_rust():
    model = RecurrentPPO(RecurrentActorCriticPolicy, "CartPole-v1")
    settings = {"algo": "ppo-lstm", "env": ""}
    spaces_ = model.observation_space, model.action_space
    schedules = model._schedules
    rust = _native.Model(settings, model.get_env(), spaces_, "cpu", schedules)
    rust = rust.configure(settings, schedules)
    assert (model._settings["params"], model.policy_kwargs) == (rust["params"], rust["policy"])
    assert rust["policy"]["memory"] == {"kind": "lstm", "size": 256, "layers": 1, "critic": "own"}


def test_no_batch_size_means_the_whole_rollout():
    model = RecurrentPPO("MlpLstmPolicy", make_vec_env(Counter, 3), n_steps=50, batch_size=None)
    assert model.batch_size == 150


@pytest.mark.parametrize("algorithm", [RecurrentPPO, DQN])
def test_it_learns_to_remember_and_evaluations_carry_the_state(algorithm, tmp_path):
    env, options = make_vec_env(Recall, 4), {"learning_rate": 0.01, "seed": 0}
    options["policy_kwargs"] = {"memory": {"size": 16}, "net_arch": []}
    if algorithm is DQN:
        options |= {"train_freq": 1, "target_update_interval": 100}
        options["replay_buffer_kwargs"] = {"sequence_length": 3, "burn_in": 2}
        model = DQN("MlpPolicy", env, **options)
        assert type(model.replay_buffer) is EpisodicReplayBuffer
    else:
        model = RecurrentPPO("MlpLstmPolicy", env, n_steps=32, **options)
    callback = EvalCallback(make_vec_env(Recall, 3), n_eval_episodes=30, eval_freq=750, verbose=0)
    model.learn(3000, callback).save(tmp_path / "model")
    assert callback.last_mean_reward == 1
    for loaded in (algorithm.load(tmp_path / "model"), Policy.load(tmp_path / "model")):
        assert evaluate_policy(loaded, make_vec_env(Recall, 3), 30) == (1, 0)


@pytest.mark.parametrize(
    ("kwargs", "critic"),
    [
        ({"shared_lstm": False}, "own"),
        ({"shared_lstm": True, "enable_critic_lstm": False}, "shared"),
        ({"enable_critic_lstm": False}, "linear"),
    ],
)
def test_sb3_contribs_arguments_shape_the_memory(kwargs, critic, tmp_path):
    recurrent(n_lstm_layers=2, **kwargs).learn(16).save(tmp_path / "model")
    model = RecurrentPPO.load(tmp_path / "model", policy_kwargs={"lstm_hidden_size": 5, **kwargs})
    expected = {"kind": "lstm", "size": 5, "layers": 2, "critic": critic}
    assert model.policy_kwargs["memory"] == expected


def test_the_state_is_h_and_c_for_each_layer_and_environment():
    model = recurrent(n_lstm_layers=2)
    obs = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    before = tuple(np.random.default_rng(1).normal(size=(2, 2, 3, 5)))
    state = model.predict(obs, before)[1]
    assert type(state) is tuple and [part.dtype for part in state] == [np.float32] * 2

    weights, x = model.get_parameters()["policy"], obs
    for layer, (h, c) in enumerate(zip(*before, strict=True)):
        name = f"actor.memory.{layer}"
        gates = x @ weights[f"{name}.input.weight"] + weights[f"{name}.input.bias"]
        gates = gates + h @ weights[f"{name}.hidden.weight"] + weights[f"{name}.hidden.bias"]
        i, f, _, o = np.split(1 / (1 + np.exp(-gates)), 4, axis=1)
        c = f * c + i * np.tanh(np.split(gates, 4, axis=1)[2])
        x = o * np.tanh(c)
        np.testing.assert_allclose([state[0][layer], state[1][layer]], [x, c], atol=1e-5)


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN])
@pytest.mark.parametrize(("kind", "parts"), [("lstm", 2), ("gru", 1)])
def test_only_the_given_state_counts(algorithm, kind, parts):
    memory = {"kind": kind, "size": 5, "layers": 2}
    model = small(algorithm, "CartPole-v1", policy_kwargs={"memory": memory}).learn(32)
    obs = np.ones((3, 4), np.float32)
    first = model.predict(obs)[1]
    assert np.shape(first) == (parts, 2, 3, 5)
    second = np.array(model.predict(obs, first)[1])
    assert not np.allclose(first, second)
    assert np.array_equal(model.predict(obs)[1], first)
    assert np.array_equal(model.predict(obs, np.zeros_like(first))[1], first)
    mixed = np.array(model.predict(obs, first, np.array([False, True, False]))[1])
    assert np.array_equal(mixed[:, :, 1], np.array(first)[:, :, 1])
    assert np.array_equal(mixed[:, :, ::2], second[:, :, ::2])
    action, single = model.predict(obs[0], episode_start=True)
    assert (np.shape(action), np.shape(single)) == ((), (parts, 2, 1, 5))


def test_memory_combines_with_masks_normalisation_and_stacks():
    def make():
        return ActionMasker(Counter(actions=spaces.Discrete(3)), lambda env: [0, 1, 1])

    normalized = VecNormalize(make_vec_env(make, 2))
    env, kwargs = VecFrameStack(normalized, 2), {"memory": {"size": 5}}
    model = MaskablePPO("MlpPolicy", env, n_steps=16, policy_kwargs=kwargs).learn(64)
    normalized.training = False
    stacks, starts, of_stacks, of_frames = env.reset(), np.ones(2, bool), None, None
    for _ in range(8):
        raw, masks = normalized.get_original_obs(), [[0, 0, 1], [0, 1, 0]]
        actions, of_stacks = model.predict(stacks, of_stacks, starts, action_masks=masks)
        same, of_frames = model.predict(raw, of_frames, starts, action_masks=masks)
        assert actions.tolist() == same.tolist() == [2, 1]
        np.testing.assert_allclose(of_stacks, of_frames, atol=1e-5)
        stacks, _, starts, _ = env.step(actions)
    with pytest.raises(TypeError, match="holds the earlier ones"):
        model.predict(raw, of_stacks)
    for other in (env, make_vec_env(make, 2)):
        assert evaluate_policy(model, other, 4, deterministic=False) == (3, 0)
    assert 0 not in np.concatenate(env.get_attr("actions") + other.get_attr("actions"))


@pytest.mark.parametrize("kwargs", [{}, {"memory": {"size": 5}}])
def test_a_state_that_holds_frames_can_be_used_again_and_copied(kwargs):
    model = small(PPO, VecFrameStack(make_vec_env("Pendulum-v1"), 3), policy_kwargs=kwargs)
    state, obs = model.predict(np.ones(3), None)[1], np.full(3, 0.5)
    states = (state, state, copy.deepcopy(state))
    assert len({model.predict(obs, one, deterministic=True)[0].item() for one in states}) == 1
    assert len({model.predict(obs, state)[0].item() for _ in range(5)}) > 1


def test_a_file_without_memory_is_no_recurrent_ppo(tmp_path):
    small(PPO).save(tmp_path / "plain")
    with pytest.raises(ValueError, match="has no memory"):
        RecurrentPPO.load(tmp_path / "plain")


def test_dqn_warns_once_if_no_episode_ends():
    model = small(DQN, Counter(length=-1), buffer_size=10**5, policy_kwargs={"memory": {"size": 2}})
    with pytest.warns(UserWarning, match="none has ended in 2000 steps") as caught:
        model.learn(2100, EachStep(lambda _: None))
    assert len(caught) == 1


def test_a_loaded_model_goes_on_bit_for_bit(tmp_path):
    whole = recurrent("tolman:CartPole-v1").learn(64)
    recurrent("tolman:CartPole-v1").learn(32).save(tmp_path / "model")
    model = RecurrentPPO.load(tmp_path / "model", "tolman:CartPole-v1")
    model.learn(32, reset_num_timesteps=False)
    assert model.policy.weights_hash() == whole.policy.weights_hash()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: RecurrentPPO("MlpPolicy", "CartPole-v1"), "'MlpLstmPolicy'"),
        (lambda: PPO(MlpLstmPolicy, "CartPole-v1"), "'MlpPolicy'"),
        (lambda: small(PPO, policy_kwargs={"lstm_hidden_size": 4}), "unknown key"),
        (lambda: small(SAC, policy_kwargs={"memory": {"critic": "none"}}), "memory.critic"),
        (lambda: recurrent(shared_lstm=True, enable_critic_lstm=True), "both"),
        (lambda: recurrent(memory={"size": 6}), "also given as 6"),
        (lambda: recurrent(lstm_kwargs={"dropout": 0.1}), "the LSTM is in Rust"),
        (lambda: recurrent().predict(np.ones(4), np.zeros((2, 1, 2, 5))), r"shape \(1, 1, 5\)"),
        (lambda: recurrent().predict(np.ones(4), np.full((2, 1, 1, 5), np.nan)), "finite"),
        (lambda: recurrent().predict(np.ones(4), None, [True, True]), "2 entries for 1"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()
