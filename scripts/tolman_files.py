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
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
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
        rest, starts = weights, []
        for number, step in enumerate(network["graph"]):
            op: Any = step["op"]
            [(kind, fields)] = (op if isinstance(op, dict) else {op: None}).items()
            inputs = [results[earlier] for earlier in step["inputs"]] or [stack]
            starts.append(rest)
            if "tied" in step:
                result, _ = apply(kind, fields, starts[step["tied"]], inputs)
            elif kind == "memory":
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


class Items(np.ndarray[Any, Any]):
    """A set, with a row for each item."""


def shaped(numbers: Any, shape: dict[str, Any]) -> Any:
    """A grid has its channels last here, so an image must go straight to a convolution."""
    [(kind, sizes)] = shape.items()
    if kind == "row":
        return np.asarray(numbers).ravel()
    if kind == "set":
        return numbers.reshape(sizes["count"], sizes["width"]).view(Items)
    if kind == "map":
        return np.asarray(numbers).reshape(sizes["height"], sizes["width"], -1)
    return np.moveaxis(numbers.reshape(-1, sizes["height"], sizes["width"]), 0, -1) / 255


def windows(x: Any, window: dict[str, list[int]], padding: float) -> Any:
    """The axes are a window's row and column in the grid, a place's in the window, and the channel."""
    grid = np.asarray(x).reshape(-1, *x.shape[-2:])
    grid = np.pad(
        grid, [*((pad, pad) for pad in window["padding"]), (0, 0)], constant_values=padding
    )
    (down, right), (below, beside) = window["stride"], window["dilation"]
    spans = (np.subtract(window["kernel"], 1) * window["dilation"] + 1).tolist()
    every = np.lib.stride_tricks.sliding_window_view(grid, spans, axis=(0, 1))
    return np.moveaxis(every[::down, ::right, :, ::below, ::beside], 2, -1)


def apply(kind: str, fields: Any, weights: Any, inputs: list[Any]) -> tuple[Any, Any]:
    """The result of a step without memory, and the weights that are left."""
    x = inputs[0]
    match kind:
        case "input" | "dropout":
            return x, weights
        case "field":
            return shaped(x, fields["shape"]), weights
        case "weights":
            return weights[:fields], weights[fields:]
        case "constant":
            return np.array(fields), weights
        case "embedding":
            table, weights = np.split(weights, [fields["count"] * fields["width"]])
            return table.reshape(fields["count"], -1)[x.ravel().astype(int)].view(Items), weights
        case "conv":
            patches = windows(x, fields["window"], 0)
            return dense(weights, patches.reshape(*patches.shape[:2], -1), fields["count"])
        case "pool" if fields["kind"] == "max":
            return windows(x, fields["window"], -np.inf).max((2, 3)), weights
        case "pool":
            return windows(x, fields["window"], 0).mean((2, 3)), weights
        case "dense":
            return dense(weights, x if isinstance(x, Items) else x.ravel(), fields["outputs"])
        case "gather":
            places = np.add.outer(fields["places"]["starts"], fields["places"]["offsets"])
            return shaped(x.ravel()[places.ravel()], fields["shape"]), weights
        case "products":
            rows, depth, columns = fields["rows"], fields["depth"], fields["columns"]
            products = x.reshape(-1, rows, depth) @ inputs[1].reshape(-1, depth, columns)
            return products.reshape(-1, columns).view(Items), weights
        case "softmax":
            return np.exp(x) / np.exp(x).sum(-1, keepdims=True), weights
        case "function" if "affine" in fields:
            return x * fields["affine"]["scale"] + fields["affine"]["shift"], weights
        case "function" if "above" in fields:
            return 1.0 * (x > fields["above"]), weights
        case "concat":
            return np.concatenate([np.asarray(one).ravel() for one in inputs]), weights
        case "mul":
            return x * np.asarray(inputs[1]).reshape(x.shape), weights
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
