"""Policies that read images."""

import numpy as np
import pytest
from gymnasium import spaces
from support import OFF_POLICY, Counter
from tolman import (
    A2C,
    ARS,
    DDPG,
    NPG,
    PPO,
    REPS,
    SAC,
    TD3,
    TQC,
    TRPO,
    CrossQ,
    MaskablePPO,
    Policy,
    RecurrentPPO,
)
from tolman.common.envs import SimpleMultiObsEnv
from tolman.common.wrappers import ActionMasker
from tolman.ppo import CnnPolicy


def pictures(algorithm=PPO, side=36, keyed=False, dtype=np.uint8):
    image = spaces.Box(0, 255, (side, side, 1), dtype)

    def shape(count):
        pixels = np.full(image.shape, 60 * count, dtype)
        return {"img": pixels, "vec": np.float32([count])} if keyed else pixels

    space = spaces.Dict(img=image, vec=spaces.Box(0, 9, (1,))) if keyed else image
    actions = spaces.Box(-1, 1, (1,)) if algorithm in (TD3, DDPG, SAC, TQC, CrossQ) else None
    return Counter(shape=shape, space=space, actions=actions)


def layers(model, name="actor"):
    """The inputs and outputs of a network's dense layers."""
    weights = model.get_parameters()["policy"]
    return [weights[key].shape for i in range(9) if (key := f"{name}.{i}.weight") in weights]


@pytest.mark.parametrize("algorithm", [PPO, A2C, TRPO, NPG, REPS, *OFF_POLICY])
def test_a_cnn_policy_has_sb3s_layers_and_learns_and_is_saved(algorithm, tmp_path):
    options = {"learning_starts": 4, "batch_size": 4, "buffer_size": 100}
    if algorithm not in OFF_POLICY:
        options = {} if algorithm is A2C else {"n_steps": 8, "batch_size": 8}
    model = algorithm("CnnPolicy", pictures(algorithm), seed=0, **options)
    expected = [256, 256] if algorithm in (TD3, DDPG, SAC, TQC, CrossQ) else []
    found = [model.policy_kwargs[key] for key in ("encoder", "features_dim", "net_arch")]
    assert found == ["nature", 512, expected]
    first = model.policy.weights_hash()
    model.learn(12).save(tmp_path / "model")
    assert first != model.policy.weights_hash()
    obs = model.observation_space.sample()
    for other in (algorithm.load(tmp_path / "model"), Policy.load(tmp_path / "model")):
        assert other.predict(obs, deterministic=True) == model.predict(obs, deterministic=True)


@pytest.mark.parametrize(("policy", "inputs"), [("CnnPolicy", 512), ("LinearPolicy", 36 * 36)])
def test_a_search_takes_images(policy, inputs):
    assert layers(ARS(policy, pictures(), n_delta=1).learn(1)) == [(inputs, 2)]


@pytest.mark.parametrize(
    ("policy", "env", "kwargs", "widths"),
    [
        (CnnPolicy, {}, {"net_arch": None}, [512]),
        ("CnnPolicy", {}, {"features_extractor_kwargs": {"features_dim": 9}}, [9]),
        ("CnnPolicy", {}, {"net_arch": [7]}, [512, 7]),
        ("CnnPolicy", {}, {"encoder": "impala"}, [256]),
        ("CnnPolicy", {"side": 8}, {"encoder": "small", "features_dim": 9}, [9]),
        ("MlpPolicy", {}, {}, [36 * 36, 64, 64]),
        ("MlpPolicy", {}, {"encoder": "auto"}, [512, 64, 64]),
        ("MultiInputPolicy", {"keyed": True}, {}, [257, 64, 64]),
        ("MultiInputPolicy", {"keyed": True, "side": 10}, {}, [129, 64, 64]),
        ("MultiInputPolicy", {"keyed": True, "side": 4}, {}, [17, 64, 64]),
        ("MultiInputPolicy", {"keyed": True}, {"critic_only_keys": ["img"]}, [1, 64, 64]),
        (
            "MultiInputPolicy",
            {"keyed": True},
            {"features_extractor_kwargs": {"cnn_output_dim": 9, "normalized_image": False}},
            [10, 64, 64],
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_name_and_the_arguments_choose_the_layers(policy, env, kwargs, widths):
    model = PPO(policy, pictures(**env), n_steps=8, batch_size=8, policy_kwargs=kwargs)
    assert [inputs for inputs, _ in layers(model)] == widths
    assert model.predict(model.observation_space.sample())[1] is None


def test_masks_and_memory_keep_the_cnn():
    masked = MaskablePPO("CnnPolicy", ActionMasker(pictures(), lambda env: [0, 1]), n_steps=8)
    assert layers(masked.learn(8)) == [(512, 2)]
    model = RecurrentPPO("CnnLstmPolicy", pictures(), n_steps=8).learn(8)
    assert (model.policy_kwargs["features_dim"], layers(model)) == (512, [(256, 2)])
    model = RecurrentPPO("MultiInputLstmPolicy", SimpleMultiObsEnv(), n_steps=8).learn(8)
    assert layers(model) == [(256, 64), (64, 64), (64, 4)]


@pytest.mark.parametrize(
    ("algorithm", "env", "kwargs", "message"),
    [
        (PPO, {"side": 35}, {}, "at least 36×36"),
        (PPO, {"dtype": np.float32}, {"normalize_images": False}, "needs an image"),
        (PPO, {}, {"features_extractor_kwargs": {"depth": 3}}, "not 'depth'"),
        (PPO, {}, {"features_extractor_kwargs": {"features_dim": 3}, "features_dim": 4}, "also"),
        (
            PPO,
            {},
            {"features_extractor_class": list, "features_extractor_kwargs": {"depth": 3}},
            "subclass of .*BaseFeaturesExtractor",
        ),
        (SAC, {}, {"share_features_extractor": True}, "its own CNN"),
    ],
)
def test_what_cannot_be_honoured_is_refused(algorithm, env, kwargs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        algorithm("CnnPolicy", pictures(algorithm, **env), policy_kwargs=kwargs)


def test_what_no_cnn_reads_is_warned_of():
    with pytest.warns(UserWarning, match="features_dim has no effect"):
        PPO("MlpPolicy", pictures(), policy_kwargs={"features_dim": 3})
    env = pictures(keyed=True, dtype=np.float32)
    with pytest.warns(UserWarning, match="'img' is flattened"):
        PPO("MultiInputPolicy", env, policy_kwargs={"normalize_images": False})
