"""Fast deep reinforcement learning, with the Python API of Stable-Baselines3."""

from . import _names
from ._native import __version__
from ._sweep import SweepResult, tune
from .a2c import A2C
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
from .iql import IQL
from .npg import NPG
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
    "ARS",
    "BC",
    "CEM",
    "CMAES",
    "CQL",
    "DDPG",
    "DQN",
    "IQL",
    "NPG",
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
