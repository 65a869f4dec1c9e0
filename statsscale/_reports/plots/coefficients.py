"""The plot of standardized coefficients."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from statsscale._algebra.forms import variable_key
from statsscale._errors import StatsScaleError
from statsscale._reports.coefficients import is_several, reports, row_key
from statsscale._reports.labels import amount, column_label, ratio_label, sentence
from statsscale._reports.plots.drawing import (
    BESIDE,
    extent,
    new_axes,
    palette,
    percent,
    text,
    use_log,
)
from statsscale._reports.report import Report, Row
from statsscale._typing import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARK = "_statsscale_rows"  # on an Axes: how many fits it shows, and its rows
_PARTS = {"inflate_": "inflation: ", "zm_": "zero part: ", "precision-": "precision: "}


def plot_coefficients(
    results: Results | Mapping[Any, Results] | Sequence[Results],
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
    results : statsmodels results, or a mapping or list of them
        As in `coefficients`. Several fits stand side by side within each row.
    ax : matplotlib Axes, optional
        Where to draw. If it holds an earlier such plot, the rows are matched by name.
    level, exponentiate, moments, **options
        As in `coefficients`. Ratios go on a log axis.

    Returns
    -------
    matplotlib Axes
    """
    found = reports(results, level, exponentiate, moments, options)
    earlier, places = vars(ax).get(_MARK, (0, {})) if ax else (0, {})
    drawn = {
        name: each.is_slope & each.table["beta"].notna().to_numpy() for name, each in found.items()
    }
    unit, labels = _common_unit(found), dict(places)
    for name, each in found.items():
        for row in (each.rows[i] for i in np.flatnonzero(drawn[name])):
            labels.setdefault(row_key(row), text(_row_label(each, row, unit), 45))
    if not labels:
        raise StatsScaleError("This fit has no coefficient but its intercept. Add a predictor.")

    (width, height), is_own = extent(list(labels.values())), ax is None
    legend = extent([text(name, 25) for name in found])[0] + 0.7 if is_several(results) else 0
    ax = ax or new_axes(
        5.2 + width + legend, 1.3 + len(labels) * max(0.1 + height, 0.14 * len(found))
    )
    position: dict[Hashable, int] = {key: i for i, key in enumerate(labels)}
    step, colours = min(0.2, 0.7 / len(found)), palette(earlier + len(found))[earlier:]
    for i, (name, each) in enumerate(found.items()):
        table, shift = each.table[drawn[name]], step * (earlier + i - (len(found) - 1) / 2)
        rows = [position[row_key(each.rows[j])] + shift for j in np.flatnonzero(drawn[name])]
        beta, marker = table["beta"].to_numpy(), "osD^v"[(earlier + i) % 5]
        margins = abs(table[["beta_lower", "beta_upper"]].to_numpy().T - beta)
        ax.errorbar(
            beta,
            rows,
            xerr=margins,
            fmt=marker,
            color=colours[i],
            label=None if name is None else text(name, 25),
        )
    vars(ax)[_MARK] = earlier + len(found), labels

    ax.axvline(1 if exponentiate else 0, color="grey", linewidth=0.8)
    ax.set_yticks(range(len(labels)), list(labels.values()))
    ax.set_ylim(len(labels) - 0.5, -0.5)
    if exponentiate:
        use_log(ax, "x")
    if is_several(results):  # given outright, or a name that starts with _ would be left out
        ax.legend(
            ax.containers[-len(found) :], [text(n, 25) for n in found], **BESIDE if is_own else {}
        )
    ax.set_xlabel(text(f"{_axis_label(found, unit, exponentiate)} ({percent(level)} interval)", 60))
    return ax


def _units(report: Report) -> dict[str, str]:
    """Say for each standardized input what its beta is per, under its atom's key."""
    units = {}
    for each in (each for each in report.learnt if each.input.part != "response"):
        scale = each.options.scale
        named = {"sd": "SD", "2sd": "2 SD", "mad": "MAD", "iqr": "IQR"}
        units[each.input.key] = named[scale] if isinstance(scale, str) else amount(scale[0])
    return units


def _row_unit(report: Report, row: Row) -> str | None:
    """Return what a row is per: "" for a mixture, and None for levels or a spline's columns."""
    assert row.origin is not None
    units = _units(report)
    if report.by_column:
        return units.get(variable_key(row.origin.name), "unit")
    is_basis = any(piece.label and piece.coding is None for piece in row.origin.pieces)
    own = {units.get(key, None if is_basis else "unit") for (key, _), _ in row.origin.monomial}
    return None if not own else own.pop() if len(own) == 1 else ""


def _slopes(found: Mapping[Any, Report]) -> list[tuple[Report, Row]]:
    return [(each, each.rows[i]) for each in found.values() for i in np.flatnonzero(each.is_slope)]


def _common_unit(found: Mapping[Any, Report]) -> str | None:
    """Return what every numeric row is per, if they agree."""
    units = {_row_unit(*pair) for pair in _slopes(found)} - {None}
    return units.pop() or None if len(units) == 1 else None


def _row_label(report: Report, row: Row, common: str | None) -> str:
    assert row.origin is not None and row.segment is not None
    outcome = f"{row.label[0]}: " if isinstance(row.label, tuple) else row.segment.prefix
    outcome = _PARTS.get(outcome, outcome)
    unit = None if common else _row_unit(report, row)
    remarks = [f"per {unit}"] if unit else []
    if "level" in report.table:
        remarks.append(f"level {report.table['level'][row.label]:.0f}")
    return outcome + column_label(row.origin) + f" ({', '.join(remarks)})" * bool(remarks)


def _axis_label(found: Mapping[Any, Report], unit: str | None, exponentiate: bool) -> str:
    names = {sentence(ratio_label(each.fit)) for each in found.values()} if exponentiate else set()
    what = names.pop() if len(names) == 1 else "Ratio" if exponentiate else "Coefficient"
    if all(any(e.input.part == "response" for e in each.learnt) for each in found.values()):
        what = "Standardized coefficient"
    if all("level" in each.table for each in found.values()):
        return "Standardized coefficient, in the SDs of its own level"
    has_levels = any(row.origin and not row.origin.monomial for _, row in _slopes(found))
    return what + (f" per {unit}" + ", or between levels" * has_levels if unit else "")
