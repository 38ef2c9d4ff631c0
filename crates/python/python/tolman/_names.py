"""The paths and names of Stable-Baselines3 and sb3-contrib that have no file or definition here.

Each is another name for something of ours, or an ImportError that says what to use. It is no
AttributeError, because `from module import name` would replace that message with its own.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# In the tables, a path leaves out "tolman.", and a key may list several names.

#: The packages whose algorithm SB3 defines in a module of the same name, such as `dqn.dqn`.
_ALGORITHMS = (
    "a2c",
    "ars",
    "crossq",
    "ddpg",
    "dqn",
    "ppo",
    "ppo_mask",
    "ppo_recurrent",
    "qrdqn",
    "sac",
    "td3",
    "tqc",
    "trpo",
)

#: By module, further names for what it holds.
_ALIASES = {
    "common.policies": {
        "BasePolicy": "Policy",
        "ActorCriticPolicy": "MlpPolicy",
        "ActorCriticCnnPolicy": "CnnPolicy",
        "MultiInputActorCriticPolicy": "MultiInputPolicy",
    },
    "common.buffers": {"DictRolloutBuffer": "RolloutBuffer"},
    "crossq.policies": {"CrossQPolicy": "MlpPolicy"},
    "common.utils": {
        "is_vectorized_box_observation is_vectorized_discrete_observation "
        "is_vectorized_multidiscrete_observation is_vectorized_multibinary_observation "
        "is_vectorized_dict_observation": "is_vectorized_observation"
    },
    **{
        f"{name}.policies": {f"{name.upper()}Policy": "MlpPolicy"}
        for name in ("dqn", "qrdqn", "sac", "td3", "tqc")
    },
}

_NETWORKS = "the networks are in Rust; shape them with policy_kwargs, or a features_extractor_class"
_LEARNER = "learning is in Rust; steer it with the model's arguments and with callbacks"
_STACKS = "use VecFrameStack"

#: By module, what to use in place of each name.
_MISSING_NAMES = {
    "": {
        "HER": "give an off-policy algorithm replay_buffer_class=HerReplayBuffer",
    },
    "common.base_class": {"maybe_make_env": "give the model an environment's id, or use gym.make"},
    "common.buffers": {
        "BaseBuffer": "use ReplayBuffer, or a class of tolman.buffers",
        "NStepReplayBuffer": "give n_steps to the model, or to tolman.buffers.ReplayBuffer",
    },
    "common.maskable.utils": {"EXPECTED_METHOD_NAME": 'write "action_masks"'},
    "common.policies": {"BaseModel ContinuousCritic": _NETWORKS},
    "common.torch_layers": {
        "MlpExtractor get_actor_critic_arch": _NETWORKS,
        "BatchRenorm BatchRenorm1d": "use torch.nn.BatchNorm1d, or batch_renorm in policy_kwargs",
    },
    "common.distributions": {
        "StateDependentNoiseDistribution TanhBijector": "give the model use_sde=True",
        "kl_divergence": "use torch.distributions.kl_divergence on each one's `distribution`",
    },
    "common.type_aliases": {"RolloutReturn": _LEARNER},
    "common.utils": {
        "should_collect_more_steps": "set the model's train_freq",
        "quantile_huber_loss": "the loss is in Rust; use QRDQN or TQC",
        "conjugate_gradient_solver flat_grad": "the solver is in Rust; use TRPO or NPG",
    },
    "common.vec_env": {"StackedObservations": _STACKS},
    "crossq.policies": {"Actor CrossQCritic LOG_STD_MAX LOG_STD_MIN": _NETWORKS},
    "dqn.policies": {"QNetwork": _NETWORKS},
    "qrdqn.policies": {"QuantileNetwork": _NETWORKS},
    "sac.policies": {"Actor LOG_STD_MAX LOG_STD_MIN": _NETWORKS},
    "td3.policies": {"Actor": _NETWORKS},
    "tqc.policies": {"Actor Critic LOG_STD_MAX LOG_STD_MIN": _NETWORKS},
}

#: What to use in place of each module.
_MISSING_MODULES = {
    "common.maskable.buffers common.recurrent.buffers": _LEARNER,
    "common.maskable.distributions": "MaskablePPO applies masks itself; give `predict` action_masks",
    "common.recurrent.type_aliases": "a policy's state is the tuple that `predict` returns",
    "common.safe_globals": "Tolman's files hold no pickle, so there is nothing to allow",
    "common.save_util": (
        "use the `save` and `load` of a model, a policy or a buffer, and `get_parameters` for weights"
    ),
    "common.vec_env.patch_gym": "a model or a DummyVecEnv takes the environment as it is",
    "common.vec_env.stacked_observations": _STACKS,
    "common.vec_env.util": "use create_empty_array and concatenate of gymnasium.vector.utils",
}


def install() -> None:
    """Makes the tables work. A real module or definition always comes first."""
    sys.meta_path.append(_Finder())
    # That module imports PyTorch, so it asks for its own missing names.
    for path in {"common", *_ALGORITHMS, *_ALIASES, *_MISSING_NAMES} - {"common.torch_layers"}:
        module = import_module(_full(path))
        for name, ours in _by_name(_ALIASES.get(path, {})).items():
            vars(module).setdefault(name, getattr(module, ours))
        vars(module).setdefault("__getattr__", partial(attribute, module.__name__))


def attribute(module_name: str, name: str) -> Any:
    """What a module answers for a name that it does not define."""
    module, path = sys.modules[module_name], f"{module_name}.{name}"
    missing = _by_name(_MISSING_NAMES.get(module_name.removeprefix("tolman").lstrip("."), {}))
    if name in missing:
        raise _absent(path, missing[name])
    # Importing SB3 loads most of its modules, so scripts reach them as attributes.
    is_public = name.isidentifier() and not name.startswith("_")
    if is_public and hasattr(module, "__path__") and find_spec(path):
        return import_module(path)
    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")


class _Finder(MetaPathFinder, Loader):
    """Supplies the modules that have no file."""

    def __init__(self) -> None:
        self._algorithms = {_full(f"{name}.{name}") for name in _ALGORITHMS}
        self._missing = {_full(path): why for path, why in _by_name(_MISSING_MODULES).items()}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_ours = fullname in self._algorithms or fullname in self._missing
        return ModuleSpec(fullname, self) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self._missing:
            raise _absent(module.__name__, self._missing[module.__name__])
        package = import_module(module.__name__.rpartition(".")[0])
        vars(module).update({name: getattr(package, name) for name in package.__all__})


def _absent(path: str, instead: str) -> ImportError:
    return ImportError(f"there is no {path}: {instead}")


def _full(path: str) -> str:
    return f"tolman.{path}".rstrip(".")


def _by_name(table: dict[str, str]) -> dict[str, str]:
    return {name: value for names, value in table.items() for name in names.split()}
