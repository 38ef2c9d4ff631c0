"""Hindsight experience replay."""

from .goal_selection_strategy import GoalSelectionStrategy
from .her_replay_buffer import HerReplayBuffer

__all__ = ["GoalSelectionStrategy", "HerReplayBuffer"]
