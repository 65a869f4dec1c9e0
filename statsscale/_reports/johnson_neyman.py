"""`johnson_neyman`: where along a moderator a slope differs from zero."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from statsscale._conversion.estimates import critical_value
from statsscale._errors import StatsScaleError
from statsscale._reports.slopes import Slope, by_outcome
from statsscale._typing import Array, Results

_COLUMNS = ["lower", "upper", "sign", "share"]
_SLIVER = 1e-9  # of the range: a narrower stretch is made by rounding


def johnson_neyman(
    results: Results,
    variable: str,
    moderator: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    level: float = 0.95,
) -> pd.DataFrame:
    """Find the stretches of a moderator along which a slope's interval excludes zero.

    Parameters
    ----------
    results : statsmodels results
        Any fit that `slopes` takes.
    variable : str
        The variable whose slope is tested, as in `slopes`.
    moderator : str, optional
        A continuous variable that the slope depends on; by default the first. Along a curve, it
        may be `variable` itself.
    at : mapping, optional
        Values of further moderators. By default continuous ones are held at their mean, and each
        level of the others gets rows of its own.
    level : float, default 0.95
        The confidence level, at each point separately.

    Returns
    -------
    DataFrame
        A row for each stretch of the moderator's observed range, in raw units: any further
        moderators, ``lower``, ``upper``, ``sign`` (1, -1, or 0 where the interval holds zero) and
        ``share``, the share of the fitted rows that lie in it. For a level of a factor, the range
        and the share are those of its own rows.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> import statsscale.api as smf
    >>> from statsscale import johnson_neyman
    >>> states = sm.datasets.statecrime.load_pandas().data
    >>> fit = smf.ols("murder ~ poverty * urban", states).fit()
    >>> johnson_neyman(fit, "poverty")["sign"].tolist()
    [0, 1]
    """
    slope = Slope(results, variable, level)
    moderator, given = slope.moderator(moderator), slope.points.read(at)
    if slope.points.choices(moderator) is not None:
        raise StatsScaleError(
            f"{moderator!r} is not continuous, so it has no stretches. Use slopes(), which gives "
            "the slope at each of its values."
        )
    if moderator in given:
        raise StatsScaleError(f"{moderator!r} runs over its observed range. Leave it out of at.")
    lines = slope.lines(moderator, given)
    observed = slope.predictor.observed(moderator).to_numpy(float)
    counts = np.ones(len(observed)) if slope.fit.weights is None else slope.fit.weights.counts

    tables = []
    for outcome in range(len(slope.fit.layout.coefficients())):
        rows: list[tuple] = []
        for i in range(len(lines)):
            line = lines[i : i + 1]
            own = slope.own_rows(line)
            found = stretches(slope, moderator, line, outcome, *slope.points.ends(moderator, own))
            with np.errstate(invalid="ignore"):  # a cell may have no rows
                below = [
                    counts[own] @ (observed[own] <= each.upper) / counts[own].sum()
                    for each in found
                ]
            rows += [
                (i, *each, share) for each, share in zip(found, np.diff([0, *below]), strict=True)
            ]
        table = pd.DataFrame(rows, columns=["line", *_COLUMNS])
        labels = lines.iloc[table.pop("line")].reset_index(drop=True)
        tables.append(
            pd.concat([labels.rename(columns={n: f"{n} (at)" for n in _COLUMNS}), table], axis=1)
        )
    return by_outcome(slope.fit.family.wording.outcomes(slope.fit.model), tables)


class Stretch(NamedTuple):
    """An interval of the moderator, along which the slope's test has one outcome.

    `sign` is the slope's, 0 where its interval holds zero, and NaN if it is not estimable.
    """

    lower: float
    upper: float
    sign: float


def stretches(
    slope: Slope, moderator: str, line: pd.DataFrame, outcome: int, low: float, high: float
) -> list[Stretch]:
    """Divide `low` to `high` by the slope's sign, with other moderators as in the row `line`."""
    critical = critical_value(slope.level, slope.fit.estimates.df)

    def estimate(x: Array) -> tuple[Array, Array]:
        points = line.iloc[np.zeros(len(x), int)].reset_index(drop=True)
        values, errors = slope.estimate(points.assign(**{moderator: x}))[outcome]
        return values, critical * errors

    def signs(x: Array) -> Array:
        values, margins = estimate(x)
        return np.sign(values) * (abs(values) > margins)  # NaN where there is no estimate

    # Start from a grid with a point in every stretch. For a linear interaction, slope² - margin²
    # is a parabola, so a stretch too narrow for the grid lies at its vertex or its change of sign.
    values, margins = estimate(np.array([low, (low + high) / 2, high]))
    left, middle, right = values**2 - margins**2
    with np.errstate(all="ignore"):
        offset = np.nan_to_num((left - right) / (2 * (left - 2 * middle + right))).clip(-1, 1)
    vertex = (low + high + offset * (high - low)) / 2
    observed = slope.predictor.observed(moderator).to_numpy(float)
    grid = np.r_[np.linspace(low, high, 257), observed[:: len(observed) // 128 + 1], vertex]
    x = np.sort(grid.clip(low, high))
    found = signs(x)

    # Put more points into each gap across which the sign changes, until it is rounding error.
    for _ in range(9):
        gaps = _changes(found)
        if not len(gaps):
            break
        between = np.linspace(x[gaps], x[gaps + 1], 65)[1:-1].ravel()
        x, first = np.unique(np.r_[x, between], return_index=True)
        found = np.r_[found, signs(between)][first]
    cuts = _changes(found)
    return _without_slivers(np.r_[low, x[cuts], high], np.r_[found[0], found[cuts + 1]])


def _changes(signs: Array) -> Array:
    """Return the positions after which the sign changes."""
    is_same = (signs[:-1] == signs[1:]) | (np.isnan(signs[:-1]) & np.isnan(signs[1:]))
    return np.flatnonzero(~is_same)


def _without_slivers(edges: Array, signs: Array) -> list[Stretch]:
    """Leave out the tiny stretches that rounding makes around a boundary, and join the rest."""
    is_wide = np.diff(edges) > _SLIVER * (edges[-1] - edges[0])
    starts, signs = edges[:-1][is_wide], signs[is_wide]
    later = _changes(signs) + 1
    cuts = [edges[0], *starts[later], edges[-1]]
    readable = [sign if np.isnan(sign) else int(sign) for sign in signs[[0, *later]]]
    return list(map(Stretch, cuts, cuts[1:], readable))
