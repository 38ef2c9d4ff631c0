"""The logger's output, as read by Python's csv and json, TensorBoard and Pillow."""

import contextlib
import csv
import io
import json
import sys
import tempfile

import matplotlib.pyplot as plt
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tolman import _native
from tolman.common.logger import (
    DEBUG,
    DISABLED,
    Figure,
    FormatUnsupportedError,
    HParam,
    HumanOutputFormat,
    Image,
    KVWriter,
    Logger,
    Video,
    configure,
    logger_for_run,
    make_output_format,
    read_csv,
    read_json,
)

STEP = "time/total_timesteps"
RGB = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 15


class Rows(KVWriter):
    """Keeps what it is given."""

    def __init__(self):
        self.rows = []

    def write(self, key_values, key_excluded, step=0):
        self.rows.append((key_values, key_excluded, step))


def dump(logger, values, step=0):
    for key, value in values.items():
        logger.record(key, value)
    logger.dump(step)


def csv_rows(folder):
    with open(folder / "progress.csv", newline="") as file:
        return list(csv.DictReader(file))


def events(folder):
    return EventAccumulator(str(folder)).Reload()


def curve(folder, key):
    return [(event.step, event.value) for event in events(folder).Scalars(key)]


def shown(folder, value):
    """The picture that TensorBoard gets for `value`."""
    dump(configure(folder, ["tensorboard"]), {"view": value}, 7)
    (event,) = events(folder).Images("view")
    picture = PIL.Image.open(io.BytesIO(event.encoded_image_string))
    assert (event.step, event.width, event.height) == (7, *picture.size)
    return picture


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (3, 3),
        (True, True),
        (2**70, 2.0**70),
        (np.float32(0.1), 0.1),
        (np.int8(-3), -3),
        (np.bool_(False), False),
        (np.array(2.5), 2.5),
        (np.array([[7]]), 7),
    ],
)
def test_numbers_reach_every_file_before_it_is_closed(tmp_path, value, plain):
    logger = configure(tmp_path, ["csv", "json", "tensorboard"])
    dump(logger, {"x": value}, np.int64(5))
    row = json.loads((tmp_path / "progress.json").read_text())
    assert row == {STEP: 5, "x": plain}
    assert type(row["x"]) is type(plain)
    assert read_csv(tmp_path / "progress.csv").to_dict("records") == [pytest.approx(row)]
    assert read_json(tmp_path / "progress.json").to_dict("records") == [row]
    assert curve(tmp_path, "x") == [(5, pytest.approx(float(plain)))]


def test_columns_may_appear_late_and_text_stays_text(tmp_path):
    logger = configure(tmp_path, ["csv"])
    dump(logger, {"a": 'x,"y"\n#z', "none": None}, 1)
    dump(logger, {"a": "=1+1", "b,c": np.array([1, 2]), "-d": 1}, 2)
    assert csv_rows(tmp_path) == [
        {STEP: "1", "a": 'x,"y"\n#z', "b,c": "", "'-d": ""},
        {STEP: "2", "a": "'=1+1", "b,c": "[1, 2]", "'-d": "1"},
    ]
    table = read_csv(tmp_path / "progress.csv")
    assert table["a"].tolist() == ['x,"y"\n#z', "=1+1"]
    assert table["-d"][1] == 1


def test_a_recorded_step_is_not_replaced(tmp_path):
    dump(configure(tmp_path, ["csv"]), {STEP: 500})
    assert csv_rows(tmp_path) == [{STEP: "500"}]


def test_the_table_follows_stdout_and_keys_never_collide():
    logger = logger_for_run(1, None, "PPO", True)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        logger.record("hidden", 1, exclude="stdout")
        dump(logger, {"train/loss": 0.5, "eval/loss": 0.25})
        logger.dump()
    assert out.getvalue().splitlines() == [
        "------------------",
        "| eval/   |      |",
        "|    loss | 0.25 |",
        "| train/  |      |",
        "|    loss | 0.5  |",
        "------------------",
    ]


def test_a_given_stream_gets_short_text_and_stays_open():
    out = io.StringIO()
    logger = Logger(None, [HumanOutputFormat(out, max_length=3)])
    dump(logger, {"long_key": "abcdef"})
    logger.close()
    assert "| long_key | abc... |" in out.getvalue()


def test_output_gets_past_a_progress_bar(capsys):
    bar = _native.ProgressBar(0, 10)
    logger_for_run(1, None, "PPO", True).info("hello")
    bar.set_position(5)
    bar.set_message("half")
    bar.finish()
    assert capsys.readouterr().out == "hello\n"


def test_levels(tmp_path):
    output = configure(tmp_path, ["log", "csv"])
    output.debug("dropped")
    output.warn("kept", 1)
    output.set_level(DEBUG)
    output.debug("kept", 2)
    output.set_level(DISABLED)
    output.error("dropped")
    dump(output, {"x": 1})
    output.close()
    assert (tmp_path / "log.txt").read_text() == f"Logging to {tmp_path}\nkept 1\nkept 2\n"
    assert csv_rows(tmp_path) == []


def test_only_recorded_keys_are_dumped_and_only_once():
    output = Rows()
    logger = Logger(None, [output])
    logger.name_to_value.update(old=1.0, mean=float("nan"))
    for value in (1, None, 2, 6):
        logger.record_mean("mean", value, exclude=["csv", "json"])
    logger.dump(9)
    assert output.rows == [({"mean": 3.0}, {"mean": ("csv", "json")}, 9)]
    assert logger.name_to_value == logger.name_to_count == logger.name_to_excluded == {}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("stdout", Image(RGB, "HWC")),
        ("log", HParam({"a": 1}, {"x": 0})),
        ("csv", Video(RGB, 1)),
        ("json", Image(RGB, "HWC")),
    ],
)
def test_a_value_that_a_format_cannot_hold_must_be_excluded(tmp_path, name, value):
    logger = configure(tmp_path, [name])
    logger.record("thing", value, exclude=name)
    logger.dump()
    with pytest.raises(FormatUnsupportedError, match=f"'thing'.*exclude=.*'{name}'"):
        dump(logger, {"thing": value})
    logger.close()


def test_hyper_parameters_keep_their_types(tmp_path):
    settings = {"rate": np.float32(0.5), "algo": "PPO", "sde": False, "arch": [8, 8]}
    dump(configure(tmp_path, ["tensorboard"]), {"hparams": HParam(settings, {"loss": 0})})
    content = events(tmp_path).PluginTagToContent("hparams")
    session = HParamsPluginData.FromString(content["_hparams_/session_start_info"])
    written = {
        name: value.ListFields()[0][1] for name, value in session.session_start_info.hparams.items()
    }
    assert written == {"rate": 0.5, "algo": "PPO", "sde": False, "arch": "[8, 8]"}
    assert written["sde"] is False
    experiment = HParamsPluginData.FromString(content["_hparams_/experiment"]).experiment
    assert [metric.name.tag for metric in experiment.metric_infos] == ["loss"]
    with pytest.raises(ValueError, match="metric_dict"):
        HParam(settings, {})


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image(RGB, "HWC"), RGB),
        (Image(RGB.transpose(2, 0, 1) / 255, "CHW"), RGB),
        (Image([[-5, 7, 300]], "HW"), [[[0] * 3, [7] * 3, [255] * 3]]),
        (Image([[True, False]], "WH"), [[[255] * 3], [[0] * 3]]),
        (
            Image([RGB] * 9, "NHWC"),
            np.vstack([np.hstack([RGB] * 8), np.hstack([RGB] + [0 * RGB] * 7)]),
        ),
    ],
)
def test_images(tmp_path, image, expected):
    np.testing.assert_array_equal(shown(tmp_path, image).convert("RGB"), expected)


def test_a_video_is_a_gif(tmp_path):
    frames = np.stack([RGB, 255 - RGB])
    gif = shown(tmp_path, Video(frames.transpose(0, 3, 1, 2)[None], fps=20))
    assert (gif.format, gif.info["duration"], gif.info["loop"]) == ("GIF", 50, 0)
    decoded = [np.array(frame.convert("RGB")) for frame in PIL.ImageSequence.Iterator(gif)]
    np.testing.assert_array_equal(decoded, frames)


@pytest.mark.parametrize("close", [True, False])
def test_figures(tmp_path, close):
    figure = plt.figure(figsize=(2, 1), dpi=10, facecolor="red")
    picture = shown(tmp_path, Figure(figure, close))
    assert (picture.size, picture.getpixel((0, 0))) == ((20, 10), (255, 0, 0, 255))
    assert plt.fignum_exists(figure.number) != close
    plt.close(figure)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Image(None, "HWC"), "array of pixels, not NoneType"),
        (Image(RGB, "HWX"), "dataformats"),
        (Image(RGB, "CHW"), "1, 3 or 4 channels"),
        (Image(RGB[:0], "HWC"), r"shape \(0, 3, 3\)"),
        (Image(np.zeros((1, 70_000)), "HW"), "65,535"),
        (Video(RGB, 10), "axes NTCHW"),
        (Video(np.zeros((1, 1, 3, 2, 2)), 0), "fps"),
    ],
)
def test_bad_pictures_say_what_is_wrong(tmp_path, value, message):
    with pytest.raises(ValueError, match=message):
        shown(tmp_path, value)


def test_the_summary_writer_can_be_used_directly(tmp_path):
    writer = make_output_format("tensorboard", tmp_path).writer
    writer.add_scalar("laps", np.float32(2), 3)
    writer.add_text("note", "hello", 4)
    writer.flush()
    assert curve(tmp_path, "laps") == [(3, 2.0)]
    (text,) = events(tmp_path).Tensors("note/text_summary")
    assert (text.step, text.tensor_proto.string_val) == (4, [b"<pre>hello</pre>"])
    with pytest.raises(AttributeError, match="no add_histogram; it has .*add_scalar"):
        writer.add_histogram("weights", np.zeros(3))


def test_a_run_gets_the_next_folder_or_continues_the_latest(tmp_path, capsys):
    parent = tmp_path / "x[1]"
    for name in ("net[8,8]_1", "net[8,8]_9"):
        (parent / name).mkdir(parents=True)
    for step, new_run in ((1, True), (2, False)):
        logger = logger_for_run(0, parent, "net[8,8]", new_run)
        assert logger.get_dir() == str(parent / "net[8,8]_10")
        dump(logger, {"x": step}, step)
    assert curve(parent / "net[8,8]_10", "x") == [(1, 1.0), (2, 2.0)]
    assert logger_for_run(0, parent, "other", False).dir == str(parent / "other_1")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("verbose", [0, 1])
def test_a_run_without_tensorboard_creates_nothing(tmp_path, monkeypatch, capsys, verbose):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    dump(logger_for_run(verbose, None, "PPO", True), {"x": 1})
    assert list(tmp_path.iterdir()) == []
    assert bool(capsys.readouterr().out) == bool(verbose)


def test_defaults_come_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SB3_LOGDIR", str(tmp_path))
    monkeypatch.setenv("SB3_LOG_FORMAT", "json,csv")
    configure()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["progress.csv", "progress.json"]


def test_an_unknown_format_lists_the_valid_ones_and_overwrites_nothing(tmp_path):
    (tmp_path / "progress.csv").write_text("kept")
    with pytest.raises(ValueError, match="'xml'.*stdout, log, csv, json, tensorboard"):
        configure(tmp_path, ["csv", "xml"])
    assert (tmp_path / "progress.csv").read_text() == "kept"


@pytest.mark.parametrize("name", ["csv", "json", "tensorboard"])
def test_misuse_is_an_ordinary_exception(tmp_path, name):
    logger = configure(tmp_path, [name])
    with pytest.raises(ValueError, match="whole number from 0 up, not -1"):
        dump(logger, {"x": 1}, -1)
    with pytest.raises(TypeError, match="key must be text, not 3"):
        dump(logger, {3: 1})
    logger.close()
    with pytest.raises(ValueError, match="closed"):
        dump(logger, {"x": 1})


def test_a_file_system_error_names_the_path(tmp_path):
    (tmp_path / "progress.csv").mkdir()
    with pytest.raises(OSError, match="progress.csv"):
        configure(tmp_path, ["csv"])


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        read_csv(tmp_path / "progress.csv")


def test_a_list_reaches_tensorboard_as_text(tmp_path):
    logger = configure(tmp_path, ["tensorboard"])
    dump(logger, {"weights": np.array([0.25, 0.75])})
    logger.close()
    assert b"[0.25, 0.75]" in next(tmp_path.iterdir()).read_bytes()
