"""The methods of Stable-Baselines3's policies, on tensors. Each needs PyTorch only when it is called."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space, spaces

from . import _native
from ._asking import Asking, Context
from ._attributes import INSTEAD_OF_POLICYS, NETWORKS
from ._observations import unencoded
from ._tensor_order import in_sb3s_order, is_parameter
from .common import distributions
from .common.utils import obs_as_tensor

_SOFT_ACTORS = ("sac", "tqc", "crossq", "droq")
_OFF_POLICY_ACTORS = (*_SOFT_ACTORS, "td3", "ddpg")
# The other algorithms that have no V(s) to give beside an action.
_ONLY_ACTING = ("acer", "maml", "pearl")


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` did not find, and did not know."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def to_numpy(value: Any) -> Any:
    """A tensor, or a dict of them, as arrays. Anything else stays as it is."""
    if isinstance(value, Mapping):
        return {key: to_numpy(part) for key, part in value.items()}
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    if torch.jit.is_tracing() or torch.compiler.is_compiling() or torch.compiler.is_exporting():
        raise RuntimeError(
            "PyTorch cannot trace a network that is in Rust: use `policy.export_onnx`"
        )
    return value.detach().cpu().numpy()


def arrays_of(state_dict: Mapping[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(to_numpy(one), np.float32) for name, one in state_dict.items()}


def _tensor(array: Any, *axes: int) -> Any:
    return obs_as_tensor(np.reshape(array, axes), "cpu")


class Weights:
    """The weights under one of SB3's modules, such as "actor.", with its names and layouts."""

    _trainer: Callable[[], _native.Model] | None
    _prefix = ""

    def state_dict(self) -> dict[str, Any]:
        """Copies of them, as tensors."""
        arrays = self._arrays()
        tensors = obs_as_tensor(arrays, "cpu")
        # A module that is shared has several names for one tensor.
        for name in tensors:
            first = name.removeprefix("pi_").removeprefix("vf_" if self._shares_extractor() else "")
            tensors[name] = tensors.get(first, tensors[name])
        return dict(tensors)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Replaces them with tensors or arrays. Unless it is `strict`, any may be missing or extra."""
        own, given = self._arrays().keys(), arrays_of(state_dict)
        unknown = sorted(given.keys() - own)
        kept = {name: one for name, one in given.items() if strict or name in own}
        if strict and self._prefix and own - given.keys():
            raise ValueError(
                f"{sorted(own - given.keys())} are missing; pass strict=False to keep them"
            )
        whole = {self._prefix + name: one for name, one in kept.items()}
        self._model().load_state_dict(whole, strict and not self._prefix)
        return IncompatibleKeys(sorted(own - given.keys()), unknown)

    def named_parameters(self) -> Iterator[tuple[str, Any]]:
        """Each tensor once, as a copy that refuses to be changed."""
        from ._read_only_tensor import ReadOnlyTensor

        seen, labels = set(), self._model().policy().labels
        for name, tensor in self.state_dict().items():
            if id(tensor) not in seen and is_parameter(name, labels):
                seen.add(id(tensor))
                yield name, tensor.as_subclass(ReadOnlyTensor)

    def parameters(self) -> Iterator[Any]:
        """The same without their names."""
        return (tensor for _, tensor in self.named_parameters())

    def parameters_to_vector(self) -> Any:
        """Those in one NumPy array."""
        return np.concatenate([to_numpy(one).ravel() for one in self.parameters()])

    def load_from_vector(self, vector: Any) -> None:
        """The reverse of `parameters_to_vector`."""
        own, numbers = dict(self.named_parameters()), np.ravel(to_numpy(vector))
        ends = np.cumsum([one.numel() for one in own.values()])
        if len(numbers) != ends[-1]:
            raise ValueError(f"the vector must have {ends[-1]} numbers, not {len(numbers)}")
        parts = zip(own.items(), np.split(numbers, ends[:-1]), strict=True)
        self.load_state_dict({name: part.reshape(one.shape) for (name, one), part in parts}, False)

    def eval(self) -> Self:
        """Does nothing, as questions are always answered without dropout or a batch's statistics."""
        return self

    def set_training_mode(self, mode: bool) -> None:
        """Does nothing either."""

    def _model(self) -> _native.Model:
        if self._trainer is None:
            raise ValueError(
                "only a model's policy has SB3's weights: load a checkpoint, as with PPO.load"
            )
        return self._trainer()

    def _arrays(self) -> dict[str, Any]:
        arrays = self._model().state_dict()
        return {
            name.removeprefix(self._prefix): arrays[name]
            for name in in_sb3s_order(arrays, self._model().policy().labels)
            if name.startswith(self._prefix)
        }

    def _shares_extractor(self) -> bool:
        return not any(name.startswith("critic.encoder.") for name in self._model().weights())


class Network(Weights):
    """An `actor`, a `critic` or a `q_net`: call it, or read and write its weights."""

    def __init__(self, policy: "TorchIdioms", name: str, forward: Callable[..., Any]) -> None:
        self._trainer, self._prefix, self.forward = policy._trainer, f"{name}.", forward

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.forward(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this network has no {name!r}: {NETWORKS}")


class TorchIdioms(Asking, Weights):
    """A tensor of observations is a batch as SB3's networks get it: stacked and normalised.

    The results carry no gradient.
    """

    _spaces: tuple[Space[Any], Space[Any]]
    #: Where the tensors are.
    device = "cpu"

    def __getattr__(self, name: str) -> Any:
        if name in ("actor", "critic", "q_net") and (network := self._network(name)):
            return network
        advice = INSTEAD_OF_POLICYS.get(name, NETWORKS)
        raise AttributeError(f"this policy has no attribute {name!r}: {advice}")

    @property
    def squash_output(self) -> bool:
        """Whether its networks' actions lie within ±1, and `unscale_action` gives the environment's."""
        is_continuous = isinstance(self._spaces[1], spaces.Box)
        return self._latest().squashes or (is_continuous and self._network("actor") is not None)

    def _network(self, name: str) -> Network | None:
        algo = self._latest().algo
        if name == "q_net":
            return Network(self, name, self._q_net) if algo in ("dqn", "pqn") else None
        forward = self._act if name == "actor" else self._critic
        return Network(self, name, forward) if algo in _OFF_POLICY_ACTORS else None

    def obs_to_tensor(
        self, observation: Any, *, normalized: bool | None = None
    ) -> tuple[Any, bool]:
        """Such a tensor of an observation as `predict` takes it, and whether that was a batch."""
        policy = self._latest()
        prepared, is_batch = policy.prepare(*self._stack(policy, observation, normalized))
        return obs_as_tensor(unencoded(self._spaces[0], prepared), "cpu"), is_batch

    def get_distribution(self, obs: Any, action_masks: Any = None) -> distributions.Distribution:
        """The distribution of the actions. Its `distribution` is PyTorch's."""
        policy, actions = self._latest(), self._spaces[1]
        if policy.has_memory:
            raise ValueError(
                "a policy with memory answers in NumPy, as in `probabilities(obs, state=state)`"
            )
        thought = self._assess(policy, to_numpy(obs), **_context(action_masks))
        if isinstance(actions, spaces.Box):
            means, stds = (
                _tensor(one, -1, actions.low.size) for one in (thought.means(), thought.stds())
            )
            squashed = distributions.SquashedDiagGaussianDistribution
            kind = squashed if policy.squashes else distributions.DiagGaussianDistribution
            return kind(actions.low.size).proba_distribution(means, stds.log())
        chances = thought.probabilities()
        chances = _tensor(chances, -1, chances.shape[-1])
        logits = chances.logit() if isinstance(actions, spaces.MultiBinary) else chances.log()
        return distributions.make_proba_distribution(actions).proba_distribution(
            logits.clamp(-1e8, 1e8)
        )

    def predict_values(self, obs: Any) -> Any:
        """The critic's values, as a column."""
        return _tensor(self.values(to_numpy(obs), normalized=True), -1, 1)

    def evaluate_actions(
        self, obs: Any, actions: Any, action_masks: Any = None
    ) -> tuple[Any, Any, Any]:
        """The values, the actions' log-probabilities, and the entropy if it has a closed form."""
        distribution = self.get_distribution(obs, action_masks)
        return self.predict_values(obs), distribution.log_prob(actions), distribution.entropy()

    def forward(self, obs: Any, deterministic: bool = False, action_masks: Any = None) -> Any:
        """On-policy the actions, the values and the log-probabilities. Off-policy the actions."""
        if self._network("q_net"):
            return self._q_net(obs).argmax(1)
        if self._network("actor"):
            return self._act(obs, deterministic, action_masks)
        distribution = self.get_distribution(obs, action_masks)
        actions = distribution.get_actions(deterministic)
        if self._latest().algo in _ONLY_ACTING:
            return actions
        return actions, self.predict_values(obs), distribution.log_prob(actions)

    __call__ = forward

    def scale_action(self, action: Any) -> Any:
        """The environment's actions on the scale where their bounds are ±1."""
        low, high = self._bounds()
        return 2 * (action - low) / (high - low) - 1

    def unscale_action(self, scaled_action: Any) -> Any:
        """The reverse of `scale_action`."""
        low, high = self._bounds()
        return low + (scaled_action + 1) / 2 * (high - low)

    def _bounds(self) -> tuple[Any, Any]:
        if not isinstance(actions := self._spaces[1], spaces.Box):
            raise TypeError(f"only a Box of actions has a scale, not {actions}")
        return actions.low, actions.high

    def _q_net(self, obs: Any) -> Any:
        values = self.q_values(to_numpy(obs), normalized=True)
        return _tensor(values, -1, values.shape[-1])

    def _act(self, obs: Any, deterministic: bool = False, action_masks: Any = None) -> Any:
        if self._latest().algo in _SOFT_ACTORS:
            return self.get_distribution(obs, action_masks).get_actions(deterministic)
        means = self.means(to_numpy(obs), normalized=True)
        return _tensor(means, -1, means.shape[-1]).tanh()

    def _critic(self, obs: Any, actions: Any = None) -> Any:
        if not isinstance(self._spaces[1], spaces.Box):
            raise TypeError("these critics value every choice at once: use `model.predict_values`")
        if actions is None:
            raise TypeError("a critic needs actions beside the observations")
        actions = np.reshape(to_numpy(actions), (-1, *self._bounds()[0].shape))
        values = self.q_values(to_numpy(obs), self.unscale_action(actions), normalized=True)
        if self._latest().algo != "tqc":
            return _tensor(values, len(actions), -1).split(1, 1)
        critics = {
            name.split(".")[1] for name in self._model().weights() if name.startswith("critic.qf")
        }
        return _tensor(values, len(actions), len(critics), -1)


def _context(action_masks: Any) -> Context:
    return {"normalized": True, "action_masks": to_numpy(action_masks)}
