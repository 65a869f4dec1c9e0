"""`coefficients`: raw and standardized coefficients in one table."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal

import pandas as pd

from statsscale._errors import StatsScaleError, require_choice, require_known
from statsscale._reports.labels import meaning, reference_level
from statsscale._reports.report import Report, Row, report
from statsscale._statsmodels.reading.fit import Fit
from statsscale._typing import Results
from statsscale._units.standard_units import StandardUnits


def coefficients(
    results: Results | Mapping[Any, Results] | Sequence[Results],
    *,
    level: float = 0.95,
    exponentiate: bool = False,
    moments: Literal["estimated", "fixed"] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Tabulate a fit's raw and standardized coefficients side by side.

    Parameters
    ----------
    results : statsmodels results, or a mapping or list of them
        Any fit that `unscale` covers: raw, scaled or converted. Several are set side by side,
        under their names or numbered from 1.
    level : float, default 0.95
        The confidence level.
    exponentiate : bool, default False
        Give odds, rate or hazard ratios; for a linear model of ``np.log(y)``, ratios of its
        geometric mean. Standard errors, thresholds and variances stay as they are.
    moments : {"estimated", "fixed"}, optional
        Whether beta's interval allows for sampling error in the means and SDs, or takes them as
        known, as suits a designed experiment. By default it allows for it wherever the jackknife
        applies.
    **options
        Those of `standardized`, such as `only`, `scale` and `binary`. For a mixed model with one
        grouping, ``method="levels"`` gives each beta in the SDs of its own level, and adds the
        column ``level``: 1 for rows, and 2 for groups.

    Returns
    -------
    DataFrame
        A row for each raw coefficient: ``b``, ``se``, ``statistic``, ``pvalue``, ``ci_lower``,
        ``ci_upper``, ``beta``, ``beta_se``, ``beta_pvalue``, ``beta_lower``, ``beta_upper`` and
        ``per``. That is the size of one standard unit in raw units, and NaN for an input in an
        interaction or a power. ``attrs["moments"]`` says which kind of interval beta has. For
        several fits, the columns are (model, column), and that attribute is a dict.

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
    found = reports(results, level, exponentiate, moments, options)
    if not is_several(results):
        return found[None].table
    if len({each.table.index.nlevels for each in found.values()}) > 1:
        raise StatsScaleError(
            "Only some of these fits have a row for each outcome, so they do not line up. Tabulate "
            "them apart."
        )
    labels, tables = common_rows(found.values()), {}
    for name, each in found.items():
        tables[name] = each.table.set_axis([labels[row_key(row)] for row in each.rows])
    rows = pd.Index(list(labels.values()))
    rows.names = each.table.index.names
    table = pd.concat(
        {n: t.reindex(rows) for n, t in tables.items()}, axis=1, names=["model", None]
    )
    table.attrs = {"moments": {name: each.table.attrs["moments"] for name, each in found.items()}}
    return table


def is_several(results: Any) -> bool:
    return isinstance(results, Mapping | list | tuple)


def reports(
    results: Any, level: float, exponentiate: bool, moments: str | None, options: dict[str, Any]
) -> dict[Any, Report]:
    """Report each fit under its name. A single one has the name None."""
    require_choice("moments", moments, ["estimated", "fixed", None])
    if "alpha" in options:
        raise StatsScaleError("There is no option alpha. Pass level, such as level=0.9.")
    require_known(options, [each.name for each in fields(StandardUnits)], "A keyword")
    if not isinstance(results, Mapping):
        results = dict(enumerate(results, 1)) if is_several(results) else {None: results}
    if not results:
        raise StatsScaleError("There are no fits here. Pass at least one.")
    fits, units = {name: Fit(each) for name, each in results.items()}, StandardUnits(**options)
    known = {n for fit in fits.values() for n in units.names_in(fit)} if len(fits) > 1 else ()
    return {n: report(fit, units, level, exponentiate, moments, known) for n, fit in fits.items()}


def row_key(row: Row) -> Hashable:
    """Identify a row across fits, in whichever order its factors were written."""
    if row.origin is None or row.segment is None:
        return row.label
    outcome = row.label[0] if isinstance(row.label, tuple) else row.segment.prefix
    return outcome, frozenset(map(meaning, row.origin.pieces))


def common_rows(found: Iterable[Report]) -> dict[Hashable, Any]:
    """Label the rows of all the reports by key: coefficients as they first come, then the rest."""
    firsts: dict[Hashable, Row] = {}
    rows = (row for each in found for row in each.rows)
    for row in sorted(rows, key=lambda row: row.segment is None):
        firsts.setdefault(row_key(row), row)
    uses = Counter(row.label for row in firsts.values())
    labels, taken = {}, Counter[Any]()
    for key, row in firsts.items():
        label = _with_remark(row.label, _against(row)) if uses[row.label] > 1 else row.label
        taken[label] += 1
        labels[key] = _with_remark(label, f" ({taken[label]})") if taken[label] > 1 else label
    return labels


def _against(row: Row) -> str:
    """Name a row's reference levels, which tell it from another fit's row of the same name."""
    references = map(reference_level, row.origin.pieces if row.origin else ())
    listed = ", ".join(str(level) for level in references if level is not None)
    return f" vs {listed}" if listed else ""


def _with_remark(label: Any, remark: str) -> Any:
    return (label[0], label[1] + remark) if isinstance(label, tuple) else f"{label}{remark}"
