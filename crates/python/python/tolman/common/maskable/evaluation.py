"""Scoring a policy that has action masks."""

from typing import Any

from .. import evaluation
from .utils import check_masking


def evaluate_policy(*arguments: Any, use_masking: bool = True, **keywords: Any) -> tuple[Any, Any]:
    """The same as `tolman.common.evaluation.evaluate_policy`."""
    check_masking(use_masking)
    return evaluation.evaluate_policy(*arguments, **keywords)
