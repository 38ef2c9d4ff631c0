"""Constructors, `learn`, `predict` and attributes."""

import functools
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import ALGORITHMS, META, SEARCHES, Counter, EachStep, logged, small, task_for, totals
from tolman import (
    ARS,
    CEM,
    CMAES,
    DQN,
    NPG,
    PPO,
    REPS,
    SAC,
    TD3,
    TEPPO,
    TRPO,
    CrossQ,
    HerReplayBuffer,
    Policy,
    _native,
)
from tolman.buffers import PrioritizedReplayBuffer
from tolman.common.env_util import make_vec_env
from tolman.common.evaluation import evaluate_policy
from tolman.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from tolman.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from tolman.ppo import MlpPolicy


def test_importing_needs_no_tensor_library():
    check = (
        "import sys, tolman; assert not {'torch', 'pandas', 'stable_baselines3'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)


def test_ppo_learns_gymnasiums_cart_pole():
    model = PPO(MlpPolicy, "CartPole-v1", seed=0).learn(30_000)
    assert evaluate_policy(model, model.get_env())[0] > 400


@pytest.mark.filterwarnings("ignore:nothing is being learned")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_constructors_defaults_are_those_of_rust(algorithm):
    model = algorithm("MlpPolicy", task_for(algorithm))
    spaces_ = model.observation_space, model.action_space
    name = {CMAES: "cma-es", TEPPO: "te-ppo"}.get(algorithm, algorithm.__name__)
    settings = {"algo": name, "env": ""}
    schedules = model._schedules
    rust = _native.Model(settings, model.get_env(), spaces_, "cpu", schedules)
    rust = rust.configure(settings, schedules)
    assert [model._settings[key] for key in ("params", "policy")] == [
        rust["params"],
        rust["policy"],
    ]
    model.learn(1, stop := EachStep(lambda _: False))
    assert stop.locals["log_interval"] == rust["params"]["log_interval"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_seed_fixes_the_run_and_a_callback_does_not_disturb_it(algorithm):
    def trained(seed, callback=None):
        return small(algorithm, seed=seed).learn(64, callback).policy.weights_hash()

    predicts = EachStep(lambda self: self.model.predict(self.locals["new_obs"]))
    assert trained(0) == trained(0, predicts) != trained(1)
    assert trained(0) != small(algorithm).policy.weights_hash()


def test_each_environment_of_each_seed_has_its_own_seed():
    def seeds(seed, env_seed=None):
        envs = make_vec_env(Counter, 3, seed=env_seed)
        small(PPO, envs, seed=seed).learn(1).learn(1)
        return [seed for env in envs.get_attr("seeds") for seed in env if seed is not None]

    assert len(set(seeds(0) + seeds(1) + seeds(None) + seeds(None))) == 4 * 3 * 2
    assert seeds(None, env_seed=10)[::2] == [10, 11, 12]
    assert seeds(0, env_seed=10) == seeds(0)


def test_steps_count_anew_or_on_and_schedules_follow():
    model = small(PPO, learning_rate=lambda remaining: 0.01 * remaining)
    rows = logged(model)
    model.learn(32).learn(20).learn(32, reset_num_timesteps=False)
    assert [row["step"] for row in rows] == [16, 32, 16, 32, 48, 64]
    rates = [row["train/learning_rate"] for row in rows]
    assert rates == pytest.approx([0.005, 0, 0.002, 0, 0.0025, 0])
    assert model.num_timesteps == 64
    assert model.logger.name_to_value["train/n_updates"] == 12


def test_any_function_is_a_schedule_that_survives_saving(tmp_path):
    small(PPO, clip_range=lambda remaining: 0.3 * remaining**2).save(tmp_path / "model")
    model = PPO.load(tmp_path / "model", "Pendulum-v1")
    rows = logged(model)
    model.learn(48)
    assert [row["train/clip_range"] for row in rows] == pytest.approx(
        [0.3 * 4 / 9, 0.3 / 9, 0], abs=1e-6
    )
    assert model.clip_range(0.5) == pytest.approx(0.075)


def test_the_log_interval_counts_rollouts():
    model = small(PPO)
    rows = logged(model)
    model.learn(64, log_interval=None).learn(64, log_interval=2)
    assert [row["step"] for row in rows] == [32, 64]


def test_quiet_is_quiet_and_verbose_prints(capfd):
    small(PPO).learn(16)
    assert capfd.readouterr() == ("", "")
    small(PPO, verbose=1).learn(16, progress_bar=True)
    assert "approx_kl" in capfd.readouterr().out


def test_continuing_keeps_the_tensorboard_folder(tmp_path):
    model = small(PPO, tensorboard_log=tmp_path)
    model.learn(16).learn(16, reset_num_timesteps=False).learn(16).learn(16, tb_log_name="a[1]")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["PPO_1", "PPO_2", "a[1]_1"]


@pytest.mark.parametrize("algorithm", [one for one in ALGORITHMS if one not in (CEM, CMAES)])
def test_setting_an_attribute_takes_effect_and_keeps_everything_else(algorithm):
    # The learning rate of a trust region is only its critic's.
    name, still = ("target_kl", 1e-60) if algorithm in (TRPO, NPG) else ("learning_rate", 0.0)

    def weights(model):
        if algorithm is not CrossQ:
            return model.policy.weights_hash()
        # The running statistics in its policy move at any learning rate.
        arrays = model.get_parameters()["policy"].items()
        return {key: own.tobytes() for key, own in arrays if not key.endswith((".mean", ".var"))}

    def run(change):
        model = small(algorithm).learn(80)
        before = weights(model)
        change(model)
        return before, weights(model.learn(80, reset_num_timesteps=False))

    def there_and_back(model):
        own = getattr(model, name)
        setattr(model, name, 0.5)
        setattr(model, name, own)

    before, after = run(lambda model: setattr(model, name, still))
    assert before == after
    assert run(there_and_back) == run(lambda model: None)


def test_a_refused_attribute_changes_nothing():
    model = small(SAC).learn(64)
    for name, value, message in [
        ("gamma", 2, "gamma"),
        ("buffer_size", 10, "64 transitions"),
        ("policy_kwargs", {"net_arch": [9]}, "other networks"),
        ("use_sde", True, "other networks"),
    ]:
        with pytest.raises(ValueError, match=message):
            setattr(model, name, value)
    with pytest.raises(AttributeError):
        model.num_timesteps = 0
    assert (model.gamma, model.buffer_size, len(model.replay_buffer)) == (0.99, 1000, 64)
    model.gamma = 0.5
    assert set(model.replay_buffer.sample(10).discounts) == {0.5}


@pytest.mark.parametrize(
    ("algorithm", "name", "value"),
    [(ARS, "zero_policy", False), (CEM, "init_std", 0.1), (TEPPO, "latent_std_init", 1)],
)
def test_what_only_shapes_the_start_cannot_change(algorithm, name, value, tmp_path):
    model = small(algorithm)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="how a model starts"):
        setattr(model, name, value)
    with pytest.raises(ValueError, match="how a model starts"):
        algorithm.load(tmp_path / "model", **{name: value})
    assert getattr(small(algorithm, **{name: value}), name) == value


def test_npg_is_trpo_without_a_line_search(tmp_path):
    # So far out the divergence is not quadratic, and a line search shrinks the step.
    far = {"target_kl": 5.0, "cg_damping": 1e-3}
    npg = small(NPG, **far).learn(64)
    assert npg.policy.weights_hash() != small(TRPO, **far).learn(64).policy.weights_hash()
    small(TRPO, line_search_max_iter=0, **far).learn(64).save(tmp_path / "model")
    for algorithm in (TRPO, NPG):
        assert algorithm.load(tmp_path / "model").policy.weights_hash() == npg.policy.weights_hash()


class Scaled(ActionNoise):
    def __init__(self):
        pass

    def __call__(self):
        return np.zeros(1)


@pytest.mark.parametrize(
    ("algorithm", "arguments", "message"),
    [
        (PPO, {"device": "cuda:0"}, "lacks the cargo feature `cuda`"),
        (PPO, {"device": "cuda:1"}, "CUDA_VISIBLE_DEVICES"),
        (PPO, {"device": "mps"}, "must be cpu, wgpu, cuda or auto"),
        (PPO, {"n_step": 5}, "n_step"),
        (PPO, {"gamma": "high"}, "gamma.*must be a number"),
        (PPO, {"batch_size": -1}, "batch_size"),
        (PPO, {"seed": -1}, "seed"),
        (PPO, {"rollout_buffer_class": list}, "in a callback"),
        (PPO, {"policy_kwargs": {"features_extractor_class": list}}, "BaseFeaturesExtractor"),
        (PPO, {"policy_kwargs": {"net_arc": [4]}}, "did you mean `net_arch`"),
        (PPO, {"policy_kwargs": {"activation_fn": type("Softplus", (), {})}}, "Softplus.*tanh"),
        (PPO, {"policy_kwargs": {"activation_fn": functools.partial(int)}}, "activation"),
        (PPO, {"learning_rate": lambda remaining: float("nan")}, "learning_rate gives nan"),
        (PPO, {"learning_rate": lambda remaining: 0.5 - remaining}, "learning_rate gives -0.5"),
        (TRPO, {"rollout_buffer_class": list}, "in a callback"),
        (REPS, {"epsilon": 0}, "epsilon"),
        (TEPPO, {"env": "CartPole-v1"}, "as MultiTask makes"),
        (TEPPO, {"latent_length": 0}, "latent_length"),
        (ARS, {"n_top": 3}, "from 1 to n_delta"),
        (ARS, {"threads": -1}, "threads is -1"),
        (ARS, {"policy_kwargs": {"share_features_extractor": False}}, "share_features_extractor"),
        (CMAES, {"policy_kwargs": {"net_arch": [64, 64]}}, "diagonal"),
        (SAC, {"replay_buffer_class": dict}, "tolman.buffers"),
        (SAC, {"replay_buffer_kwargs": {"handle_timeout_termination": False}}, "terminated"),
        (SAC, {"replay_buffer_class": HerReplayBuffer}, "achieved_goal"),
        (TD3, {"action_noise": Scaled()}, "NormalActionNoise"),
        (TD3, {"action_noise": NormalActionNoise([0, 0], [1, 2])}, "list of 1"),
    ],
)
def test_what_cannot_be_honoured_is_refused(algorithm, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        small(algorithm, **arguments)


def test_the_device_is_chosen_on_construction_and_on_load(tmp_path):
    class Device:
        def __str__(self):
            return "cpu"

    assert small(PPO).device == small(SAC, device=Device()).device == "cpu"
    model, path = small(PPO), tmp_path / "model"
    model.save(path)
    assert PPO.load(path, device=Device()).device == "cpu"
    for env in (None, "Pendulum-v1"):
        with pytest.raises(ValueError, match="lacks the cargo feature `wgpu`"):
            PPO.load(path, env, device="wgpu")
    assert Policy.load(path, device="cuda:0").weights_hash() == model.policy.weights_hash()
    with pytest.raises(ValueError, match="must be cpu"):
        Policy.load(path, device="tpu")


def test_an_unknown_policy_lists_the_known_ones():
    with pytest.raises(ValueError, match="'MlpPolicy' or 'MultiInputPolicy'"):
        PPO("LstmPolicy", "CartPole-v1")


def test_arguments_come_in_sb3s_forms():
    policy_kwargs = {
        "activation_fn": type("ReLU", (), {}),
        "net_arch": [5, {"pi": [np.int64(3)]}],
        "optimizer_class": RMSpropTFLike,
    }
    weights = small(PPO, policy_kwargs=policy_kwargs, n_steps=1e2).get_parameters()["policy"]
    shapes = {name: array.shape for name, array in weights.items() if "weight" in name}
    assert shapes == {
        "shared.0.weight": (3, 5),
        "actor.0.weight": (5, 3),
        "actor.1.weight": (3, 1),
        "critic.0.weight": (5, 1),
    }
    model = small(
        DQN,
        train_freq=(1, "episode"),
        replay_buffer_class=PrioritizedReplayBuffer,
        replay_buffer_kwargs={"alpha": 1, "beta": lambda remaining: 1 - remaining},
    ).learn(100)
    assert model.replay_buffer.sample(100, beta=1).weights.min() < 0.9
    assert model.exploration_rate == pytest.approx(0.05)


def test_action_noise_has_a_mean_and_a_scale_for_each_element():
    env = Counter(actions=spaces.Box(-1, 1, (2,)))
    noise = NormalActionNoise(mean=np.array([0.3, 0]), sigma=np.array([0, 0.1]))
    model = small(TD3, env, action_noise=noise, learning_starts=0, gradient_steps=0)
    weights = {name: 0 * array for name, array in model.get_parameters()["policy"].items()}
    model.set_parameters({"policy": weights})
    model.learn(2000)
    assert np.mean(env.actions, axis=0) == pytest.approx([0.3, 0], abs=0.01)
    assert np.std(env.actions, axis=0) == pytest.approx([0, 0.1], abs=0.01)


def test_noise_can_be_drawn_alone():
    noise = OrnsteinUhlenbeckActionNoise(np.ones(1), np.zeros(1), theta=0.5, dt=1)
    assert [noise().item() for _ in range(3)] == [0.5, 0.75, 0.875]
    noise.reset()
    assert noise().item() == 0.5


@pytest.mark.parametrize(
    ("actions", "shape"),
    [
        (spaces.Discrete(3, start=5), ()),
        (spaces.Box(0, 1, (1,)), (1,)),
        (spaces.Box(0, 1, (2, 3)), (2, 3)),
    ],
)
def test_predict_drops_only_the_batch_axis(actions, shape):
    model = small(PPO, Counter(actions=actions))
    action, state = model.predict(np.zeros(1))
    assert (action.shape, state, action in actions) == (shape, None, True)
    assert model.predict([[0.0]])[0].shape == (1, *shape)
    assert model.predict(np.zeros((4, 1)))[0].shape == (4, *shape)
    for wrong in (np.zeros(4), np.zeros((0, 1)), [np.nan], "text", {"a": 1}):
        with pytest.raises((TypeError, ValueError), match="observation|finite"):
            model.predict(wrong)


def test_predict_is_random_unless_asked():
    model, obs = small(PPO), np.zeros(3)
    assert len({model.predict(obs)[0].item() for _ in range(5)}) == 5
    assert len({model.predict(obs, deterministic=True)[0].item() for _ in range(5)}) == 1


def forward(weights, name, x, activation):
    hidden = activation(x @ weights[f"{name}.0.weight"] + weights[f"{name}.0.bias"])
    return hidden @ weights[f"{name}.1.weight"] + weights[f"{name}.1.bias"]


def test_parameters_are_the_networks_that_act_and_value():
    obs = np.random.default_rng(0).normal(size=(5, 4))
    model = small(DQN).learn(64)
    values = forward(model.get_parameters()["policy"], "q_net", obs, lambda x: x.clip(0))
    assert model.predict_values(obs) == pytest.approx(values, abs=1e-5)
    assert model.predict_values(obs[0]).shape == (2,)
    assert (model.predict(obs, deterministic=True)[0] == values.argmax(1)).all()

    model = small(PPO, gym.make("CartPole-v1")).learn(64)
    values = forward(model.get_parameters()["policy"], "critic", obs, np.tanh)
    assert model.predict_values(obs) == pytest.approx(values[:, 0], abs=1e-5)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_parameters_move_between_models(algorithm, tmp_path):
    source = small(algorithm).learn(64)
    source.save(tmp_path / "source")
    obs = source.observation_space.sample()
    for given in (source.get_parameters(), tmp_path / "source"):
        model = small(algorithm, seed=1)
        model.set_parameters(given)
        assert model.policy.weights_hash() == source.policy.weights_hash()
        if algorithm not in SEARCHES + META:
            assert (model.predict_values(obs) == source.predict_values(obs)).all()


def test_bad_parameters_change_nothing():
    model = small(PPO)
    before, bias = model.policy.weights_hash(), {"actor.0.bias": np.ones(8)}
    for weights, exact, message in [
        ({}, True, "missing"),
        ({"actor.9.bias": np.ones(8)}, False, "no weights named"),
        ({"log_std": np.ones(2)}, False, "shape of log_std"),
        ({"log_std": [np.nan]}, False, "log_std"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_parameters({"policy": bias | weights}, exact_match=exact)
    assert model.policy.weights_hash() == before
    model.set_parameters({"policy": bias}, exact_match=False)
    assert model.policy.weights_hash() != before


def test_numbers_in_info_reach_the_log():
    class Reports(Counter):
        def step(self, action):
            *rest, _ = super().step(action)
            won = np.bool_(len(self.seeds) % 2)
            return *rest, {
                "is_success": won,
                "coins": np.array([7]),
                "name": "a",
                "map": np.ones(9),
            }

    envs = make_vec_env(
        Reports,
        env_kwargs={"length": 4},
        wrapper_class=lambda env: gym.wrappers.TransformReward(env, lambda r: 10 * r),
    )
    model = small(PPO, envs)
    rows = logged(model)
    model.learn(16)
    assert {key: value for key, value in rows[0].items() if key.startswith("rollout/")} == {
        "rollout/success_rate": 0.5,
        "rollout/coins": 7,
        "rollout/ep_len_mean": 4,
        # The monitor lies under the wrapper.
        "rollout/ep_rew_mean": 4,
    }
    assert totals(model) == [{"r": 4, "l": 4}] * 4


def test_a_subclass_keeps_its_own_attributes_apart():
    class Mine(PPO):
        def __init__(self, *arguments, note=None):
            super().__init__(*arguments)
            self.note = note

    model = Mine("MlpPolicy", "CartPole-v1", note="mine")
    model.ent_coef = 0.5
    assert (model.note, model._settings["params"]["ent_coef"], model.clip_range(1)) == (
        "mine",
        0.5,
        0.2,
    )
    with pytest.raises(TypeError, match="never be called"):
        type("Other", (PPO,), {"train": lambda self: None})
