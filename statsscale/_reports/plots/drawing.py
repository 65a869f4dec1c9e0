"""What the plots share. matplotlib is imported only when one is drawn."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from statsscale._reports.johnson_neyman import Stretch
from statsscale._typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def new_axes(width: float = 6.4, height: float = 4.4) -> "Axes":
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def text(label: object, width: int = 55) -> str:
    """Wrap a label between words or parts of a name, and keep it from being read as mathematics."""
    lines = []
    for paragraph in plain(label).split("\n"):
        lines.append("")
        for piece in re.split(r"(?<=[ _:])(?<!% )(?<!\(level )(?<!= )(?!= )", paragraph):
            if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines).replace("$", r"\$")


def extent(labels: Sequence[str]) -> tuple[float, float]:
    """Return the width and the height of the largest label, in inches, roughly."""
    lines = [label.split("\n") for label in labels] or [[""]]
    return 0.08 * max(len(line) for each in lines for line in each), 0.17 * max(map(len, lines))


def plain(value: object) -> str:
    return f"{value:.{4 if abs(value) < 1000 else 6}g}" if isinstance(value, float) else str(value)


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def palette(count: int) -> list[Any]:
    import matplotlib as mpl

    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(cycle):
        return list(cycle[:count])
    return list(mpl.colormaps["turbo"](np.linspace(0, 1, count)))


def draw_lines(
    ax: "Axes | None", x: Array, lines: pd.DataFrame, values: Any, is_discrete: bool
) -> tuple["Axes", list[Any]]:
    """Draw an estimate with its interval against `x`, for each row of `lines`; return the colours.

    The axes of `x` are the line and the point; `values` adds the estimate and its two ends.
    """
    from matplotlib.patches import Patch

    title, labels = _legend(lines)
    ticks = [text(level, 40) for level in x[0]] if is_discrete else []
    (width, height), tick_width = extent(labels), extent(ticks)[0]
    columns, is_own = math.ceil(len(labels) * (height + 0.08) / 3.7), ax is None
    is_crowded = len(ticks) * (tick_width + 0.1) > 5
    room = max(columns * (width + 0.7), extent([title or ""])[0])
    under = 0.7 * tick_width if is_crowded else 0
    ax = ax or new_axes(max(6.4, 0.25 * len(ticks)) + room, 4.6 + under)
    colours = palette(len(lines))
    if np.isinf(values).any():
        values = _run_off_the_axes(ax, values)

    step, alpha = min(0.15, 0.7 / len(lines)), 0.2 if len(lines) < 5 else 0.06
    for i, (line, colour) in enumerate(zip(values, colours, strict=True)):
        middle, lower, upper = line.T
        if is_discrete:
            places = np.arange(len(ticks)) + step * (i - (len(lines) - 1) / 2)
            errors = abs(np.array([lower, upper]) - middle)
            ax.errorbar(places, middle, errors, fmt="o", color=colour)
        else:
            ax.plot(x[i].astype(float), middle, color=colour)
            ax.fill_between(x[i].astype(float), lower, upper, color=colour, alpha=alpha, lw=0)
    if is_discrete:
        ax.set_xticks(range(len(ticks)), ticks, **(_SLANTED if is_crowded else {}))
        ax.set_xlim(-0.5, len(ticks) - 0.5)
    if labels:  # swatches, as a marker in the legend would pass for an estimate
        ax.legend(
            [Patch(color=colour) for colour in colours],
            labels,
            ncols=columns,
            title=title,
            **BESIDE if is_own else {},
        )
    return ax, colours


def _run_off_the_axes(ax: "Axes", values: Array) -> Array:
    """Keep the axes to the estimates, and return the open intervals with ends far outside them."""
    low, high = np.nanmin(values[..., 0]), np.nanmax(values[..., 0])
    ends = np.nanmin(values[..., 1]), np.nanmax(values[..., 2])
    ax.set_ylim(*np.clip(ends, low - abs(low) - (high - low), high + abs(high) + (high - low)))
    far = 1e3 * np.ptp(ax.get_ylim())
    return values.clip(low - far, high + far)


def shade(ax: "Axes", stretches: list[list[Stretch]], colours: list[Any], null: str) -> None:
    """Mark the stretches whose sign is 1 or -1. Several lines get a strip each, below them all."""
    height, alpha, title = 1.0, 0.1, "Shaded"
    if len(stretches) > 1:
        height, alpha, title = min(0.025, 0.2 / len(stretches)), 0.6, "Strips"
        low, high = ax.get_ylim()
        ax.set_ylim(high - (high - low) / (1 - height * len(stretches)), high)
    for i, (line, colour) in enumerate(zip(stretches, colours, strict=True)):
        for each in (each for each in line if abs(each.sign) == 1):
            strip = i * height, (i + 1) * height
            ax.axvspan(each.lower, each.upper, *strip, color=colour, alpha=alpha, lw=0)
            ax.set_title(f"{title}: the interval excludes {null}", loc="left", fontsize="medium")


def use_log(ax: "Axes", which: str) -> None:
    """Make the axis "x" or "y" logarithmic, with plain numbers on its ticks."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    decades = np.ptp(np.log10(ax.get_xlim() if which == "x" else ax.get_ylim()))
    by_decade = ticker.LogLocator(subs=(1, 2, 5) if decades < 3 else (1,))
    axis.set_major_locator(
        ticker.MaxNLocator(6, steps=[1, 2, 5, 10]) if decades < 0.7 else by_decade
    )
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def draw_correlations(correlations: pd.DataFrame, condition_numbers: pd.Series) -> "Figure":
    import matplotlib.pyplot as plt

    names, size = [text(name, 40) for name in correlations.index], len(correlations)
    ticks = names
    if extent(names)[0] > 1.6:  # too long to repeat under each matrix
        ticks = [f"({j + 1})" for j in range(size)]
        names = [f"{name} {tick}" for name, tick in zip(names, ticks, strict=True)]
    width, height = extent(names)
    side = min(max(2.8, (0.25 + height) * size), 6)
    size_in_inches = 3 * side + 1.6 + width, side + 1.1 + 0.75 * extent(ticks)[0]
    figure, axes = plt.subplots(1, 3, figsize=size_in_inches, sharey=True, layout="constrained")
    for ax, (way, condition) in zip(axes, condition_numbers.items(), strict=True):
        table = correlations[way].to_numpy()
        image = ax.imshow(table, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
        ax.set_title(f"{way}\ncondition number {condition:.3g}")
        ax.set_xticks(range(size), ticks, **(_SLANTED if ticks is names else {}))
        ax.set_yticks(range(size), names)
        if size > 8:  # the cells are too small for their numbers
            continue
        for (i, j), value in np.ndenumerate(table):
            colour = "white" if abs(value) > 0.6 else "black"
            ax.text(j, i, f"{round(value, 2) + 0:.2f}", ha="center", va="center", color=colour)
    figure.colorbar(image, ax=axes, label="Correlation between columns")
    return figure


def _legend(lines: pd.DataFrame) -> tuple[str | None, list[str]]:
    """Label the lines by what differs between them. Long names go once, in the title."""
    varied = lines.loc[:, lines.nunique() > 1]
    for name, column in varied.select_dtypes(float).items():  # so that nearly 0 reads as 0
        is_tiny = abs(column) < 1e-3 * np.diff(np.unique(column)).min()
        varied = varied.mask(np.outer(is_tiny, varied.columns == name), 0.0)
    rows = [list(map(plain, row)) for row in varied.itertuples(index=False)] if varied.size else []
    labels = [", ".join(map("{} = {}".format, varied, row)) for row in rows]
    if max(map(len, labels), default=0) <= 28:
        return None, [text(label) for label in labels]
    return text(", ".join(map(str, varied)), 32), [text(", ".join(row), 32) for row in rows]
