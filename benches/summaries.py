"""Sums up many presets at once: the chance of beating a peer, and learning curves."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from scipy.stats import rankdata, trim_mean
from seeds import FEWEST_SEEDS
from trials import Shelf, Trial, presets

RESAMPLES = 10_000
POINTS = 40
COLUMNS = 4


class Interval(NamedTuple):
    """A mean, and a 95% interval."""

    mean: Any
    low: Any
    high: Any


def interval(values: Any) -> Interval:
    """The interquartile mean of the first axis, an entry a seed, with its percentile bootstrap."""
    values = np.asarray(values)
    draws = np.random.default_rng(0).integers(len(values), size=(len(values), RESAMPLES))
    low, high = np.percentile(trim_mean(values[draws], 0.25), [2.5, 97.5], axis=0)
    return Interval(trim_mean(values, 0.25), low, high)


def chance_of_better(pairs: list[tuple[list[float], list[float]]]) -> Interval:
    """How often a score of the first list beats one of the second, as a mean over the pairs.

    A tie counts half. The interval holds 95% of what dealing each pair's scores anew gives, which
    is what two equal libraries would get. It is sound even where a list has a single score.
    """
    rng, seen, dealt = np.random.default_rng(0), [], []
    for first, second in pairs:
        ranks, count = rankdata(first + second), len(first)
        deals = np.vstack([ranks, rng.permuted(np.tile(ranks, (RESAMPLES, 1)), axis=1)])
        wins = deals[:, :count].sum(axis=1) - count * (count + 1) / 2
        seen.append(wins[0] / (count * len(second)))
        dealt.append(wins[1:] / (count * len(second)))
    return Interval(np.mean(seen), *np.percentile(np.mean(dealt, axis=0), [2.5, 97.5]))


def curve(trial: Trial, steps: Any) -> Any:
    """The mean return of the training episodes that ended near each of the evenly spaced steps."""
    stretch = (np.cumsum(trial.lengths) // (steps[1] - steps[0])).astype(int)
    counts, sums = np.bincount(stretch)[: len(steps)], np.bincount(stretch, trial.returns)
    known = np.flatnonzero(counts)
    return np.interp(steps, steps[known], sums[known] / counts[known])


def draw_curves(shelves: dict[str, Shelf], file: Path) -> None:
    chosen = presets()
    # One more cell holds the legend.
    rows = len(chosen) // COLUMNS + 1
    figure = Figure(figsize=(3.2 * COLUMNS, 2.3 * rows), layout="constrained")
    cells = figure.subplots(rows, COLUMNS).flatten()
    for preset, axes in zip(chosen, cells, strict=False):
        steps = (np.arange(POINTS) + 0.5) * preset.settings["steps"] / POINTS
        for library, shelf in shelves.items():
            curves = [curve(trial, steps) for trial in shelf.of(preset).values()]
            band = interval(curves)
            (line,) = axes.plot(steps, band.mean, label=library)
            if len(curves) >= FEWEST_SEEDS:
                axes.fill_between(
                    steps, band.low, band.high, color=line.get_color(), alpha=0.2, lw=0
                )
        axes.set_title(preset.name, fontsize=10)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    for axes in cells[len(chosen) :]:
        axes.axis("off")
    cells[len(chosen)].legend(*cells[0].get_legend_handles_labels(), loc="center")
    figure.supxlabel("Steps")
    figure.supylabel("Return of training episodes")
    save_svg(figure, file)


def save_svg(figure: Figure, file: Path) -> None:
    """Text stays text, and the same runs give the same bytes."""
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(file, metadata={"Date": None})
