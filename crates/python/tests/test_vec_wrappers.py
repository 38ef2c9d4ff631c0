"""The wrappers of vector environments."""

import json
import pickle
import sys
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_equal
from test_vec_env import NESTED, Counter, Echo, Painter, counters, gymnasium_vector
from tolman.common.running_mean_std import RunningMeanStd
from tolman.common.vec_env import (
    DummyVecEnv,
    VecCheckNan,
    VecExtractDictObs,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
    VecVideoRecorder,
    is_vecenv_wrapped,
    sync_envs_normalization,
    unwrap_vec_normalize,
)
from tolman.common.vec_env._marks import Mark, mark_of
from tolman.common.vec_env.vec_frame_stack import split_frames, stacked_space

IMAGE = spaces.Box(0, 255, (4, 5, 3), np.uint8)
MIXED = spaces.Dict(image=IMAGE, vector=spaces.Box(-9, 9, (2,)))
MOVIEPY = "moviepy.video.io.ImageSequenceClip"


def echoes(space, first=None):
    return DummyVecEnv([partial(Echo, space, first)])


def frozen(venv):
    env = VecNormalize(venv, training=False, epsilon=0.0)
    env.obs_rms.mean[:], env.obs_rms.var[:] = 1.0, 4.0
    return env


def run(env, steps):
    env.reset()
    return [env.step([0] * env.num_envs) for _ in range(steps)]


def test_running_moments():
    moments = RunningMeanStd(0.0, (2, 1))
    moments.update(np.array([[[1], [0]], [[3], [0]]]))
    before = moments.copy()
    moments.update(np.array([[[5], [3]]]))
    assert_allclose([moments.mean, moments.var], [[[3], [1]], [[8 / 3], [2]]])
    assert (before.count, moments.count) == (2, 3)
    with pytest.raises(ValueError, match="shape"):
        moments.update(np.zeros(2))


def test_terminal_observations_are_normalised_and_stacked():
    obs, _, _, infos = run(normalizer := frozen(DummyVecEnv([Counter])), 3)[-1]
    assert_equal((obs, infos[0]["terminal_observation"]), ([[-0.5]], [1.0]))
    assert_equal(normalizer.get_original_obs(), [[0]])

    steps = run(VecFrameStack(DummyVecEnv(counters(3, 9)), 2), 4)
    assert_equal(steps[2][3][0]["terminal_observation"], [2, 3])
    assert_equal([step[0][0] for step in steps], [[0, 1], [1, 2], [0, 0], [0, 1]])
    assert_equal(steps[3][0][1], [3, 4])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_statistics_count_each_real_step_once(mode):
    env = VecMonitor(VecNormalize(gymnasium_vector(counters(2), mode), gamma=0.5))
    env.ret_rms.count = 0.0
    steps = run(env, 4 if mode is AutoresetMode.NEXT_STEP else 3)
    returns = [1, 1.5, 1]
    assert_allclose([env.ret_rms.mean, env.ret_rms.var], [np.mean(returns), np.var(returns)])
    assert (env.ret_rms.count, round(env.obs_rms.count)) == (3, 4)
    assert (steps[1][3][0]["episode"]["r"], steps[1][3][0]["episode"]["l"]) == (2, 2)
    assert (env.episode_returns[0], env.episode_lengths[0]) == (1, 1)


def test_a_filler_restarts_a_stack():
    steps = run(VecFrameStack(gymnasium_vector(counters(2), AutoresetMode.NEXT_STEP), 3), 4)
    assert_equal(steps[1][3][0]["terminal_observation"], [0, 1, 2])
    assert_equal([steps[2][0][0], steps[3][0][0]], [[0, 0, 0], [0, 0, 1]])


def test_rewards_are_scaled_and_clipped():
    env = VecNormalize(echoes(MIXED), norm_obs=False, clip_reward=3.0, epsilon=0.0)
    env.ret_rms.var = np.array(4.0)
    assert_equal(env.normalize_reward(np.array([2.0, -100.0])), [1, -3])
    assert_equal(env.unnormalize_reward(np.array([1.0])), [2])
    assert not any(map(mark_of, env.reset().values()))


def test_only_boxes_that_are_no_images_are_normalised():
    env = VecNormalize(echoes(NESTED))
    obs = env.reset()
    assert (list(env.obs_rms), env.is_standard) == (["a.0"], True)
    assert (mark_of(obs["a"][0]), mark_of(obs["b"])) == (Mark.UNRELATED, None)
    assert_allclose(env.unnormalize_obs(obs)["a"][0], env.get_original_obs()["a"][0], atol=1e-5)
    assert VecNormalize(echoes(IMAGE)).reset().dtype == np.uint8

    assert VecNormalize(echoes(MIXED), norm_obs_keys=["vector"]).is_standard
    env = VecNormalize(echoes(MIXED), norm_obs_keys=["image"])
    obs = env.reset()
    assert (env.is_standard, mark_of(obs["vector"])) == (False, None)
    assert mark_of(obs["image"])
    assert env.observation_space["image"].contains(obs["image"][0])
    with pytest.raises(ValueError, match=r"'vec'.*'image', 'vector'"):
        VecNormalize(echoes(MIXED), norm_obs_keys=["vec"])


def test_the_mark_lasts():
    env = VecNormalize(DummyVecEnv(counters(1, 1)))
    obs, rewards, _, infos = run(env, 1)[0]
    stacks, _, _, stacked_infos = run(VecFrameStack(env, 2), 1)[0]
    marked = [
        obs[0],
        obs[[1]],
        obs.copy(),
        obs.reshape(-1),
        pickle.loads(pickle.dumps(obs)),
        [obs[0], obs[1]],
        np.expand_dims(obs, 0),
        infos[0]["terminal_observation"],
        stacks,
        stacked_infos[0]["terminal_observation"],
    ]
    assert [mark_of(one) for one in marked] == [Mark.UNRELATED] * len(marked)
    assert {type(x) for x in (obs.sum(), obs.mean(), np.max(obs), obs.std())} == {np.float32}
    joined = np.concatenate([np.zeros((1, 1)), obs])
    unmarked = [obs + 0.1, joined, env.unnormalize_obs(obs), rewards, obs > 0]
    assert [mark_of(one) for one in unmarked] == [None] * len(unmarked)
    assert mark_of(env.get_original_obs()) is Mark.RAW


@pytest.mark.parametrize("space", [NESTED, MIXED, IMAGE, spaces.Box(0, 1, ())])
def test_statistics_are_saved_as_json(tmp_path, space):
    env = VecNormalize(echoes(space), clip_obs=np.float32(2), gamma=0.5)
    env.reset()
    env.step([space.sample()])
    env.save(path := tmp_path / "stats.pkl")
    assert list(tmp_path.iterdir()) == [path]
    assert json.loads(path.read_text())["settings"]["gamma"] == 0.5
    loaded, sample = VecNormalize.load(path, echoes(space)), space.sample()
    assert_equal(loaded.normalize_obs(sample), env.normalize_obs(sample))
    assert_equal(vars(loaded.ret_rms), vars(env.ret_rms))


def test_bad_statistics_are_refused(tmp_path):
    env = frozen(DummyVecEnv([Counter]))
    env.save(path := tmp_path / "stats.pkl")
    whole = path.read_bytes()
    with pytest.raises(ValueError, match=r"shape \(1,\).*\(2,\)"):
        VecNormalize.load(path, echoes(MIXED["vector"]))
    env.obs_rms.mean[:] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        env.save(path)
    assert path.read_bytes() == whole
    for data, message in [
        (whole[:-9], "damaged"),
        (pickle.dumps({}), "not from Stable-Baselines3"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            VecNormalize.load(path, env.venv)


def test_statistics_move_between_environments():
    source, target = frozen(DummyVecEnv([Counter])), VecNormalize(DummyVecEnv([Counter]))
    source.obs_rms.mean.fill(3.0)
    sync_envs_normalization(outer := VecFrameStack(source, 2), target)
    assert_equal((target.obs_rms.mean, target.obs_rms.var), ([3], [4]))
    assert target.obs_rms.mean is not source.obs_rms.mean
    assert unwrap_vec_normalize(outer) is source
    assert not is_vecenv_wrapped(outer, VecMonitor)
    with pytest.raises(ValueError, match="same way"):
        sync_envs_normalization(source, target.venv)
    target.training = False
    target.set_venv(DummyVecEnv(counters(1, 1)))
    assert_allclose(target.reset(), [[-1.5], [-1.5]])


@pytest.mark.parametrize(
    ("space", "order", "shape", "is_standard"),
    [
        (IMAGE, None, (4, 5, 6), True),
        (IMAGE, "first", (8, 5, 3), False),
        (spaces.Box(0, 255, (3, 8, 8), np.uint8), None, (6, 8, 8), True),
        (spaces.Box(0, 1, (2, 3)), None, (2, 6), True),
        (spaces.Box(0, 1, (2,)), "first", (4,), True),
    ],
)
def test_the_axis_of_a_stack(space, order, shape, is_standard):
    env = VecFrameStack(echoes(space), 2, order)
    assert (env.observation_space.shape, env.is_standard) == (shape, is_standard)
    assert env.observation_space.contains(env.reset()[0])


def test_stacks_split_into_frames():
    first, last = MIXED.sample(), MIXED.sample()
    env = VecFrameStack(echoes(MIXED, first), 2, {"image": "last"})
    assert env.observation_space == stacked_space(MIXED, 2)
    blank, newest = split_frames(env.reset(), MIXED, 2)
    assert_equal((blank["vector"], newest["image"]), ([[0, 0]], [first["image"]]))
    stack = env.step([last])[3][0]["terminal_observation"]
    assert_equal(split_frames(stack, MIXED, 2), [first, last])
    assert split_frames(first, MIXED, 2) is None
    assert split_frames(np.zeros(2), spaces.Discrete(2), 2) is None
    assert_equal(stacked_space(spaces.Box(np.float32([1, 2]), 9), 2).low, [1, 2, 1, 2])


def test_bad_stacks_are_refused():
    with pytest.raises(TypeError, match=r"a\.1 is Discrete"):
        VecFrameStack(echoes(NESTED), 2)
    with pytest.raises(ValueError, match="n_stack"):
        VecFrameStack(echoes(IMAGE), 0)
    with pytest.raises(ValueError, match="'middle'"):
        VecFrameStack(echoes(IMAGE), 2, "middle")


def test_the_monitor_writes_a_row_for_each_episode(tmp_path):
    env = VecMonitor(DummyVecEnv(counters(2, 3, reward=0.5)), tmp_path / "run", ("count",))
    run(env, 4)
    env.close()
    header, *rows = (tmp_path / "run.monitor.csv").read_text().splitlines()[1:]
    assert header == "r,l,t,count"
    assert_equal(np.loadtxt(rows, delimiter=",")[:, [0, 1, 3]], [[1, 2, 2], [1.5, 3, 3], [1, 2, 2]])


def test_nans_are_traced_to_their_source():
    bad = {**MIXED.sample(), "vector": [0, np.nan]}
    with pytest.raises(ValueError, match="nan in the first observation 'vector' of environment 0"):
        VecCheckNan(echoes(MIXED, bad), raise_exception=True).reset()
    with pytest.raises(ValueError, match="action 'vector'"):
        VecCheckNan(echoes(MIXED), raise_exception=True).step([bad])
    venv = DummyVecEnv([Counter, partial(Counter, reward=np.inf)])
    for settings, count in [({}, 1), ({"warn_once": False}, 2), ({"check_inf": False}, 0)]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            run(VecCheckNan(venv, **settings), 2)
        messages = [str(warning.message) for warning in caught]
        assert messages == ["found inf in the reward of environment 1"] * count


def test_images_are_extracted_and_transposed():
    first, last = MIXED.sample(), MIXED.sample()
    env = VecExtractDictObs(VecTransposeImage(echoes(MIXED, first)), "image")
    assert env.observation_space.shape == (3, 4, 5)
    assert env.reset()[0, 2, 1, 4] == first["image"][1, 4, 2]
    assert_equal(env.step([last])[3][0]["terminal_observation"], last["image"].transpose(2, 0, 1))
    assert VecTransposeImage(echoes(IMAGE), skip=True).reset().shape == (1, 4, 5, 3)
    with pytest.raises(ValueError, match="already"):
        VecTransposeImage(env)
    with pytest.raises(ValueError, match="'sound'"):
        VecExtractDictObs(echoes(MIXED), "sound")


def test_videos_start_at_their_trigger(tmp_path, monkeypatch):
    written = {}

    def clip(frames, fps):
        return SimpleNamespace(write_videofile=lambda to, logger: written.update({to: len(frames)}))

    venv = DummyVecEnv([partial(Painter, 1)])
    monkeypatch.setitem(sys.modules, MOVIEPY, SimpleNamespace(ImageSequenceClip=clip))
    run(env := VecVideoRecorder(venv, tmp_path, lambda step: step % 5 == 0, 3, "a"), 6)
    env.close()
    names = [str(tmp_path / f"a-step-{start}-to-step-{start + 3}.mp4") for start in (0, 5)]
    assert written == {names[0]: 4, names[1]: 2}
    monkeypatch.setitem(sys.modules, MOVIEPY, None)
    with pytest.raises(ImportError, match="pip install moviepy"):
        VecVideoRecorder(venv, tmp_path, bool)
