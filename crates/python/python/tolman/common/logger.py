"""Collects a run's metrics and sends them to the console, to files and to TensorBoard."""

from __future__ import annotations

import importlib
import io
import json
import math
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, NoReturn, TextIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tolman import _native

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas

DEBUG = 10
INFO = 20
WARN = 30
ERROR = 40
DISABLED = 50

_Path = str | os.PathLike[str]
_Plain = bool | int | float | str
_Excluded = dict[str, tuple[str, ...]]

_PICTURES_PER_ROW = 8


@dataclass(eq=False)
class Image:
    """A picture for TensorBoard, of integers from 0 to 255 or reals from 0 to 1.

    `dataformats` names its axes, as in "HWC", "CHW" or "HW". An "N" axis is laid out as a grid.
    """

    image: ArrayLike
    dataformats: str


@dataclass(eq=False)
class Video:
    """Frames for TensorBoard, with the axes (video, time, channel, height, width)."""

    frames: ArrayLike
    fps: float


@dataclass(eq=False)
class Figure:
    """A Matplotlib figure for TensorBoard. With `close`, writing it also closes it."""

    figure: matplotlib.figure.Figure
    close: bool


@dataclass(eq=False)
class HParam:
    """A run's settings for TensorBoard's HParams tab.

    The keys of `metric_dict` name the scalars that the tab shows beside them.
    """

    hparam_dict: Mapping[str, Any]
    metric_dict: Mapping[str, float]

    def __post_init__(self) -> None:
        if not self.metric_dict:
            raise ValueError("metric_dict must name at least one scalar to compare runs by")


class FormatUnsupportedError(NotImplementedError):
    """A recorded value is of a kind that an output format cannot hold."""

    def __init__(self, unsupported_formats: Sequence[str], value_description: str) -> None:
        formats = tuple(unsupported_formats)
        super().__init__(
            f"cannot write {value_description} to {' or '.join(formats)}; "
            f"record it with exclude={formats!r}"
        )


class KVWriter:
    """A destination for metrics. Subclass it to add your own."""

    def write(self, key_values: dict[str, Any], key_excluded: _Excluded, step: int = 0) -> None:
        """Write a row. `key_excluded` has, for each key, the formats that should skip it."""
        raise NotImplementedError(f"{type(self).__name__} must define write")

    def close(self) -> None:
        """Release whatever the writer holds."""


class SeqWriter:
    """A destination for messages. Subclass it to add your own."""

    def write_sequence(self, sequence: list[str]) -> None:
        """Write the parts of one message."""
        raise NotImplementedError(f"{type(self).__name__} must define write_sequence")


class HumanOutputFormat(KVWriter, SeqWriter):
    """Prints tables and messages to a file or a text stream, by default the current `sys.stdout`.

    Text is cut short after `max_length` characters. Keys never are, so they cannot collide.
    """

    def __init__(
        self, filename_or_file: _Path | TextIO | None = None, max_length: int = 36
    ) -> None:
        self.max_length = max_length
        self.own_file = isinstance(filename_or_file, str | os.PathLike)
        if isinstance(filename_or_file, str | os.PathLike):
            filename_or_file = open(filename_or_file, "w", encoding="utf-8")  # noqa: SIM115
        elif filename_or_file is not None and not hasattr(filename_or_file, "write"):
            raise ValueError(f"expected a path or a text stream, not {filename_or_file!r}")
        self._stream = filename_or_file

    @property
    def file(self) -> TextIO:
        """The stream that is printed to."""
        return sys.stdout if self._stream is None else self._stream

    def write(self, key_values: dict[str, Any], key_excluded: _Excluded, step: int = 0) -> None:
        """Print a table of the values that are excluded from neither "stdout" nor "log"."""
        if row := _text_row(key_values, key_excluded, "stdout", "log"):
            self._print(_native.render_table(row, self.max_length))

    def write_sequence(self, sequence: list[str]) -> None:
        """Print the parts on one line."""
        self._print(" ".join(sequence) + "\n")

    def close(self) -> None:
        """Close the file, unless it was given as a stream."""
        if self.own_file:
            self.file.close()

    def _print(self, text: str) -> None:
        _native.above_progress_bar(lambda: print(text, end="", file=self.file, flush=True))


class _RowOutputFormat(KVWriter):
    def __init__(self, name: str, writer: _native.RowWriter) -> None:
        self._name = name
        self._writer = writer

    def write(self, key_values: dict[str, Any], key_excluded: _Excluded, step: int = 0) -> None:
        """Add a row. `step` goes under `time/total_timesteps` unless that key was recorded."""
        self._writer.write(step, _text_row(key_values, key_excluded, self._name))

    def close(self) -> None:
        """Close the file."""
        self._writer.close()


class CSVOutputFormat(_RowOutputFormat):
    """Writes a CSV file afresh, with a column per key."""

    def __init__(self, filename: _Path) -> None:
        super().__init__("csv", _native.RowWriter.csv(filename))


class JSONOutputFormat(_RowOutputFormat):
    """Writes a file afresh, with a JSON object per line."""

    def __init__(self, filename: _Path) -> None:
        super().__init__("json", _native.RowWriter.json(filename))


class SummaryWriter:
    """Writes TensorBoard events directly, with some of the methods of PyTorch's class."""

    def __init__(self, log_dir: _Path) -> None:
        self.log_dir = os.fspath(log_dir)
        self._events = _native.TensorBoardWriter(log_dir)

    def add_scalar(self, tag: str, scalar_value: Any, global_step: int | None = None) -> None:
        """Add a point to the curve `tag`."""
        number = _scalar(scalar_value)
        if number is None or isinstance(number, str):
            raise ValueError(f"{tag!r} must be a single number, not {scalar_value!r}")
        self._events.write(global_step or 0, {tag: number})

    def add_text(self, tag: str, text_string: str, global_step: int | None = None) -> None:
        """Add text, which is shown as typed."""
        self._events.write(global_step or 0, {tag: str(text_string)})

    def add_image(
        self,
        tag: str,
        img_tensor: ArrayLike,
        global_step: int | None = None,
        *,
        dataformats: str = "CHW",
    ) -> None:
        """Add a picture; see `Image`."""
        rgba = _rgba_grid(_with_axes(tag, img_tensor, dataformats, "NHWC"))
        self._events.write_image(global_step or 0, tag, rgba.shape[:2], rgba.tobytes())

    def add_video(
        self, tag: str, vid_tensor: ArrayLike, global_step: int | None = None, fps: float = 4
    ) -> None:
        """Add a video as a GIF; see `Video`."""
        frames = _with_axes(tag, vid_tensor, "NTCHW", "TNHWC")
        size = _rgba_grid(frames[0]).shape[:2]
        # One frame at a time, as an episode's worth of pixels is large.
        pixels = (_rgba_grid(frame).tobytes() for frame in frames)
        self._events.write_video(global_step or 0, tag, size, pixels, fps)

    def add_figure(
        self,
        tag: str,
        figure: matplotlib.figure.Figure,
        global_step: int | None = None,
        close: bool = True,
    ) -> None:
        """Add a Matplotlib figure as a picture."""
        original = figure.canvas
        canvas = _require("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
        try:
            canvas.draw()
        finally:
            figure.set_canvas(original)
        self.add_image(tag, canvas.buffer_rgba(), global_step, dataformats="HWC")
        if close:
            _require("matplotlib.pyplot").close(figure)

    def flush(self) -> None:
        """Make everything added so far visible to TensorBoard."""
        self._events.flush()

    def close(self) -> None:
        """Flush and close the event file."""
        self._events.close()

    def _add_hparam(self, value: HParam) -> None:
        settings = {name: _plain(setting) for name, setting in value.hparam_dict.items()}
        self._events.write_hparams(settings, list(value.metric_dict))

    def __getattr__(self, name: str) -> NoReturn:
        methods = ", ".join(method for method in dir(type(self)) if method.startswith("add_"))
        raise AttributeError(f"Tolman's SummaryWriter has no {name}; it has {methods}")


class TensorBoardOutputFormat(KVWriter):
    """Adds an event file to `folder`. Its `writer` is a `SummaryWriter`."""

    def __init__(self, folder: _Path) -> None:
        self.writer = SummaryWriter(folder)

    def write(self, key_values: dict[str, Any], key_excluded: _Excluded, step: int = 0) -> None:
        """Write the values that are not excluded from "tensorboard"."""
        for key, value in filter_excluded_keys(key_values, key_excluded, "tensorboard").items():
            if isinstance(scalar := _scalar(value), str):
                self.writer.add_text(key, scalar, step)
            elif scalar is not None:
                self.writer.add_scalar(key, scalar, step)
            elif isinstance(value, Image):
                self.writer.add_image(key, value.image, step, dataformats=value.dataformats)
            elif isinstance(value, Video):
                self.writer.add_video(key, value.frames, step, value.fps)
            elif isinstance(value, Figure):
                self.writer.add_figure(key, value.figure, step, value.close)
            elif isinstance(value, HParam):
                self.writer._add_hparam(value)
            elif value is not None:
                self.writer.add_text(key, str(_plain(value)), step)
        self.writer.flush()

    def close(self) -> None:
        """Close the event file."""
        self.writer.close()


class Logger:
    """Gathers values with `record`, and sends them to every output format with `dump`."""

    def __init__(self, folder: _Path | None, output_formats: list[KVWriter]) -> None:
        self.dir = None if folder is None else os.fspath(folder)
        self.output_formats = output_formats
        self.level = INFO
        self.name_to_value: dict[str, Any] = defaultdict(float)
        self.name_to_count: dict[str, int] = defaultdict(int)
        # Only these keys are written. Any others in `name_to_value` are there to be read.
        self.name_to_excluded: _Excluded = {}

    def record(self, key: str, value: Any, exclude: str | Iterable[str] | None = None) -> None:
        """Set `key` for the next dump, in every format but those that `exclude` names."""
        self.name_to_value[key] = value
        self.name_to_excluded[key] = _as_tuple(exclude)

    def record_mean(
        self, key: str, value: float | None, exclude: str | Iterable[str] | None = None
    ) -> None:
        """Like `record`, but dump the mean of the values given for `key`. `None` does not count."""
        if value is None:
            return
        count = self.name_to_count[key]
        total = self.name_to_value[key] * count if count else 0.0
        self.name_to_count[key] = count + 1
        self.record(key, (total + value) / (count + 1), exclude)

    def dump(self, step: int = 0) -> None:
        """Write what was recorded since the last dump, and forget it."""
        try:
            if self.level < DISABLED and self.output_formats:
                values = {key: self.name_to_value[key] for key in self.name_to_excluded}
                for output in self.output_formats:
                    # One that is only a `SeqWriter` takes no metrics.
                    if hasattr(output, "write"):
                        output.write(values, dict(self.name_to_excluded), step)
        finally:
            self.name_to_value.clear()
            self.name_to_count.clear()
            self.name_to_excluded.clear()

    def log(self, *args: object, level: int = INFO) -> None:
        """Print `args` to the console and the log file, if `level` reaches the logger's."""
        if level >= self.level:
            for output in self.output_formats:
                if isinstance(output, SeqWriter):
                    output.write_sequence([str(arg) for arg in args])

    def debug(self, *args: object) -> None:
        """`log` at the level `DEBUG`."""
        self.log(*args, level=DEBUG)

    def info(self, *args: object) -> None:
        """`log` at the level `INFO`."""
        self.log(*args, level=INFO)

    def warn(self, *args: object) -> None:
        """`log` at the level `WARN`."""
        self.log(*args, level=WARN)

    def error(self, *args: object) -> None:
        """`log` at the level `ERROR`."""
        self.log(*args, level=ERROR)

    def set_level(self, level: int) -> None:
        """Drop messages below `level`. `DISABLED` drops metrics too."""
        self.level = level

    def get_dir(self) -> str | None:
        """The folder of the log files, if there is one."""
        return self.dir

    def close(self) -> None:
        """Close every output format."""
        for output in self.output_formats:
            output.close()


# How each format is opened, given a folder and a suffix for the file's name.
_FORMATS: dict[str, Callable[[_Path, str], KVWriter]] = {
    "stdout": lambda folder, suffix: HumanOutputFormat(),
    "log": lambda folder, suffix: HumanOutputFormat(os.path.join(folder, f"log{suffix}.txt")),
    "csv": lambda folder, suffix: CSVOutputFormat(os.path.join(folder, f"progress{suffix}.csv")),
    "json": lambda folder, suffix: JSONOutputFormat(os.path.join(folder, f"progress{suffix}.json")),
    "tensorboard": lambda folder, suffix: TensorBoardOutputFormat(folder),
}


def make_output_format(_format: str, log_dir: _Path, log_suffix: str = "") -> KVWriter:
    """Open "stdout", "log", "csv", "json" or "tensorboard" in `log_dir`, creating it if need be."""
    _check_format(_format)
    os.makedirs(log_dir, exist_ok=True)
    return _FORMATS[_format](log_dir, log_suffix)


def configure(folder: _Path | None = None, format_strings: Iterable[str] | None = None) -> Logger:
    """A logger that writes the named formats in `folder`, for a model's `set_logger`.

    The folder defaults to `$SB3_LOGDIR`, or else a new temporary one. The formats default to
    those in `$SB3_LOG_FORMAT`, between commas, or else "stdout", "log" and "csv".
    """
    if format_strings is None:
        format_strings = os.environ.get("SB3_LOG_FORMAT", "stdout,log,csv").split(",")
    names = [name for name in _as_tuple(format_strings) if name]
    # All are checked first, because opening a format overwrites its file.
    for name in names:
        _check_format(name)
    if folder is None:
        prefix = time.strftime("tolman-%Y-%m-%d-%H-%M-%S-")
        folder = os.environ.get("SB3_LOGDIR") or tempfile.mkdtemp(prefix=prefix)
    os.makedirs(folder, exist_ok=True)
    logger = Logger(folder, [make_output_format(name, folder) for name in names])
    if names != ["stdout"]:
        logger.log("Logging to", logger.dir)
    return logger


def logger_for_run(
    verbose: int, tensorboard_log: _Path | None, tb_log_name: str, new_run: bool
) -> Logger:
    """The logger that `learn` uses when none was set.

    It prints if `verbose` is 1 or more. It creates files only if `tensorboard_log` is given, in
    its folder `<tb_log_name>_N`: the next N for a new run, or else the latest.
    """
    if tensorboard_log is None:
        return Logger(None, [HumanOutputFormat()] if verbose >= 1 else [])
    pick = _native.create_numbered_folder if new_run else _native.latest_numbered_folder
    formats = ["stdout", "tensorboard"] if verbose >= 1 else ["tensorboard"]
    return configure(pick(tensorboard_log, tb_log_name), formats)


def filter_excluded_keys(
    key_values: dict[str, Any], key_excluded: _Excluded, _format: str
) -> dict[str, Any]:
    """The values that are not excluded from `_format`."""
    return {
        key: value
        for key, value in key_values.items()
        if _format not in (key_excluded.get(key) or ())
    }


def read_csv(filename: _Path | IO[str]) -> pandas.DataFrame:
    """The rows of a CSV log, with text as it was recorded. Needs pandas."""
    pandas = _require("pandas")
    if isinstance(filename, str | os.PathLike):
        filename = io.StringIO(_native.read_sheet(filename, False)[0].decode(errors="replace"))
    table = pandas.read_csv(filename)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_unguard)
    return table.rename(columns=_unguard)


def read_json(filename: _Path) -> pandas.DataFrame:
    """The rows of a JSON lines log. Needs pandas."""
    with open(filename, encoding="utf-8") as file:
        return _require("pandas").DataFrame([json.loads(line) for line in file])


def _require(module: str) -> Any:
    """Import a module of a package that Tolman does not depend on."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"this needs {package}: run `pip install {package}`") from error


def _check_format(name: str) -> None:
    if name not in _FORMATS:
        raise ValueError(f"unknown log format {name!r}; use one of {', '.join(_FORMATS)}")


def _as_tuple(names: str | Iterable[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _unguard(cell: object) -> object:
    return _native.unguard_csv_text(cell) if isinstance(cell, str) else cell


def _unsupported(key: str, value: object, *formats: str) -> FormatUnsupportedError:
    return FormatUnsupportedError(formats, f"the {type(value).__name__} {key!r}")


def _scalar(value: object) -> _Plain | None:
    """`value` as one of Python's own scalars, or `None` if it is not a single number or text."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    if isinstance(value, np.floating):
        # By way of its digits, so that a 32-bit 0.1 is not logged as 0.10000000149011612.
        return float(np.format_float_scientific(value))
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, bool | int | float | str) else None


def _plain(value: object) -> _Plain:
    """`value` as a scalar, or failing that as text."""
    if (scalar := _scalar(value)) is not None:
        return scalar
    # NumPy's own text leaves out the middle of a long array.
    return str(value.tolist() if isinstance(value, np.ndarray) else value)


def _text_row(values: dict[str, Any], excluded: _Excluded, *formats: str) -> dict[str, _Plain]:
    """The values for a format that holds only numbers and text. `None` is no value."""
    for name in formats:
        values = filter_excluded_keys(values, excluded, name)
    for key, value in values.items():
        if isinstance(value, Image | Video | Figure | HParam):
            raise _unsupported(key, value, *formats)
    return {key: _plain(value) for key, value in values.items() if value is not None}


def _with_axes(tag: str, pixels: ArrayLike, given: str, wanted: str) -> NDArray[Any]:
    """Reorder the axes of `pixels` from `given` to `wanted`, adding any that are missing."""
    array = np.asarray(pixels)
    if array.dtype.kind not in "buif":
        raise ValueError(f"{tag!r} must be an array of pixels, not {type(pixels).__name__}")
    axes = given.upper() + "".join(axis for axis in wanted if axis not in given.upper())
    if sorted(axes) != sorted(wanted) or not {"H", "W"} <= set(given.upper()):
        raise ValueError(f"dataformats must be like 'HWC', 'CHW', 'HW' or 'NCHW', not {given!r}")
    shape = array.shape
    if array.ndim == len(given) and array.size > 0:
        array = array.reshape(shape + (1,) * (len(axes) - len(given)))
        array = array.transpose([axes.index(axis) for axis in wanted])
        if np.size(array, -1) in (1, 3, 4):
            return array
    raise ValueError(
        f"{tag!r} has the shape {shape}, but needs the axes {given}, "
        "none of them empty, with 1, 3 or 4 channels"
    )


def _rgba_grid(pictures: NDArray[Any]) -> NDArray[np.uint8]:
    """Lay out pictures with the axes NHWC as one, with the axes HWC and four channels."""
    if pictures.dtype.kind in "bf":
        pictures = np.rint(np.nan_to_num(np.clip(pictures, 0, 1)) * 255.0)
    elif pictures.dtype != np.uint8:
        pictures = pictures.astype(np.int64).clip(0, 255)
    count, height, width, channels = pictures.shape
    columns = min(count, _PICTURES_PER_ROW)
    rows = math.ceil(count / columns)
    grid = np.zeros((rows * columns, height, width, 4), np.uint8)
    grid[..., 3] = 255
    grid[:count, ..., : max(channels, 3)] = pictures
    grid = grid.reshape(rows, columns, height, width, 4).swapaxes(1, 2)
    return grid.reshape(rows * height, columns * width, 4)
