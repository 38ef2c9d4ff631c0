"""An on-policy model's rollout, with the arrays that Stable-Baselines3's has."""

import importlib.util
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from . import _native, _plain_data
from ._observations import unencoded
from ._settings import Settings
from ._torch_idioms import to_numpy
from .common.type_aliases import RolloutBufferSamples
from .common.utils import obs_as_tensor
from .common.vec_env._batches import map_leaves
from .common.vec_env._core import MASK
from .common.vec_env._marks import Mark, mark
from .common.vec_env.vec_action_masks import bare_space

_ESTIMATES = ("advantages", "returns")
_WRITABLE = ("rewards", *_ESTIMATES)
_ARRAYS = (
    "observations",
    "actions",
    "action_masks",
    "episode_starts",
    "fillers",
    "values",
    "log_probs",
    *_WRITABLE,
)


class RolloutBuffer:
    """A model's `rollout_buffer`. Its arrays have the axes (n_steps, n_envs, ...).

    They are `observations` as the networks see them, `actions`, `rewards`, `episode_starts`,
    `values`, `log_probs`, and once it is full `advantages` and `returns`. Changes to `rewards`,
    `advantages` and `returns` count until the update. Take an array anew after each step.

    `fillers` is 1 where a place holds no step, as for a worker that was not waited for. The other
    arrays mean nothing there.
    """

    _kind = "rollout"
    _trainer: _native.Model
    _rust: _native.Rollout
    _params: Settings
    #: The arrays that were handed out since the last step, and what the model has of each.
    _arrays: dict[str, Any]
    _sent: dict[str, Any]
    #: Whether the advantages and returns are a script's own, and so do not follow the rewards.
    _has_own_estimates = False
    #: Whether a script has asked for it, so that updates must wait for its callbacks.
    _is_watched = False
    #: Where SB3 would be: at the "start" of a rollout, in a "step" that it has not added, or after.
    _phase = ""
    #: While a full rollout waits: its last step if `on_rollout_end` is still to come, else nothing.
    _waiting: dict[str, Any] | None = None

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        raise TypeError(
            "a RolloutBuffer is part of a model, as its `rollout_buffer`; for a learner of your own, "
            "use tolman.buffers.EpisodicReplayBuffer"
        )

    @classmethod
    def _of(cls, trainer: Any, settings: Settings) -> Self:
        buffer = cls.__new__(cls)
        buffer._trainer, buffer._rust = trainer, trainer.rollout()
        buffer._arrays, buffer._sent = {}, {}
        buffer._follow(settings)
        return buffer

    def _follow(self, settings: Settings) -> None:
        self._params = settings["params"] | {"n_envs": self._trainer.n_envs}

    @property
    def buffer_size(self) -> int:
        """The steps of each environment in a rollout."""
        return int(self._params["n_steps"])

    @property
    def n_envs(self) -> int:
        """How many environments there are."""
        return int(self._params["n_envs"])

    @property
    def gamma(self) -> float:
        """The discount."""
        return float(self._params["gamma"])

    @property
    def gae_lambda(self) -> float:
        """GAE's trade of bias against variance."""
        name = "gae_lambda" if "gae_lambda" in self._params else "q_lambda"
        return float(self._params.get(name, 1))

    @property
    def pos(self) -> int:
        """How many steps it has. In `_on_step` that leaves the present one out, and so is its index."""
        steps, is_open = self._rust.progress()
        return 0 if self._phase == "start" and not is_open else steps - (self._phase == "step")

    @property
    def full(self) -> bool:
        """Whether `pos` has reached the end."""
        return self.pos == self.buffer_size

    def size(self) -> int:
        """The same as `pos`."""
        return self.pos

    def compute_returns_and_advantage(self, last_values: Any = None, dones: Any = None) -> None:
        """Estimates both anew from `rewards`. Without `last_values`, the critic gives those."""
        if "vtrace" in self._params:
            raise ValueError(
                "this would estimate by GAE, and the model does by V-trace: a change to `rewards` "
                "counts without it"
            )
        self._expect_open("advantages")
        self._send_changes(is_final=False)
        if last_values is not None:
            last_values = np.ravel(to_numpy(last_values)) * (
                1 - np.asarray(0 if dones is None else dones, float)
            )
        self._rust.estimate(last_values, self.gamma, self.gae_lambda)
        self._has_own_estimates = True
        self._fetch_estimates()

    def _fetch_estimates(self) -> None:
        for name in self._sent.keys() & _ESTIMATES:
            self._arrays[name][:] = self._sent[name][:] = self._column(name)

    def get(self, batch_size: int | None = None) -> Iterator[RolloutBufferSamples]:
        """Its steps as minibatches of tensors, in an order from NumPy's global generator."""
        names = ("observations", "actions", "values", "log_probs", "advantages", "returns")
        order = np.random.permutation(np.flatnonzero(self.fillers == 0))

        def rows_of(array: Any, rows: Any) -> Any:
            if isinstance(array, dict):
                return {key: rows_of(part, rows) for key, part in array.items()}
            return np.asarray(array).reshape(self.buffer_size * self.n_envs, *array.shape[2:])[rows]

        for rows in np.split(order, range(0, len(order), batch_size or len(order))[1:]):
            parts = (rows_of(getattr(self, name), rows) for name in names)
            yield RolloutBufferSamples(*(obs_as_tensor(part, "cpu") for part in parts))

    def __getattr__(self, name: str) -> Any:
        if name not in _ARRAYS:
            raise AttributeError(
                f"a rollout buffer has no {name!r}, as collecting is in Rust: it has {', '.join(_ARRAYS)}"
            )
        steps, is_open = self._rust.progress()
        if name in _ESTIMATES:
            self._send_changes()
        for one in (
            (_ESTIMATES if name in _ESTIMATES else [name]) if name not in self._arrays else ()
        ):
            array = self._arrays[one] = self._column(one)
            if is_open and one in (_WRITABLE if steps == self.buffer_size else ["rewards"]):
                self._sent[one] = array.copy()
            elif isinstance(array, np.ndarray):
                array.flags.writeable = False
        return self._arrays[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        elif name in _WRITABLE:
            self._expect_open(name)
            getattr(self, name)[:] = to_numpy(value)
        else:
            raise AttributeError(
                f"only a rollout buffer's {', '.join(_WRITABLE)} can be set, not {name}"
            )

    def _expect_open(self, name: str) -> None:
        if not self._rust.progress()[1]:
            raise ValueError(
                f"the model has already learned from these {name}: change them in a callback"
            )

    def _column(self, name: str) -> Any:
        axes, policy = (self.buffer_size, self.n_envs), self._trainer.policy()
        observations, actions = policy.spaces()
        if name == "action_masks":
            return self._rust.observations()[MASK].reshape(*axes, -1)
        if name == "observations":

            def shaped(_: str, __: Any, rows: Any) -> Any:
                array = rows.reshape(*axes, *(rows.shape[1:] or (1,)))
                array.flags.writeable = False
                return mark(array, Mark.NORMALIZED if policy.normalizes else None)

            rows = unencoded(observations, self._rust.observations())
            return map_leaves(shaped, bare_space(observations) or observations, rows)
        numbers, rows = self._rust.column(name, 0), self._rust.progress()[0] * self.n_envs
        if name != "actions":
            return np.pad(numbers, (0, axes[0] * axes[1] - len(numbers))).reshape(axes)
        numbers = numbers.reshape(rows, -1) if rows else np.zeros((0, 1), np.float32)
        numbers = (
            np.tanh(numbers) if policy.squashes and isinstance(actions, spaces.Box) else numbers
        )
        return np.pad(numbers, [(0, axes[0] * axes[1] - rows), (0, 0)]).reshape(*axes, -1)

    def _latest(self, name: str) -> Any:
        """A callback's `values` or `log_probs`: a tensor as in SB3, or without PyTorch an array."""
        follows = name == "values" and self._phase != "step"
        numbers = self._rust.column(
            "last_values" if follows else name, max(0, self._rust.progress()[0] - 1)
        )
        numbers = numbers[:, None] if name == "values" else numbers
        return obs_as_tensor(numbers, "cpu") if importlib.util.find_spec("torch") else numbers

    def _send_changes(self, is_final: bool = True) -> None:
        changed = [
            name
            for name, sent in self._sent.items()
            if not np.array_equal(sent, self._arrays[name])
        ]
        if "rewards" in changed:
            self._rust.set_rewards(self.rewards[: self._rust.progress()[0]].ravel())
        if set(changed) & set(_ESTIMATES):
            self._rust.set_estimates(*(self._arrays[name].ravel() for name in _ESTIMATES))
            self._has_own_estimates = True
        for name in changed:
            self._sent[name][:] = self._arrays[name]
        if "rewards" in changed and not self._has_own_estimates:
            self._fetch_estimates()
        elif "rewards" in changed and is_final:
            warnings.warn(
                "this change of rewards does not count, as the advantages and returns are already "
                "the script's own: change the rewards first, or estimate those again",
                stacklevel=2,
            )

    def _note_step(self) -> None:
        """The model has moved on, so a write to an array from before must fail."""
        self._has_own_estimates = False
        if self._arrays:
            for name in self._sent:
                self._arrays[name].flags.writeable = False
            self._arrays, self._sent = {}, {}
        if self._waiting is not None and not self._is_due():
            self._waiting = None

    def _is_due(self) -> bool:
        return self._rust.progress() == (self.buffer_size, True)

    def _saved(self) -> dict[str, str]:
        if self._waiting is None:
            return {}
        step = {name: value for name, value in self._waiting.items() if name != "infos"}
        return {"waiting": _plain_data.dumps(step).decode()}

    def _restore(self, label: Mapping[str, Any]) -> None:
        if "waiting" in label and self._is_due():
            self._waiting = _plain_data.loads(label["waiting"])


class Locals(dict[str, Any]):
    """A callback's `locals`, with the entries that are worked out only when it asks for them."""

    _LAZY = ("values", "log_probs", "rollout_buffer")

    def __init__(self, entries: Mapping[str, Any], buffer: RolloutBuffer) -> None:
        super().__init__(entries)
        self._buffer = buffer

    def __missing__(self, name: str) -> Any:
        if name not in self._LAZY:
            raise KeyError(name)
        self._buffer._is_watched = True
        return self._buffer if name == "rollout_buffer" else self._buffer._latest(name)

    def __contains__(self, name: object) -> bool:
        return name in self._LAZY or super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401 (this is that method)
