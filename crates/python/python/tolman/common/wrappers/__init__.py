"""Wrappers of single environments."""

from .action_masker import ActionMasker
from .multi_task import MultiTask
from .pad_sequences import PadSequences
from .rl2 import RL2
from .time_feature import TimeFeatureWrapper
from .trials import Trials

__all__ = ["RL2", "ActionMasker", "MultiTask", "PadSequences", "TimeFeatureWrapper", "Trials"]
