"""The plots of slopes, predictions and coefficients."""

from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from statsscale._conversion.estimates import critical_value
from statsscale._errors import StatsScaleError, require_known
from statsscale._reports.coefficients import report
from statsscale._reports.johnson_neyman import stretches
from statsscale._reports.plots.drawing import (
    draw_lines,
    extent,
    new_axes,
    percent,
    shade,
    text,
    use_log_x,
)
from statsscale._reports.points import Points
from statsscale._reports.predictor import Predictor
from statsscale._reports.slopes import Slope, by_outcome, predictor_for
from statsscale._statsmodels.reading.fit import Fit
from statsscale._typing import Array, Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_slopes(
    results: Results,
    variable: str,
    moderator: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    ax: "Axes | None" = None,
    level: float = 0.95,
    raw: bool = True,
) -> "Axes":
    """Draw the slope in `variable` against a moderator, with its band.

    The stretches that `johnson_neyman` finds, where the band excludes zero, are shaded.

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
        range, other continuous moderators stand at their mean, and each level gets a line.
    ax : matplotlib Axes, optional
        Where to draw.
    level, raw
        As in `slopes`.

    Returns
    -------
    matplotlib Axes
    """
    slope = Slope(results, variable, level, raw)
    moderator, given = slope.moderator(moderator), slope.points.read(at)
    lines = slope.lines(moderator, given)
    x, is_discrete = _axis(slope.points, moderator, given)
    found = slope.estimate(slope.points.grid({moderator: x}, lines))
    values = _with_intervals(found, slope.fit, level, len(x))
    ax, colours = draw_lines(ax, x, _for_each_outcome(slope.fit, lines), values, is_discrete)
    ax.axhline(0, color="grey", linewidth=0.8)
    if not is_discrete:
        each_line = product(range(len(found)), range(len(lines)))
        shaded = [
            stretches(slope, moderator, lines[i : i + 1], k, x.min(), x.max()) for k, i in each_line
        ]
        shade(ax, shaded, colours)

    what = f"Slope in {variable}" + ("" if raw else ", in the results' units")
    if slope.is_factor:
        first, *others = lines[slope.variable].unique()
        reference = slope.points.reference(slope.variable)
        what = f"{variable}: {'each level' if others else first} minus {reference}"
    ax.set_ylabel(
        text(f"{what}, with {percent(level)} interval\n(in {_predictor_name(slope.predictor)})", 44)
    )
    return ax


def plot_predictions(
    results: Results,
    variable: str,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    ax: "Axes | None" = None,
    *,
    level: float = 0.95,
) -> "Axes":
    """Draw the predicted response against a raw variable, with confidence bands.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `slopes` takes. Where its family has no single predicted response, the linear
        predictor is drawn.
    variable : str
        What goes on the horizontal axis, over its observed range.
    by : str, optional
        A variable with a line for each of its levels, or for its mean and one SD either side.
    at : mapping, optional
        A value or a list of values for any variable. Others stand at their mean or their
        reference level. Offsets are 0, and exposure is 1.
    ax : matplotlib Axes, optional
        Where to draw.
    level : float, default 0.95
        The confidence level.

    Returns
    -------
    matplotlib Axes
    """
    fit, variable = Fit(results), str(variable)
    predictor = predictor_for(fit, variable, whole=True)
    points = Points(predictor)
    given, others = points.read(at), [name for name in points.variables if name != variable]
    require_known([] if by is None else [str(by)], others, "by")
    usual = {
        n: points.low_to_high(n) if n == str(by) else [points.typical(n)]
        for n in others
        if n not in given
    }
    lines = points.grid(
        usual | {name: values for name, values in given.items() if name != variable}
    )
    x, is_discrete = _axis(points, variable, given)

    columns = predictor.columns(points.grid({variable: x}, lines))
    has_level = fit.family.wording.has_level
    if not has_level:
        typical = {name: [points.typical(name)] for name in points.variables}
        columns -= predictor.columns(points.grid(typical))
    found = predictor.estimate(columns, "a prediction", has_level)
    values = _with_intervals(found, fit, level, len(x))
    what = f"Linear predictor ({_predictor_name(predictor).removeprefix('linear predictor of ')})"
    if not has_level:
        what += ", relative to the means and reference levels"
    elif fit.family.wording.predicts_mean:
        with np.errstate(all="ignore"):
            values = fit.family.link(fit.model).inverse(values)
        values[..., 1:] = np.sort(values[..., 1:])
        what = f"Predicted {_response_name(predictor)}"
    ax, _ = draw_lines(ax, x, _for_each_outcome(fit, lines), values, is_discrete)
    ax.set_ylabel(text(f"{what}, with {percent(level)} interval", 44))
    return ax


def plot_coefficients(
    results: Results,
    ax: "Axes | None" = None,
    *,
    level: float = 0.95,
    exponentiate: bool = False,
    moments: str | None = None,
    **options: Any,
) -> "Axes":
    """Draw the standardized coefficients and their intervals, without the intercept.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `coefficients` takes.
    ax : matplotlib Axes, optional
        Where to draw.
    level, exponentiate, moments, **options
        As in `coefficients`. Ratios go on a log axis.

    Returns
    -------
    matplotlib Axes
    """
    table, is_slope = report(Fit(results), level, exponentiate, moments, options)
    table = table[is_slope & table["beta"].notna()]
    if not len(table):
        raise StatsScaleError("This fit has no coefficient but its intercept. Add a predictor.")
    names = [text(": ".join(map(str, n)) if isinstance(n, tuple) else n, 45) for n in table.index]
    width, height = extent(names)
    ax = ax or new_axes(5.2 + width, 1.3 + len(names) * (0.1 + height))
    margins = abs(table[["beta_lower", "beta_upper"]].to_numpy().T - table["beta"].to_numpy())
    ax.errorbar(table["beta"].to_numpy(), np.arange(len(table)), xerr=margins, fmt="o")
    ax.axvline(1 if exponentiate else 0, color="grey", linewidth=0.8)
    ax.set_yticks(range(len(table)), names)
    ax.set_ylim(len(table) - 0.5, -0.5)
    if exponentiate:
        use_log_x(ax)
    what = "Ratio per standard unit" if exponentiate else "Standardized coefficient"
    ax.set_xlabel(f"{what}, with {percent(level)} interval")
    return ax


def _axis(points: Points, name: str, given: Mapping[str, Any]) -> tuple[pd.Series, bool]:
    """Return the values along the horizontal axis, and whether they are separate ones."""
    if (choices := points.choices(name)) is not None:
        return pd.Series(list(given.get(name, choices)), name=name), True
    values = (
        points.grid({name: given[name]})[name].sort_values()
        if name in given
        else np.linspace(*points.ends(name), 101)
    )
    return pd.Series(np.asarray(values, float), name=name), len(values) == 1


def _with_intervals(found: list[tuple[Array, Array]], fit: Fit, level: float, length: int) -> Array:
    margins = critical_value(level, fit.estimates.df) * np.array([0, -1, 1])
    ends = [values[:, None] + errors[:, None] * margins for values, errors in found]
    return np.concatenate(ends).reshape(-1, length, 3)


def _for_each_outcome(fit: Fit, lines: pd.DataFrame) -> pd.DataFrame:
    return by_outcome(fit, [lines] * len(fit.layout.coefficients()))


def _response_name(predictor: Predictor) -> Any:
    response, name = predictor.conversion.response, predictor.fit.model.endog_names
    return response.design.names[0] if response else name[0] if isinstance(name, list) else name


def _predictor_name(predictor: Predictor) -> str:
    fit = predictor.fit
    return fit.family.wording.predictor_name(fit.family.link(fit.model)).format(
        _response_name(predictor)
    )
