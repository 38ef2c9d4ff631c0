"""Worker processes that each hold an object, and call its methods on request."""

import copyreg
import io
import multiprocessing
import os
import pickle
import select
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from typing import Any, cast

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper, clear_mpi_env_vars

#: A method's name, and its arguments.
Request = tuple[Any, ...]

#: The seconds that workers get to close their environments, if nobody has closed them.
_GRACE = 2.0
#: The seconds for which a worker with a core to itself looks for the next request before it sleeps.
_AWAKE = 1e-3
#: The number of a worker that is this process itself.
HERE = -1
#: A scheduler or a closed terminal sends these to every process of a job.
_FOR_THE_JOB = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU")


class WorkerError(RuntimeError):
    """A failure in a worker. As the cause of another error, it holds that one's traceback."""


class WorkerDied(WorkerError):
    """A worker's process ended without a reply."""


class Processes:
    """Workers, by number. They end when this is closed or dropped, or its process dies."""

    def __init__(self, start_method: str | None) -> None:
        if start_method is None:
            # A plain fork would copy the learner's locks without their threads.
            has_server = "forkserver" in multiprocessing.get_all_start_methods()
            start_method = "forkserver" if has_server else "spawn"
        self._context: Any = multiprocessing.get_context(start_method)
        self._workers: list[tuple[Any, Connection]] = []
        self._here: Any = None
        self._request_here = b""
        #: The workers whose replies are due.
        self.asked: list[int] = []
        self._stop = Finalize(self, _stop, (self._workers, _GRACE), exitpriority=0)

    def start(self, targets: Iterable[Any], have_cores: bool) -> range:
        """Starts a worker for each target, and returns their numbers.

        A target's `str` names it in errors, and its `close` is called at the end. Workers that
        `have_cores` of their own stay awake between quick requests.
        """
        first = len(self._workers)
        for target in targets:
            own, other = self._context.Pipe()
            arguments = CloudpickleWrapper(target), other, own, _AWAKE * have_cores
            process = self._context.Process(target=_serve, args=arguments, daemon=True)
            with clear_mpi_env_vars():
                process.start()
            other.close()
            self._workers.append((process, own))
        return range(first, len(self._workers))

    def keep(self, target: Any) -> int:
        """Makes this process a worker too. It answers while it would otherwise wait."""
        self._here = target
        return HERE

    def ask(self, requests: Mapping[int, Request]) -> list[Any]:
        self.send(requests)
        return self.receive()

    def send(self, requests: Mapping[int, Request]) -> None:
        if not self._stop.still_active():
            raise WorkerError("this SubprocVecEnv's workers have ended; make a new one")
        if self.asked:
            raise WorkerError("a step is under way; call step_wait first")
        packed = {worker: _pack(request) for worker, request in requests.items()}
        with _deferring_ctrl_c(), self._exchange():
            self._request_here = packed.get(HERE, b"")
            for worker in packed.keys() - {HERE}:
                self._workers[worker][1].send_bytes(packed[worker])
            self.asked = list(packed)

    def receive(self) -> list[Any]:
        """The replies, in the order of the requests."""
        with _deferring_ctrl_c(), self._exchange():
            own = self._request_here and _answer(self._here, self._request_here)
            awake = _AWAKE if own else 0.0
            packed = [
                own if worker == HERE else _receive(self._workers[worker][1], awake)
                for worker in self.asked
            ]
            self.asked = []
        replies = list(map(_unpack, packed))
        for result, trace in replies:
            if trace is not None:
                if result is None:
                    raise WorkerError(trace)
                raise result from WorkerError(trace)
        return [result for result, _ in replies]

    def close(self) -> None:
        """Waits for the workers to close their targets, unless they are in mid-request."""
        self._end(0 if self.asked else None)
        here, self._here = self._here, None
        if here is not None:
            here.close()

    def _end(self, patience: float | None) -> None:
        self._stop.cancel()
        _stop(self._workers, patience)
        self.asked = []

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # Half an exchange leaves requests and replies out of step for good.
            self._end(0)
            if isinstance(error, EOFError | ConnectionError):
                raise WorkerDied("an environment's process died") from error
            raise


def _stop(workers: list[tuple[Any, Connection]], patience: float | None) -> None:
    for _, pipe in workers:
        # A forked process may hold the pipe open, so closing it does not say enough.
        with suppress(OSError):
            if patience != 0:
                pipe.send_bytes(b"")
        pipe.close()
    started = time.monotonic()
    for process, _ in workers:
        process.join(patience and max(0.0, started + patience - time.monotonic()))
        process.kill()
        process.join()
    workers.clear()


def _serve(wrapped: Any, pipe: Connection, other_end: Connection, awake: float) -> None:
    other_end.close()
    # The main process handles these, and needs its workers to finish the step and save. A handler,
    # unlike ignoring, is not passed on to programs that an environment starts and must stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for name in filter(lambda name: hasattr(signal, name), _FOR_THE_JOB):
        signal.signal(getattr(signal, name), lambda *_: None)
    with suppress(EOFError, ConnectionError):
        while request := _receive(pipe, awake):
            pipe.send_bytes(_answer(wrapped.fn, request))
    wrapped.fn.close()


def _receive(pipe: Connection, awake: float) -> bytes:
    # A core that has gone idle is slow to wake, above all in a virtual machine.
    if awake and hasattr(os, "sched_yield"):
        watch, until = select.poll(), time.monotonic() + awake
        watch.register(pipe, select.POLLIN)
        while not watch.poll(0) and time.monotonic() < until:
            os.sched_yield()
    return pipe.recv_bytes()


def _answer(target: Any, request: bytes) -> bytes:
    try:
        name, *arguments = _unpack(request)
        return _pack((getattr(target, name)(*arguments), None))
    except Exception as error:  # noqa: BLE001 (the main process raises it)
        trace = f"{target} failed in its process:\n{traceback.format_exc()}"
        try:
            _unpack(reply := _pack((error, trace)))
        except Exception:  # noqa: BLE001 (pickling an exception can fail in any way)
            reply = _pack((None, trace))
        return reply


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


class _Pickler(pickle.Pickler):
    # An info is often full of NumPy's numbers, whose own way takes five times as long.
    dispatch_table: dict[type, Callable[[Any], Any]] = {  # noqa: RUF012 (pickle's own name)
        **copyreg.dispatch_table,
        **dict.fromkeys((np.float64, np.float32), lambda x: (type(x), (float(x),))),
    }


def _pack(value: Any) -> bytes:
    # Steps take the fast way. Functions and local classes need the slow one.
    try:
        _Pickler(packed := io.BytesIO()).dump(value)
        return packed.getvalue()
    except (pickle.PicklingError, AttributeError, TypeError):
        return pickle.dumps(CloudpickleWrapper(cast(Any, value)))


def _unpack(packed: bytes) -> Any:
    value = pickle.loads(packed)
    return value.fn if isinstance(value, CloudpickleWrapper) else value
