"""Action masks."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support import Counter, small, totals
from tolman import A2C, ARS, CEM, CMAES, DQN, NPG, PPO, REPS, TRPO, MaskablePPO, Policy
from tolman.common.env_checker import check_env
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


BITS = spaces.MultiBinary(3)


class ByKey(Strict):
    def __init__(self, mask=BITS, key="observation", **options):
        def shape(count):
            return {"action_mask": np.array(self.allowed(), mask.dtype), key: np.float32([count])}

        space = spaces.Dict({"action_mask": mask, key: spaces.Box(0, 100, (1,))})
        super().__init__(shape=shape, space=space, **options)


@pytest.mark.parametrize("algorithm", [PPO, A2C, TRPO, NPG, REPS, DQN, ARS, CEM, CMAES])
@pytest.mark.parametrize("make", [ByMethod, ByInfo, lambda: ActionMasker(Strict(), Strict.allowed)])
def test_no_illegal_action_is_taken_in_training_or_evaluation(algorithm, make, tmp_path):
    small(algorithm, make_vec_env(make, 2), use_masks=True).learn(200).save(tmp_path / "model")
    model = algorithm.load(tmp_path / "model", make()).learn(50)
    assert evaluate_policy(model, make_vec_env(make), 30, deterministic=False)[0] == 3
    with pytest.raises(AssertionError, match="illegal"):
        small(algorithm, make()).learn(200)


@pytest.mark.parametrize("make", [ByMethod, ByInfo, ByKey])
@pytest.mark.parametrize("mode", [*AutoresetMode, "subprocesses"])
def test_every_kind_of_vector_has_masks(make, mode):
    is_own = mode == "subprocesses"
    envs = SubprocVecEnv([make] * 2) if is_own else SyncVectorEnv([make] * 2, autoreset_mode=mode)
    model = small(DQN, envs, use_masks=True).learn(100)
    assert totals(model)[-1] == {"r": 3, "l": 3}
    assert evaluate_policy(model, envs, 6, warn=False) == (3, 0)
    envs.close()


@pytest.mark.parametrize("make", [ByMethod, ByInfo, ByKey])
@pytest.mark.parametrize("mode", [None, AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED])
def test_a_truncated_episode_keeps_its_last_mask(make, mode):
    env = make(truncates=True)
    envs = SyncVectorEnv([lambda: env], autoreset_mode=mode) if mode else env
    batch = small(DQN, envs, use_masks=True).learn(12).replay_buffer.sample(100)
    last = batch.next_obs["action_mask"][batch.next_obs["observation"][:, 0] == 3]
    assert len(last) and (last == [0, 0, 1]).all()


def test_a_last_mask_that_allows_nothing_bootstraps_from_the_best_action():
    env = Counter(length=1, truncates=True)
    env = ActionMasker(env, lambda env: [env.count == 0] * 2)
    model = small(DQN, env, use_masks=True, gamma=0.5, learning_starts=0, train_freq=1)
    weights = {name: 0 * array for name, array in model.get_parameters()["policy"].items()}
    for name in weights:
        if name.endswith("1.bias"):
            weights[name] = np.float32([0, 2])
    model.set_parameters({"policy": weights})
    model.learning_rate = 0.0
    # The target is 1 + 2 / 2, which the greedy action's value meets exactly.
    model.exploration_initial_eps = model.exploration_final_eps = 0.0
    assert model.learn(20).logger.name_to_value["train/loss"] == 0


def test_a_policy_by_itself_is_evaluated_with_masks(tmp_path):
    model = MaskablePPO("MlpPolicy", ByMethod(), seed=0)
    model.save(tmp_path / "model")
    for policy in (model.policy, Policy.load(tmp_path / "model")):
        assert evaluate_policy(policy, make_vec_env(ByMethod), 30, deterministic=False) == (3, 0)


@pytest.mark.parametrize("algorithm", [PPO, DQN])
@pytest.mark.parametrize("key", ["observation", "count"])
@pytest.mark.parametrize("mask", [BITS, spaces.Box(0, 1, (3,), np.int8), spaces.Box(0, 1, (3,))])
def test_a_mask_in_the_observation_passes_through_wrappers(algorithm, key, mask, tmp_path):
    env = VecFrameStack(VecNormalize(make_vec_env(lambda: ByKey(mask, key), 2)), 2)
    assert env.observation_space["action_mask"] == mask
    model = small(algorithm, env, use_masks=True).learn(100)
    assert evaluate_policy(model, env, 30, deterministic=False) == (3, 0)
    obs = env.reset()
    assert obs["action_mask"].tolist() == [[0, 1, 1]] * 2 and obs[key].shape == (2, 2)
    assert model.predict(obs, action_masks=[[1, 0, 0], [0, 0, 1]])[0].tolist() == [0, 2]

    model.policy.export_onnx(tmp_path / "model")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    types = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int64)": np.int64}
    inputs = {
        one.name: (np.eye(3) if "mask" in one.name else np.zeros((3, 1))).astype(types[one.type])
        for one in session.get_inputs()
    }
    assert session.run(None, inputs)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("key", ["secret", "observation"])
def test_critic_only_keys_are_the_environments_own(key):
    space = spaces.Dict({name: spaces.Box(0, 9, (1,)) for name in ("seen", key)})
    env = ActionMasker(Counter(space=space), lambda _: [1, 1])
    model = MaskablePPO("MultiInputPolicy", env, policy_kwargs={"critic_only_keys": [key]})
    model.policy_kwargs = dict(model.policy_kwargs)
    assert model.policy_kwargs["critic_only_keys"] == [f"observation.{key}"]


def test_a_model_without_masks_does_not_pass_for_one_with_them(tmp_path):
    plain = small(PPO, ByMethod())
    plain.save(tmp_path / "plain")
    for misuse, message in [
        (lambda: MaskablePPO.load(tmp_path / "plain", ByMethod()), "has no action masks"),
        (lambda: setattr(plain, "use_masks", True), "cannot change"),
        (lambda: evaluate_policy(plain, ByMethod()), "would ignore them"),
        (lambda: plain.learn(1, MaskableEvalCallback(ByMethod())), "would ignore them"),
    ]:
        with pytest.raises(ValueError, match=message):
            misuse()
    masked = MaskablePPO("MlpPolicy", ByMethod(), policy_kwargs={"net_arch": [8]})
    masked.set_parameters(tmp_path / "plain")
    assert masked.use_masks and masked.policy.weights_hash() == plain.policy.weights_hash()


def test_the_checker_obeys_masks_and_checks_them():
    for env in (ByMethod(), ByKey(), ByKey(spaces.Box(0, 1, (3,)))):
        check_env(env)
    for mask, message in [([0, 0], "allows nothing"), ([1], "needs 2"), ([0, -np.inf], "-inf")]:
        with pytest.raises(AssertionError, match=message):
            check_env(ActionMasker(Counter(), lambda _, mask=mask: mask))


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
        (lambda: model.predict([[0]] * 3, action_masks=[1, 1, 1]), r"must have \(3, 3\)"),
        (lambda: model.predict([0], action_masks=[0, -np.inf, 0]), "not -inf"),
        (lambda: model.predict({"action_mask": [0, 2, 0], "observation": [0]}), "is 2"),
        (
            lambda: MaskablePPO("MlpPolicy", ActionMasker(Counter(), lambda _: [0, 2])).learn(1),
            "not 2",
        ),
        (lambda: small(PPO, ByKey(spaces.Box(0, 1, (1, 3)))), "flatten it"),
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
    theirs = session.run(None, inputs | ({"frames": np.zeros_like(obs)} if stack > 1 else {}))

    ours, _ = model.predict(obs, None, deterministic=True, action_masks=masks)
    for own, other in zip(ours if algorithm is PPO else [ours], theirs, strict=False):
        assert abs(own - other).max() < 1e-5
    choices = np.hstack([theirs[0], theirs[2]]).T if algorithm is PPO else theirs[:1]
    assert all(part[np.arange(10_000), own].all() for part, own in zip(parts, choices, strict=True))


def test_no_value_is_large_enough_to_beat_a_mask(tmp_path):
    env = ActionMasker(Counter(actions=spaces.Discrete(5)), lambda _: np.ones(5))
    model = small(DQN, env, use_masks=True)
    model.policy.export_onnx(tmp_path / "model")
    session, masks = (
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
        np.eye(5, dtype=np.uint8),
    )
    for size in (-1e20, 1e20):
        obs = np.full((5, 1), size, np.float32)
        ours, _ = model.predict(obs, deterministic=True, action_masks=masks)
        theirs = session.run(None, {"obs.observation": obs, "obs.action_mask": masks})[0]
        assert ours.tolist() == theirs.tolist() == [0, 1, 2, 3, 4]
