"""Scoring a model or a policy in games of several agents."""

import warnings
from typing import Any

from ._casting import seated
from .common.policies import Policy
from .common.vec_env._games import Players


def play(
    model: Any, env: Any, episodes: int, deterministic: bool, max_steps: int | None
) -> tuple[list[float], list[int], float | None]:
    """Each game's return and length, and the share of wins if it had one side."""
    policy = getattr(model, "policy", model)
    if not isinstance(policy, Policy):
        raise TypeError(
            f"only Tolman's models and policies can be evaluated in games, not a {type(model).__name__}"
        )
    policies, players = [policy._latest()], Players()
    settings = policies[0].game_settings() or {"algo": "ppo"}
    if policy is not model:
        policies += model._trainer.other_policies()
        settings, players = model._settings, model._players
    games = seated(env, settings, players, {})
    if len(learners := games.seating.learners()) > len(policies):
        raise ValueError(
            f"these games need a policy for each of {learners}. A model has them all only with "
            "its games: give those to `load` or to `set_env`, and evaluate the model"
        )
    returns, lengths, win_rate, cut = games.seating.evaluate(
        policies, episodes, deterministic, max_steps, policy._next_seed()
    )
    if cut:
        warnings.warn(
            f"{cut} of the games had not ended after {max(lengths)} steps, and were cut there "
            "(see max_episode_steps)",
            stacklevel=3,
        )
    return returns, lengths, win_rate
