"""Running statistics, computed as a model computes its own."""

from copy import deepcopy

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native


class RunningMeanStd:
    """The `mean` and `var` of `count` samples of one shape.

    It starts as a standard normal with the weight `epsilon`.
    """

    def __init__(self, epsilon: float = 1e-4, shape: tuple[int, ...] = ()) -> None:
        self.mean: NDArray[np.float64] = np.zeros(shape)
        self.var: NDArray[np.float64] = np.ones(shape)
        self.count = epsilon

    def update(self, batch: ArrayLike) -> None:
        """Takes in the samples along the first axis of `batch`."""
        samples, shape = np.asarray(batch, dtype=np.float64), np.shape(self.mean)
        if samples.ndim == 0 or samples.shape[1:] != shape:
            raise ValueError(f"a batch of shape {samples.shape} has no samples of shape {shape}")
        if samples.size == 0:
            return
        mean, var = (np.asarray(x, dtype=np.float64).ravel() for x in (self.mean, self.var))
        rows = np.ascontiguousarray(samples).reshape(len(samples), -1)
        mean, var, self.count = _native.update_moments(mean, var, self.count, rows)
        self.mean, self.var = np.reshape(mean, shape), np.reshape(var, shape)

    def copy(self) -> "RunningMeanStd":
        """A copy that shares nothing with this one."""
        return deepcopy(self)
