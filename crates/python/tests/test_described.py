"""Networks that are described as data, and observations with a varying number of items."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from extractor_styles import Slides
from gymnasium import spaces
from numpy.testing import assert_allclose
from tolman import DQN, PPO, SAC, TRPO
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.vec_env import VecNormalize
from tolman.common.wrappers import PadSequences


class Nearest(gym.Env):
    """Pays for naming the side, of eight, on which the nearest of up to 16 enemies is."""

    action_space = spaces.Discrete(8)

    def __init__(self, stack=False):
        enemy = spaces.Dict(distance=spaces.Box(0, 1, (1,)), side=spaces.Discrete(8))
        self.observation_space = spaces.Sequence(enemy, stack=stack)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        count = self.np_random.integers(4, 17)
        distances = self.np_random.uniform(0.25, 1, (count, 1)).astype(np.float32)
        sides, nearest = self.np_random.integers(8, size=count), self.np_random.integers(count)
        distances[nearest] *= 0.2
        self.answer = sides[nearest]
        self.enemies = tuple(
            {"distance": one, "side": side} for one, side in zip(distances, sides, strict=True)
        )
        stacked = {"distance": distances, "side": sides}
        return stacked if self.observation_space.stack else self.enemies, {}

    def step(self, action):
        return self.enemies, float(action == self.answer), True, False, {}


def test_a_set_solves_what_a_flat_network_does_not_in_any_order():
    def learned(**kwargs):
        env = VecNormalize(make_vec_env(lambda: PadSequences(Nearest(), 16), 4), norm_reward=False)
        model = PPO(
            "MultiInputPolicy",
            env,
            n_steps=128,
            learning_rate=2e-3,
            n_epochs=4,
            policy_kwargs=kwargs,
            seed=0,
        )
        return evaluate_policy(model.learn(16_000), env, 500)[0], model.policy

    (score, policy), (flat_score, _) = learned(), learned(encoder="flatten")
    assert score > 0.95 and flat_score < 0.5
    env, rng = PadSequences(Nearest(), 16), np.random.default_rng(0)
    for seed in range(20):
        obs, order = env.reset(seed=seed)[0], rng.permutation(16)
        shuffled = {key: part[order] for key, part in obs.items()}
        shuffled["sequence_items"][shuffled["sequence_mask"] == 0] = 0.7
        assert_allclose(policy.probabilities(shuffled), policy.probabilities(obs), atol=1e-5)


def test_an_extractor_of_a_sequence_never_counts_its_padding():
    env = PadSequences(Nearest(), 20)
    own = {"key": "sequence_items", "layers": [{"dense": 8}, "relu", {"pool": "mean"}]}
    policy = PPO("MultiInputPolicy", env, policy_kwargs={"extractors": [own]}, seed=0).policy
    obs = env.reset(seed=0)[0]
    value = policy.values(obs)
    obs["sequence_items"][obs["sequence_mask"] == 0] = 0.7
    assert policy.values(obs) == value


def test_a_sequence_needs_room():
    with pytest.raises(TypeError, match="PadSequences"):
        PPO("MlpPolicy", Nearest())
    with pytest.raises(ValueError, match=r"has \d+ items, but max_length is 3"):
        PadSequences(Nearest(), 3).reset(seed=0)
    listed, stacked = (PadSequences(Nearest(stack), 16) for stack in (False, True))
    obs = listed.reset(seed=1)[0]
    np.testing.assert_equal(stacked.reset(seed=1)[0], obs)
    assert obs in listed.observation_space


SPACE = spaces.Dict(
    board=spaces.MultiBinary([2, 5, 6]),
    prices=spaces.Box(-0.5, 1, (9, 3)),
    enemies=spaces.Box(-1, 1, (5, 4)),
    present=spaces.MultiBinary(5),
    cards=spaces.MultiDiscrete([7] * 3),
    tiles=spaces.Box(-1, 3, (4, 4), np.int64),
    speed=spaces.Box(-1, 1, (2,)),
)
CONV = {"conv": {"filters": 4, "kernel": 3, "padding": 1}}
EXTRACTORS = [
    {
        "key": "board",
        "channels": "first",
        "layers": [CONV, {"residual": ["relu", CONV]}, {"max_pool": {"kernel": 2}}],
    },
    {
        "key": "prices",
        "layers": [{"conv": {"filters": 3, "kernel": 2, "dilation": 2}}, "tanh", {"slice": [0, 2]}],
    },
    {
        "key": "enemies",
        "mask": "present",
        "layers": [
            {"dense": 6},
            {"residual": ["layer_norm", {"attention": 2}]},
            {"concat": [[{"pool": "max"}], [{"pool": "mean"}]]},
        ],
    },
    {"key": "cards", "layers": [{"embedding": 3}, {"pool": "sum"}]},
    {"key": "tiles", "layers": [{"embedding": 2}, {"mean_pool": {"kernel": 2}}, "sigmoid"]},
]


@pytest.mark.parametrize("algorithm", [PPO, TRPO, DQN, SAC])
def test_every_kind_of_layer_learns_resumes_and_exports(algorithm, tmp_path):
    def make():
        return Slides(SPACE, spaces.Box(-1, 1, (1,)) if algorithm is SAC else None)

    sizes = (
        {"n_steps": 8} if algorithm in (PPO, TRPO) else {"learning_starts": 4, "buffer_size": 50}
    )
    kwargs = {"extractors": EXTRACTORS, "net_arch": [8]}
    model = algorithm(
        "MultiInputPolicy", make(), batch_size=8, policy_kwargs=kwargs, seed=0, **sizes
    )
    first = model.get_parameters()["policy"]
    model.learn(32, lambda step, _: step["self"].num_timesteps < 12)
    model.save(tmp_path / "model", include=["replay_buffer"])
    resumed = algorithm.load(tmp_path / "model", make(), force_reset=False)
    for one in (model, resumed):
        one.learn(20, reset_num_timesteps=False)
    assert resumed.policy.weights_hash() == model.policy.weights_hash()
    for name, array in model.get_parameters()["policy"].items():
        assert "_target" in name or not np.array_equal(array, first[name]), name

    model.policy.export_onnx(tmp_path / "model", ["value"])
    slides = make().slides
    batch = {key: np.stack([slide[key] for slide in slides]) for key in SPACE}
    batch["present"][0] = 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    given = {
        port.name: batch[key].astype(
            np.float32 if port.type == "tensor(float)" else port.type[7:-1]
        )
        for port, key in zip(session.get_inputs(), sorted(SPACE), strict=True)
    }
    actions, values = session.run(None, given)
    assert_allclose(actions, model.predict(batch, deterministic=True)[0], atol=1e-5)
    assert_allclose(values, model.policy.values(batch), atol=1e-5)


@pytest.mark.parametrize(
    ("extractor", "message"),
    [
        ({"key": "bored"}, "no array"),
        ({"key": "board", "layers": [CONV]}, "channels"),
        ({"key": "speed", "layers": [CONV]}, "needs a grid or a list"),
        ({"key": "enemies", "layers": [{"attention": 3}]}, "3 heads must divide"),
        ({"key": "prices", "mask": "present"}, "each of 9 items"),
        ({"key": "prices", "layers": [{"embedding": 3}]}, "whole numbers"),
        ({"key": "prices", "layers": ["rellu"]}, "relu"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(extractor, message):
    with pytest.raises(ValueError, match=message):
        PPO("MultiInputPolicy", Slides(SPACE), policy_kwargs={"extractors": [extractor]})
