"""EnvPool as a vector environment of Stable-Baselines3's, which its documentation points to."""

from typing import Any

import envpool
import numpy as np
from stable_baselines3.common.vec_env import VecEnv


class Pool(VecEnv):
    def __init__(self, name: str, n_envs: int) -> None:
        self.pool = envpool.make_gymnasium(name, num_envs=n_envs, seed=0)
        super().__init__(n_envs, self.pool.observation_space, self.pool.action_space)

    def reset(self) -> Any:
        return self.pool.reset()[0]

    def step_async(self, actions: Any) -> None:
        self.pool.send(actions)

    def step_wait(self) -> Any:
        obs, rewards, terminated, truncated, _ = self.pool.recv()
        infos = [{"TimeLimit.truncated": one} for one in truncated & ~terminated]
        dones = terminated | truncated
        if len(ended := np.flatnonzero(dones).astype(np.int32)):
            for index in ended:
                infos[index]["terminal_observation"] = obs[index].copy()
            obs[ended] = self.pool.reset(ended)[0]
        return obs, rewards, dones, infos

    def close(self) -> None:
        self.pool.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.pool, attr_name)] * self.pool.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * int(self.pool.num_envs)

    def set_attr(self, *arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError

    env_method = set_attr
