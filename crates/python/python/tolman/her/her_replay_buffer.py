"""The buffer of hindsight experience replay."""

from typing import Any

from ..buffers import ReplayBuffer


class HerReplayBuffer(ReplayBuffer):
    """Judges most transitions against a goal that was achieved later, by `env.compute_reward`.

    Give it to an off-policy algorithm as `replay_buffer_class`. Its `replay_buffer_kwargs` are
    `n_sampled_goal` and `goal_selection_strategy`.
    """

    _kind = "hindsight"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("a HerReplayBuffer needs a model: pass the class as replay_buffer_class")
