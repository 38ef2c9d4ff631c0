"""Records what SB3 and sb3-contrib compute off-policy, for the parity tests of tolman-algos.

Each case is a few updates of tiny networks, with the minibatches and the noise that they used.
Run with `scripts/python scripts/record_sb3_off_policy.py`.
"""

from typing import Any

import gymnasium as gym
import torch
from sb3_contrib import QRDQN, TQC
from sb3_fixtures import Drift, flat_layers, numbers, write_fixture
from stable_baselines3 import DDPG, DQN, SAC, TD3
from stable_baselines3.common.torch_layers import create_mlp

UPDATES = 4
BATCH = 8
HIDDEN = [6, 5]
CHOICES = 3
NORMS = {"layer_norm": torch.nn.LayerNorm, "batch_norm": torch.nn.BatchNorm1d}

SOFT = {"tau": 0.3, "ent_coef": "auto_0.5"}
SDE = {**SOFT, "use_sde": True}
# Name, algorithm, constructor arguments and policy arguments.
CASES: list[tuple[str, Any, dict[str, Any], dict[str, Any]]] = [
    ("dqn", DQN, {"max_grad_norm": 0.1}, {}),
    ("dqn_3_steps", DQN, {"n_steps": 3, "gamma": 0.9}, {}),
    ("dqn_layer_norm", DQN, {}, {"layer_norm": True}),
    # A bias before a batch norm has no gradient, and a tiny eps would let Adam amplify rounding.
    ("dqn_batch_norm", DQN, {}, {"batch_norm": True, "optimizer_kwargs": {"eps": 0.01}}),
    ("qrdqn", QRDQN, {}, {"n_quantiles": 5}),
    ("td3", TD3, {"tau": 0.3, "target_policy_noise": 0.8, "target_noise_clip": 0.9}, {}),
    ("ddpg", DDPG, {"tau": 0.3}, {}),
    ("sac", SAC, SOFT, {}),
    ("sac_fixed_temperature", SAC, {"ent_coef": 0.2, "n_steps": 2}, {"n_critics": 3}),
    ("sac_sde", SAC, {**SDE, "target_entropy": 1.0}, {"log_std_init": -1.0, "clip_mean": 0.3}),
    ("tqc", TQC, {**SOFT, "top_quantiles_to_drop_per_net": 1}, {"n_quantiles": 4}),
    ("tqc_sde", TQC, SDE, {"n_quantiles": 4, "use_expln": True, "log_std_init": -0.5}),
]


def joined(*layers: Any, order: Any = slice(None)) -> Any:
    """One linear layer with the outputs of several, in the given order."""
    result = torch.nn.Linear(1, 1)
    result.weight.data = torch.cat([layer.weight for layer in layers])[order]
    result.bias.data = torch.cat([layer.bias for layer in layers])[order]
    return result


def weights(model: Any) -> list[float]:
    """The actor and any target of it, then the critics, then their targets."""
    if isinstance(model, DQN):
        return flat_layers(model.q_net, model.q_net_target)
    if isinstance(model, QRDQN):
        # sb3-contrib groups outputs by quantile, and Tolman by action.
        order = torch.arange(model.n_quantiles * CHOICES).view(-1, CHOICES).T.flatten()
        nets = [model.quantile_net.quantile_net, model.quantile_net_target.quantile_net]
        return [x for net in nets for x in flat_layers(net[:-1], joined(net[-1], order=order))]
    actor, critics = model.actor, flat_layers(model.critic, model.critic_target)
    if isinstance(model, TD3):
        return flat_layers(actor, model.actor_target) + critics
    if model.use_sde:
        return flat_layers(actor.latent_pi, actor.mu) + numbers(actor.log_std) + critics
    return flat_layers(actor.latent_pi, joined(actor.mu, actor.log_std)) + critics


def build(algorithm: Any, params: dict[str, Any], policy: dict[str, Any]) -> Any:
    discrete = algorithm in (DQN, QRDQN)
    env = Drift(gym.spaces.Discrete(CHOICES) if discrete else gym.spaces.Box(-1, 1, (2,)))
    kwargs = {key: value for key, value in policy.items() if key not in NORMS}
    model = algorithm("MlpPolicy", env, policy_kwargs=kwargs, seed=0, device="cpu", **params)
    model.learn(50)

    for norm in [NORMS[key] for key in policy if key in NORMS]:
        for net in (model.q_net, model.q_net_target):
            layers = create_mlp(3, CHOICES, HIDDEN, post_linear_modules=[norm])
            net.q_net = torch.nn.Sequential(*layers)
        options = {"lr": params["learning_rate"], **policy.get("optimizer_kwargs", {})}
        model.policy.optimizer = torch.optim.Adam(model.q_net.parameters(), **options)
        model.q_net_target.eval()
    with torch.no_grad():
        # Targets that differ show whether the right network is used in each place.
        for name, parameter in model.policy.named_parameters():
            if "target" in name:
                parameter += 0.2 * torch.randn_like(parameter)
        # SB3's squashed log-probability is inexact near saturation, so stay away from there.
        if algorithm in (SAC, TQC) and not model.use_sde:
            model.actor.log_std.bias -= 1.5
    return model


def record_update(model: Any) -> dict[str, Any]:
    batch = type(model.replay_buffer).sample(model.replay_buffer, BATCH)
    model.replay_buffer.sample = lambda *_, **__: batch
    before = torch.get_rng_state()
    model.train(gradient_steps=1, batch_size=BATCH)
    metrics = {k: float(v) for k, v in model.logger.name_to_value.items() if k.startswith("train/")}
    del metrics["train/n_updates"]
    model.logger.dump()

    # The update's own draws come again from the same state of the generator.
    torch.set_rng_state(before)
    rows = HIDDEN[-1] if model.use_sde else BATCH
    first, second = (numbers(torch.empty(rows, 2).normal_()) for _ in range(2))
    discounts = model.gamma if batch.discounts is None else batch.discounts
    return {
        "obs": numbers(batch.observations),
        "actions": numbers(batch.actions),
        "rewards": numbers(batch.rewards),
        "discounts": numbers((1 - batch.dones) * discounts),
        "next_obs": numbers(batch.next_observations),
        "draws": [first, first if model.use_sde else second],
        "metrics": metrics,
    }


def record(algorithm: Any, params: dict[str, Any], policy: dict[str, Any]) -> dict[str, Any]:
    params = {"learning_rate": 0.01, "batch_size": BATCH, "buffer_size": 100, **params}
    policy = {"net_arch": HIDDEN, **policy}
    model = build(algorithm, params, policy)
    return {
        "settings": {**params, "policy": policy},
        "first_weights": weights(model),
        "updates": [record_update(model) for _ in range(UPDATES)],
        "last_weights": weights(model),
    }


if __name__ == "__main__":
    write_fixture("off_policy", {case[0]: record(*case[1:]) for case in CASES})
