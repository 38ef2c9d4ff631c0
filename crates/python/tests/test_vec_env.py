"""Vector environments, and the functions that make them."""

import os
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from numpy.testing import assert_equal
from tolman.common.env_util import is_wrapped, make_vec_env, unwrap_wrapper
from tolman.common.envs import BitFlippingEnv, SimpleMultiObsEnv
from tolman.common.monitor import Monitor
from tolman.common.vec_env import (
    BuiltinVecEnv,
    DummyVecEnv,
    GymnasiumVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecMonitor,
    as_vec_env,
)
from tolman.common.vec_env._core import FILLER


class Counter(gym.Env):
    """Counts from 0 to `length`, and fails at the action 2."""

    observation_space = spaces.Box(0, 100, (1,))
    action_space = spaces.Discrete(3)

    def __init__(self, length=3, reward=1.0, terminates=True, truncates=False):
        self.length, self.reward = length, reward
        self.terminates, self.truncates = terminates, truncates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.start = 0, (seed, options)
        return np.zeros(1, np.float32), {"fresh": True}

    def step(self, action):
        if action == 2:
            raise ZeroDivisionError("the counter broke")
        self.count += 1
        end = self.count == self.length
        obs, info = np.array([self.count], np.float32), {"count": self.count}
        return obs, self.reward, end and self.terminates, end and self.truncates, info

    def grow(self, by):
        self.length += by
        return self.length

    def compute_reward(self, achieved, desired, infos):
        return achieved - desired


def counters(*lengths, **settings):
    return [partial(Counter, length, **settings) for length in lengths]


NESTED = spaces.Dict(
    a=spaces.Tuple([spaces.Box(-9, 9, (2, 3)), spaces.Discrete(3, start=5)]),
    b=spaces.Dict(bits=spaces.MultiBinary(2), grid=spaces.MultiDiscrete([[2, 3], [4, 5]])),
)


class Echo(gym.Env):
    """Observes its action, and ends."""

    def __init__(self, space=NESTED, first=None):
        self.observation_space = self.action_space = space
        self.first = first

    def reset(self, *, seed=None, options=None):
        return (self.observation_space.sample() if self.first is None else self.first), {}

    def step(self, action):
        return action, 0, True, False, {}


def gymnasium_vector(factories, mode=AutoresetMode.SAME_STEP, kind=SyncVectorEnv):
    return GymnasiumVecEnv(kind(factories, autoreset_mode=mode))


def spawned(factories, **settings):
    return AsyncVectorEnv(factories, context="spawn", **settings)


KINDS = {
    "dummy": DummyVecEnv,
    "subproc": SubprocVecEnv,
    "same-step": gymnasium_vector,
    "disabled": partial(gymnasium_vector, mode=AutoresetMode.DISABLED),
    "async": partial(gymnasium_vector, kind=spawned),
}


@pytest.fixture
def build():
    made = []

    def build(kind, factories):
        made.append(KINDS[kind](factories))
        return made[-1]

    yield build
    for env in made:
        env.close()


@pytest.mark.parametrize("kind", KINDS)
def test_an_episode_ends_and_restarts_in_one_step(build, kind):
    cut = partial(Counter, 2, terminates=False, truncates=True)
    env = build(kind, [cut, partial(Counter, 2, truncates=True), Counter])
    assert env.seed(7) == [7, 8, 9]
    env.set_options({"level": 1})
    assert_equal(env.reset(), [[0], [0], [0]])
    assert env.get_attr("start", [0, 2]) == [(7, {"level": 1}), (9, {"level": 1})]
    earlier = env.step([0, 0, 0])[0]
    obs, rewards, dones, infos = env.step(np.zeros(3, int))

    assert_equal(earlier, [[1], [1], [1]])
    assert_equal(obs, [[0], [0], [2]])
    assert_equal((rewards, dones), ([1, 1, 1], [True, True, False]))
    assert [info["TimeLimit.truncated"] for info in infos] == [True, False, False]
    assert_equal([info.get("terminal_observation") for info in infos], [[2], [2], None])
    assert [info["count"] for info in infos] == [2, 2, 2]
    assert env.reset_infos[0] == {"fresh": True}
    assert env._moves == 3
    env.reset()
    assert env.get_attr("start", 0) == [(None, None)]


@pytest.mark.parametrize("kind", KINDS)
def test_calls_reach_the_chosen_environments(build, kind):
    env = build(kind, [lambda: Monitor(Counter(3)), lambda: Counter(5)])
    assert env.env_is_wrapped(Monitor) == [True, False]
    assert (env.has_attr("length"), env.has_attr("width")) == (True, False)
    with pytest.raises(AttributeError, match="width"):
        env.get_attr("width")
    assert env.env_method("compute_reward", 5, 2, [{}], indices=[0]) == [3]
    env.set_attr("length", 10)
    assert env.env_method("grow", by=1) == [11, 11]
    if kind == "async":
        with pytest.raises(ValueError, match="SubprocVecEnv"):
            env.env_method("grow", 1, indices=1)
    else:
        assert env.env_method("grow", 1, indices=1) == [12]
        env.set_attr("length", 4, indices=[0])
        assert env.get_attr("length", [1, 0]) == [12, 4]
    with pytest.raises(IndexError, match="2 environments"):
        env.get_attr("length", 2)


@pytest.mark.parametrize("kind", ["dummy", "subproc", "same-step", "disabled"])
def test_nested_spaces_are_batched(build, kind):
    env = build(kind, [Echo, Echo])
    obs = env.reset()
    assert (obs["a"][0].shape, obs["b"]["grid"].shape) == ((2, 2, 3), (2, 2, 2))
    last = env.step(obs)[3][1]["terminal_observation"]
    assert NESTED.contains(last)
    assert_equal(last["a"], (obs["a"][0][1], obs["a"][1][1]))
    actions = [NESTED.sample(), NESTED.sample()]
    assert_equal([info["terminal_observation"] for info in env.step(actions)[3]], actions)


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ((2,), np.array([1.0, 2.0]), [1, 2]),
        ((2,), [1, 2], [1, 2]),
        ((2,), np.arange(4.0)[::2], [0, 2]),
        ((1,), 3.0, [3]),
        ((), np.array([3.0]), 3),
    ],
)
def test_observations_take_their_spaces_type(shape, given, expected):
    env = DummyVecEnv([partial(Echo, spaces.Box(0, 9, shape), given)])
    obs, last = env.reset(), env.step([given])[3][0]["terminal_observation"]
    assert (obs.dtype, obs.shape, last.dtype, last.shape) == ("f4", (1, *shape), "f4", shape)
    assert_equal((obs[0], last), (expected, expected))


def test_reused_arrays_and_infos_are_copied():
    out, shared = np.zeros(1, np.float32), {"seen": np.zeros(1)}

    class Thrifty(Counter):
        def reset(self, **arguments):
            out[:] = shared["seen"][:] = super().reset(**arguments)[0]
            return out, shared

        def step(self, action):
            out[:], reward, terminated, truncated, _ = super().step(action)
            shared["seen"][:] = out
            return out, reward, terminated, truncated, shared

    env = DummyVecEnv([partial(Thrifty, 5), partial(Thrifty, 1)])
    env.reset()
    obs, _, _, infos = env.step([0, 0])
    env.step([0, 0])
    assert_equal(obs, [[1], [0]])
    assert_equal(infos[0], {"seen": [1], "TimeLimit.truncated": False})
    assert_equal((infos[1]["seen"], infos[1]["terminal_observation"]), ([1], [1]))
    assert list(shared) == ["seen"]


def test_rows_are_stepped_on_demand_and_are_not_moves():
    env = DummyVecEnv(counters(1, 3))
    env._seeds = [4, None]
    assert_equal(list(env._reset_rows()), [[0], [0]])
    assert (env.envs[0].start, env._seeds) == ((4, None), [None, None])
    rows = env._step_rows([0, 0])
    info = {"count": 1, "TimeLimit.truncated": False, "terminal_observation": [1]}
    assert_equal(next(rows), ([0], 1.0, True, info))
    assert (env.envs[1].count, env._moves) == (0, 0)


def test_bad_environments_are_named():
    one = Counter()
    with pytest.raises(ValueError, match="same environment"):
        DummyVecEnv([lambda: one, lambda: Monitor(one)])
    with pytest.raises(ValueError, match="environment 1 has the observation space"):
        DummyVecEnv([Counter, Echo])
    with pytest.raises(TypeError, match="list of functions"):
        DummyVecEnv([one])
    with pytest.raises(ValueError, match="at least one"):
        DummyVecEnv([])
    with pytest.raises(ValueError, match=r"environment 0.*\(3, 2\).*\(2, 3\)"):
        DummyVecEnv([partial(Echo, NESTED["a"][0], np.zeros((3, 2)))]).reset()
    with pytest.raises(ValueError, match=r"lacks 'a\.1'"):
        DummyVecEnv([partial(Echo, first={"a": [np.zeros((2, 3))]})]).reset()
    with pytest.raises(ValueError, match="each of 2 environments, but got a scalar"):
        DummyVecEnv(counters(1, 1)).step(np.array(0))
    one.step = lambda action: (0, 0.0, False, {})
    with pytest.raises(TypeError, match="terminated, truncated"):
        DummyVecEnv([lambda: one]).step([0])


def test_a_workers_error_arrives_with_its_traceback(build):
    env = build("subproc", counters(3, 3))
    env.reset()
    with pytest.raises(ZeroDivisionError, match="the counter broke") as caught:
        env.step([0, 2])
    assert "environment 1" in str(caught.value.__cause__)
    assert "raise ZeroDivisionError" in str(caught.value.__cause__)
    env.reset()
    assert_equal(env.step([0, 0])[0], [[1], [1]])

    env.set_attr("die", partial(os._exit, 1))
    with pytest.raises(RuntimeError, match="died"):
        env.env_method("die", indices=0)
    with pytest.raises(RuntimeError, match="make a new one"):
        env.reset()


def test_a_failing_factory_fails_in_the_parent():
    with pytest.raises(TypeError, match="colour"):
        SubprocVecEnv([partial(Counter, colour=1)])


def test_the_next_step_mode_marks_its_fillers():
    vector = SyncVectorEnv(counters(2, 3))
    # Under some versions of Gymnasium, this rewrites the first vector's metadata.
    SyncVectorEnv(counters(1), autoreset_mode=AutoresetMode.SAME_STEP)
    env = GymnasiumVecEnv(gym.wrappers.vector.TransformReward(vector, lambda reward: reward + 1))
    env.reset()
    steps = [env.step([0, 0]) for _ in range(4)]
    assert [(o[0, 0], r[0], d[0], i[0].get(FILLER)) for o, r, d, i in steps] == [
        (1, 2, False, None),
        (2, 2, True, None),
        (0, 0, False, True),
        (1, 2, False, None),
    ]
    assert_equal(steps[1][3][0]["terminal_observation"], [2])
    env.step([0, 0])
    env.reset()
    assert FILLER not in env.step([0, 0])[3][0]


def test_a_native_vector_under_a_wrapper():
    vector = gym.make_vec("CartPole-v1", 2, vectorization_mode="vector_entry_point")
    env = as_vec_env(gym.wrappers.vector.RecordEpisodeStatistics(vector))
    env.seed(3)
    first = env.reset()
    env.seed(3)
    assert_equal(env.reset(), first)
    steps, dones = 0, [False]
    while not any(dones):
        _, _, dones, infos = env.step([0, 1])
        steps += 1
    assert [info.get("episode", {}).get("l") for info in infos] == [
        steps if done else None for done in dones
    ]
    assert env.get_attr("gravity") == [9.8, 9.8]
    assert env.env_is_wrapped(Monitor) == [False, False]


def test_a_wrapper_passes_on_what_it_lacks():
    class Doubled(VecEnvWrapper):
        def step_wait(self):
            obs, rewards, dones, infos = self.venv.step_wait()
            return obs, 2 * rewards, dones, infos

    inner = DummyVecEnv(counters(3))
    env = Doubled(Doubled(inner))
    env.seed(5)
    env.reset()
    assert_equal(env.step([0])[1], [4])
    assert (env.unwrapped, env.envs, inner._moves) == (inner, inner.envs, 2)
    assert env.get_attr("start") == [(5, None)]
    assert env.reset_infos == [{"fresh": True}]
    assert not hasattr(env, "colour")


class Painter(Counter):
    def __init__(self, shade, render_mode="rgb_array"):
        super().__init__()
        self.shade, self.render_mode, self.drawn = shade, render_mode, 0

    def render(self):
        self.drawn += 1
        return np.full((2, 2, 3), self.shade, np.uint8)


def test_rendering(monkeypatch):
    env = DummyVecEnv([partial(Painter, shade) for shade in (1, 2, 3)])
    assert_equal(env.render()[::2, ::2, 0], [[1, 2], [3, 0]])
    human = DummyVecEnv([partial(Painter, 1, "human")])
    assert (human.render("human"), human.get_attr("drawn")) == (None, [1])
    with pytest.warns(UserWarning, match="render_mode is None"):
        DummyVecEnv([Counter]).render("human")
    monkeypatch.setattr("tolman.common.vec_env._rendering.find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pip install pygame"):
        env.render("human")


def test_pictures_are_shown_in_a_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    DummyVecEnv([partial(Painter, 7), partial(Painter, 9)]).render("human")
    assert pygame.display.get_surface().get_at((0, 3))[:3] == (9, 9, 9)
    pygame.display.quit()


def test_anything_becomes_a_vec_env():
    inner = DummyVecEnv([Counter])
    assert as_vec_env(inner) is inner
    assert as_vec_env("CartPole-v1").env_is_wrapped(Monitor) == [True]
    assert as_vec_env(Counter()).env_is_wrapped(Monitor) == [True]
    assert as_vec_env(Counter(), monitor=False).env_is_wrapped(Monitor) == [False]
    assert as_vec_env(monitored := Monitor(Counter())).envs == [monitored]

    names = ("num_envs", "observation_space", "action_space", "reset", "step", "seed", "get_attr")
    foreign = as_vec_env(SimpleNamespace(**{name: getattr(inner, name) for name in names}))
    foreign.seed(2)
    foreign.reset()
    assert_equal(foreign.step([0])[0], [[1]])
    assert (foreign.get_attr("start"), foreign._moves) == ([(2, None)], 2)

    with pytest.raises(TypeError, match=r"builtins\.int"):
        as_vec_env(3)
    with pytest.raises(TypeError, match="old gym package"):
        as_vec_env(type("Env", (), {"__module__": "gym.core"})())


def test_make_vec_env_from_a_factory(tmp_path):
    made = []
    env = make_vec_env(
        lambda length: made.append(length) or Counter(length),
        n_envs=2,
        seed=10,
        start_index=3,
        monitor_dir=tmp_path / "logs",
        wrapper_class=gym.wrappers.TimeLimit,
        env_kwargs={"length": 5},
        monitor_kwargs={"info_keywords": ("count",)},
        wrapper_kwargs={"max_episode_steps": 9},
    )
    env.reset()
    assert (made, env.get_attr("start")) == ([5, 5], [(13, None), (14, None)])
    assert sorted(os.listdir(tmp_path / "logs")) == ["3.monitor.csv", "4.monitor.csv"]
    assert unwrap_wrapper(env.envs[0], Monitor) is env.envs[0].env
    assert is_wrapped(env.envs[0], gym.wrappers.TimeLimit)
    env.close()


@pytest.mark.filterwarnings("error")
def test_make_vec_env_from_an_id(monkeypatch):
    assert make_vec_env("gymnasium.envs:CartPole-v1").render_mode == "rgb_array"
    assert make_vec_env("CartPole-v1", env_kwargs={"render_mode": None}).render_mode is None
    spec = gym.envs.registration.EnvSpec("Counter-v0", Counter)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert make_vec_env("Counter-v0").render_mode is None
    with pytest.raises(TypeError, match="an id or a function"):
        make_vec_env(Counter())


def test_processes_match_one_process():
    envs = [make_vec_env("CartPole-v1", 2, 1, vec_env_cls=kind) for kind in (None, SubprocVecEnv)]
    assert_equal(*[env.reset() for env in envs])
    for _ in range(30):
        assert_equal(*[env.step([0, 1])[:3] for env in envs])
    envs[1].close()


def test_make_vec_env_from_a_built_in(tmp_path):
    envs = [make_vec_env("tolman:CartPole-v1", 2, 1, monitor_dir=path) for path in (None, tmp_path)]
    assert [type(env) for env in envs] == [BuiltinVecEnv, VecMonitor]
    assert_equal(*[env.reset() for env in envs])
    envs[1].close()
    with pytest.raises(ValueError, match="Gymnasium's id, 'CartPole-v1'"):
        make_vec_env("tolman:CartPole-v1", wrapper_class=Monitor)


@pytest.mark.parametrize("form", [{}, {"discrete_obs_space": True}, {"image_obs_space": True}])
@pytest.mark.parametrize("continuous", [False, True])
def test_bit_flipping(form, continuous):
    env = BitFlippingEnv(3, continuous, **form)
    env.reset(seed=0)
    env.state[:] = [0, 1, 0]
    steps = [env.step(np.eye(3)[bit] if continuous else bit) for bit in (0, 2)]
    assert [step[1:3] for step in steps] == [(-1, False), (0, True)]
    assert all(env.observation_space.contains(step[0]) for step in steps)
    goals = [
        np.array([step[0][key] for step in steps]) for key in ("achieved_goal", "desired_goal")
    ]
    assert_equal(env.compute_reward(*goals, None), [-1, 0])


def test_the_grid_is_walked_along_its_edge():
    env = SimpleMultiObsEnv(random_start=False)
    assert env.observation_space.contains(env.reset()[0])
    # The second move would leave the edge.
    steps = [env.step(action)[1:3] for action in (2, 1, 2, 2, 1, 1, 1)]
    assert steps == [(-0.1, False)] * 6 + [(1, True)]
