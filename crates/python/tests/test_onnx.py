"""Exported policies act in onnxruntime as they do here."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from support import ALGORITHMS, Counter, small
from tolman import DQN, PPO, QRDQN, SAC, TD3
from tolman.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

pytestmark = pytest.mark.filterwarnings("ignore:.*(flatten|multi-dimensional MultiDiscrete)")

OBSERVATIONS = 10_000
TOLERANCE = 1e-5
# Outputs this close to a tie may fall either way in float32.
ROUNDING = 5e-6


def box(low, high, dtype=np.float32):
    return Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)


def image(*shape):
    return Box(0, 255, shape, np.uint8)


VECTOR = Box(-2, 2, (5,))
TORQUES = box([-2, 0, -10, 3], [2, 1, 5, 3])
DIALS = MultiDiscrete([[3, 3], [2, 4]], start=[[-1, 0], [5, 2]])
SENSORS = Dict(
    arm=Tuple([Box(-2, 2, (2, 3)), Discrete(3, start=4)]),
    eye=image(5, 6, 3),
    heat=image(2, 5, 6),
    panel=Dict(bits=MultiBinary(3), counts=Box(-3, 3, (2,), np.int64), dials=DIALS),
)
CONTROLS = Dict(
    arm=Tuple([TORQUES, Discrete(3, start=-1)]),
    panel=Dict(bits=MultiBinary([2, 2]), counts=Box(-3, 3, (2,), np.int64), dials=DIALS),
)
# Each choice of `CONTROLS` has an entry, and each bit two.
MASKED = Dict(SENSORS.spaces | {"action_mask": MultiBinary(3 + 8 + 12), "screen": image(9, 8, 3)})
ROBOT = """
import pathlib, pickle, gymnasium, support

space, actions = pickle.loads(pathlib.Path("spaces.pickle").read_bytes())
space.seed(0)
free = {key: field.sample() | 1 for key, field in space.items() if key == "action_mask"}
settings = {"space": space, "actions": actions, "shape": lambda _: space.sample() | free}
gymnasium.register("Robot-v0", lambda: support.Counter(**settings))
"""


def arrays(value, name):
    """The arrays of a nested value, under their names in a model."""
    if not isinstance(value, dict | tuple):
        return {name: value}
    fields = sorted(value.items()) if isinstance(value, dict) else enumerate(value)
    return {k: v for key, field in fields for k, v in arrays(field, f"{name}.{key}").items()}


def draw(space, rng, rows):
    """A batch of observations, in the types that a model takes."""
    if isinstance(space, Dict):
        obs = {key: draw(field, rng, rows) for key, field in space.items()}
        if "action_mask" in obs:
            # Of any two neighbours one is allowed, so that no element is left without a choice.
            obs["action_mask"][:, 1:] |= 1 - obs["action_mask"][:, :-1]
        return obs
    if isinstance(space, Tuple):
        return tuple(draw(field, rng, rows) for field in space)
    shape = (rows, *space.shape)
    if isinstance(space, MultiBinary):
        return rng.integers(2, size=shape, dtype=np.uint8)
    if isinstance(space, Discrete):
        return space.start + rng.integers(space.n, size=shape)
    if isinstance(space, MultiDiscrete):
        return space.start + rng.integers(space.nvec, size=shape)
    if space.dtype == np.float32:
        return rng.uniform(space.low, space.high, shape).astype(np.float32)
    return rng.integers(space.low, space.high, shape, space.dtype, endpoint=True)


def environment(observations=VECTOR, actions=TORQUES):
    return DummyVecEnv([lambda: Counter(space=observations, actions=actions)])


def lively(algorithm, env, gain=1.0, use_sde=False, **policy):
    arguments = {"use_sde": True} if use_sde else {}
    model = small(algorithm, env, policy_kwargs={"net_arch": [32, 24]} | policy, **arguments)
    return with_random_weights(model, gain)


def with_random_weights(model, gain=1.0):
    """Gives a model weights that make its actions vary. `gain` scales the first layer's."""
    rng, weights = np.random.default_rng(0), model.get_parameters()["policy"]
    for name, array in weights.items():
        if name.endswith(("norm.weight", "norm.var")):
            weights[name] = rng.uniform(0.5, 1.5, array.shape)
        elif array.ndim >= 2:
            scale = gain if name.endswith(".0.weight") else 1.0
            inputs = array.size / array.shape[-1]
            weights[name] = rng.normal(0, scale * 1.3 / inputs**0.5, array.shape)
        else:
            weights[name] = rng.normal(0, 0.1, array.shape)
    model.set_parameters(model.get_parameters() | {"policy": weights})
    return model


def constant(actions, outputs, **policy):
    """A model whose network always puts out `outputs`."""
    model = small(PPO, environment(actions=actions), policy_kwargs={"net_arch": []} | policy)
    weights = {"actor.0.weight": np.zeros((5, len(outputs))), "actor.0.bias": outputs}
    model.set_parameters({"policy": weights}, exact_match=False)
    return model


def episodes(space, steps):
    """Each step's observations in many environments, and which of them start an episode."""
    rng, rows = np.random.default_rng(1), OBSERVATIONS // steps
    return [(draw(space, rng, rows), rng.random(rows) < 0.15) for _ in range(steps)]


def joined(steps):
    return {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}


def our_actions(model, steps):
    state, actions = None, []
    for obs, starts in steps:
        action, state = model.predict(obs, state, starts, deterministic=True, normalized=False)
        actions.append(arrays(action, "action"))
    return joined(actions)


def their_outputs(session, steps):
    """Each step's outputs. The model gets only the arrays that it asks for."""
    names = [output.name for output in session.get_outputs()]
    shapes = {port.name: port.shape for port in session.get_inputs()}
    carried = [name for name in ("frames", "memory") if name in shapes]
    outputs = {f"next_{name}": np.zeros(shapes[name][1], np.float32) for name in carried}
    for obs, starts in steps:
        inputs = {name: array for name, array in arrays(obs, "obs").items() if name in shapes}
        for name in carried:
            inputs[name] = np.where(starts[:, None], np.float32(0), outputs[f"next_{name}"])
        outputs = dict(zip(names, session.run(None, inputs), strict=True))
        yield outputs


def their_actions(session, steps):
    outputs = joined(list(their_outputs(session, steps)))
    return {name: array for name, array in outputs.items() if not name.startswith("next_")}


def nudged_actions(model, steps):
    """Our actions with each output of the network in turn moved up or down by `ROUNDING`."""
    weights = model.get_parameters()["policy"]
    name = max(n for n in weights if n.split(".")[::2] in (["actor", "bias"], ["q_net", "bias"]))
    bias = weights[name]
    for nudge in np.concatenate([np.eye(len(bias)), -np.eye(len(bias))]) * ROUNDING:
        model.set_parameters({"policy": {name: bias + nudge}}, exact_match=False)
        yield our_actions(model, steps)
    model.set_parameters(model.get_parameters() | {"policy": weights})


def assert_same_actions(model, session, steps):
    """Real numbers must be close. Integers must be equal, unless a nudge makes ours theirs."""
    ours, theirs = our_actions(model, steps), their_actions(session, steps)
    assert list(theirs) == list(ours)
    for name, own in ours.items():
        assert theirs[name].shape == own.shape
        if own.dtype == np.float32:
            np.testing.assert_allclose(theirs[name], own, rtol=0, atol=TOLERANCE, equal_nan=False)
            continue
        unexplained = theirs[name] != own
        if unexplained.any():
            for nudged in nudged_actions(model, steps):
                unexplained &= theirs[name] != nudged[name]
        assert not unexplained.any(), f"{name} differs, and not at a tie"
    return ours


@pytest.fixture
def export(tmp_path):
    """Turns a model into an onnxruntime session, through a file that passes ONNX's checker."""

    def export(model):
        path = tmp_path / "policy.onnx"
        model.policy.export_onnx(path)
        onnx.checker.check_model(path, full_check=True)
        return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    return export


@pytest.fixture
def compare(export):
    """Checks a model on random observations, for which each array of its action must vary."""

    def compare(model, steps=1):
        steps = episodes(model.policy.observation_space, steps)
        actions = assert_same_actions(model, export(model), steps)
        for name, array in actions.items():
            _, counts = np.unique(array, axis=0, return_counts=True)
            assert counts.max() < 0.95 * OBSERVATIONS, f"{name} hardly varies"

    return compare


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_trained_models(algorithm, export):
    model = small(algorithm).learn(64)
    space = model.observation_space
    steps = episodes(space if isinstance(space, Dict) else Box(-2, 2, space.shape), 1)
    assert_same_actions(model, export(model), steps)


@pytest.mark.parametrize(
    "space",
    [
        Box(-2, 2, ()),
        Box(-2, 2, (2, 3, 2, 2)),
        Box(0, 3, (6,), np.uint8),
        Box(0, 3, (4, 5, 3), np.uint8),
        Box(-3, 3, (2, 3), np.int64),
        Discrete(7),
        Discrete(7, start=-3),
        Discrete(7, start=2**40),
        MultiDiscrete([2, 5, 1]),
        DIALS,
        MultiBinary([2, 3]),
        SENSORS,
    ],
    ids=repr,
)
def test_observation_spaces(space, compare):
    compare(lively(PPO, environment(space)))


@pytest.mark.parametrize(
    "space",
    [VECTOR, Box(-2, 2, (2, 3, 2)), Dict(a=Box(-3, 3, (2, 3), np.int64), b=image(5, 6, 3))],
    ids=repr,
)
@pytest.mark.parametrize("frames", [2, 4])
def test_frame_stacks(space, frames, compare):
    compare(lively(PPO, VecFrameStack(environment(space), frames)), steps=20)


@pytest.mark.parametrize("shape", [(6, 5, 3), (3, 6, 5), (6, 5, 1), (7, 6, 2), (2, 7, 6)])
@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize("frames", [1, 2])
def test_images(shape, scaled, frames, compare):
    env = environment(image(*shape))
    env = env if frames == 1 else VecFrameStack(env, frames)
    compare(lively(PPO, env, 1 if scaled else 1 / 255, normalize_images=scaled), steps=10)


@pytest.mark.parametrize(("mean", "spread"), [(0.3, 2.0), (1e3, 1e-2), (-1e3, 1e-3), (1e6, 1.0)])
@pytest.mark.parametrize("clip", [1.5, np.inf])
def test_normalizer(mean, spread, clip, compare):
    env = VecNormalize(environment(Box(mean - 3 * spread, mean + 3 * spread, (5,))), clip_obs=clip)
    rng = np.random.default_rng(2)
    env.obs_rms.mean = rng.normal(mean, spread / 3, 5)
    env.obs_rms.var = (spread * rng.uniform(0.8, 1.5, 5)) ** 2
    compare(lively(PPO, env))


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Trains with the command, which stacks any space. `VecFrameStack` takes only Boxes."""

    def train(observations, actions, *settings):
        (tmp_path / "spaces.pickle").write_bytes(pickle.dumps((observations, actions)))
        (tmp_path / "robot.py").write_text(ROBOT)
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        line = "train ppo robot:Robot-v0 --steps 64 --out run --set params.n_steps=64 --set seed=0"
        line += " --set frame_stack=3 --set normalize.obs=true --set normalize.clip_obs=1.5"
        line += "".join(f" --set {setting}" for setting in settings)
        subprocess.run([sys.executable, "-m", "tolman", *line.split()], cwd=tmp_path, check=True)
        return with_random_weights(PPO.load(tmp_path / "run"))

    return train


def test_every_space_at_once(train, compare):
    compare(train(SENSORS, CONTROLS), steps=20)


def test_every_part_at_once(train, compare):
    policy = ["memory.size=12", "memory.layers=2", 'critic_only_keys=["heat","panel.counts"]']
    compare(train(MASKED, CONTROLS, *(f"policy.{setting}" for setting in policy)), steps=20)


@pytest.mark.parametrize(
    ("encoder", "shape", "frames"),
    [
        ("nature", (45, 54, 3), 1),
        ("nature", (1, 52, 36), 4),
        ("impala", (13, 18, 3), 1),
        ("impala", (2, 16, 9), 2),
        ("impala", (3, 1, 2), 1),
        ("small", (10, 8, 4), 1),
        ("small", (7, 9, 3), 3),
    ],
    ids=str,
)
def test_convolutions(encoder, shape, frames, compare):
    env = environment(image(*shape))
    env = env if frames == 1 else VecFrameStack(env, frames)
    model = lively(PPO, env, encoder=encoder, features_dim=20)
    assert any(array.ndim == 4 for array in model.get_parameters()["policy"].values())
    compare(model, steps=20)


@pytest.mark.parametrize("algorithm", [PPO, DQN, SAC, TD3])
def test_several_images_beside_other_fields(algorithm, compare):
    env = environment(SENSORS, Discrete(5) if algorithm is DQN else TORQUES)
    compare(lively(algorithm, env, encoder="small", features_dim=20))


@pytest.mark.parametrize("kind", ["lstm", "gru"])
@pytest.mark.parametrize("layers", [1, 2])
def test_memory(kind, layers, compare):
    memory = {"kind": kind, "size": 12, "layers": layers}
    compare(lively(PPO, environment(), memory=memory), steps=50)


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_memory_keeps_its_layout_through_a_long_episode(kind, export):
    model = lively(PPO, environment(), memory={"kind": kind, "size": 12, "layers": 2})
    steps = [(obs, np.zeros_like(starts)) for obs, starts in episodes(VECTOR, 1000)]
    state = None
    for (obs, _), theirs in zip(steps, their_outputs(export(model), steps), strict=True):
        action, state = model.predict(obs, state, deterministic=True)
        # From part (h or c), layer, row and unit.
        memory = np.transpose(state, (2, 1, 0, 3)).reshape(len(obs), -1)
        np.testing.assert_allclose(theirs["next_memory"], memory, rtol=0, atol=TOLERANCE)
        np.testing.assert_allclose(theirs["action"], action, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("algorithm", [PPO, SAC, TD3])
def test_keys_for_critics_are_not_inputs(algorithm, export, compare):
    env = VecNormalize(environment(Dict(a=VECTOR, b=Box(-5, 1, (3,)), c=image(8, 9, 3), d=VECTOR)))
    for shift, key in enumerate("abd"):
        env.obs_rms[key].mean += shift / 2
    model = lively(algorithm, env, critic_only_keys=["a", "c"])
    assert [port.name for port in export(model).get_inputs()] == ["obs.b", "obs.d"]
    compare(model)


@pytest.mark.parametrize(
    "activation", ["tanh", "relu", "leaky_relu", "elu", "silu", "gelu", "mish"]
)
@pytest.mark.parametrize("layer_norm", [False, True])
def test_layers(activation, layer_norm, compare):
    compare(lively(TD3, environment(), activation=activation, layer_norm=layer_norm))


@pytest.mark.parametrize("algorithm", [PPO, SAC])
@pytest.mark.parametrize("norm", ["rms_norm", "batch_norm"])
def test_residual_blocks_with_norms_and_dropout(algorithm, norm, compare):
    compare(lively(algorithm, environment(), residual_blocks=2, dropout=0.2, **{norm: True}))


def test_off_policy_memory(compare):
    compare(lively(SAC, environment(), memory={"size": 7}))


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (PPO, {"net_arch": []}),
        (PPO, {"net_arch": [256, 256]}),
        (PPO, {"squash_output": True}),
        (PPO, {"use_sde": True}),
        (PPO, {"use_sde": True, "squash_output": True}),
        (SAC, {}),
        (SAC, {"net_arch": [256, 256]}),
        (SAC, {"use_sde": True, "clip_mean": 0.5}),
        (SAC, {"use_sde": True, "clip_mean": 0.0}),
        (TD3, {}),
        (TD3, {"batch_norm": True}),
    ],
    ids=repr,
)
def test_continuous_heads(algorithm, settings, compare):
    compare(lively(algorithm, environment(), **settings))


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (DQN, {}),
        (DQN, {"noisy": True}),
        (DQN, {"head": "categorical", "n_atoms": 11, "v_min": -3.0, "v_max": 7.0}),
        (QRDQN, {"n_quantiles": 5}),
    ],
    ids=repr,
)
@pytest.mark.parametrize("dueling", [False, True])
def test_heads_of_action_values(algorithm, settings, dueling, compare):
    env = environment(actions=Discrete(5, start=-2))
    compare(lively(algorithm, env, dueling=dueling, **settings))


@pytest.mark.parametrize(
    "space",
    [
        Box(-np.inf, np.inf, (3,)),
        box([-np.inf, 0, -np.inf], [0, np.inf, np.inf]),
        box([-(2**63), 0], [2**63 - 1, 2**63 - 1], np.int64),
        Discrete(4),
        Discrete(4, start=-(2**40)),
        MultiDiscrete([2, 5, 1]),
        DIALS,
        MultiBinary(4),
        MultiBinary([2, 3]),
    ],
    ids=repr,
)
def test_action_spaces(space, compare):
    compare(lively(PPO, environment(actions=space)))


@pytest.mark.parametrize(
    "space",
    [
        Box(-1, 1, ()),
        Box(-0.5, 1, (2, 3)),
        box([-3, 1, -9, 10**9], [3, 4, -1, 10**9 + 9], np.int64),
        box([0, 1], [255, 4], np.uint8),
        CONTROLS,
    ],
    ids=repr,
)
@pytest.mark.parametrize("squash", [False, True])
def test_bounded_action_spaces(space, squash, compare):
    compare(lively(PPO, environment(actions=space), squash_output=squash))


@pytest.mark.parametrize(
    ("space", "outputs", "squash", "expected"),
    [
        (Discrete(4), [0, 1, 1, 0], False, 1),
        (MultiBinary(3), [-1e-30, 0, 1e-30], False, [0, 0, 1]),
        (Box(-9, 9, (4,), np.int64), [-2.5, 0.5, 2.5, 0.49999997], False, [-3, 1, 3, 0]),
        (box([0, -5, 1], [5, 0, 2], np.int64), [0, 0, 0], True, [3, -3, 2]),
    ],
)
def test_exact_ties(space, outputs, squash, expected, export):
    model, obs = constant(space, outputs, squash_output=squash), np.zeros((1, 5), np.float32)
    np.testing.assert_array_equal(model.predict(obs, deterministic=True)[0], [expected])
    np.testing.assert_array_equal(export(model).run(None, {"obs": obs})[0], [expected])


@pytest.mark.parametrize("squash", [False, True])
def test_integers_stay_within_bounds_that_float32_lacks(squash, export):
    space = box([-(2**31) + 1, 0, 0], [0, 2**31 - 1, 2**63 - 1], np.int64)
    session = export(constant(space, [-1e30, 1e30, 1e30], squash_output=squash))
    ((action,),) = session.run(None, {"obs": np.zeros((1, 5), np.float32)})
    assert action in space
    np.testing.assert_allclose(action, [-(2.0**31), 2.0**31, 2.0**63], rtol=2**-23)


def test_saturated_actions_stay_within_their_bounds(export):
    space = box(*np.sort(np.random.default_rng(3).normal(size=(2, 100)), axis=0))
    session = export(constant(space, [-50, 50] * 50, squash_output=True))
    ((action,),) = session.run(None, {"obs": np.zeros((1, 5), np.float32)})
    assert action in space


def test_the_comparison_excuses_only_ties(export):
    session, steps = export(constant(Discrete(2), [0, 1])), episodes(VECTOR, 1)
    assert_same_actions(constant(Discrete(2), [ROUNDING / 2, 0]), session, steps)
    with pytest.raises(AssertionError, match="not at a tie"):
        assert_same_actions(constant(Discrete(2), [ROUNDING * 2, 0]), session, steps)


def test_awkward_keys(export):
    unit = Box(-1, 1, (2,))
    space = Dict({"": unit, "a": Dict(b=unit), "a.b": unit, "n\0": unit, "é /": unit})
    model = lively(PPO, environment(space, space))
    session, obs = export(model), draw(space, np.random.default_rng(1), OBSERVATIONS)

    def in_order(value):
        return [value[""], value["a"]["b"], value["a.b"], value["n\0"], value["é /"]]

    paths = ["", "a.b", "a.b_2", "n_", "é /"]
    inputs = {f"obs.{path}": array for path, array in zip(paths, in_order(obs), strict=True)}
    theirs = session.run([f"action.{path}" for path in paths], inputs)
    ours = in_order(model.predict(obs, deterministic=True)[0])
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_any_batch_size(rows, export):
    session = export(lively(PPO, environment(actions=Discrete(3))))
    (action,) = session.run(None, {"obs": np.zeros((rows, 5), np.float32)})
    assert (action.shape, action.dtype) == ((rows,), np.int64)


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_any_batch_size_with_convolutions_and_memory(rows, export):
    env = environment(image(9, 8, 3), Discrete(3))
    session = export(lively(PPO, env, encoder="impala", memory={"kind": "gru", "size": 4}))
    obs, memory = np.zeros((rows, 9, 8, 3), np.uint8), np.zeros((rows, 4), np.float32)
    action, memory = session.run(None, {"obs": obs, "memory": memory})
    assert (action.shape, memory.shape) == ((rows,), (rows, 4))


def test_metadata(export):
    model = small(PPO).learn(64)
    assert export(model).get_modelmeta().custom_metadata_map == {
        "algo": "ppo",
        "steps": "64",
        "observation_space": "Box([-1.0, -1.0, -8.0], [1.0, 1.0, 8.0], [3], f32)",
        "action_space": "Box(-2.0, 2.0, [1], f32)",
        "frame_stack": "1",
        "weights_hash": model.policy.weights_hash(),
    }
