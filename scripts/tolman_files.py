"""Reads Tolman's files from `docs/formats.md` alone, as a check on both. It shares no code with them."""

import struct
import zlib
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

TYPES = [None, "u1", "<f4", "<f8", "<i8", "<u4", "<u8"]
ACTIVATIONS: dict[str, Any] = {"tanh": np.tanh, "relu": lambda x: np.maximum(x, 0)}


def sections(path: Path) -> list[tuple[str, Any]]:
    """Every section's name and content, in order."""
    data, place, checksum = path.read_bytes(), 0, 0

    def take(count: int) -> bytes:
        nonlocal place, checksum
        part = data[place : (place := place + count)]
        checksum = zlib.crc32(part, checksum)
        return part

    def verify() -> None:
        nonlocal place
        assert struct.unpack_from("<I", data, place) == (checksum,)
        place += 4

    assert take(12) == b"\x89TOLMAN\n\x01\0\0\0"
    take(take(1)[0])
    verify()
    found = []
    while name := take(take(1)[0]).decode():
        code, count = struct.unpack("<BQ", take(9))
        if dtype := TYPES[code]:
            found.append((name, np.frombuffer(take(count * np.dtype(dtype).itemsize), dtype)))
        else:
            found.append((name, msgpack.unpackb(take(count))))
        verify()
    verify()
    return found


def act(path: Path, episode: Any) -> list[list[float]]:
    """The deterministic actions for an episode's observations, which are vectors of floats."""
    (_, policy), (_, weights) = sections(path)[:2]
    preparer, mlp = policy["observations"], policy["network"]["mlp"]
    stack, actions = np.zeros(mlp["sizes"][0]), []
    for frame in np.asarray(episode, dtype=float):
        if normalizer := preparer["normalizer"]:
            mean, variance = (
                [one[key] for one in normalizer["columns"]] for key in ("mean", "variance")
            )
            standard = (frame - mean) / np.sqrt(np.add(variance, normalizer["epsilon"]))
            frame = standard.clip(-normalizer["clip"], normalizer["clip"])
        stack = np.concatenate([stack[len(frame) :], frame])
        actions.append(decide(policy, forward(mlp, weights, stack)))
    return actions


def forward(mlp: dict[str, Any], weights: Any, x: Any) -> Any:
    for layer, width in enumerate(mlp["sizes"][1:], start=2):
        matrix, bias, weights = np.split(weights, [len(x) * width, (len(x) + 1) * width])
        x = x @ matrix.reshape(-1, width) + bias
        if layer < len(mlp["sizes"]):
            if mlp["layer_norm"]:
                scale, shift, weights = np.split(weights, [width, 2 * width])
                x = (x - x.mean()) / np.sqrt(x.var() + 1e-5) * scale + shift
            x = ACTIVATIONS[mlp["activation"]](x)
    return x


def decide(policy: dict[str, Any], output: Any) -> list[float]:
    head = policy["network"]["head"]
    options: dict[str, Any] = (
        next(iter(head.values())) if isinstance(head, dict) else {"squash": True}
    )
    if support := options.get("support"):
        odds = np.exp(output.reshape(-1, support["atoms"]))
        output = odds @ np.linspace(support["low"], support["high"], support["atoms"]) / odds.sum(1)
    if discrete := policy["actions"].get("discrete"):
        return [float(discrete["start"] + output.argmax())]
    box = policy["actions"]["box"]
    low, high, limit = (
        np.array(box["low"]),
        np.array(box["high"]),
        options.get("clip_mean") or np.inf,
    )
    mean = output[: np.prod(box["shape"])].clip(-limit, limit)
    action = (
        low + (np.tanh(mean) + 1) / 2 * (high - low) if options["squash"] else mean.clip(low, high)
    )
    return [float(x) for x in action]
