"""Noise on continuous actions, to give to an algorithm as `action_noise`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native


class ActionNoise:
    """The base of the two kinds of noise, on the scale where the actions' bounds are ±1.

    A model follows the settings, such as `_sigma`, and keeps separate noise for each environment.
    Calling the object draws noise of its own, from NumPy's global generator.
    """

    def __init__(
        self, kind: str, mean: ArrayLike, sigma: ArrayLike, dtype: DTypeLike, **more: float
    ) -> None:
        self._mu, self._sigma = np.asarray(mean, dtype=float), np.asarray(sigma, dtype=float)
        self._shape = np.broadcast_shapes(self._mu.shape, self._sigma.shape)
        self._kind, self._dtype, self._constants = kind, dtype, tuple(more)
        vars(self).update({f"_{name}": value for name, value in more.items()})
        self.reset()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("sigma", "mu", "mean", "theta", "dt", "initial_noise", "noise_prev"):
            raise AttributeError(f"setting {name} has no effect: set _sigma, _mu, _theta or _dt")
        super().__setattr__(name, value)

    def reset(self) -> None:
        """Starts a new episode."""
        self._latest = np.zeros(self._shape).ravel()
        _native.draw_noise(self._settings(), self._latest.tolist(), 0)  # checks the settings

    def __call__(self) -> NDArray[Any]:
        """The next noise."""
        seed = int(np.random.randint(2**63, dtype=np.int64))
        self._latest = np.array(_native.draw_noise(self._settings(), self._latest.tolist(), seed))
        return self._latest.astype(self._dtype).reshape(self._shape)

    def _settings(self) -> dict[str, Any]:
        if type(self).__call__ is not ActionNoise.__call__:
            raise TypeError(
                f"{type(self).__name__} cannot run, as exploration is in Rust: use "
                "NormalActionNoise or OrnsteinUhlenbeckActionNoise, or add noise in a wrapper"
            )

        def per_element(values: ArrayLike) -> Any:
            each = np.asarray(values, dtype=float).ravel().tolist()
            return each[0] if len(each) == 1 else each

        return {
            "kind": self._kind,
            "mean": per_element(self._mu),
            "sigma": per_element(self._sigma),
            **{name: float(getattr(self, f"_{name}")) for name in self._constants},
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}(mean={self._mu}, sigma={self._sigma})"


class NormalActionNoise(ActionNoise):
    """Independent normal draws."""

    def __init__(self, mean: ArrayLike, sigma: ArrayLike, dtype: DTypeLike = np.float32) -> None:
        super().__init__("normal", mean, sigma, dtype)


class OrnsteinUhlenbeckActionNoise(ActionNoise):
    """A random walk from 0, which `theta` pulls toward `mean`. A step takes the time `dt`."""

    def __init__(
        self,
        mean: ArrayLike,
        sigma: ArrayLike,
        theta: float = 0.15,
        dt: float = 1e-2,
        initial_noise: ArrayLike | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        if initial_noise is not None and np.any(initial_noise):
            raise ValueError("initial_noise is not supported: each episode starts at 0; use mean")
        super().__init__("ornstein-uhlenbeck", mean, sigma, dtype, theta=float(theta), dt=float(dt))


def VectorizedActionNoise(base_noise: ActionNoise, n_envs: int) -> ActionNoise:
    """The noise itself, since a model keeps separate noise for each of its environments anyway."""
    return base_noise


def noise_of(settings: dict[str, Any]) -> ActionNoise:
    """The noise that a run file's `action_noise` describes."""
    rest = {"mean": 0.0, **settings}
    kind = NormalActionNoise if rest.pop("kind") == "normal" else OrnsteinUhlenbeckActionNoise
    return kind(**rest)
