"""Wrappers of single environments."""

from .action_masker import ActionMasker
from .multi_task import MultiTask
from .pad_sequences import PadSequences
from .time_feature import TimeFeatureWrapper

__all__ = ["ActionMasker", "MultiTask", "PadSequences", "TimeFeatureWrapper"]
