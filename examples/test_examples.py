"""Runs each example briefly, and checks what it prints against chance or a formula."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture
def output(request, tmp_path):
    """Runs the example that the test is named after, and returns what it printed."""

    def run(*steps):
        example = request.node.name.removeprefix("test_")
        cargo = ["cargo", "run", "--quiet", "--manifest-path", ROOT / "Cargo.toml"]
        command = [*cargo, "--example", example, "--", *map(str, steps)]
        print(text := subprocess.check_output(command, cwd=tmp_path, text=True))
        return text

    return run


def numbers(pattern, text):
    """The number at the `#` in each match of the pattern."""
    return [float(found) for found in re.findall(pattern.replace("#", r"(-?[\d.]*\d)"), text)]


def test_every_example_has_a_test():
    examples = [*ROOT.glob("examples/*.rs"), *ROOT.glob("crates/*/examples/*.rs")]
    assert examples and {f"test_{example.stem}" for example in examples} <= globals().keys()


def test_train_and_evaluate(output, tmp_path):
    [score] = numbers("scores #", output(10_000))
    assert score > 100  # random play balances for 22 steps
    assert (tmp_path / "cartpole.tolman").exists()


def test_own_environment(output):
    text = output(20_000)
    [before], [after] = numbers("# degrees before", text), numbers("# after", text)
    assert after < before / 2
    [heat] = numbers(r"target of 21: \[#", text)
    assert heat > 0  # a cold room gets more than half the power


def test_own_loop(output):
    _, caught = numbers("catches #%", output(8_000))
    assert caught > 50  # ignoring the ball catches at most one in five


def test_swarm(output):
    first, last = numbers("lived for # frames", output(20_000))
    assert first < 60 and last > 180  # one that never eats starves at 30, and none outlives 200


def test_gsde(output):
    plain, smooth = numbers("torque by #", output(4_096))
    # Two draws of a standard normal lie 1.13 apart on average, and clipping takes a little off.
    assert 0.9 < plain < 1.2 and smooth < plain / 2


def test_sac_gsde(output):
    [score] = numbers("step  2000: return #", output(2_000))
    assert -100 < score <= 100  # full power for 999 steps costs 99.9, and the flag pays 100


def test_hindsight(output):
    uniform, hindsight = numbers("opens #%", output(15_000))
    assert hindsight > uniform + 10


def test_own_algorithm(output):
    config = ROOT / "examples/munchausen.toml"
    output("train", "--config", config, "--steps", 3_000, "--out", "run")
    [score] = numbers("episodes: #", output("resume", "run", "--steps", 6_000))
    assert score > 50  # random play balances for 22 steps


def test_own_on_policy(output):
    [score] = numbers(
        "episodes: #", output("train", "awr", "CartPole-v1", "--steps", 20_000, "--seed", 0)
    )
    assert score > 100


def test_own_encoder(output):
    [bricks] = numbers("# bricks a game after 10240 steps", output(10_000))
    assert bricks > 0.8  # twice what random play breaks


def test_pid(output):
    text = output(20_000)
    (controller, clone), tuned = numbers("scores #", text), numbers(r"step +\d+: #", text)
    assert clone == pytest.approx(controller, rel=0.05)
    assert len(tuned) == 20 and min(tuned) > clone - abs(clone) / 10 and tuned[-1] > controller


def test_deploy(output):
    assert output() == "the pole stood for 3000 frames\n"


def test_prioritized_replay(output):
    learned = numbers(r"\n +\d+ +#", output())
    assert learned == pytest.approx([0.9 ** (10 - cell) for cell in range(11)], abs=0.01)
