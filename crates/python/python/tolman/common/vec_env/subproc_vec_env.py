"""Environments that run in other processes."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

import gymnasium
import numpy as np

from ... import _native
from ._batches import Space, split_actions
from ._core import Info, VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
from ._episode import is_stock
from ._processes import Processes, Request, WorkerDied, WorkerError
from ._shared_batch import SharedBatch
from .dummy_vec_env import DummyVecEnv, Env, check_factories, common_spaces


class SubprocVecEnv(VecEnv):
    """Steps the environments that `env_fns` make, in parallel.

    Gymnasium's own simulators and Atari games share a process for each core. Any other environment
    may wait for something, or keep global state, so it gets a process of its own. With `processes`,
    all are divided among that many. With `with_main`, the calling process is the first of them,
    which is faster, and its environments step in `step_wait`.

    `start_method` is one of `multiprocessing`'s: by default "forkserver" where there is one, else
    "spawn". Both need the script's work to be under `if __name__ == "__main__":`.
    """

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Env]],
        start_method: str | None = None,
        *,
        processes: int | None = None,
        with_main: bool = False,
    ) -> None:
        factories = check_factories(env_fns)
        if processes is not None and not (isinstance(processes, int) and processes >= 1):
            raise ValueError(f"processes must be a whole number from 1, but is {processes!r}")
        self._processes = Processes(start_method)
        #: The environments that each worker has, in their order.
        self._shares: dict[int, slice] = {}
        SharedBatch.prepare()
        try:
            super().__init__(len(factories), *self._start(factories, processes, with_main))
            self._obs = SharedBatch(self.observation_space, self.num_envs)
            try:
                self._ask_all(lambda _: ("attach", self.num_envs, self._obs.name))
            finally:
                self._obs.unlink()
        except BaseException as error:
            self.close()
            if isinstance(error, WorkerDied):
                raise WorkerError(
                    "a worker process did not start; is the script's work under "
                    '`if __name__ == "__main__":`?'
                ) from error
            raise

    def _start(
        self, factories: list[Callable[[], Env]], processes: int | None, with_main: bool
    ) -> tuple[Space, Space]:
        count = min(processes or _native.cores(), len(factories))
        shares = list(pairwise(len(factories) * part // count for part in range(count + 1)))
        started: list[tuple[int, int, int, tuple[Space, Space]]] = []
        while shares:
            targets = [_Share(first, factories[first:end]) for first, end in shares]
            workers = [self._processes.keep(targets.pop(0))] if with_main and not started else []
            workers += self._processes.start(targets, not started and count <= _native.cores())
            replies = self._processes.ask(dict.fromkeys(workers, ("start", processes is None)))
            left: list[int] = []
            for worker, (first, end), (made, spaces) in zip(workers, shares, replies, strict=True):
                started.append((first, made, worker, spaces))
                left += range(first + made, end)
            shares = [(index, index + 1) for index in left]
        pairs = []
        for first, made, worker, spaces in sorted(started):
            self._shares[worker] = slice(first, first + made)
            pairs += [spaces] * made
        return common_spaces(pairs)

    def reset(self) -> VecEnvObs:
        """Starts an episode in every environment, and returns the first observations."""
        self._moves += 1
        if self._processes.asked:
            self._processes.receive()  # the step that Ctrl-C cut off
        seeds, options = self._take_starts()
        self.reset_infos = self._ask_all(lambda own: ("restart", seeds[own], options[own]))
        return self._obs.read()

    def step_async(self, actions: Any) -> None:
        """Sends each worker its actions."""
        each = split_actions(self.action_space, actions, self.num_envs)
        # One array is quicker to send than its rows.
        rows = actions if isinstance(actions, np.ndarray) else each
        self._processes.send({one: ("advance", rows[own]) for one, own in self._shares.items()})

    def step_wait(self) -> VecEnvStepReturn:
        """Waits for every worker's step."""
        if not self._processes.asked:
            raise WorkerError("no step is under way; call step_async first")
        self._moves += 1
        rows = [row for reply in self._processes.receive() for row in reply]
        rewards, dones, infos, reset_infos = zip(*rows, strict=True)
        for index, done in enumerate(dones):
            if done:
                self.reset_infos[index] = reset_infos[index]
        return self._obs.read(), np.array(rewards), np.array(dones), list(infos)

    def has_attr(self, attr_name: str) -> bool:
        """Whether every environment has an attribute, which itself stays in the worker."""
        return all(self.env_method("has_wrapper_attr", attr_name))

    def close(self) -> None:
        """Closes the environments and ends their processes."""
        self._processes.close()

    def _apply(self, function: Callable[[Any], Any], indices: VecEnvIndices) -> list[Any]:
        chosen = self._get_indices(indices)
        asked = {
            worker: among
            for worker, own in self._shares.items()
            if (
                among := [index for index in dict.fromkeys(chosen) if own.start <= index < own.stop]
            )
        }
        replies = self._processes.ask({one: ("apply", function, asked[one]) for one in asked})
        results = {index: result for reply in replies for index, result in reply}
        return [results[index] for index in chosen]

    def _save_episodes(self) -> list[Any]:
        return self._ask_all(lambda _: ("save",))

    def _restore_episodes(self, saved: list[Any]) -> None:
        self._moves += 1
        self._ask_all(lambda own: ("restore", saved[own]))
        self._take_starts()

    def _ask_all(self, request: Callable[[slice], Request]) -> list[Any]:
        """Joins the lists with which the workers answer for their environments."""
        replies = self._processes.ask({one: request(own) for one, own in self._shares.items()})
        return [item for reply in replies for item in reply or ()]


class _Share:
    """Neighbouring environments, in their worker's process."""

    def __init__(self, first: int, factories: list[Callable[[], Env]]) -> None:
        self._first, self._factories = first, factories
        self._made: list[Env] = []

    def __str__(self) -> str:
        last = self._first + len(self._factories) - 1
        is_alone = last == self._first
        return f"environment {last}" if is_alone else f"one of environments {self._first} to {last}"

    def start(self, only_stock_shares: bool) -> tuple[int, tuple[Space, Space]]:
        """Makes as many as may share the process."""
        for make in self._factories:
            self._made.append(env := make())
            if only_stock_shares and not (isinstance(env, gymnasium.Env) and is_stock(env)):
                break
        del self._factories[len(self._made) :]
        self._envs = DummyVecEnv([partial(_same, env) for env in self._made])
        self._envs._first = self._first
        return len(self._made), (self._envs.observation_space, self._envs.action_space)

    def attach(self, rows: int, name: str) -> None:
        self._obs = SharedBatch(self._envs.observation_space, rows, name)

    def restart(self, seeds: list[int | None], options: list[Info]) -> list[Info]:
        self._envs._seeds, self._envs._options = seeds, options
        self._obs.write(self._first, self._envs.reset())
        return self._envs.reset_infos

    def advance(self, actions: Any) -> list[tuple[float, bool, Info, Info | None]]:
        obs, rewards, dones, infos = self._envs.step(actions)
        self._obs.write(self._first, obs)
        rows = zip(rewards.tolist(), dones.tolist(), infos, self._envs.reset_infos, strict=True)
        return [(reward, done, info, new if done else None) for reward, done, info, new in rows]

    def apply(self, function: Callable[[Env], Any], indices: list[int]) -> list[tuple[int, Any]]:
        return [(index, function(self._made[index - self._first])) for index in indices]

    def save(self) -> list[Any]:
        return self._envs._save_episodes()

    def restore(self, saved: list[Any]) -> None:
        self._envs._restore_episodes(saved)

    def close(self) -> None:
        for env in self._made:
            if isinstance(env, gymnasium.Env):
                env.close()


def _same(env: Env) -> Env:
    return env
