"""What a policy thinks, in NumPy and in ONNX. `test_sb3_models` compares the tensors with SB3's."""

import numpy as np
import onnxruntime
import pytest
import torch
from extractor_styles import Slides
from gymnasium import spaces
from numpy.testing import assert_allclose
from support import small
from tolman import ARS, DQN, PPO, PQN, SAC, TD3, TQC, CrossQ, Policy, RecurrentPPO
from tolman.common.env_util import make_vec_env
from tolman.common.vec_env import VecFrameStack, VecNormalize

VECTOR = spaces.Box(-1, 1, (3,))
OBS = np.float32([[0.3, -0.8, 0.5], [0.9, 0.1, -0.4]])
CHOICES, REALS = spaces.Discrete(3, start=4), spaces.Box(-2, 4, (2,))
MIXED = spaces.Tuple([spaces.MultiDiscrete([2, 3]), REALS, spaces.MultiBinary(2)])


def trained(algorithm, actions, **arguments):
    env = Slides(VECTOR, actions)
    env.step = lambda action, step=env.step: step(spaces.flatten(actions, action))
    return small(algorithm, env, learning_rate=0.02, **arguments).learn(64).policy


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_probabilities_are_the_shares_of_its_actions(algorithm):
    policy = trained(algorithm, CHOICES)
    chances, drawn = policy.probabilities(OBS[0]), policy.predict(np.tile(OBS[0], (40_000, 1)))[0]
    assert_allclose(np.bincount(drawn - 4) / 40_000, chances, atol=0.01)
    assert_allclose(policy.log_prob(OBS[0], 5), np.log(chances[1]), rtol=1e-5)
    assert_allclose(policy.entropy(OBS)[0], -chances @ np.log(chances), rtol=1e-5)


def test_a_squashed_density_follows_its_formula():
    policy, actions = trained(SAC, REALS), np.float32([[0.5, 3], [-1, 1]])
    scaled, stds = (actions - 1) / 3, policy.stds(OBS)
    scores = (np.arctanh(scaled) - policy.means(OBS)) / stds
    expected = -(scores**2) / 2 - np.log(np.sqrt(2 * np.pi) * stds * (1 - scaled**2))
    assert_allclose(policy.log_prob(OBS, actions), expected.sum(1), atol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "actions", "arguments", "outputs"),
    [
        (PPO, MIXED, {}, "probabilities mean std log_prob entropy value"),
        (PPO, REALS, {"use_sde": True}, "mean std entropy value"),
        (DQN, CHOICES, {"policy_kwargs": {"dueling": True}}, "value q_values"),
        (SAC, REALS, {}, "mean std log_prob value q_values"),
        (TQC, REALS, {}, "value q_values"),
        (CrossQ, REALS, {}, "mean std value q_values"),
        (SAC, REALS, {"policy_kwargs": {"n_atoms": 7, "net_arch": [5]}}, "value q_values"),
        (SAC, REALS, {"policy_kwargs": {"simba": True, "net_arch": [5]}}, "mean value q_values"),
        (PQN, CHOICES, {}, "value q_values"),
        (
            TD3,
            REALS,
            {"policy_kwargs": {"batch_norm": True, "net_arch": [5]}},
            "mean value q_values",
        ),
    ],
)
def test_files_give_the_same_answers(algorithm, actions, arguments, outputs, tmp_path):
    policy = trained(algorithm, actions, **arguments)
    policy.save(tmp_path / "policy", with_critic=True)
    shipped = Policy.load(tmp_path / "policy")
    shipped.export_onnx(tmp_path / "policy", outputs.split())
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    found = session.run(outputs.split(), {session.get_inputs()[0].name: OBS})
    for name, numbers in zip(outputs.split(), found, strict=True):
        given = [policy.predict(OBS, deterministic=True)[0]] * (name == "log_prob")
        method = {"mean": "means", "std": "stds", "value": "values"}.get(name, name)
        assert_allclose(
            getattr(shipped, method)(OBS, *given), getattr(policy, method)(OBS, *given), atol=0
        )
        assert_allclose(numbers, getattr(policy, method)(OBS, *given), atol=1e-4, err_msg=name)


def test_observations_are_taken_as_predict_takes_them(tmp_path):
    env = VecFrameStack(VecNormalize(make_vec_env("CartPole-v1", 2)), 2)
    model = small(PPO, env).learn(32)
    obs, policy = env.reset(), model.policy
    assert_allclose(policy.values(obs), model.predict_values(obs), atol=1e-6)
    assert_allclose(policy.predict_values(policy.obs_to_tensor(obs)[0])[:, 0], policy.values(obs))
    model.save(tmp_path / "model")
    raw, shipped = np.ones(8, np.float32), Policy.load(tmp_path / "model", with_critic=True)
    assert shipped.values(raw) == policy.values(raw, normalized=False)
    assert shipped.predict_values(shipped.obs_to_tensor(raw)[0]).item() == shipped.values(raw)
    with pytest.raises(ValueError, match="stack of 2"):
        shipped.values(raw[:4])


def test_a_policy_with_memory_goes_on_from_a_state():
    policy = RecurrentPPO(
        "MlpLstmPolicy", Slides(VECTOR, REALS), policy_kwargs={"lstm_hidden_size": 4}
    ).policy
    state = policy.predict(OBS)[1]
    expected = policy.predict(OBS, state, deterministic=True)[0]
    assert_allclose(policy.means(OBS, state=state), expected)
    assert not np.allclose(policy.means(OBS), expected)
    with pytest.raises(ValueError, match="what the critic remembers"):
        policy.values(OBS, state=state)


def test_what_a_policy_cannot_say_is_named(tmp_path):
    gaussian, fixed = trained(PPO, REALS), trained(TD3, REALS)
    gaussian.save(tmp_path / "actor")
    for ask, message in [
        (gaussian.probabilities, "continuous"),
        (gaussian.q_values, "observations alone"),
        (fixed.stds, "deterministic"),
        (small(ARS).policy.values, "no critic"),
        (Policy.load(tmp_path / "actor").values, "critic"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask(OBS)
    with pytest.raises(AttributeError, match="state_dict"):
        _ = gaussian.mlp_extractor

    class Exported(torch.nn.Module):
        def forward(self, obs):
            return gaussian(obs)

    with pytest.raises(RuntimeError, match="export_onnx"):
        torch.export.export(Exported(), (torch.tensor(OBS),))


def test_weights_change_only_through_load_state_dict():
    policy = small(SAC).policy
    assert sum(one.numel() for one in policy.actor.parameters()) == 4 * 8 + 2 * 9
    first = next(policy.parameters())
    for write in (
        first.zero_,
        lambda: first.data[0].add_(1),
        lambda: setattr(first, "requires_grad", False),
    ):
        with pytest.raises(RuntimeError, match="load_state_dict"):
            write()
    stds = policy.stds(OBS)
    found = policy.actor.load_state_dict(
        {"mu.weight": torch.zeros(1, 8), "mu.bias": [0.5], "x": 0}, False
    )
    assert (found.unexpected_keys, len(found.missing_keys)) == (["x"], 4)
    assert (policy.means(OBS) == 0.5).all() and (policy.stds(OBS) == stds).all()
    with pytest.raises(ValueError, match="is missing"):
        policy.load_state_dict({"actor.mu.bias": [0.5]})
