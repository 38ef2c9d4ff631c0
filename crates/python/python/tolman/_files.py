"""Where models and buffers are saved and found."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeAlias

from . import _native

#: A path, or a binary file that is open.
File: TypeAlias = str | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class Content:
    """What a file is wanted for."""

    #: Those that a name may have been given. Saving adds the first.
    suffixes: tuple[str, ...]
    #: The kinds of file that will do.
    kinds: tuple[str, ...] = ()
    #: Its name in a run's folder.
    in_folder: str | None = None


MODEL = Content((".zip", ".tolman"), ("checkpoint",), "checkpoint.tolman")
POLICY = Content((".tolman", ".zip"), ("policy", "checkpoint"), "policy.tolman")
WEIGHTS = Content((".zip", ".tolman"), ("checkpoint", "policy"), "checkpoint.tolman")
BUFFER = Content((".pkl", ".tolman"), ("buffer",))
EPISODES = Content((".tolman",))
ONNX = Content((".onnx",))
HEADER = Content((".h",))


@contextmanager
def saving(file: File, content: Content) -> Iterator[Path]:
    """The path to write. A name without a suffix gets one, and missing folders are made."""
    suffix = content.suffixes[0]
    if isinstance(file, str | os.PathLike):
        path = Path(file)
        if not path.name or str(file).endswith(("/", os.sep)):
            raise ValueError(f"{str(file)!r} names a folder, but a file's name is needed")
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path if path.suffix else path.with_name(path.name + suffix)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (path := Path(folder, f"stream{suffix}"))
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)


@contextmanager
def loading(file: File, content: Content) -> Iterator[Path]:
    """The path to read."""
    if isinstance(file, str | os.PathLike):
        yield _find(Path(file), content)
        return
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "stream")).open("wb") as copy:
            shutil.copyfileobj(file, copy)
            # Saving leaves a stream at its end.
            if copy.tell() == 0 and file.seekable():
                file.seek(0)
                shutil.copyfileobj(file, copy)
        yield path


def _find(path: Path, content: Content) -> Path:
    """What is named, or if there is no such file, the one that has a suffix more."""
    named = path / content.in_folder if content.in_folder and path.is_dir() else path
    if named.is_file():
        return named
    found = [one for suffix in content.suffixes if (one := Path(f"{path}{suffix}")).is_file()]
    fitting = [one for one in found if _native.file_kind(one) in (*content.kinds, None)]
    if len(fitting) > 1:
        raise ValueError(f"{path} may mean {fitting[0]} or {fitting[1]}: give the whole name")
    return next(iter(fitting or found), named)
