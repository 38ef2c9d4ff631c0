"""Records tiny Stable-Baselines3 models and their actions, for the tests of tolman-import.

The 1.x models come from a second run of this script, with SB3 1.7, `gym` and NumPy 1 installed
into a temporary folder; those need Python 3.11.
Run with `scripts/python scripts/record_sb3_zips.py`.
"""

import base64
import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch
from sb3_fixtures import numbers, write_fixture
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

IS_OLD = sb3.__version__.startswith("1.")
OLD_PACKAGES = "stable_baselines3==1.7.0 gym==0.23.1 gym_notices numpy==1.26.4 pandas==2.1.4 pytz"
gym: Any = __import__("gym" if IS_OLD else "gymnasium")
spaces = gym.spaces

FIXTURES = Path(__file__).parent.parent / "crates/import/tests/import/fixtures"
OBSERVATIONS = 12
VECTOR = spaces.Box(-2, 2, (3,))
TORQUES = spaces.Box(np.array([-2, 0], np.float32), np.array([2, 3], np.float32))
CHOICE = spaces.Discrete(3)
# Not in sorted order, which is Tolman's.
FIELDS = spaces.Dict(
    OrderedDict(
        speed=spaces.Box(2, 9, (2,), np.float64),
        gear=spaces.Discrete(3),
        lamps=spaces.MultiBinary(2),
        angle=spaces.Box(-5, 1, (2, 2)),
        dials=spaces.MultiDiscrete([2, 3]),
        count=spaces.Box(-3, 3, (1,), np.int16),
    )
)
SDE = {"use_sde": True, "sde_sample_freq": 4}
Tensors = dict[str, torch.Tensor]
cases: dict[str, Any] = {}


class Noise(gym.Env[Any, Any]):
    """Random observations, and a reward for large actions."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        observation_space.seed(0)

    def reset(self, **_: Any) -> Any:
        obs = self.observation_space.sample()
        return obs if IS_OLD else (obs, {})

    def step(self, action: Any) -> Any:
        endings = (False,) if IS_OLD else (False, False)
        return self.observation_space.sample(), float(np.sum(action)), *endings, {}


def build(
    algo: Any,
    observations: Any = VECTOR,
    actions: Any = TORQUES,
    policy: Any = None,
    normalize: dict[str, Any] | None = None,
    settings: dict[str, Any] | None = None,
    **policy_kwargs: Any,
) -> Any:
    env: Any = DummyVecEnv([lambda: Noise(observations, actions)])
    if normalize is not None:
        env = VecNormalize(env, **normalize)
    policy = policy or (
        "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    )
    if algo.__name__ in ("PPO", "TRPO", "RecurrentPPO"):
        brief = {"n_steps": 16, "batch_size": 16}
    elif algo.__name__ == "A2C":
        brief = {"n_steps": 16}
    else:
        brief = {"buffer_size": 64, "learning_starts": 16, "batch_size": 8, "train_freq": 4}
    policy_kwargs = {"net_arch": [8, 6]} | policy_kwargs
    return algo(policy, env, seed=0, policy_kwargs=policy_kwargs, **brief, **(settings or {}))


def check_portable(content: bytes) -> bytes:
    """Functions are pickled with the path of their file, which must not reach a fixture."""
    assert b".py" not in content and b"site-packages" not in content
    return content


def portable_data(text: bytes) -> bytes:
    """Drops 1.x's schedules, which are functions, and the readable copies of what is pickled."""
    data = {}
    for key, value in json.loads(text).items():
        if isinstance(value, dict) and ":serialized:" in value:
            value = {name: value[name] for name in (":type:", ":serialized:")}
            if value[":type:"] == "<class 'function'>":
                value[":serialized:"] = ""
            check_portable(base64.b64decode(value[":serialized:"]))
        data[key] = value
    return json.dumps(data | {"start_time": 0}).encode()


def save(
    name: str, model: Any, rewrite: Callable[[Tensors], bytes] | None = None, folder: str = ""
) -> None:
    """Saves a model without its optimisers and the description of the system, and compressed."""
    saved = io.BytesIO()
    model.save(saved)
    with zipfile.ZipFile(saved) as whole, zipfile.ZipFile(FIXTURES / f"{name}.zip", "w") as out:
        files = {file: whole.read(file) for file in ("policy.pth", "_stable_baselines3_version")}
        files["data"] = portable_data(whole.read("data"))
        if rewrite:
            files["policy.pth"] = rewrite(model.policy.state_dict())
        for file, content in files.items():
            entry = zipfile.ZipInfo(folder + file)
            out.writestr(entry, check_portable(content), zipfile.ZIP_DEFLATED)


def gaussians(model: Any, obs: Any) -> dict[str, list[float]] | None:
    """The means and standard deviations of the actions, before any clipping or squashing."""
    policy = model.policy
    owner = getattr(policy, "actor", policy)
    if not hasattr(owner, "log_std"):
        return None
    model.predict(obs, deterministic=True)
    normal = owner.action_dist.distribution
    return {"means": numbers(normal.mean), "stds": numbers(normal.stddev)}


def record(name: str, model: Any, **how_to_save: Any) -> None:
    """Trains a model briefly, saves it, and notes what it does."""
    model.learn(32)
    normalizer = model.get_vec_normalize_env()
    model.observation_space.seed(1)
    raw = [model.observation_space.sample() for _ in range(OBSERVATIONS)]
    seen = [normalizer.normalize_obs(obs) for obs in raw] if normalizer else raw
    # So little training leaves a policy that does much the same everywhere, which tests nothing.
    actions: list[list[float]] = []
    while len({tuple(action) for action in actions}) < 3:
        with torch.no_grad():
            for key, weights in model.policy.named_parameters():
                weights += torch.randn_like(weights) * (0.05 if "bias" in key else 0.3)
        actions = [numbers(model.predict(obs, deterministic=True)[0]) for obs in seen]

    save(name, model, **how_to_save)
    if normalizer:
        normalizer.save(FIXTURES / f"{name}.pkl")
        check_portable((FIXTURES / f"{name}.pkl").read_bytes())
    by_key = [obs if isinstance(obs, dict) else {"": obs} for obs in raw]
    cases[name] = {
        "algo": type(model).__name__.lower(),
        "version": sb3.__version__,
        "steps": model.num_timesteps,
        "exploration_rate": getattr(model, "exploration_rate", 0.0),
        "observations": [{key: numbers(x) for key, x in obs.items()} for obs in by_key],
        "actions": actions,
        "first_gaussians": gaussians(model, seen[0]),
    }


def torch_file(tensors: Tensors, **options: Any) -> bytes:
    file = io.BytesIO()
    torch.save(tensors, file, **options)
    return file.getvalue()


def legacy_format(tensors: Tensors) -> bytes:
    """What SB3 wrote with PyTorch before 1.6."""
    return torch_file(tensors, _use_new_zipfile_serialization=False)


def strided_on_cuda(tensors: Tensors) -> bytes:
    """Every tensor as a transposed view into one storage, which is marked as a GPU's."""
    storage = torch.cat([tensor.t().flatten() for tensor in tensors.values()])
    parts = torch.split(storage, [tensor.numel() for tensor in tensors.values()])
    views = {
        name: part.view(tensor.t().shape).t()
        for (name, tensor), part in zip(tensors.items(), parts, strict=True)
    }
    torch.serialization.register_package(0, lambda _: "cuda:0", lambda *_: None)
    file = torch_file(views)
    torch.serialization._package_registry.pop(0)
    assert b"cuda:0" in file
    return file


def record_old() -> None:
    shared = [8, {"pi": [6], "vf": [4]}]
    record("v1_ppo_shared", build(sb3.PPO, actions=CHOICE, net_arch=shared, normalize={}))
    record("v1_a2c_sde", build(sb3.A2C, settings=SDE), rewrite=legacy_format)
    record("v1_sac_dict", build(sb3.SAC, FIELDS, normalize={"norm_obs_keys": ["angle"]}))
    record("v1_dqn", build(sb3.DQN, actions=CHOICE, activation_fn=torch.nn.Tanh))
    record("v1_ddpg", build(sb3.DDPG))
    save("refused_squash", build(sb3.PPO, squash_output=True))


def record_algorithms(contrib: Any) -> None:
    nn = torch.nn
    record("ppo", build(sb3.PPO))
    record("gelu", build(sb3.PPO, activation_fn=nn.GELU))
    record("a2c", build(sb3.A2C, actions=spaces.MultiDiscrete([2, 3]), activation_fn=nn.ELU))
    record("trpo", build(contrib.TRPO, actions=spaces.MultiBinary(3), activation_fn=nn.ReLU))
    record("dqn", build(sb3.DQN, actions=CHOICE, settings={"exploration_final_eps": 0.25}))
    record("qrdqn", build(contrib.QRDQN, actions=CHOICE, n_quantiles=5))
    record("sac", build(sb3.SAC, activation_fn=nn.LeakyReLU))
    record("tqc", build(contrib.TQC, n_quantiles=5))
    record("td3", build(sb3.TD3))
    record("ddpg", build(sb3.DDPG, activation_fn=nn.Tanh))

    # Python writes an infinity in a way that is not JSON.
    record("ppo_sde", build(sb3.PPO, settings=SDE | {"max_grad_norm": float("inf")}))
    options: Any = {"full_std": False, "use_expln": True, "squash_output": True, "log_std_init": 1}
    record("ppo_sde_options", build(sb3.PPO, settings=SDE, **options))
    record("ppo_sde_linear", build(sb3.PPO, FIELDS, settings=SDE, net_arch=[]))
    record("sac_sde", build(sb3.SAC, settings=SDE, clip_mean=0.5))
    record("tqc_sde", build(contrib.TQC, settings=SDE, clip_mean=0.0, n_quantiles=5))


def record_spaces_and_files() -> None:
    normalize = {"norm_obs_keys": ["speed", "angle"], "clip_obs": 1.2, "epsilon": 0.1}
    record("dict", build(sb3.PPO, FIELDS, normalize=normalize))
    record("rewards_only", build(sb3.PPO, normalize={"norm_obs": False}))
    record("td3_normalized", build(sb3.TD3, spaces.Box(5, 9, (3,)), normalize={}))
    record("image", build(sb3.PPO, spaces.Box(0, 255, (4, 5, 1), np.uint8)))
    # Channels-first to SB3, and channels-last to Tolman.
    record("odd_image", build(sb3.PPO, spaces.Box(0, 255, (2, 5, 3), np.uint8)))
    low = np.asfortranarray([[-1.5, -2], [-3, -4]], np.float16)
    record("halves", build(sb3.PPO, spaces.Box(low, -low, dtype=np.float16)))
    record("start", build(sb3.PPO, actions=spaces.Discrete(3, start=-1)))
    record("integer_actions", build(sb3.PPO, spaces.Discrete(4), spaces.Box(-3, 3, (2,), np.int64)))
    record("repacked", build(sb3.PPO), rewrite=strided_on_cuda, folder="agent/")


def record_refused() -> None:
    class OwnPolicy(ActorCriticPolicy):
        pass

    class OwnExtractor(FlattenExtractor):
        pass

    save("refused_policy", build(sb3.PPO, policy=OwnPolicy))
    save("refused_extractor", build(sb3.PPO, features_extractor_class=OwnExtractor))
    save("refused_activation", build(sb3.PPO, activation_fn=torch.nn.Softplus))
    normed = build(sb3.PPO)
    normed.policy.mlp_extractor.policy_net[1] = torch.nn.LayerNorm(8)
    save("refused_tensor", normed)


def run_old() -> None:
    with tempfile.TemporaryDirectory() as folder:
        install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
        subprocess.run([sys.executable, *install, *OLD_PACKAGES.split()], check=True)
        subprocess.run(
            [sys.executable, __file__], env=os.environ | {"PYTHONPATH": folder}, check=True
        )


def main() -> None:
    torch.set_num_threads(1)
    if IS_OLD:
        record_old()
    else:
        import sb3_contrib

        record_algorithms(sb3_contrib)
        record_spaces_and_files()
        record_refused()
        run_old()
    write_fixture(str(FIXTURES / f"v{sb3.__version__[0]}"), cases)


if __name__ == "__main__":
    main()
