"""Environments that each run in a process of their own."""

import multiprocessing
import pickle
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv
from gymnasium.vector.utils import CloudpickleWrapper

from ._batches import split_actions
from ._core import Info, VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
from .dummy_vec_env import (
    DummyVecEnv,
    Env,
    Row,
    check_factories,
    common_spaces,
    gather_obs,
    gather_step,
)


class WorkerError(RuntimeError):
    """A failure in a worker. As the cause of another error, it holds that one's traceback."""


class SubprocVecEnv(VecEnv):
    """Steps the environments that `env_fns` make, in parallel.

    `start_method` is one of `multiprocessing`'s: by default "forkserver" where there is one, else
    "spawn". Both need the script's work to be under `if __name__ == "__main__":`.
    """

    def __init__(
        self, env_fns: Iterable[Callable[[], Env]], start_method: str | None = None
    ) -> None:
        workers = [partial(_Worker, make) for make in check_factories(env_fns)]
        if start_method is None:
            # A plain fork would copy the learner's locks without their threads.
            has_server = "forkserver" in multiprocessing.get_all_start_methods()
            start_method = "forkserver" if has_server else "spawn"
        try:
            self._vector = AsyncVectorEnv(
                workers, shared_memory=False, copy=False, context=start_method
            )
        except (EOFError, ConnectionError) as error:
            raise WorkerError(
                "a worker process did not start; is the script's work under "
                '`if __name__ == "__main__":`?'
            ) from error
        self.num_envs, self._waiting = len(workers), False
        try:
            pairs = self._ask({index: ("start",) for index in range(self.num_envs)})
            super().__init__(self.num_envs, *common_spaces(pairs))
        except BaseException:
            self.close()
            raise

    def reset(self) -> VecEnvObs:
        """Starts an episode in every environment, and returns the first observations."""
        self._moves += 1
        if self._waiting:
            self._receive()  # the step that Ctrl-C cut off
        starts = enumerate(zip(*self._take_starts(), strict=True))
        replies = self._ask({index: ("restart", *start) for index, start in starts})
        self.reset_infos = [info for _, info in replies]
        return gather_obs(self, (obs for obs, _ in replies))

    def step_async(self, actions: Any) -> None:
        """Sends each worker its action."""
        each = split_actions(self.action_space, actions, self.num_envs)
        self._send({index: ("advance", action) for index, action in enumerate(each)})

    def step_wait(self) -> VecEnvStepReturn:
        """Waits for every worker's step."""
        self._moves += 1
        replies = self._receive()
        for index, (_, info) in enumerate(replies):
            if info is not None:
                self.reset_infos[index] = info
        return gather_step(self, (row for row, _ in replies))

    def has_attr(self, attr_name: str) -> bool:
        """Whether every environment has an attribute, which itself stays in the worker."""
        return all(self.env_method("has_wrapper_attr", attr_name))

    def close(self) -> None:
        """Closes the environments and ends their processes."""
        if self._waiting:
            self._abandon()
        self._vector.close()

    def _apply(self, function: Callable[[Any], Any], indices: VecEnvIndices) -> list[Any]:
        chosen = self._get_indices(indices)
        replies = self._ask({index: ("apply", function) for index in chosen})
        return [replies[index] for index in chosen]

    def _save_episodes(self) -> list[Any]:
        return self._ask({index: ("save",) for index in range(self.num_envs)})

    def _restore_episodes(self, saved: list[Any]) -> None:
        self._moves += 1
        self._ask({index: ("restore", saved[index]) for index in range(self.num_envs)})
        self._take_starts()

    def _ask(self, requests: Mapping[int, tuple[Any, ...]]) -> list[Any]:
        self._send(requests)
        return self._receive()

    def _send(self, requests: Mapping[int, tuple[Any, ...]]) -> None:
        """Sends some workers the name of one of their methods, and its arguments."""
        if self._vector.closed:
            raise WorkerError("this SubprocVecEnv's workers have ended; make a new one")
        if self._waiting:
            raise WorkerError("a step is under way; call step_wait first")
        packed = [_pack(requests[i]) if i in requests else None for i in range(self.num_envs)]
        with _deferring_ctrl_c():
            self._talk(self._vector.step_async, packed)
            self._waiting = True

    def _receive(self) -> list[Any]:
        if not self._waiting:
            raise WorkerError("no step is under way; call step_async first")
        with _deferring_ctrl_c():
            packed = self._talk(self._vector.step_wait)[-1]["reply"]
            self._waiting = False
        replies = [_unpack(reply) if reply else (None, None) for reply in packed]
        for index, (result, trace) in enumerate(replies):
            if trace is not None:
                cause = WorkerError(f"environment {index} failed in its process:\n{trace}")
                if result is None:
                    raise cause
                raise result from cause
        return [result for result, _ in replies]

    def _talk(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except BaseException as error:
            # Half an exchange leaves requests and replies out of step for good.
            self._abandon()
            if isinstance(error, EOFError | ConnectionError):
                raise WorkerError("an environment's process died") from error
            raise

    def _abandon(self) -> None:
        for process in self._vector.processes:
            process.kill()
            process.join()
        self._vector.closed, self._waiting = True, False


@contextmanager
def _deferring_ctrl_c() -> Iterator[None]:
    """Lets an exchange with the workers finish, unless Ctrl-C comes a second time."""
    handler, caught = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def defer(*arguments: Any) -> None:
        caught.append(arguments)
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    for arguments in caught:
        handler(*arguments)


def _pack(value: Any) -> bytes:
    # Steps take the fast way. Functions and local classes need the slow one.
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return pickle.dumps(CloudpickleWrapper(value))


def _unpack(packed: bytes) -> Any:
    value = pickle.loads(packed)
    return value.fn if isinstance(value, CloudpickleWrapper) else value


class _Worker(Env):
    """What Gymnasium runs in each process: its action is a request, and its info the reply.

    Gymnasium would otherwise merge the infos into arrays, end a worker at its first exception, send
    every call to all workers, and make one environment too many to read its spaces.
    """

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, make: Callable[[], Env]) -> None:
        self.make = make
        self.metadata = {}

    def step(self, action: bytes | None) -> tuple[int, float, bool, bool, Info]:
        reply = None
        try:
            if action:
                name, *arguments = _unpack(action)
                reply = _pack((getattr(self, name)(*arguments), None))
        except Exception as error:  # noqa: BLE001 (the main process raises it)
            trace = traceback.format_exc()
            try:
                reply = _pack((error, trace))
                _unpack(reply)
            except Exception:  # noqa: BLE001 (pickling an exception can fail in any way)
                reply = _pack((None, trace))
        return 0, 0.0, False, False, {"reply": reply}

    def close(self) -> None:
        if hasattr(self, "one"):
            self.one.close()

    def start(self) -> tuple[Any, Any]:
        # Ctrl-C reaches every process, and is the main one's to handle.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self.one = DummyVecEnv([self.make])
        return self.one.observation_space, self.one.action_space

    def restart(self, seed: int | None, options: Info) -> tuple[Any, Info]:
        self.one._seeds, self.one._options = [seed], [options]
        return next(self.one._reset_rows()), self.one.reset_infos[0]

    def advance(self, action: Any) -> tuple[Row, Info | None]:
        row = next(self.one._step_rows([action]))
        return row, self.one.reset_infos[0] if row[2] else None

    def apply(self, function: Callable[[Env], Any]) -> Any:
        return function(self.one.envs[0])

    def save(self) -> Any:
        return self.one._save_episodes()[0]

    def restore(self, saved: Any) -> None:
        self.one._restore_episodes([saved])
