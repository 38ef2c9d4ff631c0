"""The mark by which `predict` knows whether an array is normalised or raw."""

from enum import Enum
from typing import Any

import numpy as np

from ._batches import Space, map_leaves


class Mark(Enum):
    RAW = "raw"
    NORMALIZED = "normalised"
    #: Normalised by a wrapper whose statistics came from no model, file or script.
    UNRELATED = "normalised with unrelated statistics"


class Marked(np.ndarray[Any, Any]):
    """An array as it was handed out. Its rows keep the mark, and any arithmetic drops it."""

    # Views share the list, so that a write through one unmarks them all.
    _mark: list[Mark | None]

    def __array_finalize__(self, source: Any) -> None:
        mark = getattr(source, "_mark", [None])
        self._mark = list(mark) if self.flags.owndata else mark

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        written = inputs[:1] if method == "at" else options.get("out", ())
        for array in written:
            if isinstance(array, Marked):
                array._mark[0] = None
        options = {name: _plain(value) for name, value in options.items()}
        return getattr(ufunc, method)(*_plain(inputs), **options)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if (
            func in (np.copyto, np.put, np.putmask, np.place)
            and args
            and isinstance(args[0], Marked)
        ):
            args[0]._mark[0] = None
        result = super().__array_function__(func, types, args, kwargs)
        return _plain(result) if isinstance(result, Marked) and result.flags.owndata else result

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        self._mark[0] = None

    def __reduce_ex__(self, protocol: Any) -> Any:
        return mark, (_plain(self), self._mark[0])

    def __repr__(self) -> str:
        return repr(_plain(self))


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.view(np.ndarray) if isinstance(value, Marked) else value


def mark(array: Any, kind: Mark | None) -> Any:
    """A view of an array that has the mark. With None, the array as it is."""
    if kind is None or not isinstance(array, np.ndarray):
        return array
    marked = np.asarray(array).view(Marked)
    marked._mark = [kind]
    return marked


def mark_raw(space: Space, obs: Any) -> Any:
    """An observation or a batch whose arrays are all marked as raw."""
    return map_leaves(lambda _path, _leaf, array: mark(array, Mark.RAW), space, obs)


def mark_of(array: Any) -> Mark | None:
    """The mark of an array, or that which a list of rows shares."""
    if isinstance(array, list | tuple):
        marks = set(map(mark_of, array))
        return marks.pop() if len(marks) == 1 else None
    return array._mark[0] if isinstance(array, Marked) else None
