"""A script's own feature extractor in PyTorch, as the encoder of a model."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from . import _native, _tracing
from ._observations import channels_first
from ._settings import Settings
from .common.preprocessing import preprocess_obs
from .common.vec_env._batches import Space, leaves, map_leaves, map_space
from .common.vec_env._core import MASK
from .common.vec_env.vec_action_masks import OBSERVATION, bare_space

_MODULE = "features_extractor."
_ROWS = 8


class Extractor:
    """It is made and traced at once. `saved` has the tensors of a model that had it."""

    def __init__(
        self,
        kind: Any,
        kwargs: Mapping[str, Any],
        space: Space,
        settings: Settings,
        saved: Mapping[str, Any],
    ) -> None:
        if not (isinstance(kind, type) and issubclass(kind, torch.nn.Module)):
            raise TypeError(
                f"features_extractor_class is {kind!r}, but must be a subclass of "
                "tolman.common.torch_layers.BaseFeaturesExtractor"
            )
        self._kind, self._kwargs, self._seed = kind, kwargs, int(settings["seed"])
        self._policy = settings["policy"]
        self._prepared = _native.prepared_space(space, settings["frame_stack"])
        self._within = "" if bare_space(space) is None else OBSERVATION
        self._space = map_space(self._as_given, bare_space(space) or space)
        with torch.random.fork_rng([]):
            self._module = self._make(0)
            self._load(saved)
            self._rows = self._sample()
            paths = [path for path in leaves(self._prepared) if path != MASK]
            fields = [self._whole(path) for path in leaves(self._space)]
            indices = [paths.index(path) if path in paths else None for path in fields]
            self._traced = _tracing.trace(self._module, self._input(), indices)

    @property
    def graph(self) -> list[dict[str, Any]]:
        return self._traced.graph

    @property
    def naming(self) -> dict[str, Any]:
        """What lets the model translate its weights to and from the module's."""
        parameters = [name for name, _ in self._module.named_parameters()]
        extractor = {"arrays": self._traced.arrays, "parameters": parameters}
        return {"class": self._kind.__name__, "extractor": extractor}

    def start(self, trainer: _native.Model, settings: Settings) -> None:
        """Gives each of a model's networks the weights of a module, and checks the actor's output."""
        is_shared = settings["policy"].get("share_features_extractor", False)
        owners = sorted(
            {name.partition(_MODULE)[0] for name in trainer.state_dict() if _MODULE in name}
        )
        orthogonal = settings["policy"].get("ortho_init", False)
        tensors: dict[str, Any] = {}
        with torch.random.fork_rng([]):
            critic = None if is_shared or len(owners) < 2 else self._make(1)
            torch.manual_seed((self._seed + 2) % 2**64)
            for module in (self._module, critic):
                if orthogonal and module is not None:
                    module.apply(_make_orthogonal)
        for owner in owners:
            module = (
                critic
                if critic is not None and owner.startswith(("vf", "critic"))
                else self._module
            )
            tensors |= {owner + _MODULE + name: one for name, one in module.state_dict().items()}
        trainer.load_state_dict({name: one.float().numpy() for name, one in tensors.items()}, False)
        self._check(trainer.policy())

    def _whole(self, path: str) -> str:
        return f"{self._within}.{path}".strip(".")

    def _as_given(self, path: str, leaf: Space) -> Space:
        """A part of the space that SB3 would give the class: stacked, with its channels first."""
        shape = leaves(self._prepared)[self._whole(path)].shape
        if not isinstance(leaf, spaces.Box) or shape is None or shape == leaf.shape:
            return leaf
        bounds = [channels_first(leaf, one) for one in (leaf.low, leaf.high)]
        repeats = np.floor_divide(shape, bounds[0].shape)
        low, high = (np.tile(one, repeats) for one in bounds)
        return spaces.Box(low, high, dtype=leaf.dtype.type)

    def _make(self, number: int) -> Any:
        torch.manual_seed((self._seed + number) % 2**64)
        return self._kind(deepcopy(self._space), **self._kwargs).cpu().eval()

    def _load(self, saved: Mapping[str, Any]) -> None:
        owner = min((name.partition(_MODULE)[0] for name in saved if _MODULE in name), default="")
        own = {
            name.removeprefix(owner + _MODULE): torch.from_numpy(array)
            for name, array in saved.items()
            if name.startswith(owner + _MODULE)
        }
        try:
            if saved:
                self._module.load_state_dict(own)
        except RuntimeError as error:
            raise ValueError(f"{self._kind.__name__} is not what the file had: {error}") from None

    def _input(self) -> Any:
        rows = map_leaves(lambda _, __, rows: torch.tensor(rows), self._space, self._rows)
        return preprocess_obs(rows, self._space, self._policy.get("normalize_images", True))

    def _sample(self) -> Any:
        """Observations that the module takes. Its indices may lie in a Box with wider bounds."""
        space = deepcopy(self._space)
        space.seed(0)
        rows = [space.sample() for _ in range(_ROWS)]
        self._rows = map_leaves(lambda _, __, *parts: np.stack(parts), space, *rows)

        def tame(_: str, leaf: Space, part: Any) -> Any:
            if not isinstance(leaf, spaces.Box):
                return part
            # Bounds such as the greatest float32 say nothing of what is observed.
            noise = np.random.default_rng(0).normal(size=part.shape)
            return np.where(abs(part) > 1e4, noise.clip(leaf.low, leaf.high), part).astype(
                part.dtype
            )

        def bits(_: str, leaf: Space, part: Any) -> Any:
            if not isinstance(leaf, spaces.Box):
                return part
            return (part > 0).clip(leaf.low, leaf.high).astype(part.dtype)

        self._rows = map_leaves(tame, space, self._rows)
        try:
            self._expected()
        except IndexError:
            self._rows = map_leaves(bits, space, self._rows)
            self._expected()
        return self._rows

    def _expected(self) -> Any:
        with _tracing.plain_paths():
            features = self._module(self._input())
        shape = (_ROWS, getattr(self._module, "features_dim", None))
        if getattr(features, "shape", None) != shape:
            raise ValueError(
                f"{self._kind.__name__} must make features of the shape {shape} of {_ROWS} "
                f"observations, as its features_dim says, but makes {getattr(features, 'shape', features)}"
            )
        return features.detach().numpy()

    def _check(self, policy: _native.Policy) -> None:
        rows = map_leaves(lambda _, __, rows: torch.tensor(rows), self._space, self._rows)
        given: dict[str, Any] = {}
        encoded = preprocess_obs(rows, self._space, normalize_images=False)
        map_leaves(
            lambda path, _, part: given.update({self._whole(path): part}), self._space, encoded
        )

        def part(path: str, leaf: Space) -> Any:
            shape = (_ROWS, *(leaf.shape or ()))
            return (
                np.ones(shape, leaf.dtype) if path == MASK else given[path].numpy().reshape(shape)
            )

        expected = self._expected()
        found = policy.result_of(len(self.graph) - 1, map_leaves(part, self._prepared))
        is_usable = np.isfinite(expected).all(1)
        expected, found = expected[is_usable], found.reshape(_ROWS, -1)[is_usable]
        if not is_usable.any():
            raise ValueError(f"{self._kind.__name__} makes NaN of random observations")
        difference = np.abs(found - expected).max()
        if not difference <= 1e-4 * max(1.0, np.abs(expected).max()):
            raise ValueError(
                f"{self._kind.__name__}'s features differ from those of its trace by {difference:.2g}. "
                "They must follow from one observation and the weights alone, and not from other "
                "rows of a batch, earlier calls or whether the module is training"
            )


def _make_orthogonal(module: Any) -> None:
    """As SB3's on-policy algorithms do, but for what is frozen."""
    if isinstance(module, torch.nn.Linear | torch.nn.Conv2d) and module.weight.requires_grad:
        torch.nn.init.orthogonal_(module.weight, math.sqrt(2))
        if module.bias is not None:
            torch.nn.init.zeros_(module.bias)
