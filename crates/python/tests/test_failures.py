"""Exceptions, signals and threads."""

import gc
import os
import signal
import threading
import traceback
import weakref

import numpy as np
import pytest
from gymnasium import spaces
from support import Counter, EachStep, small, stored, task_for
from tolman import ARS, CEM, CMAES, DQN, PPO, REPS, SAC, TEPPO, TRPO, HerReplayBuffer
from tolman.common.env_util import make_vec_env
from tolman.common.envs import BitFlippingEnv
from tolman.common.vec_env import SubprocVecEnv, VecNormalize


class Crash(Exception):
    pass


def crash_in_here():
    raise Crash("the simulator fell over")


def assert_goes_on(model, tmp_path):
    model.save(tmp_path / "model")
    assert type(model).load(tmp_path / "model").policy.weights_hash() == model.policy.weights_hash()
    steps = model.num_timesteps
    assert model.learn(16, reset_num_timesteps=False).num_timesteps >= steps + 16


def assert_own_traceback(caught):
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "crash_in_here"


@pytest.mark.parametrize("algorithm", [PPO, DQN, ARS])
@pytest.mark.parametrize("fails_in", ["reset", "step", "callback"])
def test_an_exception_arrives_as_it_is_and_spoils_nothing(algorithm, fails_in, tmp_path):
    calls = iter(range(1000))

    def crash_once(place):
        if place == fails_in and next(calls) == 7:
            crash_in_here()

    def shape(count):
        crash_once("step" if count else "reset")
        return [count]

    model = small(algorithm, Counter(shape=shape), **({} if algorithm is ARS else {"gamma": 0.5}))
    with pytest.raises(Crash) as caught:
        model.learn(100, EachStep(lambda _: crash_once("callback")))
    assert_own_traceback(caught)
    assert_goes_on(model, tmp_path)
    if algorithm is DQN:
        assert stored(model) == [(0, 1, 1, 0.5), (1, 2, 1, 0.5), (2, 3, 1, 0)]


def test_an_exception_in_compute_reward_spoils_nothing(tmp_path):
    class Fails(BitFlippingEnv):
        batches = 0

        def compute_reward(self, achieved, desired, info):
            self.batches += np.ndim(achieved) > 1
            if self.batches == 3:
                self.batches += 1
                crash_in_here()
            return super().compute_reward(achieved, desired, info)

    model = small(DQN, Fails(4), replay_buffer_class=HerReplayBuffer, gradient_steps=2)
    with pytest.raises(Crash) as caught:
        model.learn(100)
    assert_own_traceback(caught)
    assert_goes_on(model, tmp_path)


PAIR = spaces.Dict({"a": spaces.Discrete(4), "b": spaces.Box(0, 9, (2, 3))})


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        ({"a": 0}, "no `b`"),
        (None, "no `a`"),
        ({"a": 0.5, "b": np.zeros((2, 3))}, "`a` of the observation holds 0.5"),
        ({"a": 4, "b": np.zeros((2, 3))}, "environment 0 returned a bad observation"),
        ({"a": 0, "b": np.zeros((3, 2))}, r"`b` of the observation has the shape \(3, 2\)"),
        ({"a": 0, "b": np.full((2, 3), np.inf)}, "after 1 steps.*environment 0.*finite"),
        ({"a": "0", "b": np.zeros((2, 3))}, "not an array of numbers"),
    ],
)
def test_a_bad_observation_is_named(obs, message, tmp_path):
    bad = [obs]
    env = Counter(
        space=PAIR, shape=lambda count: bad.pop() if count == 2 and bad else PAIR.sample()
    )
    model = small(PPO, env)
    with pytest.raises((TypeError, ValueError), match=message):
        model.learn(16)
    assert_goes_on(model, tmp_path)


@pytest.mark.parametrize("space", [spaces.Text(5), spaces.Sequence(spaces.Discrete(2))])
def test_an_unsupported_space_is_named(space):
    with pytest.raises(TypeError, match=type(space).__name__):
        small(PPO, Counter(space=space))


def test_divergence_is_an_exception():
    model = small(SAC, learning_rate=1e30)
    with pytest.raises((FloatingPointError, ValueError), match="not finite"):
        model.learn(1000)


ENDLESS = [
    *((algorithm, {"n_epochs": 10**12}) for algorithm in (PPO, REPS, TEPPO)),
    (TRPO, {"n_critic_updates": 10**12}),
    (SAC, {"gradient_steps": 10**12}),
]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize(
    ("algorithm", "arguments"), [*ENDLESS, (PPO, {}), (ARS, {}), (CEM, {}), (CMAES, {})]
)
def test_ctrl_c_ends_even_an_endless_update(algorithm, arguments, tmp_path):
    model = small(algorithm, f"tolman:{task_for(algorithm)}", **arguments)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            model.learn(10**12)
    finally:
        signal.signal(signal.SIGALRM, previous)
    for name in arguments:
        setattr(model, name, 1)
    assert_goes_on(model, tmp_path)


def test_other_threads_run_during_an_update():
    model = small(PPO, Counter(), n_epochs=20_000)
    learner = threading.Thread(target=model.learn, args=[16])
    env, turns = model.get_env().envs[0].unwrapped, 0
    learner.start()
    while learner.is_alive():
        # All steps are taken, and the model has not yet come back from them.
        if len(env.actions) == 16 and model.num_timesteps < 16:
            model.predict([0])
            turns += 1
    assert turns > 1000


def test_learn_cannot_be_called_from_its_own_callback():
    with pytest.raises(RuntimeError, match="learning already"):
        small(PPO).learn(16, EachStep(lambda self: self.model.learn(16)))


class PressesCtrlC(Counter):
    def __init__(self, parent):
        super().__init__()
        self.parent = parent

    def step(self, action):
        if len(self.actions) == 4:
            os.kill(self.parent, signal.SIGINT)
        return super().step(action)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_subprocesses_outlive_ctrl_c(tmp_path):
    envs = make_vec_env(PressesCtrlC, env_kwargs={"parent": os.getpid()}, vec_env_cls=SubprocVecEnv)
    model, previous = small(PPO, envs), signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        model.learn(10**9)
    signal.signal(signal.SIGINT, previous)
    assert_goes_on(model, tmp_path)
    envs.close()


def test_a_model_that_its_environment_holds_is_freed():
    env = Counter()
    env.model = small(PPO, env).learn(16)
    alive = weakref.ref(env.model)
    del env
    gc.collect()
    assert alive() is None


def test_an_environment_can_read_the_normaliser():
    class Reads(Counter):
        def step(self, action):
            counts.append(envs.obs_rms.count)
            return super().step(action)

    counts, envs = [], VecNormalize(make_vec_env(Reads))
    small(PPO, envs).learn(32)
    assert counts[-1] > 16
