"""Reads Tolman's files from `docs/formats.md` alone, as a check on both. It shares no code with them."""

import math
import struct
import zlib
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

TYPES = [None, "u1", "<f4", "<f8", "<i8", "<u4", "<u8"]
ACTIVATIONS: dict[str, Any] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}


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

    assert take(12) == b"\x89TOLMAN\n\x02\0\0\0"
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
    """The deterministic actions for an episode's observations: vectors, or images as vectors."""
    (_, policy), (_, weights) = sections(path)[:2]
    preparer, network = policy["observations"], policy["network"]
    stack, actions = np.zeros(len(episode[0]) * preparer["frame_stack"]), []
    states: dict[int, Any] = {}
    for frame in np.asarray(episode, dtype=float):
        if normalizer := preparer["normalizer"]:
            mean, variance = (
                [one[key] for one in normalizer["columns"]] for key in ("mean", "variance")
            )
            standard = (frame - mean) / np.sqrt(np.add(variance, normalizer["epsilon"]))
            frame = standard.clip(-normalizer["clip"], normalizer["clip"])
        stack = np.concatenate([stack[len(frame) :], frame])
        results: list[Any] = []
        rest = weights
        for number, step in enumerate(network["graph"]):
            op: Any = step["op"]
            [(kind, fields)] = (op if isinstance(op, dict) else {op: None}).items()
            inputs = [results[earlier] for earlier in step["inputs"]] or [stack]
            if kind == "memory":
                states[number], rest = recur(fields, rest, inputs[0], states.get(number))
                result = states[number][0]
            else:
                result, rest = apply(kind, fields, rest, inputs)
            results.append(result)
        actions.append(decide(policy, results[-1]))
    return actions


def dense(weights: Any, x: Any, width: int) -> tuple[Any, Any]:
    """A layer's output along the last axis, and the weights that are left."""
    inputs = x.shape[-1]
    matrix, bias, rest = np.split(weights, [inputs * width, (inputs + 1) * width])
    return x @ matrix.reshape(inputs, width) + bias, rest


def apply(kind: str, fields: Any, weights: Any, inputs: list[Any]) -> tuple[Any, Any]:
    """The result of a step without memory, and the weights that are left."""
    x = inputs[0]
    match kind:
        case "input" | "dropout":
            return x, weights
        case "field":
            grid = fields["shape"]["image"]
            return x.reshape(grid["channels"], grid["height"], grid["width"]) / 255, weights
        case "conv":
            assert (fields["stride"], fields["padding"]) == (1, 0)
            side = fields["kernel"]
            windows = np.lib.stride_tricks.sliding_window_view(x, (side, side), axis=(1, 2))
            patches = windows.transpose(1, 2, 3, 4, 0).reshape(-1, side * side * len(x))
            return dense(weights, patches, fields["count"])
        case "dense":
            return dense(weights, x.ravel(), fields["outputs"])
        case "activation":
            return ACTIVATIONS[fields](x), weights
        case "add":
            return x + inputs[1], weights
        case "norm" if fields == "rms":
            return x / np.sqrt(np.mean(x**2) + 2**-23) * weights[: len(x)], weights[len(x) :]
        case "norm" | "batch_norm":
            scale, shift, weights = np.split(weights, [len(x), 2 * len(x)])
            standard = (x - x.mean()) / np.sqrt(x.var() + 1e-5) if kind == "norm" else x
            return standard * scale + shift, weights
    raise NotImplementedError(kind)


def recur(memory: Any, weights: Any, x: Any, state: Any) -> tuple[Any, Any]:
    """A layer's next output and cell, and the weights that are left."""
    output, cell = state or np.zeros((2, memory["size"]))
    gates = 4 if memory["kind"] == "lstm" else 3
    seen, weights = dense(weights, x, gates * memory["size"])
    recalled, weights = dense(weights, output, gates * memory["size"])
    seen, recalled = seen.reshape(gates, -1), recalled.reshape(gates, -1)
    opened = 1 / (1 + np.exp(-seen - recalled))
    if memory["kind"] == "lstm":
        cell = opened[1] * cell + opened[0] * np.tanh(seen[2] + recalled[2])
        return (opened[3] * np.tanh(cell), cell), weights
    new = np.tanh(seen[2] + opened[0] * recalled[2])
    return ((1 - opened[1]) * new + opened[1] * output, cell), weights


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
