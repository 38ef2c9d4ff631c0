"""What a policy thinks of observations, as NumPy arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native

Numbers: TypeAlias = NDArray[np.float32]


class Context(TypedDict, total=False):
    """The keywords that each question takes, with the meanings that they have for `predict`."""

    state: Any
    action_masks: Any
    normalized: bool | None


class Asking(ABC):
    """Each question is about one observation or a batch, and its answer has the same first axis.

    A policy that stacks frames needs a whole stack. One with memory goes on from `state`, and
    without it takes the observation for the first of an episode.
    """

    _latest: Callable[[], _native.Policy]
    #: The model that it follows, if any.
    _trainer: Callable[[], _native.Model] | None

    @abstractmethod
    def _frames(
        self, policy: _native.Policy, observation: Any, normalized: bool | None, masks: Any = None
    ) -> tuple[list[Any], bool]: ...

    def probabilities(self, observation: Any, **context: Unpack[Context]) -> Numbers:
        """The probability of each choice, and of each bit being 1, side by side on the last axis."""
        return self._assess(self._latest(), observation, **context).probabilities()

    def means(self, observation: Any, **context: Unpack[Context]) -> Numbers:
        """The mean of each continuous element, before it is clipped or squashed to its bounds."""
        return self._assess(self._latest(), observation, **context).means()

    def stds(self, observation: Any, **context: Unpack[Context]) -> Numbers:
        """The standard deviations around those means."""
        return self._assess(self._latest(), observation, **context).stds()

    def log_prob(self, observation: Any, actions: Any, **context: Unpack[Context]) -> Numbers:
        """The log-probability of the environment's actions. A squashed density is on the scale ±1."""
        return self._assess(self._latest(), observation, **context).log_probs(actions)

    def entropy(self, observation: Any, **context: Unpack[Context]) -> Numbers:
        """The entropy of the actions, unless they are squashed."""
        return self._assess(self._latest(), observation, **context).entropies()

    def values(self, observation: Any, **context: Unpack[Context]) -> Numbers:
        """The critic's V(s), the best Q-value, or the critics' mean for the most likely action."""
        return self._judge(observation, context).values()

    def q_values(
        self, observation: Any, actions: Any = None, **context: Unpack[Context]
    ) -> Numbers:
        """Q-values on the last axis: DQN's for every choice, or each critic's for one action.

        That is the most likely one, unless `actions` are given. TQC has each critic's quantiles.
        """
        return self._judge(observation, context).q_values(actions)

    def _with_critic(self) -> _native.Policy:
        return self._latest() if self._trainer is None else self._trainer().policy_with_critic()

    def _judge(self, observation: Any, context: Context) -> _native.Assessment:
        policy = self._with_critic()
        if policy.has_critic and policy.has_memory and context.get("state") is not None:
            raise ValueError(
                "the state does not hold what the critic remembers: leave it out for an episode's "
                "first value, or read the model's rollout_buffer.values"
            )
        return self._assess(policy, observation, **context)

    def _assess(
        self,
        policy: _native.Policy,
        observation: Any,
        *,
        state: Any = None,
        action_masks: Any = None,
        normalized: bool | None = None,
    ) -> _native.Assessment:
        frames, normalized = self._stack(policy, observation, normalized, action_masks)
        has_state = state is not None and policy.has_memory
        return policy.assess(
            frames, normalized, np.asarray(state, np.float32) if has_state else None
        )

    def _stack(
        self, policy: _native.Policy, observation: Any, normalized: bool | None, masks: Any = None
    ) -> tuple[list[Any], bool]:
        frames, normalized = self._frames(policy, observation, normalized, masks)
        if len(frames) < policy.frame_stack:
            raise ValueError(f"this needs a stack of {policy.frame_stack} frames, not one")
        return frames, normalized
