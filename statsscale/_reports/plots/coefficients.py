"""The plot of standardized coefficients."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from statsscale._algebra.forms import variable_key
from statsscale._errors import StatsScaleError, require_known, spelt_as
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
from statsscale._typing import Array, Indices, Results
from statsscale._units.standard_units import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARK = "_statsscale_rows"  # on an Axes: how many fits it shows, and its rows


def plot_coefficients(
    results: Results | Mapping[Any, Results] | Sequence[Results],
    ax: "Axes | None" = None,
    *,
    level: float = 0.95,
    exponentiate: bool = False,
    moments: str | None = None,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    **options: Any,
) -> "Axes":
    """Draw the standardized coefficients and their intervals, without the intercept.

    A coefficient that the data do not determine is marked as such, and has no dot.

    Parameters
    ----------
    results : statsmodels results, or a mapping or list of them
        As in `coefficients`. Several fits stand side by side within each row.
    ax : matplotlib Axes, optional
        Where to draw. If it holds an earlier such plot, the rows are matched by name.
    level, exponentiate, moments
        As in `coefficients`. Ratios go on a log axis.
    keep, drop : list of str, optional
        The rows to draw, in that order, and those to leave out. Name a row as `coefficients` does,
        or name a variable, which stands for each row whose term uses it.
    **options
        Those of `standardized`.

    Returns
    -------
    matplotlib Axes
    """
    found = reports(results, level, exponentiate, moments, options)
    ranks = _ranks(found, keep, drop)
    found = {n: each._replace(is_slope=np.isfinite(ranks[n])) for n, each in found.items()}
    earlier, places = vars(ax).get(_MARK, (0, {})) if ax else (0, {})
    unit = _common_unit(found)
    labels = _labels(found, ranks, places, unit, exponentiate)

    (width, height), is_own = extent(list(labels.values())), ax is None
    legend = extent([text(name, 25) for name in found])[0] + 0.7 if is_several(results) else 0
    ax = ax or new_axes(
        5.2 + width + legend, 1.3 + len(labels) * max(0.1 + height, 0.14 * len(found))
    )
    position: dict[Hashable, int] = {key: i for i, key in enumerate(labels)}
    step, colours = min(0.2, 0.7 / len(found)), palette(earlier + len(found))[earlier:]
    for i, (name, each) in enumerate(found.items()):
        shift = step * (earlier + i - (len(found) - 1) / 2)
        rows = np.array([position[row_key(each.rows[j])] + shift for j in _drawn(each)])
        style = {"fmt": "osD^v"[(earlier + i) % 5], "color": colours[i]}
        _draw_fit(ax, each, rows, label=None if name is None else text(name, 25), **style)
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


def _labels(
    found: Mapping[Any, Report],
    ranks: Mapping[Any, Array],
    earlier: Mapping[Hashable, str],
    unit: str | None,
    exponentiate: bool,
) -> dict[Hashable, str]:
    """Label the plot's rows from the top, under their keys, starting with the `earlier` ones."""
    labels = dict(earlier)
    ranked = [(ranks[n][i], each, i) for n, each in found.items() for i in _drawn(each)]
    for _, each, i in sorted(ranked, key=lambda entry: entry[0]):
        label = _row_label(each, each.rows[i], unit, exponentiate)
        labels.setdefault(row_key(each.rows[i]), text(label, 45))
    if not labels:
        raise StatsScaleError(
            "There is no coefficient to draw but the intercept. Add a predictor, or keep more."
        )
    return labels


def _drawn(report: Report) -> Indices:
    return np.flatnonzero(report.is_slope)


def _draw_fit(ax: "Axes", report: Report, rows: Array, **style: Any) -> None:
    table = report.table[report.is_slope]
    is_known = table["beta"].notna().to_numpy()
    if report.fit.estimates.undetermined is not None:
        is_known = is_known & table["beta_se"].notna().to_numpy()
    beta, *ends = table[is_known][["beta", "beta_lower", "beta_upper"]].to_numpy().T
    ax.errorbar(beta, rows[is_known], xerr=abs(np.array(ends) - beta), **style)
    for row in rows[~is_known]:
        place: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center"}
        ax.text(0.02, row, "undetermined", color=style["color"], style="italic", **place)


def _ranks(found: Mapping[Any, Report], keep: Any, drop: Any) -> dict[Any, Array]:
    """Give each row of each fit its place in `keep`, or infinity if it is not to be drawn."""
    names = {name: list(map(_names_of, each.rows)) for name, each in found.items()}
    known = list(dict.fromkeys(n for rows in names.values() for row in rows for n in row))
    kept, dropped = ([spelt_as(n, known) for n in listed(given)] for given in (keep, drop))
    require_known(kept, known, "keep")
    require_known(dropped, known, "drop")
    ranks = {name: np.full(len(each.rows), np.inf) for name, each in found.items()}
    for name, each in found.items():
        for i, (row, own) in enumerate(zip(each.rows, names[name], strict=True)):
            if each.is_slope[i] and row.standard >= 0 and set(dropped).isdisjoint(own):
                places = [j for j, wanted in enumerate(kept) if wanted in own]
                ranks[name][i] = 0 if keep is None else min(places, default=np.inf)
    return ranks


def _names_of(row: Row) -> list[str]:
    """List what stands for a row: its variables, its factors, and its names in table and plot."""
    if row.origin is None:
        return []
    variables = [name for piece in row.origin.pieces for name in piece.factor.variables]
    name = row.label[-1] if isinstance(row.label, tuple) else row.label
    return [
        *variables,
        *(piece.name for piece in row.origin.pieces),
        str(name),
        column_label(row.origin),
    ]


def _units(report: Report) -> dict[str, str]:
    """Name each standardized input's unit, such as "SD", under its atom's key."""
    units = {}
    for each in (each for each in report.learnt if each.input.part != "response"):
        scale = each.options.scale
        named = {"sd": "SD", "2sd": "2 SD", "mad": "MAD", "iqr": "IQR"}
        units[each.input.key] = named[scale] if isinstance(scale, str) else amount(scale[0])
    return units


def _row_unit(report: Report, row: Row) -> str | None:
    """Name a row's unit, such as "SD": "" for several, and None for a factor or a spline."""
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
    """Name the unit of the numeric rows, if they all have the same one."""
    units = {_row_unit(*pair) for pair in _slopes(found)} - {None}
    return units.pop() or None if len(units) == 1 else None


def _row_label(report: Report, row: Row, common: str | None, exponentiate: bool) -> str:
    assert row.origin is not None and row.segment is not None
    label, remarks = column_label(row.origin), []
    part, ratio = report.fit.family.wording.parts.get(row.segment.prefix, (None, None))
    if isinstance(row.label, tuple):
        label = f"{row.label[0]}: {label}"
    elif part:
        label = f"{part}: {label}"
    if exponentiate and ratio:
        remarks.append(ratio)
    if not common and (unit := _row_unit(report, row)):
        remarks.append(f"per {unit}")
    if "level" in report.table:
        remarks.append(f"level {report.table['level'][row.label]:.0f}")
    return f"{label} ({', '.join(remarks)})" if remarks else label


def _ratio_name(report: Report) -> str:
    """Say what kinds of ratio the rows are; of a two-part model, in each part that is drawn."""
    parts = report.fit.family.wording.parts
    prefixes = {row.segment.prefix for _, row in _slopes({None: report}) if row.segment}
    drawn = [(part, ratio) for p, (part, ratio) in parts.items() if ratio and p in prefixes]
    if len(drawn) == 1:
        return sentence(f"{drawn[0][1]} of the {drawn[0][0]}")
    ratios = dict.fromkeys(ratio for _, ratio in drawn)  # each row's label names its part
    return sentence(" or ".join(ratios) or ratio_label(report.fit))


def _axis_label(found: Mapping[Any, Report], unit: str | None, exponentiate: bool) -> str:
    if all("level" in each.table for each in found.values()):
        return "Standardized coefficient, in the SDs of its own level"
    what = "Coefficient"
    if exponentiate:
        names = set(map(_ratio_name, found.values()))
        what = names.pop() if len(names) == 1 else "Ratio"
    elif all(any(e.input.part == "response" for e in each.learnt) for each in found.values()):
        what = "Standardized coefficient"
    if not unit:
        return what
    if any(row.origin and not row.origin.monomial for _, row in _slopes(found)):
        return f"{what} per {unit}, or between levels"
    return f"{what} per {unit}"
