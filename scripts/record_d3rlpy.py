"""Records what d3rlpy computes, for the parity tests of the offline algorithms.

Each case is a few updates of tiny networks, with the minibatches and the noise that they used.
Run with `scripts/python-d3rlpy scripts/record_d3rlpy.py`.
"""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from d3rlpy import algos
from d3rlpy.dataset import TransitionMiniBatch
from d3rlpy.models import VectorEncoderFactory
from d3rlpy.torch_utility import TorchMiniBatch
from sb3_fixtures import flat_layers, numbers, write_fixture

UPDATES = 4
BATCH = 8
HIDDEN = [6, 5]
CHOICES = 3
GAMMA = 0.9

TD3 = {"tau": 0.3, "target_smoothing_sigma": 0.8, "target_smoothing_clip": 0.9}
CQL = {"tau": 0.3, "n_action_samples": 3, "initial_temperature": 0.5}
CQL |= {"temp_learning_rate": 0.05, "alpha_learning_rate": 0.05, "alpha_threshold": 2.0}
RATES = {"actor_learning_rate": 0.01, "critic_learning_rate": 0.02}
CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "td3_bc": (algos.TD3PlusBCConfig, RATES | TD3),
    "rebrac": (algos.ReBRACConfig, RATES | TD3 | {"actor_beta": 0.4, "critic_beta": 0.3}),
    "iql": (algos.IQLConfig, RATES | {"tau": 0.3, "max_weight": 1.5}),
    "cql": (algos.CQLConfig, RATES | CQL),
    "cql_discrete": (algos.DiscreteCQLConfig, {"learning_rate": 0.02, "target_update_interval": 2}),
}
OUR_NAMES = {
    "actor_learning_rate": "learning_rate",
    "learning_rate": "critic_learning_rate",
    "target_smoothing_sigma": "target_policy_noise",
    "target_smoothing_clip": "target_noise_clip",
}
# Of the losses that mean the same in both.
OUR_KEYS = {"q_loss": "critic_loss", "v_loss": "value_loss"}


def weights(name: str, modules: Any) -> list[float]:
    """In the order of Tolman's state."""
    critics = flat_layers(modules.q_funcs, modules.targ_q_funcs)
    if name == "cql_discrete":
        return critics
    actor = modules.policy
    if name == "iql":
        layers = flat_layers(actor) + numbers(actor._logstd)
        return layers + critics + flat_layers(modules.value_func)
    if name != "cql":
        return flat_layers(actor, modules.targ_policy) + critics
    heads = actor._mu, actor._logstd
    last = numbers(torch.cat([head.weight for head in heads]).t())
    last += numbers(torch.cat([head.bias for head in heads]))
    alpha = [x for own in modules.log_alpha.parameters() for x in numbers(own)]
    return flat_layers(actor._encoder) + last + critics + alpha


def minibatch(rng: Any, is_discrete: bool) -> Any:
    def draw(width: int) -> Any:
        return rng.uniform(-1, 1, (BATCH, width)).astype(np.float32)

    def actions() -> Any:
        return rng.integers(CHOICES, size=(BATCH, 1)).astype(np.float32) if is_discrete else draw(2)

    return TransitionMiniBatch(
        observations=draw(3),
        actions=actions(),
        rewards=draw(1),
        next_observations=draw(3),
        next_actions=actions(),
        terminals=(draw(1) > 0.5).astype(np.float32),
        intervals=np.ones((BATCH, 1), np.float32),
        transitions=[],
    )


def update(model: Any, batch: Any, step: int) -> tuple[dict[str, float], list[list[float]]]:
    """Its losses, and the random numbers that it drew, with those of a row together."""
    draws = []

    def noted(draw: Callable[..., Any]) -> Callable[..., Any]:
        def note(*args: Any, **kwargs: Any) -> Any:
            drawn = draw(*args, **kwargs)
            draws.append(numbers(drawn.transpose(0, 1) if drawn.dim() == 3 else drawn))
            return drawn

        return note

    normal = torch.distributions.normal
    tensors = TorchMiniBatch.from_batch(batch, GAMMA, False, "cpu")
    with (
        patch.object(torch, "randn", noted(torch.randn)),
        patch.object(normal, "_standard_normal", noted(normal._standard_normal)),
        patch.object(torch.Tensor, "uniform_", noted(torch.Tensor.uniform_)),
    ):
        return model.impl.update(tensors, step), draws


def record(name: str, config: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    torch.manual_seed(0)
    rng, is_discrete = np.random.default_rng(0), name == "cql_discrete"
    encoders = [key for key in vars(config()) if key.endswith("encoder_factory")]
    networks = dict.fromkeys(encoders, VectorEncoderFactory(HIDDEN))
    model = config(gamma=GAMMA, **networks, **arguments).create("cpu")
    model.create_impl((3,), CHOICES if is_discrete else 2)
    first, updates = weights(name, model.impl.modules), []
    for step in range(UPDATES):
        batch = minibatch(rng, is_discrete)
        losses, draws = update(model, batch, step)
        losses |= {ours: losses[theirs] for theirs, ours in OUR_KEYS.items() if theirs in losses}
        unshared = {*OUR_KEYS, "td_loss", "temp_loss", *(["bc_loss"] if name == "rebrac" else [])}
        shared = [key for key in losses if key.endswith("loss") and key not in unshared]
        updates.append(
            {
                "obs": numbers(batch.observations),
                "actions": numbers(batch.actions),
                "rewards": numbers(batch.rewards),
                "discounts": numbers(GAMMA * (1 - batch.terminals)),
                "next_obs": numbers(batch.next_observations),
                "draws": [*draws, numbers(batch.next_actions)] if name == "rebrac" else draws,
                "metrics": {f"train/{key}": losses[key] for key in shared},
            }
        )
    settings = {OUR_NAMES.get(key, key): value for key, value in arguments.items()}
    settings |= {"policy": {"net_arch": HIDDEN}} | ({"tau": 1.0} if is_discrete else {})
    last = weights(name, model.impl.modules)
    return {"settings": settings, "first_weights": first, "updates": updates, "last_weights": last}


if __name__ == "__main__":
    write_fixture("offline", {name: record(name, *case) for name, case in CASES.items()})
