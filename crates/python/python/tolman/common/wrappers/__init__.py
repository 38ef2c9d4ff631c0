"""Wrappers of single environments."""

from .action_masker import ActionMasker
from .multi_task import MultiTask
from .time_feature import TimeFeatureWrapper

__all__ = ["ActionMasker", "MultiTask", "TimeFeatureWrapper"]
