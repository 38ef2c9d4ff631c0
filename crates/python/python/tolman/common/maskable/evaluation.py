"""Scoring a policy that has action masks."""

from typing import Any

from .. import evaluation
from .utils import check_masked, check_masking


def evaluate_policy(
    model: Any, *arguments: Any, use_masking: bool = True, **keywords: Any
) -> tuple[Any, Any]:
    """The same as `tolman.common.evaluation.evaluate_policy`, for a model with masks."""
    check_masking(use_masking)
    check_masked(model)
    return evaluation.evaluate_policy(model, *arguments, **keywords)
