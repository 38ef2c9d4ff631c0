"""A batch of observations in memory that several processes share."""

import os
import shutil
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from ._batches import Space, empty_batch, map_leaves

_CACHE_LINE = 64
#: Where Linux keeps such memory. Writing past its end would kill the process.
_FOLDER = "/dev/shm"


class SharedBatch:
    """New memory, or that of another process's batch with this `name`."""

    def __init__(self, space: Space, rows: int, name: str | None = None) -> None:
        self._space, size = space, 0

        def place(_path: str, _leaf: Space, array: Any) -> Any:
            nonlocal size
            start, size = size, size + (array.nbytes // _CACHE_LINE + 1) * _CACHE_LINE
            return array.shape, array.dtype, start

        self._places = map_leaves(place, space, empty_batch(space, rows))
        if name is None and os.path.isdir(_FOLDER) and shutil.disk_usage(_FOLDER).free < size:
            raise MemoryError(
                f"the observations need {size:,} bytes of shared memory, and {_FOLDER} has less; "
                "give a container more with --shm-size"
            )
        self._memory = SharedMemory(name, create=name is None, size=size)
        self.name = self._memory.name

    @staticmethod
    def prepare() -> None:
        """Comes before the processes start, so that they do not each take the memory for theirs."""
        if os.name == "posix":
            resource_tracker.ensure_running()

    def unlink(self) -> None:
        """Gives up the name, so that the memory ends with the last process, however that ends."""
        self._memory.unlink()

    def read(self) -> Any:
        """A copy of the batch."""
        return map_leaves(
            lambda _path, _leaf, place: self._view(*place).copy(), self._space, self._places
        )

    def write(self, first: int, batch: Any) -> None:
        """Copies a smaller batch to the rows from `first` on."""

        def copy(_path: str, _leaf: Space, place: Any, rows: Any) -> None:
            self._view(*place)[first : first + len(rows)] = rows

        map_leaves(copy, self._space, self._places, batch)

    def _view(self, shape: tuple[int, ...], dtype: Any, start: int) -> Any:
        # No view is kept, since memory that has one cannot be closed.
        return np.ndarray(shape, dtype, self._memory.buf, start)
