"""Evaluating a policy that has action masks while it learns."""

from typing import Any

from ..callbacks import EvalCallback
from .utils import check_masked, check_masking


class MaskableEvalCallback(EvalCallback):
    """The same as `EvalCallback`, for a model with masks."""

    def __init__(self, *arguments: Any, use_masking: bool = True, **keywords: Any) -> None:
        check_masking(use_masking)
        super().__init__(*arguments, **keywords)

    def _init_callback(self) -> None:
        check_masked(self.model)
        super()._init_callback()
