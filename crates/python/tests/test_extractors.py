"""Feature extractors in PyTorch, against Stable-Baselines3 with the same classes."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import stable_baselines3 as sb3
import torch
from extractor_styles import STYLES, ResidualMlp, Slides
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_equal
from tolman import A2C, DQN, PPO, SAC, TD3, RecurrentPPO
from tolman.common.callbacks import BaseCallback
from tolman.common.env_util import make_vec_env
from tolman.common.torch_layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    NatureCNN,
    create_mlp,
)
from tolman.common.vec_env import VecFrameStack
from torch import nn
from torch.nn import functional as F

# With these, Adam subtracts the gradient itself from the weights.
PLAIN_DESCENT = {"learning_rate": 1e8, "max_grad_norm": 1e9, "use_rms_prop": False}


class Keeper(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.batch = next(self.model.rollout_buffer.get())


def name_of(space):
    return "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"


def assert_as_in_pytorch(kind, **kwargs):
    """The values, the log-probabilities and the gradient of A2C's loss."""
    kwargs = {"features_extractor_class": kind, "net_arch": [], **kwargs}
    env = Slides(kind.space)
    theirs = sb3.A2C(name_of(kind.space), env, policy_kwargs=dict(kwargs), seed=0).policy
    kwargs["optimizer_kwargs"] = {"eps": 1e8}
    ours = A2C(name_of(kind.space), env, n_steps=16, policy_kwargs=kwargs, seed=0, **PLAIN_DESCENT)
    ours.policy.load_state_dict(theirs.state_dict())

    theirs.set_training_mode(False)
    for slide in env.slides[:4]:
        obs, action = theirs.obs_to_tensor(slide)[0], torch.tensor([1])
        for own, expected in zip(
            *(one.evaluate_actions(obs, action) for one in (ours.policy, theirs)), strict=True
        ):
            assert_allclose(own, expected.detach(), atol=1e-5, rtol=1e-5)

    before = ours.policy.state_dict()
    ours.learn(16, keeper := Keeper())
    batch, after = keeper.batch, ours.policy.state_dict()
    theirs.set_training_mode(True)
    values, log_probs, _ = theirs.evaluate_actions(batch.observations, batch.actions.flatten())
    loss = 0.5 * F.mse_loss(values.flatten(), batch.returns) - (batch.advantages * log_probs).mean()
    loss.backward()
    largest = max(
        float(one.grad.abs().max()) for one in theirs.parameters() if one.grad is not None
    )
    assert largest > 0.05
    for name, tensor in theirs.state_dict(keep_vars=True).items():
        if tensor.grad is not None:
            gradient = before[name] - after[name]
            assert_allclose(
                gradient, tensor.grad, atol=1e-5 * max(1, largest), rtol=0, err_msg=name
            )
        elif name in after and not name.startswith(("pi_", "vf_")):
            assert_allclose(after[name], tensor.detach(), atol=1e-6, err_msg=name)


@pytest.mark.parametrize("kind", STYLES)
def test_outputs_and_gradients_are_pytorchs(kind):
    assert_as_in_pytorch(kind)


@pytest.mark.parametrize("kind", STYLES)
def test_a_run_resumes_exactly_and_exports(kind, tmp_path):
    kwargs = {"features_extractor_class": kind}
    model = PPO(
        name_of(kind.space),
        Slides(kind.space),
        n_steps=8,
        batch_size=8,
        n_epochs=1,
        policy_kwargs=kwargs,
        seed=0,
    )
    model.learn(100, lambda step, _: step["self"].num_timesteps < 12).save(tmp_path / "model")
    halfway = model.policy.weights_hash()
    resumed = PPO.load(
        tmp_path / "model", Slides(kind.space), force_reset=False, policy_kwargs=kwargs
    )
    for one in (model, resumed):
        one.learn(12, reset_num_timesteps=False)
    assert resumed.policy.weights_hash() == model.policy.weights_hash() != halfway

    model.policy.export_onnx(tmp_path / "model", ["probabilities", "value"])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    obs = kind.space.sample()
    parts = [obs[key] for key in sorted(obs)] if isinstance(obs, dict) else [obs]
    types = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(uint8)": np.uint8}
    given = {
        port.name: np.array([part], types[port.type])
        for port, part in zip(session.get_inputs(), parts, strict=True)
    }
    chances, value = session.run(["probabilities", "value"], given)
    assert_allclose(chances[0], model.policy.probabilities(obs), atol=1e-5)
    assert_allclose(value[0], model.policy.values(obs), atol=1e-5, rtol=1e-5)


def extractor(forward, shape=(4, 6), **makers):
    """A class whose `forward(self, x)` has the modules that `makers` make."""

    class Own(BaseFeaturesExtractor):
        space = spaces.Box(-2, 2, shape)

        def __init__(self, space):
            super().__init__(space, 1)
            self.scale = nn.Parameter(torch.rand(shape) + 0.5)
            for name, make in makers.items():
                setattr(self, name, make())
            self._features_dim = self.eval()(torch.ones(2, *shape)).shape[1]

        def forward(self, x):
            return forward(self, x * self.scale).flatten(1)

    return Own


def without_gradient(m, x):
    with torch.no_grad():
        fixed = m.backbone(torch.ones(1, 6))
    return x * fixed


def written_in_place(m, x):
    y = torch.zeros_like(x)
    y[:, 1:3] = x[:, :2].relu_()
    y[:, :, 0] += x[:, :, 5]
    return y


def together(*functions):
    return lambda m, x: torch.cat([function(m, x).flatten(1) for function in functions], 1)


def of_each(*functions):
    return together(*(lambda m, x, function=function: function(x) for function in functions))


def shared_cnn(m, x):
    return m.cnn(x.reshape(-1, 1, 6, 6)).reshape(len(x), -1)


CASES = {
    "functions": extractor(
        of_each(
            torch.sin,
            torch.cos,
            torch.exp,
            torch.sigmoid,
            F.mish,
            F.softplus,
            F.selu,
            F.hardswish,
            F.relu6,
            F.softsign,
            lambda x: F.leaky_relu(x, 0.2),
            lambda x: F.gelu(x, approximate="tanh"),
            lambda x: x.sign() * x.abs().log1p(),
            lambda x: (x**2 + 1).sqrt() / (3 + x.tanh()),
            lambda x: 2 - x.clamp(-1, 0.5),
            lambda x: x * x.floor(),
            lambda x: 2**x,
        )
    ),
    "reductions": extractor(
        of_each(
            lambda x: x.max(1)[0],
            lambda x: x.amin(2),
            lambda x: x.std(-1),
            lambda x: x.softmax(1),
            lambda x: F.log_softmax(x, -1),
            lambda x: F.normalize(x, dim=-1),
            lambda x: x.cumsum(1) / 4,
            lambda x: x.argmax(-1).float() / 6,
            lambda x: x.mean((1, 2), keepdim=True),
            lambda x: torch.einsum("bij,bkj->bik", x, x) / 6,
        )
    ),
    "masks and moves": extractor(
        of_each(
            lambda x: torch.where((x > 0) & ~(x >= 1), x, -x / 2),
            lambda x: torch.maximum(x, x.flip(1)),
            lambda x: x.masked_fill(x[..., :1] < -1, 0.5),
            lambda x: F.pad(x, (2, -1), value=0.3),
            lambda x: x[:, [2, 0], ::2],
            lambda x: x.roll(1, 2),
            lambda x: x * (x > 1).any(-1, keepdim=True),
            lambda x: torch.stack(x.chunk(2, -1)[::-1], 1),
            lambda x: written_in_place(None, x.clone()),
            lambda x: F.one_hot((x[:, 0] > 0).long(), 2).float(),
        )
    ),
    "convolutions": extractor(
        together(
            lambda m, x: F.avg_pool2d(m.grouped(x), 3, 2, 1),
            lambda m, x: F.adaptive_avg_pool2d(m.circular(x), (4, 3)),
            lambda m, x: F.adaptive_max_pool2d(m.group_norm(m.circular(x)), 2),
            lambda m, x: F.instance_norm(x)[:, 0],
            shared_cnn,
        ),
        (4, 6, 6),
        grouped=lambda: nn.Conv2d(4, 6, (3, 2), groups=2, bias=False),
        circular=lambda: nn.Conv2d(4, 4, 3, padding=1, padding_mode="circular"),
        group_norm=lambda: nn.GroupNorm(2, 4),
        cnn=lambda: nn.Conv2d(1, 2, 3, stride=2),
    ),
    "batch norms": extractor(
        lambda m, x: m.net(x),
        (2, 5, 5),
        net=lambda: nn.Sequential(
            nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.PReLU(), nn.Flatten(), nn.BatchNorm1d(27)
        ),
    ),
    "a transformer": extractor(
        lambda m, x: m.layer(x, src_key_padding_mask=(x[..., 0] > 0) & (torch.arange(4) > 0)),
        layer=lambda: nn.TransformerEncoderLayer(
            6, 2, 8, 0.0, batch_first=True, layer_norm_eps=1e-3
        ),
    ),
    "recurrent layers": extractor(
        together(lambda m, x: m.lstm(x)[0][:, -1], lambda m, x: m.gru(x)[1].transpose(0, 1)),
        lstm=lambda: nn.LSTM(6, 5, batch_first=True),
        gru=lambda: nn.GRU(6, 3, batch_first=True, bidirectional=True),
    ),
    "frozen and shared weights": extractor(
        together(
            without_gradient, lambda m, x: m.frozen(x), lambda m, x: m.tied(x) @ m.tied.weight
        ),
        backbone=lambda: nn.Linear(6, 6),
        frozen=lambda: nn.Linear(6, 2).requires_grad_(False),
        tied=lambda: nn.Linear(6, 3),
        unused=lambda: nn.Linear(2, 2),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_other_operations_are_pytorchs_too(case):
    assert_as_in_pytorch(CASES[case])


def build(kind, algorithm=PPO, actions=None, **kwargs):
    policy = "MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy"
    kwargs = {"features_extractor_class": kind, "net_arch": [4], **kwargs}
    sizes = (
        {"n_steps": 8}
        if algorithm in (PPO, RecurrentPPO)
        else {"learning_starts": 8, "buffer_size": 50}
    )
    return algorithm(
        policy, Slides(kind.space, actions), batch_size=8, policy_kwargs=kwargs, seed=0, **sizes
    )


class Sorter(nn.Module):
    def forward(self, x):
        return x.sort(-1)[0]


def branches(m, x):
    return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (
            lambda m, x: m.sorter(x),
            rf"`sort` in .*test_extractors.py., line {Sorter.forward.__code__.co_firstlineno + 1} \(`return x.sort",
        ),
        (branches, rf"cannot be traced in .*line {branches.__code__.co_firstlineno + 1} "),
        (lambda m, x: x + torch.randn_like(x), "`randn"),
        (lambda m, x: x - x.mean(0), "other rows of a batch"),
        (lambda m, x: m.sorter(x) if len(x) > 1 else x, "'sorter' only for some sizes"),
        (lambda m, x: x * x.detach(), "a stop of the gradient"),
        (lambda m, x: x.gather(2, x.argmax(2, True)), "indices that depend on the observation"),
    ],
)
def test_what_cannot_be_traced_is_named(forward, message):
    with pytest.raises(ValueError, match=message):
        build(extractor(forward, sorter=Sorter))


def test_dropout_of_channels_is_traced_and_off_in_acting():
    kind = extractor(lambda m, x: m.drop(x[..., None])[..., 0], drop=lambda: nn.Dropout2d(0.25))
    model = build(kind).learn(8)
    steps = model._settings["policy"]["encoder_graph"]
    assert {"dropout": {"rate": 0.25}} in [step["op"] for step in steps]


def test_a_wrong_features_dim_is_named():
    class Narrow(ResidualMlp):
        features_dim = 3

    with pytest.raises(ValueError, match=r"\(8, 3\).*\[8, 128\]"):
        build(Narrow)


@pytest.mark.parametrize("algorithm", [PPO, RecurrentPPO, DQN, SAC, TD3])
def test_every_network_has_a_module_whose_frozen_part_stays(algorithm):
    kind = extractor(
        lambda m, x: m.dropout(m.frozen(m.free(x))),
        free=lambda: nn.Linear(6, 6),
        frozen=lambda: nn.Linear(6, 2).requires_grad_(False),
        dropout=lambda: nn.Dropout(0.2),
    )
    actions = spaces.Box(-1, 1, (2,)) if algorithm in (SAC, TD3) else None
    model = build(
        kind, algorithm, actions, optimizer_class="adamw", optimizer_kwargs={"weight_decay": 0.5}
    )
    before = model.policy.state_dict()
    for name, tensor in before.items():
        assert_equal(tensor.numpy(), before[name.replace("_target", "")].numpy())
    if actions is not None:
        free = (before[f"{one}.features_extractor.free.weight"] for one in ("actor", "critic"))
        assert not torch.equal(*free)
    after = model.learn(24).policy.state_dict()
    for name in (name for name in before if "features_extractor" in name and "_target" not in name):
        assert torch.equal(before[name], after[name]) == (".frozen." in name), name


def test_the_seed_alone_gives_the_first_weights():
    first = build(ResidualMlp).policy.weights_hash()
    torch.rand(3)
    assert build(ResidualMlp).policy.weights_hash() == first


def test_a_saved_model_needs_no_pytorch(tmp_path):
    kind = extractor(lambda m, x: m.linear(x), (4,), linear=lambda: nn.Linear(4, 5))
    PPO(
        "MlpPolicy", "CartPole-v1", n_steps=64, policy_kwargs={"features_extractor_class": kind}
    ).save(tmp_path / "m")
    code = (
        "import sys; sys.modules['torch'] = None; import tolman; "
        "tolman.PPO.load('m', 'CartPole-v1').learn(64).policy.export_onnx('m')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    with pytest.raises(ValueError, match="not made with"):
        PPO.load(tmp_path / "m", policy_kwargs={"features_extractor_class": ResidualMlp})


def test_a_class_is_given_stacks_with_their_channels_first():
    class Deeper(NatureCNN):
        def __init__(self, space):
            assert space.shape == (6, 36, 40)
            super().__init__(space, 8)
            self.linear.extend(create_mlp(8, 8, [5], post_linear_modules=[nn.LayerNorm]))

    env = VecFrameStack(make_vec_env(lambda: Slides(spaces.Box(0, 255, (36, 40, 3), np.uint8))), 2)
    model = PPO("CnnPolicy", env, policy_kwargs={"features_extractor_class": Deeper})
    assert model.policy.state_dict()["mlp_extractor.policy_net.0.weight"].shape == (64, 8)


def test_the_librarys_classes_are_the_built_in_networks():
    class Same(CombinedExtractor):
        pass

    space = spaces.Dict(b=spaces.Box(0, 255, (1, 36, 36), np.uint8), a=spaces.MultiDiscrete([2, 3]))
    built_in, traced = (
        PPO("MultiInputPolicy", Slides(space), policy_kwargs={"features_extractor_class": kind})
        for kind in (CombinedExtractor, Same)
    )
    assert "encoder_graph" not in built_in.policy_kwargs
    traced.policy.load_state_dict(built_in.policy.state_dict())
    obs = space.sample()
    assert_allclose(traced.policy.values(obs), built_in.policy.values(obs), atol=1e-5)
