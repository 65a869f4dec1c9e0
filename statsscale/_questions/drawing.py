"""What the plots share. matplotlib is imported only when one is drawn."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def new_axes(width: float = 6.4, height: float = 4.4) -> "Axes":
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def text(label: object, width: int = 55) -> str:
    """Wrap a label, and keep matplotlib from reading a name as mathematics."""
    shown = _plain(label)
    return "\n".join(textwrap.fill(line, width) for line in shown.split("\n")).replace("$", r"\$")


def _plain(value: object) -> str:
    return f"{value:.{4 if abs(value) < 1000 else 6}g}" if isinstance(value, float) else str(value)


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def draw_lines(
    ax: "Axes | None", x: pd.Series, lines: pd.DataFrame, values: Any, is_discrete: bool
) -> tuple["Axes", list[Any]]:
    """Draw an estimate with its interval against `x`, for each row of `lines`; return the colours.

    The axes of `values` are the line, the point, and the estimate with its lower and upper end.
    """
    import matplotlib as mpl
    from matplotlib.patches import Patch

    varied = lines.loc[:, lines.nunique() > 1]
    labels = [
        text(", ".join(f"{name} = {_plain(value)}" for name, value in row.items()), 32)
        for row in varied.to_dict("records")
    ]
    columns, is_own = (len(labels) + 15) // 16, ax is None
    room = columns * (
        0.7 + 0.075 * max((len(s) for label in labels for s in label.split("\n")), default=0)
    )
    ax = ax or new_axes(6.4 + room, 4.4 + 0.05 * len(labels) * (len(labels) > 8))
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [])
    colours = (
        cycle[: len(lines)]
        if len(lines) <= len(cycle)
        else list(mpl.colormaps["turbo"](np.linspace(0, 1, len(lines))))
    )

    for i, (line, colour) in enumerate(zip(values, colours, strict=True)):
        middle, lower, upper = line.T
        if is_discrete:
            places = np.arange(len(x)) + min(0.15, 0.7 / len(lines)) * (i - (len(lines) - 1) / 2)
            ax.errorbar(
                places, middle, abs(np.array([lower, upper]) - middle), fmt="o", color=colour
            )
        else:
            ax.plot(x, middle, color=colour)
            ax.fill_between(
                x, lower, upper, color=colour, alpha=0.2 if len(lines) < 5 else 0.06, lw=0
            )
    if is_discrete:
        _name_ticks(ax, list(x))
    ax.set_xlabel(text(x.name))
    if labels:  # swatches, as a marker in the legend would pass for an estimate
        beside = (
            {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False} if is_own else {}
        )
        ax.legend([Patch(color=colour) for colour in colours], labels, ncols=columns, **beside)
    return ax, colours


def draw_correlations(correlations: pd.DataFrame, condition_numbers: pd.Series) -> "Figure":
    import matplotlib.pyplot as plt

    names, size = [text(name, 40) for name in correlations.index], len(correlations)
    tallest = max(name.count("\n") + 1 for name in names)
    side = min(max(2.8, (0.25 + 0.2 * tallest) * size), 6)
    room = 0.08 * max(len(line) for name in names for line in name.split("\n"))  # for the names
    size_in_inches = 3 * side + 1.6 + room, side + 1.1 + 0.75 * room
    figure, axes = plt.subplots(1, 3, figsize=size_in_inches, sharey=True, layout="constrained")
    for ax, (way, condition) in zip(axes, condition_numbers.items(), strict=True):
        table = correlations[way].to_numpy()
        image = ax.imshow(table, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
        ax.set_title(f"{way}\ncondition number {condition:.3g}")
        ax.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(size), names)
        for (i, j), value in np.ndenumerate(table if size <= 8 else []):
            colour = "white" if abs(value) > 0.6 else "black"
            ax.text(j, i, f"{round(value, 2) + 0:.2f}", ha="center", va="center", color=colour)
    figure.colorbar(image, ax=axes, label="Correlation between columns")
    return figure


def _name_ticks(ax: "Axes", levels: Sequence[Any]) -> None:
    is_crowded = len(levels) * max(len(str(level)) + 1 for level in levels) > 60
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(range(len(levels)), [text(level, 40) for level in levels], **slanted)
    ax.set_xlim(-0.5, len(levels) - 0.5)
