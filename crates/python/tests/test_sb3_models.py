"""Models that Stable-Baselines3 has trained, going on here beside their originals."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import tolman
import torch
from extractor_styles import Cards, ResidualMlp, Slides
from gymnasium import spaces
from numpy.testing import assert_allclose
from stable_baselines3.common import env_util, vec_env
from stable_baselines3.common.noise import NormalActionNoise
from support import EachStep
from tolman.common.env_util import make_vec_env
from tolman.common.vec_env import VecFrameStack, VecNormalize
from torch import nn

FIXTURES = Path(__file__).parents[2] / "import/tests/import/fixtures"
VECTOR, REALS = spaces.Box(-1, 1, (3,)), spaces.Box(-2, 4, (2,))
IMAGE = spaces.Box(0, 255, (44, 36, 2), np.uint8)
PARTS = spaces.Dict(z=VECTOR, eye=IMAGE, gear=spaces.Discrete(3), a=spaces.MultiDiscrete([2, 3]))
STEPS = 12


class Masked(Slides):
    def action_masks(self):
        return np.arange(3) != self.turn % 3


class Normed(ResidualMlp):
    def __init__(self, space, width):
        super().__init__(space, width)
        self.register_buffer("shift", torch.rand(24))
        self.unused, self.norm = nn.Linear(2, 2), nn.BatchNorm1d(24)

    def forward(self, observations):
        return super().forward(self.norm(observations + self.shift))


def own(kind, **kwargs):
    return {"features_extractor_class": kind, "features_extractor_kwargs": kwargs}


def trained(name, path, space, actions, arguments):
    """A model of SB3's whose optimizers have some state, what makes its environment, and its class."""
    arguments = {"learning_rate": 2e-3, "seed": 1, **arguments}
    policy = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if space is IMAGE else "Mlp"
    policy += "LstmPolicy" if name == "RecurrentPPO" else "Policy"

    def make():
        return (Masked if name == "MaskablePPO" else Slides)(space, actions)

    peer = getattr(sb3, name, None) or getattr(sb3_contrib, name)
    model = peer(policy, make(), **arguments).learn(2 * STEPS + 1)
    if name in ("SAC", "TQC"):
        # Its updates draw actions, which must come to the same here and there.
        nn.init.zeros_(model.actor.log_std.weight)
        nn.init.constant_(model.actor.log_std.bias, -11)
    model.save(path)
    kind = arguments.get("policy_kwargs", {}).get("features_extractor_class")
    given = {"policy_kwargs": {"features_extractor_class": kind}} if kind else {}
    return getattr(tolman, name).load(path, make(), **given), peer.load(path, make())


def distance(ours, theirs):
    own, expected = (one.policy.state_dict() for one in (ours, theirs))
    left_out = ("unused", "num_batches_tracked")
    assert own.keys() == {name for name in expected if not any(part in name for part in left_out)}
    return max(float((tensor - expected[name]).abs().max()) for name, tensor in own.items())


WHOLE = {"n_steps": STEPS, "batch_size": STEPS}
PPO = {**WHOLE, "n_epochs": 2, "ent_coef": 0.01, "gamma": 0.9}
LSTM = {"lstm_hidden_size": 5, "n_lstm_layers": 2}
ON_POLICY = [
    (
        "PPO",
        VECTOR,
        REALS,
        {**PPO, "learning_rate": lambda left: 3e-3 * left + 1e-3, "clip_range_vf": 0.1},
    ),
    (
        "PPO",
        IMAGE,
        None,
        {**PPO, "learning_rate": 3e-4, "policy_kwargs": {"share_features_extractor": False}},
    ),
    ("PPO", PARTS, spaces.MultiDiscrete([2, 3]), {**PPO, "learning_rate": 3e-4}),
    ("PPO", VECTOR, REALS, {**PPO, "use_sde": True, "policy_kwargs": {"log_std_init": -2}}),
    ("PPO", Cards.space, spaces.MultiBinary(2), {**PPO, "policy_kwargs": own(Cards)}),
    ("PPO", Normed.space, None, {**PPO, "policy_kwargs": own(Normed, width=8)}),
    (
        "A2C",
        spaces.Discrete(4),
        None,
        {"n_steps": STEPS, "policy_kwargs": {"activation_fn": nn.ELU}},
    ),
    ("TRPO", VECTOR, None, {**WHOLE, "n_critic_updates": 2, "cg_max_steps": 3}),
    ("MaskablePPO", VECTOR, None, PPO),
    ("RecurrentPPO", VECTOR, None, {**WHOLE, "n_epochs": 1, "policy_kwargs": LSTM}),
    (
        "RecurrentPPO",
        VECTOR,
        REALS,
        {**WHOLE, "n_epochs": 1, "policy_kwargs": {**LSTM, "enable_critic_lstm": False}},
    ),
    (
        "RecurrentPPO",
        VECTOR,
        None,
        {
            **WHOLE,
            "n_epochs": 1,
            "policy_kwargs": {**LSTM, "enable_critic_lstm": False, "shared_lstm": True},
        },
    ),
]


@pytest.mark.filterwarnings("ignore:learning_rate was a function")
@pytest.mark.parametrize(("name", "space", "actions", "arguments"), ON_POLICY)
def test_on_policy_the_next_update_is_sb3s(name, space, actions, arguments, tmp_path, monkeypatch):
    ours, theirs = trained(name, tmp_path / "model.zip", space, actions, arguments)
    assert (distance(ours, theirs), ours.num_timesteps) == (0, 3 * STEPS)
    if callable(rate := arguments.get("learning_rate")):
        ours.learning_rate = rate
    ours.learn(STEPS, reset_num_timesteps=False)
    assert distance(ours, theirs) > 3e-4

    taken = torch.tensor(ours.rollout_buffer.actions)
    taken = taken[:, 0].long() if actions is None else taken
    # TRPO's solver starts from noise there.
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)

    def distance_with(cut):
        peer, rows = (
            type(theirs).load(tmp_path / "model.zip", type(env)(space, actions)),
            iter(taken),
        )
        monkeypatch.setattr(type(peer.policy.action_dist), "sample", lambda _: next(rows))
        monkeypatch.setattr(np.random, "randint", lambda *_: cut)
        return distance(ours, peer.learn(STEPS, reset_num_timesteps=False))

    # With memory, both cut the rollout at a random step.
    env = ours.env.envs[0].unwrapped
    assert any(distance_with(cut) < 1e-5 for cut in range(STEPS if name == "RecurrentPPO" else 1))


ONE = {"learning_starts": 4, "train_freq": 1, "buffer_size": 100, "batch_size": 8}
SMALL = {"net_arch": [9, 7]}
SAC = {**ONE, "batch_size": 256, "ent_coef": "auto_1e-7"}
OFF_POLICY = [
    ("DQN", PARTS, None, {**ONE, "learning_rate": 5e-4, "policy_kwargs": SMALL}),
    ("DQN", Cards.space, None, {**ONE, "policy_kwargs": own(Cards)}),
    ("QRDQN", VECTOR, None, {**ONE, "policy_kwargs": {**SMALL, "n_quantiles": 5}}),
    (
        "DDPG",
        VECTOR,
        REALS,
        {**ONE, "action_noise": NormalActionNoise(np.zeros(2), np.full(2, 0.2))},
    ),
    (
        "TD3",
        ResidualMlp.space,
        REALS,
        {**ONE, "target_policy_noise": 0, "policy_kwargs": own(ResidualMlp, width=8)},
    ),
    ("SAC", VECTOR, REALS, {**SAC, "policy_kwargs": {**SMALL, "n_critics": 3}}),
    (
        "TQC",
        VECTOR,
        REALS,
        {**SAC, "policy_kwargs": {"net_arch": {"pi": [5], "qf": [6]}, "n_quantiles": 7}},
    ),
]


@pytest.mark.parametrize(("name", "space", "actions", "arguments"), OFF_POLICY)
def test_off_policy_the_next_update_is_sb3s(name, space, actions, arguments, tmp_path):
    """A zip has no replay buffer, so the next batch is one transition many times over."""
    ours, theirs = trained(name, tmp_path / "model.zip", space, actions, arguments)
    assert distance(ours, theirs) == 0
    ours.learn(1, reset_num_timesteps=False)
    assert distance(ours, theirs) > 1e-4

    taken = ours.replay_buffer.actions[0]
    both = (taken[0],) * 2 if actions is None else (taken, theirs.policy.scale_action(taken))
    theirs._sample_action = lambda *_: both
    theirs.learn(1, reset_num_timesteps=False)
    assert distance(ours, theirs) < 1e-5
    if name in ("SAC", "TQC"):
        temperature = ours.get_parameters()["policy"]["log_ent_coef"]
        assert_allclose(temperature.ravel(), theirs.log_ent_coef.detach(), atol=1e-5, rtol=0)


def test_a_search_takes_sb3s_next_step(tmp_path, monkeypatch):
    def make():
        return Slides(spaces.Box(1, 1, (1,)), spaces.Box(-9, 9, (1,)), count=1)

    theirs = sb3_contrib.ARS("LinearPolicy", make(), n_delta=3, n_top=2, zero_policy=False, seed=0)
    theirs.learn(6).save(tmp_path / "model")
    ours = tolman.ARS.load(tmp_path / "model", make())
    first, tried = float(ours.predict(np.ones(1))[0][0]), []
    ours.learn(6, EachStep(lambda step: tried.append(float(step.locals["actions"][0, 0]))))
    assert distance(ours, theirs) > 3e-4
    deltas = (torch.tensor(sorted(tried)[3:])[:, None] - first) / 0.05
    monkeypatch.setattr(torch, "normal", lambda **_: deltas)
    assert distance(ours, theirs.learn(6)) < 1e-5


@pytest.mark.parametrize(("name", "space", "actions", "arguments"), [*ON_POLICY[1:9], *OFF_POLICY])
def test_a_policy_answers_as_sb3s_does(name, space, actions, arguments, tmp_path):
    models = trained(name, tmp_path / "model.zip", space, actions, arguments)
    slides = Slides(space).slides[:4]
    batch = (
        {key: np.stack([one[key] for one in slides]) for key in space}
        if isinstance(space, spaces.Dict)
        else np.stack(slides)
    )
    models[1].policy.set_training_mode(False)
    choices = torch.as_tensor(models[1].predict(batch)[0])

    def answers(policy):
        obs, is_batch = policy.obs_to_tensor(batch)
        assert is_batch
        if name == "QRDQN":
            return [policy(obs)]
        if name == "DQN":
            return [policy.q_net(obs), policy(obs)]
        if hasattr(policy, "actor"):
            scaled = torch.as_tensor(policy.scale_action(choices.numpy()))
            mode = policy.actor(obs, True) if name in ("SAC", "TQC") else policy.actor(obs)
            return [*policy.critic(obs, scaled), mode]
        masks = (
            {"action_masks": np.arange(12).reshape(4, 3) % 4 > 0} if name == "MaskablePPO" else {}
        )
        distribution = policy.get_distribution(obs, **masks)
        found = [distribution.mode(), distribution.entropy()]
        return [*found, *policy.evaluate_actions(obs, choices), *policy(obs, deterministic=True)]

    for own, expected in zip(*(answers(model.policy) for model in models), strict=True):
        assert_allclose(own, expected.detach(), atol=2e-5, rtol=1e-5)
    predicted = [model.predict(batch, deterministic=True)[0] for model in models]
    assert_allclose(*predicted, atol=1e-5)
    if "features_extractor_class" not in arguments.get("policy_kwargs", {}):
        shipped = tolman.Policy.load(tmp_path / "model.zip")
        assert_allclose(shipped.predict(batch, deterministic=True)[0], predicted[1], atol=1e-5)


@pytest.mark.parametrize(("name", "space", "actions", "arguments"), [*ON_POLICY, *OFF_POLICY])
def test_parameters_come_in_sb3s_order(name, space, actions, arguments, tmp_path):
    ours, theirs = (
        model.policy for model in trained(name, tmp_path / "model.zip", space, actions, arguments)
    )
    used = {name: one for name, one in theirs.named_parameters() if ".unused." not in name}
    assert list(dict(ours.named_parameters())) == list(used)
    assert ours.squash_output == theirs.squash_output
    vector = nn.utils.parameters_to_vector(used.values()).detach()
    ours.load_from_vector(vector / 2)
    assert_allclose(ours.parameters_to_vector(), vector / 2)


def test_an_early_dqn_whose_optimizer_lists_its_target_loads(tmp_path):
    model = sb3.DQN("MlpPolicy", Slides(VECTOR), buffer_size=50, learning_starts=8)
    model.policy.optimizer = torch.optim.Adam(model.policy.parameters())
    model.learn(16).save(tmp_path / "model.zip")
    loaded = tolman.DQN.load(tmp_path / "model.zip")
    assert_allclose(loaded.policy.parameters_to_vector(), model.policy.parameters_to_vector())


def test_a_schedule_that_ran_down_does_not_stop_learning(tmp_path):
    theirs = sb3.A2C("MlpPolicy", Slides(VECTOR, REALS), learning_rate=lambda left: left**2 / 100)
    theirs.learn(10).save(tmp_path / "model.zip")
    with pytest.warns(UserWarning, match="its default; give it again in custom_objects"):
        assert tolman.A2C.load(tmp_path / "model.zip").learning_rate == 7e-4


def test_a_normalised_stacked_model_moves_over_whole(tmp_path):
    normalized = vec_env.VecNormalize(
        env_util.make_vec_env("Pendulum-v1", 2), clip_obs=3, gamma=0.8
    )
    theirs = sb3.PPO("MlpPolicy", vec_env.VecFrameStack(normalized, 2), n_steps=32).learn(64)
    theirs.save(tmp_path / "model")
    normalized.save(tmp_path / "statistics.pkl")

    wrapper = VecNormalize.load(tmp_path / "statistics.pkl", make_vec_env("Pendulum-v1", 3))
    assert (wrapper.clip_obs, wrapper.gamma, wrapper.ret_rms.var) == (
        3,
        0.8,
        normalized.ret_rms.var,
    )
    ours = tolman.PPO.load(tmp_path / "model", VecFrameStack(wrapper, 2))
    ours.policy.save(tmp_path / "policy")
    raw = np.float32([[0.6, 0.8, 5], [1, 0, -2]])
    expected = theirs.predict(normalized.normalize_obs(raw).ravel(), deterministic=True)[0]
    action = tolman.Policy.load(tmp_path / "policy").predict(raw.ravel(), deterministic=True)[0]
    assert_allclose(action, expected, atol=1e-6)
    assert ours.learn(96, reset_num_timesteps=False).num_timesteps == 160
    with pytest.warns(UserWarning, match="vecnormalize.pkl"):
        tolman.PPO.load(tmp_path / "model", VecFrameStack(make_vec_env("Pendulum-v1"), 2))


def test_a_model_without_an_environment_takes_one_later(tmp_path):
    theirs = sb3.A2C("CnnPolicy", Slides(IMAGE), verbose=0)
    theirs.save(tmp_path / "model")
    ours = tolman.A2C.load(tmp_path / "model", learning_rate=0.01)
    ours.set_env(Slides(IMAGE))
    assert (ours.learn(10).num_timesteps, ours.learning_rate) == (10, 0.01)
    assert distance(ours, theirs) > 0
    ours.set_parameters(tmp_path / "model")
    assert distance(ours, theirs) == 0


def test_what_does_not_fit_is_named(tmp_path):
    path = tmp_path / "model.zip"
    sb3.PPO("MlpPolicy", Slides(Normed.space, REALS), policy_kwargs=own(Normed, width=8)).save(path)
    given = {"policy_kwargs": {"features_extractor_class": Normed}}
    for load, message in [
        (lambda: tolman.PPO.load(path), 'policy_kwargs={"features_extractor_class": Normed}'),
        (
            lambda: tolman.PPO.load(path, policy_kwargs=own(Normed, width=9)),
            "not what the file had",
        ),
        (lambda: tolman.SAC.load(path, **given), "saved by PPO"),
        (lambda: tolman.RecurrentPPO.load(path, **given), "no memory"),
        (
            lambda: tolman.PPO.load(path, Slides(Normed.space, spaces.Box(-1, 1, (2,))), **given),
            "acts in",
        ),
        (
            lambda: tolman.PPO("MlpPolicy", Slides(VECTOR, REALS)).set_parameters(path),
            "for observations in",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            load()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v1_*.zip")), ids=lambda path: path.stem)
def test_models_of_version_1_learn_on(path):
    shipped = tolman.Policy.load(path)
    env = Slides(shipped.observation_space, shipped.action_space)
    model = getattr(tolman, path.stem.split("_")[1].upper()).load(path, env)
    assert model.policy.weights_hash() == shipped.weights_hash()
    model.learn(40, reset_num_timesteps=False)
    assert model.policy.weights_hash() != shipped.weights_hash()


@pytest.mark.parametrize("name", ["PPO", "SAC", "QRDQN"])
def test_the_command_starts_from_a_zip_or_its_imported_policy(name, tmp_path):
    task = "CartPole-v1" if name == "QRDQN" else "Pendulum-v1"
    env = vec_env.VecNormalize(env_util.make_vec_env(task))
    kwargs = {"net_arch": [7, 5], "activation_fn": nn.ELU}
    peer = getattr(sb3, name, None) or getattr(sb3_contrib, name)
    peer("MlpPolicy", env, policy_kwargs=kwargs).save(tmp_path / "model")
    for _ in range(2):
        env.reset()
    env.save(tmp_path / "statistics.pkl")

    def command(line):
        subprocess.run([sys.executable, "-m", "tolman", *line.split()], cwd=tmp_path, check=True)

    command("import model.zip --vecnormalize statistics.pkl -o imported.tolman")
    imported = tolman.Policy.load(tmp_path / "imported.tolman")
    for run, source in enumerate(["model.zip --vecnormalize statistics.pkl", "imported.tolman"]):
        idle = "--set params.learning_rate=0 --steps 1 --quiet"
        command(f"train {name} {task} --init {source} {idle} --out {run}")
        started = getattr(tolman, name).load(tmp_path / str(run)).policy
        ask, obs = (
            "q_values" if name == "QRDQN" else "means",
            env.observation_space.sample().clip(-1, 1),
        )
        expected = getattr(imported, ask)(obs, normalized=True)
        assert_allclose(getattr(started, ask)(obs, normalized=True), expected, atol=1e-5)
