"""Where models and buffers are saved and found."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

SUFFIX = ".tolman"

#: A path, or a binary file that is open.
File: TypeAlias = str | os.PathLike[str] | IO[bytes]


@contextmanager
def saving(file: File, suffix: str = SUFFIX) -> Iterator[Path]:
    """The path to write. A name without a suffix gets one, and missing folders are made."""
    if isinstance(file, str | os.PathLike):
        path = Path(file)
        if not path.name or str(file).endswith(("/", os.sep)):
            raise ValueError(f"{str(file)!r} names a folder, but a file's name is needed")
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path if path.suffix else path.with_name(path.name + suffix)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (path := Path(folder, "stream"))
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)


@contextmanager
def loading(file: File, in_folder: str | None = None) -> Iterator[Path]:
    """The path to read, which may be that of the file `in_folder` of a run's folder."""
    if isinstance(file, str | os.PathLike):
        path = Path(file)
        # SB3's scripts ask for the suffixes that SB3 would have added.
        stem = path.with_suffix("") if path.suffix in (".zip", ".pkl") else path
        names = {path, stem, Path(f"{stem}{SUFFIX}"), Path(f"{stem}.zip")}
        found = [name for name in names if name.is_file()]
        if path.suffix not in ("", ".zip", ".pkl") and path in found:
            found = [path]
        # To SB3 these names are one file, which the latest save would have replaced.
        default = path / in_folder if in_folder and path.is_dir() else path
        yield max(found, key=lambda name: name.stat().st_mtime_ns, default=default)
        return
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "stream")).open("wb") as copy:
            shutil.copyfileobj(file, copy)
        yield path
