"""Finding and starting Ray."""

import math
import os
import signal
import threading
from importlib import import_module
from typing import Any


def load(module: str = "ray") -> Any:
    """One of Ray's modules, or an error that says how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"workers and sweeps need Ray, which `pip install 'ray[tune]'` or Tolman's `ray` extra "
            f"installs ({error})"
        ) from error


def connect(address: str | None, cpus: float) -> None:
    """Joins the cluster at `address`. Without one, it keeps any that this process has joined, or
    else starts one here with at least `cpus` processors.
    """
    if address is None:
        # Whoever reaches a cluster can run code on it, so one of our own stays on loopback.
        # Ray reads this when it is first imported.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = load()
    if ray.is_initialized():
        joined = ray.get_runtime_context().gcs_address
        if address not in (None, "auto", joined, _joined_as.get(joined)):
            raise ValueError(
                f"this process has joined the Ray cluster at {joined}, and cannot also join "
                f"{address}: leave the address out, or call ray.shutdown() first"
            )
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address is None:
        own = {"num_cpus": max(math.ceil(cpus), _cores()), "include_dashboard": False}
    else:
        own = {}
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address or "local", logging_level="warning", **own)
    finally:
        # Ray's handler would raise in the middle of a step.
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
    _joined_as[ray.get_runtime_context().gcs_address] = address


#: The address as it was given, by the one that Ray resolved it to.
_joined_as: dict[str, str | None] = {}


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
