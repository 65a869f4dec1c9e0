"""`coefficients`: raw and standardized coefficients in one table."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from statsscale._algebra.origins import ColumnOrigin
from statsscale._conversion.estimates import critical_value, table
from statsscale._conversion.layout import Coefficients
from statsscale._conversion.parameter_map import Conversion
from statsscale._errors import StatsScaleError, require_choice, require_known
from statsscale._reports import jackknife
from statsscale._statsmodels.converted.build import convert
from statsscale._statsmodels.families.wording import link_name
from statsscale._statsmodels.reading.fit import Fit
from statsscale._statsmodels.reading.snapshot import unwrap
from statsscale._typing import Array, Results
from statsscale._units.standard_units import StandardUnits

_RATIO_LINKS = ("log", "logit", "cloglog")
_RATIOS = ["b", "ci_lower", "ci_upper", "beta", "beta_lower", "beta_upper"]


def coefficients(
    results: Results,
    *,
    level: float = 0.95,
    exponentiate: bool = False,
    moments: Literal["estimated", "fixed"] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Tabulate a fit's raw and standardized coefficients side by side.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `unscale` covers: raw, scaled or converted.
    level : float, default 0.95
        The confidence level.
    exponentiate : bool, default False
        Give odds, rate or hazard ratios. Standard errors, thresholds and variances stay as they
        are.
    moments : {"estimated", "fixed"}, optional
        Whether beta's interval allows for sampling error in the means and SDs, or takes them as
        known, as suits a designed experiment. By default it allows for it wherever the jackknife
        applies.
    **options
        Those of `standardized`, such as `only`, `scale` and `binary`.

    Returns
    -------
    DataFrame
        A row for each raw coefficient: ``b``, ``se``, ``statistic``, ``pvalue``, ``ci_lower``,
        ``ci_upper``, ``beta``, ``beta_se``, ``beta_lower``, ``beta_upper`` and ``per``. That is
        the number of raw units that beta is per, and NaN for an input in an interaction or a
        power. ``attrs["moments"]`` says which kind of interval beta has.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> import statsscale.api as smf
    >>> from statsscale import coefficients
    >>> states = sm.datasets.statecrime.load_pandas().data
    >>> fit = smf.ols("murder ~ poverty + urban", states).fit()
    >>> coefficients(fit).loc["poverty", ["b", "beta", "per"]].round(2).tolist()
    [0.73, 0.62, 3.11]
    """
    return report(Fit(results), level, exponentiate, moments, options)[0]


class _Row(NamedTuple):
    """A row of the table. `raw` and `standard` are places among the parameters, or -1 for none."""

    label: Any
    raw: int
    standard: int
    part: str | None = None  # None if it is no coefficient
    is_intercept: bool = False
    per: float = np.nan


def report(
    fit: Fit, level: float, exponentiate: bool, moments: str | None, options: dict[str, Any]
) -> tuple[pd.DataFrame, Array]:
    """Return the table, and which of its rows are slopes that can share one axis."""
    require_choice("moments", moments, ["estimated", "fixed", None])
    require_known(options, [each.name for each in fields(StandardUnits)], "A keyword")
    ratio_parts = _ratio_parts(fit) if exponentiate else None
    recipe, learnt = StandardUnits(**options).learn(fit)
    raw, standard = fit.conversion(fit.raw_recipe), fit.conversion(recipe)
    (labels, b, se), (_, beta, beta_se) = (_estimates(fit, each) for each in (raw, standard))

    df: Any = np.full(len(beta), fit.estimates.df)
    obstacle = None if moments == "fixed" else jackknife.obstacle(fit, learnt)
    if obstacle and moments == "estimated":
        raise StatsScaleError(
            f"The jackknife cannot allow for error in the means and SDs here: {obstacle}. Pass "
            "moments='fixed', or bootstrap the whole fit."
        )
    is_estimated = not obstacle and moments != "fixed" and any(each.seen for each in learnt)
    if is_estimated:
        beta_se, df = jackknife.standard_errors(fit, standard, learnt, beta_se)
    margin = critical_value(level, df) * beta_se

    rows = list(_rows(raw, standard, labels))[: -fit.family.wording.unreported(fit.model) or None]
    left = table(b, se, fit.estimates.df, level)
    right = np.column_stack([beta, beta_se, beta - margin, beta + margin])
    # A row of NaN at the end of each side is what the place -1 finds.
    left_rows, right_rows = (
        np.pad(s, [(0, 1), (0, 0)], constant_values=np.nan) for s in (left, right)
    )
    values = np.array([[*left_rows[r.raw], *right_rows[r.standard], r.per] for r in rows])
    index = pd.Index([row.label for row in rows])
    index.names = getattr(labels, "names", index.names)
    frame = pd.DataFrame(
        values, index, [*left, "beta", "beta_se", "beta_lower", "beta_upper", "per"]
    )
    is_shown = np.array([row.part in (ratio_parts or fit.layout.parts) for row in rows])
    if exponentiate:
        with np.errstate(over="ignore"):
            frame.loc[is_shown, _RATIOS] = np.exp(frame.loc[is_shown, _RATIOS])
    frame.attrs["moments"] = "estimated" if is_estimated else moments or "fixed"
    return frame, is_shown & [not row.is_intercept for row in rows]


def _ratio_parts(fit: Fit) -> list[str]:
    """Name the parts whose coefficients are logs of ratios; a part with no link holds variances."""
    links = {
        p: fit.family.link(fit.model, p) for p in fit.layout.parts if fit.layout.coefficients(p)
    }
    links = {part: link for part, link in links.items() if link is not None or part == "main"}
    for part, link in links.items():
        if link_name(link) not in _RATIO_LINKS:
            raise StatsScaleError(
                f"exponentiate needs a log, logit or cloglog link. The {part} coefficients of this "
                f"{type(fit.model).__name__} have another, so they make no ratios. Leave it out."
            )
    return list(links)


def _estimates(fit: Fit, conversion: Conversion) -> tuple[Any, Array, Array]:
    results = unwrap(convert(fit, conversion))
    values, cov = results.params.ravel("F"), fit.family.covariance(results)
    with np.errstate(invalid="ignore"):
        errors = np.full(len(values), np.nan) if cov is None else np.sqrt(np.diag(cov))
    return fit.family.labels(results.model), values, errors


def _rows(raw: Conversion, standard: Conversion, labels: Any) -> Iterator[_Row]:
    """Pair the parameters of the two sides. Those that only `standard` has end their segment."""
    for (segment, left), (_, right) in zip(raw.target_layout, standard.target_layout, strict=True):
        if not isinstance(segment, Coefficients):
            for i in range(segment.size):
                yield _Row(labels[left.start + i], left.start + i, right.start + i)
            continue
        origins = standard.maps[segment.part].origins
        per, unpaired = _per(origins), defaultdict(list)
        for j, origin in enumerate(origins):
            unpaired[origin].append(j)
        for i, origin in enumerate(raw.maps[segment.part].origins, left.start):
            row = _Row(labels[i], i, -1, segment.part, is_intercept=not origin.inputs)
            if unpaired[origin]:
                j = unpaired[origin].pop(0)
                row = row._replace(standard=right.start + j, per=per[j])
            yield row
        for j in sorted(j for places in unpaired.values() for j in places):
            first, name = (
                labels[left.start],
                segment.prefix
                + (origins[j].name or standard.maps[segment.part].target.engine.intercept),
            )
            label = (first[0], name) if isinstance(first, tuple) else name
            yield _Row(label, -1, right.start + j, segment.part, not origins[j].inputs)


def _per(origins: list[ColumnOrigin]) -> list[float]:
    """Return the scale of each column's input, if that input enters no product or power."""
    entangled = {name for each in origins if each.unit is None for name in each.inputs}
    return [each.unit if each.unit and not each.inputs & entangled else np.nan for each in origins]
