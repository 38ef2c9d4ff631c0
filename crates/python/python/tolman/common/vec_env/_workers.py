"""Ray actors that run Rust's collector, and the learner's way to them. Only bytes cross."""

import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from ... import _native, _ray
from ._core import VecEnv
from .builtin import native

#: Makes the environments from a first index up to, but without, a last.
MakeShare = Callable[[int, int], VecEnv]

# Python handles signals between waits.
_LONGEST_WAIT = 1.0
# After so many waits in vain, the user hears what may be wrong.
_PATIENCE = 20


class Worker:
    """What runs in each actor."""

    def __init__(self, make: MakeShare, first: int, last: int) -> None:
        self._make = partial(make, first, last)
        self._collector: _native.Collector | None = None

    def collect(self, policy: bytes, order: bytes, seed: int | None) -> bytes:
        if self._collector is None:
            # An exception in the constructor would look like a death, and be answered with retries.
            self._envs = self._make()
            self._collector = _native.Collector(native(self._envs))
        if seed is not None:
            self._envs.seed(seed)
        return self._collector.collect(policy, order)

    def close(self) -> None:
        if self._collector is not None:
            self._envs.close()


class Transport:
    """Rust's `Transport`. An actor that dies is forgotten, so that the next order starts another."""

    def __init__(
        self,
        make: MakeShare,
        cpus: float,
        take_seed: Callable[[int, int], int | None] = lambda first, last: None,
    ) -> None:
        self._ray = _ray.load()
        self._make, self._take_seed = make, take_seed
        self._start = self._ray.remote(Worker).options(num_cpus=cpus).remote
        self._cpus = cpus
        self._policy: Any = None
        self.actors: dict[int, Any] = {}
        #: The replies that each actor owes, oldest first.
        self._owed: dict[int, deque[Any]] = {}
        self._has_answered: set[int] = set()
        self._waits = 0

    def publish(self, policy: bytes) -> None:
        self._policy = self._ray.put(policy)

    def send(self, worker: int, first: int, last: int, order: bytes) -> None:
        if worker not in self.actors:
            self.actors[worker], self._owed[worker] = self._start(self._make, first, last), deque()
        seed = self._take_seed(first, last)
        self._owed[worker].append(self.actors[worker].collect.remote(self._policy, order, seed))

    def receive(self, wait: bool) -> list[tuple[int, bytes | str]]:
        """Each worker's next reply, if it is there, or the reason for its death."""
        oldest = {owed[0]: worker for worker, owed in self._owed.items() if owed}
        if wait and not self._ray.wait(list(oldest), timeout=_LONGEST_WAIT)[0]:
            self._explain_waiting()
        ready, _ = self._ray.wait(list(oldest), num_returns=len(oldest), timeout=0)
        return [(oldest[reply], self._take(oldest[reply])) for reply in ready]

    def _explain_waiting(self) -> None:
        starting = len(self.actors.keys() - self._has_answered)
        self._waits = self._waits + 1 if starting else 0
        if self._waits == _PATIENCE and self._ray.available_resources().get("CPU", 0) < self._cpus:
            print(
                f"{starting} of the workers have not reported yet, and all the cluster's processors "
                f"are taken. Each needs {self._cpus:g} (workers.cpus), and starts when that is free.",
                file=sys.stderr,
            )

    def _take(self, worker: int) -> bytes | str:
        errors = self._ray.exceptions
        try:
            reply: bytes = self._ray.get(self._owed[worker].popleft())
        except errors.RayTaskError:
            # An environment's own exception. Its traceback is in the message.
            self.close()
            raise
        except errors.RayError as error:
            print(f"Worker {worker} was lost ({type(error).__name__}).", file=sys.stderr)
            del self._owed[worker]
            self._has_answered.discard(worker)
            self._ray.kill(self.actors.pop(worker))
            return str(error)
        self._has_answered.add(worker)
        return reply

    def close(self) -> None:
        """Stops every actor, after a moment in which to close its environments."""
        actors, self.actors, self._owed = list(self.actors.values()), {}, {}
        self._has_answered.clear()
        if actors and self._ray.is_initialized():
            closing = [actor.close.remote() for actor in actors]
            self._ray.wait(closing, num_returns=len(closing), timeout=2 * _LONGEST_WAIT)
            for actor in actors:
                self._ray.kill(actor)
