"""Arithmetic on tensors that depend on the observation or on weights, which writes steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .steps import Cells, Shape, Steps, items

#: It stands for an infinity, which would turn a product with 0 into NaN.
HUGE = 1e30


@dataclass(eq=False)
class Value:
    """A tensor for one observation. The other operand of an operator may be any constant."""

    steps: Steps
    cells: Cells

    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    def of(self, cells: Any) -> "Value":
        return Value(self.steps, np.asarray(cells))

    def reshape(self, *axes: int) -> "Value":
        return self.of(self.cells.reshape(axes))

    def lift(self, other: Any) -> "Value":
        """The same for a constant."""
        if isinstance(other, Value):
            return other
        numbers, places = np.unique(constant(other), return_inverse=True)
        if len(numbers) > 2:
            numbers, places = constant(other).ravel(), np.arange(places.size)
        step = self.steps.add({"constant": numbers.tolist()}, [], items(1, len(numbers)))
        return self.of(self.steps.cells(step)[places].reshape(np.shape(other)))

    def each(self, op: Any) -> "Value":
        """A function of each number, which is worked out once however often that occurs."""
        cells, places = np.unique(self.cells, return_inverse=True)
        x = self.steps.arrange(cells)
        step = self.steps.add(op, [x], self.steps.shapes[x])
        return self.of(self.steps.cells(step)[places].reshape(self.shape))

    def function(self, function: Any) -> "Value":
        return self.each({"function": function})

    def activation(self, name: str) -> "Value":
        return self.each({"activation": name})

    def affine(self, scale: float, shift: float) -> "Value":
        is_same = (scale, shift) == (1, 0)
        return self if is_same else self.function({"affine": {"scale": scale, "shift": shift}})

    def clamp(self, low: float = -HUGE, high: float = HUGE) -> "Value":
        return self.function({"clamp": {"low": max(low, -HUGE), "high": min(high, HUGE)}})

    def above(self, threshold: float = 0.0) -> "Value":
        return self.function({"above": threshold})

    def in_order(self, op: Any, *others: "Value") -> "Value":
        """A step on like places of some values, in the order in which the fullest of them lies."""
        operands = np.broadcast_arrays(self.cells, *(other.cells for other in others))
        fullest = max(operands, key=lambda cells: len(np.unique(cells)))
        order = np.argsort(fullest, None, "stable")
        # The result has the shape of the first input.
        ranked = sorted(operands, key=lambda cells: cells is not fullest)
        inputs = [self.steps.arrange(cells.ravel()[order]) for cells in ranked]
        step = self.steps.add(op, inputs, self.steps.shapes[inputs[0]])
        return self.of(self.steps.cells(step)[np.argsort(order)].reshape(fullest.shape))

    def _with(self, op: str, other: Any) -> "Value":
        if isinstance(other, Value) or len(numbers := np.unique(constant(other))) > 1:
            return self.in_order(op, self.lift(other))
        number = float(numbers[0])
        result = self.affine(1.0, number) if op == "add" else self.affine(number, 0.0)
        axes = np.broadcast_shapes(self.shape, np.shape(other))
        return self.of(np.broadcast_to(result.cells, axes))

    def __add__(self, other: Any) -> "Value":
        return self._with("add", other)

    def __mul__(self, other: Any) -> "Value":
        return self._with("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Value":
        return self * -1

    def __sub__(self, other: Any) -> "Value":
        return self._with("add", -other if isinstance(other, Value) else -constant(other))

    def __rsub__(self, other: Any) -> "Value":
        return (-self)._with("add", other)

    def __pow__(self, exponent: float) -> "Value":
        return self if exponent == 1 else self.function({"power": float(exponent)})

    def __truediv__(self, other: Any) -> "Value":
        return self._with("mul", other**-1 if isinstance(other, Value) else 1 / constant(other))

    def __rtruediv__(self, other: Any) -> "Value":
        return (self**-1)._with("mul", other)

    def reduce(self, kind: str, axes: Any = None, keeps_axes: bool = False) -> "Value":
        """The "mean", "sum", "max" or "min" along some axes, or along all."""
        if kind == "min":
            return -(-self).reduce("max", axes, keeps_axes)
        axes = self.axes(axes)
        count = math.prod(self.shape[axis] for axis in axes)
        left = [1 if axis in axes else size for axis, size in enumerate(self.shape)]
        left = [size for axis, size in enumerate(left) if keeps_axes or axis not in axes]
        if count == 1:
            return self.reshape(*left)
        table = np.moveaxis(self.cells, axes, range(len(axes))).reshape(count, -1)
        order, width = np.argsort(table[0], kind="stable"), table.shape[1]
        x = self.steps.arrange(
            table[:, order],
            items(count, width),
            lambda shape: (shape.kind, shape.channels) == ("map", width),
        )
        sides = [self.steps.shapes[x].height, self.steps.shapes[x].width]
        pool = {"kind": "max" if kind == "max" else "mean", "window": window(sides, sides)}
        step = self.steps.add({"pool": pool}, [x], Shape("map", 1, 1, width))
        pooled = self.of(self.steps.cells(step)[np.argsort(order)].reshape(left))
        return pooled * count if kind == "sum" else pooled

    def axes(self, given: Any) -> list[int]:
        """The axes that PyTorch means by one, some or none."""
        listed = [] if given is None else np.ravel(given).tolist()
        return sorted(axis % len(self.shape) for axis in listed or range(len(self.shape)))

    def by_item(self, op: Any, width: int, outputs: int, **arrays: Cells | None) -> "Value":
        """A step that takes each run of `width` numbers by itself. The result has a row for each."""
        rows = self.cells.reshape(-1, width)
        order = np.argsort(rows[:, 0], kind="stable")
        x = self.steps.arrange(
            rows[order], items(len(rows), width), lambda one: one.kind == "map" and len(rows) == 1
        )
        shape = items(len(rows), outputs)
        step = (
            self.steps.layer(op, [x], shape, **arrays) if arrays else self.steps.add(op, [x], shape)
        )
        return self.of(self.steps.cells(step).reshape(-1, outputs)[np.argsort(order)])


def constant(given: Any) -> Any:
    return np.clip(np.asarray(given, np.float64), -HUGE, HUGE)


def first_value(*operands: Any) -> Value:
    return next(one for one in operands if isinstance(one, Value))


def window(
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
) -> dict[str, list[int]]:
    sizes = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    return {name: list(pair) for name, pair in sizes.items()}
