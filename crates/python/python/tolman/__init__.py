"""Fast deep reinforcement learning, with the Python API of Stable-Baselines3."""

from . import _names
from ._native import __version__
from ._sweep import SweepResult, tune
from .a2c import A2C
from .acer import ACER
from .appo import APPO
from .ars import ARS
from .bc import BC
from .cem import CEM
from .cma_es import CMAES
from .common.policies import Policy
from .common.utils import get_system_info
from .cql import CQL
from .crossq import CrossQ
from .dataset import Dataset
from .ddpg import DDPG
from .dqn import DQN
from .her import HerReplayBuffer
from .impala import IMPALA
from .iql import IQL
from .iqn import IQN
from .maml import MAML
from .npg import NPG
from .pearl import PEARL
from .ppo import PPO
from .ppo_mask import MaskablePPO
from .ppo_recurrent import RecurrentPPO
from .pqn import PQN
from .qrdqn import QRDQN
from .reps import REPS
from .sac import SAC
from .td3 import TD3
from .td3_bc import TD3BC
from .te_ppo import TEPPO
from .tqc import TQC
from .trpo import TRPO

__all__ = [
    "A2C",
    "ACER",
    "APPO",
    "ARS",
    "BC",
    "CEM",
    "CMAES",
    "CQL",
    "DDPG",
    "DQN",
    "IMPALA",
    "IQL",
    "IQN",
    "MAML",
    "NPG",
    "PEARL",
    "PPO",
    "PQN",
    "QRDQN",
    "REPS",
    "SAC",
    "TD3",
    "TD3BC",
    "TEPPO",
    "TQC",
    "TRPO",
    "CrossQ",
    "Dataset",
    "HerReplayBuffer",
    "MaskablePPO",
    "Policy",
    "RecurrentPPO",
    "SweepResult",
    "__version__",
    "get_system_info",
    "tune",
]

_names.install()
