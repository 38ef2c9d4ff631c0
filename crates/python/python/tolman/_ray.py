"""Finding and starting Ray."""

import ipaddress
import math
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from . import _native

_CONNECT_SECONDS = 10
#: The address as it was given, by the one that Ray resolved it to.
_joined_as: dict[str, str | None] = {}


def load(module: str = "ray") -> Any:
    """One of Ray's modules, or an error that says how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"workers and sweeps need Ray, which `pip install 'ray[tune]'` or Tolman's `ray` extra "
            f"installs ({error})"
        ) from error


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Sets environment variables for a while. Ray takes many settings in no other way."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def connect(address: str | None, cpus: float) -> None:
    """Joins the cluster at `address`. Without one, it keeps any that this process has joined, or
    joins the one that `RAY_ADDRESS` names, or else starts one here with at least `cpus` processors.
    """
    ray = load()
    if ray.is_initialized():
        joined = ray.get_runtime_context().gcs_address
        if address not in (None, "auto", joined, _joined_as.get(joined)):
            raise ValueError(
                f"this process has joined the Ray cluster at {joined}, and cannot also join "
                f"{address}: leave the address out, or call ray.shutdown() first"
            )
        return
    address = address or os.environ.get("RAY_ADDRESS") or None
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with environment(RAY_USAGE_STATS_ENABLED="0"):
            if address in (None, "local"):
                _start_on_loopback(ray, max(math.ceil(cpus), _native.cores()))
            else:
                _expect_listener(str(address))
                ray.init(address, logging_level="warning")
    finally:
        # Ray's handler would raise in the middle of a step.
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
    _joined_as[ray.get_runtime_context().gcs_address] = address


def _start_on_loopback(ray: Any, cpus: int) -> None:
    """Whoever reaches a cluster can run code on it, so nobody else may reach one of our own."""
    # This process read the variable into the constant when it imported Ray.
    constants = load("ray._private.ray_constants")
    before, constants.ENABLE_RAY_CLUSTER = getattr(constants, "ENABLE_RAY_CLUSTER", True), False
    try:
        with environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
            ray.init("local", num_cpus=cpus, include_dashboard=False, logging_level="warning")
    finally:
        constants.ENABLE_RAY_CLUSTER = before
    host = ray.util.get_node_ip_address()
    if not ipaddress.ip_address(host).is_loopback:
        ray.shutdown()
        raise RuntimeError(
            f"Ray {ray.__version__} would listen on {host}, not on loopback: start a cluster "
            "yourself, and give its address"
        )


def _expect_listener(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.port is None:
            raise ValueError("it must be HOST:PORT or auto")
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Ray cluster answers at {address!r}: {error}") from error
