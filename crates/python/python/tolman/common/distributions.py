"""The distributions that a policy's `get_distribution` returns. They need PyTorch once they are used."""

from collections.abc import Sequence
from typing import Any, Self

from gymnasium import Space, spaces


def sum_independent_dims(tensor: Any) -> Any:
    """The sum over the elements of each action."""
    return tensor.sum(1) if tensor.ndim > 1 else tensor.sum()


def _torch() -> Any:
    import torch

    return torch


class Distribution:
    """A batch of distributions over actions, around PyTorch's in `distribution`."""

    distribution: Any

    def __init__(self, action_dim: Any) -> None:
        self.action_dim = action_dim

    def proba_distribution(self, *parameters: Any) -> Self:
        """Sets the parameters."""
        raise NotImplementedError

    def log_prob(self, actions: Any) -> Any:
        """The log-probability of each row's action."""
        return sum_independent_dims(self.distribution.log_prob(actions.float()))

    def entropy(self) -> Any:
        """Each row's entropy, or None if that has no closed form."""
        return sum_independent_dims(self.distribution.entropy())

    def sample(self) -> Any:
        """Random actions, from PyTorch's generator."""
        return self.distribution.sample()

    def mode(self) -> Any:
        """The most likely actions."""
        return self.distribution.mean

    def get_actions(self, deterministic: bool = False) -> Any:
        """The `mode` or a `sample`."""
        return self.mode() if deterministic else self.sample()


class DiagGaussianDistribution(Distribution):
    """Independent Gaussians. With gSDE, they are what the noise comes to at each observation."""

    def proba_distribution(self, *parameters: Any) -> Self:
        """Sets the means and the logarithms of the standard deviations."""
        means, log_std = parameters
        self.distribution = _torch().distributions.Normal(means, log_std.exp())
        return self


class SquashedDiagGaussianDistribution(DiagGaussianDistribution):
    """The same through `tanh`."""

    def log_prob(self, actions: Any) -> Any:
        """The log-density of actions between -1 and 1."""
        limit = 1 - _torch().finfo(actions.dtype).eps
        slopes = sum_independent_dims((1 - actions**2 + 1e-6).log())
        return super().log_prob(actions.clamp(-limit, limit).atanh()) - slopes

    def entropy(self) -> None:
        """There is no closed form."""

    def sample(self) -> Any:
        """Random actions."""
        return super().sample().tanh()

    def mode(self) -> Any:
        """The squashed means."""
        return super().mode().tanh()


class BernoulliDistribution(Distribution):
    """Independent bits."""

    def proba_distribution(self, *parameters: Any) -> Self:
        """Sets the logits."""
        self.distribution = _torch().distributions.Bernoulli(logits=parameters[0])
        return self

    def mode(self) -> Any:
        """The most likely bits."""
        return self.distribution.probs.round()


class CategoricalDistribution(Distribution):
    """One choice."""

    def proba_distribution(self, *parameters: Any) -> Self:
        """Sets the logits."""
        self.distribution = _torch().distributions.Categorical(logits=parameters[0])
        return self

    def log_prob(self, actions: Any) -> Any:
        """The log-probability of each row's choice."""
        return self.distribution.log_prob(actions)

    def entropy(self) -> Any:
        """Each row's entropy."""
        return self.distribution.entropy()

    def mode(self) -> Any:
        """The most likely choices."""
        return self.distribution.probs.argmax(1)


class MultiCategoricalDistribution(Distribution):
    """Several choices. `distribution` is a list with one for each."""

    action_dim: Sequence[int]

    def proba_distribution(self, *parameters: Any) -> Self:
        """Sets the logits, which lie side by side."""
        parts = parameters[0].split(list(self.action_dim), 1)
        self.distribution = [_torch().distributions.Categorical(logits=part) for part in parts]
        return self

    def log_prob(self, actions: Any) -> Any:
        """The log-probability of each row's choices."""
        pairs = zip(self.distribution, actions.unbind(1), strict=True)
        return sum(one.log_prob(choices) for one, choices in pairs)

    def entropy(self) -> Any:
        """Each row's entropy."""
        return sum(one.entropy() for one in self.distribution)

    def sample(self) -> Any:
        """Random choices."""
        return _torch().stack([one.sample() for one in self.distribution], 1)

    def mode(self) -> Any:
        """The most likely choices."""
        return _torch().stack([one.probs.argmax(1) for one in self.distribution], 1)


def make_proba_distribution(action_space: Space[Any]) -> Distribution:
    """The kind that suits a space, without parameters yet."""
    if isinstance(action_space, spaces.Discrete):
        return CategoricalDistribution(int(action_space.n))
    if isinstance(action_space, spaces.MultiDiscrete):
        return MultiCategoricalDistribution(action_space.nvec.ravel().tolist())
    if isinstance(action_space, spaces.MultiBinary):
        return BernoulliDistribution(spaces.flatdim(action_space))
    if isinstance(action_space, spaces.Box):
        return DiagGaussianDistribution(spaces.flatdim(action_space))
    raise ValueError(
        f"{action_space} has no one distribution: use `probabilities`, `means` and `stds`"
    )
