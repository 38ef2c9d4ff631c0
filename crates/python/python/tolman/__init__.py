"""Fast deep reinforcement learning, with the Python API of Stable-Baselines3."""

from ._native import __version__
from .a2c import A2C
from .common.policies import Policy
from .common.utils import get_system_info
from .ddpg import DDPG
from .dqn import DQN
from .her import HerReplayBuffer
from .ppo import PPO
from .ppo_mask import MaskablePPO
from .ppo_recurrent import RecurrentPPO
from .qrdqn import QRDQN
from .sac import SAC
from .td3 import TD3
from .tqc import TQC

__all__ = [
    "A2C",
    "DDPG",
    "DQN",
    "PPO",
    "QRDQN",
    "SAC",
    "TD3",
    "TQC",
    "HerReplayBuffer",
    "MaskablePPO",
    "Policy",
    "RecurrentPPO",
    "__version__",
    "get_system_info",
]
