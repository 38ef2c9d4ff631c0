"""The base of the algorithms that search for weights without a gradient."""

import operator
from typing import Any, Self

from .base_class import BaseAlgorithm
from .policies import LinearPolicy


class PopulationAlgorithm(BaseAlgorithm):
    """Draws a generation of candidates, scores each by whole episodes and moves toward the best.

    Each environment plays one candidate at a time. The policy is the search's mean, and always
    takes its most likely action. To `learn` and its callbacks, a generation is a rollout.
    """

    _policies = (*BaseAlgorithm._policies, LinearPolicy)
    _log_interval = 1
    _threads: int | None

    def _create(self, arguments: dict[str, Any]) -> None:
        super()._create({name: value for name, value in arguments.items() if name != "threads"})
        self.threads = arguments["threads"]

    @classmethod
    def load(cls, *arguments: Any, threads: int | None = None, **keywords: Any) -> Self:
        """Reads a checkpoint as any model does. That does not hold `threads`."""
        model = super().load(*arguments, **keywords)
        model.threads = threads
        return model

    @property
    def threads(self) -> int | None:
        """The most threads on which candidates act; None for as many as help, up to the cores.

        No result depends on it.
        """
        return self._threads

    @threads.setter
    def threads(self, count: int | None) -> None:
        if count is not None and operator.index(count) < 1:
            raise ValueError(f"threads is {count}, but must be at least 1, or None")
        self._trainer.set_threads(count)
        self._threads = count
