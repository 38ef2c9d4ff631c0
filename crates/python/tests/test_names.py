"""The helpers, toy environments and module paths that scripts import from SB3 and sb3-contrib."""

import math
import pickle
import subprocess
import sys
from importlib import import_module

import gymnasium as gym
import numpy as np
import pytest
import tolman
from gymnasium import spaces
from tolman.common import buffers, envs, preprocessing, utils
from tolman.common.buffers import DictReplayBuffer, ReplayBuffer
from tolman.common.env_checker import check_env
from tolman.common.type_aliases import TrainFreq, TrainFrequencyUnit
from tolman.common.vec_env import CloudpickleWrapper, DummyVecEnv, VecNormalize
from tolman.common.wrappers import TimeFeatureWrapper

LINE = spaces.Box(-100.0, 100.0, (1,))
TIMEOUT = {"TimeLimit.truncated": True}


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize(
    ("path", "name"), [("dqn.dqn", "DQN"), ("ppo.ppo", "PPO"), ("ppo_mask.ppo_mask", "MaskablePPO")]
)
def test_an_algorithm_has_sb3s_path(path, name):
    assert getattr(import_module(f"tolman.{path}"), name) is getattr(tolman, name)


def test_modules_are_attributes_and_none_imports_pytorch():
    script = (
        "import sys, tolman; tolman.sac.sac.SAC, tolman.common.envs.identity_env.IdentityEnv;"
        "tolman.common.buffers.ReplayBuffer; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_sb3s_classes_serve_as_arguments():
    from tolman.common.policies import ActorCriticPolicy
    from tolman.dqn.policies import DQNPolicy

    tolman.PPO(ActorCriticPolicy, "CartPole-v1")
    every = TrainFreq(2, TrainFrequencyUnit.EPISODE)
    for buffer in (ReplayBuffer, DictReplayBuffer):
        model = tolman.DQN(DQNPolicy, "CartPole-v1", replay_buffer_class=buffer, train_freq=every)
        assert tuple(model.train_freq) == (2, "episode")
        assert len(model.learn(30).replay_buffer) == 30


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("from tolman.crossq.policies import CrossQCritic", "policy_kwargs"),
        ("from tolman.sac.policies import Actor", "policy_kwargs"),
        ("from tolman.common import save_util", "get_parameters"),
        ("import tolman.common.vec_env.stacked_observations", "VecFrameStack"),
    ],
)
def test_what_cannot_exist_says_what_to_use(statement, advice):
    with pytest.raises(ImportError, match=advice):
        exec(statement, {})  # noqa: S102


def test_other_names_are_simply_absent():
    assert not hasattr(tolman, "nothing") and not hasattr(tolman.common.utils, "nothing")
    with pytest.raises(ModuleNotFoundError):
        import_module("tolman.common.nothing")


def test_images_are_recognised():
    is_image, floats = preprocessing.is_image_space, spaces.Box(0.0, 1.0, (3, 8, 8))
    assert is_image(image(8, 8, 2)) and not is_image(image(8, 8, 2), check_channels=True)
    assert is_image(image(4, 8, 8), check_channels=True) and not is_image(image(8, 8))
    assert is_image(floats, normalized_image=True) and not is_image(floats)
    assert preprocessing.is_image_space_channels_first(floats)
    assert not preprocessing.is_image_space_channels_first(image(8, 8, 3))


def test_an_image_is_transposed_only_to_fit():
    pixels = np.arange(2 * 4 * 5 * 3).reshape(2, 4, 5, 3)
    assert preprocessing.maybe_transpose(pixels, image(3, 4, 5))[1, 2, 3, 4] == pixels[1, 3, 4, 2]
    assert preprocessing.maybe_transpose(pixels, image(4, 5, 3)) is pixels
    cube = np.zeros((3, 3, 3))
    assert preprocessing.maybe_transpose(cube, image(3, 3, 3)) is cube


@pytest.mark.parametrize(
    ("space", "shape", "flat", "numbers"),
    [
        (spaces.Box(0.0, 1.0, (2, 3)), (2, 3), 6, 6),
        (spaces.Discrete(5), (1,), 5, 1),
        (spaces.MultiDiscrete([3, 4]), (2,), 7, 2),
        (spaces.MultiBinary(3), (3,), 3, 3),
    ],
)
def test_the_sizes_of_a_space(space, shape, flat, numbers):
    assert preprocessing.get_obs_shape(spaces.Dict(a=space)) == {"a": shape}
    assert preprocessing.get_flattened_obs_dim(space) == flat
    assert preprocessing.get_action_dim(space) == numbers
    assert not utils.is_vectorized_observation(space.sample(), space)
    assert utils.is_vectorized_observation(np.stack([space.sample()] * 2), space)
    with pytest.raises(ValueError, match="shape"):
        utils.is_vectorized_observation(np.zeros((9, 9)), space)


def test_spaces_are_checked():
    preprocessing.check_for_nested_spaces(spaces.Dict(a=LINE))
    with pytest.raises(NotImplementedError):
        preprocessing.check_for_nested_spaces(spaces.Dict(a=spaces.Tuple([LINE])))
    env = envs.IdentityEnvBox()
    utils.check_for_correct_spaces(env, env.observation_space, env.action_space)
    with pytest.raises(ValueError, match="action_space"):
        utils.check_for_correct_spaces(env, env.observation_space, LINE)
    utils.check_shape_equal(env.action_space, LINE)
    with pytest.raises(ValueError, match="shape"):
        utils.check_shape_equal(spaces.Dict(a=LINE), spaces.Dict(b=LINE))


def test_observations_are_encoded():
    torch = pytest.importorskip("torch")
    space = spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiDiscrete([2, 3]), c=image(1, 1, 1))
    obs = {"a": np.array([2]), "b": np.array([[1, 0]]), "c": np.full((1, 1, 1, 1), 51, np.uint8)}
    found = preprocessing.preprocess_obs(utils.obs_as_tensor(obs, "cpu"), space)
    assert found["a"].tolist() == [[0, 0, 1]] and found["b"].tolist() == [[0, 1, 1, 0, 0]]
    assert found["c"].item() == pytest.approx(0.2) and found["c"].dtype == torch.float32


def test_a_polyak_update_moves_only_the_target():
    torch = pytest.importorskip("torch")
    source, target = (torch.tensor([value], requires_grad=True) for value in (8.0, 4.0))
    utils.polyak_update([source], [target], 0.25)
    assert (source.item(), target.item()) == (8, 5)


def test_explained_variance():
    assert utils.explained_variance([0, 1], [0, 4]) == 1 - 2.25 / 4
    assert math.isnan(utils.explained_variance([0, 1], [3, 3]))
    with pytest.raises(ValueError, match="shapes"):
        utils.explained_variance(np.zeros((2, 1)), np.zeros(2))


def test_runs_are_numbered(tmp_path):
    assert utils.get_latest_run_id(tmp_path / "none", "a") == 0
    for name in ("a_2", "a_10", "a_b_30", "a_40x"):
        (tmp_path / name).mkdir()
    assert utils.get_latest_run_id(tmp_path, "a") == 10
    logger = utils.configure_logger(0, str(tmp_path), "a")
    logger.close()
    assert logger.get_dir() == str(tmp_path / "a_11")


def test_a_lambda_can_be_pickled():
    assert pickle.loads(pickle.dumps(CloudpickleWrapper(lambda: 3))).var() == 3


@pytest.fixture
def arrays(monkeypatch):
    """Leaves samples as arrays, so that their values are checked where PyTorch is absent too."""
    monkeypatch.setattr(buffers, "get_device", lambda device: device)
    monkeypatch.setattr(buffers, "obs_as_tensor", lambda array, _device: array)


def filled(**options):
    """Two environments that go from 1 to 2 and from 3 to 4, the second into its time limit."""
    buffer = ReplayBuffer(10, LINE, spaces.Discrete(3), "cpu", n_envs=2, **options)
    buffer.add([[1.0], [3.0]], [[2.0], [4.0]], [1, 2], [10, 30], [True, True], [{}, TIMEOUT])
    return buffer


def test_a_buffer_counts_the_steps_of_one_environment():
    buffer = filled()
    assert (buffer.size(), buffer.buffer_size) == (1, 5)
    for _ in range(7):
        buffer.add(np.zeros(2), np.ones(2), np.zeros((2, 1)), np.zeros(2), np.zeros(2), [{}, {}])
    assert buffer.size() == 5
    buffer.reset()
    assert buffer.size() == 0
    with pytest.raises(TypeError, match="handle_timeout_termination=False"):
        buffer.add(np.zeros(2), np.ones(2), [0, 0], [0, 0], [0, 0], {})


@pytest.mark.parametrize("handles", [True, False])
def test_a_buffer_gives_columns(handles, arrays):
    batch = filled(handle_timeout_termination=handles).sample(64)
    rows = set(map(tuple, np.hstack(batch[:5]).tolist()))
    assert rows == {(1, 1, 2, 1, 10), (3, 2, 4, 0 if handles else 1, 30)}


def test_a_buffer_gives_tensors():
    torch = pytest.importorskip("torch")
    batch = filled().sample(1)
    assert (batch.actions.dtype, batch.dones.dtype) == (torch.int64, torch.float32)


def test_a_buffer_follows_numpys_seed_and_a_normaliser(arrays):
    env = VecNormalize(DummyVecEnv([lambda: envs.IdentityEnv(space=LINE)]))
    env.obs_rms.mean, env.obs_rms.var = np.array([1.0]), np.array([4.0])
    draws = []
    for normalizer in (None, env):
        np.random.seed(0)
        draws.append(filled().sample(64, normalizer).observations)
    np.testing.assert_allclose(draws[1], (draws[0] - 1) / 2, atol=1e-6)


def test_a_buffer_takes_dicts(arrays):
    buffer = DictReplayBuffer(4, spaces.Dict(a=spaces.Discrete(4), b=image(1, 2, 2)), LINE, "cpu")
    obs = {"a": 3, "b": np.full((1, 2, 2), 7, np.uint8)}
    buffer.add(obs, obs, [0.5], 1.0, False, [{}])
    found = buffer.sample(2).observations
    assert found["a"].tolist() == [[3], [3]] and found["b"].shape == (2, 1, 2, 2)


@pytest.mark.parametrize(
    ("env", "forbidden"),
    [
        (envs.IdentityEnv(5), None),
        (envs.IdentityEnvBox(), None),
        (envs.IdentityEnvMultiBinary(3), None),
        (envs.IdentityEnvMultiDiscrete(3), None),
        (envs.InvalidActionEnvDiscrete(8, n_invalid_actions=6), 6),
        (envs.InvalidActionEnvMultiDiscrete([3, 4], n_invalid_actions=5), 5),
        (envs.InvalidActionEnvMultiBinary(3, n_invalid_actions=2), 2),
    ],
)
def test_repeating_the_observation_is_allowed_and_earns_100(env, forbidden):
    check_env(env)
    episodes = []
    for _ in range(2):
        (obs, _), total, truncated, seen = env.reset(seed=1), 0, False, []
        while not truncated:
            if forbidden:
                mask, space = np.array(env.action_masks()), env.action_space
                is_bits = isinstance(space, spaces.MultiBinary)
                right = np.eye(2)[obs].ravel() if is_bits else spaces.flatten(space, obs)
                assert mask[right == 1].all() and (~mask).sum() == forbidden
            obs, reward, _, truncated, _ = env.step(obs)
            total += reward
            seen.append(obs)
        assert total == 100
        episodes.append(seen)
    np.testing.assert_array_equal(*episodes)
    assert sum(env.step(env.action_space.sample())[1] for _ in range(100)) < 60


def test_fake_images():
    env = envs.FakeImageEnv(screen_height=40, screen_width=50, n_channels=3, channel_first=True)
    assert env.reset()[0].shape == (3, 40, 50)
    assert [env.step(0)[3] for _ in range(10)] == [False] * 9 + [True]


@pytest.mark.parametrize(("test_mode", "share"), [(False, 199 / 200), (True, 1)])
def test_the_time_feature_follows_the_time_limit(test_mode, share):
    env = TimeFeatureWrapper(gym.make("Pendulum-v1"), max_steps=7, test_mode=test_mode)
    for _ in range(2):
        assert env.reset()[0][3] == 1
        obs = env.step(np.zeros(1, np.float32))[0]
        assert obs[3] == pytest.approx(share) and obs in env.observation_space


def test_the_time_feature_leaves_goals_alone():
    inner = envs.IdentityEnv(space=spaces.Dict(observation=LINE, desired_goal=LINE))
    env = TimeFeatureWrapper(inner, max_steps=4)
    env.reset()
    obs = env.step(None)[0]
    assert obs["observation"][1] == 0.75 and obs["desired_goal"].shape == (1,)
    assert obs in env.observation_space and inner.observation_space["observation"] == LINE
    with pytest.raises(ValueError, match="one axis"):
        TimeFeatureWrapper(envs.FakeImageEnv())
