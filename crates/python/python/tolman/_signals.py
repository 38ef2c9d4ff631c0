"""Holding a script's signal handlers back until the model is between steps, where they can use it."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import _native

Handler = Callable[[int, FrameType | None], Any]

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGALRM")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_ALARM = getattr(signal, "SIGALRM", None)
#: The seconds after which a signal that comes again reaches its handler inside an environment.
_PATIENCE = 1.0
#: The seconds between looks for handlers that were installed meanwhile.
_LOOK_EVERY = 0.25


class Deferral:
    """Wraps the handlers for one call of `learn`. Python's own for Ctrl-C only raises, and stays."""

    def __init__(self, trainer: _native.Model) -> None:
        self._trainer = trainer
        self._is_main = threading.current_thread() is threading.main_thread()
        self._wrapped: dict[int, tuple[Handler, Handler]] = {}
        self._next_look = 0.0
        self._waiting: dict[int, tuple[Handler, FrameType | None, float]] = {}
        self._reminder: threading.Timer | None = None
        self._caller: FrameType | None = None
        #: Whether the latest update was paused.
        self.has_paused = False

    def hold(self, caller: FrameType | None) -> None:
        """Holds signals back while `caller` drives the trainer."""
        if self._is_main and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_EVERY
            for number in _SIGNALS:
                self._wrap(number)
        self._caller = caller

    def release(self) -> None:
        """Runs the handlers that have waited."""
        self._caller = None
        if self._waiting:
            self._trainer.want_turn(False, False)
        if self._reminder is not None:
            self._reminder.cancel()
        while self._waiting:
            handler, frame, _ = self._waiting.pop(number := next(iter(self._waiting)))
            handler(number, frame)

    def close(self) -> None:
        """Puts the script's handlers back."""
        for number, (wrapper, handler) in self._wrapped.items():
            if signal.getsignal(number) is wrapper:
                signal.signal(number, handler)
        self.release()
        self._trainer.want_turn(False, False)

    def _wrap(self, number: int) -> None:
        handler = signal.getsignal(number)
        if not callable(handler) or handler is signal.default_int_handler:
            return
        if number not in self._wrapped or handler is not self._wrapped[number][0]:

            def wrapper(number: int, frame: FrameType | None) -> None:
                self._receive(handler, number, frame)

            self._wrapped[number] = wrapper, handler
            signal.signal(number, wrapper)

    def _receive(self, handler: Handler, number: int, frame: FrameType | None) -> None:
        if self._caller is None and not self._trainer.is_in_this_threads_step():
            handler(number, frame)
        elif number not in self._waiting:
            self._waiting[number] = handler, frame, time.monotonic()
            # A timer that repeats must not undo the same update for ever.
            self._trainer.want_turn(True, not (number == _ALARM and self.has_paused))
            if number == _ALARM:
                self._remind(number)
        elif frame is not self._caller and time.monotonic() >= self._waiting[number][2] + _PATIENCE:
            # The environment seems to hang.
            del self._waiting[number]
            handler(number, frame)

    def _remind(self, number: int) -> None:
        """An alarm may be an environment's own guard against hanging, and it comes only once."""
        arguments = threading.get_ident(), number
        self._reminder = threading.Timer(1.1 * _PATIENCE, signal.pthread_kill, arguments)
        self._reminder.daemon = True
        self._reminder.start()
