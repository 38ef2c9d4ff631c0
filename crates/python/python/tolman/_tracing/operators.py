"""What each of PyTorch's operators is in steps, by its name. Constants come as NumPy arrays."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import layers
from .steps import UnsupportedError
from .values import Value, constant, first_value

#: The operators that only move numbers, with the places of the arguments that hold those.
MOVES = {
    **dict.fromkeys(
        [
            "alias",
            "as_strided",
            "cat",
            "clone",
            "detach",
            "diagonal",
            "expand",
            "flip",
            "gather",
            "index",
            "index_select",
            "lift_fresh_copy",
            "permute",
            "reflection_pad1d",
            "reflection_pad2d",
            "repeat",
            "replication_pad1d",
            "replication_pad2d",
            "select",
            "slice",
            "split_with_sizes",
            "squeeze",
            "unsqueeze",
            "view",
            "_unsafe_index",
        ],
        (0,),
    ),
    **dict.fromkeys(("copy", "select_scatter", "slice_scatter"), (0, 1)),
}

#: The operators that are not to be decomposed, as a step or a function here is better.
KEPT = [
    "adaptive_max_pool2d",
    "elu",
    "gelu",
    "linalg_vector_norm",
    "linear",
    "mish",
    "scaled_dot_product_attention",
    "silu",
    "softplus",
]


def _number(given: Any) -> Any:
    return given if isinstance(given, Value) else constant(given)


def _greater(a: Any, b: Any) -> Value:
    if isinstance(a, Value) and np.isscalar(b):
        return a.above(float(constant(b)))
    difference: Value = _number(a) - b
    return difference.above()


def _differ(a: Any, b: Any) -> Value:
    difference: Value = _number(a) - b
    return difference.function("abs").above()


def _where(condition: Any, a: Any, b: Any) -> Any:
    if isinstance(condition, Value):
        # A term that is zeros needs no step.
        terms = [(condition, a), (1 - condition, b)]
        terms = [(share, one) for share, one in terms if isinstance(one, Value) or np.any(one)]
        total = sum((share * one for share, one in terms), start=0 * condition if not terms else 0)
        axes = np.broadcast_shapes(*(getattr(one, "shape", ()) for one in (condition, a, b)))
        return condition.of(np.broadcast_to(first_value(total).cells, axes))
    some = first_value(a, b)
    return some.of(np.where(condition, some.lift(a).cells, some.lift(b).cells))


def _maximum(a: Any, b: Any) -> Any:
    return _where(_greater(a, b), a, b)


def _minimum(a: Any, b: Any) -> Any:
    return _where(_greater(b, a), a, b)


def _clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    if isinstance(x, Value) and all(one is None or np.isscalar(one) for one in (low, high)):
        return x.clamp(-math.inf if low is None else low, math.inf if high is None else high)
    x = x if low is None else _maximum(x, low)
    return x if high is None else _minimum(x, high)


def _floor(x: Value) -> Value:
    whole = x.function("truncate")
    return whole - _greater(whole, x)


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is not None:
        # A product with the reciprocal may fall just short of a whole number.
        raise UnsupportedError("a division that rounds")
    return _number(a) / b


def _power(base: Any, exponent: Any) -> Any:
    if np.isscalar(exponent):
        return base**exponent
    logarithm = base.function("log") if isinstance(base, Value) else np.log(base)
    return (logarithm * exponent).function("exp")


def _leaky_relu(x: Value, slope: float = 0.01) -> Value:
    if slope == 0.01:
        return x.activation("leaky_relu")
    return x.activation("relu") * (1 - slope) + x * slope


def _elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    if (alpha, input_scale) == (1, 1):
        return x.activation("elu") * scale
    below = (x.clamp(high=0) * input_scale).activation("elu")
    return (x.activation("relu") + below * alpha) * scale


def _gelu(x: Value, approximate: str = "none") -> Value:
    if approximate == "none":
        return x.activation("gelu")
    return x * ((x + x**2 * x * 0.044715) * math.sqrt(8 / math.pi)).activation("sigmoid")


def _log_softmax(x: Value, axis: int, _: bool) -> Value:
    shifted = x - x.reduce("max", axis, True)
    return shifted - shifted.function("exp").reduce("sum", axis, True).function("log")


def _reduce(
    kind: str, x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    return x.reduce(kind, dim, keepdim)


def _place_of(kind: str, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    """The index of the first of the greatest or least numbers."""
    if dim is None:
        return _place_of(kind, x.reshape(-1), 0).reshape(*(1,) * len(x.shape) * keepdim)
    count = x.shape[dim]
    countdown = np.arange(count, 0, -1).reshape(-1, *(1,) * (len(x.shape) - 1 - dim % len(x.shape)))
    is_extreme = 1 - _differ(x, x.reduce(kind, dim, True))
    return count - (is_extreme * countdown).reduce("max", dim, keepdim)


def _extreme(kind: str, x: Value, dim: int | None = None, keepdim: bool = False) -> Any:
    values = x.reduce(kind, dim, keepdim)
    return values if dim is None else [values, _place_of(kind, x, dim, keepdim)]


def _variance(x: Value, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Value:
    count = math.prod(x.shape[axis] for axis in x.axes(dim))
    mean_square = ((x - x.reduce("mean", dim, True)) ** 2).reduce("mean", dim, keepdim)
    return mean_square * (count / (count - (1 if correction is None else correction)))


def _norm(x: Value, order: float = 2, dim: Any = None, keepdim: bool = False) -> Value:
    if order == math.inf:
        return x.function("abs").reduce("max", dim, keepdim)
    powers = (x if order == 2 else x.function("abs")) ** order
    # The slope of a norm at 0 counts as 0.
    return powers.reduce("sum", dim, keepdim).clamp(1e-30) ** (1 / order)


def _pad(x: Value, sizes: list[int], value: float = 0) -> Value:
    pairs = np.reshape([*sizes, *[0] * (2 * len(x.shape) - len(sizes))], (-1, 2))[::-1]
    padded = np.pad(x.cells, pairs.clip(0), constant_values=x.lift(value).cells.item())
    cuts = (-pairs).clip(0)
    return x.of(padded[tuple(map(slice, cuts[:, 0], padded.shape - cuts[:, 1]))])


def _cumsum(x: Value, dim: int, dtype: Any = None) -> Value:
    last = x.of(np.moveaxis(x.cells, dim, -1))
    sums = layers.product(last, np.triu(np.ones((x.shape[dim],) * 2)))
    return x.of(np.moveaxis(sums.cells, -1, dim))


OPERATORS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: _number(a) + _number(b) * alpha,
    "sub": lambda a, b, alpha=1: _number(a) - _number(b) * alpha,
    "mul": lambda a, b: _number(a) * b,
    "div": _divide,
    "neg": lambda x: -x,
    "pow": _power,
    "sqrt": lambda x: x**0.5,
    "rsqrt": lambda x: x**-0.5,
    "reciprocal": lambda x: x**-1,
    **{
        name: partial(Value.function, function=name) for name in ("abs", "exp", "log", "sin", "cos")
    },
    "log1p": lambda x: (x + 1).function("log"),
    "expm1": lambda x: x.function("exp") - 1,
    "log2": lambda x: x.function("log") / math.log(2),
    "log10": lambda x: x.function("log") / math.log(10),
    "trunc": lambda x: x.function("truncate"),
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    "sign": lambda x: x.above() - (-x).above(),
    "clamp": lambda x, min=None, max=None: _clamp(x, min, max),
    "hardtanh": lambda x, low=-1, high=1: x.clamp(low, high),
    "maximum": _maximum,
    "minimum": _minimum,
    # Truth values are 0 and 1.
    "gt": _greater,
    "lt": lambda a, b: _greater(b, a),
    "ge": lambda a, b: 1 - _greater(b, a),
    "le": lambda a, b: 1 - _greater(a, b),
    "eq": lambda a, b: 1 - _differ(a, b),
    "ne": _differ,
    "logical_not": lambda x: 1 - _differ(x, 0),
    "logical_and": lambda a, b: _differ(_number(a) * b, 0),
    "logical_or": lambda a, b: (_number(a) ** 2 + _number(b) ** 2).above(),
    "any": lambda x, *rest: _differ(x, 0).reduce("max", *rest),
    "where": _where,
    **{
        name: partial(Value.activation, name=name)
        for name in ("relu", "tanh", "sigmoid", "silu", "mish")
    },
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "gelu": _gelu,
    "softplus": lambda x, beta=1, threshold=20: (x * beta).function("softplus") / beta,
    "_softmax": layers.softmax,
    "_log_softmax": _log_softmax,
    "mean": partial(_reduce, "mean"),
    "sum": partial(_reduce, "sum"),
    "amax": partial(_reduce, "max"),
    "amin": partial(_reduce, "min"),
    "max": partial(_extreme, "max"),
    "min": partial(_extreme, "min"),
    "argmax": partial(_place_of, "max"),
    "argmin": partial(_place_of, "min"),
    "var": _variance,
    "linalg_vector_norm": _norm,
    "cumsum": _cumsum,
    "constant_pad_nd": _pad,
    "linear": layers.linear,
    "mm": layers.product,
    "addmm": lambda bias, x, matrix: layers.product(x, matrix, bias),
    "bmm": layers.products,
    "convolution": layers.convolution,
    "max_pool2d_with_indices": layers.max_pool,
    "avg_pool2d": layers.mean_pool,
    "_adaptive_avg_pool2d": partial(layers.adaptive_pool, "mean"),
    "adaptive_max_pool2d": lambda x, sides: [layers.adaptive_pool("max", x, sides)],
    "embedding": layers.embedding,
    "native_layer_norm": layers.layer_norm,
    "native_group_norm": layers.group_norm,
    "_native_batch_norm_legit": layers.instance_norm,
    "native_dropout": lambda *arguments: [layers.dropout(*arguments)],
    "scaled_dot_product_attention": layers.attention,
}
