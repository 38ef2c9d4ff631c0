"""Vector environments and their wrappers, with Stable-Baselines3's API."""

from . import _sb3_wrappers, pools  # noqa: F401 (they enter their translations and prefixes)
from ._convert import as_vec_env as as_vec_env
from .async_eval import AsyncEval
from .base_vec_env import (
    CloudpickleWrapper,
    VecEnv,
    VecEnvWrapper,
    is_vecenv_wrapped,
    unwrap_vec_wrapper,
)
from .builtin import BuiltinVecEnv
from .dummy_vec_env import DummyVecEnv
from .gymnasium_vec_env import GymnasiumVecEnv
from .ray_vec_env import RayVecEnv
from .subproc_vec_env import SubprocVecEnv
from .vec_check_nan import VecCheckNan
from .vec_extract_dict_obs import VecExtractDictObs
from .vec_frame_stack import VecFrameStack
from .vec_monitor import VecMonitor
from .vec_normalize import VecNormalize, sync_envs_normalization, unwrap_vec_normalize
from .vec_transpose import VecTransposeImage
from .vec_video_recorder import VecVideoRecorder

__all__ = [
    "AsyncEval",
    "BuiltinVecEnv",
    "CloudpickleWrapper",
    "DummyVecEnv",
    "GymnasiumVecEnv",
    "RayVecEnv",
    "SubprocVecEnv",
    "VecCheckNan",
    "VecEnv",
    "VecEnvWrapper",
    "VecExtractDictObs",
    "VecFrameStack",
    "VecMonitor",
    "VecNormalize",
    "VecTransposeImage",
    "VecVideoRecorder",
    "is_vecenv_wrapped",
    "sync_envs_normalization",
    "unwrap_vec_normalize",
    "unwrap_vec_wrapper",
]
