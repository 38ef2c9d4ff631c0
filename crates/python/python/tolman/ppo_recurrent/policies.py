"""The policies that this algorithm takes."""

from ..common.policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["CnnLstmPolicy", "MlpLstmPolicy", "MultiInputLstmPolicy"]


class MlpLstmPolicy(MlpPolicy):
    """An LSTM before the dense layers. The same as "MlpLstmPolicy"."""


class CnnLstmPolicy(CnnPolicy):
    """An LSTM after the CNN. The same as "CnnLstmPolicy"."""


class MultiInputLstmPolicy(MultiInputPolicy):
    """An LSTM over all parts of the observation. The same as "MultiInputLstmPolicy"."""
