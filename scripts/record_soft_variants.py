"""Records sb3-contrib's CrossQ, and SBX's DroQ and SimBa, for the parity tests of tolman-algos.

Each case is a few updates of tiny networks, in the form of `record_sb3_off_policy.py`. SBX is given
its noise, and dropout masks from streams that Tolman can repeat.
Run with `scripts/python scripts/record_soft_variants.py`.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import jax
import numpy as np
import sbx
import torch
from flax.linen.normalization import _normalize
from record_sb3_off_policy import BATCH, HIDDEN, joined, record_update
from sb3_contrib import CrossQ
from sb3_fixtures import Drift, flat_layers, numbers, write_fixture
from sbx.common.distributions import TanhTransformedDistribution

UPDATES = 6
CRITICS = 2
COMMON = {"learning_rate": 0.01, "batch_size": BATCH, "buffer_size": 100, "ent_coef": "auto_0.5"}
# Some biases before a norm have no gradient, and a tiny eps would let Adam amplify rounding.
EPS = 0.01


def environment() -> Any:
    return Drift(gym.spaces.Box(-1, 1, (2,)))


def record_crossq(renorm: dict[str, Any], delay: int) -> dict[str, Any]:
    names = {"momentum": "batch_norm_momentum", "warmup_steps": "renorm_warmup_steps"}
    policy = {"net_arch": HIDDEN, "optimizer_kwargs": {"betas": [0.5, 0.999], "eps": EPS}}
    params = {**COMMON, "policy_delay": delay}
    kwargs = policy | {names[key]: value for key, value in renorm.items()}
    model = CrossQ("MlpPolicy", environment(), policy_kwargs=kwargs, seed=0, device="cpu", **params)
    model.learn(50)
    actor = model.actor
    with torch.no_grad():
        # SB3's squashed log-probability is inexact near saturation, so stay away from there.
        actor.log_std.bias -= 1.5

    def weights() -> list[float]:
        return flat_layers(actor.latent_pi, joined(actor.mu, actor.log_std), model.critic)

    first = weights()
    updates = [record_update(model) for _ in range(UPDATES)]
    return {
        "settings": {**params, "policy": policy | {"batch_renorm": renorm}},
        "first_weights": first,
        # CrossQ draws for the next observations first.
        "updates": [update | {"draws": update["draws"][::-1]} for update in updates],
        "last_weights": weights(),
    }


def uniforms(state: list[int]) -> Iterator[float]:
    """What Tolman's `Rng::unit` gives from a state: xoshiro256++ (Blackman and Vigna, 2021)."""

    def rotated(word: int, by: int) -> int:
        word %= 2**64
        return (word << by | word >> (64 - by)) % 2**64

    a, b, c, d = state
    while True:
        yield (((rotated(a + d, 23) + a) % 2**64) >> 11) / 2**53
        c, d = c ^ a, d ^ b
        a, b, c, d = a ^ d, b ^ c, c ^ (b << 17) % 2**64, rotated(d, 45)


def arrays(layers: Any, names: list[str]) -> list[float]:
    """Flax's layers in Tolman's layout. A name may lead into a block, or join two heads with +."""
    flat: list[float] = []
    for name in names:
        block, _, own = name.rpartition("/")
        parts = [(layers[block] if block else layers)[part] for part in own.split("+")]
        for key in ("kernel" if "kernel" in parts[0] else "scale", "bias"):
            flat += numbers(np.concatenate([part[key] for part in parts], axis=-1))
    return flat


def sbx_weights(model: Any, is_simba: bool) -> list[float]:
    """The actor, the critics and their targets."""
    if is_simba:
        within = ("LayerNorm_0", "Dense_0", "Dense_1")
        blocks = [f"SimbaResidualBlock_{block}/{part}" for block in range(2) for part in within]
        body = ["Dense_0", *blocks, "LayerNorm_0"]
        actor, critic = [*body, "Dense_1+Dense_2"], [*body, "Dense_1"]
    else:
        actor = ["Dense_0", "Dense_1", "Dense_2+Dense_3"]
        critic = ["Dense_0", "LayerNorm_0", "Dense_1", "LayerNorm_1", "Dense_2"]
    flat = arrays(model.policy.actor_state.params["params"], actor)
    for params in (model.policy.qf_state.params, model.policy.qf_state.target_params):
        (stacked,) = params["params"].values()
        for index in range(CRITICS):
            flat += arrays(jax.tree.map(lambda array, at=index: array[at], stacked), critic)
    return flat


def with_pytorchs_epsilon(*arguments: Any) -> Any:
    """Flax's layer norms add 1e-6 to the variance, where PyTorch's and Tolman's add 1e-5."""
    return _normalize(*arguments[:8], 1e-5, *arguments[9:])


def sbx_update(model: Any, rng: Any, streams: list[Iterator[float]]) -> dict[str, Any]:
    batch = type(model.replay_buffer).sample(model.replay_buffer, BATCH)
    model.replay_buffer.sample = lambda *_, **__: batch
    draws = list(rng.standard_normal((2, BATCH, 2), np.float32))
    waiting = draws.copy()

    def sample(self: Any, seed: Any) -> Any:
        normal = self.distribution
        return self.bijector.forward(normal.mean() + normal.stddev() * waiting.pop())

    # Each of two layers asks for each critic in turn: the targets, and then twice the critics.
    askers = deque(streams[CRITICS:] * 2 + streams[:CRITICS] * 4)

    def bernoulli(key: Any, p: float, shape: Any) -> Any:
        def mask(_: Any) -> Any:
            return np.fromiter(askers.popleft(), float, np.prod(shape)).reshape(shape) >= 1 - p

        form = jax.ShapeDtypeStruct(tuple(shape), bool)
        return jax.pure_callback(mask, form, key, vmap_method="sequential")

    with (
        jax.disable_jit(),
        patch("flax.linen.normalization._normalize", with_pytorchs_epsilon),
        patch.object(TanhTransformedDistribution, "sample", sample),
        patch("flax.linen.stochastic.random.bernoulli", bernoulli),
    ):
        model.train(gradient_steps=1, batch_size=BATCH)
    keys = ["critic_loss", "ent_coef"] + ([] if waiting else ["actor_loss", "ent_coef_loss"])
    return {
        "obs": numbers(batch.observations),
        "actions": numbers(batch.actions),
        "rewards": numbers(batch.rewards),
        "discounts": numbers((1 - batch.dones) * model.gamma),
        "next_obs": numbers(batch.next_observations),
        "draws": [numbers(one) for one in draws],
        "metrics": {f"train/{key}": model.logger.name_to_value[f"train/{key}"] for key in keys},
    }


def record_sbx(name: str, delay: int, kwargs: dict[str, Any], ours: dict[str, Any]) -> Any:
    params = {**COMMON, "tau": 0.3, "policy_delay": delay}
    model = sbx.SAC(name, environment(), policy_kwargs=kwargs.copy(), seed=0, **params)
    model.learn(50)
    rng, policy, is_simba = np.random.default_rng(0), model.policy, name == "SimbaPolicy"

    # No bias stays 0, targets differ from their critics, and actions stay away from saturation.
    def shaken(params: Any, scale: float) -> Any:
        return jax.tree.map(lambda x: x * scale + 0.1 * rng.standard_normal(x.shape, "f"), params)

    policy.actor_state = policy.actor_state.replace(params=shaken(policy.actor_state.params, 0.3))
    critics = policy.qf_state.params
    policy.qf_state = policy.qf_state.replace(
        params=shaken(critics, 1), target_params=shaken(critics, 1)
    )
    states = rng.integers(1, 2**53, (2 * CRITICS, 4)).tolist() if "dropout_rate" in kwargs else []
    streams = [uniforms(state) for state in states]
    return {
        "settings": {**params, "policy": {"net_arch": kwargs["net_arch"], **ours}},
        "streams": [{"s": state} for state in states],
        "first_weights": sbx_weights(model, is_simba),
        "updates": [sbx_update(model, rng, streams) for _ in range(UPDATES)],
        "last_weights": sbx_weights(model, is_simba),
    }


if __name__ == "__main__":
    droq = {"net_arch": HIDDEN, "dropout_rate": 0.25, "layer_norm": True}
    decay = {"optimizer_kwargs": {"weight_decay": 0.1}}
    simba = {"simba": True, "optimizer_class": "adamw", **decay}
    cases = {
        "crossq": record_crossq({}, 3),
        "crossq_renormalized": record_crossq({"momentum": 0.2, "warmup_steps": 1}, 1),
        "droq": record_sbx("MlpPolicy", 2, droq, {"critic_dropout": 0.25}),
        "simba": record_sbx("SimbaPolicy", 1, {"net_arch": [5, 5], **decay}, simba),
    }
    write_fixture("soft_variants", cases)
