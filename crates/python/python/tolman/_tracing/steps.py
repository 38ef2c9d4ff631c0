"""The steps of a graph, as they are being written.

Every number that a pass computes or reads is a *cell*, with an index of its own. A tensor is an
array of those indices, so that reshaping, slicing and joining cost no step. Only a computation
gathers the cells that it needs, unless they already lie in its order.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Cells: TypeAlias = NDArray[np.int64]


class UnsupportedError(Exception):
    """The graph has no equal of something. The message is a noun for it."""


class UsedTwiceError(Exception):
    """The tensor of this name learns, and is used in two ways that no layers can share."""


class Shape(NamedTuple):
    """A "row", a "set" of `width` items, or a grid: a "map" or an "image"."""

    kind: str
    height: int
    width: int
    channels: int

    @property
    def size(self) -> int:
        return self.height * self.width * self.channels

    def data(self) -> dict[str, Any]:
        if self.kind in ("row", "set"):
            items = {"count": self.width, "width": self.channels}
            return {self.kind: self.channels if self.kind == "row" else items}
        return {self.kind: {"height": self.height, "width": self.width, "channels": self.channels}}


def items(count: int, width: int) -> Shape:
    return Shape("row" if count == 1 else "set", 1, count, width)


@dataclass
class _Source:
    """A run of cells: a step's result, or a field or tensor that gets a step once it is read."""

    first: int
    axes: tuple[int, ...]
    #: A field's index, or a tensor's name. An action mask has neither, and no step.
    origin: int | str | None = None
    steps: dict[Shape | None, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.axes)


class Steps:
    """`frozen` tensors do not learn. `plain` ones are read as they are, and never by a layer."""

    def __init__(self, frozen: Collection[str], plain: Collection[str]) -> None:
        self._frozen, self._plain = frozen, plain
        self._sources: list[_Source] = []
        self._steps: list[dict[str, Any]] = []
        self._results: list[Cells] = []
        self._known: dict[Any, int] = {}
        self._claimed: dict[str, NDArray[np.bool_]] = {}
        self.shapes: list[Shape] = []

    def source(self, axes: tuple[int, ...], origin: int | str | None = None) -> Cells:
        """New cells."""
        first = self._sources[-1].first + self._sources[-1].size if self._sources else 0
        self._sources.append(_Source(first, axes, origin))
        return np.arange(first, first + math.prod(axes)).reshape(axes)

    def add(self, op: Any, inputs: list[int], shape: Shape, **more: Any) -> int:
        """Adds a step, and returns its number."""
        self._steps.append({"op": op, "inputs": inputs, **more})
        self.shapes.append(shape)
        self._results.append(self.source((shape.size,)))
        self._sources[-1].steps[None] = number = len(self._steps) - 1
        return number

    def cells(self, step: int) -> Cells:
        return self._results[step]

    def arrange(
        self,
        cells: Cells,
        shape: Shape | None = None,
        will_do: Callable[[Shape], bool] = lambda _: False,
    ) -> int:
        """A step with these cells in their order: in `shape` or one that `will_do`, or else in any."""
        cells, wanted = cells.ravel(), shape or items(1, cells.size)
        owners = self._owners(cells)
        order = owners[np.sort(np.unique(owners, return_index=True)[1])]
        sources = [self._sources[owner] for owner in order]
        shifts = np.zeros(len(self._sources), np.int64)
        shifts[order] = np.cumsum([0, *(one.size for one in sources[:-1])]) - [
            one.first for one in sources
        ]
        places, size = cells + shifts[owners], sum(one.size for one in sources)
        is_whole = np.array_equal(places, np.arange(size))
        if len(sources) == 1:
            step = self._step_of(sources[0], shape if is_whole else None)
        else:
            step = self._once("concat", [self._step_of(one) for one in sources], items(1, size))
        if is_whole and (shape in (None, self.shapes[step]) or will_do(self.shapes[step])):
            return step
        gather = {"shape": wanted.data(), "places": {"starts": places.tolist()}}
        return self._once({"gather": gather}, [step], wanted)

    def is_field(self, cells: Cells) -> bool:
        """Whether they are a whole field of the observation, in its order."""
        source = self._sources[self._owners(cells.ravel()[:1])[0]]
        is_whole = np.array_equal(cells.ravel() - source.first, np.arange(source.size))
        return isinstance(source.origin, int) and is_whole

    def view(self, cells: Cells) -> dict[str, Any] | None:
        """Where the cells lie in a tensor of the module's, if they are a strided view of one."""
        corner = int(cells.flat[0])
        source = self._sources[self._owners(np.array([corner]))[0]]
        if not isinstance(source.origin, str) or source.origin in self._plain:
            return None
        seconds = (cells.take(min(1, size - 1), axis) for axis, size in enumerate(cells.shape))
        strides = [int(np.ravel(second)[0]) - corner for second in seconds]
        regular = corner + np.tensordot(strides, np.indices(cells.shape), 1)
        is_within = min(strides) >= 0 and cells.max() < source.first + source.size
        if not (is_within and np.array_equal(cells, regular) and _are_distinct(cells)):
            return None
        offset = corner - source.first
        return {"tensor": source.origin, "shape": source.axes, "offset": offset, "strides": strides}

    def layer(self, op: Any, inputs: list[int], shape: Shape, **arrays: Cells | None) -> int:
        """Adds a step whose arrays are parts of tensors. One that is None is left out of it."""
        views = {name: self.view(own) for name, own in arrays.items() if own is not None}
        if None in views.values():
            raise UnsupportedError(
                "a layer whose weights are computed, or shared with other layers"
            )
        key = repr((op, views))
        if key in self._known:
            if op == "batch_norm":
                raise UnsupportedError("a batch norm that is applied twice")
            return self.add(op, inputs, shape, tied=self._known[key])
        frozen = []
        for name, own in arrays.items():
            view = views.get(name)
            if own is not None and view is not None and view["tensor"] not in self._frozen:
                self._claim(view, own)
            elif name in ("weight", "bias"):
                frozen.append(name)
        self._known[key] = self.add(op, inputs, shape, frozen=frozen, views=views)
        return self._known[key]

    def finish(self, last: int) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """The graph that ends in a step, and the view of each of its arrays."""
        needed = {last}
        for number in range(last, -1, -1):
            needed.update(self._steps[number]["inputs"] if number in needed else ())
        numbers = {old: new for new, old in enumerate(sorted(needed))}
        graph: list[dict[str, Any]] = []
        arrays: dict[str, Any] = {}
        owners: dict[int, int] = {}
        for old, new in numbers.items():
            step = self._steps[old]
            graph.append({"op": step["op"], "inputs": [numbers[one] for one in step["inputs"]]})
            first = step.get("tied", old)
            if first in owners:
                graph[-1]["tied"] = owners[first]
            elif "views" in self._steps[first]:
                name, owners[first] = len(owners), new
                graph[-1] |= {"name": f"encoder.{name}", "frozen": self._steps[first]["frozen"]}
                arrays |= {f"{name}.{key}": one for key, one in self._steps[first]["views"].items()}
        return graph, arrays

    def _owners(self, cells: Cells) -> Cells:
        return np.searchsorted([source.first for source in self._sources], cells, "right") - 1

    def _once(self, op: Any, inputs: list[int], shape: Shape) -> int:
        key = repr((op, inputs))
        if key not in self._known:
            self._known[key] = self.add(op, inputs, shape)
        return self._known[key]

    def _step_of(self, source: _Source, shape: Shape | None = None) -> int:
        row = items(1, source.size)
        if isinstance(source.origin, int):
            op = {"field": {"index": source.origin, "shape": (shape or row).data()}}
            return self._once(op, [], shape or row)
        if not source.steps:
            if source.origin is None:
                raise UnsupportedError("the action mask as a feature")
            view = {"tensor": source.origin, "shape": source.axes, "offset": 0, "strides": [1]}
            frozen = ["weight"] * (source.origin in self._frozen)
            if not frozen:
                self._claim(view, np.arange(source.size))
            whole = {"weights": source.size}
            source.steps[None] = self.add(whole, [], row, frozen=frozen, views={"weight": view})
        return source.steps[None]

    def _claim(self, view: dict[str, Any], cells: Cells) -> None:
        """Two arrays must not learn one number of a tensor, each by itself."""
        size = math.prod(view["shape"])
        claimed = self._claimed.setdefault(view["tensor"], np.zeros(size, bool))
        places = cells - cells.flat[0] + view["offset"]
        if claimed[places].any():
            raise UsedTwiceError(view["tensor"])
        claimed[places] = True


def _are_distinct(cells: Cells) -> bool:
    return bool(np.diff(np.sort(cells, None)).all())
