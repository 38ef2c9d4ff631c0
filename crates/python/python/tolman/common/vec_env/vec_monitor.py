"""Episode statistics for a whole vector environment."""

import os
import time
import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ..monitor import Monitor, ResultsWriter
from ._core import VecEnv, VecEnvObs, VecEnvStepReturn, fillers
from .base_vec_env import VecEnvWrapper, is_vecenv_wrapped
from .vec_normalize import raw_rewards


def has_monitor(env: VecEnv) -> NDArray[np.bool_]:
    """Whether each environment has a `Monitor`, or lies under a `VecMonitor`."""
    return np.full(
        env.num_envs, is_vecenv_wrapped(env, VecMonitor) or env.env_is_wrapped(Monitor), bool
    )


class VecMonitor(VecEnvWrapper):
    """Puts each finished episode's raw return, length and time in `info["episode"]`.

    With `filename` it also writes them to a monitor file. `info_keywords` are further entries to
    copy from the last step's info.
    """

    def __init__(
        self,
        venv: VecEnv,
        filename: str | os.PathLike[str] | None = None,
        info_keywords: Iterable[str] = (),
    ) -> None:
        super().__init__(venv)
        if any(self.venv.env_is_wrapped(Monitor)):
            warnings.warn(
                "the environments already have a Monitor, whose statistics VecMonitor replaces",
                stacklevel=2,
            )
        self.info_keywords, self.t_start = tuple(info_keywords), time.time()
        self.episode_count = 0
        self.episode_returns = np.zeros(self.num_envs)
        self.episode_lengths = np.zeros(self.num_envs, dtype=np.int64)
        self.results_writer = None
        if filename is not None:
            spec = self.get_attr("spec", 0)[0] if self.has_attr("spec") else None
            header = {"t_start": self.t_start, "env_id": str(getattr(spec, "id", None))}
            self.results_writer = ResultsWriter(
                os.fspath(filename), header=header, extra_keys=self.info_keywords
            )

    def reset(self) -> VecEnvObs:
        """Resets the environments, and drops their unfinished episodes."""
        self.episode_returns[:], self.episode_lengths[:] = 0.0, 0
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        """Finishes a step, and records the episodes that it ends."""
        obs, rewards, dones, infos = self.venv.step_wait()
        infos, real = list(infos), ~fillers(infos)
        self.episode_returns += np.where(real, raw_rewards(self.venv, rewards), 0.0)
        self.episode_lengths += real
        for index in np.flatnonzero(dones):
            info = infos[index]
            if missing := [key for key in self.info_keywords if key not in info]:
                raise KeyError(f"info_keywords has {missing}, which an episode's last info lacks")
            episode = {
                "r": float(self.episode_returns[index]),
                "l": int(self.episode_lengths[index]),
                "t": round(time.time() - self.t_start, 6),
                **{key: info[key] for key in self.info_keywords},
            }
            infos[index] = {**info, "episode": episode}
            self.episode_returns[index], self.episode_lengths[index] = 0.0, 0
            self.episode_count += 1
            if self.results_writer is not None:
                self.results_writer.write_row(episode)
        return obs, rewards, dones, infos

    def close(self) -> None:
        """Closes the file and the environments."""
        if self.results_writer is not None:
            self.results_writer.close()
        self.venv.close()
