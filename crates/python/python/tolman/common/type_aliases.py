"""Names that scripts use in annotations. A tensor is `Any`, as PyTorch may be absent."""

from enum import Enum
from typing import Any, NamedTuple, Protocol, SupportsFloat, TypeAlias

import gymnasium

from .. import _settings
from .vec_env import VecEnv

Schedule: TypeAlias = _settings.Schedule


class _Game(Protocol):
    """A PettingZoo environment, of either API."""

    possible_agents: list[Any]


GymEnv: TypeAlias = (
    gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv[Any, Any, Any] | VecEnv | _Game | list[Any]
)
#: A callback, a `function(locals, globals)`, a list of those or None.
MaybeCallback: TypeAlias = Any
GymObs: TypeAlias = Any
GymResetReturn: TypeAlias = tuple[GymObs, dict[str, Any]]
GymStepReturn: TypeAlias = tuple[GymObs, SupportsFloat, bool, bool, dict[str, Any]]
AtariResetReturn: TypeAlias = GymResetReturn
AtariStepReturn: TypeAlias = GymStepReturn
PyTorchObs: TypeAlias = Any
TensorDict: TypeAlias = dict[str, Any]
OptimizerStateDict: TypeAlias = dict[str, Any]


class ReplayBufferSamples(NamedTuple):
    """Tensors with a row for each transition. Those of a Dict's observations are in dicts."""

    observations: Any
    actions: Any
    next_observations: Any
    dones: Any
    rewards: Any
    discounts: Any = None


class RolloutBufferSamples(NamedTuple):
    """Tensors with a row for each step of a rollout."""

    observations: Any
    actions: Any
    old_values: Any
    old_log_prob: Any
    advantages: Any
    returns: Any


DictReplayBufferSamples: TypeAlias = ReplayBufferSamples
DictRolloutBufferSamples: TypeAlias = RolloutBufferSamples


class TrainFrequencyUnit(Enum):
    """What a `TrainFreq` counts."""

    STEP = "step"
    EPISODE = "episode"


class TrainFreq(NamedTuple):
    """A value for `train_freq`."""

    frequency: int
    unit: TrainFrequencyUnit


class PolicyPredictor(Protocol):
    """Anything that `evaluate_policy` can score."""

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, Any]:
        """The actions for a batch of observations, and the next state."""
