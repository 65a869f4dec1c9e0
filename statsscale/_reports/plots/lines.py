"""The plots of slopes and predictions."""

from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from statsscale._reports.johnson_neyman import stretches
from statsscale._reports.labels import amount, predictor_label, readable, sentence
from statsscale._reports.plots.drawing import (
    draw_lines,
    percent,
    plain,
    shade,
    text,
    use_log,
)
from statsscale._reports.points import Points
from statsscale._reports.predictions import COLUMNS, Predictions
from statsscale._reports.slopes import Slope, by_outcome
from statsscale._statsmodels.reading.fit import Fit
from statsscale._typing import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_HELD = 8  # variables that a figure lists


def plot_slopes(
    results: Results,
    variable: str,
    moderator: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    ax: "Axes | None" = None,
    level: float = 0.95,
    raw: bool = True,
    per: float = 1,
    exponentiate: bool = False,
) -> "Axes":
    """Draw the slope in `variable` against a moderator, with its band.

    The stretches that `johnson_neyman` finds, where the band excludes no effect, are shaded.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `slopes` takes.
    variable : str
        The variable whose slope is drawn.
    moderator : str, optional
        What goes on the horizontal axis; by default the first continuous moderator.
    at : mapping, optional
        Values of moderators, as in `slopes`. By default `moderator` runs over its observed
        range, other continuous moderators are held at their mean, and each level gets a line.
    ax : matplotlib Axes, optional
        Where to draw.
    level, raw, per, exponentiate
        As in `slopes`. Ratios go on a log axis.

    Returns
    -------
    matplotlib Axes
    """
    slope = Slope(results, variable, level, raw, per, exponentiate)
    moderator, given = slope.moderator(moderator), slope.points.read(at)
    lines = slope.lines(moderator, given)
    grid = slope.points.along(moderator, given, lines, slope.own_rows)
    values = slope.table(grid)[["slope", "ci_lower", "ci_upper"]]
    outcomes = slope.fit.family.wording.outcomes(slope.fit.model)
    ax, colours = _draw(ax, slope.points, grid[moderator], lines, outcomes, values)
    ax.axhline(1 if exponentiate else 0, color="grey", linewidth=0.8)
    if exponentiate:
        use_log(ax, "y")
    x = grid[moderator].to_numpy().reshape(len(lines), -1)
    if slope.points.choices(moderator) is None and x.shape[1] > 1:
        each_line = product(range(len(slope.fit.layout.coefficients())), range(len(lines)))
        found = [
            stretches(slope, moderator, lines[i : i + 1], k, x[i, 0], x[i, -1])
            for k, i in each_line
        ]
        shade(ax, found, colours, "one" if exponentiate else "zero")
    ax.set_ylabel(text(f"{_slope_label(slope, lines, raw)} ({percent(level)} interval)", 44))
    return ax


def _slope_label(slope: Slope, lines: pd.DataFrame, raw: bool) -> str:
    name = readable(slope.variable)
    what = sentence(slope.ratio) if slope.ratio else f"Change in {predictor_label(slope.fit)}"
    if not slope.is_factor:
        return f"{what} per {amount(slope.per)} of {name}" + (
            "" if raw else ", in the results' units"
        )
    first, *others = lines[slope.variable].unique()
    reference = slope.points.reference(slope.variable)
    return f"{what} for {name}: {'each level' if others else first} vs {reference}"


def plot_predictions(
    results: Results,
    variable: str,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    ax: "Axes | None" = None,
    *,
    level: float = 0.95,
    reference: Any = None,
    exponentiate: bool = False,
    average: bool = False,
) -> "Axes":
    """Draw what `predictions` gives, with its confidence bands.

    A line above the axes says what is held fixed and where, or that the rows are averaged.

    Parameters
    ----------
    results, variable, by, at, level, reference, exponentiate, average
        As in `predictions`. `variable` goes on the horizontal axis, and ratios on a log axis.
    ax : matplotlib Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib Axes
    """
    found = Predictions(Fit(results), variable, by, at, reference, average)
    table, x = found.table(level, exponentiate), found.grid[found.variable]
    ax, _ = _draw(ax, found.points, x, found.lines, found.outcomes, table[COLUMNS])
    if reference is not None:
        ax.axhline(1 if exponentiate else 0, color="grey", linewidth=0.8)
        if exponentiate:
            use_log(ax, "y")
    ax.set_ylabel(text(f"{table.attrs['label']} ({percent(level)} interval)", 44))
    if note := _conditions(table.attrs["held"], len(found.fit.model.endog) if average else None):
        ax.set_title(text(note, 75), loc="left", fontsize="small")
    return ax


def _conditions(held: Mapping[str, Any], averaged_rows: int | None) -> str:
    """Say at which values the other variables are held. Factors, which no one can guess, first."""
    names = sorted(held, key=lambda name: isinstance(held[name], float))
    listed = [f"{readable(n)} = {plain(held[n])}" for n in names]
    if len(listed) > _MOST_HELD:
        listed[_MOST_HELD - 1 :] = [f"and {len(listed) - _MOST_HELD + 1} more"]
    if averaged_rows is None:
        return f"Held at {', '.join(listed)}" if listed else ""
    note = f"Averaged over the {averaged_rows:,} fitted rows"
    return f"{note}, with {', '.join(listed)}" if listed else note


def _draw(
    ax: "Axes | None",
    points: Points,
    x: pd.Series,
    lines: pd.DataFrame,
    outcomes: pd.Index | None,
    values: pd.DataFrame,
) -> tuple["Axes", list[Any]]:
    """Draw the lines of each outcome, with their bands.

    `x` runs along each line in turn. `values` have that for each outcome.
    """
    name, count = str(x.name), 1 if outcomes is None else len(outcomes)
    places = np.tile(x.to_numpy().reshape(len(lines), -1), (count, 1))
    is_discrete = points.choices(name) is not None or places.shape[1] == 1
    every = by_outcome(outcomes, [lines] * count).rename(columns=lambda each: readable(str(each)))
    ax, colours = draw_lines(
        ax, places, every, values.to_numpy().reshape(*places.shape, 3), is_discrete
    )
    ax.set_xlabel(text(readable(name)))
    return ax, colours
