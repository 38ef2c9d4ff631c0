"""Rust's settings and defaults, as the constructors take them."""

import inspect

import pytest
from support import ALGORITHMS, Counter, small, task_for
from tolman import DDPG, NPG, PPO, SAC, TEPPO, MaskablePPO, RecurrentPPO
from tolman._arguments import DEFAULT, defaults, is_setting
from tolman.common.on_policy_algorithm import OnPolicyAlgorithm
from tolman.common.wrappers import ActionMasker


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, MaskablePPO, RecurrentPPO])
def test_no_constructor_has_a_default_of_its_own_for_a_setting(algorithm):
    constructor = algorithm.__init__
    names = constructor.__code__.co_varnames[3 : constructor.__code__.co_argcount]
    written = dict(zip(names, constructor.__defaults__, strict=True))
    for name, value in (written | (constructor.__kwdefaults__ or {})).items():
        assert (value is DEFAULT) == is_setting(algorithm._names[0], name), name


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_signature_shows_the_defaults(algorithm):
    shown = inspect.signature(algorithm).bind("MlpPolicy", task_for(algorithm), seed=0)
    left_out = algorithm(*shown.args, **shown.kwargs)
    shown.apply_defaults()
    assert DEFAULT not in shown.arguments.values()
    assert algorithm(*shown.args, **shown.kwargs)._settings == left_out._settings


def test_arguments_come_in_sb3s_order():
    model = PPO("MlpPolicy", "CartPole-v1", 0.01, 32, 16)
    assert (model.learning_rate, model.n_steps, model.batch_size) == (0.01, 32, 16)
    assert model.n_epochs == defaults("ppo")["params"]["n_epochs"]


class Bare(OnPolicyAlgorithm):
    """PPO whose signature names no setting, as if all had just been added in Rust."""

    _names = ("ppo",)

    def __init__(
        self,
        policy,
        env,
        policy_kwargs=None,
        tensorboard_log=None,
        verbose=0,
        seed=None,
        device="cpu",
        **settings,
    ):
        self._create(locals())


def test_a_setting_that_python_does_not_name_is_an_argument_and_an_attribute(tmp_path):
    model = Bare("MlpPolicy", "CartPole-v1", n_steps=64, clip_range_vf=lambda left: left / 2)
    assert (model.n_steps, model.clip_range_vf(0.5), model.target_kl) == (64, 0.25, None)
    model.target_kl = 0.5
    model.learn(1).save(tmp_path / "model")
    loaded = Bare.load(tmp_path / "model", gamma=0.5)
    assert (loaded.num_timesteps, loaded.target_kl, loaded.gamma) == (64, 0.5, 0.5)
    assert loaded.clip_range_vf(0.5) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("algorithm", "name", "message"),
    [
        (PPO, "n_step", "did you mean 'n_steps'"),
        (PPO, "Target_KL", "unexpected"),
        (PPO, "log_interval", "unexpected"),
        (PPO, "latent_length", "unexpected"),
        (PPO, "task_embedding", "unexpected"),
        (PPO, "threads", "unexpected"),
        (TEPPO, "use_masks", "unexpected"),
        (DDPG, "policy_delay", "unexpected"),
        (NPG, "line_search_max_iter", "unexpected"),
        (SAC, "top_quantiles_to_drop_per_net", "unexpected"),
    ],
)
def test_any_other_keyword_is_refused(algorithm, name, message):
    with pytest.raises(TypeError, match=message):
        small(algorithm, **{name: 1})


def test_masks_cannot_be_turned_off_by_a_keyword():
    with pytest.raises(TypeError, match="use_masks"):
        small(MaskablePPO, ActionMasker(Counter(), lambda _: [1, 1]), use_masks=False)


def test_a_class_stands_for_its_name_under_any_key():
    model = small(PPO, policy_kwargs={"encoder": type("Flatten", (), {})})
    assert model.policy_kwargs["encoder"] == "flatten"


@pytest.mark.parametrize("activation", ["SiLU", "GELU", "Mish"])
def test_classes_name_gated_activations_and_adamw(activation):
    def learned(activation_fn, optimizer_class):
        policy = {"activation_fn": activation_fn, "optimizer_class": optimizer_class}
        model = PPO("MlpPolicy", "CartPole-v1", n_steps=64, policy_kwargs=policy, seed=0)
        return model.learn(64).get_parameters()["policy"]["actor.0.weight"]

    by_class = learned(type(activation, (), {}), type("AdamW", (), {}))
    assert (by_class == learned(activation.lower(), "adamw")).all()
    assert (by_class != learned(activation.lower(), "adam")).any()
