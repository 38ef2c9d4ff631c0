"""Feature extractors in PyTorch. A model traces one as it is made, and then needs PyTorch no more."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from gymnasium import Space, spaces
from torch import nn

from .. import _names
from .preprocessing import get_flattened_obs_dim, is_image_space


class BaseFeaturesExtractor(nn.Module):  # type: ignore[misc]  # PyTorch's types are not checked
    """The base of a `features_extractor_class`. Its `forward` makes `features_dim` numbers of each row.

    It is given floats: images with their channels first and from 0 to 1, and choices one-hot.
    """

    def __init__(self, observation_space: Space[Any], features_dim: int = 0) -> None:
        super().__init__()
        if not features_dim > 0:
            raise ValueError(f"features_dim is {features_dim}, but must be at least 1")
        self._observation_space, self._features_dim = observation_space, features_dim

    @property
    def features_dim(self) -> int:
        """How many features it makes."""
        return self._features_dim


class FlattenExtractor(BaseFeaturesExtractor):
    """The observation's numbers, in a row."""

    def __init__(self, observation_space: Space[Any]) -> None:
        super().__init__(observation_space, get_flattened_obs_dim(observation_space))

    def forward(self, observations: Any) -> Any:
        """The features of a batch."""
        return observations.flatten(1)


class NatureCNN(BaseFeaturesExtractor):
    """The three convolutions and the dense layer of Mnih and others (2015)."""

    def __init__(
        self, observation_space: spaces.Box, features_dim: int = 512, normalized_image: bool = False
    ) -> None:
        super().__init__(observation_space, features_dim)
        if not is_image_space(observation_space, normalized_image=normalized_image):
            raise ValueError(
                f"{observation_space} is no image; for floats, pass normalized_image=True"
            )
        self.cnn, channels = nn.Sequential(), observation_space.shape[0]
        for filters, kernel, stride in (32, 8, 4), (64, 4, 2), (64, 3, 1):
            self.cnn.extend([nn.Conv2d(channels, filters, kernel, stride), nn.ReLU()])
            channels = filters
        self.cnn.append(nn.Flatten())
        width = self.cnn(torch.zeros(1, *observation_space.shape)).shape[1]
        self.linear = nn.Sequential(nn.Linear(width, features_dim), nn.ReLU())

    def forward(self, observations: Any) -> Any:
        """The features of a batch."""
        return self.linear(self.cnn(observations))


class CombinedExtractor(BaseFeaturesExtractor):
    """A `NatureCNN` on each image of a Dict, beside the numbers of its other parts."""

    def __init__(
        self,
        observation_space: spaces.Dict,
        cnn_output_dim: int = 256,
        normalized_image: bool = False,
    ) -> None:
        parts = {
            key: NatureCNN(part, cnn_output_dim, normalized_image)
            if isinstance(part, spaces.Box)
            and is_image_space(part, normalized_image=normalized_image)
            else FlattenExtractor(part)
            for key, part in observation_space.items()
        }
        super().__init__(observation_space, sum(part.features_dim for part in parts.values()))
        self.extractors = nn.ModuleDict(parts)

    def forward(self, observations: Any) -> Any:
        """The features of a batch."""
        return torch.cat([part(observations[key]) for key, part in self.extractors.items()], 1)


def create_mlp(
    input_dim: int,
    output_dim: int,
    net_arch: Sequence[int],
    activation_fn: Callable[[], Any] = nn.ReLU,
    squash_output: bool = False,
    with_bias: bool = True,
    pre_linear_modules: Sequence[Callable[[int], Any]] | None = None,
    post_linear_modules: Sequence[Callable[[int], Any]] | None = None,
) -> list[Any]:
    """The modules of hidden layers, and of a last one if `output_dim` is above 0.

    `pre_linear_modules` come before every linear layer, and `post_linear_modules` after each hidden
    one. Both are made from a width.
    """

    def linear(inputs: int, outputs: int) -> list[Any]:
        before = [make(inputs) for make in pre_linear_modules or ()]
        return [*before, nn.Linear(inputs, outputs, with_bias)]

    modules: list[Any] = []
    for width in net_arch:
        modules += [*linear(input_dim, width), *(make(width) for make in post_linear_modules or ())]
        modules.append(activation_fn())
        input_dim = width
    if output_dim > 0:
        modules += linear(input_dim, output_dim)
    return [*modules, nn.Tanh()] if squash_output else modules


__getattr__ = partial(_names.attribute, __name__)
