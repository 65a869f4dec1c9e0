"""One fit's raw and standardized coefficients, row by row."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from statsscale._algebra.origins import ColumnOrigin
from statsscale._conversion.estimates import table
from statsscale._conversion.layout import Coefficients
from statsscale._conversion.parameter_map import Conversion
from statsscale._errors import StatsScaleError
from statsscale._reports import jackknife
from statsscale._reports.labels import logged_response
from statsscale._reports.levels import Levels
from statsscale._statsmodels.converted.build import convert
from statsscale._statsmodels.reading.estimability import is_estimable
from statsscale._statsmodels.reading.fit import Fit, require_finite
from statsscale._statsmodels.reading.snapshot import unwrap
from statsscale._typing import Array, Results
from statsscale._units.standard_units import Learnt, StandardUnits, opened_recipe

_ZERO = 1e-7  # an intercept below this share of its error is rounding error around 0
_RATIOS = ["b", "ci_lower", "ci_upper", "beta", "beta_lower", "beta_upper"]
_OF_BETA = {
    "b": "beta",
    "se": "beta_se",
    "pvalue": "beta_pvalue",
    "ci_lower": "beta_lower",
    "ci_upper": "beta_upper",
}


class Row(NamedTuple):
    """One row of the table, which pairs a raw parameter with a standardized one.

    `raw` and `standard` are places among the parameters, or -1 for none.

    A parameter that is no coefficient has no `segment` and no origins.
    """

    label: Any
    raw: int
    standard: int
    segment: Coefficients | None = None
    origin: ColumnOrigin | None = None
    sign: float = 1
    per: float = np.nan


class Report(NamedTuple):
    """One fit's table of coefficients, and what a plot needs to label it.

    `is_slope` marks the rows that can share one axis.
    """

    fit: Fit
    table: pd.DataFrame
    rows: list[Row]
    is_slope: Array
    learnt: list[Learnt]
    by_column: bool


def report(
    fit: Fit,
    units: StandardUnits,
    level: float,
    exponentiate: bool,
    moments: str | None,
    elsewhere: Collection[str] = (),
) -> Report:
    """Tabulate one fit's raw and standardized coefficients.

    `elsewhere` are the variables of other fits, which the options may name too.
    """
    require_finite(fit.source)
    shown = fit.layout.parts
    if exponentiate and logged_response(fit):
        units = _with_raw_response(units)
    elif exponentiate:
        shown = _ratio_parts(fit)
    raw, levels = fit.conversion(opened_recipe(fit)), None
    if units.method == "levels":
        levels = Levels(fit, units, raw.recipe, elsewhere)
        standard, learnt = levels.conversion, levels.learnt
    else:
        recipe, learnt = units.learn(fit, raw.recipe, elsewhere)
        standard = fit.conversion(recipe)
    raw_fit, standard_fit = (unwrap(convert(fit, each)) for each in (raw, standard))
    b, se = _estimates(fit, raw)
    _finish(fit, raw_fit, raw, b, se)
    is_estimated = _allows_for_moments(fit, learnt, moments, levels)
    betas = _betas(fit, standard_fit, standard, learnt, levels, is_estimated)

    labels = fit.family.labels(raw_fit.model)
    rows = [
        row
        for row in _rows(raw, standard, labels, fit.family.wording.other_label)
        if row.raw < len(b)
    ]
    frame = _table(rows, (b, se, fit.estimates.df), betas, level)
    frame.index.names = getattr(labels, "names", frame.index.names)
    is_other = np.array([row.segment is None for row in rows])
    if fit.family.wording.other_label != "{}":
        frame.loc[is_other, ["statistic", "pvalue", "beta_pvalue"]] = np.nan
    is_shown = np.array([row.segment is not None and row.segment.part in shown for row in rows])
    if exponentiate:
        with np.errstate(over="ignore"):
            frame.loc[is_shown, _RATIOS] = np.exp(frame.loc[is_shown, _RATIOS])
    if levels:
        frame["level"] = [
            levels.levels[r.standard] if r.segment and r.standard >= 0 else np.nan for r in rows
        ]
    frame.attrs["moments"] = "estimated" if is_estimated else moments or "fixed"
    is_slope = is_shown & [bool(row.origin and row.origin.pieces) for row in rows]
    return Report(fit, frame, rows, is_slope, learnt, standard.recipe.by_column)


def _with_raw_response(units: StandardUnits) -> StandardUnits:
    if units.response or units.method == "levels":
        raise StatsScaleError(
            "A coefficient of a scaled response makes no ratio. Leave out exponentiate, or else "
            "response=True and method='levels'."
        )
    return replace(units, response=False)


def _allows_for_moments(
    fit: Fit, learnt: list[Learnt], moments: str | None, levels: Levels | None
) -> bool:
    """Tell whether beta's interval is to allow for sampling error in the means and SDs."""
    obstacle = None if moments == "fixed" else jackknife.obstacle(fit, learnt)
    if obstacle and moments == "estimated":
        raise StatsScaleError(
            f"The jackknife cannot allow for error in the means and SDs here: {obstacle}. Pass "
            "moments='fixed', or bootstrap the whole fit."
        )
    if obstacle or moments == "fixed":
        return False
    return levels is not None or any(each.seen for each in learnt)


def _betas(
    fit: Fit,
    results: Results,
    standard: Conversion,
    learnt: list[Learnt],
    levels: Levels | None,
    is_estimated: bool,
) -> tuple[Array, Array, Any]:
    """Return the standardized coefficients, their errors, and their degrees of freedom."""
    (beta, errors), constant = _estimates(fit, standard), standard.main.target.intercept_column
    df: Any = fit.estimates.df
    is_centred = constant is not None and standard.shift != 0
    is_zero = is_centred and abs(beta[constant]) < _ZERO * errors[constant]
    if is_estimated and not levels:
        errors, df = jackknife.standard_errors(fit, standard, learnt, errors)
    if is_zero:  # a centred response on centred columns
        beta[constant], errors[constant] = 0, np.nan
    _finish(fit, results, standard, beta, errors)
    if not levels:
        return beta, errors, df
    scaled, df = levels.standard_errors() if is_estimated else (levels.scaled(errors), df)
    return levels.scaled(beta), np.where(np.isnan(errors), np.nan, scaled), df


def _ratio_parts(fit: Fit) -> list[str]:
    """Name the parts whose coefficients are logs of ratios; a part with no link holds variances."""
    links = {
        p: fit.family.link(fit.model, p) for p in fit.layout.parts if fit.layout.coefficients(p)
    }
    links = {part: link for part, link in links.items() if link is not None or part == "main"}
    for part, link in links.items():
        if fit.family.wording.ratio_name(fit.model, link) is None:
            raise StatsScaleError(
                "exponentiate needs a log, logit or cloglog link, or a linear model of np.log(y). "
                f"The {part} coefficients of this {type(fit.model).__name__} make no ratios. Leave "
                "it out."
            )
    return list(links)


def _estimates(fit: Fit, conversion: Conversion) -> tuple[Array, Array]:
    values, cov = conversion.params(fit.estimates.values), fit.estimates.cov
    with np.errstate(invalid="ignore"):
        errors = values * np.nan if cov is None else np.sqrt(np.diag(conversion.cov(cov)))
    return values, errors


def _finish(
    fit: Fit, results: Results, conversion: Conversion, values: Array, errors: Array
) -> None:
    """Blank what the data do not determine, and put variances in the response's units."""
    if conversion.main.basis is None and fit.estimates.cov is not None:
        is_unknown = ~is_estimable(fit.model, conversion.main.matrix)
        for _, at in conversion.target_layout.coefficients():
            values[at][is_unknown] = errors[at][is_unknown] = np.nan
    if variances := fit.family.wording.variances:
        first = len(conversion.main.target.names)
        values[first:], errors[first:] = variances(results), np.nan


def _table(rows: list[Row], raw: tuple, standard: tuple, level: float) -> pd.DataFrame:
    """Lay out the raw and the standardized estimates, with their tests and intervals.

    Each side is its values, their errors and their degrees of freedom.
    """

    def picked(side: tuple, places: list[int], signs: Any) -> pd.DataFrame:
        # The place -1 finds a NaN that is put at the end.
        values, errors, df = (
            np.append(each, np.nan)[places] for each in np.broadcast_arrays(*side)
        )
        return table(values * signs, errors, df, level)

    left = picked(raw, [row.raw for row in rows], 1)
    right = picked(standard, [row.standard for row in rows], [row.sign for row in rows])
    values = np.column_stack([left, right[list(_OF_BETA)], [row.per for row in rows]])
    return pd.DataFrame(
        values, pd.Index([row.label for row in rows]), [*left, *_OF_BETA.values(), "per"]
    )


def _rows(raw: Conversion, standard: Conversion, labels: Any, other_label: str) -> Iterator[Row]:
    """Pair the parameters of the two sides. Those that only `standard` has end their segment."""
    for (segment, left), (_, right) in zip(raw.target_layout, standard.target_layout, strict=True):
        if not isinstance(segment, Coefficients):
            for i in range(segment.size):
                yield Row(
                    other_label.format(labels[left.start + i]), left.start + i, right.start + i
                )
            continue
        origins = standard.maps[segment.part].origins
        per, unpaired = _per(origins), defaultdict(list)
        for j, origin in enumerate(origins):
            unpaired[origin].append(j)
        for i, origin in enumerate(raw.maps[segment.part].origins, left.start):
            row = Row(labels[i], i, -1, segment, origin)
            if unpaired[origin]:
                j = unpaired[origin].pop(0)
                sign = origin.sign * origins[j].sign  # the beta of -x ** 2 is minus that of x ** 2
                row = row._replace(standard=right.start + j, sign=sign, per=per[j])
            yield row
        intercept = standard.maps[segment.part].target.engine.intercept
        for j in sorted(j for places in unpaired.values() for j in places):
            first, name = labels[left.start], segment.prefix + (origins[j].name or intercept)
            label = (first[0], name) if isinstance(first, tuple) else name
            yield Row(label, -1, right.start + j, segment, origins[j])


def _per(origins: list[ColumnOrigin]) -> list[float]:
    """Return the scale of each column's input, if that input enters no product or power."""
    entangled = {name for each in origins if each.unit is None for name in each.inputs}
    return [each.unit if each.unit and not each.inputs & entangled else np.nan for each in origins]
