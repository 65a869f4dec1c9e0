"""The pictures. matplotlib is imported only when one is drawn."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from statsscale._errors import StatsScaleError, require_known
from statsscale._questions.slopes import Slope
from statsscale._typing import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_slopes(
    results: Results,
    variable: str,
    moderator: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the slope in `variable` against a moderator, with its 95% band.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `slopes` takes.
    variable : str
        The variable whose slope is drawn.
    moderator : str, optional
        What goes on the horizontal axis; by default the first numeric moderator.
    at : mapping, optional
        Values of moderators, as in `slopes`. By default `moderator` runs over its observed
        range, other numeric moderators stand at their mean, and each level gets a line.
    ax : matplotlib Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib Axes
    """
    import matplotlib.pyplot as plt

    slope = Slope(results, variable)
    if not slope.moderators:
        raise StatsScaleError(
            f"The slope in {variable!r} depends on no variable, so there is nothing to draw it "
            "against. Use slopes(), or add an interaction."
        )
    observed = {n: slope.gradient.observed(n) for n in slope.moderators if n not in slope.levels}
    numeric = {name: values for name, values in observed.items() if values.dtype.kind in "fiu"}
    moderator = next(iter([*numeric, *slope.moderators])) if moderator is None else moderator
    require_known([moderator], slope.moderators, "moderator")
    values: dict[str, Any] = {name: column.mean() for name, column in numeric.items()}
    if moderator in numeric:
        values[moderator] = np.linspace(numeric[moderator].min(), numeric[moderator].max(), 101)
    table = slope.table(slope.points(values | dict(at or {})))

    ax = ax or plt.subplots()[1]
    x = table.pop(f"{moderator} (at)" if f"{moderator} (at)" in table else moderator)
    others = list(table.columns[:-5])
    lines = table.groupby(others, sort=False, observed=True) if others else [((), table)]
    levels = list(x.unique())
    for i, (point, line) in enumerate(lines):
        label = ", ".join(
            f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
            for name, value in zip(others, point, strict=True)
        )
        if moderator in numeric:
            line = line.loc[x[line.index].sort_values().index]
            [drawn] = ax.plot(x[line.index], line.slope, label=_text(label))
            ax.fill_between(
                x[line.index],
                line.ci_lower,
                line.ci_upper,
                color=drawn.get_color(),
                alpha=0.2,
                lw=0,
            )
        else:
            places = x[line.index].map(levels.index).to_numpy(float) + 0.3 * (
                i - (len(lines) - 1) / 2
            ) / len(lines)
            ax.errorbar(places, line.slope, line.ci_upper - line.slope, fmt="o", label=_text(label))
            ax.set_xticks(range(len(levels)), [_text(level) for level in levels])
            ax.set_xlim(-0.5, len(levels) - 0.5)
    ax.axhline(0, color="grey", linewidth=0.8)
    ax.set(xlabel=_text(moderator), ylabel=_text(f"Slope in {variable}, with 95% interval"))
    if others:
        ax.legend(frameon=False)
    return ax


def plot_correlations(correlations: pd.DataFrame, condition_numbers: pd.Series) -> "Figure":
    import matplotlib.pyplot as plt

    names, size = [_text(name) for name in correlations.index], len(correlations)
    side = min(2.6 + 0.25 * size, 6)
    figure, axes = plt.subplots(
        1, 3, figsize=(3 * side + 1.5, side + 0.6), sharey=True, layout="constrained"
    )
    for ax, (way, condition) in zip(axes, condition_numbers.items(), strict=True):
        table = correlations[way].to_numpy()
        image = ax.imshow(table, cmap="RdBu_r", vmin=-1, vmax=1)
        ax.set_title(f"{way}\ncondition number {condition:.3g}")
        ax.set_xticks(range(size), names, rotation=45, ha="right")
        ax.set_yticks(range(size), names)
        for (i, j), value in np.ndenumerate(table if size <= 8 else []):
            colour = "white" if abs(value) > 0.6 else "black"
            ax.text(j, i, f"{round(value, 2) + 0:.2f}", ha="center", va="center", color=colour)
    figure.colorbar(image, ax=axes, label="Correlation between columns", shrink=0.8)
    return figure


def _text(label: object) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return str(label).replace("$", r"\$")
