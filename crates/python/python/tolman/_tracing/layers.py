"""PyTorch's layers as steps. Each function has the arguments of its operator."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .steps import Cells, Shape, UnsupportedError, items
from .values import HUGE, Value, first_value, window

#: What the graph's norms add to a variance.
EPSILON = 1e-5


def _array(value: Any) -> Cells | None:
    """The cells of a value, if a layer can have it for an array of its own."""
    is_array = isinstance(value, Value) and value.steps.view(value.cells) is not None
    return value.cells if is_array else None


def linear(x: Any, weight: Any, bias: Any = None) -> Value:
    some = first_value(x, weight, bias)
    return product(x, some.of(some.lift(weight).cells.T), bias)


def product(x: Any, matrix: Any, bias: Any = None) -> Value:
    """`x @ matrix + bias`, for one matrix."""
    x = first_value(x, matrix, bias).lift(x)
    depth, outputs = matrix.shape
    weight, own = _array(matrix), None
    if weight is None:
        y = products(x.reshape(1, -1, depth), x.lift(matrix).reshape(1, depth, outputs))
    else:
        own = _array(bias) if getattr(bias, "shape", None) == (outputs,) else None
        y = x.by_item({"dense": {"outputs": outputs}}, depth, outputs, weight=weight, bias=own)
    y = y.reshape(*x.shape[:-1], outputs)
    return y if bias is None or own is not None else y + bias


def products(left: Any, right: Any) -> Value:
    """`left @ right`, for stacks of matrices."""
    some = first_value(left, right)
    left, right, steps = some.lift(left), some.lift(right), some.steps
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    factors = [np.broadcast_to(one.cells, (*stack, *one.shape[-2:])) for one in (left, right)]
    first = some.of(right.cells.reshape(-1, depth, columns)[0])
    if (right.cells == first.cells).all() and _array(first) is not None:
        return product(some.of(factors[0]), first)
    op = {"products": {"rows": rows, "depth": depth, "columns": columns}}
    shape = Shape("set", 1, math.prod(stack) * rows, columns)
    step = steps.add(op, [steps.arrange(one) for one in factors], shape)
    return some.of(steps.cells(step).reshape(*stack, rows, columns))


def softmax(x: Value, axis: int, *_: Any) -> Value:
    last = x.of(np.moveaxis(x.cells, axis, -1))
    shares = last.by_item("softmax", last.shape[-1], last.shape[-1])
    return x.of(np.moveaxis(shares.cells.reshape(last.shape), -1, axis))


def dropout(x: Value, rate: float, train: bool = True) -> Value:
    return x.in_order({"dropout": {"rate": rate}}) if train and rate else x


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Value:
    """A mask is one to add here, never one of truth values."""
    some = first_value(query, key, value)
    scores = products(query, some.of(some.lift(key).cells.swapaxes(-1, -2)))
    scores *= query.shape[-1] ** -0.5 if scale is None else scale
    if is_causal:
        scores += np.triu(np.full(scores.shape[-2:], -HUGE), 1)
    shares = softmax(scores if attn_mask is None else scores + attn_mask, -1)
    mixed = products(dropout(shares, dropout_p), value)
    if attn_mask is None:
        return mixed
    # A query that may see nothing gets zeros.
    return mixed * some.lift(attn_mask).reduce("max", -1, True).above(-HUGE / 2)


def embedding(table: Any, indices: Any, padding_idx: int = -1, *options: Any) -> Value:
    if any(options) or not isinstance(table, Value):
        raise UnsupportedError("an embedding that is sparse, scaled by frequency or no parameter")
    count, width = table.shape
    if isinstance(indices, Value):
        x, op = table.steps.arrange(indices.cells), {"embedding": {"count": count, "width": width}}
        shape = Shape("set", 1, indices.cells.size, width)
        step = table.steps.layer(op, [x], shape, weight=table.cells)
        rows = table.of(table.steps.cells(step).reshape(*indices.shape, width))
        is_real = (indices - padding_idx).function("abs").above()
    else:
        rows, is_real = table.of(table.cells[indices]), indices != padding_idx
    # The row that pads is zeros, and must not learn.
    return rows if padding_idx < 0 else rows * is_real.reshape(*indices.shape, 1)


def standardized(x: Value, axes: Sequence[int], epsilon: float) -> Value:
    centred = x - x.reduce("mean", axes, True)
    return centred * ((centred**2).reduce("mean", axes, True) + epsilon) ** -0.5


def _by_channel(x: Value, scale: Any, shift: Any) -> Value:
    spread = (-1,) + (1,) * (len(x.shape) - 2)
    scaled = x if scale is None else x * scale.reshape(*spread)
    return scaled if shift is None else scaled + shift.reshape(*spread)


def layer_norm(
    x: Value, axes: Sequence[int], weight: Any, bias: Any, epsilon: float
) -> list[Value]:
    width = math.prod(axes)
    arrays = [None if one is None else x.lift(one).cells.ravel() for one in (weight, bias)]
    # Scaling the input by the root of their ratio turns one epsilon into the other.
    scaled = x * math.sqrt(EPSILON / epsilon)
    normal = scaled.by_item({"norm": "layer"}, width, width, weight=arrays[0], bias=arrays[1])
    return [normal.reshape(*x.shape)]


def group_norm(x: Value, weight: Any, bias: Any, *sizes: Any) -> list[Value]:
    rows, _, _, groups, epsilon = sizes
    normal = standardized(x.reshape(rows, groups, -1), [2], epsilon)
    return [_by_channel(normal.reshape(*x.shape), weight, bias)]


def instance_norm(x: Value, weight: Any, bias: Any, *options: Any) -> list[Value]:
    """PyTorch makes that a batch norm without running statistics, of a batch of one."""
    return [_by_channel(standardized(x, [0, *range(2, len(x.shape))], options[-1]), weight, bias)]


def fixed_batch_norm(x: Value, weight: Any, bias: Any, mean: Any, var: Any, *rest: float) -> Value:
    scale = (var + rest[-1]) ** -0.5
    scale = scale if weight is None else scale * weight
    return _by_channel(x, scale, -(mean * scale) if bias is None else bias - mean * scale)


def batch_norm(x: Value, weight: Any, bias: Any, mean: Any, var: Any, *rest: float) -> Value:
    if rest != (0.1, EPSILON):
        raise UnsupportedError("a batch norm with another momentum or eps than the default")
    last, channels = np.moveaxis(x.cells, 1, -1), x.shape[1]
    shape = items(last.size // channels, channels)
    read = x.steps.arrange(last, shape, lambda one: (one.kind, one.channels) == ("map", channels))
    arrays = {"weight": weight, "bias": bias, "mean": mean, "var": var}
    cells = {name: None if one is None else one.cells for name, one in arrays.items()}
    step = x.steps.layer("batch_norm", [read], x.steps.shapes[read], **cells)
    return x.of(np.moveaxis(x.steps.cells(step).reshape(last.shape), -1, 1))


def _pair(sizes: Any, neutral: int, axes: int = 2) -> list[int]:
    """A size for rows and one for columns, of what PyTorch takes for one or two axes."""
    return [*[neutral] * (2 - axes), *np.broadcast_to(sizes, axes).tolist()]


def _over(height: int, width: int, sizes: dict[str, list[int]]) -> list[int]:
    along = zip((height, width), *sizes.values(), strict=True)
    return [
        (n + 2 * pad - gap * (kernel - 1) - 1) // step + 1 for n, kernel, step, pad, gap in along
    ]


def convolution(x: Any, weight: Any, bias: Any, *options: Any) -> Value:
    stride, padding, dilation, is_transposed, _, groups = options
    some = first_value(x, weight)
    x, steps, axes = some.lift(x), some.steps, len(weight.shape) - 2
    if is_transposed or axes > 2 or not isinstance(weight, Value):
        raise UnsupportedError("a convolution that is transposed, has three axes or fixed filters")
    maps, filters = (one.cells if axes == 2 else one.cells[:, :, None] for one in (x, weight))
    sizes = window(
        filters.shape[2:], _pair(stride, 1, axes), _pair(padding, 0, axes), _pair(dilation, 1, axes)
    )
    count, channels = len(filters) // groups, filters.shape[1]
    rows, columns = _over(maps.shape[2], maps.shape[3], sizes)
    made = Shape("map", rows, columns, count)
    result = np.empty((len(maps), groups, count, made.height, made.width), np.int64)
    for row, group in np.ndindex(len(maps), groups):
        part = maps[row, group * channels :][:channels]
        kind = "image" if steps.is_field(part) else "map"
        shape = Shape(kind, part.shape[1], part.shape[2], channels)
        read = steps.arrange(part if kind == "image" else part.transpose(1, 2, 0), shape)
        own = slice(group * count, (group + 1) * count)
        step = steps.layer(
            {"conv": {"count": count, "window": sizes}},
            [read],
            made,
            weight=filters[own].transpose(2, 3, 1, 0),
            bias=None if bias is None else some.lift(bias).cells[own],
        )
        result[row, group] = steps.cells(step).reshape(made[1:]).transpose(2, 0, 1)
    return some.of(result.reshape(len(maps), len(filters), *result.shape[-axes:]))


def _pool(x: Value, kind: str, kernel: Any, stride: Any, padding: Any, rounds_up: bool) -> Value:
    *stack, height, width = x.shape
    sizes = window(_pair(kernel, 1), _pair(stride or kernel, 1), _pair(padding, 0))
    spare = np.add([height, width], np.multiply(2, sizes["padding"])) - sizes["kernel"]
    if rounds_up and (spare % sizes["stride"]).any():
        raise UnsupportedError("a pooling with ceil_mode")
    last = x.cells.reshape(-1, height, width).transpose(1, 2, 0)
    read = x.steps.arrange(last, Shape("map", *last.shape))
    rows, columns = _over(height, width, sizes)
    made = Shape("map", rows, columns, last.shape[2])
    step = x.steps.add({"pool": {"kind": kind, "window": sizes}}, [read], made)
    cells = x.steps.cells(step).reshape(made[1:]).transpose(2, 0, 1)
    return x.of(cells.reshape(*stack, rows, columns))


def max_pool(
    x: Value, kernel: Any, stride: Any = (), padding: Any = 0, gap: Any = 1, rounds_up: bool = False
) -> list[Value]:
    if np.any(np.not_equal(gap, 1)):
        raise UnsupportedError("a pooling with dilation")
    return [_pool(x, "max", kernel, stride, padding, rounds_up)]


def mean_pool(
    x: Value,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    rounds_up: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    if divisor or (np.any(padding) and not counts_padding):
        raise UnsupportedError("a pooling with divisor_override, or without count_include_pad")
    return _pool(x, "mean", kernel, stride, padding, rounds_up)


def adaptive_pool(kind: str, x: Value, sides: Sequence[int]) -> Value:
    kernel, spare = np.divmod(x.shape[-2:], sides)
    if not spare.any():
        return _pool(x, kind, kernel.tolist(), (), 0, False)
    for axis, count in zip((-2, -1), sides, strict=True):
        size = x.shape[axis]
        spans = (range(i * size // count, math.ceil((i + 1) * size / count)) for i in range(count))
        parts = [x.of(x.cells.take(span, axis)).reduce(kind, axis, True) for span in spans]
        x = x.of(np.concatenate([part.cells for part in parts], axis))
    return x
