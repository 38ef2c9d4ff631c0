"""Action masks."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support import Counter, small
from tolman import A2C, DQN, PPO, MaskablePPO, Policy
from tolman.common.env_util import make_vec_env
from tolman.common.maskable.callbacks import MaskableEvalCallback
from tolman.common.maskable.evaluation import evaluate_policy
from tolman.common.maskable.utils import get_action_masks
from tolman.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize
from tolman.common.wrappers import ActionMasker


class Strict(Counter):
    """Forbids the action that equals its count, and at the end all but the last."""

    def __init__(self, **options):
        super().__init__(actions=spaces.Discrete(3), **options)

    def allowed(self):
        return (
            [self.count != action for action in range(3)]
            if self.count < 3
            else [0, 0, self.truncates]
        )

    def step(self, action):
        assert self.allowed()[action], "an illegal action"
        return super().step(action)


class ByMethod(Strict):
    def action_masks(self):
        return self.allowed()


class ByInfo(Strict):
    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"action_mask": np.array(self.allowed(), np.int8)}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": np.array(self.allowed(), np.int8)}


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN])
@pytest.mark.parametrize("make", [ByMethod, ByInfo, lambda: ActionMasker(Strict(), Strict.allowed)])
def test_no_illegal_action_is_taken_in_training_or_evaluation(algorithm, make, tmp_path):
    small(algorithm, make_vec_env(make, 2), use_masks=True).learn(200).save(tmp_path / "model")
    model = algorithm.load(tmp_path / "model", make()).learn(50)
    assert evaluate_policy(model, make_vec_env(make), 30, deterministic=False)[0] == 3
    with pytest.raises(AssertionError, match="illegal"):
        small(algorithm, make()).learn(200)


@pytest.mark.parametrize("make", [ByMethod, ByInfo])
@pytest.mark.parametrize("mode", [*AutoresetMode, "subprocesses"])
def test_every_kind_of_vector_has_masks(make, mode):
    is_own = mode == "subprocesses"
    envs = SubprocVecEnv([make] * 2) if is_own else SyncVectorEnv([make] * 2, autoreset_mode=mode)
    assert small(DQN, envs, use_masks=True).learn(100).ep_info_buffer[-1] == {"r": 3, "l": 3}
    envs.close()


@pytest.mark.parametrize("make", [ByMethod, ByInfo])
def test_a_truncated_episode_keeps_its_last_mask(make):
    batch = small(DQN, make(truncates=True), use_masks=True).learn(12).replay_buffer.sample(100)
    last = batch.next_obs["action_mask"][batch.next_obs["observation"][:, 0] == 3]
    assert len(last) and (last == [0, 0, 1]).all()


def test_a_script_for_sb3_contrib_runs_under_wrappers(tmp_path):
    def make():
        return VecFrameStack(VecNormalize(make_vec_env(ByMethod, 2)), 2)

    env, evaluation = make(), MaskableEvalCallback(make(), eval_freq=20, verbose=0)
    model = MaskablePPO("MlpPolicy", env, n_steps=32, seed=0).learn(128, callback=evaluation)
    assert evaluation.last_mean_reward == 3 and env.obs_rms.mean == pytest.approx(1, abs=0.1)
    model.policy.save(tmp_path / "policy")
    policy, obs = Policy.load(tmp_path / "policy"), env.reset()
    for _ in range(50):
        obs, *_ = env.step(policy.predict(obs, action_masks=get_action_masks(env))[0])
    assert model.predict(obs[0], action_masks=[0, 1, 0])[0] == 1
    assert model.predict(obs)[0].shape == model.predict_values(obs).shape == (2,)


def test_taxi_gives_its_masks_in_info():
    name = next(name for name in gym.registry if name.startswith("Taxi"))
    # An illegal pick-up or drop-off would cost 10.
    assert (
        small(DQN, name, use_masks=True).learn(300).replay_buffer.sample(3000).rewards.min() == -1
    )


def test_misuse_is_named():
    model = MaskablePPO("MlpPolicy", ByMethod())
    for misuse, message in [
        (lambda: model.predict([0], action_masks=[0, 0, 0]), "allows nothing"),
        (lambda: model.predict([0], action_masks=[1, 1]), "action_mask"),
        (lambda: model.learn(1, use_masking=False), "plain PPO"),
        (lambda: MaskablePPO("MlpPolicy", "CartPole-v1").learn(1), "action_masks"),
        (lambda: MaskablePPO("MlpPolicy", "Pendulum-v1"), "discrete actions"),
        (lambda: small(PPO, Counter()).predict([0], action_masks=[1, 1]), "not trained with"),
    ]:
        with pytest.raises(ValueError, match=message):
            misuse()


MIXED = spaces.Tuple([spaces.MultiBinary(1), spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3])])


@pytest.mark.parametrize(
    ("algorithm", "actions", "groups"), [(PPO, MIXED, [2, 2, 3]), (DQN, spaces.Discrete(5), [5])]
)
@pytest.mark.parametrize("stack", [1, 2])
def test_an_onnx_model_obeys_its_mask(algorithm, actions, groups, stack, tmp_path):
    env = make_vec_env(
        lambda: ActionMasker(Counter(actions=actions), lambda _: np.ones(sum(groups)))
    )
    model = small(algorithm, VecFrameStack(env, stack), use_masks=True)
    model.policy.export_onnx(tmp_path / "model")
    session, rng = onnxruntime.InferenceSession(tmp_path / "model.onnx"), np.random.default_rng(0)
    parts = [
        (rng.random((10_000, n)) < 0.4) | np.eye(n, dtype=bool)[rng.integers(n, size=10_000)]
        for n in groups
    ]
    obs, masks = rng.normal(size=(10_000, 1)).astype(np.float32), np.hstack(parts).astype(np.uint8)
    inputs = {"obs.observation": obs, "obs.action_mask": masks}
    theirs = session.run(None, inputs | ({"state": np.zeros_like(obs)} if stack > 1 else {}))

    ours, _ = model.predict(obs, deterministic=True, action_masks=masks)
    for own, other in zip(ours if algorithm is PPO else [ours], theirs, strict=False):
        assert abs(own - other).max() < 1e-5
    choices = np.hstack([theirs[0], theirs[2]]).T if algorithm is PPO else theirs[:1]
    assert all(part[np.arange(10_000), own].all() for part, own in zip(parts, choices, strict=True))
